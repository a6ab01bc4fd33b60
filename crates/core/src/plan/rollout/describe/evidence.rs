//! What a status shows beside its message: health, clusters and pods.

use baton_api::{ClusterProgress, SadPod};

use super::Health;
use crate::model::{MOST_SAD_PODS, Stage};
use crate::plan::rollout::progress::{ClusterRollout, Progress};
use crate::plan::rollout::text::quote;

pub fn judge(progress: &Progress, trouble: Option<String>, starting: bool) -> Health {
    match trouble {
        Some(trouble) => Health::Unhealthy(format!("Unhealthy {trouble}.")),
        None if progress.awaited().any(|it| !it.member.is_reachable()) => {
            Health::Unknown("ClusterUnreachable")
        }
        None if starting => Health::Unknown("Starting"),
        None => Health::Healthy,
    }
}

pub fn judge_incumbent<'p, 'a: 'p>(
    progress: &Progress,
    trouble: Option<String>,
    incumbent_clusters: impl Iterator<Item = &'p ClusterRollout<'a>>,
) -> Health {
    let sizes = incumbent_clusters.filter_map(ClusterRollout::incumbent).map(|report| report.replicas);
    match judge(progress, trouble, false) {
        Health::Healthy if sizes.max() == Some(0) => Health::NoPods,
        health => health,
    }
}

pub fn cluster_progress(progress: &Progress, cluster: &ClusterRollout) -> ClusterProgress {
    let step = progress.rollout.step_in(cluster.recorded, cluster.member);
    let undone = cluster.is_at(Stage::Aborting) || cluster.is_at(Stage::Leaving);
    ClusterProgress {
        name: cluster.name.into(),
        step: step.filter(|_| !undone).map(|step| step.name.clone()),
        achieved: cluster.achieved,
        skipped: cluster.skipped.filter(|_| !cluster.achieved).map(quote),
    }
}

/// Taken from each cluster and release in turn, so that no cause crowds out another.
pub fn sad_pods(progress: &Progress, wanted: impl Fn(&str) -> bool) -> Vec<SadPod> {
    let reports = progress.clusters.iter().flat_map(|cluster| {
        cluster.report.into_iter().flat_map(|report| &report.releases).map(|report| (cluster.name, report))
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
