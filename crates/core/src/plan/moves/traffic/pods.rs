//! The `Pods` traffic provider: selectors and pod labels, each change confirmed before the next.
//!
//! Traffic passes from one release to another through a split, so that pods are only ever added
//! or only ever taken away.

use jiff::Timestamp;

use super::choice::PodChoice;
use super::{Provider, Traffic, choice, deletion_cost, headless};
use crate::model::{Hold, Selects};
use crate::plan::health::PodHealth;
use crate::plan::moves::changes::Changes;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::workload::Role;
use crate::plan::moves::{Move, PlanState, WATCH_TIMEOUT, selectors};

pub struct Pods;

impl Provider for Pods {
    fn route<'a>(
        &self,
        cluster: &ClusterState<'a>,
        desired: &DesiredState,
        changes: &Changes,
        state: &mut PlanState,
    ) -> Traffic<'a> {
        route(cluster, desired, changes, state)
    }
}

enum Next<'a> {
    Make(Vec<Move>),
    Confirm(&'a str),
    Overlap,
}

fn route<'a>(
    cluster: &ClusterState<'a>,
    desired: &DesiredState,
    changes: &Changes,
    state: &mut PlanState,
) -> Traffic<'a> {
    let since = state.unconfirmed_since.take().unwrap_or(cluster.clock.now());
    note_endpoints(cluster, state);
    deletion_cost::note(cluster, state);
    let repairs = repairs(cluster, desired);
    let next = match repairs.is_empty() {
        false => Err(Next::Make(repairs)),
        true if desired.may_move => advance(cluster, desired, changes, since, state),
        true => admit_peers(cluster, desired).and_then(|()| hold(cluster, desired, since, state)),
    };
    let done = next.is_ok() && !changes.lacks_a_service();
    let nothing_to_move =
        desired.contender_weight == 0 && (desired.old_pods_stay || desired.incumbent_weight == 0);
    let mut traffic = Traffic {
        moved: done && desired.may_move,
        routed: done && (desired.may_move || nothing_to_move),
        ..Traffic::default()
    };
    if next.is_ok() {
        traffic.moves = stale_labels(cluster);
    }
    match next.and_then(|()| confirm_uncontested(cluster)) {
        Ok(()) => {}
        Err(Next::Make(moves)) => traffic.moves = moves,
        Err(Next::Overlap) => traffic.hold = Some(Hold::Overlapping),
        Err(Next::Confirm(service)) => {
            traffic.routed = false;
            state.unconfirmed_since = Some(since);
            let overdue = cluster.clock.passed(since, cluster.intent.settings.deadline);
            traffic.hold = Some(Hold::Unconfirmed { service: service.into(), overdue });
        }
    }
    traffic
}

/// Edited selectors are put back, and a Service with one release behind it selects that release.
fn repairs(cluster: &ClusterState, desired: &DesiredState) -> Vec<Move> {
    let repairs = cluster.observed.services.iter().filter_map(|service| {
        let current = service.selects.as_ref()?;
        let selects = match Vec::from_iter(cluster.releases_behind(&service.name))[..] {
            [only] => selectors::of_release(cluster, &service.name, only),
            [_, _, ..] if cluster.is_only_for_peers(&service.name) => {
                headless::peers(cluster, desired, &service.name)
            }
            _ => current.clone(),
        };
        (!service.intact || selects != *current)
            .then(|| Move::Select { service: service.name.clone(), selects })
    });
    repairs.collect()
}

/// Under a narrow selector a label has no effect, so this is the time to clear it for the next split.
fn stale_labels(cluster: &ClusterState) -> Vec<Move> {
    let selects =
        |service: &String| cluster.observed.service(service).and_then(|service| service.selects.as_ref());
    let narrowly_selected = cluster.deployments().filter(|workload| {
        !workload.is_shrinking()
            && workload.services.iter().all(|service| {
                selects(service).is_some_and(|it| workload.is_chosen_by(it) || *it == Selects::All)
            })
    });
    let stale = narrowly_selected
        .flat_map(|workload| &workload.pods)
        .filter(|(pod, _)| !pod.on && !cluster.intent.canary_pods.contains(&pod.name));
    stale.map(|(pod, _)| Move::SetTrafficLabel { pod: pod.name.clone(), on: true }).collect()
}

fn advance<'a>(
    cluster: &ClusterState<'a>,
    desired: &DesiredState,
    changes: &Changes,
    since: Timestamp,
    state: &PlanState,
) -> Result<(), Next<'a>> {
    let goal = |service: &str| desired.selector(cluster, service);
    let choices = choice::at_goal(cluster, desired);
    let select =
        |service: &str, selects: &Selects| Move::Select { service: service.into(), selects: selects.clone() };
    let away = || cluster.contested.iter().filter(|(service, selects)| ***selects != goal(service));
    let by_label = |choice: &&PodChoice| {
        cluster
            .contested_services(choice.workload)
            .any(|(service, selects)| *selects == Selects::Split || *selects != goal(service))
    };
    let labelled = || choices.iter().filter(by_label);

    // The EndpointSlices could otherwise confirm an addition with a state from before the last removal.
    confirm_removals(cluster)?;

    // Labels first, so that widening adds the chosen pods and changes nothing else.
    let is_narrowly_selected = |choice: &PodChoice| {
        cluster.contested_services(choice.workload).any(|(_, selects)| choice.workload.is_chosen_by(selects))
    };
    make(labelled().filter_map(|choice| match choice.pod.on {
        false if choice.on || is_narrowly_selected(choice) => Some(set_label(choice, true)),
        true if !choice.on && !cluster.is_selected(choice.workload, choice.pod) => {
            Some(set_label(choice, false))
        }
        _ => None,
    }))?;
    make(away().filter(|(_, selects)| ***selects != Selects::Split).map(|(service, _)| {
        // Where no one Service can reach both releases, ports and selector change in one write.
        changes
            .conflicting_change(service, &goal(service))
            .unwrap_or_else(|| select(service, &Selects::Split))
    }))?;
    confirm_additions(cluster, &choices)?;
    confirm_before_removal(cluster, &choices, since)?;
    overlap(cluster, &choices, state)?;

    make(cluster.contested.iter().filter_map(|(service, selects)| {
        let goal = goal(service);
        changes
            .breaking_change(service, &goal)
            .or_else(|| (**selects != goal).then(|| select(service, &goal)))
    }))?;
    let leaving = Vec::from_iter(labelled().filter(|choice| choice.pod.on && !choice.on));
    make(deletion_cost::turn_off(cluster, &leaving, state))
}

fn note_endpoints(cluster: &ClusterState, state: &mut PlanState) {
    let earlier = std::mem::take(&mut state.endpoint_since);
    for workload in cluster.workloads.iter().filter(|_| !cluster.intent.settings.overlap.is_zero()) {
        let is_listed =
            |pod| workload.services.iter().all(|service| cluster.observed.is_endpoint(service, pod));
        for (pod, _) in workload.pods.iter().filter(|(pod, _)| is_listed(pod)) {
            let since = earlier.get(&pod.name).copied().unwrap_or(cluster.clock.now());
            state.endpoint_since.insert(pod.name.clone(), since);
        }
    }
}

/// Keeps the pods that are to leave until those that stay have been endpoints for the overlap.
fn overlap<'a>(
    cluster: &ClusterState<'a>,
    choices: &[PodChoice<'_, 'a>],
    state: &PlanState,
) -> Result<(), Next<'a>> {
    let leaves =
        |it: &PodChoice<'_, 'a>| !it.on && it.pod.is_ready() && cluster.is_selected(it.workload, it.pod);
    let newest =
        choices.iter().filter(|it| it.on).filter_map(|it| state.endpoint_since.get(&it.pod.name)).max();
    let is_over = |since: &Timestamp| cluster.clock.passed(*since, cluster.intent.settings.overlap);
    if !choices.iter().any(leaves) || newest.is_none_or(is_over) { Ok(()) } else { Err(Next::Overlap) }
}

/// Splits a headless Service before the new pods are ready, since they may not become so outside it.
fn admit_peers<'a>(cluster: &ClusterState<'a>, desired: &DesiredState) -> Result<(), Next<'a>> {
    let choices = choice::while_held(cluster, desired);
    let awaited = choices.iter().filter_map(|it| headless::awaited_by(cluster, desired, it.workload, it.pod));
    let mut narrow = awaited.filter(|service| *cluster.contested[service] != Selects::Split);
    let Some(service) = narrow.next().filter(|_| DesiredState::with_other_ports(cluster).is_none()) else {
        return Ok(());
    };
    confirm_removals(cluster)?;
    make(choices.iter().filter(|it| it.workload.services.contains(service)).filter_map(|it| {
        let on = cluster.is_selected(it.workload, it.pod) || (it.on && desired.weight(it.workload.role) > 0);
        (on != it.pod.on).then(|| set_label(it, on))
    }))?;
    Err(Next::Make(vec![Move::Select { service: service.into(), selects: Selects::Split }]))
}

fn hold<'a>(
    cluster: &ClusterState<'a>,
    desired: &DesiredState,
    since: Timestamp,
    state: &PlanState,
) -> Result<(), Next<'a>> {
    let mut choices = choice::while_held(cluster, desired);
    choices.retain(|choice| {
        cluster.contested_services(choice.workload).any(|(_, selects)| *selects == Selects::Split)
    });
    let label_changes =
        |on: bool| choices.iter().filter(move |choice| choice.on == on && choice.pod.on != on);

    let never_to_serve = !cluster.intent.contender_had_traffic && desired.weight(Role::Contender) == 0;
    make(
        label_changes(false)
            .filter(|choice| never_to_serve || !choice.pod.is_ready())
            .map(|choice| set_label(choice, false)),
    )?;
    confirm_removals(cluster)?;
    make(label_changes(true).map(|choice| set_label(choice, true)))?;
    if label_changes(false).next().is_some() {
        confirm_additions(cluster, &choices)?;
        confirm_before_removal(cluster, &choices, since)?;
    }
    make(deletion_cost::turn_off(cluster, &Vec::from_iter(label_changes(false)), state))
}

fn set_label(choice: &PodChoice, on: bool) -> Move {
    Move::SetTrafficLabel { pod: choice.pod.name.clone(), on }
}

fn make<'a>(moves: impl IntoIterator<Item = Move>) -> Result<(), Next<'a>> {
    let moves = Vec::from_iter(moves);
    if moves.is_empty() { Ok(()) } else { Err(Next::Make(moves)) }
}

fn confirm_removals<'a>(cluster: &ClusterState<'a>) -> Result<(), Next<'a>> {
    let lagging =
        cluster.contested.iter().find(|(service, selects)| cluster.has_stale_endpoints(service, selects));
    lagging.map_or(Ok(()), |(service, _)| Err(Next::Confirm(service)))
}

/// A Service with one release behind it holds up no move, but a step waits until it really serves.
fn confirm_uncontested<'a>(cluster: &ClusterState<'a>) -> Result<(), Next<'a>> {
    let lagging = cluster.observed.services.iter().find(|service| {
        let behind = cluster.workloads.iter().filter(|workload| workload.services.contains(&service.name));
        !cluster.contested.contains_key(service.name.as_str())
            && behind.flat_map(|workload| &workload.pods).any(|(pod, health)| {
                *health == PodHealth::Healthy
                    && pod.is_ready()
                    && service.selects.as_ref().is_some_and(|selects| selects.covers(pod))
                    && !cluster.observed.is_endpoint(&service.name, pod)
            })
    });
    lagging.map_or(Ok(()), |service| Err(Next::Confirm(&service.name)))
}

fn confirm_additions<'a>(cluster: &ClusterState<'a>, choices: &[PodChoice<'_, 'a>]) -> Result<(), Next<'a>> {
    let lagging = choices.iter().filter(|choice| choice.on).find_map(|choice| unlisted(cluster, choice));
    lagging.map_or(Ok(()), |service| Err(Next::Confirm(service)))
}

/// A pod's removal can be confirmed only once its addition has shown. A pod that never shows must
/// not hold up an abort, so this wait has an end.
fn confirm_before_removal<'a>(
    cluster: &ClusterState<'a>,
    choices: &[PodChoice<'_, 'a>],
    since: Timestamp,
) -> Result<(), Next<'a>> {
    let lagging = choices.iter().filter(|choice| !choice.on).find_map(|choice| unlisted(cluster, choice));
    let lagging = lagging.filter(|_| !cluster.clock.passed(since, WATCH_TIMEOUT));
    lagging.map_or(Ok(()), |service| Err(Next::Confirm(service)))
}

/// A Service that selects this healthy pod, and does not list it yet.
fn unlisted<'a>(cluster: &ClusterState<'a>, choice: &PodChoice<'_, 'a>) -> Option<&'a str> {
    let mut selecting = cluster
        .contested_services(choice.workload)
        .filter(|(_, selects)| choice.healthy && selects.covers(choice.pod));
    selecting
        .find(|(service, _)| !cluster.observed.is_endpoint(service, choice.pod))
        .map(|(service, _)| service)
}
