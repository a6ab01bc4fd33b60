//! What a member's watches show of one application.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_api::{Labels, WorkloadKind};
use jiff::{SignedDuration, Timestamp};

use super::{Bounds, Cause, Ledger, ObjectId, PodState, Provides, WorkloadRef, preview_name, stored};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub ledger: Option<Arc<Ledger>>,
    /// Set when a later Baton wrote the ledger.
    pub unreadable_ledger: Option<stored::Error>,
    pub workloads: Vec<Arc<Workload>>,
    /// Without those that are being deleted or have ended.
    pub pods: Vec<Arc<Pod>>,
    pub stopping_pods: Vec<Arc<Pod>>,
    pub services: Vec<Arc<Service>>,
    pub release_services: Vec<Arc<ReleaseService>>,
    pub endpoints: Vec<Arc<Endpoints>>,
    /// The selectors of the namespace's other Services, by name. They are read only during a rollout.
    pub other_services: Arc<BTreeMap<String, Labels>>,
    pub pinned: BTreeSet<ObjectId>,
    /// The live objects that count the application among their users.
    pub live: BTreeMap<ObjectId, LiveCopy>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LiveCopy {
    /// Of the application's release that last wrote it.
    pub sequence: i64,
    /// Empty unless it came from the hub.
    pub digest: String,
    /// Where its content came from. Empty once the application that wrote it has left.
    pub source: String,
    /// The source that this application last wrote it from.
    pub followed: String,
}

/// A Deployment, StatefulSet or DaemonSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub kind: WorkloadKind,
    /// The release that brought the revision of its template.
    pub release: String,
    /// Its name in the manifests.
    pub name: String,
    /// The replicas in its manifest.
    pub full_size: u32,
    /// Set if its release has an autoscaler for it.
    pub bounds: Option<Bounds>,
    pub services: BTreeSet<String>,
    /// For a DaemonSet, the nodes that should have a pod.
    pub replicas: u32,
    pub scaled_at: Timestamp,
    pub min_ready: SignedDuration,
    /// Whether someone else has changed it since Baton last wrote it.
    pub edited: bool,
    /// Why its pods cannot be created.
    pub creation_failure: Option<Cause>,
    /// The labels of its template that Baton's Services and budgets select by: those with the prefix of a
    /// Service, a budget or a release.
    pub memberships: BTreeSet<String>,
    /// The release that brought the Reload config of its template.
    pub config_release: Option<String>,
    /// The digest of the manifest that it was written from. Only Incremental mode notes that.
    pub digest: Option<String>,
    /// A change of its template with no restart has begun, and not ended.
    pub is_updating: bool,
    /// Its controller has yet to see its spec. Never set for a Deployment.
    pub is_unobserved: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    /// A StatefulSet's pod has the name of the one that it replaces.
    pub uid: String,
    /// Of its workload.
    pub kind: WorkloadKind,
    /// The release that brought its revision.
    pub release: String,
    /// The releases whose `release.baton.dev/` label it has.
    pub selected_as: BTreeSet<String>,
    pub config: Option<PodConfig>,
    pub workload: String,
    /// Tells the pods of a Deployment's ReplicaSets apart.
    pub template: String,
    /// Whether it serves in a split.
    pub on: bool,
    /// Whether it is in its release Services.
    pub in_release_service: bool,
    /// Whether it is about to be turned off, and its ReplicaSet is to prefer it already.
    pub has_low_deletion_cost: bool,
    pub state: PodState,
    pub deletion: Option<Deletion>,
}

/// The digest of each file of Reload config, by the annotation that holds it.
pub type FileDigests = std::collections::BTreeMap<String, String>;

/// The Reload config that a pod has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodConfig {
    /// The release that brought it.
    pub release: String,
    pub files: FileDigests,
    /// None if the pod started with it.
    pub changed_at: Option<Timestamp>,
    /// Whether the pod was not healthy then.
    pub was_unhealthy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deletion {
    pub grace: SignedDuration,
    /// When the grace period ends.
    pub end: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub name: String,
    /// What Baton last made it select. None for a Service that keeps its manifest's selector.
    pub selects: Option<Selects>,
    /// Whether its selector still says so.
    pub intact: bool,
    /// It has just changed application, and still selects the other one's pods too.
    pub is_overlapping: bool,
    pub provides: Provides,
}

/// A copy of a Service that reaches one release only.
#[derive(Clone, Debug, PartialEq)]
pub struct ReleaseService {
    pub name: String,
    pub service: String,
    pub release: String,
    /// How Baton made it select that release.
    pub selects: Selects,
    /// Whether its selector is as Baton wrote it.
    pub intact: bool,
    pub provides: Provides,
}

impl ReleaseService {
    pub fn is_preview(&self) -> bool {
        self.name == preview_name(&self.service)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selects {
    /// The pods whose revision this release brought.
    Release(String),
    /// The pods that have this release's `release.baton.dev/` label, whichever release brought them.
    Revisions(String),
    /// The pods that are on, of any release.
    Split,
    /// Every pod of every release.
    All,
}

/// One EndpointSlice.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    pub service: String,
    /// The names of the pods that are ready endpoints.
    pub pods: BTreeSet<String>,
}

impl Workload {
    pub fn is_object_of(&self, version: &WorkloadRef) -> bool {
        self.kind == version.kind
            && self.name == version.name
            && (!self.kind.is_deployment() || self.release == version.owner)
    }
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.state.ready_since.is_some()
    }
}

impl Selects {
    pub fn encode(&self) -> String {
        match self {
            Self::Release(label) => format!("release={label}"),
            Self::Revisions(label) => format!("revisions={label}"),
            Self::Split => "split".into(),
            Self::All => "all".into(),
        }
    }

    pub fn decode(text: &str) -> Option<Self> {
        let release = text.strip_prefix("release=").map(|label| Self::Release(label.into()));
        let revisions = text.strip_prefix("revisions=").map(|label| Self::Revisions(label.into()));
        release.or(revisions).or([Self::Split, Self::All].into_iter().find(|it| it.encode() == text))
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        match self {
            Self::Release(label) => *label == pod.release,
            Self::Revisions(label) => pod.selected_as.contains(label),
            Self::Split => pod.on,
            Self::All => true,
        }
    }

    pub fn is_release(&self, label: &str) -> bool {
        matches!(self, Self::Release(selected) if selected == label)
    }
}

impl Observed {
    pub fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().map(AsRef::as_ref).find(|service| service.name == name)
    }

    /// The object that a version of a workload runs in.
    pub fn workload(&self, version: &WorkloadRef) -> Option<&Workload> {
        self.workloads.iter().map(AsRef::as_ref).find(|it| it.is_object_of(version))
    }

    pub fn is_endpoint(&self, service: &str, pod: &Pod) -> bool {
        self.endpoints.iter().any(|slice| slice.service == service && slice.pods.contains(&pod.name))
    }
}
