use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// How many pods the current step asks for. Baton writes this for people to read, and takes no orders from
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "CapacityTarget", namespaced, category = "baton")]
#[kube(status = "TargetStatus<CapacityFound, PodsFound>")]
#[kube(doc = "The size that a rollout wants for each release in each cluster. Written by Baton.")]
#[kube(
    printcolumn(name = "Epoch", type_ = "integer", json_path = ".spec.epoch"),
    printcolumn(name = "Achieved", type_ = "boolean", json_path = ".status.achieved"),
    printcolumn(name = "Clusters", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct CapacityTargetSpec {
    /// A counter that rises whenever what the rollout asks for changes. The status is current when it has the
    /// same epoch.
    pub epoch: i64,
    /// Whether a person has forced the Release, so that it does not wait for the incumbent's health.
    pub forced: bool,
    /// The sizes that the step asks for in each cluster.
    pub clusters: Vec<CapacityWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityWanted {
    /// The name of the Cluster.
    pub name: String,
    /// The size of each release in this cluster. A release that is not listed goes to zero.
    pub releases: Vec<SizeWanted>,
}

/// The size of one release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizeWanted {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// The release's capacity, in percent of its full size.
    pub percent: u32,
    /// The release's full size, in percent of the replicas in its manifests. The baton.dev/scale annotation
    /// changes it.
    pub scale_percent: u32,
}

/// The pods of one release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityFound {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// How many pods the step asks of this release. During a rollout, the counts leave out kept workloads,
    /// unless the release has no others.
    pub wanted: u32,
    /// How many replicas the release's workloads are set to now.
    pub replicas: u32,
    /// How many of the release's pods are ready and not crashing.
    pub ready: u32,
}

/// The pods that one release has of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsFound {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// How many pods of this workload the step asks of this release.
    pub wanted: u32,
    /// How many of this release's pods in the workload are ready and not crashing.
    pub ready: u32,
    /// The names of the pods that have this release's revision and config. They are listed only during a
    /// rollout whose way is InPlace or Reload. At most 20 are named, and fewer if the status would have more
    /// than 2,000 names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// How many of this release's pods in the workload are left out of the list of names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_pods: Option<u32>,
}
