//! The writes that a plan can ask of a member.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::bundle::{Form, Need, Shared};
use crate::model::{Ledger, ObjectId, Routing, Selects, WorkloadRef};

#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Config(ConfigMove),
    WriteLedger(Arc<Ledger>),
    DeleteLedger,
    /// Installs this release's version of a shared object.
    Apply {
        release: String,
        id: ObjectId,
        object: Arc<Shared>,
        selects: Option<Selects>,
    },
    /// Only asks whether the member would take this release's version.
    DryRun {
        release: String,
        id: ObjectId,
    },
    Remove(ObjectId),
    /// Creates, scales or repairs a workload. A StatefulSet or DaemonSet gets this version's template, and no pod restarts.
    ApplyWorkload {
        workload: WorkloadRef,
        replicas: u32,
    },
    /// The same for a workload whose replicas are its autoscaler's, and for a DaemonSet.
    RepairWorkload(WorkloadRef),
    /// Gives a Deployment's template this version's Reload config, and gives it and its pods exactly these
    /// memberships. No pod restarts.
    UpdateTemplate {
        workload: WorkloadRef,
        memberships: BTreeSet<String>,
    },
    /// Gives a running pod this version's Reload config.
    SetPodConfig {
        pod: String,
        workload: WorkloadRef,
        was_unhealthy: bool,
    },
    /// Evicts a Ready pod. A dry run only asks whether its disruption budget would allow that.
    EvictPod {
        pod: String,
        dry_run: bool,
    },
    /// Deletes a pod that is not Ready.
    DeletePod(String),
    /// Starts a hook's Job, and succeeds once that has.
    Hook {
        release: String,
        hook: String,
    },
    /// Deletes a release's hook Jobs; `gently`, each only once it has ended.
    DeleteHooks {
        release: String,
        gently: bool,
    },
    /// Returns an object to the application that it was taken from. Unless `forced`, a Service waits for a ready pod of that.
    GiveBack {
        id: ObjectId,
        forced: bool,
    },
    Adopt,
    HandBack,
    DeleteWorkload(WorkloadRef),
    Select {
        service: String,
        selects: Selects,
    },
    /// Puts a pod in its release Services, or takes it out to drain.
    SetReleaseServiceLabel {
        pod: String,
        included: bool,
    },
    /// Writes a copy of a Service that reaches only this release.
    ApplyReleaseService {
        name: String,
        service: String,
        release: String,
        selects: Selects,
    },
    /// Writes a route's weights, and succeeds once its parents have accepted them.
    Route(ObjectId, Routing),
    /// A pod with a low deletion cost is turned off only if its Deployment still has the replicas that were seen.
    SetTrafficLabel {
        pod: String,
        on: bool,
    },
    /// Has a ReplicaSet that shrinks prefer this pod, which goes on serving. Setting either label undoes it.
    LowerDeletionCost(String),
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Config(write) => write.fmt(f),
            Self::WriteLedger(ledger) => write!(f, "write the ledger at epoch {}", ledger.epoch),
            Self::DeleteLedger => write!(f, "delete the ledger"),
            Self::Apply { id, object, .. } if matches!(object.form, Form::Adapted { .. }) => {
                write!(f, "adapt {id} to both sides")
            }
            Self::DryRun { release, id } => write!(f, "try {id} from {release}"),
            Self::Apply { release, id, .. } => write!(f, "apply {id} from {release}"),
            Self::Remove(id) => write!(f, "remove {id}"),
            Self::ApplyWorkload { workload, replicas } => write!(f, "run {replicas} of {workload}"),
            Self::RepairWorkload(workload) if workload.kind.is_deployment() => {
                write!(f, "check {workload} for edits")
            }
            Self::RepairWorkload(workload) => write!(f, "run {workload}"),
            Self::UpdateTemplate { workload, .. } => write!(f, "update the template of {workload}"),
            Self::SetPodConfig { pod, workload, .. } => {
                write!(f, "give {pod} the config of {}", workload.config_owner)
            }
            Self::EvictPod { pod, dry_run } => {
                write!(f, "{}evict {pod}", if *dry_run { "ask to " } else { "" })
            }
            Self::DeletePod(pod) => write!(f, "delete {pod}"),
            Self::Hook { release, hook } => write!(f, "run the hook {hook} of {release}"),
            Self::DeleteHooks { release, .. } => write!(f, "remove the hooks of {release}"),
            Self::GiveBack { id, .. } => write!(f, "give {id} back"),
            Self::Adopt => write!(f, "adopt what runs"),
            Self::HandBack => write!(f, "hand back what was adopted"),
            Self::DeleteWorkload(workload) => write!(f, "remove {workload}"),
            Self::Select { service, selects } => write!(f, "point Service {service} at {}", selects.encode()),
            Self::SetReleaseServiceLabel { pod, included } => {
                write!(f, "take {pod} {} its release Services", if *included { "into" } else { "out of" })
            }
            Self::ApplyReleaseService { name, release, .. } => write!(f, "point Service {name} at {release}"),
            Self::Route(id, _) => write!(f, "confirm {id}"),
            Self::SetTrafficLabel { pod, on } => {
                write!(f, "turn traffic {} for {pod}", if *on { "on" } else { "off" })
            }
            Self::LowerDeletionCost(pod) => write!(f, "lower the deletion cost of {pod}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ConfigMove {
    /// Creates one of this release's pinned copies.
    Pin { release: String, id: ObjectId },
    /// Deletes a pinned copy, unless a pod uses it.
    Unpin(ObjectId),
    /// Writes a live object as this release has it, and counts the application among its users.
    Follow { release: String, id: ObjectId, sequence: i64 },
    /// Takes the application off a live object's users. The last one deletes it.
    Unfollow(ObjectId),
    /// Only reads: whether the member has what pods will need.
    Check(Need),
}

impl fmt::Display for ConfigMove {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pin { release, id } => write!(f, "pin {id} for {release}"),
            Self::Unpin(id) => write!(f, "remove {id}"),
            Self::Follow { release, id, .. } => write!(f, "write live {id} for {release}"),
            Self::Unfollow(id) => write!(f, "let go of live {id}"),
            Self::Check(need) => write!(f, "find {}", need.id),
        }
    }
}
