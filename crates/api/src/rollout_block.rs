use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

/// Why rollouts are frozen, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "RolloutBlock", namespaced, category = "baton")]
#[kube(doc = "A freeze on the rollouts of its namespace, or of every namespace if it is in baton-system.")]
#[kube(
    printcolumn(name = "Start", type_ = "string", json_path = ".spec.start"),
    printcolumn(name = "End", type_ = "string", json_path = ".spec.end"),
    printcolumn(name = "Message", type_ = "string", json_path = ".spec.message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("!has(self.start) || !has(self.end) || self.start < self.end").message("must be after start").field_path(".end"))]
pub struct RolloutBlockSpec {
    /// What the Releases that it holds are told.
    #[schemars(length(min = 1, max = 1024))]
    pub message: String,
    /// When it begins, as in 2030-12-24T00:00:00Z. Default: now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    /// When it ends. Default: when it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,
}
