//! Gives running pods their Reload config: the contender's a few at a time, and the incumbent's all at once.

use baton_api::Way;

use super::choice::{self, Replica};
use super::{Capacity, Context, Parts, is_of_last, part_of};
use crate::model::Pod;
use crate::plan::health::PodHealth;
use crate::plan::moves::Move;
use crate::plan::moves::workload::{Role, WorkloadState};

pub fn configure(context: Context, parts: &Parts, capacity: &mut Capacity) {
    let has_config = |it: &&&WorkloadState| it.spec.is_some_and(|spec| spec.config.is_some());
    let pair = part_of(parts, Role::Incumbent)
        .zip(part_of(parts, Role::Contender))
        .filter(|(it, _)| it.way == Way::Reload);
    match pair {
        Some((old, new)) => assign(context, &[old, new], capacity),
        // Its pods may have the config of a release that was overtaken.
        None => {
            let sides = parts.iter().filter(has_config).filter(|it| context.cluster.installs(it.role));
            sides.for_each(|part| assign(context, &[part], capacity));
        }
    }
}

/// The last of `parts` gets the pods that it wants, and the first gets the rest.
fn assign(context: Context, parts: &Parts, capacity: &mut Capacity) {
    let (intent, first, last) = (context.cluster.intent, parts[0], parts[parts.len() - 1]);
    let mut replicas = Vec::from_iter(parts.iter().flat_map(|it| &it.pods).map(|&(pod, health)| Replica {
        name: &pod.name,
        ordinal: choice::ordinal_of(pod),
        pod: Some((pod, health)),
        has: Some(parts.iter().find(|it| it.has_config_of(pod)).map_or(Role::Leftover, |it| it.role)),
    }));
    choice::sort(&mut replicas, &intent.canary_pods);
    let may_have_it = |it: &Replica| context.state.unanswered.may_have_reconfigured(it.name);
    let on_trial = replicas
        .iter()
        .filter(|it| (it.has == Some(Role::Contender) && !it.is_healthy()) || may_have_it(it))
        .count();
    let is_proven = replicas.iter().any(|it| it.has == Some(Role::Contender) && it.is_healthy());
    let mut incumbents = replicas.iter().filter(|it| it.has == Some(Role::Incumbent)).peekable();
    let is_failing = |it: &Replica| matches!(it.pod, Some((_, PodHealth::Failing(_))));
    // Pods that work are not given a config that works for none.
    let incumbent_is_down = incumbents.peek().is_some()
        && incumbents.clone().all(Replica::is_broken)
        && (first.health.cause.is_some() || incumbents.any(is_failing));
    let most = last.spec.map_or(1, |it| it.max_unavailable(last.full_size));
    let mut room = (most as usize).saturating_sub(on_trial);
    for (rank, replica) in replicas.iter().enumerate() {
        let target = if is_of_last(rank, first, last) { last } else { first };
        let Some((pod, health)) = replica.pod else { continue };
        if replica.has == Some(target.role) {
            if !is_edited(pod, target) {
                continue;
            }
        } else if target.role == Role::Contender {
            // A pod that is down has nothing to lose by a config that works for another.
            let is_free = is_proven && replica.is_broken();
            capacity.sized = false;
            let is_retry = may_have_it(replica);
            if !context.may_take_over(target) || (room == 0 && !is_free && !is_retry) {
                continue;
            }
            room = room.saturating_sub(usize::from(!is_retry));
        } else if replica.waits_for_contender(target.role, intent) {
            continue;
        } else if incumbent_is_down && !replica.is_broken() {
            capacity.sized = false;
            continue;
        }
        let was_unhealthy = matches!(health, PodHealth::Failing(_))
            || pod.state.lost_readiness.is_some()
            || pod.state.failure.is_some();
        capacity.sized = false;
        capacity.moves.push(Move::SetPodConfig {
            pod: pod.name.clone(),
            workload: target.version(),
            was_unhealthy,
        });
    }
}

fn is_edited(pod: &Pod, part: &WorkloadState) -> bool {
    let mut files = part.spec.iter().flat_map(|it| &it.config).flatten();
    files.any(|(key, digest)| pod.config.as_ref().is_some_and(|it| it.files.get(key) != Some(digest)))
}
