//! What a member's worker tells the hub about one application.

use baton_api::{Way, WorkloadKind};

use super::{Cause, ObjectId};

pub const MOST_SAD_PODS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The epoch of the intent that this answers.
    pub epoch: i64,
    pub installed: bool,
    pub sized: bool,
    pub routed: bool,
    pub holds: Vec<Hold>,
    /// Set once nothing has come nearer for the whole deadline: what is stuck.
    pub stalled: Option<String>,
    pub notes: Vec<String>,
    /// The live config whose change a RolloutBlock holds.
    pub withheld: Vec<ObjectId>,
    /// Every release that is wanted or has a Deployment there.
    pub releases: Vec<ReleaseReport>,
    /// By kind and name.
    pub workloads: Vec<WorkloadReport>,
}

/// How one workload is doing in one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadReport {
    pub kind: WorkloadKind,
    pub name: String,
    pub way: Way,
    /// Why it goes that way, as a clause.
    pub why: String,
    /// No share of its pods can change before the others, and nor can a named one.
    pub changes_in_one_step: bool,
    /// The contender comes last. A kept workload has one, for the release that brought its revision.
    pub releases: Vec<PodsReport>,
}

/// The pods that one release has of one workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodsReport {
    pub label: String,
    pub wanted: u32,
    pub healthy: u32,
    /// Those that are ready endpoints.
    pub serving: u32,
    /// Their names, while the stage is `Rolling`.
    pub pods: Vec<String>,
}

/// Why a cluster does not have what is wanted of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The step needs pods from the incumbent that are not ready; `sick` if time will not fix that.
    Incumbent {
        sick: bool,
    },
    Contender,
    /// The two sides send one port of this Service to different target ports.
    Unsplittable {
        service: String,
    },
    /// This Service has to change over at once, to pods that become Ready only behind it.
    Gap {
        service: String,
    },
    /// The contender has this Service, which serves now, and no pods for it.
    NoPodsForService {
        service: String,
    },
    /// The EndpointSlices do not show the traffic where it was sent.
    Unconfirmed {
        service: String,
        overdue: bool,
    },
    /// A route's parents have yet to accept its weights.
    Route {
        route: String,
    },
    /// The new pods are behind the Service, and the old ones stay there for `strategy.overlap`.
    Overlapping,
    Draining,
    /// A change waits for pods that are stopping.
    Stopping,
    /// A readiness gate of the contender's pods stays shut while this Service may not select them.
    Gated {
        service: String,
    },
    /// A hook's Job has yet to succeed.
    Hook {
        job: String,
    },
    /// What ran before Baton is being taken over, or handed back.
    Adoption,
    /// An object is passing to or from another application.
    Handover {
        what: String,
    },
    /// The contender's pods need config that the member lacks.
    Missing {
        what: String,
    },
    /// The application has left, but for a pinned copy that a pod still uses.
    InUse {
        why: String,
    },
    /// The member was changed under a later epoch than this intent's.
    Ahead,
    /// The member keeps failing a write that is neither release's fault.
    Failing {
        message: String,
    },
}

/// How one release is doing in one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReleaseReport {
    pub label: String,
    pub deployments: u32,
    pub wanted: u32,
    pub replicas: u32,
    pub healthy: u32,
    /// Its pods that are ready endpoints.
    pub serving: u32,
    /// Its weight in the routes, where they are weighted.
    pub weight: Option<u32>,
    /// Whether any of its pods belongs behind a Service.
    pub behind_service: bool,
    pub trouble: Option<Trouble>,
    /// A sample of its pods that are not healthy, by name.
    pub sad_pods: Vec<(String, Cause)>,
}

/// Why a release is unhealthy.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// The Deployment's name in the manifests, unless the trouble is with another object.
    pub workload: Option<String>,
    pub healthy: u32,
    pub replicas: u32,
    pub cause: Cause,
}

impl Report {
    pub fn achieved(&self) -> bool {
        self.installed && self.sized && self.routed && self.holds.is_empty()
    }

    pub fn release(&self, label: &str) -> Option<&ReleaseReport> {
        self.releases.iter().find(|summary| summary.label == label)
    }
}
