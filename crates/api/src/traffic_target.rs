use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// How the current step wants traffic shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "TrafficTarget", namespaced, category = "baton")]
#[kube(status = "TargetStatus<TrafficFound, TrafficFound>")]
#[kube(doc = "The traffic that a rollout wants for each release in each cluster. Written by Baton.")]
#[kube(
    printcolumn(name = "Epoch", type_ = "integer", json_path = ".spec.epoch"),
    printcolumn(name = "Achieved", type_ = "boolean", json_path = ".status.achieved"),
    printcolumn(name = "Clusters", type_ = "string", json_path = ".status.summary"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct TrafficTargetSpec {
    /// Rises with each change. The status is current when it has the same epoch.
    pub epoch: i64,
    /// What is wanted in each cluster.
    pub clusters: Vec<TrafficWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrafficWanted {
    /// The Cluster's name.
    pub name: String,
    /// The weight of each release. Any other gives its traffic up.
    pub releases: Vec<WeightWanted>,
}

/// The weight of one release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightWanted {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// Its weight.
    pub weight: u32,
}

/// The traffic of one release, as the EndpointSlices show it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrafficFound {
    /// The value of its baton.dev/release label.
    pub name: String,
    /// How many of its pods are ready endpoints.
    pub serving: u32,
    /// Those pods, in percent of all that serve.
    pub percent: u32,
}
