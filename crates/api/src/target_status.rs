use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Way, WorkloadKind};

/// What is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetStatus<Found, Pods> {
    /// The epoch of the spec that this status answers.
    pub epoch: i64,
    /// Whether every cluster has what the spec wants.
    pub achieved: bool,
    /// The first few clusters, in one line.
    pub summary: String,
    /// What is in each cluster.
    pub clusters: Vec<ClusterFound<Found, Pods>>,
}

/// What is in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFound<Found, Pods> {
    /// The Cluster's name.
    pub name: String,
    /// Whether it has what the spec wants.
    pub achieved: bool,
    /// Each release there. Absent when Baton has no current view of the cluster.
    pub releases: Option<Vec<Found>>,
    /// Each workload there, those that change first. The clusters of a status share 1,000 entries equally.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<WorkloadFound<Pods>>>,
    /// How many workloads are not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_workloads: Option<u32>,
}

/// One workload in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadFound<Pods> {
    /// Deployment, StatefulSet or DaemonSet.
    pub kind: WorkloadKind,
    /// Its name in the manifests.
    pub name: String,
    /// Kept, SideBySide, InPlace, or Reload for a change of config with no restart.
    pub way: Way,
    /// Why it goes that way.
    pub why: String,
    /// What each release has of it, the contender last. A kept workload has one: the release that brought it.
    pub releases: Vec<Pods>,
}
