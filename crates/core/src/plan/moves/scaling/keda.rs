//! ScaledObjects that a person has paused. A rollout removes each, so the ledger keeps the pause for the next.

use std::collections::BTreeMap;

use baton_api::Labels;

use crate::bundle::{Shared, pause_of, paused_replicas, stops_scaling};
use crate::model::Stage;
use crate::plan::moves::PlanState;
use crate::plan::moves::cluster::{ClusterState, Scaling};
use crate::plan::moves::workload::WorkloadState;

fn scaled_object<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState) -> Option<&'a Shared> {
    cluster
        .bundles
        .get(workload.release)
        .filter(|_| workload.kind.is_deployment())?
        .autoscaler_of(workload.name)
        .filter(|it| it.id.is_scaled_object())
}

pub fn scales(cluster: &ClusterState, workload: &WorkloadState) -> bool {
    scaled_object(cluster, workload).is_some()
}

pub fn pause_by_hand<'a>(cluster: &ClusterState<'a>, workload: &str) -> Option<&'a Labels> {
    let mut versions = cluster.bundles.values().filter_map(|bundle| bundle.autoscaler_of(workload));
    versions.find_map(|it| cluster.ledger()?.pauses.get(&it.id.name))
}

/// By hand in the member, or in the manifest.
pub fn pause(cluster: &ClusterState, workload: &WorkloadState) -> Option<Labels> {
    let written = pause_of(&scaled_object(cluster, workload)?.manifest);
    pause_by_hand(cluster, workload.name).cloned().into_iter().chain([written]).find(stops_scaling)
}

pub fn paused_size(cluster: &ClusterState, workload: &WorkloadState, running: Option<u32>) -> Option<u32> {
    paused_replicas(&pause(cluster, workload)?).or(running)
}

/// What the ledger is to say. A ScaledObject is removed only once its pause is there.
pub fn pauses(cluster: &ClusterState, state: &PlanState) -> BTreeMap<String, Labels> {
    let mut pauses = cluster.ledger().map(|it| it.pauses.clone()).unwrap_or_default();
    let is_restored = |workload: &WorkloadState| {
        scaled_object(cluster, workload).is_none_or(|it| {
            cluster.ledger().and_then(|ledger| ledger.entry(&it.id)).is_some_and(|it| it.digest.is_some())
        })
    };
    match cluster.scaling {
        Scaling::Fixed => pauses.clear(),
        Scaling::Automatic(release)
            if cluster.workloads.iter().filter(|it| it.release == release).all(is_restored) =>
        {
            pauses.clear()
        }
        _ => {}
    }
    // Carrying over the pause of one side could leave the traffic with no pods, so that holds the rollout.
    let is_of_side_with_traffic = |name: &str| {
        cluster.workloads.iter().any(|workload| {
            cluster.side(workload.role).is_some_and(|side| side.weight > 0)
                && scaled_object(cluster, workload)
                    .is_some_and(|it| it.autoscaler_name_for(workload.release) == name)
        })
    };
    let is_forced_back = cluster.intent.forced && cluster.intent.stage == Stage::Aborting;
    let found = state
        .failures
        .pauses()
        .filter(|(name, pause)| is_forced_back || !stops_scaling(pause) || !is_of_side_with_traffic(name));
    pauses.extend(found.map(|(name, pause)| (name.to_owned(), pause.clone())));
    pauses
}
