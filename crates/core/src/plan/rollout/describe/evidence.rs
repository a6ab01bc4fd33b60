//! What a status shows beside its message: health, clusters and pods.

use baton_api::{ClusterProgress, SadPod};

use super::Health;
use crate::model::{MOST_SAD_PODS, ReleaseReport, Stage};
use crate::plan::rollout::progress::{ClusterRollout, Progress};
use crate::plan::rollout::strategy::selects;
use crate::plan::rollout::text::quote;

/// One side's health in `clusters`. It is healthy only if each of them has been seen to be.
pub fn judge<'p, 'a: 'p>(
    trouble: Option<String>,
    clusters: impl Iterator<Item = &'p ClusterRollout<'a>> + Clone,
    side: impl Fn(&ClusterRollout<'a>) -> Option<&'a ReleaseReport>,
) -> Health {
    let counted = || clusters.clone().filter(|it| it.awaited || it.skipped.is_none());
    let reports = || counted().filter_map(&side);
    let is_unwatched =
        |it: &ClusterRollout<'a>| it.recorded.is_adopted() && it.latest.is_some() && side(it).is_none();
    match trouble {
        Some(trouble) => Health::Unhealthy(format!("Unhealthy {trouble}.")),
        None if counted().next().is_none() && clusters.clone().next().is_some() => Health::Unknown("Skipped"),
        None if counted().any(|it| !it.member.is_reachable()) => Health::Unknown("ClusterUnreachable"),
        None if counted().any(is_unwatched) => Health::Unknown("NotWatched"),
        None if reports().any(|it| it.healthy == 0 && it.replicas > 0 && it.wanted > 0) => {
            Health::Unknown("Starting")
        }
        None if reports().all(|it| it.replicas == 0) => Health::NoPods,
        None => Health::Healthy,
    }
}

pub fn cluster_progress(progress: &Progress, cluster: &ClusterRollout) -> ClusterProgress {
    let step = progress.rollout.step_in(cluster.recorded, cluster.member);
    let undone = cluster.is_at(Stage::Aborting) || cluster.is_at(Stage::Leaving);
    let steps = (0..).zip(&progress.rollout.release.strategy.steps);
    let not_selected_by = steps.filter(|(_, step)| !selects(step, &cluster.member.info.labels));
    ClusterProgress {
        name: cluster.name.into(),
        step: step.filter(|_| !undone).map(|step| step.name.clone()),
        achieved: cluster.achieved,
        batch: cluster.recorded.batch.map(|index| index as u32 + 1),
        not_selected_by: not_selected_by.map(|(index, _)| index).collect(),
        skipped: cluster.skipped.filter(|_| !cluster.achieved).map(quote),
    }
}

/// Taken from each cluster and release in turn, so that no cause crowds out another.
pub fn sad_pods(progress: &Progress, wanted: impl Fn(&str) -> bool) -> Vec<SadPod> {
    let reports = progress.clusters.iter().flat_map(|cluster| {
        cluster.latest.into_iter().flat_map(|report| &report.releases).map(|report| (cluster.name, report))
    });
    let reports: Vec<_> = reports.filter(|(_, report)| wanted(&report.label)).collect();
    let pods = (0..MOST_SAD_PODS).flat_map(|rank| {
        reports.iter().filter_map(move |(cluster, report)| {
            let (name, cause) = report.sad_pods.get(rank)?.clone();
            let (cluster, release) = (cluster.to_string(), report.label.clone());
            Some(SadPod { cluster, release, name, reason: cause.reason, message: cause.detail })
        })
    });
    pods.take(MOST_SAD_PODS).collect()
}
