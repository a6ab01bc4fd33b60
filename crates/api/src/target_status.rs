use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Way, WorkloadKind};

/// What Baton found in the clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetStatus<Found, Pods> {
    /// The spec.epoch that this status answers. The status is current when the two are equal.
    pub epoch: i64,
    /// Whether every cluster has what the spec asks for.
    pub achieved: bool,
    /// The state of the first few clusters, in one line.
    pub summary: String,
    /// What Baton found in each cluster.
    pub clusters: Vec<ClusterFound<Found, Pods>>,
}

/// What is in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFound<Found, Pods> {
    /// The name of the Cluster.
    pub name: String,
    /// Whether this cluster has what the spec asks for.
    pub achieved: bool,
    /// What Baton found of each release in this cluster. It is absent when Baton has no current view of the
    /// cluster.
    pub releases: Option<Vec<Found>>,
    /// The workloads in this cluster, with those that change first. In Full mode only Deployments are listed.
    /// A status lists at most 1,000 workloads, which its clusters share equally.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<WorkloadFound<Pods>>>,
    /// How many of the cluster's workloads are left out of the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_workloads: Option<u32>,
}

/// One workload in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadFound<Pods> {
    /// The kind of the workload.
    pub kind: WorkloadKind,
    /// The workload's name in the manifests.
    pub name: String,
    /// How the workload goes from the incumbent's revision to the contender's. Kept leaves its pods alone.
    /// SideBySide runs a copy for each side. InPlace replaces pods within the one workload. Reload changes
    /// the config of running pods, with no restart.
    pub way: Way,
    /// The reason why Baton chose that way for the workload.
    pub why: String,
    /// What each release has of this workload, with the contender last. A kept workload lists only the
    /// release that brought its revision.
    pub releases: Vec<Pods>,
}
