//! A Deployment for each release. It grows at once, and shrinks only by pods that no longer serve.

use std::collections::BTreeSet;

use super::{Capacity, Context};
use crate::model::{Hold, Stage};
use crate::plan::moves::Move;
use crate::plan::moves::workload::{Role, WorkloadState};

#[derive(Clone, Copy, PartialEq)]
enum Surplus {
    Needed,
    Draining,
    Free,
}

pub fn resize(context: Context) -> Capacity {
    let Context { cluster, desired, traffic, applies, state, .. } = context;
    // An object that cannot be put back, such as a ConfigMap that was made immutable, must not keep an aborted release running.
    let cannot_be_undone =
        |apply| cluster.intent.stage == Stage::Aborting && state.failures.was_refused(apply);
    let handed_over = traffic.moved && applies.iter().all(cannot_be_undone);
    let surplus: Vec<_> = cluster
        .side_by_side()
        .map(|workload| match surplus(context, workload, handed_over) {
            Surplus::Free if traffic.undrained.contains(&(workload.release, workload.name)) => {
                Surplus::Draining
            }
            other => other,
        })
        .collect();
    let workloads = || cluster.side_by_side().zip(surplus.iter().copied());
    // Pods that are finishing requests may still need the release's other Deployments.
    let draining: BTreeSet<_> = workloads()
        .filter(|(_, it)| *it == Surplus::Draining)
        .map(|(workload, _)| workload.release)
        .collect();

    let holds = Vec::from_iter((!draining.is_empty()).then_some(Hold::Draining));
    let mut capacity = Capacity { moves: Vec::new(), installed: true, sized: true, holds };
    for (workload, surplus) in workloads() {
        let equipped = context.is_equipped(workload);
        // The ReplicaSet could pick a pod that is turned off now and has not drained, or is turned on.
        let relabelling = traffic.moves.iter().any(|write| match write {
            Move::SetTrafficLabel { pod, on } => !on || workload.pods.iter().any(|(own, _)| own.name == *pod),
            other => matches!(other, Move::SetReleaseServiceLabel { .. }),
        });
        let grows = workload.wanted > workload.replicas
            && equipped
            && (workload.live.is_none() || !workload.is_shrinking());
        let shrinks = surplus == Surplus::Free && !relabelling && !draining.contains(workload.release);
        let replicas =
            if (grows || shrinks) && !workload.autoscaled { workload.wanted } else { workload.replicas };

        // Not even with no replicas, which a policy may raise.
        let is_too_soon = workload.role == Role::Contender && (!equipped || desired.interim);
        let write = context.write(workload, replicas, replicas == workload.wanted && !is_too_soon);
        let stays =
            desired.old_pods_stay && surplus == Surplus::Needed && workload.replicas > workload.wanted;
        capacity.add(context, workload, write, stays || workload.replicas == workload.wanted);
    }
    capacity
}

fn surplus<'a>(context: Context<'_, 'a>, workload: &WorkloadState<'a>, handed_over: bool) -> Surplus {
    let Context { cluster, desired, state, .. } = context;
    let intent = cluster.intent;
    if workload.replicas <= workload.wanted {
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
        cluster.contested_services(workload).all(|(_, selects)| workload.is_chosen_by(selects));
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
        && (context.may_have_unseen_pods(workload) || state.unanswered.may_hide_traffic())
    {
        Surplus::Draining
    } else if idle.iter().all(|pod| state.drains.is_over(&pod.name, intent.settings.drain, cluster.clock)) {
        Surplus::Free
    } else {
        Surplus::Draining
    }
}
