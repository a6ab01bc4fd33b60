use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetStatus<Found> {
    /// The epoch of the spec that this status answers.
    pub epoch: i64,
    /// Whether every cluster has what the spec wants.
    pub achieved: bool,
    /// The first few clusters, in one line.
    pub summary: String,
    /// What is in each cluster.
    pub clusters: Vec<ClusterFound<Found>>,
}

/// What is in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterFound<Found> {
    /// The Cluster's name.
    pub name: String,
    /// Whether it has what the spec wants.
    pub achieved: bool,
    /// Each release there. Absent when Baton has no current view of the cluster.
    pub releases: Option<Vec<Found>>,
}
