//! An autoscaler for each side that has traffic, while a rollout rests at a step or is held on the way.
//!
//! Say the full size is 10, and a step asks 5 of each side. Each autoscaler's minimum is then 5. If they
//! grow to 7 and 9, the next step's full size is 10 × 16 / 10, and an abort runs 16 of the incumbent.

use jiff::SignedDuration;

use super::{keda, size_name};
use crate::bundle::{Shared, deployment_name};
use crate::model::{ADOPTED, Bounds, SideAutoscalers, Sizes};
use crate::plan::moves::PlanState;
use crate::plan::moves::cluster::{ClusterState, Scaling};
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::replicas::{percent_of, scaled};

/// A step that takes longer than this does not go on without autoscalers.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// An HPA ignores a change of its metric that is smaller than this.
const TOLERANCE_PERCENT: usize = 10;

fn step(cluster: &ClusterState) -> String {
    let sides = cluster.intent.sides().map(|it| format!("{}:{}:{}", it.release.label, it.percent, it.weight));
    Vec::from_iter(sides).join(" ")
}

pub fn are_for_step(cluster: &ClusterState, autoscalers: &SideAutoscalers) -> bool {
    autoscalers.step == Some(step(cluster))
}

fn bounds_of(cluster: &ClusterState, workload: &WorkloadState) -> Option<Bounds> {
    cluster
        .ledger()
        .filter(|_| workload.is_side_by_side())?
        .autoscalers
        .as_ref()?
        .bounds
        .get(&deployment_name(workload.release, workload.name))
        .copied()
}

/// The full sizes, times the pods that run over the pods that were asked for.
pub fn grown(cluster: &ClusterState, sizes: &Sizes) -> Sizes {
    let autoscaled = cluster
        .workloads
        .iter()
        .filter_map(|it| Some((size_name(cluster, it, sizes), it, bounds_of(cluster, it)?.least)));
    let mut grown = sizes.clone();
    for (name, workload, _) in autoscaled.clone() {
        let peers = autoscaled.clone().filter(|(other, ..)| *other == name);
        let (running, asked) = peers.fold((0u32, 0u32), |(running, asked), (_, it, least)| {
            (running.saturating_add(it.replicas), asked.saturating_add(least))
        });
        let last = sizes
            .get(name)
            .zip(workload.bounds)
            .map_or(workload.full_size, |(size, bounds)| bounds.fit(*size));
        let size = grown.entry(name.into()).or_default();
        *size = scaled(last, running.max(asked), asked).max(*size);
    }
    grown
}

/// Leaves the replicas to the sides' autoscalers, if they have any.
pub fn follow<'a>(cluster: &mut ClusterState<'a>, sizes: &Sizes) {
    let Scaling::EachSide(autoscalers) = cluster.scaling else { return };
    // The full size is the fewest pods that a split leaves on. It grows with the side that has the most weight,
    // so that no pod of that side is idle, and a canary that burns CPU does not draw more traffic.
    let full_size = |it: &WorkloadState<'a>| {
        let peers = cluster
            .workloads
            .iter()
            .filter(|peer| size_name(cluster, peer, sizes) == size_name(cluster, it, sizes));
        let peers = peers.filter_map(|peer| Some((peer, bounds_of(cluster, peer)?.least)));
        let heaviest = peers.max_by_key(|(peer, _)| {
            (cluster.side(peer.role).map(|side| side.weight), peer.role == Role::Incumbent)
        });
        heaviest.map_or(it.full_size, |(peer, least)| scaled(it.full_size, peer.replicas.max(least), least))
    };
    let own = |it| {
        // KEDA keeps to its minimum, unless a person has paused it.
        let least =
            if keda::scales(cluster, it) && it.live.is_some() { 0 } else { bounds_of(cluster, it)?.least };
        bounds_of(cluster, it).map(|_| (least, full_size(it)))
    };
    let all = Vec::from_iter(cluster.workloads.iter().map(own));
    for (workload, (least, full_size)) in
        cluster.workloads.iter_mut().zip(all).filter_map(|(it, own)| Some((it, own?)))
    {
        workload.autoscaled = true;
        if !autoscalers.is_waiting {
            (workload.full_size, workload.wanted) = (full_size, workload.replicas.max(least));
        }
    }
}

pub fn copies<'a>(cluster: &ClusterState<'a>) -> Vec<(&'a str, Shared)> {
    let copy = |it: &WorkloadState<'a>| {
        let autoscaler = cluster.bundles.get(it.release)?.autoscaler_of(it.name)?;
        let copy = autoscaler.as_autoscaler_of(it.release, bounds_of(cluster, it)?);
        let by_hand = keda::pause_by_hand(cluster, it.name).filter(|_| copy.id.is_scaled_object());
        Some((it.release, by_hand.map(|pause| copy.with_pause(pause)).unwrap_or(copy)))
    };
    cluster.side_by_side().filter(|it| it.autoscaled && it.live.is_some()).filter_map(copy).collect()
}

/// How far the step has come.
pub struct Progress {
    pub has_moved: bool,
    pub is_sized: bool,
}

/// What the ledger is to say, and the reason for a pause that lasts.
pub fn next(
    cluster: &ClusterState,
    desired: &DesiredState,
    progress: Progress,
    state: &mut PlanState,
) -> (Option<SideAutoscalers>, Option<String>) {
    let since = state.autoscaling_paused_since.take().unwrap_or(cluster.clock.now());
    let paused = |why: &str| (None, Some(format!("Autoscaling is paused {why}.")));
    match cluster.scaling {
        Scaling::EachSide(own) => {
            let is_short = cluster
                .side_by_side()
                .any(|it| it.autoscaled && (it.wanted > it.replicas || it.live.is_none()));
            let is_over = is_short
                || desired.interim
                || (own.is_waiting && desired.may_move)
                || obstacle(cluster).is_some();
            return (
                Some(SideAutoscalers { step: own.step.clone().filter(|_| !is_over), ..own.clone() }),
                None,
            );
        }
        Scaling::Paused { sole: None } => state.autoscaling_paused_since = Some(since),
        _ => return (None, None),
    }
    if let Some(why) = obstacle(cluster) {
        return paused(why);
    }
    // A first release has nobody to take traffic from.
    let is_waiting = !(progress.has_moved || (progress.is_sized && !cluster.has(Role::Incumbent)));
    let has_traffic = |it: &&WorkloadState| match cluster.contested_services(it).next() {
        None if is_waiting => cluster.settled() == Some(it.release),
        _ => cluster.has_traffic(it),
    };
    let serving = cluster.workloads.iter().filter(has_traffic).filter(|it| {
        it.role != Role::Leftover && it.is_side_by_side() && it.bounds.is_some() && it.replicas > 0
    });
    let is_at_rest = !is_waiting && progress.is_sized;
    if serving.clone().next().is_none() || !(is_at_rest || cluster.clock.passed(since, LONGEST_PAUSE)) {
        return (None, None);
    }
    let is_at_size = |it: &WorkloadState| it.replicas == it.wanted || (is_waiting && it.replicas > it.wanted);
    if desired.interim || (is_waiting && desired.may_move) || !serving.clone().all(is_at_size) {
        return paused("until this step's pods and traffic are in place");
    } else if serving.clone().any(|it| has_idle_pods(cluster, it)) {
        return paused(
            "at this step, as pods with no traffic would lower the average: give each side a capacity near its weight",
        );
    }
    let bounds = serving.filter_map(|it| {
        let asked = cluster.side(it.role)?.percent;
        let capacity = if is_waiting { asked.max(scaled(it.replicas, 100, it.full_size)) } else { asked };
        Some((deployment_name(it.release, it.name), bounds_for(it.bounds?, it.replicas, capacity)))
    });
    (Some(SideAutoscalers { step: Some(step(cluster)), is_waiting, bounds: bounds.collect() }), None)
}

fn obstacle(cluster: &ClusterState) -> Option<&'static str> {
    let autoscaled =
        || cluster.workloads.iter().filter(|it| it.bounds.is_some() && (it.runs() || it.wanted > 0));
    Some(match () {
        () if cluster.intent.sides().any(|side| side.install && side.scale != 100) => {
            "while baton.dev/scale is set"
        }
        () if cluster
            .workloads
            .iter()
            .any(|it| it.role != Role::Leftover && keda::pause(cluster, it).is_some()) =>
        {
            "by an annotation on the ScaledObject. Baton keeps that, and you can take it off once the rollout is complete or aborted"
        }
        () if autoscaled().any(|it| it.release == ADOPTED) => {
            "beside Adopted, whose selector matches the pods of both sides"
        }
        () if cluster.intent.forced
            && cluster.of(Role::Incumbent).any(|it| it.wanted > 0 && it.health.cause.is_some()) =>
        {
            "while the contender makes up for the incumbent"
        }
        () => return None,
    })
}

fn has_idle_pods<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> bool {
    let idle = workload.pods.iter().filter(|(pod, _)| !cluster.is_selected(workload, pod)).count();
    cluster.contested_services(workload).next().is_some()
        && !cluster.routes().exposed.contains(workload.release)
        && idle * 100 > workload.pods.len() * TOLERANCE_PERCENT
}

/// A canary of 1% may double, where its share of the manifest's maximum would not let it grow.
fn bounds_for(manifest: Bounds, asked: u32, capacity: u32) -> Bounds {
    let most = percent_of(manifest.most, capacity).max(asked.saturating_mul(2));
    Bounds { least: asked, most: most.min(manifest.most).max(asked) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_may_grow_to_its_share_of_the_maximum_or_to_twice_its_size() {
        for (most, asked, capacity, expected) in
            [(40, 5, 50, 20), (40, 1, 1, 2), (40, 15, 50, 30), (40, 30, 75, 40), (40, 50, 100, 50)]
        {
            assert_eq!(
                bounds_for(Bounds { least: 2, most }, asked, capacity),
                Bounds { least: asked, most: expected }
            );
        }
    }
}
