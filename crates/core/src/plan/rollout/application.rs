//! What the hub knows of one application.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::{ClusterChange, Placement, ReleaseSpec, Strategy};
use jiff::Timestamp;

use super::annotations::{UserAnnotations, is_placeholder};
use super::blocks::Block;
use super::record::Record;
use crate::bundle::{BundleError, BundleSet};
use crate::model::{ClusterInfo, Ledger, Measurements, ObjectId, Report, VariantRefs, stored};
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
    /// Whether an Application with `placement.follow` makes its Releases.
    pub follows: bool,
    /// Set while it may not take a slot.
    pub queued: Option<Wait>,
    /// Sentences about its config on the hub.
    pub notes: Vec<String>,
    pub now: Timestamp,
    /// The RolloutBlocks that cover it now.
    pub blocks: Vec<Block>,
    /// The Strategies of which a Release has to use one in order to start. Empty if it need not.
    pub required_strategies: Vec<String>,
    pub measurements: Measurements,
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
    pub bundled: Bundled,
    /// Set for a follow Release.
    pub follow: Option<FollowSpec>,
    pub placement: Placement,
    /// It has no step while `strategy_name` is unresolved.
    pub strategy: Arc<Strategy>,
    /// The Strategy that it is a copy of.
    pub strategy_name: Option<String>,
    pub target_step: usize,
    /// A `targetStep` that its Strategy lacks. `target_step` is then where it is.
    pub unknown_target: Option<String>,
    pub aborted: bool,
    pub deleting: bool,
    pub annotations: UserAnnotations,
    pub record: Result<Option<Record>, stored::Error>,
    /// False if a tool has removed the finalizer, or removed or turned back the record's annotation.
    pub has_record_and_finalizer: bool,
    pub has_finalizer: bool,
    /// Whether its status still shows it with a slot.
    pub shows_slot: bool,
    /// Whether its status has taken note of an approval of the step that waits for one.
    pub shows_approval: bool,
    /// Flux reverts a hand-made change, unless that is made under a certain field manager.
    pub from_flux: bool,
}

/// What a Release's bundles hold. It counts only until the Release has a record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundled {
    /// Empty without overrides.
    pub variants: VariantRefs,
    /// By the name of a bundle: one of its objects that is cluster-scoped.
    pub cluster_scoped: BTreeMap<String, ObjectId>,
    pub lacks_deployments: bool,
    /// By cluster, a bundle to go back to: what is to be adopted or, for a follow Release, the serving Release's incumbent.
    pub incumbents: BTreeMap<String, String>,
}

impl Bundled {
    pub fn of(set: &BundleSet) -> Self {
        let cluster_scoped = set.bundles.iter().filter_map(|(name, bundle)| {
            Some((name.clone(), bundle.shared.iter().find(|it| it.id.is_cluster_scoped())?.id.clone()))
        });
        Self {
            variants: set.clusters.clone(),
            cluster_scoped: cluster_scoped.collect(),
            lacks_deployments: set.bundles.values().all(|it| it.workloads.is_empty()),
            incumbents: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct FollowSpec {
    /// The name of the Release that is to join and leave the clusters.
    pub serving: String,
    pub change: ClusterChange,
}

impl FollowSpec {
    pub fn of(spec: &ReleaseSpec) -> Option<Self> {
        Some(Self { serving: spec.bundle_of.clone()?, change: spec.follow.clone()? })
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub info: Arc<ClusterInfo>,
    pub connectivity: Connectivity,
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
    /// One with no Release, among some Clusters, to ask where it would be placed. Each says whether it is reachable.
    pub fn among(namespace: &str, name: &str, clusters: &[(Arc<ClusterInfo>, bool)]) -> Self {
        let members =
            clusters.iter().filter(|(it, _)| it.spec.takes(namespace)).map(|(info, is_reachable)| {
                let connectivity = match is_reachable {
                    true => Connectivity::Current { ledger: None, report: None },
                    false => Connectivity::Unreachable { why: String::new() },
                };
                (info.name.clone(), Member { info: info.clone(), connectivity })
            });
        Self { namespace: namespace.into(), name: name.into(), members: members.collect(), ..Self::default() }
    }

    /// The blocks that a Release does not override. Force passes none.
    pub fn blocks_on(&self, release: &ReleaseInfo) -> Vec<&Block> {
        self.blocks.iter().filter(|block| !release.annotations.overrides.contains(&block.id)).collect()
    }

    /// Those of the members that can be seen.
    pub fn ledgers(&self) -> impl Iterator<Item = &Ledger> {
        self.members.values().filter_map(Member::ledger)
    }

    pub fn installed_bundles(&self) -> impl Iterator<Item = &String> {
        self.ledgers().flat_map(|ledger| &ledger.releases).map(|release| &release.bundle)
    }

    pub fn unstarted(&self) -> impl Iterator<Item = &ReleaseInfo> {
        self.releases.iter().map(AsRef::as_ref).filter(|release| release.record().is_none())
    }

    /// The Cluster of each of these names that there is.
    pub fn clusters<'a>(
        &'a self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> impl Iterator<Item = &'a ClusterInfo> {
        names.into_iter().filter_map(|name| Some(&*self.members.get(name)?.info))
    }

    /// Whether a member is seen to have nothing of it.
    pub fn is_absent_from(&self, cluster: &str) -> bool {
        self.members.get(cluster).is_some_and(|it| it.is_reachable() && it.ledger().is_none())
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
