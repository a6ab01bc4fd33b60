//! The health of each pod and each part, and whose fault a sick kept workload is.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Way;
use jiff::{SignedDuration, Timestamp};

use super::cluster::ClusterState;
use super::workload::{Role, WorkloadState};
use super::{PlanState, versions};
use crate::model::{Pod, Stage, Workload};
use crate::plan::health::{PodHealth, Shortfall, judge_pod, judge_workload, settings_in_service};
use crate::plan::replicas::percent_of;

pub fn judge_pods(cluster: &mut ClusterState) {
    let mut workloads = std::mem::take(&mut cluster.workloads);
    for workload in &mut workloads {
        workload.pods =
            Vec::from_iter(workload.pods.iter().map(|(pod, _)| (*pod, health_of(cluster, workload, pod))));
    }
    cluster.workloads = workloads;
}

fn health_of<'a>(cluster: &ClusterState, workload: &WorkloadState, pod: &'a Pod) -> PodHealth<'a> {
    let (settings, clock) = (cluster.intent.settings, cluster.clock);
    let min_ready = workload.live.map(|live| live.min_ready).unwrap_or_default();
    let change = pod.config.as_ref().and_then(|it| Some((it.changed_at?, it.was_unhealthy)));
    match (judge_pod(&pod.state, min_ready, settings, clock), change) {
        // It is as ready as it can be until it is given traffic. The move then waits for its gate.
        (PodHealth::Starting, _) if cluster.service_awaited_by(pod, workload.services).is_some() => {
            PodHealth::Healthy
        }
        (PodHealth::Healthy, Some((at, _)))
            if !clock.passed(at.max(pod.state.ready_since.unwrap_or(at)), trial(workload)) =>
        {
            PodHealth::Starting
        }
        // The earlier config broke it, and it may be minutes before the kubelet tries it again.
        (PodHealth::Failing(_), Some((at, true)))
            if pod.state.lost_readiness <= Some(at) && !clock.passed(at, settings.deadline) =>
        {
            PodHealth::Starting
        }
        (health, _) => health,
    }
}

/// Nothing says that a program has read its new files, so the contender's config has to last this long.
fn trial(workload: &WorkloadState) -> SignedDuration {
    workload.spec.filter(|_| workload.role == Role::Contender).map(|it| it.config_trial).unwrap_or_default()
}

pub fn judge_parts(cluster: &mut ClusterState, shortfalls: &mut BTreeMap<String, Shortfall>) {
    let (earlier, ledger, settled) = (std::mem::take(shortfalls), cluster.ledger(), cluster.settled());
    for workload in &mut cluster.workloads {
        let Some(live) = workload.live else { continue };
        let (key, settings) = (workload.key(), cluster.intent.settings);
        let serves = settled.is_some_and(|it| workload.is_of(it));
        let settings = if serves { settings_in_service(&workload.pods, settings) } else { settings };
        let changes = workload.pods.iter().filter_map(|(pod, _)| pod.config.as_ref()?.changed_at);
        let trial_end = changes.max().map(|at| at.saturating_add(trial(workload)).unwrap_or(Timestamp::MAX));
        let asked = Workload {
            replicas: workload.replicas,
            scaled_at: trial_end.map_or(live.scaled_at, |end| end.max(live.scaled_at)),
            creation_failure: live
                .creation_failure
                .clone()
                .map(|it| if workload.way == Way::InPlace { it.with_no_pod_to_spare() } else { it }),
            ..Workload::default()
        };
        let overdue = ledger.and_then(|it| it.overdue.get(&key)).map(|it| (*it).into());
        workload.health = judge_workload(
            &asked,
            &workload.pods,
            earlier.get(&key).copied().or(overdue),
            settings,
            cluster.clock,
        );
        shortfalls.extend(workload.health.shortfall.map(|shortfall| (key, shortfall)));
    }
}

/// Hands the contender each kept workload that was healthy until the contender could affect it, and is sick now.
/// Gives what the ledger is to say of the others.
pub fn blame(cluster: &mut ClusterState, state: &PlanState) -> BTreeSet<String> {
    let is_short = |it: &WorkloadState| {
        it.way == Way::Kept && it.health.shortfall.is_some() && !lacks_only_added_pods(cluster, it)
    };
    let short =
        BTreeSet::from_iter(cluster.workloads.iter().filter(|it| is_short(it)).map(WorkloadState::title));
    let before = cluster.ledger().map(|it| it.unhealthy.clone()).unwrap_or_default();
    if cluster.intent.stage != Stage::Rolling || !cluster.installs(Role::Contender) {
        return BTreeSet::new();
    }
    blame_growth(cluster);
    if (short.is_empty() && before.is_empty()) || !contender_has_effect(cluster, state) {
        return short;
    }
    let settings = cluster.intent.settings;
    for workload in
        cluster.workloads.iter_mut().filter(|it| it.is_sick(settings) && !before.contains(&it.title()))
    {
        hand_to_contender(workload);
    }
    before
}

fn hand_to_contender(kept: &mut WorkloadState) {
    if let Some(contender) = kept.shared_with.filter(|_| kept.role == Role::Incumbent) {
        (kept.shared_with, kept.release, kept.role) = (Some(kept.release), contender, Role::Contender);
    }
}

/// Whether the workload has the pods that the incumbent asks for, and lacks only some that the contender adds.
fn lacks_only_added_pods(cluster: &ClusterState, part: &WorkloadState) -> bool {
    let size = |role| {
        let side = cluster.side(role)?;
        Some(percent_of(cluster.spec(&side.release.label, part.kind, part.name)?.replicas?, side.scale))
    };
    let Some((old, new)) = size(Role::Incumbent).zip(size(Role::Contender)) else { return false };
    let parts = cluster.workloads.iter().filter(|it| it.is_part_of_same_workload(part));
    let has_broken = |(pod, _): &(&Pod, _)| pod.state.lost_readiness.is_some() && !pod.is_ready();
    // Any other cause may lie in the very revision or config that the contender replaces.
    let is_refused = part.live.is_some_and(|it| it.creation_failure.is_some());
    new > old
        && !part.autoscaled
        && (part.way == Way::Kept || (is_refused && (part.keeps_pods() || !part.kind.is_deployment())))
        && !part.pods.iter().any(has_broken)
        && parts.map(|it| it.health.healthy).sum::<u32>() >= old
}

/// Added replicas are made from the incumbent's template, but it is the contender that asks for them.
fn blame_growth(cluster: &mut ClusterState) {
    for index in 0..cluster.workloads.len() {
        let part = &cluster.workloads[index];
        if part.role != Role::Incumbent
            || part.health.cause.is_none()
            || !lacks_only_added_pods(cluster, part)
        {
            continue;
        }
        match cluster
            .workloads
            .iter()
            .position(|it| it.role == Role::Contender && it.is_part_of_same_workload(part))
        {
            Some(own) => {
                let cause = cluster.workloads[index].health.cause.take();
                let own = &mut cluster.workloads[own].health.cause;
                *own = own.take().or(cause);
            }
            None => hand_to_contender(&mut cluster.workloads[index]),
        }
    }
}

/// Whether it has pods that get traffic, or has changed what pods share.
fn contender_has_effect(cluster: &ClusterState, state: &PlanState) -> bool {
    let has_traffic = |it: &WorkloadState| {
        !it.pods.is_empty()
            && (!it.is_side_by_side() || (cluster.intent.contender_had_traffic && it.health.healthy > 0))
    };
    let bundle = |role| cluster.bundles.get(cluster.label(role)?);
    let Some((own, old)) = bundle(Role::Contender).zip(bundle(Role::Incumbent)) else { return false };
    let is_listed =
        cluster.ledger().zip(cluster.label(Role::Contender)).is_some_and(|(ledger, it)| ledger.has(it));
    let mut changed =
        own.shared.iter().filter(|it| old.object(&it.id).is_none_or(|old| old.manifest != it.manifest));
    is_listed
        && (cluster.of(Role::Contender).any(has_traffic)
            || own.live != old.live
            || changed.any(|it| {
                versions::installed(cluster, &it.id, state)
                    .is_some_and(|found| found.object.digest == it.digest)
            }))
}
