//! How each release is doing, for the report.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::PlanState;
use super::cluster::ClusterState;
use super::workload::Role;
use crate::model::{Cause, MOST_SAD_PODS, ReleaseReport, Trouble};
use crate::plan::health::PodHealth;

/// Long enough for the API server's caches, a webhook's restart, and two of the kubelet's back-offs.
const TIME_TO_CLEAR: SignedDuration = SignedDuration::from_secs(30);

pub fn of_each_release(cluster: &ClusterState, state: &mut PlanState) -> Vec<ReleaseReport> {
    let mut reports = BTreeMap::<_, ReleaseReport>::new();
    for workload in &cluster.workloads {
        let report = reports.entry(workload.release).or_default();
        report.deployments += u32::from(workload.live.is_some());
        report.wanted = report.wanted.saturating_add(workload.wanted);
        report.replicas = report.replicas.saturating_add(workload.replicas());
        report.healthy += workload.health.healthy;
        report.behind_service |= !workload.services.is_empty();
        let serves = |pod| workload.services.iter().any(|service| cluster.observed.is_endpoint(service, pod));
        report.serving += workload.pods.iter().filter(|(pod, _)| serves(pod)).count() as u32;

        if let (None, Some(cause)) = (&report.trouble, &workload.health.cause) {
            let (healthy, replicas) = (workload.health.healthy, workload.replicas());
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
