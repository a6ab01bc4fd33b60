use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// The releases that the current step asks to have installed. Baton writes this for people to read, and takes
/// no orders from it.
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
    /// A counter that rises whenever what the rollout asks for changes. The status is current when it has the
    /// same epoch.
    pub epoch: i64,
    /// What the step asks to have installed in each cluster.
    pub clusters: Vec<InstallationWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallationWanted {
    /// The name of the Cluster.
    pub name: String,
    /// Where the application stands in this cluster: Rolling, Complete, Aborting, or Leaving while it is
    /// being removed.
    pub stage: String,
    /// If true, Baton only reports on the application in this cluster, and writes nothing there.
    pub suspended: bool,
    /// The releases to keep in this cluster. Baton drains and removes any other.
    pub releases: Vec<BundleWanted>,
}

/// A release to keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundleWanted {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// The name of the Secret in baton-system that holds the release's objects.
    pub bundle: String,
}

/// What is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallationFound {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// How many workloads the release has in this cluster, StatefulSets and DaemonSets included. A kept
    /// workload counts for both sides.
    pub deployments: u32,
}

/// One release's version of a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionFound {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
}
