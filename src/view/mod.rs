//! A Release as the commands, the dashboard and the API show it. It never has manifests or values.

mod next;
pub mod read;

use baton_api::{
    CapacityTarget, CheckStatus, HistoryEntry, Percents, Phase, Release, ReleaseStatus, ResolvedChart,
    SadPod, TrafficTarget, Weights,
};
use baton_core::model::stored;
use baton_core::plan::history::{Commands, findings_of};
use baton_core::plan::rollout::Record;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use self::next::{Suggestion, suggestions};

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
    pub forced: Option<String>,
    pub chart: Option<ResolvedChart>,
    pub steps: Vec<StepView>,
    pub clusters: Vec<ClusterView>,
    pub sad_pods: Vec<SadPod>,
    pub checks: Vec<CheckStatus>,
    pub notes: Vec<String>,
    pub history: Vec<HistoryEntry>,
    pub next: Vec<Suggestion>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepView {
    pub name: String,
    pub capacity: Percents,
    pub traffic: Weights,
    pub gate: Option<String>,
    pub state: StepState,
    pub is_target: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepState {
    Achieved,
    Moving,
    Ahead,
}

#[derive(Debug, Serialize)]
pub struct ClusterView {
    pub name: String,
    /// The step that it follows.
    pub step: Option<String>,
    pub achieved: bool,
    pub skipped: Option<String>,
    /// `None` where the cluster does not answer.
    pub sides: Option<Vec<SideView>>,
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

fn trouble(status: &ReleaseStatus, condition: &str) -> Option<String> {
    status.condition(condition).filter(|it| it.status == "False").map(|it| it.message.clone())
}

impl Overview {
    pub fn of(release: &Release) -> Self {
        let none = ReleaseStatus::default();
        let status = release.status.as_ref().unwrap_or(&none);
        let phase = status.phase.unwrap_or(Phase::Pending);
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
            behind: status.observed_generation != release.metadata.generation
                || Commands::observed(status) != Some(Commands::of(release)),
            step: status.achieved_step.as_ref().map(|step| step.name.clone()),
            incumbent: status.incumbent.clone(),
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

impl Detail {
    pub fn of(release: &Release, capacity: Option<&CapacityTarget>, traffic: Option<&TrafficTarget>) -> Self {
        let (overview, status, record) =
            (Overview::of(release), release.status.clone().unwrap_or_default(), record_of(release));
        let achieved = status.achieved_step.as_ref().map(|step| step.index as usize);
        let moving = record.as_ref().filter(|it| !it.is_undoing() && !it.retired).map(|it| it.step);
        let steps = release.spec.strategy.steps.iter().enumerate().map(|(index, step)| {
            let checks = step.checks.iter().map(|check| format!("check {}", check.name));
            let gate =
                Vec::from_iter(step.soak.iter().map(|soak| format!("soak {soak}")).chain(checks)).join(", ");
            let state = match moving {
                _ if achieved >= Some(index) || moving > Some(index) => StepState::Achieved,
                Some(moving) if moving == index => StepState::Moving,
                _ => StepState::Ahead,
            };
            let (name, is_target) = (step.name.clone(), index == release.spec.target_index());
            StepView {
                name,
                capacity: step.capacity,
                traffic: step.traffic,
                gate: step.has_gate().then_some(gate),
                state,
                is_target,
            }
        });
        let is_complete = matches!(overview.phase, Phase::Complete | Phase::Degraded);
        let clusters = status.clusters.iter().map(|cluster| {
            let pods = capacity.and_then(|it| {
                it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name)?.releases.as_ref()
            });
            let shares = traffic.and_then(|it| {
                it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name)?.releases.as_ref()
            });
            let role = |label: &String| match &record {
                Some(record) if record.release.label == *label => {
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
                skipped: cluster.skipped.clone(),
                sides,
            }
        });
        let clusters: Vec<_> = clusters.collect();
        let is_dark = |cluster: &ClusterView| {
            cluster.sides.as_ref().is_some_and(|sides| sides.iter().all(|side| side.traffic == 0))
        };
        let is_outage = clusters.iter().any(is_dark)
            && status.message.as_ref().is_some_and(|it| it.contains("Nothing is serving"));
        Self {
            steps: steps.collect(),
            clusters,
            next: suggestions(&overview, record.as_ref(), &status, is_outage),
            trouble: trouble(&status, "Healthy"),
            incumbent_trouble: trouble(&status, "IncumbentHealthy"),
            forced: status.message_of("Forced").map(Into::into),
            message: status.message.unwrap_or_default(),
            chart: status.chart,
            sad_pods: status.sad_pods,
            checks: status.checks,
            notes: status.notes,
            history: status.history,
            overview,
        }
    }
}
