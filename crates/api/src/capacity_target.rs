use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// How many pods the current step wants.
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
    /// Rises with each change. The status is current when it has the same epoch.
    pub epoch: i64,
    /// Whether a person has waived the incumbent's health.
    pub forced: bool,
    /// What is wanted in each cluster.
    pub clusters: Vec<CapacityWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityWanted {
    /// The Cluster's name.
    pub name: String,
    /// The size of each release. Any other goes to zero.
    pub releases: Vec<SizeWanted>,
}

/// The size of one release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizeWanted {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// Percent of its full size.
    pub percent: u32,
    /// Its full size, in percent of the replicas in its manifests.
    pub scale_percent: u32,
}

/// The pods of one release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapacityFound {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// How many pods the step wants.
    pub wanted: u32,
    /// How many pods its workloads ask for now.
    pub replicas: u32,
    /// How many pods are ready and not crashing.
    pub ready: u32,
}

/// The pods that one release has of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsFound {
    /// The release's label.
    pub name: String,
    /// How many pods the step wants.
    pub wanted: u32,
    /// How many pods are ready and not crashing.
    pub ready: u32,
    /// During a rollout in place: the pods that have this release's revision and config. At most 20 are
    /// named, and fewer if the status would have over 2,000 names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// How many of those pods are not named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_pods: Option<u32>,
}
