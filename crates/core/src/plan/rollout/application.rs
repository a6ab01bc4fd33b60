//! What the hub knows of one application.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::{ClusterSpec, Labels, Placement, Strategy};
use jiff::Timestamp;

use super::annotations::{UserAnnotations, is_placeholder};
use super::record::Record;
use crate::bundle::BundleError;
use crate::model::{Ledger, Measurements, ObjectId, Report, stored};
use crate::plan::budget::Wait;

#[derive(Clone, Debug, Default)]
pub struct Application {
    pub namespace: String,
    pub name: String,
    /// Whether its namespace is being deleted from the hub.
    pub terminating: bool,
    /// In the order of their creation.
    pub releases: Vec<Arc<ReleaseInfo>>,
    /// Every Cluster that takes its namespace, by name.
    pub members: BTreeMap<String, Member>,
    /// The Clusters that do not take it.
    pub disallowed: Vec<String>,
    /// The Clusters that no new Release is placed in, each with the earlier Cluster that names the same server.
    pub duplicates: BTreeMap<String, String>,
    /// Set while it may not take a slot.
    pub queued: Option<Wait>,
    /// Sentences about its config on the hub.
    pub notes: Vec<String>,
    pub now: Timestamp,
    /// The RolloutBlocks that cover it now.
    pub blocks: Vec<Block>,
    pub measurements: Measurements,
}

#[derive(Clone, Debug)]
pub struct Block {
    /// As `<namespace>/<name>`.
    pub id: String,
    pub message: String,
    pub end: Option<Timestamp>,
}

/// A Release, without its manifests.
#[derive(Clone, Debug)]
pub struct ReleaseInfo {
    pub name: String,
    pub generation: i64,
    /// A digest of its namespace, name and source.
    pub identity: String,
    /// The name of its bundle, which counts only until it has a record.
    pub bundle: Result<String, BundleError>,
    /// One of its objects that is cluster-scoped. Like `snapshots`, it counts only until it has a record.
    pub cluster_scoped: Option<ObjectId>,
    pub lacks_deployments: bool,
    /// The bundles of what it is to adopt, by cluster.
    pub snapshots: BTreeMap<String, String>,
    pub placement: Placement,
    pub strategy: Arc<Strategy>,
    pub target_step: usize,
    pub aborted: bool,
    pub deleting: bool,
    pub annotations: UserAnnotations,
    pub record: Result<Option<Record>, stored::Error>,
    /// False if a tool has removed the finalizer, or removed or turned back the record's annotation.
    pub has_record_and_finalizer: bool,
    pub has_finalizer: bool,
    /// Whether its status still shows it with a slot.
    pub shows_slot: bool,
    /// Flux reverts a hand-made change, unless that is made under a certain field manager.
    pub from_flux: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub info: Arc<ClusterInfo>,
    pub connectivity: Connectivity,
}

/// What admins have said of a Cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterInfo {
    pub labels: Labels,
    pub spec: ClusterSpec,
    pub suspended: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Connectivity {
    /// The first attempt to reach it is under way. Once that is `slow`, decisions go on without it.
    Connecting {
        slow: bool,
    },
    Unreachable {
        why: String,
    },
    Current {
        ledger: Option<Arc<Ledger>>,
        report: Option<Arc<Report>>,
    },
}

impl Application {
    /// The blocks that a Release does not override. Force passes none.
    pub fn blocks_on(&self, release: &ReleaseInfo) -> Vec<&Block> {
        self.blocks.iter().filter(|block| !release.annotations.overrides.contains(&block.id)).collect()
    }

    /// What keeps a Release from taking a slot. Force passes the queue.
    pub fn wait_of(&self, release: &ReleaseInfo) -> Option<&Wait> {
        self.queued.as_ref().filter(|_| release.annotations.force.is_none())
    }
}

impl ReleaseInfo {
    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref().ok()?.as_ref()
    }

    pub fn last_step(&self) -> usize {
        self.strategy.steps.len().saturating_sub(1)
    }
}

impl ClusterInfo {
    /// Why no rollout is to wait for it.
    pub fn skipped(&self) -> Option<&str> {
        self.spec.skipped.as_deref().filter(|why| !why.trim().is_empty() && !is_placeholder(why))
    }
}

impl Member {
    pub fn ledger(&self) -> Option<&Ledger> {
        match &self.connectivity {
            Connectivity::Current { ledger, .. } => ledger.as_deref(),
            _ => None,
        }
    }

    pub fn is_reachable(&self) -> bool {
        matches!(self.connectivity, Connectivity::Current { .. })
    }
}
