use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, Selector};

/// How many rollouts may move at once, and when the rest must stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "RolloutBudget", category = "baton")]
#[kube(status = "RolloutBudgetStatus", doc = "A cap on the rollouts that move at once. The rest are Queued.")]
#[kube(
    printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxConcurrent"),
    printcolumn(name = "Moving", type_ = "integer", json_path = ".status.moving"),
    printcolumn(name = "Queued", type_ = "integer", json_path = ".status.queued"),
    printcolumn(name = "Failing", type_ = "integer", json_path = ".status.failing"),
    printcolumn(name = "Halted", type_ = "boolean", json_path = ".status.halted"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct RolloutBudgetSpec {
    /// How many applications may have a rollout moving.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_concurrent: u32,
    /// The hub namespaces that it covers, by their labels. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// The least time between two starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_interval: Option<Duration>,
    /// With this many applications failing, only their own corrected Releases start. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_failures: Option<u32>,
}

/// How the budget is being spent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutBudgetStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// How many applications hold a slot.
    pub moving: u32,
    /// How many applications wait for a slot.
    pub queued: u32,
    /// How many applications have a failing newest Release.
    pub failing: u32,
    /// Whether maxFailures has stopped the queue.
    pub halted: bool,
    /// Which applications hold the slots, and which are failing.
    pub message: String,
    /// When it last let a rollout start. Kept only under minInterval.
    pub last_start: Option<MicroTime>,
}
