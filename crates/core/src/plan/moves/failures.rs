//! The moves that have failed: when each is tried again, and what is reported of it.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Labels;
use jiff::{SignedDuration, Timestamp};

use super::{ConfigMove, Move};
use crate::bundle::Need;
use crate::model::{Cause, Clock, ObjectId, WorkloadRef};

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
pub struct Failures {
    moves: BTreeMap<Subject, FailedMove>,
    /// Outlasts the failed move, which is forgotten while its surplus pods drain.
    altered: BTreeSet<Subject>,
}

/// Why a move failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The member will not have this object.
    Refused(String),
    /// The member took the write, and changed a field of it that the rollout depends on.
    Altered(String),
    /// The member lacks config that pods need.
    Missing(String),
    /// A pod uses the copy that was to go.
    InUse(String),
    /// The ScaledObject that was to go has these annotations, by which a person has paused it.
    Paused(Labels),
    /// It has begun, and has yet to end.
    Unfinished(String),
    /// A hook's Job has failed.
    HookFailed(String),
    /// This other application has the object, and `baton.dev/hand-to` is the reason. It is no failure of a rollout.
    Foreign {
        application: String,
        is_offered: bool,
    },
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Ledger,
    Version(String, ObjectId),
    Object(ObjectId),
    Workload(WorkloadRef),
    Template(ObjectId),
    Selector(String),
    Pod(String),
    Need(Need),
    Hooks(String),
    Adoption,
    Route(ObjectId),
}

#[derive(Debug)]
struct FailedMove {
    write: Move,
    failure: Failure,
    since: Timestamp,
    at: Timestamp,
    tries: u32,
}

impl FailedMove {
    /// That 1 replica was raised to 2 says nothing of a write of 4.
    fn is_of(&self, subject: &Subject, write: &Move) -> bool {
        match self.failure {
            Failure::Altered(_) => self.write == *write,
            _ => Subject::of(write) == *subject,
        }
    }

    fn pause(&self) -> SignedDuration {
        let doubling = FIRST_RETRY * (1 << (self.tries - 1).min(16));
        match self.failure {
            Failure::Paused(_) | Failure::Missing(_) | Failure::Unfinished(_) | Failure::HookFailed(_) => {
                doubling.min(LONGEST_SEARCH_PAUSE)
            }
            Failure::InUse(_) => doubling.min(LONGEST_USE_PAUSE),
            Failure::Refused(_) | Failure::Foreign { .. } | Failure::Other(_) => doubling.min(LONGEST_RETRY),
            Failure::Altered(_) => LONGEST_RETRY,
        }
    }
}

impl Subject {
    fn of(write: &Move) -> Self {
        match write.clone() {
            Move::WriteLedger(_) | Move::DeleteLedger => Self::Ledger,
            Move::Apply { release, id, .. }
            | Move::DryRun { release, id }
            | Move::Config(ConfigMove::Pin { release, id } | ConfigMove::Follow { release, id, .. }) => {
                Self::Version(release, id)
            }
            Move::Config(ConfigMove::Check(need)) => Self::Need(need),
            Move::Remove(id)
            | Move::GiveBack { id, .. }
            | Move::Config(ConfigMove::Unpin(id) | ConfigMove::Unfollow(id)) => Self::Object(id),
            Move::ApplyWorkload { workload, .. }
            | Move::RepairWorkload(workload)
            | Move::DeleteWorkload(workload) => Self::Workload(workload),
            Move::UpdateTemplate { workload, .. } => Self::Template(workload.object()),
            Move::SetPodConfig { pod, .. } | Move::EvictPod { pod, .. } | Move::DeletePod(pod) => {
                Self::Pod(pod)
            }
            Move::Hook { release, .. } | Move::DeleteHooks { release, .. } => Self::Hooks(release),
            Move::Adopt | Move::HandBack => Self::Adoption,
            Move::Select { service, .. } => Self::Selector(service),
            Move::SetTrafficLabel { pod, .. }
            | Move::SetReleaseServiceLabel { pod, .. }
            | Move::LowerDeletionCost(pod) => Self::Pod(pod),
            Move::ApplyReleaseService { name, release, .. } => {
                Self::Version(release, ObjectId::service(&name))
            }
            Move::Route(id, _) => Self::Route(id),
        }
    }

    fn release(&self) -> Option<&str> {
        match self {
            Self::Version(release, _)
            | Self::Workload(WorkloadRef { release, .. })
            | Self::Hooks(release) => Some(release),
            _ => None,
        }
    }
}

impl Failures {
    pub fn record(&mut self, write: &Move, failure: Option<Failure>, now: Timestamp) {
        let earlier = self.moves.remove(&Subject::of(write));
        let Some(failure) = failure else {
            self.altered.remove(&Subject::of(write));
            return;
        };
        self.altered.extend(matches!(failure, Failure::Altered(_)).then(|| Subject::of(write)));
        // A Job that is run again has its full time.
        let earlier = earlier.filter(|it| {
            !matches!((&it.failure, &failure), (Failure::HookFailed(_), Failure::Unfinished(_)))
        });
        let (since, tries) = earlier.map_or((now, 1), |it| (it.since, it.tries.saturating_add(1)));
        self.moves
            .insert(Subject::of(write), FailedMove { write: write.clone(), failure, since, at: now, tries });
    }

    pub fn forget_routes(&mut self) {
        self.moves.retain(|subject, _| !matches!(subject, Subject::Route(_)));
    }

    pub fn was_altered(&self, write: &Move) -> bool {
        self.altered.contains(&Subject::of(write))
    }

    /// Leaves out the moves that failed too recently, and forgets those that are no longer wanted.
    pub fn withhold(&mut self, moves: &mut Vec<Move>, clock: &Clock) {
        // A ledger write stands in front of the other moves, which are still wanted.
        if !matches!(moves[..], [Move::WriteLedger(_)]) {
            self.moves.retain(|subject, failed| moves.iter().any(|write| failed.is_of(subject, write)));
        }
        moves.retain(|write| {
            self.moves.get(&Subject::of(write)).is_none_or(|failed| clock.passed(failed.at, failed.pause()))
        });
    }

    pub fn has_failed(&self, write: &Move) -> bool {
        self.moves.contains_key(&Subject::of(write))
    }

    pub fn is_unfinished(&self, write: &Move) -> bool {
        self.moves.get(&Subject::of(write)).is_some_and(|it| matches!(it.failure, Failure::Unfinished(_)))
    }

    pub fn was_refused(&self, write: &Move) -> bool {
        self.refusal_of(write).is_some()
    }

    pub fn refusal_of(&self, write: &Move) -> Option<&str> {
        match &self.moves.get(&Subject::of(write))?.failure {
            Failure::Refused(why) => Some(why),
            _ => None,
        }
    }

    /// Why the member will not have one of this release's objects.
    pub fn refusal(&self, release: &str) -> Option<Cause> {
        self.moves.iter().find_map(|(subject, failed)| match &failed.failure {
            Failure::Refused(why) if subject.release() == Some(release) => {
                Some(Cause::new("Refused", why).that_may_clear())
            }
            Failure::HookFailed(why) if subject.release() == Some(release) => {
                Some(Cause::new("HookFailed", why))
            }
            _ => None,
        })
    }

    /// A failure that is no release's fault, and does not pass.
    pub fn lasting(&self, ignores_routes: bool) -> Option<String> {
        self.moves.iter().find_map(|(subject, failed)| match &failed.failure {
            _ if ignores_routes && matches!(subject, Subject::Route(_)) => None,
            Failure::Refused(why) => subject.release().is_none().then(|| why.clone()),
            Failure::Altered(what) => Some(what.clone()),
            Failure::Paused(pause) => (failed.tries >= TRIES_BEFORE_REPORTING).then(|| {
                let keys = Vec::from_iter(pause.keys().map(String::as_str)).join(" and ");
                format!(
                    "Baton has to {}, which a person has paused: take {keys} off it, or force an abort",
                    failed.write
                )
            }),
            Failure::Missing(_) | Failure::InUse(_) | Failure::HookFailed(_) | Failure::Foreign { .. } => {
                None
            }
            Failure::Unfinished(_) if subject.release().is_some() => None,
            Failure::Unfinished(what) => {
                (failed.tries >= TRIES_BEFORE_REPORTING_A_WAIT).then(|| what.clone())
            }
            Failure::Other(why) => (failed.tries >= TRIES_BEFORE_REPORTING).then(|| why.clone()),
        })
    }

    /// The ScaledObjects that were found paused, by name.
    pub fn pauses(&self) -> impl Iterator<Item = (&str, &Labels)> {
        self.moves.iter().filter_map(|(subject, failed)| match (subject, &failed.failure) {
            (Subject::Object(id), Failure::Paused(pause)) => Some((id.name.as_str(), pause)),
            _ => None,
        })
    }

    /// The config that the member lacks.
    pub fn absences(&self) -> impl Iterator<Item = String> {
        let absences = self.moves.values().filter_map(|failed| match &failed.failure {
            Failure::Missing(what) => Some(what.clone()),
            _ => None,
        });
        absences.collect::<BTreeSet<_>>().into_iter()
    }

    /// A definition or a hook that this release has waited too long for, or else config that the contender has.
    pub fn overdue(
        &self,
        release: &str,
        is_contender: bool,
        deadline: SignedDuration,
        clock: &Clock,
    ) -> Option<Cause> {
        self.moves.iter().find_map(|(subject, failed)| match &failed.failure {
            Failure::Unfinished(what)
                if subject.release() == Some(release) && clock.passed(failed.since, deadline) =>
            {
                let is_hook = matches!(subject, Subject::Hooks(_));
                Some(Cause::new(if is_hook { "HookOverdue" } else { "NotEstablished" }, what))
            }
            Failure::Missing(what) if is_contender && clock.passed(failed.since, deadline) => {
                Some(Cause::new("MissingConfig", what))
            }
            _ => None,
        })
    }

    pub fn unaccepted_route(&self, deadline: SignedDuration, clock: &Clock) -> Option<(&ObjectId, &str)> {
        self.moves.iter().find_map(|(subject, failed)| match (subject, &failed.failure) {
            (Subject::Route(id), Failure::Refused(why)) => Some((id, why.as_str())),
            (Subject::Route(id), Failure::Unfinished(why)) if clock.passed(failed.since, deadline) => {
                Some((id, why.as_str()))
            }
            _ => None,
        })
    }

    /// Why a pinned copy has not been removed.
    pub fn why_still_in_use(&self) -> Option<String> {
        self.moves.values().find_map(|failed| match &failed.failure {
            Failure::InUse(why) => Some(why.clone()),
            _ => None,
        })
    }
}
