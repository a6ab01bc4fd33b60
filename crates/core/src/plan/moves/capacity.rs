//! Growing at once, and shrinking only what no longer serves.

use std::collections::BTreeSet;

use super::cluster::ClusterState;
use super::config::Config;
use super::desired::DesiredState;
use super::traffic::Traffic;
use super::workload::{Role, WorkloadState};
use super::{Move, PlanState, WATCH_TIMEOUT};
use crate::model::Stage;

pub struct Capacity {
    pub moves: Vec<Move>,
    /// Every Deployment that is wanted exists, and no other.
    pub installed: bool,
    pub sized: bool,
    pub draining: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Surplus {
    Needed,
    Draining,
    Free,
}

/// `applies` are the shared objects that are due.
pub fn resize(
    cluster: &ClusterState,
    desired: &DesiredState,
    traffic: &Traffic,
    applies: &[Move],
    config: &Config,
    state: &PlanState,
) -> Capacity {
    // An object that cannot be put back, such as a ConfigMap that was made immutable, must not keep an aborted release running.
    let cannot_be_undone =
        |apply| cluster.intent.stage == Stage::Aborting && state.failures.was_refused(apply);
    let handed_over = traffic.moved && applies.iter().all(cannot_be_undone);
    let surplus: Vec<_> = cluster
        .workloads
        .iter()
        .map(|workload| match surplus(cluster, desired, workload, handed_over, state) {
            Surplus::Free if traffic.undrained.contains(&(workload.release, workload.name)) => {
                Surplus::Draining
            }
            other => other,
        })
        .collect();
    let workloads = || cluster.workloads.iter().zip(surplus.iter().copied());
    // Pods that are finishing requests may still need the release's other Deployments.
    let draining: BTreeSet<_> = workloads()
        .filter(|(_, it)| *it == Surplus::Draining)
        .map(|(workload, _)| workload.release)
        .collect();

    let mut capacity =
        Capacity { moves: Vec::new(), installed: true, sized: true, draining: !draining.is_empty() };
    for (workload, surplus) in workloads() {
        // An object that cannot be installed stops the contender, but not the incumbent's return.
        let equipped =
            applies.iter().all(|apply| workload.role == Role::Incumbent && state.failures.has_failed(apply))
                && !config.unready.contains(workload.release);
        // The ReplicaSet could pick a pod that is turned off now and has not drained, or is turned on.
        let relabelling = traffic.moves.iter().any(|write| match write {
            Move::SetTrafficLabel { pod, on } => !on || workload.pods.iter().any(|(own, _)| own.name == *pod),
            other => matches!(other, Move::SetReleaseServiceLabel { .. }),
        });
        let grows = workload.wanted > workload.replicas()
            && equipped
            && (workload.live.is_none() || !workload.is_shrinking());
        let shrinks = surplus == Surplus::Free && !relabelling && !draining.contains(workload.release);
        let replicas =
            if (grows || shrinks) && !workload.autoscaled { workload.wanted } else { workload.replicas() };

        let version = crate::model::WorkloadRef::own(Default::default(), workload.name, workload.release);
        // Not even with no replicas, which a policy may raise.
        let is_too_soon = workload.role == Role::Contender && (!equipped || desired.interim);
        let stale = workload.live.map_or(replicas == workload.wanted && !is_too_soon, |live| {
            live.edited || live.replicas != replicas
        });
        let write = if workload.role == Role::Leftover && !workload.runs() {
            // The ledger lists the release, and so what its pods need, for as long as its Deployment is there.
            cluster.stopping(workload.release).next().is_none().then_some(Move::DeleteWorkload(version))
        } else if workload.autoscaled {
            stale.then_some(Move::RepairWorkload(version))
        } else {
            stale.then_some(Move::ApplyWorkload { workload: version, replicas })
        };

        let waived = workload.role == Role::Incumbent
            && cluster.intent.forced
            && workload.wanted >= workload.replicas()
            && state.failures.refusal(workload.release).is_some();
        let stays =
            desired.old_pods_stay && surplus == Surplus::Needed && workload.replicas() > workload.wanted;
        if !waived {
            capacity.installed &=
                workload.live.is_some() && !matches!(write, Some(Move::DeleteWorkload { .. }));
            capacity.sized &= (stays || workload.replicas() == workload.wanted) && !workload.is_shrinking();
        }
        capacity.moves.extend(write);
    }
    capacity
}

fn surplus<'a>(
    cluster: &ClusterState<'a>,
    desired: &DesiredState,
    workload: &WorkloadState<'a>,
    handed_over: bool,
    state: &PlanState,
) -> Surplus {
    let intent = cluster.intent;
    if workload.replicas() <= workload.wanted {
        return Surplus::Needed;
    }
    // With nobody to hand over to, a side's size is simply what was asked.
    let first_release = workload.role == Role::Contender && !cluster.has(Role::Incumbent);
    if first_release || (workload.role != Role::Leftover && cluster.is_alone(workload.release)) {
        return Surplus::Free;
    }

    let behind_service = cluster.contested_services(workload).next().is_some();
    let relieved = match workload.role {
        Role::Incumbent => {
            (handed_over && cluster.is_satisfied(Role::Contender))
                || (behind_service && intent.stage == Stage::Complete)
        }
        Role::Contender => handed_over || behind_service || !intent.contender_had_traffic,
        Role::Leftover => (handed_over && !desired.old_pods_stay) || behind_service,
    };
    let has_all_traffic =
        cluster.contested_services(workload).all(|(_, selects)| selects.is_release(workload.release));
    if relieved && (!behind_service || (handed_over && has_all_traffic && desired.weight(workload.role) > 0))
    {
        return Surplus::Free;
    }

    // The ReplicaSet removes unready pods, then those that are off, and so none that serve.
    let (selected, idle): (Vec<_>, Vec<_>) =
        workload.pods.iter().map(|(pod, _)| *pod).partition(|pod| cluster.is_selected(workload, pod));
    if !relieved || has_all_traffic || selected.len() as u32 > workload.wanted {
        Surplus::Needed
    } else if behind_service
        && (may_have_unseen_pods(cluster, workload) || state.unanswered.may_hide_traffic())
    {
        Surplus::Draining
    } else if idle.iter().all(|pod| state.drains.is_over(&pod.name, intent.settings.drain, cluster.clock)) {
        Surplus::Free
    } else {
        Surplus::Draining
    }
}

/// Pods that were only just asked for serve in a split, whether or not the watch shows them yet.
fn may_have_unseen_pods(cluster: &ClusterState, workload: &WorkloadState) -> bool {
    (workload.pods.len() as u32) < workload.replicas()
        && workload.live.is_some_and(|live| {
            live.creation_failure.is_none() && !cluster.clock.passed(live.scaled_at, WATCH_TIMEOUT)
        })
}
