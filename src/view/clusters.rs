//! What each cluster of a rollout runs: its sides, and its workloads.

use baton_api::{CapacityTarget, PodsFound, ReleaseStatus, TrafficTarget, Way, WorkloadFound};
use baton_core::plan::rollout::{Record, State};
use serde::Serialize;

use super::Overview;
use super::standing::{ClusterState, Rollout, Standing, StepPart, held};
use super::steps::StepView;
use super::ways::WorkloadWay;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterView {
    pub name: String,
    /// The step that it follows.
    pub step: Option<String>,
    pub achieved: bool,
    pub state: ClusterState,
    pub standing: Standing,
    /// Its part in each step, in their order.
    pub steps: Vec<StepPart>,
    /// Clusters with the same number get the same objects. `None` without overrides.
    pub variant: Option<usize>,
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
    /// `contender`, `serving` once that has completed, `incumbent`, or `leaving`.
    pub role: &'static str,
    pub ready: u32,
    pub wanted: u32,
    /// In percent.
    pub traffic: u32,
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

/// Follows from the record and not from the phase, which a lost cluster changes long after completion.
fn role_of(label: &str, record: Option<&Record>) -> &'static str {
    match record {
        Some(it) if it.installs().label == label && it.state == State::Completed => "serving",
        Some(it) if it.installs().label == label => "contender",
        Some(it) if it.incumbents().any(|incumbent| incumbent.label == label) => "incumbent",
        _ => "leaving",
    }
}

pub fn clusters_of(
    status: &ReleaseStatus,
    record: Option<&Record>,
    overview: &Overview,
    steps: &[StepView],
    (capacity, traffic): (Option<&CapacityTarget>, Option<&TrafficTarget>),
) -> Vec<ClusterView> {
    let state = record.map_or(State::Rolling, |it| it.state);
    let held = held(&status.clusters, overview.blame, &overview.findings);
    let rolling = record.filter(|it| it.state == State::Rolling);
    let current_step = rolling.and_then(|it| steps.get(it.step)).map(|it| &*it.name);
    let mut variants = Vec::new();
    let clusters = status.clusters.iter().map(|cluster| {
        let found =
            capacity.and_then(|it| it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name));
        let workloads = found.into_iter().flat_map(|it| it.workloads.iter().flatten());
        let shares = traffic.and_then(|it| {
            it.status.as_ref()?.clusters.iter().find(|it| it.name == cluster.name)?.releases.as_ref()
        });
        let role = |label: &String| role_of(label, record);
        let sides = found.and_then(|it| it.releases.as_ref()).map(|pods| {
            let mut sides = Vec::from_iter(pods.iter().map(|it| {
                SideView {
                    release: it.name.clone(),
                    role: role(&it.name),
                    ready: it.ready,
                    wanted: it.wanted,
                    traffic: shares
                        .into_iter()
                        .flatten()
                        .find(|share| share.name == it.name)
                        .map_or(0, |share| share.percent),
                }
            }));
            sides.sort_by_key(|side| (side.role != "incumbent", side.role));
            sides
        });
        let recorded = record.and_then(|it| it.clusters.get(&cluster.name));
        let variant = recorded.and_then(|it| it.variant.as_ref()).map(|it| {
            variants.iter().position(|known| *known == &it.bundle).map_or_else(
                || {
                    variants.push(&it.bundle);
                    variants.len()
                },
                |at| at + 1,
            )
        });
        let rollout = Rollout { state, is_held: held.contains(&*cluster.name) };
        ClusterView {
            name: cluster.name.clone(),
            step: cluster.step.clone(),
            achieved: cluster.achieved,
            state: ClusterState::of(cluster, status, current_step),
            standing: Standing::of(cluster, recorded, sides.is_some(), rollout),
            steps: StepPart::all(cluster, steps),
            variant,
            batch: cluster.batch,
            skipped: cluster.skipped.clone(),
            sides,
            workloads: workloads.map(|it| WorkloadView::of(it, role)).collect(),
            more_workloads: found.and_then(|it| it.more_workloads).unwrap_or(0),
        }
    });
    clusters.collect()
}
