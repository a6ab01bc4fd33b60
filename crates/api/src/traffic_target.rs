use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TargetStatus;

/// How the current step asks for traffic to be shared. Baton writes this for people to read, and takes no
/// orders from it.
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
    /// A counter that rises whenever what the rollout asks for changes. The status is current when it has the
    /// same epoch.
    pub epoch: i64,
    /// The weights that the step asks for in each cluster.
    pub clusters: Vec<TrafficWanted>,
}

/// What is wanted in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrafficWanted {
    /// The name of the Cluster.
    pub name: String,
    /// The weight of each release in this cluster. A release that is not listed gives up its traffic.
    pub releases: Vec<WeightWanted>,
}

/// The weight of one release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightWanted {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// The release's traffic weight, relative to those of the other releases.
    pub weight: u32,
}

/// The traffic of one release, as the EndpointSlices show it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrafficFound {
    /// The release, as its baton.dev/release label names it.
    pub name: String,
    /// How many of the release's pods are ready endpoints in the EndpointSlices.
    pub serving: u32,
    /// The release's serving pods, in percent of all the pods that serve.
    pub percent: u32,
}
