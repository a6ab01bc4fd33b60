use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CheckStatus, HistoryEntry, ResolvedChart, Strategy};

/// Where the rollout stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    /// The metadata.generation that this status describes. It is -1 until Baton has seen the Release.
    pub observed_generation: Option<i64>,
    /// Where the rollout stands, in one word. If the rollout is held, the phase says whether the contender,
    /// the incumbent, a cluster or something else holds it.
    pub phase: Option<Phase>,
    /// What is happening. If the rollout is held, it says what is at fault, in which cluster and why, and
    /// then gives the commands to run.
    pub message: Option<String>,
    /// The release that this one replaces.
    pub incumbent: Option<String>,
    /// The images of this Release's workloads in all its clusters, at most 50.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// The images of the workloads that this Release replaces, at most 50.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incumbent_images: Vec<String>,
    /// The last step that every cluster achieved. It is absent before the first step, while the rollout goes
    /// back, and after an abort.
    pub achieved_step: Option<AchievedStep>,
    /// The batch that the rollout has come to, if the current step has batches.
    pub batch: Option<BatchProgress>,
    /// The names of the steps that were passed over because they select no cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<String>,
    /// The name of the step that waits for an approval. The admission policy refuses an approval of any other
    /// step.
    pub awaiting_approval: Option<String>,
    /// The Strategies that this namespace requires. The next Release must use one of them. They are shown on
    /// a Release that serves or is rolling out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_strategies: Vec<String>,
    /// This Release's copy of the Strategy that spec.strategyRef names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "super::chart::values")]
    pub strategy: Option<Strategy>,
    /// The Release's conditions. Ready, Reconciling and Stalled follow the kstatus convention. Healthy and
    /// IncumbentHealthy give the health of each side. Forced and GatesSkipped record what was waived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The progress of each cluster in the rollout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterProgress>,
    /// A sample of at most 10 pods that are not healthy, from either side.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sad_pods: Vec<SadPod>,
    /// The latest results of the last step that had checks. At most 50 are listed, with the worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// The version and digest of the chart archive that Baton rendered.
    pub chart: Option<ResolvedChart>,
    /// At most 50 notes on what Baton does differently from Helm or kubectl with this Release. Examples are
    /// hooks that it does not run, and values that a chart made up and Baton keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The latest 64 entries of the Release's audit trail, with the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
    /// The targetStep, aborted and annotations that this status describes, as JSON. It is needed because a
    /// change of an annotation does not raise metadata.generation.
    pub observed_commands: Option<String>,
    /// Baton's copy of the baton.dev/record annotation, which holds its decisions about this Release. Baton
    /// uses it if a tool removes the annotation.
    pub record: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Invalid,
    Queued,
    Blocked,
    Progressing,
    Soaking,
    WaitingForCommand,
    IncumbentUnhealthy,
    ContenderUnhealthy,
    ClusterUnreachable,
    Complete,
    Degraded,
    Aborting,
    Aborted,
    Superseded,
}

impl ReleaseStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    /// The message of a condition that is true.
    pub fn message_of(&self, kind: &str) -> Option<&str> {
        self.condition(kind).filter(|it| it.status == "True").map(|it| it.message.as_str())
    }
}

impl Phase {
    /// Whether pods or traffic are on their way somewhere.
    pub fn is_moving(self) -> bool {
        matches!(self, Self::Progressing | Self::Aborting)
    }

    pub const ALL: [Self; 15] = {
        use Phase::*;
        [
            Pending,
            Invalid,
            Queued,
            Blocked,
            Progressing,
            Soaking,
            WaitingForCommand,
            IncumbentUnhealthy,
            ContenderUnhealthy,
            ClusterUnreachable,
            Complete,
            Degraded,
            Aborting,
            Aborted,
            Superseded,
        ]
    };
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AchievedStep {
    /// The index of the step, counted from 0.
    pub index: u32,
    /// The name of the step.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BatchProgress {
    /// The number of the current batch, counted from 1.
    pub number: u32,
    /// How many batches the step has.
    pub count: u32,
}

/// One cluster's part in a rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterProgress {
    /// The name of the Cluster.
    pub name: String,
    /// The name of the step that this cluster follows. It is absent until a step selects the cluster, and
    /// during an abort.
    pub step: Option<String>,
    /// Whether the cluster has the objects, pods and traffic that are asked of it.
    pub achieved: bool,
    /// The number of the cluster's batch, if the current step has batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<u32>,
    /// The steps that do not select this cluster, each by its index from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_selected_by: Vec<u32>,
    /// Why the rollout does not wait for this cluster. It is present until the cluster has caught up.
    pub skipped: Option<String>,
}

/// A pod that is not healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SadPod {
    /// The name of the Cluster that the pod is in.
    pub cluster: String,
    /// The release that the pod belongs to.
    pub release: String,
    /// The name of the pod.
    pub name: String,
    /// Why the pod is not healthy, in one word, such as CrashLoopBackOff.
    pub reason: String,
    /// More detail about why the pod is not healthy, such as an exit code.
    pub message: String,
}
