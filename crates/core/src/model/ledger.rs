//! What a member itself says that Baton installed there. It outlives the hub.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ObjectId, Provides, ReleaseRef, Routing};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The latest epoch that the member was changed under.
    pub epoch: i64,
    pub releases: Vec<ReleaseRef>,
    /// The label of the release that last had all the traffic at full size.
    pub settled: Option<String>,
    /// The inventory of shared objects. An entry is written before its object, and outlasts it.
    pub objects: Vec<Entry>,
    /// While autoscaling is paused: what each Deployment of the settled release ran when it stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    /// By the label of their release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<String, Hooks>,
    #[serde(default, skip_serializing_if = "Routes::is_empty")]
    pub routes: Routes,
    /// By the name of the Deployment. A restart must not give these a new deadline.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overdue: BTreeMap<String, Overdue>,
}

/// A Deployment whose pods have reached no new best for a whole deadline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overdue {
    pub replicas: u32,
    pub best: u32,
}

/// Written before the routes themselves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Routes {
    pub routing: Routing,
    /// The releases of `routing`, and of any earlier one that a gateway may still be using.
    pub exposed: BTreeSet<String>,
}

impl Routes {
    pub fn is_empty(&self) -> bool {
        self.exposed.is_empty()
    }
}

/// Replicas, by the Deployment's name in the manifests.
pub type Sizes = BTreeMap<String, u32>;

/// How far a release's hooks have come. This is written before the first Job, and outlasts the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hooks {
    /// Whether there was an incumbent when they began.
    pub upgrade: bool,
    pub done: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: ObjectId,
    /// The digest of the installed version, or none while a write is unconfirmed.
    pub digest: Option<String>,
    #[serde(rename = "reach", default, skip_serializing_if = "Provides::is_empty")]
    pub provides: Provides,
    /// The labels of the releases that have this object.
    pub users: BTreeSet<String>,
    /// It is the autoscaler of one release's Deployment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scales: bool,
}

impl Ledger {
    /// Whether the member has been told things that a hub at `epoch` has forgotten.
    pub fn is_later_than(&self, epoch: i64, latest_sequence: i64) -> bool {
        self.epoch > epoch || self.releases.iter().any(|release| release.sequence > latest_sequence)
    }

    pub fn has(&self, label: &str) -> bool {
        self.releases.iter().any(|release| release.label == label)
    }

    pub fn settled_release(&self) -> Option<&ReleaseRef> {
        self.releases.iter().find(|release| Some(&release.label) == self.settled.as_ref())
    }
}
