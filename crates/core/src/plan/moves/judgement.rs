//! The health of each pod and each part, and whose fault a sick kept workload is.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Way;
use jiff::{SignedDuration, Timestamp};

use super::cluster::ClusterState;
use super::workload::{Role, WorkloadState};
use super::{PlanState, versions};
use crate::model::{Pod, Stage, Workload};
use crate::plan::health::{PodHealth, Shortfall, judge_pod, judge_workload, settings_in_service};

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
            creation_failure: live.creation_failure.clone(),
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
    let is_short = |it: &WorkloadState| it.way == Way::Kept && it.health.shortfall.is_some();
    let short =
        BTreeSet::from_iter(cluster.workloads.iter().filter(|it| is_short(it)).map(WorkloadState::title));
    let before = cluster.ledger().map(|it| it.unhealthy.clone()).unwrap_or_default();
    if cluster.intent.stage != Stage::Rolling || !cluster.installs(Role::Contender) {
        return BTreeSet::new();
    } else if (short.is_empty() && before.is_empty()) || !contender_has_effect(cluster, state) {
        return short;
    }
    let settings = cluster.intent.settings;
    for workload in
        cluster.workloads.iter_mut().filter(|it| it.is_sick(settings) && !before.contains(&it.title()))
    {
        if let Some(contender) = workload.shared_with {
            (workload.shared_with, workload.release, workload.role) =
                (Some(workload.release), contender, Role::Contender);
        }
    }
    before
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
