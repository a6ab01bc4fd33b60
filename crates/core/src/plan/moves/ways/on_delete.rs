//! Replaces the pods of a StatefulSet or DaemonSet, whose update strategy Baton sets to `OnDelete`.
//!
//! Until completion the template is the incumbent's, so a pod that is recreated while Baton is down is too. One
//! replacement goes: ask whether the pod may be evicted, write the contender's template, wait until that is
//! observed, evict, wait for the new pod to exist, and write the incumbent's template again.

use std::collections::BTreeSet;

use baton_api::{Way, WorkloadKind};

use super::choice::{self, Replica};
use super::{Capacity, Context, Parts, apply, changes_in_one_step, is_of_last, workloads};
use crate::model::{ObjectId, Pod, Workload};
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::moves::{Move, budgets, versions};

/// The replicas come from a manifest, and to list two billion missing pods would take all memory.
const MOST_MISSING: usize = 10_000;

/// A replica, and the part that it is to be of.
struct Assignment<'p, 'a> {
    replica: Replica<'a>,
    target: &'p WorkloadState<'a>,
    /// Its pod is to be replaced.
    is_outdated: bool,
    /// No new pod could take its place now.
    is_blocked: bool,
}

/// The parts that pods may be given to. The first has the template between replacements.
fn targets<'p, 'a>(cluster: &ClusterState<'a>, parts: &Parts<'p, 'a>) -> Vec<&'p WorkloadState<'a>> {
    let mut targets = Vec::from_iter(parts.iter().copied().filter(|it| cluster.installs(it.role)));
    targets.sort_by_key(|it| it.role != Role::Incumbent);
    // Their pods differ in config alone, and a new one starts with the first's.
    targets.truncate(if targets.iter().any(|it| it.way == Way::Reload) { 1 } else { 2 });
    targets
}

fn assignments<'p, 'a>(
    cluster: &ClusterState<'a>,
    parts: &Parts<'p, 'a>,
    live: &Workload,
) -> Vec<Assignment<'p, 'a>> {
    let targets = targets(cluster, parts);
    let (Some(first), Some(last)) = (targets.first(), targets.last()) else { return Vec::new() };
    let start = first.spec.map_or(0, |it| it.first_ordinal);
    let pods = parts.iter().flat_map(|it| &it.pods).map(|&(pod, health)| Replica {
        name: &pod.name,
        ordinal: choice::ordinal_of(pod),
        pod: Some((pod, health)),
        has: Some(targets.iter().find(|it| it.made(pod)).map_or(Role::Leftover, |it| it.role)),
    });
    let mut replicas = Vec::from_iter(pods);
    let missing = |ordinal| {
        let name = cluster.intent.canary_pods.get(&format!("{}-{ordinal}", live.name));
        Replica { name: name.map_or("", String::as_str), ordinal, pod: None, has: None }
    };

    if live.kind == WorkloadKind::StatefulSet {
        let ordinals = start..start.saturating_add(live.replicas);
        replicas.retain(|it| ordinals.contains(&it.ordinal));
        let taken = BTreeSet::from_iter(replicas.iter().map(|it| it.ordinal));
        replicas.extend(ordinals.filter(|it| !taken.contains(it)).take(MOST_MISSING).map(missing));
    } else {
        let count = (live.replicas as usize).saturating_sub(replicas.len()).min(MOST_MISSING);
        replicas.extend((0..count).map(|_| Replica { name: "", ..missing(0) }));
    }
    choice::sort(&mut replicas, &cluster.intent.canary_pods);

    let is_ordered = first.spec.is_some_and(|it| it.is_ordered);
    let lowest_unready =
        replicas.iter().filter(|it| it.pod.is_none_or(|(pod, _)| !pod.is_ready())).map(|it| it.ordinal).min();
    let stopping = cluster
        .observed
        .stopping_pods
        .iter()
        .filter(|pod| pod.kind == live.kind && pod.workload == live.name);
    let mut lost =
        Vec::from_iter(stopping.filter(|pod| !cluster.is_stopping(pod)).map(|pod| choice::ordinal_of(pod)));
    let assign = |(rank, replica): (usize, Replica<'a>)| {
        // A pod on a lost node is never removed, so none takes its place.
        let is_lost = replica.pod.is_none()
            && lost.iter().position(|it| *it == replica.ordinal).map(|at| lost.remove(at)).is_some();
        let is_blocked = is_lost || (is_ordered && lowest_unready.is_some_and(|it| it < replica.ordinal));
        let target = if is_of_last(rank, first, last) { last } else { first };
        let is_outdated = replica.has.is_some_and(|it| it != target.role)
            && !replica.waits_for_contender(target.role, cluster.intent);
        Assignment { replica, target, is_outdated, is_blocked }
    };
    replicas.into_iter().enumerate().map(assign).collect()
}

/// A part asks for the pods that it has, and for the missing ones that are to be its.
pub fn count_missing_pods(cluster: &mut ClusterState) {
    let mut counts = Vec::new();
    for parts in workloads(cluster).filter(|parts| !parts[0].kind.is_deployment()) {
        let Some(live) = parts[0].live else { continue };
        let assignments = assignments(cluster, &parts, live);
        for part in parts.iter().filter(|_| !assignments.is_empty() || live.replicas == 0) {
            let is_own = |it: &&Assignment| match it.replica.pod {
                Some((pod, _)) => part.pods.iter().any(|(own, _)| std::ptr::eq(*own, pod)),
                None => std::ptr::eq(it.target, *part),
            };
            counts.push((part.key(), assignments.iter().filter(is_own).count() as u32));
        }
    }
    for (key, count) in counts {
        cluster.workloads.iter_mut().filter(|it| it.key() == key).for_each(|it| it.replicas = count);
    }
}

pub fn replace(context: Context, parts: &Parts, capacity: &mut Capacity) {
    let targets = targets(context.cluster, parts);
    let Some(&resting) = targets.first() else { return remove(context, parts, capacity) };
    let Some(live) = resting.live else { return create(context, parts, resting, capacity) };
    let assignments = assignments(context.cluster, parts, live);
    let size = if shrinks_later(context, resting, &assignments) { live.replicas } else { resting.full_size };
    let (template, removals) = if live.replicas == size {
        next_replacement(context, &targets, &assignments)
    } else {
        (resting, Vec::new())
    };
    let template = lasting_template(context.cluster, &targets).unwrap_or(template);

    let has_config = template.spec.is_none_or(|it| it.config.is_none())
        || live.config_release.as_deref() == Some(template.config_owner);
    let has_template = live.release == template.owner && has_config;
    let write = match has_template {
        true => context.write(template, size, false),
        false => Some(apply(template, size)),
    };
    let write = write.filter(|_| context.is_equipped(template));
    let is_observed = has_template && write.is_none() && !live.is_unobserved;
    let may_go = |it: &Move| is_observed || matches!(it, Move::EvictPod { dry_run: true, .. });
    capacity.moves.extend(write.into_iter().chain(removals.into_iter().filter(may_go)));
    if !context.is_waived(resting) {
        capacity.installed &= has_template;
        capacity.sized &= live.replicas == resting.full_size
            && !live.is_unobserved
            && !assignments.iter().any(|it| it.is_outdated)
            && !parts.iter().any(|it| it.is_shrinking());
    }
}

/// Whether a StatefulSet keeps its surplus pods until the others are replaced, as its budget would then spare none.
fn shrinks_later(context: Context, resting: &WorkloadState, all: &[Assignment]) -> bool {
    let (size, start) = (resting.full_size, resting.spec.map_or(0, |it| it.first_ordinal));
    let mut staying = all.iter().filter(|it| it.replica.ordinal < start.saturating_add(size));
    all.len() > size as usize
        && context.budget(resting).is_some_and(|it| !budgets::spares_a_pod(it, size))
        && staying.any(|it| it.is_outdated || (!it.replica.is_healthy() && resting.health.cause.is_none()))
}

/// Whose template the set needs now, and the pods that are to make way for it.
fn next_replacement<'p, 'a>(
    context: Context,
    targets: &Parts<'p, 'a>,
    all: &[Assignment<'p, 'a>],
) -> (&'p WorkloadState<'a>, Vec<Move>) {
    let resting = targets[0];
    let missing = all.iter().filter(|it| it.replica.pod.is_none() && !it.is_blocked).map(|it| it.target);
    let may_start = |it: &WorkloadState| {
        context.is_equipped(it) && (context.desired.may_replace || it.role == Role::Incumbent)
    };
    if let Some(target) =
        missing.map(|it| if may_start(it) { it } else { resting }).max_by_key(|it| it.role == Role::Contender)
    {
        return (target, removals(context, all, target));
    }
    // Pods go back to the incumbent before any more go to the contender.
    let next =
        targets.iter().map(|it| (*it, removals(context, all, it))).find(|(_, moves)| !moves.is_empty());
    let Some((target, moves)) = next else { return (resting, Vec::new()) };
    // The contender's template is not to sit there for as long as a disruption budget says no.
    let dry_run = |it: &Move| match it {
        Move::EvictPod { pod, .. } if !context.state.evictable.contains(pod) => {
            Some(Move::EvictPod { pod: pod.clone(), dry_run: true })
        }
        _ => None,
    };
    match moves.iter().map(dry_run).collect::<Option<Vec<_>>>().filter(|_| target.role != resting.role) {
        Some(dry_runs) => (resting, dry_runs),
        None => (target, moves),
    }
}

/// A DaemonSet that moves to other nodes would move back with each change of its template.
fn lasting_template<'p, 'a>(
    cluster: &ClusterState,
    targets: &Parts<'p, 'a>,
) -> Option<&'p WorkloadState<'a>> {
    let is_due = cluster.lead() == Role::Contender && changes_in_one_step(targets);
    targets.last().copied().filter(|_| is_due)
}

/// The pods that may make way for `target`'s now: the broken ones, or else as many as may be unavailable.
fn removals(context: Context, all: &[Assignment], target: &WorkloadState) -> Vec<Move> {
    let most = target.spec.map_or(1, |it| it.max_unavailable(target.full_size)) as usize;
    let own = all.iter().filter(|it| {
        it.is_outdated && it.target.role == target.role && !it.is_blocked && context.may_take_over(target)
    });
    let (broken, working): (Vec<&Assignment>, Vec<_>) = own.partition(|it| it.replica.is_broken());
    let chosen = if broken.is_empty() {
        let is_available = |it: &Assignment| {
            it.replica.pod.is_some_and(|(pod, health)| context.is_available(target, pod, health))
        };
        let unavailable = all.iter().filter(|it| !is_available(it)).count();
        // One that does not count as available costs nothing more, as long as it is Ready pods that stay.
        let (free, counted): (Vec<&Assignment>, Vec<_>) =
            working.into_iter().partition(|it| !is_available(it));
        let down = all.iter().filter(|it| {
            it.replica.is_broken()
                || it.replica.pod.is_some_and(|(pod, _)| context.state.unanswered.may_have_evicted(pod))
        });
        let others_down = down.filter(|it| !free.first().is_some_and(|own| std::ptr::eq(*own, *it))).count();
        match free.first().filter(|_| unavailable - free.len() < most && others_down < most) {
            Some(first) => vec![*first],
            None => counted.into_iter().take(most.saturating_sub(unavailable)).collect(),
        }
    } else {
        // A revision that has yet to run anywhere gets no more of them than it would get of those that work.
        let is_own = |it: &&Assignment| it.replica.has.map_or(!it.is_blocked, |role| role == target.role);
        let is_proven =
            target.role == Role::Incumbent || all.iter().filter(is_own).any(|it| it.replica.is_healthy());
        broken
            .into_iter()
            .take(if is_proven { usize::MAX } else { most.saturating_sub(all.iter().filter(is_own).count()) })
            .collect()
    };
    let remove = |(pod, _): (&Pod, _)| match pod.is_ready() {
        true => Move::EvictPod { pod: pod.name.clone(), dry_run: false },
        false => Move::DeletePod(pod.name.clone()),
    };
    chosen.into_iter().filter_map(|it| it.replica.pod).map(remove).collect()
}

/// One that is there as a shared object is first written as it is, so that its pods are known for what they are.
fn create(context: Context, parts: &Parts, resting: &WorkloadState, capacity: &mut Capacity) {
    let cluster = context.cluster;
    let installed =
        versions::installed(cluster, &ObjectId::workload(resting.kind, resting.name), context.state);
    let taken_over = installed.zip(cluster.ledger()).and_then(|(it, ledger)| {
        let workload = ledger.workload(resting.kind, resting.name, it.release);
        Some(match cluster.spec(it.release, resting.kind, resting.name)?.replicas {
            Some(replicas) => Move::ApplyWorkload { workload, replicas },
            None => Move::RepairWorkload(workload),
        })
    });
    let is_wanted = parts.iter().any(|it| it.wanted > 0)
        || cluster.side(resting.role).is_some_and(|side| side.percent > 0);
    if is_wanted || taken_over.is_some() {
        let write = taken_over.or(context.write(resting, resting.full_size, context.is_equipped(resting)));
        capacity.add(context, resting, write, false);
    }
}

/// It goes after the Deployments of its release, which may need it. Its claims stay.
fn remove(context: Context, parts: &Parts, capacity: &mut Capacity) {
    if context.desired.old_pods_stay {
        return;
    }
    let mut users = context.cluster.workloads.iter().filter(|it| it.is_side_by_side() && it.runs());
    let is_unused =
        context.traffic.routed && !users.any(|it| parts.iter().any(|part| part.release == it.release));
    capacity.installed = false;
    capacity.moves.extend(is_unused.then(|| Move::DeleteWorkload(parts[0].version())));
}
