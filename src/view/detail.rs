//! Everything that is shown of one Release.

use baton_api::{
    BatchProgress, CapacityTarget, CheckStatus, ClusterChange, HistoryEntry, Release, ResolvedChart, SadPod,
    TrafficTarget,
};
use baton_core::plan::conditions::{FORCED, GATES_SKIPPED, HEALTHY, INCUMBENT_HEALTHY};
use baton_core::plan::rollout::{Record, State};
use serde::Serialize;

use super::clusters::{ClusterView, clusters_of};
use super::next::{Suggestion, remedies, suggestions, with_flags};
use super::overrides::OverrideView;
use super::steps::{StepView, steps_of};
use super::ways::{self, WayGroup};
use super::{Overview, record_of, trouble};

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
    /// Whether it has reached its last step, and was not aborted since.
    pub completed: bool,
    /// Whether it is going back to the incumbent, or has gone.
    pub aborted: bool,
    /// Whether only the workloads that differ change. `None` until it has started.
    pub incremental: Option<bool>,
    /// The earlier Release that it ships again.
    pub bundle_of: Option<String>,
    /// For a follow Release: the clusters that it joins and leaves.
    pub cluster_change: Option<ClusterChange>,
    pub overrides: Vec<OverrideView>,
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

impl Detail {
    pub fn of(release: &Release, capacity: Option<&CapacityTarget>, traffic: Option<&TrafficTarget>) -> Self {
        let (overview, status, record) =
            (Overview::of(release), release.status.clone().unwrap_or_default(), record_of(release));
        let steps = steps_of(release, &status, record.as_ref());
        let clusters = clusters_of(&status, record.as_ref(), &overview, &steps, (capacity, traffic));
        let ways = clusters
            .iter()
            .flat_map(|cluster| cluster.workloads.iter().map(|it| (cluster.name.as_str(), &it.way)));
        let next = suggestions(release, &overview, record.as_ref(), &status);
        Self {
            steps,
            batch: status.batch,
            ways: ways::group(ways),
            clusters,
            remedies: remedies(status.message.as_deref().unwrap_or_default(), &next),
            next,
            healthy: status.message_of(HEALTHY).is_some(),
            incumbent_healthy: status.message_of(INCUMBENT_HEALTHY).is_some(),
            skipped_gates: status.message_of(GATES_SKIPPED).map(Into::into),
            trouble: trouble(&status, HEALTHY),
            incumbent_trouble: trouble(&status, INCUMBENT_HEALTHY),
            forced: status.message_of(FORCED).map(Into::into),
            message: status.message.unwrap_or_default(),
            chart: status.chart,
            strategy: release.spec.strategy_name().map(Into::into),
            completed: record.as_ref().is_some_and(|it| it.state == State::Completed),
            aborted: record.as_ref().is_some_and(Record::is_undoing),
            incremental: record.as_ref().map(|it| it.incremental),
            bundle_of: release.spec.bundle_of.clone(),
            cluster_change: release.spec.follow.clone(),
            overrides: release.spec.overrides.iter().map(OverrideView::of).collect(),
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
