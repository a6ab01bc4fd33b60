//! The `GatewayAPI` traffic provider: routes weighted over a release Service for each release.
//!
//! The Service itself is still run by the `Pods` provider, for those who call it directly. So it is
//! always a safe backend, and the routes fall back on it wherever weights would be wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;

use super::pods::Pods;
use super::{Provider, Traffic, release_services};
use crate::bundle::is_route;
use crate::model::{
    Hold, ObjectId, Pod, ReleaseService, RouteShare, Routes, Routing, Stage, release_service_name,
};
use crate::plan::health::PodHealth;
use crate::plan::moves::changes::Changes;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::moves::{Move, PlanState};

/// Routes are not watched, as their kinds may be absent. This is how late an edit may be undone.
const RECHECK: SignedDuration = SignedDuration::from_secs(20);

pub struct Gateway;

impl Provider for Gateway {
    fn route<'a>(
        &self,
        cluster: &ClusterState<'a>,
        desired: &DesiredState,
        changes: &Changes,
        state: &mut PlanState,
    ) -> Traffic<'a> {
        let (current, routes) = (cluster.routes(), installed_routes(cluster));
        let backends: BTreeSet<_> =
            routes.values().flatten().copied().filter(|it| is_weighted(cluster, it)).collect();
        let accepted =
            |id: &ObjectId| state.accepted.get(id).filter(|(routing, _)| *routing == current.routing);
        let unaccepted = routes.keys().copied().find(|id| accepted(id).is_none());
        let is_due = |id: &&ObjectId| accepted(id).is_none_or(|(_, at)| cluster.clock.passed(*at, RECHECK));
        let checks =
            routes.keys().copied().filter(is_due).map(|id| Move::Route(id.clone(), current.routing.clone()));
        let mut moves: Vec<_> = checks.chain(release_services_due(cluster, &backends)).collect();

        let goal = goal(cluster, desired, &backends, state);
        let reachable = goal
            .as_ref()
            .filter(|goal| **goal == current.routing || !state.unanswered.may_have_removed_a_service());
        let next = next_routes(cluster, reachable, unaccepted.is_none());
        // An abort has nothing to take back from a route that was never given the contender.
        let is_harmless = cluster.intent.stage == Stage::Aborting
            && next.exposed.iter().all(|it| cluster.role_of(it) == Role::Incumbent);
        let awaited = unaccepted.filter(|_| !is_harmless);
        let is_steady = next == *current && awaited.is_none() && !changes.lacks_a_route();
        let has_arrived = is_steady && goal.as_ref() == Some(&next.routing);

        // Direct callers follow the routes forwards. On the way back they wait for nothing.
        // So do pods whose readiness gate opens only behind the Service.
        let is_gated = cluster.observed.pods.iter().any(|pod| pod.state.gated_since.is_some());
        let waits = !has_arrived
            && !is_gated
            && cluster.intent.stage == Stage::Rolling
            && desired.contender_weight > 0;
        let mut traffic = Pods.route(
            cluster,
            &DesiredState { may_move: desired.may_move && !waits, ..desired.clone() },
            changes,
            state,
        );
        // A route's own version may be what keeps it from being accepted.
        traffic.routes_may_change = traffic.moved && goal.as_ref() == Some(&next.routing);
        traffic.moved &= has_arrived;
        traffic.routed &= has_arrived || (is_steady && goal.is_none());
        traffic.hold = traffic.hold.or(awaited.map(|route| Hold::Route { route: route.to_string() }));
        state.ignores_routes = is_harmless;

        state
            .release_service_drains
            .note(cluster, |workload, pod, health| serves(cluster, &next, workload, pod, health));
        let is_drained = |pod: &Pod| {
            state.release_service_drains.is_over(&pod.name, cluster.intent.settings.drain, cluster.clock)
        };
        let release_services = || cluster.observed.release_services.iter().filter(|copy| !copy.is_preview());
        for workload in cluster
            .deployments()
            .filter(|it| release_services().any(|copy| cluster.serves_for(it, &copy.release)))
        {
            let to_remove = to_remove(cluster, workload);
            if !to_remove.iter().all(|pod| is_drained(pod)) {
                traffic.undrained.insert((workload.release, workload.name));
            }
            // A pod has one deletion cost, which turning it on or off writes too.
            if traffic.moves.is_empty() && !workload.is_shrinking() {
                let retires = traffic.moved && workload.wanted > 0 && next.exposed.contains(workload.release);
                moves.extend(label_changes(cluster, workload, if retires { &to_remove } else { &[] }));
            }
        }
        let wanted = wanted_release_services(cluster, &backends);
        let mut earlier = std::mem::take(&mut state.unrouted_since);
        for copy in release_services().filter(|it| {
            !next.exposed.contains(&it.release)
                && !wanted.contains(&(it.service.as_str(), it.release.as_str()))
        }) {
            traffic.routed = false;
            let is_own = |pod: &&Arc<Pod>| match cluster.workloads.iter().find(|it| it.made(pod)) {
                Some(workload) => workload.is_side_by_side() && workload.release == copy.release,
                None => pod.kind.is_deployment() && pod.release == copy.release,
            };
            // Pods that another release goes on with never drain, so the Service stays for as long as they would.
            let since = *state
                .unrouted_since
                .entry(copy.name.clone())
                .or_insert(earlier.remove(&copy.name).unwrap_or(cluster.clock.now()));
            let is_kept = cluster.deployments().any(|it| {
                it.services.contains(&copy.service) && (!it.is_side_by_side() || it.owner != it.release)
            });
            let is_unused = cluster.observed.pods.iter().filter(is_own).all(|pod| is_drained(pod))
                && (!is_kept || cluster.clock.passed(since, cluster.intent.settings.drain));
            moves.extend(is_unused.then(|| release_services::remove(copy)));
        }
        traffic.moves.extend(moves);
        Traffic { routes: next, ..traffic }
    }
}

/// Each route that is installed with one of the Services that Baton runs as a backend, and those Services.
fn installed_routes<'a>(cluster: &ClusterState<'a>) -> BTreeMap<&'a ObjectId, Vec<&'a str>> {
    let entries =
        cluster.observed.ledger.iter().flat_map(|ledger| &ledger.objects).filter(|entry| is_route(&entry.id));
    let routes = entries.filter(|entry| !entry.users.is_empty()).map(|entry| {
        let versions = cluster
            .bundles
            .values()
            .filter_map(|bundle| Some((bundle.object(&entry.id)?, &bundle.namespace)));
        let backends = versions.flat_map(|(route, namespace)| route.backends(namespace));
        (
            &entry.id,
            Vec::from_iter(
                backends
                    .filter(|name| cluster.deployments().any(|workload| workload.services.contains(*name))),
            ),
        )
    });
    routes.filter(|(_, backends)| !backends.is_empty()).collect()
}

/// In Incremental mode a route stays as it was written, unless there are pods side by side to choose between.
fn is_weighted(cluster: &ClusterState, service: &str) -> bool {
    let has_own = cluster.side_by_side().any(|it| it.role != Role::Leftover && it.services.contains(service));
    !cluster.intent.incremental || (has_own && cluster.releases_behind(service).len() > 1)
}

/// Each is a Service and a release.
fn wanted_release_services<'a>(
    cluster: &ClusterState<'a>,
    backends: &BTreeSet<&'a str>,
) -> BTreeSet<(&'a str, &'a str)> {
    let services = backends.iter().filter(|_| cluster.intent.traffic.gateway);
    services
        .flat_map(|service| cluster.releases_behind(service).into_iter().map(|release| (*service, release)))
        .collect()
}

fn release_services_due<'a>(cluster: &ClusterState<'a>, backends: &BTreeSet<&'a str>) -> Vec<Move> {
    let mut wanted = wanted_release_services(cluster, backends);
    wanted.extend(
        cluster.routes().routing.shares.iter().flat_map(|(service, shares)| {
            shares.iter().map(|share| (service.as_str(), share.release.as_str()))
        }),
    );
    wanted
        .into_iter()
        .filter_map(|(service, release)| release_services::of_release(cluster, service, release))
        .collect()
}

/// What the step asks of the routes, or `None` while traffic may not move.
fn goal(
    cluster: &ClusterState,
    desired: &DesiredState,
    backends: &BTreeSet<&str>,
    state: &PlanState,
) -> Option<Routing> {
    let has_no_weights = desired.incumbent_weight == 0 && desired.contender_weight == 0;
    if !cluster.intent.traffic.gateway || desired.old_pods_stay || has_no_weights {
        return Some(Routing::default());
    } else if !desired.may_move {
        return None;
    }
    // Under force, the Service knows best how much a sick incumbent can take.
    let is_exact = cluster.is_satisfied(Role::Incumbent);
    let shares_of = |service: &str| {
        let releases_behind = cluster.releases_behind(service);
        let mut shares = Vec::new();
        for role in [Role::Incumbent, Role::Contender] {
            let is_tried = role == Role::Contender && !desired.interim && cluster.is_satisfied(role);
            let (weight, header) = (
                desired.weight(role) * u32::from(is_exact),
                cluster.intent.traffic.header.clone().filter(|_| is_tried),
            );
            let Some(release) = cluster
                .label(role)
                .filter(|it| releases_behind.contains(it) && (weight > 0 || header.is_some()))
            else {
                continue;
            };
            // A refused release Service holds a rollout where it is, but not an abort.
            let is_refused = cluster.intent.stage == Stage::Aborting
                && release_services::of_release(cluster, service, release)
                    .is_some_and(|copy| state.failures.was_refused(&copy));
            let own = cluster.bundles.get(release).filter(|_| !is_refused)?.service(service)?;
            let ports = own.ports_for(cluster.bundles.values().filter_map(|bundle| bundle.service(service)));
            shares.push(RouteShare { release: release.into(), weight, ports, is_down: false, header });
        }
        Some((service.to_owned(), shares)).filter(|(_, shares)| !shares.is_empty())
    };
    Some(Routing { shares: backends.iter().filter_map(|service| shares_of(service)).collect() })
}

fn next_routes(cluster: &ClusterState, goal: Option<&Routing>, is_accepted: bool) -> Routes {
    let current = cluster.routes();
    // A route that is not accepted gets no further release, as it could then not be taken back.
    let is_known =
        |release: &String| current.exposed.contains(release) || cluster.role_of(release) == Role::Incumbent;
    let is_reachable = |goal: &&Routing| {
        **goal == current.routing
            || ((is_accepted || goal.releases().iter().all(is_known)) && is_served(cluster, goal))
    };
    let routing = goal.filter(is_reachable).cloned().unwrap_or_else(|| as_ready(cluster, &current.routing));
    let mut exposed = routing.releases();
    if !is_accepted || routing != current.routing {
        exposed.extend(current.exposed.iter().cloned());
    }
    Routes { routing, exposed }
}

fn behind<'p, 'a>(
    cluster: &'p ClusterState<'a>,
    service: &'p str,
    share: &'p RouteShare,
) -> impl Iterator<Item = &'p WorkloadState<'a>> {
    cluster.deployments().filter(move |workload| {
        cluster.serves_for(workload, &share.release) && workload.services.contains(service)
    })
}

/// Whether each release Service lists every healthy pod that the step keeps.
fn is_served(cluster: &ClusterState, routing: &Routing) -> bool {
    routing.shares.iter().all(|(service, shares)| {
        shares.iter().all(|share| {
            let copy = release_service_name(service, &share.release);
            release_services::of_release(cluster, service, &share.release).is_none()
                && behind(cluster, service, share).all(|workload| {
                    let to_remove = to_remove(cluster, workload);
                    let keepers = workload
                        .pods
                        .iter()
                        .filter(|(pod, health)| *health == PodHealth::Healthy && !to_remove.contains(pod));
                    let (ready, gated): (Vec<&Pod>, Vec<_>) =
                        keepers.map(|(pod, _)| *pod).partition(|pod| pod.is_ready());
                    (gated.is_empty() || !ready.is_empty())
                        && ready
                            .iter()
                            .all(|pod| pod.in_release_service && cluster.observed.is_endpoint(&copy, pod))
                })
        })
    })
}

/// A gateway answers with an error for the share of a backend that has no pod.
fn as_ready(cluster: &ClusterState, routing: &Routing) -> Routing {
    let mut routing = routing.clone();
    for (service, shares) in &mut routing.shares {
        shares.retain(|share| behind(cluster, service, share).any(WorkloadState::runs));
        for share in shares {
            let is_listed = |pod| {
                !share.is_down
                    || cluster.observed.is_endpoint(&release_service_name(service, &share.release), pod)
            };
            let is_up = behind(cluster, service, share)
                .flat_map(|workload| &workload.pods)
                .any(|(pod, _)| pod.is_ready() && is_listed(pod));
            share.is_down = !is_up;
        }
    }
    routing.shares.retain(|_, shares| !shares.is_empty());
    routing
}

/// Takes `leaving` out of the release Services, and puts the other pods in.
fn label_changes(cluster: &ClusterState, workload: &WorkloadState, leaving: &[&Pod]) -> Vec<Move> {
    // A pod's drain counts from when the EndpointSlices drop it, so they must have shown it first.
    let is_listed = |pod: &Pod| {
        let mut copies =
            cluster.observed.release_services.iter().filter(|it| is_behind(cluster, workload, it));
        !pod.is_ready() || copies.all(|copy| cluster.observed.is_endpoint(&copy.name, pod))
    };
    let changes = workload.pods.iter().filter(|(pod, _)| match leaving.contains(pod) {
        true => pod.in_release_service && is_listed(pod),
        false => !pod.in_release_service,
    });
    let change =
        |pod: &Pod| Move::SetReleaseServiceLabel { pod: pod.name.clone(), included: !pod.in_release_service };
    changes.map(|(pod, _)| change(pod)).collect()
}

fn is_behind(cluster: &ClusterState, workload: &WorkloadState, copy: &ReleaseService) -> bool {
    cluster.serves_for(workload, &copy.release)
        && !copy.is_preview()
        && workload.services.contains(&copy.service)
}

/// The pods that the ReplicaSet is to remove, in the order in which it would choose them.
fn to_remove<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> Vec<&'a Pod> {
    let mut pods: Vec<_> = workload
        .pods
        .iter()
        .map(|(pod, _)| *pod)
        .filter(|_| workload.is_side_by_side() && workload.replicas > workload.wanted)
        .collect();
    pods.sort_by_key(|pod| {
        (
            Reverse((pod.is_ready(), cluster.is_selected(workload, pod), pod.in_release_service, pod.on)),
            &pod.name,
        )
    });
    pods.split_off(pods.len().min(workload.wanted as usize))
}

/// Whether a route may send the pod requests.
fn serves(
    cluster: &ClusterState,
    routes: &Routes,
    workload: &WorkloadState,
    pod: &Pod,
    health: PodHealth,
) -> bool {
    let mut release_services =
        cluster.observed.release_services.iter().filter(|it| is_behind(cluster, workload, it));
    routes.exposed.contains(workload.release)
        && release_services.any(|copy| {
            (pod.in_release_service && (pod.is_ready() || health == PodHealth::Starting))
                || cluster.observed.is_endpoint(&copy.name, pod)
        })
}
