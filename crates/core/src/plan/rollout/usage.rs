//! What an application takes from a RolloutBudget, and which of its Releases are in use.

use super::roles::{Roles, Started};
use super::{Application, Connectivity, Decision, ReleaseInfo, State};
use crate::plan::budget::Usage;

pub fn usage(app: &Application) -> Usage {
    let roles = Roles::of(app);
    let current = roles.current().filter(|current| current.record.behind.is_none() && !app.terminating);
    let active = || current.into_iter().chain(current.and(roles.follow_release()));
    // Setting `aborted` after an automatic abort says that a person has seen it.
    let gave_up = |it: &Started| it.record.failure.is_some() && !it.release.aborted && !it.release.deleting;
    // The slot is kept until the status lets go of it, so that statuses never show one too many.
    Usage {
        moving: active().any(|it| it.record.slot || it.release.shows_slot),
        failing: active().any(|it| it.record.unhealthy || gave_up(&it)),
    }
}

/// Whether a decision that was made as if a slot were free needs one. `None` keeps the application's
/// place in the queue, which matters while its clusters have yet to report, as after a restart.
pub fn wants_slot(app: &Application, decision: &Decision, shows_queued: bool) -> Option<bool> {
    match decision {
        Decision::SendIntents(_) => (!shows_queued).then_some(false),
        _ => takes_slot(app, decision).then_some(true),
    }
}

fn takes_slot(app: &Application, decision: &Decision) -> bool {
    let Decision::Record { release: name, record } = decision else { return false };
    let release = app.releases.iter().find(|release| release.name == *name);
    record.slot
        && release.is_some_and(|it| it.annotations.force.is_none() && it.record().is_none_or(|old| !old.slot))
}

/// Whether a Release has pods, or is the one that a rollout or an abort is heading for.
pub fn is_in_use(app: &Application, release: &ReleaseInfo) -> bool {
    let Some(record) = release.record() else { return false };
    let roles = Roles::of(app);
    let unfinished = roles.current().is_some_and(|current| current.record.state != State::Completed);
    let mut needed = roles.current().into_iter().chain(roles.incumbent().filter(|_| unfinished));
    let label = &record.release.label;
    let mut clusters = roles
        .current()
        .into_iter()
        .flat_map(|current| &current.record.clusters)
        .filter(|(_, recorded)| !recorded.left);
    needed.any(|it| it.release.name == release.name)
        || clusters.any(|(name, _)| match app.members.get(name).map(|member| &member.connectivity) {
            Some(Connectivity::Current { report: Some(report), .. }) => {
                report.release(label).is_some_and(|it| it.replicas > 0)
            }
            // Any release may be serving in a cluster that has not told.
            Some(_) => record.clusters.contains_key(name),
            None => false,
        })
}
