//! A Release as the commands, the dashboard and the API show it. It never has manifests or values.

pub mod changes;
mod clusters;
mod images;
mod next;
pub mod read;
mod verbs;
pub mod ways;

use baton_api::{
    BatchProgress, CapacityTarget, CheckStatus, HistoryEntry, LAST_STEP, Percents, Phase, PodsFound, Release,
    ReleaseStatus, ResolvedChart, SadPod, Step, TrafficTarget, Way, Weights, WorkloadFound,
};
use baton_core::model::stored;
use baton_core::plan::history::{Commands, findings_of};
use baton_core::plan::rollout::{Record, State, UserAnnotations};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde::Serialize;

pub use self::clusters::ClusterState;
use self::next::{Suggestion, suggestions};
pub use self::next::{command, remedies, shell_word, with_flags};
use self::ways::{WayGroup, WorkloadWay};

/// One line of a list.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub namespace: String,
    pub name: String,
    pub application: String,
    pub phase: Phase,
    /// Whose trouble it is.
    pub blame: Option<Blame>,
    /// Whether the status has yet to answer the latest command.
    pub behind: bool,
    pub step: Option<String>,
    pub incumbent: Option<String>,
    pub images: Vec<String>,
    pub incumbent_images: Vec<String>,
    /// The message, without its commands.
    pub findings: String,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Blame {
    Release,
    Incumbent,
    Cluster,
    Other,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub overview: Overview,
    pub message: String,
    /// What is wrong with each side, if anything is.
    pub trouble: Option<String>,
    pub incumbent_trouble: Option<String>,
    /// Whether each side was seen to be healthy. One that has no trouble may only be out of sight.
    pub healthy: bool,
    pub incumbent_healthy: bool,
    pub forced: Option<String>,
    pub skipped_gates: Option<String>,
    pub chart: Option<ResolvedChart>,
    /// The Strategy that its steps are a copy of.
    pub strategy: Option<String>,
    pub awaiting_approval: Option<String>,
    pub steps: Vec<StepView>,
    /// The batch that the current step has come to.
    pub batch: Option<BatchProgress>,
    pub clusters: Vec<ClusterView>,
    /// The workloads of all the clusters, by their way.
    pub ways: Vec<WayGroup>,
    pub sad_pods: Vec<SadPod>,
    pub checks: Vec<CheckStatus>,
    pub notes: Vec<String>,
    pub history: Vec<HistoryEntry>,
    pub next: Vec<Suggestion>,
    /// The message's own ways on, but for those that `next` has.
    pub remedies: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepView {
    pub name: String,
    pub capacity: Percents,
    pub traffic: Weights,
    pub gate: Option<String>,
    /// How many clusters take it at a time, such as `2` or `25%`.
    pub batch: Option<String>,
    pub state: StepState,
    pub is_target: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepState {
    Achieved,
    Moving,
    Ahead,
    /// It selects no cluster.
    PassedOver,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterView {
    pub name: String,
    /// The step that it follows.
    pub step: Option<String>,
    pub achieved: bool,
    pub state: ClusterState,
    /// The number of its batch in the current step.
    pub batch: Option<u32>,
    pub skipped: Option<String>,
    /// `None` where the cluster does not answer.
    pub sides: Option<Vec<SideView>>,
    pub workloads: Vec<WorkloadView>,
    /// How many the targets have no room for.
    pub more_workloads: u32,
}

#[derive(Debug, Serialize)]
pub struct WorkloadView {
    #[serde(flatten)]
    pub way: WorkloadWay,
    pub sides: Vec<PodsView>,
}

/// The pods that one release has of one workload.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodsView {
    pub release: String,
    /// As a side's, or `kept`.
    pub role: &'static str,
    pub ready: u32,
    pub wanted: u32,
    /// Named only during a rollout in place.
    pub pods: Vec<String>,
    pub more_pods: u32,
}

#[derive(Debug, Serialize)]
pub struct SideView {
    pub release: String,
    /// `contender`, `serving` once that is complete, `incumbent`, or `leaving`.
    pub role: &'static str,
    pub ready: u32,
    pub wanted: u32,
    /// In percent.
    pub traffic: u32,
}

pub fn record_of(release: &Release) -> Option<Record> {
    stored::read(release.status.as_ref()?.record.as_ref()?).ok()
}

/// Whether it only takes what serves into clusters, or out of them.
pub fn is_follow(release: &Release) -> bool {
    release.spec.follow.is_some()
}

/// Whether it is waiting to start, or is rolling forwards.
pub fn is_under_way(release: &Release) -> bool {
    release.spec.aborted != Some(true)
        && record_of(release).is_none_or(|it| !it.retired && it.state == State::Rolling)
}

pub fn batch_of(step: &Step) -> Option<String> {
    step.batch.as_ref().map(|batch| match batch {
        IntOrString::Int(count) => count.to_string(),
        IntOrString::String(percent) => percent.clone(),
    })
}

pub fn set_target(release: &mut Release, index: usize) {
    release.spec.target_step = Some(IntOrString::String(release.strategy().steps[index].name.clone()));
}

pub fn set_last_target(release: &mut Release) {
    match release.strategy().steps.len().checked_sub(1) {
        Some(last) => set_target(release, last),
        None => release.spec.target_step = Some(LAST_STEP),
    }
}

/// Whether it stands for one that could not be decoded. The API server takes no Release without a step.
pub fn is_unreadable(release: &Release) -> bool {
    !release.strategy().is_known() && release.spec.strategy_ref.is_none()
}

/// Whether it has all that `baton force --finish` would give it.
pub fn is_finishing(release: &Release) -> bool {
    let (annotations, steps) = (UserAnnotations::read(release.annotations()), &release.strategy().steps);
    annotations.force.is_some()
        && (annotations.skip_gates.is_some() || !release.strategy().has_any_gate_or_approval())
        && release.target_index() + 1 == steps.len()
}

/// The clusters in which a Service has no endpoint, as the message lists them.
pub fn outage_of(status: &ReleaseStatus) -> Option<&str> {
    let (_, rest) = findings_of(status.message.as_ref()?).split_once("Nothing is serving in ")?;
    Some(rest.split(". ").next()?.trim_end_matches('.'))
}

fn trouble(status: &ReleaseStatus, condition: &str) -> Option<String> {
    status.condition(condition).filter(|it| it.status == "False").map(|it| it.message.clone())
}

impl Overview {
    pub fn of(release: &Release) -> Self {
        let none = ReleaseStatus::default();
        let status = release.status.as_ref().unwrap_or(&none);
        let phase = status.phase.unwrap_or(Phase::Pending);
        let commands = Commands::of(release);
        let blame = match phase {
            Phase::ContenderUnhealthy | Phase::Degraded | Phase::Invalid => Some(Blame::Release),
            Phase::ClusterUnreachable => Some(Blame::Cluster),
            Phase::Blocked => Some(Blame::Other),
            Phase::IncumbentUnhealthy => Some(Blame::Incumbent),
            _ => trouble(status, "IncumbentHealthy").map(|_| Blame::Incumbent),
        };
        Self {
            namespace: release.namespace().unwrap_or_default(),
            name: release.name_any(),
            application: release.spec.application.clone(),
            phase,
            blame,
            // An annotation does not raise the generation.
            behind: !is_unreadable(release)
                && (status.observed_generation != release.metadata.generation
                    || Commands::observed(status).as_ref() != Some(&commands)
                    || commands.approves(status)),
            step: status.achieved_step.as_ref().map(|step| step.name.clone()),
            incumbent: status.incumbent.clone(),
            images: status.images.clone(),
            incumbent_images: status.incumbent_images.clone(),
            findings: findings_of(status.message.as_deref().unwrap_or("Baton has not seen it yet.")).into(),
            created: release.creation_timestamp().map(|time| time.0),
        }
    }

    /// Trouble first, then what waits for a person, then what moves.
    pub fn urgency(&self) -> u8 {
        match self.phase {
            _ if self.blame.is_some() => 0,
            Phase::WaitingForCommand => 1,
            Phase::Complete | Phase::Aborted => 3,
            Phase::Superseded => 4,
            _ => 2,
        }
    }
}

impl WorkloadView {
    fn of(found: &WorkloadFound<PodsFound>, role: impl Fn(&String) -> &'static str) -> Self {
        let WorkloadFound { kind, name, way, why, releases } = found.clone();
        let sides = releases.into_iter().map(|it| PodsView {
            role: if way == Way::Kept { "kept" } else { role(&it.name) },
            release: it.name,
            ready: it.ready,
            wanted: it.wanted,
            pods: it.pods,
            more_pods: it.more_pods.unwrap_or(0),
        });
        Self { way: WorkloadWay { kind, name, way, why }, sides: sides.collect() }
    }
}

impl Detail {
    pub fn of(release: &Release, capacity: Option<&CapacityTarget>, traffic: Option<&TrafficTarget>) -> Self {
        let (overview, status, record) =
            (Overview::of(release), release.status.clone().unwrap_or_default(), record_of(release));
        let achieved = status.achieved_step.as_ref().map(|step| step.index as usize);
        let moving = record.as_ref().filter(|it| !it.is_undoing() && !it.retired).map(|it| it.step);
        let steps = release.strategy().steps.iter().enumerate().map(|(index, step)| {
            let checks = step.checks.iter().chain(release.strategy().checks_by(index));
            let parts = step
                .soak
                .iter()
                .map(|soak| format!("soak {soak}"))
                .chain(checks.map(|it| format!("check {}", it.name)));
            let gate = Vec::from_iter(parts.chain(step.approval.then(|| "approval".into()))).join(", ");
            let state = match moving {
                _ if status.passed_over.contains(&step.name) => StepState::PassedOver,
                _ if achieved >= Some(index) || moving > Some(index) => StepState::Achieved,
                Some(moving) if moving == index => StepState::Moving,
                _ => StepState::Ahead,
            };
            let (name, is_target) = (step.name.clone(), index == release.target_index());
            StepView {
                name,
                capacity: step.capacity,
                traffic: step.traffic,
                gate: Some(gate).filter(|it| !it.is_empty()),
                batch: batch_of(step),
                state,
                is_target,
            }
        });
        let rolling = record.as_ref().filter(|it| it.state == State::Rolling);
        let current_step = rolling.and_then(|it| release.strategy().steps.get(it.step)).map(|it| &*it.name);
        let is_complete = matches!(overview.phase, Phase::Complete | Phase::Degraded);
        let clusters = status.clusters.iter().map(|cluster| {
            let found = capacity
                .and_then(|it| it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name));
            let pods = found.and_then(|it| it.releases.as_ref());
            let workloads = found.into_iter().flat_map(|it| it.workloads.iter().flatten());
            let shares = traffic.and_then(|it| {
                it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name)?.releases.as_ref()
            });
            let role = |label: &String| match &record {
                Some(record) if record.installs().label == *label => {
                    if is_complete {
                        "serving"
                    } else {
                        "contender"
                    }
                }
                Some(record) if record.incumbents().any(|it| it.label == *label) => "incumbent",
                _ => "leaving",
            };
            let sides = pods.map(|pods| {
                let sides = pods.iter().map(|it| SideView {
                    release: it.name.clone(),
                    role: role(&it.name),
                    ready: it.ready,
                    wanted: it.wanted,
                    traffic: shares
                        .into_iter()
                        .flatten()
                        .find(|share| share.name == it.name)
                        .map_or(0, |share| share.percent),
                });
                let mut sides: Vec<_> = sides.collect();
                sides.sort_by_key(|side| (side.role != "incumbent", side.role));
                sides
            });
            ClusterView {
                name: cluster.name.clone(),
                step: cluster.step.clone(),
                achieved: cluster.achieved,
                state: ClusterState::of(cluster, &status, current_step),
                batch: cluster.batch,
                skipped: cluster.skipped.clone(),
                sides,
                workloads: workloads.map(|it| WorkloadView::of(it, role)).collect(),
                more_workloads: found.and_then(|it| it.more_workloads).unwrap_or(0),
            }
        });
        let clusters: Vec<_> = clusters.collect();
        let ways = clusters
            .iter()
            .flat_map(|cluster| cluster.workloads.iter().map(|it| (cluster.name.as_str(), &it.way)));
        let next = suggestions(release, &overview, record.as_ref(), &status);
        Self {
            steps: steps.collect(),
            batch: status.batch,
            ways: ways::group(ways),
            clusters,
            remedies: remedies(status.message.as_deref().unwrap_or_default(), &next),
            next,
            healthy: status.message_of("Healthy").is_some(),
            incumbent_healthy: status.message_of("IncumbentHealthy").is_some(),
            skipped_gates: status.message_of("GatesSkipped").map(Into::into),
            trouble: trouble(&status, "Healthy"),
            incumbent_trouble: trouble(&status, "IncumbentHealthy"),
            forced: status.message_of("Forced").map(Into::into),
            message: status.message.unwrap_or_default(),
            chart: status.chart,
            strategy: release.spec.strategy_name().map(Into::into),
            awaiting_approval: status.awaiting_approval,
            sad_pods: status.sad_pods,
            checks: status.checks,
            notes: status.notes,
            history: status.history,
            overview,
        }
    }

    /// Everything that a person could type next, a line for each.
    pub fn ways_on(&self) -> Vec<String> {
        let next = self.next.iter().map(|it| format!("{}: {}", it.purpose, it.command));
        self.remedies.iter().cloned().chain(next).collect()
    }

    /// Makes its commands reach the hub that `flags` name.
    pub fn add_flags(&mut self, flags: &str) {
        self.next.iter_mut().for_each(|next| next.command += flags);
        self.remedies.iter_mut().for_each(|line| *line = with_flags(line, flags));
    }
}
