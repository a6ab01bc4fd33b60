//! The ordinary plan: joins what config, objects, traffic and capacity each want, in a safe order.

use super::changes::{self, Changes};
use super::cluster::ClusterState;
use super::desired::DesiredState;
use super::scaling::sides;
use super::{Move, Plan, PlanState, config, hooks, objects, scaling, selectors, stages, traffic, ways};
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
    let updates = selectors::updates(cluster);
    // A Service may be about to get pods that are kept.
    traffic.moved &= !updates.has_unlabelled_pods();
    let mut applies =
        changes.due(cluster, &desired, |id| traffic.moved || (traffic.routes_may_change && is_route(id)));
    if applies.is_empty() {
        applies = changes::dry_runs(cluster, state);
    }
    let is_tried = !matches!(applies.first(), Some(Move::DryRun { .. }));
    let mut hooks = hooks::due(cluster, state);
    let config = config::provide(cluster, &mut applies, &hooks.before_pods, state);
    // An apply carries the selector that was seen, and could undo the new one.
    let is_reselected = |name: &str| {
        traffic.moves.iter().any(|it| match it {
            Move::Select { service, .. } => service == name,
            other => matches!(other, Move::Apply { id, .. } if id.name == name),
        })
    };
    applies.retain(|it| !matches!(it, Move::Apply { id, .. } if id.is_service() && is_reselected(&id.name)));
    // A route that is being written or removed is confirmed afterwards.
    traffic.moves.retain(|write| !matches!(write, Move::Route(id, _) if applies.iter().any(|it| matches!(it, Move::Apply { id: other, .. } if other == id))));
    let previews = traffic::release_services::previews(cluster);
    let capacity = ways::next(ways::Context {
        cluster,
        desired: &desired,
        traffic: &traffic,
        applies: &applies,
        config: &config,
        state,
    });
    let mut removals = objects::unused(cluster, state);
    let objects_settled = is_tried && changes.is_empty() && removals.is_empty();
    let waived = cluster.intent.forced
        && is_tried
        && removals.is_empty()
        && changes.are_all_refusals_of_incumbent(cluster, state);
    // A shared workload that is still at an old version may refer to old config.
    if objects_settled {
        removals = config::unused(cluster);
    }

    removals.extend(hooks::unused(cluster, state));

    let progress = sides::Progress { has_moved: traffic.moved, is_sized: capacity.sized };
    let (autoscalers, pause) = sides::next(cluster, &desired, progress, state);
    let notes = [
        config.notes.clone(),
        scaling::notes(cluster),
        Vec::from_iter(pause),
        changes::notes(cluster, state),
        traffic::notes(cluster, &desired),
        ways::notes(cluster),
    ];
    let mut holds = Vec::from_iter(hooks.hold.into_iter().chain(desired.holds));
    // Its Job may need any of the release's accounts and config.
    hooks.moves.retain(|_| applies.is_empty() && config.installed);
    holds.extend(traffic.hold);
    holds.extend(capacity.holds);
    holds.extend(awaits_stopping_pods(cluster, &changes).then_some(Hold::Stopping));
    let mut report = Report {
        installed: (objects_settled || waived)
            && config.installed
            && capacity.installed
            && previews.is_empty()
            && updates.is_empty(),
        sized: capacity.sized && !desired.interim,
        routed: traffic.routed && !desired.interim,
        holds,
        withheld: config.withheld.clone(),
        notes: notes.concat(),
        ..Report::default()
    };

    let mut moves =
        [config.moves, applies, traffic.moves, previews, capacity.moves, removals, hooks.moves].concat();
    moves.retain(|write| !updates.is_too_soon_for(write, cluster));
    moves.extend(updates.moves(traffic.routed));
    let settled = desired.sole_server.filter(|_| traffic.moved);
    let found = objects::Findings {
        settled,
        routes: &traffic.routes,
        autoscalers,
        canary_pods: ways::canary_pods(cluster),
    };
    if let Some(ledger) = objects::ledger_before(&moves, cluster, found, state) {
        moves = vec![Move::WriteLedger(ledger.into())];
        report.installed = false;
    }
    stages::defer(&mut moves, cluster, state);
    Plan { moves, report }
}

/// A step waits for what comes after the last pod of a release, unless that pod may outlast the deadline.
fn awaits_stopping_pods(cluster: &ClusterState, changes: &Changes) -> bool {
    cluster.workloads.iter().map(|workload| workload.release).any(|release| {
        cluster.stopping(release).any(|it| it.grace < cluster.intent.settings.deadline)
            && !cluster
                .workloads
                .iter()
                .any(|it| it.release == release && it.way != baton_api::Way::Kept && it.is_in_use())
            && (changes.awaits_pods || objects::is_kept_for(cluster, release))
    })
}
