//! How each release is doing, for the report.

use std::collections::BTreeMap;

use baton_api::Way;
use jiff::SignedDuration;

use super::cluster::ClusterState;
use super::workload::{Role, WorkloadState};
use super::{PlanState, ways};
use crate::model::{Cause, MOST_SAD_PODS, PodsReport, ReleaseReport, Stage, Trouble, WorkloadReport};
use crate::plan::health::PodHealth;

/// Long enough for the API server's caches, a webhook's restart, and two of the kubelet's back-offs.
const TIME_TO_CLEAR: SignedDuration = SignedDuration::from_secs(30);

pub fn of_each_release(cluster: &ClusterState, state: &mut PlanState) -> Vec<ReleaseReport> {
    let mut reports = BTreeMap::<_, ReleaseReport>::new();
    for workload in &cluster.workloads {
        for release in workload.releases() {
            let report = reports.entry(release).or_default();
            report.deployments += u32::from(workload.live.is_some());
            report.behind_service |= !workload.services.is_empty();
            if is_counted(cluster, workload, release) {
                report.wanted = report.wanted.saturating_add(workload.wanted);
                report.replicas = report.replicas.saturating_add(workload.replicas);
                report.healthy += workload.health.healthy;
                report.serving += if release == workload.author { serving(cluster, workload) } else { 0 };
            }
        }
        let report = reports.entry(workload.release).or_default();

        if let (None, Some(cause)) = (&report.trouble, &workload.health.cause) {
            // A part that has its own pods answers for those that it adds to the workload.
            let is_for_all = workload.health.shortfall.is_none();
            let parts = cluster.workloads.iter().filter(|it| {
                it.is_part_of_same_workload(workload) && (is_for_all || std::ptr::eq(*it, workload))
            });
            let healthy = parts.clone().map(|it| it.health.healthy).sum();
            let replicas = parts.map(|it| it.replicas).fold(0, u32::saturating_add);
            report.trouble = Some(Trouble {
                workload: Some(workload.name.into()),
                healthy,
                replicas,
                cause: cause.clone(),
            });
        }
        let sad = workload.pods.iter().filter_map(|(pod, health)| match health {
            PodHealth::Failing(cause) => Some((pod.name.clone(), (*cause).clone())),
            PodHealth::Starting if workload.health.cause.is_some() => {
                Some((pod.name.clone(), pod.state.waiting_for.clone()?))
            }
            _ => None,
        });
        report.sad_pods.extend(sad.take(MOST_SAD_PODS - report.sad_pods.len()));
    }
    let finish = |(label, mut report): (&str, ReleaseReport)| {
        let is_contender = cluster.role_of(label) == Role::Contender;
        let overdue =
            state.failures.overdue(label, is_contender, cluster.intent.settings.deadline, cluster.clock);
        let route = broken_route(cluster, state).filter(|_| is_contender);
        if let Some(cause) = state.failures.refusal(label).or(overdue).or(route) {
            report.trouble =
                Some(Trouble { workload: None, healthy: report.healthy, replicas: report.wanted, cause });
        }
        let shares = cluster
            .routes()
            .routing
            .shares
            .values()
            .next()
            .filter(|shares| shares.iter().any(|share| share.weight > 0 && !share.is_down));
        let weight = shares.map(|shares| {
            shares
                .iter()
                .filter(|share| share.release == label && !share.is_down)
                .map(|share| share.weight)
                .sum()
        });
        ReleaseReport { label: label.into(), weight, ..report }
    };
    let mut reports = Vec::from_iter(reports.into_iter().map(finish));
    confirm_troubles(&mut reports, cluster, state);
    reports
}

/// Kept pods would hide how far a rollout has come. So they count only for a side that has no others, for the side
/// that answers for their sickness, and while they take over from an overtaken release.
fn is_counted(cluster: &ClusterState, workload: &WorkloadState, release: &str) -> bool {
    let role = cluster.role_of(release);
    let takes_over =
        || cluster.of(Role::Leftover).any(|it| it.runs() && it.is_part_of_same_workload(workload));
    let matters = release == workload.release && (workload.health.cause.is_some() || takes_over());
    workload.way != Way::Kept
        || (cluster.installs(role)
            && (cluster.intent.stage != Stage::Rolling
                || matters
                || cluster.of(role).all(|it| it.way == Way::Kept)))
}

fn serving(cluster: &ClusterState, workload: &WorkloadState) -> u32 {
    let serves = |pod| workload.services.iter().any(|service| cluster.observed.is_endpoint(service, pod));
    workload.pods.iter().filter(|(pod, _)| serves(pod)).count() as u32
}

pub fn of_each_workload(cluster: &ClusterState) -> Vec<WorkloadReport> {
    let mut parts = Vec::from_iter(&cluster.workloads);
    parts.sort_by_key(|it| (it.kind, it.name, it.role != Role::Leftover, it.role == Role::Contender));
    let report = |parts: &[&WorkloadState]| {
        let last = parts.last()?;
        let pods = parts.iter().map(|it| PodsReport {
            label: if it.way == Way::Kept { it.owner } else { it.release }.into(),
            wanted: it.wanted,
            healthy: it.health.healthy,
            serving: serving(cluster, it),
            pods: it
                .pods
                .iter()
                .filter(|_| cluster.intent.stage == Stage::Rolling)
                .map(|(pod, _)| pod.name.clone())
                .collect(),
        });
        let (way, why) = way_of(cluster, last);
        let changes_in_one_step = ways::changes_in_one_step(parts);
        Some(WorkloadReport {
            kind: last.kind,
            name: last.name.into(),
            way,
            why,
            changes_in_one_step,
            releases: pods.collect(),
        })
    };
    parts.chunk_by(|one, other| one.is_part_of_same_workload(other)).filter_map(report).collect()
}

fn way_of(cluster: &ClusterState, part: &WorkloadState) -> (Way, String) {
    let spec = |role| cluster.spec(cluster.label(role)?, part.kind, part.name);
    let why = match (spec(Role::Contender), part.way) {
        (_, Way::Kept) => "its pod template and config are unchanged",
        _ if !cluster.intent.incremental => "the mode is Full",
        (Some(_), _) if cluster.side(Role::Incumbent).is_none() => "there is no incumbent",
        (Some(own), _) => return own.way_from(spec(Role::Incumbent)),
        (None, _) if cluster.side(Role::Contender).is_some() => {
            "the contender does not have it, so it goes at completion"
        }
        (None, _) => "there is no contender",
    };
    (part.way, why.into())
}

/// A trouble that could have cleared, and has not, is as definite as any other.
fn confirm_troubles(reports: &mut [ReleaseReport], cluster: &ClusterState, state: &mut PlanState) {
    let (earlier, clock) = (std::mem::take(&mut state.troubled_since), cluster.clock);
    for ReleaseReport { label, trouble, .. } in reports {
        if let Some(cause) = trouble.as_mut().map(|it| &mut it.cause).filter(|it| it.may_clear) {
            let since = earlier.get(label).copied().unwrap_or(clock.now());
            cause.may_clear = !clock.passed(since, TIME_TO_CLEAR.min(cluster.intent.settings.deadline));
            state.troubled_since.insert(label.clone(), since);
        }
    }
}

/// A route that is not accepted is the contender's fault once it has changed it.
fn broken_route(cluster: &ClusterState, state: &PlanState) -> Option<Cause> {
    let (id, why) = state.failures.unaccepted_route(cluster.intent.settings.deadline, cluster.clock)?;
    let version = |role| cluster.bundles.get(cluster.label(role)?)?.object(id);
    let (own, old) = (version(Role::Contender)?, version(Role::Incumbent)?);
    let installed = cluster.observed.ledger.as_ref()?.objects.iter().find(|entry| entry.id == *id)?;
    (installed.digest.as_ref() == Some(&own.digest) && own.provides != old.provides)
        .then(|| Cause::new("RouteNotAccepted", why).that_may_clear())
}
