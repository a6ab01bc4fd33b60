//! Objects that pass from one application to another, by `baton.dev/hand-to`.
//!
//! Say `shop` annotates its Service with `hand-to: store`, and `store` ships a Service of that name. Each of the two
//! plans as if its bundles lacked the Service for as long as the other has it. `store` takes it when its release is
//! at full size and is to have all the traffic. The Service then selects the pods of both, and after the overlap
//! only those of `store`. If `store` goes back to a state without the Service, it gives that back before it shrinks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Artifacts, Failure, Move, Plan};
use crate::model::{Handover, HandoverState, Hold, Intent, Ledger, ObjectId, Observed, Report, Stage};

/// What moves have found out, until the ledger tells of it.
#[derive(Debug, Default)]
pub struct Handovers {
    /// The other application, and whether it offers the object. None once that no longer has any part in it.
    found: BTreeMap<ObjectId, Option<(String, bool)>>,
    /// When a Service was last given back.
    given_back_at: Option<Timestamp>,
    /// Since when each overlapping Service has had this application's pods as endpoints.
    overlapping_since: BTreeMap<String, Timestamp>,
}

impl Handovers {
    pub fn record(&mut self, write: &Move, outcome: &Result<(), Failure>, now: Timestamp) {
        match (write, outcome) {
            (
                Move::Apply { id, .. }
                | Move::DryRun { id, .. }
                | Move::Route(id, _)
                | Move::GiveBack { id, .. },
                Err(Failure::Foreign { application, is_offered }),
            ) => {
                self.found.insert(id.clone(), Some((application.clone(), *is_offered)));
                if matches!(write, Move::GiveBack { .. }) && id.is_service() {
                    self.given_back_at = Some(now);
                }
            }
            (Move::GiveBack { id, .. }, Ok(())) => _ = self.found.insert(id.clone(), None),
            (Move::WriteLedger(_) | Move::DeleteLedger, Ok(())) => self.found.clear(),
            _ => {}
        }
    }
}

/// Whether the other application has it. A later release asks again, since it may have come back.
fn is_foreign(handover: &Handover, intent: &Intent, observed: &Observed) -> bool {
    let is_back = handover.id.is_service() && observed.service(&handover.id.name).is_some();
    match handover.state {
        HandoverState::Offered => true,
        HandoverState::Taken => false,
        HandoverState::Given { latest } => latest == intent.latest && !is_back,
    }
}

/// The bundles without the objects that another application has. None if there are no such objects.
pub fn own_artifacts(intent: &Intent, observed: &Observed, artifacts: &Artifacts) -> Option<Artifacts> {
    let foreign = observed.ledger.as_ref()?.handovers.iter().filter(|it| is_foreign(it, intent, observed));
    let foreign = Some(BTreeSet::from_iter(foreign.map(|it| &it.id))).filter(|it| !it.is_empty())?;
    let bundles = artifacts.bundles.iter().map(|(release, bundle)| {
        let mut bundle = (**bundle).clone();
        bundle.shared.retain(|it| !foreign.contains(&it.id));
        (release.clone(), Arc::new(bundle))
    });
    Some(Artifacts { bundles: bundles.collect(), live_sources: artifacts.live_sources.clone() })
}

/// The side that is to have the traffic, if it has this object. `whole` are the bundles as the hub has them.
fn holder(cluster: &ClusterState, whole: &Artifacts, id: &ObjectId) -> Option<Role> {
    let intent = cluster.intent;
    let is_whole =
        intent.contender_has_all_traffic && intent.contender.as_ref().is_some_and(|it| it.percent == 100);
    let role = if is_whole { Role::Contender } else { Role::Incumbent };
    let side = cluster.side(role).filter(|side| side.install)?;
    // Without the bundle, nothing is to be given up.
    whole.bundles.get(&side.release.label).is_none_or(|it| it.object(id).is_some()).then_some(role)
}

/// What has to come before any other move: a change of the ledger, or the return of an object.
pub fn before(cluster: &ClusterState, whole: &Artifacts, state: &Handovers) -> Option<Plan> {
    let (intent, ledger) = (cluster.intent, cluster.ledger()?);
    let only = |moves, what: String| {
        Some(Plan { moves, report: Report { holds: vec![Hold::Handover { what }], ..Report::default() } })
    };
    let handovers = next(cluster, whole, state, ledger);
    if handovers != ledger.handovers || !state.found.is_empty() {
        let ledger = Ledger { epoch: intent.epoch, handovers, ..ledger.clone() };
        return only(vec![Move::WriteLedger(ledger.into())], "handing over".into());
    }
    let unheld = handovers
        .iter()
        .filter(|it| it.state == HandoverState::Taken && holder(cluster, whole, &it.id).is_none());
    if let unheld @ [first, ..] = &Vec::from_iter(unheld)[..] {
        let moves = unheld.iter().map(|it| Move::GiveBack { id: it.id.clone(), forced: intent.forced });
        return only(moves.collect(), format!("giving {} back to {}", first.id, first.application));
    }
    let wait = intent.settings.overlap.saturating_add(intent.settings.drain);
    state.given_back_at.filter(|since| !cluster.clock.passed(*since, wait))?;
    Some(Plan { moves: Vec::new(), report: Report { holds: vec![Hold::Draining], ..Report::default() } })
}

/// What the ledger is to say.
fn next(cluster: &ClusterState, whole: &Artifacts, state: &Handovers, ledger: &Ledger) -> Vec<Handover> {
    let mut all = ledger.handovers.clone();
    all.retain(|it| !state.found.contains_key(&it.id));
    all.extend(state.found.iter().filter_map(|(id, found)| {
        let (application, is_offered) = found.clone()?;
        let state = if is_offered {
            HandoverState::Offered
        } else {
            HandoverState::Given { latest: cluster.intent.latest }
        };
        Some(Handover { id: id.clone(), application, state })
    }));
    let is_back = |it: &&Handover| {
        matches!(it.state, HandoverState::Given { .. })
            && it.id.is_service()
            && cluster.observed.service(&it.id.name).is_some()
    };
    // Only Services are watched, and an application gives everything back together.
    let returners = Vec::from_iter(ledger.handovers.iter().filter(is_back).map(|it| &it.application));
    all.retain(|it| {
        let is_listed =
            ledger.entry(&it.id).is_some() || whole.bundles.values().any(|own| own.object(&it.id).is_some());
        is_listed
            && !(matches!(it.state, HandoverState::Given { .. }) && returners.contains(&&it.application))
    });
    for it in all.iter_mut().filter(|it| it.state == HandoverState::Offered) {
        let is_ready = |role| {
            cluster.has(role)
                && cluster.side(role).is_some_and(|side| side.percent == 100)
                && cluster.all_of(role).all(|part| part.is_satisfied(cluster.intent.settings))
        };
        if holder(cluster, whole, &it.id).is_some_and(is_ready) {
            it.state = HandoverState::Taken;
        }
    }
    all.sort_by(|one, other| one.id.cmp(&other.id));
    all
}

/// Keeps the other application's pods behind a Service for the overlap, and says what that application has.
pub fn after(plan: &mut Plan, cluster: &ClusterState, whole: &Artifacts, state: &mut Handovers) {
    let (intent, observed) = (cluster.intent, cluster.observed);
    let earlier = std::mem::take(&mut state.overlapping_since);
    for service in observed.services.iter().filter(|it| it.is_overlapping && intent.stage != Stage::Leaving) {
        let name = &service.name;
        let behind = cluster.workloads.iter().filter(|it| it.services.contains(name)).flat_map(|it| &it.pods);
        let mut ready = behind.filter(|(pod, _)| pod.on && pod.is_ready()).peekable();
        let since = (ready.peek().is_some() && ready.all(|(pod, _)| observed.is_endpoint(name, pod)))
            .then(|| earlier.get(name).copied().unwrap_or(cluster.clock.now()));
        state.overlapping_since.extend(since.map(|since| (name.clone(), since)));
        if !since.is_some_and(|since| cluster.clock.passed(since, intent.settings.overlap)) {
            plan.moves.retain(|write| match write {
                Move::Select { service, .. } => service != name,
                Move::Apply { id, .. } => !id.is_service() || id.name != *name,
                _ => true,
            });
        }
        plan.report.holds.push(Hold::Handover { what: format!("taking over Service {name}") });
    }
    for it in
        cluster.ledger().iter().flat_map(|it| &it.handovers).filter(|it| is_foreign(it, intent, observed))
    {
        let Handover { id, application, .. } = it;
        let is_wanted = intent.sides().any(|side| {
            side.install && whole.bundles.get(&side.release.label).is_some_and(|own| own.object(id).is_some())
        });
        plan.report.notes.extend(is_wanted.then(|| match it.state {
            HandoverState::Offered => {
                format!("{id} stays with the application {application} until this one is at full size and has all the traffic.")
            }
            _ => format!("{id} has been handed to the application {application}, so it is left out."),
        }));
        if it.state == HandoverState::Offered && holder(cluster, whole, id) == Some(Role::Contender) {
            plan.report.installed = false;
        }
    }
}
