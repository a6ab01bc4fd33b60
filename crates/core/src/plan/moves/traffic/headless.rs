//! Headless Services, which clustered programs may have to be listed in before they can become ready.

use jiff::SignedDuration;

use crate::model::{NOT_READY, Pod, Selects};
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::selectors;
use crate::plan::moves::workload::{Role, WorkloadState};

/// Most pods are ready by then, and so get no traffic before the others of their side.
const START_TIME: SignedDuration = SignedDuration::from_secs(10);

/// What a Service that is only for peers selects while several releases run: all, once the contender has weight.
pub fn peers<'a>(cluster: &ClusterState<'a>, desired: &DesiredState, service: &str) -> Selects {
    let is_peer = |it: &WorkloadState<'a>| {
        (desired.weight(it.role) > 0 && it.runs()) || it.pods.iter().any(|(pod, _)| cluster.serves(it, pod))
    };
    let has_others = cluster
        .side_by_side()
        .any(|it| it.role != Role::Incumbent && it.services.contains(service) && is_peer(it));
    let has_incumbent = cluster.all_of(Role::Incumbent).any(|it| it.services.contains(service));
    let incumbent = cluster.label(Role::Incumbent).filter(|_| has_incumbent && !has_others);
    incumbent.map_or(Selects::All, |release| selectors::of_release(cluster, service, release))
}

/// A contested headless Service that this pod, of a side with weight, may be waiting to be listed in.
pub fn awaited_by<'a>(
    cluster: &ClusterState<'a>,
    desired: &DesiredState,
    workload: &WorkloadState<'a>,
    pod: &Pod,
) -> Option<&'a str> {
    if pod.is_ready() || pod.state.failure.is_some() || desired.weight(workload.role) == 0 {
        return None;
    }
    let is_running = pod.state.waiting_for.as_ref().is_some_and(|it| it.reason == NOT_READY);
    let is_awaited = |name: &&str| {
        cluster.service(name).is_some_and(|it| {
            it.is_for_peers()
                || (it.is_headless() && is_running && cluster.clock.passed(pod.state.created, START_TIME))
        })
    };
    cluster
        .contested_services(workload)
        .filter(|(_, selects)| !selects.covers(pod))
        .map(|(name, _)| name)
        .find(is_awaited)
}
