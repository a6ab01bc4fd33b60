//! The ordinary plan: joins what config, objects, traffic and capacity each want, in a safe order.

use super::cluster::ClusterState;
use super::desired::DesiredState;
use super::objects::Changes;
use super::{Move, Plan, PlanState, capacity, config, hooks, objects, reporting, scaling, stages, traffic};
use crate::bundle::is_route;
use crate::model::{Hold, Report};
use crate::plan::health::PodHealth;

pub fn plan(cluster: &mut ClusterState, state: &mut PlanState) -> Plan {
    let desired = DesiredState::compute(cluster, state);
    let cluster = &*cluster;
    // One that is starting may be ready already, with the news on its way.
    state.drains.note(cluster, |workload, pod, health| {
        cluster.serves(workload, pod) || (health == PodHealth::Starting && cluster.is_selected(workload, pod))
    });

    let changes = Changes::find(cluster, &desired, state);
    let mut traffic = traffic::provider(cluster).route(cluster, &desired, &changes, state);
    let mut applies =
        changes.due(cluster, &desired, |id| traffic.moved || (traffic.routes_may_change && is_route(id)));
    let mut hooks = hooks::due(cluster, state);
    let config = config::provide(cluster, &mut applies, &hooks.before_pods, state);
    // An apply carries the selector that was seen, and could undo the new one.
    let is_reselected = |name: &str| {
        traffic.moves.iter().any(|it| matches!(it, Move::Select { service, .. } if service == name))
    };
    applies.retain(|it| !matches!(it, Move::Apply { id, .. } if id.is_service() && is_reselected(&id.name)));
    // A route that is being written or removed is confirmed afterwards.
    traffic.moves.retain(|write| !matches!(write, Move::Route(id, _) if applies.iter().any(|it| matches!(it, Move::Apply { id: other, .. } if other == id))));
    let previews = traffic::release_services::previews(cluster);
    let capacity = capacity::resize(cluster, &desired, &traffic, &applies, &config, state);
    let mut removals = objects::unused(cluster, state);
    let objects_settled = changes.is_empty() && removals.is_empty();
    let waived =
        cluster.intent.forced && removals.is_empty() && changes.are_all_refusals_of_incumbent(cluster, state);
    // A shared workload that is still at an old version may refer to old config.
    if objects_settled {
        removals = config::unused(cluster);
    }

    removals.extend(hooks::unused(cluster, state));

    let notes = reporting::unseen_traffic(cluster, &desired);
    let mut holds = Vec::from_iter(hooks.hold.into_iter().chain(desired.holds));
    // Its Job may need any of the release's accounts and config.
    hooks.moves.retain(|_| applies.is_empty() && config.installed);
    holds.extend(traffic.hold);
    holds.extend(capacity.draining.then_some(Hold::Draining));
    let mut report = Report {
        installed: (objects_settled || waived)
            && config.installed
            && capacity.installed
            && previews.is_empty(),
        sized: capacity.sized && !desired.interim,
        routed: traffic.routed && !desired.interim,
        holds,
        withheld: config.withheld.clone(),
        notes: [config.notes.clone(), scaling::notes(cluster), notes].concat(),
        ..Report::default()
    };

    let mut moves =
        [config.moves, applies, traffic.moves, previews, capacity.moves, removals, hooks.moves].concat();
    let settled = desired.sole_server.filter(|_| traffic.moved);
    if let Some(ledger) = objects::ledger_before(&moves, cluster, settled, &traffic.routes, state) {
        moves = vec![Move::WriteLedger(ledger)];
        report.installed = false;
    }
    stages::defer(&mut moves, cluster, state);
    Plan { moves, report }
}
