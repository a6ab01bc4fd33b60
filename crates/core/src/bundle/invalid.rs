//! Why a source can never be installed.

use super::nesting::TooDeep;
use crate::model::ObjectId;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("manifests[{index}] has no {field}")]
    Missing { index: usize, field: &'static str },
    #[error("manifests[{index}] is a List: give its items one by one")]
    List { index: usize },
    #[error("manifests[{index}] has a name or an apiVersion that Kubernetes does not allow")]
    BadName { index: usize },
    #[error("{id} cannot be decoded: {why}")]
    Undecodable { id: ObjectId, why: String },
    #[error("{id} is for the namespace {namespace}, and a Release reaches only its own")]
    OtherNamespace { id: ObjectId, namespace: String },
    #[error("{workload} is under both {first} and {second}")]
    Contested { workload: String, first: String, second: String },
    #[error(
        "bundleOf names {0}, which is not a Release of this application that has started and still has its bundle"
    )]
    NoEarlierBundle(String),
    #[error("{0}")]
    Strategy(String),
    /// Against a Strategy that it names, or that its namespace requires. This can come after its bundle.
    #[error("{0}")]
    SharedStrategy(String),
    /// What Helm, or the chart's output, has to say. It holds no value.
    #[error("{0}")]
    Chart(String),
    /// It names the cluster and the entry.
    #[error("{0}")]
    Override(String),
    /// Likewise, where the cause may be in a Cluster's variables.
    #[error("{0}")]
    Variable(String),
    /// Likewise, where it may be in the hub's config.
    #[error("{0}")]
    Config(String),
    #[error(
        "{0} has baton.dev/hand-to, and its pods cannot change application: annotate it baton.dev/shared: \"true\" too, in both"
    )]
    HandedWorkload(ObjectId),
    #[error("{0} has a baton.dev/hand-to that is not the name of an application")]
    BadHandTo(ObjectId),
    #[error("{0} has a kind or a name that Baton keeps for itself")]
    Reserved(ObjectId),
    #[error("{0} is in the manifests twice")]
    Duplicate(ObjectId),
    #[error("the manifests have no Deployment, StatefulSet or DaemonSet to roll out")]
    NoWorkload,
    #[error("{id} has a name of more than {most} characters, which its pods' labels cannot hold")]
    LongName { id: ObjectId, most: usize },
    #[error(
        "{new} would run beside {old}, and both write to the claim {claim}: keep the name, or drop {old} in an earlier Release"
    )]
    SharedClaim { new: String, old: String, claim: String },
    #[error("{id} changes {field}, which cannot change in place: {}", remedy_for(field))]
    Immutable { id: ObjectId, field: &'static str },
    #[error("{id} cannot have the mode Reload: {why}")]
    NotReloadable { id: ObjectId, why: String },
    #[error("{0} has a pod annotation that starts with config.baton.dev/, which Baton keeps for itself")]
    ReservedAnnotation(ObjectId),
    #[error("Service {service} selects both Deployment {deployment} and {shared}: give each its own Service")]
    MixedService { service: String, deployment: String, shared: Box<ObjectId> },
    #[error("the release and its pinned config take {size} bytes compressed, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("the release and its pinned config take {size} bytes, and the limit is {limit}")]
    TooLargeExpanded { size: usize, limit: usize },
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
    #[error("{id} holds {size} bytes, and the limit is {limit}")]
    ConfigTooLarge { id: ObjectId, size: usize, limit: usize },
    #[error("{0} is in config twice, or in both config and the manifests")]
    ConfigTwice(ObjectId),
    #[error("{id} has no key {key}, which a pod needs")]
    MissingKey { id: ObjectId, key: String },
    #[error("{0} has a baton.dev/config-mode that is neither Pinned nor Live nor Reload")]
    UnknownMode(ObjectId),
    #[error("{0} is Pinned, and no pod refers to it, so nothing could find its copy: make it Live")]
    PinnedUnused(ObjectId),
    #[error(
        "{0} was shipped empty, so a program may have filled it in, and now it would be pinned: annotate it with baton.dev/config-mode: Live to keep what it holds, or Pinned to drop that"
    )]
    FilledSecret(ObjectId),
}

impl Invalid {
    pub(super) fn contested(workload: &ObjectId, first: &ObjectId, second: &ObjectId) -> Self {
        Self::Contested {
            workload: workload.to_string(),
            first: first.to_string(),
            second: second.to_string(),
        }
    }
}

fn remedy_for(field: &str) -> &'static str {
    match field {
        "spec.volumeClaimTemplates" => {
            "keep it as it runs and edit the claims themselves, or give the workload another name"
        }
        _ => "keep it as it runs, or give the workload another name",
    }
}
