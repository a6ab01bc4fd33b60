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
    /// How many applications may have a rollout moving at once. Each holds one slot, and the others are
    /// Queued.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_concurrent: u32,
    /// A label selector for the hub namespaces that the budget covers. Default: every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// The shortest time between the starts of two rollouts, such as 10s. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_interval: Option<Duration>,
    /// The number of failing applications at which the queue halts. A failing application's own next Release
    /// may still start. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_failures: Option<u32>,
}

/// How the budget is being used. Baton writes it at most once a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutBudgetStatus {
    /// The metadata.generation that this status describes.
    pub observed_generation: Option<i64>,
    /// How many applications hold a slot.
    pub moving: u32,
    /// How many applications are waiting for a slot.
    pub queued: u32,
    /// How many applications are failing. An application fails while its newest started Release is
    /// ContenderUnhealthy or Degraded, or was aborted by onFailure.
    pub failing: u32,
    /// Whether the queue is halted because maxFailures applications are failing.
    pub halted: bool,
    /// The names of up to ten applications that hold slots, and of up to ten that are failing.
    pub message: String,
    /// When the budget last let a rollout start. Baton records it only if minInterval is set.
    pub last_start: Option<MicroTime>,
}
