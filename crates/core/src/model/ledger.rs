//! What a member itself says that Baton installed there. It outlives the hub.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Bounds, ObjectId, Provides, ReleaseRef, Routing, WorkloadRef};
use baton_api::{Labels, WorkloadKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The latest epoch that the member was changed under.
    pub epoch: i64,
    pub releases: Vec<ReleaseRef>,
    /// The label of the release that last had all the traffic at full size.
    pub settled: Option<String>,
    /// The inventory of shared objects. An entry is written before its object, and outlasts it.
    pub objects: Vec<Entry>,
    /// While a rollout changes what is autoscaled: the full size of each Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sizes: Option<Sizes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscalers: Option<SideAutoscalers>,
    /// By the name of a ScaledObject that a rollout has removed: the annotations that a person paused it with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pauses: BTreeMap<String, Labels>,
    /// By the label of their release.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<String, Hooks>,
    #[serde(default, skip_serializing_if = "Routes::is_empty")]
    pub routes: Routes,
    /// By the name of the Deployment. A restart must not give these a new deadline.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overdue: BTreeMap<String, Overdue>,
    /// Each version of a workload that has its revision from an earlier release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<WorkloadRef>,
    /// The kept workloads that were short of healthy pods before the contender could affect them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unhealthy: BTreeSet<String>,
    /// The workload of each pod that `baton.dev/canary-pods` names, since its replacement may have another name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub canary_pods: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Handover>,
}

/// An object that passes between this application and another, by `baton.dev/hand-to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub id: ObjectId,
    /// The other application.
    pub application: String,
    pub state: HandoverState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HandoverState {
    /// The other application has it, and lets this one take it.
    Offered,
    /// This is written before the object is taken.
    Taken,
    /// The other application has taken it. That was so when `latest` was the newest release's sequence number.
    Given { latest: i64 },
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

/// The autoscalers that the sides of a rollout have. It is written before them, and outlasts them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SideAutoscalers {
    /// The capacities and weights that they are for. None once they are to go.
    pub step: Option<String>,
    /// The step's traffic has yet to move, so they are for the pods that serve meanwhile.
    pub is_waiting: bool,
    /// By the name of the Deployment.
    pub bounds: BTreeMap<String, Bounds>,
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
    /// The digest of the version that an adapted one was made from, or that an unconfirmed write replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    #[serde(rename = "reach", default, skip_serializing_if = "Provides::is_empty")]
    pub provides: Provides,
    /// The labels of the releases that have this object.
    pub users: BTreeSet<String>,
    /// It is the autoscaler of one release's Deployment.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scales: bool,
    /// It is a copy for one release, which lasts only while a rollout needs it.
    #[serde(rename = "copy", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
}

impl Ledger {
    /// Whether the member has been told things that a hub at `epoch` has forgotten.
    pub fn is_later_than(&self, epoch: i64, latest_sequence: i64) -> bool {
        self.epoch > epoch || self.releases.iter().any(|release| release.sequence > latest_sequence)
    }

    pub fn handover(&self, id: &ObjectId) -> Option<&Handover> {
        self.handovers.iter().find(|it| it.id == *id)
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&Entry> {
        self.objects.iter().find(|entry| entry.id == *id)
    }

    /// A release's version of a workload.
    pub fn workload(&self, kind: WorkloadKind, name: &str, release: &str) -> WorkloadRef {
        let kept = self.kept.iter().find(|it| it.kind == kind && it.name == name && it.release == release);
        kept.cloned().unwrap_or_else(|| WorkloadRef::own(kind, name, release))
    }

    pub fn has(&self, label: &str) -> bool {
        self.releases.iter().any(|release| release.label == label)
    }

    pub fn settled_release(&self) -> Option<&ReleaseRef> {
        self.releases.iter().find(|release| Some(&release.label) == self.settled.as_ref())
    }
}
