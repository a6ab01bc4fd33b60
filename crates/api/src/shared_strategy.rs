use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Selector, Strategy};

/// The fields of a Release's strategy, and the namespaces that must use it. It may take at most 64 KiB as
/// JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(
    group = "baton.dev",
    version = "v1alpha1",
    kind = "Strategy",
    root = "SharedStrategy",
    category = "baton"
)]
#[kube(doc = "A strategy that Releases name in strategyRef. Each takes a copy when it is bundled.")]
#[kube(
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "Required In", type_ = "string", json_path = ".spec.requiredIn"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct SharedStrategySpec {
    /// A label selector for the hub namespaces whose Releases must use this Strategy. If several Strategies
    /// select a namespace, a Release may use any of them. `{}` selects every namespace. Default: it is
    /// required nowhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_in: Option<Selector>,
    #[serde(flatten)]
    pub strategy: Strategy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StrategyRef {
    /// The name of the Strategy.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}
