use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chart::{NOT_ONE_SOURCE, ONE_SOURCE, VALUES_HAVE_CHART, VALUES_LACK_CHART, values};
use crate::overrides::OVERRIDDEN_VALUES_HAVE_CHART;
use crate::release::{KNOWN_STEP, NOT_ONE_STRATEGY, ONE_STRATEGY, UNKNOWN_STEP, manifests, step_reference};
use crate::{
    AchievedStep, Chart, ConfigEntry, Duration, Override, Phase, Placement, ReleaseSpec, Strategy,
    StrategyRef,
};

/// What each Release of the application is made from, and when Baton makes one. The Application's name is the
/// application's name. It has at most 48 characters and no dot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "Application", namespaced, category = "baton")]
#[kube(
    status = "ApplicationStatus",
    doc = "Makes a Release whenever its template, or its pinned or Reload config, changes."
)]
#[kube(
    validation = Rule::new("size(self.metadata.name) <= 48 && !self.metadata.name.contains('.')")
        .message("metadata.name is the application's name: at most 48 characters, and no dot"),
    printcolumn(name = "Release", type_ = "string", json_path = ".status.release"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Step", type_ = "string", json_path = ".status.achievedStep.name"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1),
)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    /// The spec of each new Release. Changing it makes a Release.
    pub template: Template,
    /// How long the template and its config must stay unchanged before Baton makes a Release, such as 5s.
    /// Changes within that time ship together. If changes keep coming, Baton ships them after ten times this
    /// long. A change of the clusters counts once it has lasted this long.
    #[serde(default = "default_settle")]
    pub settle: Duration,
    /// How many old Releases to keep, besides those that are in use. At 0, a completed Release has nothing to
    /// go back to.
    #[serde(default = "default_history")]
    #[schemars(range(max = 1000))]
    pub revision_history_limit: u32,
}

fn default_settle() -> Duration {
    Duration::seconds(5)
}

fn default_history() -> u32 {
    10
}

/// The spec of each new Release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new(KNOWN_STEP).message(UNKNOWN_STEP).field_path(".targetStep"),
    validation = Rule::new(ONE_STRATEGY).message(NOT_ONE_STRATEGY).field_path(".strategy"),
    validation = Rule::new(ONE_SOURCE).message(NOT_ONE_SOURCE).field_path(".manifests"),
    validation = Rule::new(VALUES_HAVE_CHART).message(VALUES_LACK_CHART).field_path(".values"),
    validation = Rule::new(OVERRIDDEN_VALUES_HAVE_CHART).message(VALUES_LACK_CHART).field_path(".overrides"),
)]
#[serde(rename_all = "camelCase")]
pub struct Template {
    /// How far each new Release goes without a command. Give a step's name, or its index from 0. With
    /// strategyRef, -1 means the last step. Default: the first step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "step_reference")]
    pub target_step: Option<IntOrString>,
    /// The clusters to run in. A cluster must meet every part that is given. Default: every schedulable
    /// cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// The Kubernetes objects to install, in the Application's namespace. At least one must be a Deployment,
    /// StatefulSet or DaemonSet. Together with pinned and Reload config, they may take 1,000,000 bytes
    /// compressed and 64 MiB uncompressed. Give either manifests or chart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests")]
    pub manifests: Vec<Value>,
    /// A Helm chart to render. Baton resolves its version when the template changes. Give either manifests or
    /// chart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
    /// Values for the chart, as in a file for `helm -f`. They may be nested at most 100 levels deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "values")]
    pub values: Option<Value>,
    /// If true, Baton takes over the objects that already run under the names in the manifests. They become
    /// the incumbent in each cluster that has none. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    /// ConfigMaps and Secrets on the hub that ship with each Release. A change of pinned or Reload config
    /// makes a Release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub config: Vec<ConfigEntry>,
    /// Changes that apply only in some clusters. A cluster gets every entry that selects it, in order, so a
    /// later entry goes on top of an earlier one. Variables may add at most 4 MiB to the overrides of one
    /// cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub overrides: Vec<Override>,
    /// The steps and settings by which each Release takes over. Give either strategy or strategyRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// The Strategy object that each Release uses. Editing that Strategy makes no Release. Give either
    /// strategy or strategyRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy_ref: Option<StrategyRef>,
}

impl Template {
    pub fn into_release(self, application: &str) -> ReleaseSpec {
        ReleaseSpec {
            target_step: self.target_step,
            placement: self.placement.map(|it| Placement { follow: false, ..it }),
            manifests: self.manifests,
            chart: self.chart,
            values: self.values,
            adopt: self.adopt,
            config: self.config,
            overrides: self.overrides,
            strategy: self.strategy,
            strategy_ref: self.strategy_ref,
            ..ReleaseSpec::empty(application)
        }
    }
}

/// The status of the newest Release, or the reason why the next one has not been made yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationStatus {
    /// The metadata.generation that this status describes. It is -1 until Baton has seen the Application.
    pub observed_generation: Option<i64>,
    /// The name of the Application's newest Release.
    pub release: Option<String>,
    /// The phase of the newest Release. It is Pending while a change has no Release yet, Aborted if that
    /// Release was deleted, and Superseded if a rollback or a hand-made Release has started after it.
    pub phase: Option<Phase>,
    /// The message of the newest Release, or the reason why a change has no Release yet.
    pub message: Option<String>,
    /// The release that the newest Release replaces.
    pub incumbent: Option<String>,
    /// The last step that the newest Release achieved in every cluster.
    pub achieved_step: Option<AchievedStep>,
    /// The conditions of the newest Release. Ready is true only while the template is what serves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Baton's copy of the baton.dev/stamp annotation, which says what the newest Release was made from.
    /// Baton uses it if a tool removes the annotation.
    pub stamp: Option<String>,
}
