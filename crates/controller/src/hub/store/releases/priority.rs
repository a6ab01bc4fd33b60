//! Which applications are looked at first, so that a mass change delays no person's command.

use baton_core::plan::history::Commands;
use baton_core::plan::rollout::State;

use super::CachedRelease;
use crate::runtime::Priority;

/// Forced, aborted, sent back or a rollback, and not there yet.
fn is_urgent(release: &CachedRelease) -> bool {
    let it = &release.info;
    let is_rollback = release.bundle_of.is_some() && it.follow.is_none();
    let is_emergency = is_rollback || it.annotations.force.is_some();
    match it.record() {
        None => is_emergency,
        Some(record) if record.retired => false,
        Some(record) => match record.state {
            State::Rolling => is_emergency || it.aborted || it.deleting || it.target_step < record.step,
            State::Completed => it.aborted,
            State::Aborting => true,
            State::Aborted => false,
        },
    }
}

/// Under way, or a person's own work that waits for an answer.
fn is_active(release: &CachedRelease) -> bool {
    let it = &release.info;
    let is_answered = release.status.as_ref().is_some_and(|status| {
        status.observed_generation == Some(it.generation)
            && Commands::observed(status).as_ref() == Some(&release.commands)
    });
    match it.record() {
        None => release.stamp.is_none(),
        Some(record) => !record.retired && (record.state == State::Rolling || it.shows_slot || !is_answered),
    }
}

pub fn of(release: &CachedRelease) -> Priority {
    if is_urgent(release) {
        Priority::Urgent
    } else if is_active(release) {
        Priority::Active
    } else {
        Priority::Routine
    }
}
