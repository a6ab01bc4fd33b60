//! What a worker remembers between plans. Losing it costs time, and never safety.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::drains::Drains;
use super::unanswered::UnansweredWrites;
use super::{ConfigMove, Move};
use crate::bundle::Need;
use crate::model::{Cause, Clock, ObjectId, Routing};

const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(50);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// Config that pods need is not watched, nor are Jobs, so this is how late a change may be noticed.
const LONGEST_SEARCH_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// A pod can use an old copy for ever, and each look lists the namespace's pods.
const LONGEST_USE_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// About three seconds of retries, which a lost race does not outlast.
const TRIES_BEFORE_REPORTING: u32 = 7;
/// About half a minute, for what only waits on one of the member's own controllers.
const TRIES_BEFORE_REPORTING_A_WAIT: u32 = 20;

#[derive(Debug, Default)]
pub struct PlanState {
    /// When each Deployment, by release and name, was first seen short of healthy pods.
    pub(super) short_since: BTreeMap<(String, String), Timestamp>,
    pub(super) unconfirmed_since: Option<Timestamp>,
    /// When a departing application was first seen without its Services.
    pub(super) unserved_since: Option<Timestamp>,
    /// Writes that succeeded, and that the ledger does not tell of yet.
    pub(super) applied: BTreeMap<ObjectId, String>,
    pub(super) removed: BTreeSet<ObjectId>,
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
    failed_moves: BTreeMap<Subject, FailedMove>,
}

/// Why a move failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The member will not have this object.
    Refused(String),
    /// The member lacks config that pods need.
    Missing(String),
    /// A pod uses the copy that was to go.
    InUse(String),
    /// It has begun, and has yet to end.
    Unfinished(String),
    /// A hook's Job has failed.
    HookFailed(String),
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Ledger,
    Version(String, ObjectId),
    Object(ObjectId),
    Deployment(String, String),
    Selector(String),
    Pod(String),
    Need(Need),
    Hooks(String),
    Adoption,
    Route(ObjectId),
}

#[derive(Debug)]
struct FailedMove {
    failure: Failure,
    since: Timestamp,
    at: Timestamp,
    tries: u32,
}

impl Subject {
    fn of(write: &Move) -> Self {
        match write.clone() {
            Move::WriteLedger(_) | Move::DeleteLedger => Self::Ledger,
            Move::Apply { release, id, .. }
            | Move::Config(ConfigMove::Pin { release, id } | ConfigMove::Follow { release, id, .. }) => {
                Self::Version(release, id)
            }
            Move::Config(ConfigMove::Check(need)) => Self::Need(need),
            Move::Remove(id) | Move::Config(ConfigMove::Unpin(id) | ConfigMove::Unfollow(id)) => {
                Self::Object(id)
            }
            Move::ApplyWorkload { release, workload, .. }
            | Move::RepairWorkload { release, workload }
            | Move::DeleteWorkload { release, workload } => Self::Deployment(release, workload),
            Move::Hook { release, .. } | Move::DeleteHooks { release, .. } => Self::Hooks(release),
            Move::Adopt | Move::HandBack => Self::Adoption,
            Move::Select { service, .. } => Self::Selector(service),
            Move::SetTrafficLabel { pod, .. } | Move::SetReleaseServiceLabel { pod, .. } => Self::Pod(pod),
            Move::ApplyReleaseService { name, release, .. } => {
                Self::Version(release, ObjectId::service(&name))
            }
            Move::Route(id, _) => Self::Route(id),
        }
    }

    fn release(&self) -> Option<&str> {
        match self {
            Self::Version(release, _) | Self::Deployment(release, _) | Self::Hooks(release) => Some(release),
            _ => None,
        }
    }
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
        if let Err(Failure::Other(_)) = outcome {
            self.unanswered.record(write, now);
        }
        let earlier = self.failed_moves.remove(&Subject::of(write));
        match (outcome, write) {
            (Err(failure), _) => {
                // A Job that is run again has its full time.
                let earlier = earlier.filter(|it| {
                    !matches!((&it.failure, &failure), (Failure::HookFailed(_), Failure::Unfinished(_)))
                });
                let (since, tries) = earlier.map_or((now, 1), |it| (it.since, it.tries.saturating_add(1)));
                self.failed_moves.insert(Subject::of(write), FailedMove { failure, since, at: now, tries });
            }
            (Ok(()), Move::Apply { id, digest, .. }) => _ = self.applied.insert(id.clone(), digest.clone()),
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
                self.failed_moves.retain(|subject, _| !matches!(subject, Subject::Route(_)));
                self.adoption = None;
                self.finished_hooks.clear();
                self.deleted_hooks.clear();
                self.applied.clear();
                self.removed.clear();
            }
            (Ok(()), _) => {}
        }
    }

    /// Leaves out the moves that failed too recently, and forgets those that are no longer wanted.
    pub(super) fn withhold_failed(&mut self, moves: &mut Vec<Move>, clock: &Clock) {
        // A ledger write stands in front of the other moves, which are still wanted.
        if !matches!(moves[..], [Move::WriteLedger(_)]) {
            self.failed_moves.retain(|subject, _| moves.iter().any(|write| Subject::of(write) == *subject));
        }
        moves.retain(|write| {
            self.failed_moves.get(&Subject::of(write)).is_none_or(|failed| {
                let longest = match failed.failure {
                    Failure::Missing(_) | Failure::Unfinished(_) | Failure::HookFailed(_) => {
                        LONGEST_SEARCH_PAUSE
                    }
                    Failure::InUse(_) => LONGEST_USE_PAUSE,
                    _ => LONGEST_RETRY,
                };
                let pause = FIRST_RETRY * (1 << (failed.tries - 1).min(16));
                clock.passed(failed.at, pause.min(longest))
            })
        });
    }

    pub(super) fn has_failed(&self, write: &Move) -> bool {
        self.failed_moves.contains_key(&Subject::of(write))
    }

    pub(super) fn was_refused(&self, write: &Move) -> bool {
        self.refusal_of(write).is_some()
    }

    pub(super) fn refusal_of(&self, write: &Move) -> Option<&str> {
        match &self.failed_moves.get(&Subject::of(write))?.failure {
            Failure::Refused(why) => Some(why),
            _ => None,
        }
    }

    /// Why the member will not have one of this release's objects.
    pub(super) fn refusal(&self, release: &str) -> Option<Cause> {
        self.failed_moves.iter().find_map(|(subject, failed)| match &failed.failure {
            Failure::Refused(why) if subject.release() == Some(release) => Some(Cause::new("Refused", why)),
            Failure::HookFailed(why) if subject.release() == Some(release) => {
                Some(Cause::new("HookFailed", why))
            }
            _ => None,
        })
    }

    /// A failure that is no release's fault, and does not pass.
    pub(super) fn lasting_failure(&self) -> Option<String> {
        self.failed_moves.iter().find_map(|(subject, failed)| match &failed.failure {
            _ if self.ignores_routes && matches!(subject, Subject::Route(_)) => None,
            Failure::Refused(why) => subject.release().is_none().then(|| why.clone()),
            Failure::Missing(_) | Failure::InUse(_) | Failure::HookFailed(_) => None,
            Failure::Unfinished(_) if subject.release().is_some() => None,
            Failure::Unfinished(what) => {
                (failed.tries >= TRIES_BEFORE_REPORTING_A_WAIT).then(|| what.clone())
            }
            Failure::Other(why) => (failed.tries >= TRIES_BEFORE_REPORTING).then(|| why.clone()),
        })
    }

    /// The config that the member lacks.
    pub(super) fn absences(&self) -> impl Iterator<Item = String> {
        let absences = self.failed_moves.values().filter_map(|failed| match &failed.failure {
            Failure::Missing(what) => Some(what.clone()),
            _ => None,
        });
        absences.collect::<BTreeSet<_>>().into_iter()
    }

    /// Config or a hook that the contender has waited too long for.
    pub(super) fn overdue(&self, deadline: SignedDuration, clock: &Clock) -> Option<Cause> {
        self.failed_moves.iter().find_map(|(subject, failed)| match &failed.failure {
            Failure::Unfinished(what)
                if subject.release().is_some() && clock.passed(failed.since, deadline) =>
            {
                Some(Cause::new("HookOverdue", what))
            }
            Failure::Missing(what) if clock.passed(failed.since, deadline) => {
                Some(Cause::new("MissingConfig", what))
            }
            _ => None,
        })
    }

    pub(super) fn unaccepted_route(
        &self,
        deadline: SignedDuration,
        clock: &Clock,
    ) -> Option<(&ObjectId, &str)> {
        self.failed_moves.iter().find_map(|(subject, failed)| match (subject, &failed.failure) {
            (Subject::Route(id), Failure::Refused(why)) => Some((id, why.as_str())),
            (Subject::Route(id), Failure::Unfinished(why)) if clock.passed(failed.since, deadline) => {
                Some((id, why.as_str()))
            }
            _ => None,
        })
    }

    /// Why a pinned copy has not been removed.
    pub(super) fn why_still_in_use(&self) -> Option<String> {
        self.failed_moves.values().find_map(|failed| match &failed.failure {
            Failure::InUse(why) => Some(why.clone()),
            _ => None,
        })
    }

    pub(super) fn found_in(&mut self, epoch: i64) -> &BTreeSet<Need> {
        if self.found.0 != epoch {
            self.found = (epoch, BTreeSet::new());
        }
        &self.found.1
    }
}
