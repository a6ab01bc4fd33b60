use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Check, Duration, Selector};

/// The targetStep that stands for the last step of a Strategy, whatever that is called.
pub const LAST_STEP: IntOrString = IntOrString::Int(-1);

/// How the contender takes over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("self.progressDeadline.matches('[1-9]')")
        .message("must be longer than zero").field_path(".progressDeadline"),
    validation = Rule::new("self.trafficProvider == 'GatewayAPI' || self.steps.all(s, !has(s.header))")
        .message("a step's header needs trafficProvider GatewayAPI").field_path(".trafficProvider"),
    validation = Rule::new("!has(self.checks) || self.steps.all(s, !has(s.checks) || s.checks.all(a, self.checks.all(b, a.name != b.name)))")
        .message("a step has a check of the same name").field_path(".checks"),
)]
pub struct Strategy {
    /// Which workloads a rollout replaces. Full gives each release its own copy of every Deployment.
    /// Incremental changes only the workloads that differ from the incumbent's, and takes StatefulSets and
    /// DaemonSets through the steps too. A Release with no Deployment is always Incremental. Default: Full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<StrategyMode>,
    /// How long Baton waits between taking a pod out of traffic and removing it, such as 15s. It may be 0s.
    #[serde(default = "default_drain")]
    pub drain: Duration,
    /// How long new pods are behind a Service before the old ones leave it, such as 30s. This gives a load
    /// balancer outside the cluster time to register them. Default: 0s in Full mode, and the same as drain in
    /// Incremental mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Duration>,
    /// How long a side may go without progress before Baton reports it as unhealthy, such as 10m. The time
    /// counts from the last progress. It must be longer than zero.
    #[serde(default = "default_progress_deadline")]
    pub progress_deadline: Duration,
    /// What Baton does when the contender is unhealthy or a gate fails. Hold keeps the rollout where it is.
    /// Abort returns everything to the incumbent.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// The percentage of the pods asked of each workload that must be healthy, rounded up. With 90, a
    /// workload that is asked for 15 pods needs 14.
    #[serde(default = "all")]
    #[schemars(range(min = 1, max = 100))]
    pub min_ready_percent: u32,
    /// How Baton moves traffic. Pods chooses which pods are behind each Service. GatewayAPI also sets weights
    /// on the backends of the Release's HTTPRoutes and GRPCRoutes.
    #[serde(default)]
    pub traffic_provider: TrafficProvider,
    /// If true, Baton adds a Service named `SERVICE-preview` for each Service. It reaches only the contender.
    /// Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preview: bool,
    /// Checks that run from the contender's first traffic until the rollout completes. They are part of the
    /// gate of each step in that time. Their names must differ from those of the steps' own checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("each check's name must be unique"))]
    pub checks: Vec<Check>,
    /// The steps of the rollout, in order. The last step must give the contender a capacity of 100, leave the
    /// incumbent no capacity and no traffic, and have no clusters selector.
    #[schemars(length(min = 1, max = 32))]
    #[x_kube(
        validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
            .message("duplicate step names: each step's name must be unique"),
        validation = Rule::new("size(self) == 0 || (self[size(self) - 1].capacity.incumbent == 0 && self[size(self) - 1].traffic.incumbent == 0)")
            .message("the last step must leave the incumbent no capacity and no traffic"),
        validation = Rule::new("size(self) == 0 || self[size(self) - 1].capacity.contender == 100")
            .message("the last step must give the contender a capacity of 100"),
        validation = Rule::new("size(self) == 0 || !has(self[size(self) - 1].clusters)")
            .message("the last step is for every cluster, so it cannot have clusters"),
    )]
    pub steps: Vec<Step>,
}

impl Strategy {
    /// What a Release has until its strategyRef is resolved.
    pub fn unknown() -> &'static Self {
        static UNKNOWN: LazyLock<Strategy> =
            LazyLock::new(|| serde_json::from_str(r#"{"steps": []}"#).expect("no other field is required"));
        &UNKNOWN
    }

    pub fn is_known(&self) -> bool {
        !self.steps.is_empty()
    }

    /// The index that a targetStep stands for, if it has that step.
    pub fn index_of(&self, target: Option<&IntOrString>) -> Option<usize> {
        let index = match target {
            None => Some(0),
            Some(&LAST_STEP) => self.steps.len().checked_sub(1),
            Some(IntOrString::Int(index)) => usize::try_from(*index).ok(),
            Some(IntOrString::String(name)) => self.steps.iter().position(|step| step.name == *name),
        };
        index.filter(|index| *index < self.steps.len())
    }

    /// Its own checks, if they have begun by that step.
    pub fn checks_by(&self, index: usize) -> &[Check] {
        let has_traffic = self.steps.iter().take(index.saturating_add(1)).any(Step::sends_traffic);
        if has_traffic { &self.checks } else { &[] }
    }

    /// Whether that step has a soak, or any check.
    pub fn has_gate(&self, index: usize) -> bool {
        self.steps.get(index).is_some_and(|step| step.soak.is_some() || !step.checks.is_empty())
            || !self.checks_by(index).is_empty()
    }

    /// Whether that step has a gate or an approval, which skip-gates would waive.
    pub fn has_gate_or_approval(&self, index: usize) -> bool {
        self.has_gate(index) || self.steps.get(index).is_some_and(|step| step.approval)
    }

    pub fn has_any_gate_or_approval(&self) -> bool {
        (0..self.steps.len()).any(|index| self.has_gate_or_approval(index))
    }
}

fn default_drain() -> Duration {
    Duration::seconds(15)
}

fn default_progress_deadline() -> Duration {
    Duration::seconds(600)
}

fn all() -> u32 {
    100
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyMode {
    Full,
    Incremental,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Hold,
    Abort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficProvider {
    #[default]
    Pods,
    #[serde(rename = "GatewayAPI")]
    GatewayApi,
}

/// One state on the way from the incumbent to the contender.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("self.traffic.incumbent == 0 || self.capacity.incumbent > 0")
        .message("the incumbent has traffic but no capacity").field_path(".traffic.incumbent"),
    validation = Rule::new("self.traffic.contender == 0 || self.capacity.contender > 0")
        .message("the contender has traffic but no capacity").field_path(".traffic.contender"),
    validation = Rule::new("self.traffic.incumbent > 0 || self.traffic.contender > 0")
        .message("no traffic at all: one side needs a weight above 0").field_path(".traffic"),
    validation = Rule::new("!has(self.header) || self.capacity.contender > 0")
        .message("the contender has a header but no capacity").field_path(".header"),
    validation = Rule::new("!has(self.batch) || (string(self.batch) != self.batch ? self.batch > 0 : self.batch.matches('^([1-9][0-9]?|100)%$'))")
        .message("must be a number of clusters from 1, or a percent from 1% to 100%").field_path(".batch"),
)]
pub struct Step {
    /// The name of the step, by which targetStep refers to it. It must be unique in the strategy.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// A label selector for the Clusters that take this step. The other clusters stay as the earlier steps
    /// left them. It also sees the labels baton.dev/cluster and baton.dev/region. Default: every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Selector>,
    /// If true, the rollout passes over this step when it selects no cluster. Otherwise such a step holds the
    /// rollout. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// How many clusters take this step at a time, in the order of their names. Give a number from 1, or a
    /// percentage from 1% to 100%, which is rounded up. Each batch must pass the soak and the checks before
    /// the next begins. Default: all at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "batch")]
    pub batch: Option<IntOrString>,
    /// How many pods each side runs, in percent of its full size, rounded up. The full size is the replicas
    /// in the manifest, so 1 percent of 10 replicas is one pod.
    pub capacity: Percents,
    /// Each side's share of the traffic, as weights. With 9 and 1, the contender gets a tenth. At least one
    /// side needs a weight above 0, and a side with a weight needs capacity.
    pub traffic: Weights,
    /// A header that sends a request to the contender, whatever the weights. It needs the trafficProvider
    /// GatewayAPI, and a contender with capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Header>,
    /// How long the contender must be healthy at this step before the rollout may leave it, such as 10m.
    /// Default: no wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<Duration>,
    /// The checks that must pass before the rollout may leave this step. Together with the soak, they are the
    /// step's gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("each check's name must be unique in its step"))]
    pub checks: Vec<Check>,
    /// If true, the rollout stays at this step after its gate has passed, until someone with the verb approve
    /// approves it. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

fn batch(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 16})
}

impl Step {
    /// How many are in one batch, if the step has that many clusters.
    pub fn batch_size(&self, clusters: usize) -> Option<usize> {
        let size = match self.batch.as_ref()? {
            IntOrString::Int(count) => usize::try_from(*count).ok()?,
            IntOrString::String(text) => {
                clusters.saturating_mul(text.strip_suffix('%')?.parse().ok()?).div_ceil(100)
            }
        };
        Some(size.max(1))
    }

    /// Whether any request goes to the contender.
    pub fn sends_traffic(&self) -> bool {
        self.traffic.contender > 0 || self.header.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    /// The name of the request header.
    #[schemars(length(max = 256), pattern(r"^[A-Za-z0-9!#$%&'*+\-.^_`|~]+$"))]
    pub name: String,
    /// The exact value that the header must have.
    #[schemars(length(max = 4096), pattern(r"^[!-~]+( [!-~]+)*$"))]
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Percents {
    /// The pods of the incumbent (the release being replaced), in percent of its full size.
    #[schemars(range(max = 100))]
    pub incumbent: u32,
    /// The pods of the contender (the new release), in percent of its full size.
    #[schemars(range(max = 100))]
    pub contender: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Weights {
    /// The traffic weight of the incumbent (the release being replaced).
    #[schemars(range(max = 1_000_000))]
    pub incumbent: u32,
    /// The traffic weight of the contender (the new release).
    #[schemars(range(max = 1_000_000))]
    pub contender: u32,
}
