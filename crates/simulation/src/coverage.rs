//! Which kinds of move, phases and failures the runs have reached.

use std::collections::BTreeSet;

use baton_api::Phase;
use baton_core::plan::moves::{ConfigMove, Failure, Move};

/// One list gives both the names and an exhaustive match, so a new variant has to be reached too.
macro_rules! kinds {
    ($all:ident, $kind_of:ident, $type:ty, $($pattern:pat),+) => {
        const $all: &[&str] = &[$(stringify!($pattern)),+];

        fn $kind_of(value: &$type) -> &'static str {
            match value {
                $($pattern => stringify!($pattern)),+
            }
        }
    };
}

kinds! {
    MOVES, kind_of_move, Move,
    Move::Config(ConfigMove::Pin { .. }), Move::Config(ConfigMove::Unpin(_)), Move::Config(ConfigMove::Check(_)),
    Move::Config(ConfigMove::Follow { .. }), Move::Config(ConfigMove::Unfollow(_)),
    Move::WriteLedger(_), Move::DeleteLedger, Move::Apply { .. }, Move::DryRun { .. }, Move::Remove(_),
    Move::ApplyWorkload { .. }, Move::RepairWorkload(_), Move::DeleteWorkload(_),
    Move::UpdateTemplate { .. }, Move::SetPodConfig { .. }, Move::DeletePod(_),
    Move::EvictPod { dry_run: true, .. }, Move::EvictPod { dry_run: false, .. },
    Move::Hook { .. }, Move::DeleteHooks { .. }, Move::Adopt, Move::HandBack, Move::GiveBack { .. },
    Move::Select { .. }, Move::SetTrafficLabel { .. }, Move::LowerDeletionCost(_),
    Move::ApplyReleaseService { .. }, Move::SetReleaseServiceLabel { .. }, Move::Route(..)
}

kinds! {
    FAILURES, kind_of_failure, Failure,
    Failure::Refused(_), Failure::Altered(_), Failure::Missing(_), Failure::InUse(_),
    Failure::Unfinished(_), Failure::HookFailed(_), Failure::Paused(_), Failure::Foreign { .. }, Failure::Other(_)
}

#[derive(Default)]
pub struct Coverage {
    kinds: BTreeSet<&'static str>,
    phases: BTreeSet<usize>,
}

impl Coverage {
    /// A move counts only once it has succeeded. What is given back is then another application's.
    pub(crate) fn note_move(&mut self, write: &Move, outcome: &Result<(), Failure>) {
        self.kinds.extend(matches!(write, Move::GiveBack { .. }).then(|| kind_of_move(write)));
        self.kinds.insert(outcome.as_ref().map_or_else(kind_of_failure, |()| kind_of_move(write)));
    }

    pub(crate) fn note_phase(&mut self, phase: Phase) {
        self.phases.insert(phase as usize);
    }

    pub fn add(&mut self, other: &Self) {
        self.kinds.extend(&other.kinds);
        self.phases.extend(&other.phases);
    }

    pub fn never_reached(&self) -> Vec<String> {
        let kinds = MOVES.iter().chain(FAILURES).filter(|kind| !self.kinds.contains(*kind));
        let phases = Phase::ALL.into_iter().filter(|phase| !self.phases.contains(&(*phase as usize)));
        kinds.map(ToString::to_string).chain(phases.map(|phase| phase.to_string())).collect()
    }
}
