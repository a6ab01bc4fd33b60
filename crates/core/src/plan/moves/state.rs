//! What a worker remembers between plans. Losing it costs time, and never safety.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::drains::Drains;
use super::failures::{Failure, Failures};
use super::handover::Handovers;
use super::stall::Stall;
use super::unanswered::UnansweredWrites;
use super::{ConfigMove, Move};
use crate::bundle::{Need, Shared};
use crate::model::{ObjectId, Routing};
use crate::plan::health::Shortfall;

#[derive(Debug, Default)]
pub struct PlanState {
    /// Of each part of a workload, by its key.
    pub(super) shortfalls: BTreeMap<String, Shortfall>,
    /// The pods whose disruption budgets have just allowed a dry run of their eviction.
    pub(super) evictable: BTreeSet<String>,
    /// Since when no route has named each release Service, by its name.
    pub(super) unrouted_since: BTreeMap<String, Timestamp>,
    pub(super) unconfirmed_since: Option<Timestamp>,
    /// Since when each pod has been behind its Services, by its name.
    pub(super) endpoint_since: BTreeMap<String, Timestamp>,
    /// Since when each pod has had a low deletion cost, by its name.
    pub(super) low_cost_since: BTreeMap<String, Timestamp>,
    pub(super) autoscaling_paused_since: Option<Timestamp>,
    /// When a departing application was first seen without its Services.
    pub(super) unserved_since: Option<Timestamp>,
    /// Writes that succeeded, and that the ledger does not tell of yet.
    pub(super) applied: BTreeMap<ObjectId, Arc<Shared>>,
    pub(super) removed: BTreeSet<ObjectId>,
    /// Those that have succeeded, for the present contender.
    pub(super) dry_runs: Vec<Move>,
    /// Each is a release and one of its hooks.
    pub(super) finished_hooks: BTreeSet<(String, String)>,
    pub(super) deleted_hooks: BTreeSet<String>,
    /// Whichever of `Adopt` and `HandBack` was last made to its end, until the ledger tells of it.
    pub(super) adoption: Option<Move>,
    /// From the Services, and from the release Services that routes send to.
    pub(super) drains: Drains,
    pub(super) release_service_drains: Drains,
    /// What each route's parents were last seen to accept, and when.
    pub(super) accepted: BTreeMap<ObjectId, (Routing, Timestamp)>,
    /// Set by each plan in which a route that is not accepted holds nothing up.
    pub(super) ignores_routes: bool,
    pub(super) unanswered: UnansweredWrites,
    /// The config that was found in the member, and the epoch that it was found under.
    found: (i64, BTreeSet<Need>),
    pub(super) failures: Failures,
    pub(super) stall: Stall,
    pub(super) handovers: Handovers,
    /// By release: since when it has had a trouble that may clear.
    pub(super) troubled_since: BTreeMap<String, Timestamp>,
}

impl PlanState {
    /// Takes note of how a move went.
    pub fn record(&mut self, write: &Move, outcome: Result<(), Failure>, now: Timestamp) {
        // Even a write that seems to have failed may have changed the object.
        if let Move::Apply { id, .. } | Move::Remove(id) = write {
            self.applied.remove(id);
            self.removed.remove(id);
        }
        if let Move::Apply { id, .. } | Move::Remove(id) | Move::Route(id, _) = write {
            self.accepted.remove(id);
        }
        if let Move::Adopt | Move::HandBack = write {
            self.adoption = outcome.is_ok().then(|| write.clone());
        }
        match write {
            Move::EvictPod { pod, dry_run: true } if outcome.is_ok() => {
                _ = self.evictable.insert(pod.clone())
            }
            Move::EvictPod { .. } | Move::DeletePod(_) | Move::WriteLedger(_) => self.evictable.clear(),
            _ => {}
        }
        if let Err(Failure::Other(_)) = outcome {
            self.unanswered.record(write, now);
        }
        self.handovers.record(write, &outcome, now);
        self.failures.record(write, outcome.clone().err(), now);
        match (outcome, write) {
            (Ok(()), Move::Apply { id, object, .. }) => _ = self.applied.insert(id.clone(), object.clone()),
            (Ok(()), Move::DryRun { release, .. }) => {
                self.dry_runs.retain(|it| matches!(it, Move::DryRun { release: own, .. } if own == release));
                self.dry_runs.push(write.clone());
            }
            (Ok(()), Move::Config(ConfigMove::Check(need))) => _ = self.found.1.insert(need.clone()),
            (Ok(()), Move::Remove(id)) => _ = self.removed.insert(id.clone()),
            (Ok(()), Move::Hook { release, hook }) => {
                _ = self.finished_hooks.insert((release.clone(), hook.clone()))
            }
            (Ok(()), Move::Route(id, routing)) => {
                _ = self.accepted.insert(id.clone(), (routing.clone(), now))
            }
            (Ok(()), Move::DeleteHooks { release, .. }) => _ = self.deleted_hooks.insert(release.clone()),
            (Ok(()), Move::WriteLedger(_) | Move::DeleteLedger) => {
                // New weights are not to wait out the pause after the old ones.
                self.failures.forget_routes();
                self.adoption = None;
                self.finished_hooks.clear();
                self.deleted_hooks.clear();
                self.applied.clear();
                self.removed.clear();
            }
            _ => {}
        }
    }

    /// Whether admission changed the last write to this object. The next is then made only after a dry run.
    pub fn was_altered(&self, write: &Move) -> bool {
        self.failures.was_altered(write)
    }

    pub(super) fn found_in(&mut self, epoch: i64) -> &BTreeSet<Need> {
        if self.found.0 != epoch {
            self.found = (epoch, BTreeSet::new());
        }
        &self.found.1
    }
}
