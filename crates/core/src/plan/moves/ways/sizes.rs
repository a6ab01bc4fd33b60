//! How many pods of each side of a workload a step wants.

use std::collections::BTreeMap;

use baton_api::Way;

use super::{Parts, part_of};
use crate::model::{Pod, Stage};
use crate::plan::health::PodHealth;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::FORCED_WAIT;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::replicas::{in_place, percent_of};

/// Settles what is wanted of each part, from its full size.
pub fn size(cluster: &mut ClusterState) {
    let sizes = Vec::from_iter(cluster.workloads.iter().map(|part| wanted(cluster, part)));
    cluster.workloads.iter_mut().zip(sizes).for_each(|(part, wanted)| part.wanted = wanted);
}

fn wanted<'a>(cluster: &ClusterState<'a>, part: &WorkloadState<'a>) -> u32 {
    let percent = cluster.side(part.role).map_or(0, |side| side.percent);
    match part.way {
        Way::SideBySide => return percent_of(part.full_size, percent),
        Way::Kept => return part.full_size,
        Way::InPlace | Way::Reload => {}
    }
    let parts = Vec::from_iter(cluster.workloads.iter().filter(|it| it.is_part_of_same_workload(part)));
    let side = |role| part_of(&parts, role).filter(|_| cluster.installs(role));
    let contenders = match (side(Role::Incumbent), side(Role::Contender)) {
        (Some(_), Some(new)) => contenders_pods(cluster, part.full_size, &parts, new),
        // With no other revision to run, a workload is whole from its first step to its last.
        (None, Some(_)) if cluster.side(Role::Contender).is_some_and(|side| side.percent > 0) => {
            part.full_size
        }
        _ => 0,
    };
    let rest = part.full_size.saturating_sub(contenders);
    match part.role {
        Role::Contender => contenders,
        Role::Incumbent if percent == 0 && side(Role::Contender).is_none() => 0,
        Role::Incumbent => rest.saturating_sub(parts.iter().map(|it| staying(cluster, it)).sum()),
        Role::Leftover => rest.min(staying(cluster, part)),
    }
}

pub fn changes_in_one_step(parts: &Parts) -> bool {
    let spec = |role| part_of(parts, role).filter(|it| it.way == Way::InPlace)?.spec;
    spec(Role::Contender).zip(spec(Role::Incumbent)).is_some_and(|(new, old)| new.changes_in_one_step(old))
}

fn contenders_pods(cluster: &ClusterState, size: u32, parts: &Parts, new: &WorkloadState) -> u32 {
    let [(_, incumbent), (capacity, contender)] = [Role::Incumbent, Role::Contender]
        .map(|role| cluster.side(role).map_or((0, 0), |it| (it.percent, it.weight)));
    if changes_in_one_step(parts) {
        return if incumbent == 0 { size } else { 0 };
    }
    let named = canary_pods(cluster).into_iter().filter(|(_, workload)| *workload == new.title()).count();
    in_place(size, capacity, contender, incumbent)
        .max(named as u32)
        .max(kept_by_force(cluster, parts, new))
        .min(size)
}

/// Under force, the contender's pods that work are not given back to an incumbent whose own are down.
fn kept_by_force(cluster: &ClusterState, parts: &Parts, new: &WorkloadState) -> u32 {
    let is_down = |(pod, health): &(&Pod, PodHealth)| {
        let since = pod.state.lost_readiness.unwrap_or(pod.state.created);
        matches!(health, PodHealth::Failing(_))
            || (!pod.is_ready() && cluster.clock.passed(since, FORCED_WAIT))
    };
    let has_failed = |old: &WorkloadState| {
        old.pods.iter().any(is_down) || old.live.is_some_and(|it| it.creation_failure.is_some())
    };
    let applies = cluster.intent.forced
        && cluster.intent.stage == Stage::Rolling
        && part_of(parts, Role::Incumbent).is_some_and(has_failed);
    new.pods.iter().filter(|(pod, _)| applies && pod.is_ready()).count() as u32
}

/// Under force the incumbent may be the outage, so an overtaken release's Ready pods wait for the contender.
fn staying(cluster: &ClusterState, part: &WorkloadState) -> u32 {
    let stays = cluster.intent.forced
        && cluster.intent.stage == Stage::Rolling
        && part.role == Role::Leftover
        && part.kind.is_deployment();
    let has_kept = || cluster.workloads.iter().any(|it| it.keeps_pods() && it.is_part_of_same_workload(part));
    if stays && !has_kept() {
        part.replicas.min(part.pods.iter().filter(|(pod, _)| pod.is_ready()).count() as u32)
    } else {
        0
    }
}

/// What the ledger is to say: the workload of each named pod. One that Baton has replaced goes on counting.
pub fn canary_pods(cluster: &ClusterState) -> BTreeMap<String, String> {
    let changed = || cluster.workloads.iter().filter(|it| matches!(it.way, Way::InPlace | Way::Reload));
    let workload_of = |name: &String| {
        let present = changed().find(|it| it.pods.iter().any(|(pod, _)| pod.name == *name));
        let earlier = cluster.ledger().and_then(|it| it.canary_pods.get(name));
        let replaced = changed().find(|it| it.way == Way::InPlace && earlier == Some(&it.title()));
        Some((name.clone(), present.or(replaced)?.title()))
    };
    cluster.intent.canary_pods.iter().filter_map(workload_of).collect()
}
