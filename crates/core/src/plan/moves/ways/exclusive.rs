//! A Deployment that cannot run beside itself. Each revision has its own, and one shrinks before the other grows.
//!
//! With 4 replicas and `maxUnavailable: 1`, the sizes go 4+0, 3+0, and once that pod has stopped 3+1. They go on
//! to 2+1 when the new pod is healthy. `Recreate` goes 4+0, 0+0, 0+4.

use baton_api::Way;

use super::{Capacity, Context, Parts};
use crate::bundle::Exclusive;
use crate::model::{Hold, Selects};
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::moves::{Move, budgets};

/// One Deployment, which both parts of a Reload are of.
#[derive(Clone, Copy)]
struct Deployment<'p, 'a> {
    part: &'p WorkloadState<'a>,
    replicas: u32,
    wanted: u32,
    /// Its pods that run or may, stopping ones too.
    present: u32,
}

pub fn replace(context: Context, parts: &Parts, capacity: &mut Capacity) {
    let cluster = context.cluster;
    let own = parts.iter().filter(|it| it.way != Way::Reload || it.role == cluster.lead());
    let all = Vec::from_iter(own.map(|part| {
        let replicas = part.live.map_or(0, |it| it.replicas);
        let pods = cluster.observed.pods.iter().filter(|pod| part.made(pod)).count() as u32;
        let stopping =
            cluster.observed.stopping_pods.iter().filter(|pod| part.made(pod) && cluster.is_stopping(pod));
        let wanted = if part.keeps_pods() { part.full_size } else { part.wanted };
        Deployment {
            part,
            replicas,
            wanted,
            present: replicas.max(pods).saturating_add(stopping.count() as u32),
        }
    }));
    let recreates = parts.iter().flat_map(|it| it.spec).any(|it| it.exclusive == Some(Exclusive::Recreate));
    let is_steady = !all.iter().any(|it| context.state.unanswered.may_have_resized(&it.part.version()));
    let (most, mut spare) = if recreates { (0, u32::MAX) } else { limits(context, parts, &all, capacity) };

    let mut started = 0;
    for own in &all {
        let (part, mut replicas) = (own.part, own.replicas);

        if own.wanted > replicas
            && is_steady
            && context.is_equipped(part)
            && (part.role != Role::Contender || context.desired.may_replace)
        {
            let more = (own.wanted - replicas).min(room(own, &all, most).saturating_sub(started));
            (replicas, started) = (replicas + more, started + more);
        } else if own.wanted < replicas && !context.may_have_unseen_pods(part) {
            let others = all.iter().filter(|it| !std::ptr::eq(*it, own));
            let mut takers = others
                .filter(|it| it.wanted > it.replicas || it.part.role == Role::Contender && it.wanted > 0);
            if takers.all(|it| {
                it.part.live.is_some() && context.may_take_over(it.part) && is_selected(cluster, it.part)
            }) {
                // A ReplicaSet removes the pods that are not Ready first.
                let ready = part.pods.iter().filter(|(pod, _)| pod.is_ready()).count() as u32;
                let working = if part.health.healthy == 0 && part.health.cause.is_some() {
                    0
                } else {
                    ready.min(replicas)
                };
                let taken = if is_steady && !parts.iter().any(|it| it.is_shrinking()) {
                    spare.min(working)
                } else {
                    0
                };
                replicas = own.wanted.max(working - taken);
                spare -= working.saturating_sub(replicas);
            }
        }
        // Then it removes the cheapest.
        let is_named = |name: &String| {
            cluster.intent.canary_pods.contains(name) && cluster.contested_services(part).next().is_none()
        };
        let named =
            part.pods.iter().filter(|(pod, _)| replicas < own.replicas && pod.on && is_named(&pod.name));
        let marks =
            Vec::from_iter(named.map(|(pod, _)| Move::SetTrafficLabel { pod: pod.name.clone(), on: false }));
        // A policy could raise the replicas of one that is created with none.
        if part.live.is_none() && part.role == Role::Contender && own.wanted == 0 {
            continue;
        }
        let write = context.write(
            part,
            if marks.is_empty() { replicas } else { own.replicas },
            context.is_equipped(part),
        );
        capacity.moves.extend(marks);
        capacity.add(context, part, write, own.replicas == own.wanted);
    }
}

fn sum(all: &[Deployment], count: fn(&Deployment) -> u32) -> u32 {
    all.iter().map(count).fold(0, u32::saturating_add)
}

/// How many more pods may start. There are at most `most` while an old one has yet to stop.
fn room(own: &Deployment, all: &[Deployment], most: u32) -> u32 {
    let awaits_a_stop = all.iter().any(|it| !std::ptr::eq(it, own) && it.present > it.wanted);
    let most = if awaits_a_stop { most } else { sum(all, |it| it.wanted) };
    most.saturating_sub(sum(all, |it| it.present))
}

/// The most pods that there may be, and how many Ready ones may stop by `maxUnavailable` and the disruption budget.
fn limits(context: Context, parts: &Parts, all: &[Deployment], capacity: &mut Capacity) -> (u32, u32) {
    let Some(taker) = all.iter().max_by_key(|it| (it.wanted > it.replicas, it.wanted)).map(|it| it.part)
    else {
        return (0, 0);
    };
    let wanted = sum(all, |it| it.wanted);
    let largest = all.iter().filter(|it| it.present > 0).map(|it| it.part.full_size).max().unwrap_or(wanted);
    let has_claim = parts.iter().filter_map(|it| it.spec?.exclusive.as_ref()).any(|it| it.claim().is_some());
    // One pod that is to become two stops first, if the two need its volume.
    let size = if has_claim { wanted.min(largest) } else { wanted };
    let (mut most, mut least) =
        (size, size.saturating_sub(taker.spec.map_or(1, |it| it.max_unavailable(size))));
    if let Some(budget) = [taker].iter().chain(parts).find_map(|it| context.budget(it)) {
        least = least.max(budgets::needs(budget, size));
        // A Deployment that is to shrink does so last, if its budget needs every pod of the smaller size.
        most += u32::from(least >= size && largest > size);
        let is_due = all.iter().any(|it| it.wanted > it.replicas)
            && all.iter().any(|it| it.wanted < it.replicas && it.part.health.healthy > 0);
        let (id, title) = (&budget.id, taker.title());
        let remedy = "apply a Release whose budget spares a pod, or first one that only adds replicas";
        let message =
            format!("{id} lets no pod of {title} stop, and one has to before another starts: {remedy}");
        capacity.holds.extend(
            (is_due && least >= most && context.applies.is_empty()).then_some(Hold::Failing { message }),
        );
    }
    let available = |part: &&WorkloadState| {
        part.replicas
            .min(part.pods.iter().filter(|(pod, health)| context.is_available(part, pod, *health)).count()
                as u32)
    };
    (most, parts.iter().map(available).fold(0, u32::saturating_add).saturating_sub(least))
}

fn is_selected(cluster: &ClusterState, part: &WorkloadState) -> bool {
    let mut selectors =
        part.services.iter().filter_map(|name| cluster.observed.service(name)?.selects.as_ref());
    selectors.all(|it| matches!(it, Selects::All | Selects::Split) || part.is_chosen_by(it))
}
