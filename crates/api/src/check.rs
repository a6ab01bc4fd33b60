use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Duration;

/// A test that must pass before the rollout leaves a step. Give exactly one of prometheus, job, compare and
/// webhook.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.prometheus), has(self.job), has(self.compare), has(self.webhook)].exists_one(it, it)")
    .message("give either prometheus or job or compare or webhook"))]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// The check's name. It is a DNS label, and unique in its list.
    #[schemars(length(max = 40), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The pause between one result and the next run, such as 30s. Baton pauses for at least a second.
    #[serde(default = "default_interval")]
    pub interval: Duration,
    /// How many failures are tolerated in one cluster. With 2, the third failure fails the gate.
    #[serde(default)]
    #[schemars(range(max = 1000))]
    pub failure_limit: u32,
    /// A query that Baton sends to the Prometheus of each Cluster. It passes if it returns at least one
    /// sample, and every sample is within min and max. A check has exactly one of prometheus, job, compare
    /// and webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Query>,
    /// The spec of a Job that Baton runs in each cluster where the contender has pods. The check passes if
    /// the Job succeeds. The spec may be nested at most 100 levels deep. A check has exactly one of
    /// prometheus, job, compare and webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::chart::values")]
    pub job: Option<Value>,
    /// A comparison of the contender's error rate with the incumbent's, over all the clusters together. It
    /// fails once the contender is shown to be worse by more than the tolerance, and passes once it is shown
    /// not to be. A check has exactly one of prometheus, job, compare and webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compare: Option<Compare>,
    /// A Webhook that Baton asks for a result, once for all the clusters. A check has exactly one of
    /// prometheus, job, compare and webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookRef>,
}

impl Check {
    /// Whether it has one result for the step, and not one for each cluster.
    pub fn is_for_all_clusters(&self) -> bool {
        self.compare.is_some() || self.webhook.is_some()
    }
}

/// It fails once the contender is shown to be worse by more than the tolerance, and passes once it is shown
/// not to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("double(self.tolerance) > 0.0 && double(self.tolerance) < 1.0")
        .message("must be above 0 and below 1: 0.005 is half a percentage point").field_path(".tolerance"),
    validation = Rule::new("double(self.confidence) >= 0.5 && double(self.confidence) <= 0.999999")
        .message("must be from 0.5 to 0.999999").field_path(".confidence"),
)]
pub struct Compare {
    /// PromQL that selects the counters of one side's failed requests, with no sum or rate. Baton runs it for
    /// each side in turn. `{{side}}` becomes that side's release, and `{{sidePods}}` becomes a regular
    /// expression of its pods' names.
    #[schemars(length(min = 1, max = 8192))]
    pub bad: String,
    /// PromQL that selects the counters of all of one side's requests, with no sum or rate. `{{side}}`
    /// becomes that side's release, and `{{sidePods}}` becomes a regular expression of its pods' names.
    #[schemars(length(min = 1, max = 8192))]
    pub total: String,
    /// How much higher the contender's share of failed requests may be than the incumbent's. It must be above
    /// 0 and below 1. For example, 0.005 is half a percentage point.
    #[serde(default = "default_tolerance")]
    pub tolerance: f64,
    /// How sure Baton must be before the comparison passes or fails, from 0.5 to 0.999999.
    #[serde(default = "default_confidence")]
    pub confidence: f64,
}

fn default_tolerance() -> f64 {
    0.005
}

fn default_confidence() -> f64 {
    0.99
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookRef {
    /// The name of the Webhook. It must have the format CloudEvents, and select the Release's namespace.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

fn default_interval() -> Duration {
    Duration::seconds(60)
}

/// It passes if it gives at least one sample, and all are within the limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("has(self.min) || has(self.max)").message("give min, max or both"),
    validation = Rule::new("!has(self.min) || !has(self.max) || self.min <= self.max").message("min is above max"),
)]
pub struct Query {
    /// The query, in PromQL. Baton replaces `{{release}}`, `{{incumbent}}`, `{{application}}`,
    /// `{{namespace}}` and `{{cluster}}` with strings. It replaces `{{pods}}` and `{{incumbentPods}}` with
    /// regular expressions of each side's pod names.
    #[schemars(length(min = 1, max = 8192))]
    pub query: String,
    /// The lowest value that passes. Give min, max or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest value that passes. Give min, max or both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
}

/// A check's latest result in one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckStatus {
    /// The name of the step at which the check ran.
    pub step: String,
    /// The name of the check.
    pub name: String,
    /// The name of the Cluster that the result is for. It is empty for compare and webhook checks, which have
    /// one result for all the clusters.
    pub cluster: String,
    /// The result of the latest run. Passed and Failed are verdicts. Pending means that there is no verdict
    /// yet, NoData that the query found no series, NaN that a sample was not a number, and Error that the
    /// check could not be run.
    pub result: CheckResult,
    /// The value that was measured, or the cause of the result.
    pub message: String,
    /// How many failures count against the check's failureLimit.
    pub failures: u32,
    /// When the check last ran.
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum CheckResult {
    Failed,
    Error,
    NaN,
    NoData,
    Pending,
    Passed,
}
