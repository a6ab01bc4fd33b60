use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chart::{NOT_ONE_SOURCE, ONE_SOURCE, VALUES_HAVE_CHART, VALUES_LACK_CHART, values};
use crate::overrides::OVERRIDDEN_VALUES_HAVE_CHART;
use crate::{Chart, ConfigEntry, LAST_STEP, Override, ReleaseStatus, Selector, Strategy, StrategyRef};

/// What to install, where, and by which steps. Only targetStep and aborted can be edited, so any other change
/// needs a Release with a new name. A Release's name has at most 63 characters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "Release", namespaced, category = "baton")]
#[kube(status = "ReleaseStatus", doc = "One version of an application, with the strategy that rolls it out.")]
#[kube(selectable = ".status.phase", selectable = ".spec.aborted")]
#[kube(
    validation = Rule::new("size(self.metadata.name) <= 63")
        .message("metadata.name holds at most 63 characters, since it becomes a label"),
    printcolumn(name = "Application", type_ = "string", json_path = ".spec.application"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Step", type_ = "string", json_path = ".status.achievedStep.name"),
    printcolumn(name = "Incumbent", type_ = "string", json_path = ".status.incumbent"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1),
)]
#[x_kube(
    validation = Rule::new(KNOWN_STEP)
        .message(UNKNOWN_STEP)
        .field_path(".targetStep"),
    validation = Rule::new(ONE_STRATEGY).message(NOT_ONE_STRATEGY).field_path(".strategy"),
    validation = Rule::new("has(self.strategy) == has(oldSelf.strategy)").message(FROZEN).field_path(".strategy"),
    validation = Rule::new("has(self.placement) == has(oldSelf.placement)")
        .message(FROZEN).field_path(".placement"),
    validation = Rule::new("has(self.config) == has(oldSelf.config)").message(FROZEN).field_path(".config"),
    validation = Rule::new("has(self.chart) == has(oldSelf.chart)").message(FROZEN).field_path(".chart"),
    validation = Rule::new("has(self.values) == has(oldSelf.values)").message(FROZEN).field_path(".values"),
    validation = Rule::new("(has(self.adopt) && self.adopt) == (has(oldSelf.adopt) && oldSelf.adopt)")
        .message(FROZEN).field_path(".adopt"),
    validation = Rule::new(format!("has(self.bundleOf) || ({ONE_SOURCE})")).message(NOT_ONE_SOURCE).field_path(".manifests"),
    validation = Rule::new("!has(self.bundleOf) || !(has(self.manifests) || has(self.chart) || has(self.config) || has(self.adopt))")
        .message("stands in place of manifests, chart, config and adopt").field_path(".bundleOf"),
    validation = Rule::new("has(self.bundleOf) == has(oldSelf.bundleOf)").message(FROZEN).field_path(".bundleOf"),
    validation = Rule::new(VALUES_HAVE_CHART).message(VALUES_LACK_CHART).field_path(".values"),
    validation = Rule::new(OVERRIDDEN_VALUES_HAVE_CHART).message(VALUES_LACK_CHART).field_path(".overrides"),
    validation = Rule::new("has(self.overrides) == has(oldSelf.overrides)").message(FROZEN).field_path(".overrides"),
    validation = Rule::new("!has(self.bundleOf) || !has(self.overrides)")
        .message("ships an earlier Release again with its own overrides").field_path(".bundleOf"),
    validation = Rule::new("has(self.follow) == has(oldSelf.follow)").message(FROZEN).field_path(".follow"),
    validation = Rule::new("!has(self.follow) || has(self.bundleOf)")
        .message("needs bundleOf, which names the Release that serves").field_path(".follow"),
    validation = Rule::new("!has(self.placement) || !has(self.placement.follow) || !self.placement.follow")
        .message("follow is for Applications: a Release's clusters are chosen once").field_path(".placement"),
)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseSpec {
    /// The name of the application that this is a version of, as a DNS label. The Releases of a namespace
    /// that have the same value replace one another.
    #[schemars(length(max = 48), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub application: String,
    /// How far the rollout may go. Give a step's name, or its index from 0. With strategyRef, -1 means the
    /// last step. Leave this field out of your files, or applying one again will undo an advance. Default:
    /// the first step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "step_reference")]
    pub target_step: Option<IntOrString>,
    /// If true, Baton returns all pods and traffic to the incumbent. Setting it back to false starts the
    /// rollout again from the first step. Default: false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborted: Option<bool>,
    /// The clusters to run in. A cluster must meet every part that is given. Baton chooses the clusters once,
    /// when the rollout starts. Default: every schedulable cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub placement: Option<Placement>,
    /// The Kubernetes objects to install, in the Release's namespace. At least one must be a Deployment,
    /// StatefulSet or DaemonSet. Together with pinned and Reload config, they may take 1,000,000 bytes
    /// compressed and 64 MiB uncompressed. Give one of manifests, chart and bundleOf.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "frozen_manifests")]
    pub manifests: Vec<Value>,
    /// A Helm chart to render. Baton uses the application's name as the Helm release name. Give one of
    /// manifests, chart and bundleOf.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub chart: Option<Chart>,
    /// Values for the chart, as in a file for `helm -f`. They may be nested at most 100 levels deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "frozen_values")]
    pub values: Option<Value>,
    /// The name of an earlier Release of this application to ship again. This Release gets its objects and
    /// pinned config, and runs none of its hooks. `baton rollback` sets this field. It cannot be combined
    /// with manifests, chart, config, overrides or adopt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub bundle_of: Option<String>,
    /// The clusters that the application joins and leaves. An Application with placement.follow sets this
    /// field. It needs bundleOf, which names the Release that serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub follow: Option<ClusterChange>,
    /// If true, Baton takes over the objects that already run under the names in the manifests. They become
    /// the incumbent in each cluster that has none. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    /// ConfigMaps and Secrets on the hub that ship with this Release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub config: Vec<ConfigEntry>,
    /// Changes that apply only in some clusters. A cluster gets every entry that selects it, in order, so a
    /// later entry goes on top of an earlier one. Variables may add at most 4 MiB to the overrides of one
    /// cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub overrides: Vec<Override>,
    /// The steps and settings by which this Release (the contender) takes over from the one that serves (the
    /// incumbent). Give either strategy or strategyRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub strategy: Option<Strategy>,
    /// The Strategy object to use. The Release takes a copy when Baton stores its content, which is normally
    /// at once, and status.strategy shows that copy. Give either strategy or strategyRef.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[x_kube(validation = Rule::new("self == oldSelf").message(FROZEN))]
    pub strategy_ref: Option<StrategyRef>,
}

pub(super) const ONE_STRATEGY: &str = "has(self.strategy) != has(self.strategyRef)";
pub(super) const NOT_ONE_STRATEGY: &str = "give either strategy or strategyRef";
/// An index is told by its differing from its text, as `baton plan` cannot evaluate `type()`.
pub(super) const KNOWN_STEP: &str = "!has(self.targetStep) || !has(self.strategy) || (string(self.targetStep) != self.targetStep ? self.targetStep >= 0 && self.targetStep < size(self.strategy.steps) : self.strategy.steps.exists(s, s.name == self.targetStep))";
pub(super) const UNKNOWN_STEP: &str =
    "unknown targetStep: give the name of one of strategy.steps, or its index from 0";
const FROZEN: &str =
    "is immutable: only targetStep and aborted can change, so apply a Release with a new name";

pub(super) fn step_reference(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 63})
}

pub(super) fn manifests(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 500,
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}

fn frozen_manifests(generator: &mut SchemaGenerator) -> Schema {
    frozen(manifests(generator))
}

fn frozen_values(generator: &mut SchemaGenerator) -> Schema {
    frozen(values(generator))
}

fn frozen(mut schema: Schema) -> Schema {
    let rules = serde_json::json!([{"rule": "self == oldSelf", "message": FROZEN}]);
    schema.insert("x-kubernetes-validations".into(), rules);
    schema
}

impl ReleaseSpec {
    /// One with nothing to install yet, and no strategy.
    pub fn empty(application: &str) -> Self {
        Self { application: application.into(), ..Self::default() }
    }

    /// Gives it a strategy of its own, and has it take all the steps by itself.
    pub fn unattended(self, strategy: Strategy) -> Self {
        let target_step = strategy.steps.last().map(|step| IntOrString::String(step.name.clone()));
        Self { target_step, strategy: Some(strategy), strategy_ref: None, ..self }
    }

    /// Likewise, with the Strategy of this name.
    pub fn unattended_under(self, name: &str) -> Self {
        let strategy_ref = Some(StrategyRef { name: name.into() });
        Self { target_step: Some(LAST_STEP), strategy: None, strategy_ref, ..self }
    }

    /// A follow Release for the one that serves, with no strategy yet.
    pub fn following(serving: &str, application: &str, placement: &Placement, change: ClusterChange) -> Self {
        Self {
            bundle_of: Some(serving.into()),
            follow: Some(change),
            placement: Some(placement.clone()),
            ..Self::empty(application)
        }
    }

    pub fn strategy_name(&self) -> Option<&str> {
        self.strategy_ref.as_ref().map(|it| it.name.as_str())
    }
}

impl Release {
    /// Its own, or the copy that its status shows. It has no step until there is one.
    pub fn strategy(&self) -> &Strategy {
        let copy = || self.status.as_ref()?.strategy.as_ref();
        self.spec.strategy.as_ref().or_else(copy).unwrap_or(Strategy::unknown())
    }

    /// The index of the last step that the rollout may take.
    pub fn target_index(&self) -> usize {
        self.strategy().index_of(self.spec.target_step.as_ref()).unwrap_or(0)
    }
}

/// Which clusters a release runs in. A cluster must meet every part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
pub struct Placement {
    /// A label selector that a Cluster must match. It also sees the labels baton.dev/cluster and
    /// baton.dev/region. Default: any cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The regions to run in. Each may be listed only once. Default: any region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("each region may be listed only once"))]
    pub regions: Vec<Region>,
    /// The capabilities that a Cluster must list in its spec.capabilities. It needs all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub capabilities: Vec<String>,
    /// If true, the application joins clusters as they come to match, and leaves those that stop matching or
    /// are drained. It is allowed only in an Application whose strategy has the mode Incremental. Default:
    /// false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follow: bool,
}

/// The clusters that an application joins and leaves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterChange {
    /// The names of the Clusters that get the serving release, by the strategy's steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000), inner(length(max = 253)))]
    pub join: Vec<String>,
    /// The names of the Clusters that the application is removed from, once it serves in all its others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000), inner(length(max = 253)))]
    pub leave: Vec<String>,
}

impl ClusterChange {
    pub fn is_empty(&self) -> bool {
        self.join.is_empty() && self.leave.is_empty()
    }
}

/// A region, and how many of its clusters to use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Region {
    /// The name of the region, as in a Cluster's spec.region.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// How many of the region's clusters to use. Default: all that match.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub count: Option<u32>,
}
