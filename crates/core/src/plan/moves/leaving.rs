//! Removing an application from a cluster: Services, a drain, Deployments, the rest, config, the ledger.

use std::collections::BTreeSet;

use super::cluster::ClusterState;
use super::objects::is_never_deleted;
use super::{Move, Plan, PlanState, WATCH_TIMEOUT, config, hooks};
use crate::model::{Hold, Ledger, ObjectId, Report, WorkloadRef};

pub fn plan(cluster: &ClusterState, state: &mut PlanState) -> Plan {
    let (intent, observed) = (cluster.intent, cluster.observed);
    let mut plan = Plan { moves: Vec::new(), report: Report::default() };
    let listed = observed.ledger.iter().flat_map(|ledger| &ledger.objects).map(|entry| &entry.id);
    let rest = Vec::from_iter(listed.filter(|id| !is_never_deleted(id) && !state.removed.contains(id)));

    if !observed.services.is_empty() || !observed.release_services.is_empty() {
        state.unserved_since = None;
        let names = observed
            .services
            .iter()
            .map(|it| &it.name)
            .chain(observed.release_services.iter().map(|it| &it.name));
        plan.moves = names.map(|name| Move::Remove(ObjectId::service(name))).collect();
    } else if !observed.workloads.is_empty() {
        let since = *state.unserved_since.get_or_insert(cluster.clock.now());
        if cluster.clock.passed(since, intent.settings.drain) {
            let undeploy = observed
                .workloads
                .iter()
                .map(|it| Move::DeleteWorkload(WorkloadRef::own(it.kind, &it.name, &it.release)));
            plan.moves = undeploy.collect();
        } else {
            plan.report.holds.push(Hold::Draining);
        }
    } else if !rest.is_empty() && has_pods(cluster, state) {
        plan.report.holds.push(Hold::Stopping);
    } else if !rest.is_empty() || !hooks::unused(cluster, state).is_empty() {
        plan.moves =
            rest.into_iter().cloned().map(Move::Remove).chain(hooks::unused(cluster, state)).collect();
    } else if !(observed.pinned.is_empty() && observed.live.is_empty()) {
        plan.moves = config::all_but(cluster, &BTreeSet::new());
        plan.report.holds.extend(state.failures.why_still_in_use().map(|why| Hold::InUse { why }));
    } else if observed.ledger.is_some() {
        plan.moves = vec![Move::DeleteLedger];
    } else {
        state.unserved_since = None;
        plan.report = Report { installed: true, sized: true, routed: true, ..Report::default() };
    }

    // A departure can be called off, and then nothing may be taken for installed.
    if let Some(old) = observed.ledger.as_deref() {
        let mut pauses = old.pauses.clone();
        pauses.extend(state.failures.pauses().map(|(name, pause)| (name.to_owned(), pause.clone())));
        let mut ledger = Ledger {
            epoch: intent.epoch,
            pauses,
            settled: None,
            sizes: None,
            autoscalers: None,
            ..old.clone()
        };
        ledger.objects.iter_mut().for_each(|entry| entry.base = entry.base.take().or(entry.digest.take()));
        if ledger != *old {
            plan.moves = vec![Move::WriteLedger(ledger.into())];
        }
    }
    plan
}

/// The garbage collector takes a moment to delete the pods of a Deployment that is gone.
fn has_pods(cluster: &ClusterState, state: &mut PlanState) -> bool {
    let (observed, since) = (cluster.observed, *state.unserved_since.get_or_insert(cluster.clock.now()));
    observed.stopping_pods.iter().any(|pod| cluster.stopping(&pod.release).next().is_some())
        || (!observed.pods.is_empty()
            && !cluster.clock.passed(since, cluster.intent.settings.drain.saturating_add(WATCH_TIMEOUT)))
}
