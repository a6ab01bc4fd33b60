use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// What the current step wants installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "baton.dev",
    version = "v1alpha1",
    kind = "InstallationTarget",
    namespaced,
    category = "baton"
)]
#[kube(status = "TargetStatus<InstallationFound, VersionFound>")]
#[kube(doc = "The releases that a rollout wants installed in each cluster. Written by Baton.")]
#[kube(
    printcolumn(name = "Epoch", type_ = "integer", json_path = ".spec.epoch"),
    printcolumn(name = "Achieved", type_ = "boolean", json_path = ".status.achieved"),
    printcolumn(name = "Clusters", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct InstallationTargetSpec {
    /// Rises with each change. The status is current when it has the same epoch.
    pub epoch: i64,
    /// What is wanted in each cluster.
    pub clusters: Vec<InstallationWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallationWanted {
    /// The Cluster's name.
    pub name: String,
    /// Rolling, Complete, Aborting, or Leaving when the application is being removed.
    pub stage: String,
    /// Whether Baton only reports, and writes nothing there.
    pub suspended: bool,
    /// The releases to keep. Any other is wound down and removed.
    pub releases: Vec<BundleWanted>,
}

/// A release to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundleWanted {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// The Secret in baton-system that holds its objects.
    pub bundle: String,
}

/// What is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallationFound {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// How many workloads it has there, of any kind. A kept one counts for both sides.
    pub deployments: u32,
}

/// One release's version of a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionFound {
    /// The release's label.
    pub name: String,
}
