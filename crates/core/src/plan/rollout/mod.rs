//! The hub's decisions about one application: roles, placement, steps, and what to tell people.
//!
//! Each decision is one write, and the caller decides again after it, so a crash between any two
//! changes nothing. Clusters are told only what the records already say.

mod annotations;
mod application;
mod approval;
mod batches;
mod blocks;
mod checks;
mod describe;
pub mod follow;
mod gates;
mod placement;
mod progress;
mod record;
mod refusal;
pub mod required;
mod retirement;
mod roles;
mod slot;
mod starting;
mod strategy;
mod text;
mod transition;
mod usage;

use std::sync::Arc;

pub use annotations::{Scale, UserAnnotations, reason, reason_to_suspend};
pub use application::{Application, Bundled, Connectivity, FollowSpec, Member, ReleaseInfo};
pub use blocks::{Block, check_schedule};
pub use describe::{Health, NEEDS_APPROVAL, Summary, describe};
pub use gates::NO_VERDICT;
pub use placement::{left_out, place};
use progress::Progress;
pub use record::{Approval, ClusterRecord, Record, State};
pub use refusal::Refusal;
use roles::{Roles, Started};
pub use starting::{ExpectedPlacement, expected_placement};
use strategy::Rollout;
pub use text::{as_finding, findings_of, list, list_up_to};
pub use usage::{is_in_use, usage, wants_slot};

use crate::model::{CheckRequest, Intents, digest_of_intents, stored};

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// A member may yet turn out to know more than the hub.
    Wait,
    /// Write this record, and the finalizer.
    Record { release: String, record: Box<Record> },
    /// Remove the finalizer.
    RemoveFinalizer { release: String },
    /// The records are up to date. With no goal, no cluster is to be touched.
    SendIntents(Option<Goal>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    /// The name of the current Release, or of a follow Release that is under way beside it.
    pub release: String,
    pub epoch: i64,
    pub intents: Intents,
    /// The checks to run.
    pub check_requests: Vec<CheckRequest>,
    /// When to decide again, though nothing has changed.
    pub requeue_at: Option<jiff::Timestamp>,
}

impl Decision {
    fn record(release: &ReleaseInfo, mut record: Record) -> Self {
        record.revision = record.revision.saturating_add(1);
        Self::Record { release: release.name.clone(), record: Box::new(record) }
    }

    fn remove_finalizer(release: &ReleaseInfo) -> Self {
        Self::RemoveFinalizer { release: release.name.clone() }
    }
}

/// The record that starts a Release is joined with the one that would follow at once, which spares a write.
pub fn decide(app: &Application) -> Decision {
    let first = decide_once(app);
    let Decision::Record { release: name, record } = &first else { return first };
    let Some(index) = app.releases.iter().position(|it| it.name == *name && it.record().is_none()) else {
        return first;
    };
    let mut started = app.clone();
    let release = Arc::make_mut(&mut started.releases[index]);
    release.record = Ok(Some((**record).clone()));
    (release.has_finalizer, release.has_record_and_finalizer) = (true, true);
    match decide_once(&started) {
        // Whether a slot is asked for goes by the record that is written.
        Decision::Record { release, record: next } if release == *name && next.slot == record.slot => {
            Decision::Record { release, record: next }
        }
        _ => first,
    }
}

fn decide_once(app: &Application) -> Decision {
    let is_loose =
        |release: &ReleaseInfo| release.deleting && (app.terminating || release.record().is_none());
    if let Some(release) = app.releases.iter().find(|release| release.has_finalizer && is_loose(release)) {
        return Decision::remove_finalizer(release);
    }
    if app.terminating || later_format(app).is_some() {
        return Decision::SendIntents(None);
    }
    if app
        .members
        .values()
        .any(|member| matches!(member.connectivity, Connectivity::Connecting { slow: false }))
    {
        return Decision::Wait;
    }
    let roles = Roles::of(app);
    let tidying = roles
        .retire_follow_release(app)
        .or_else(|| refresh_records(app, &roles))
        .or_else(|| roles.retire_one())
        .or_else(|| starting::next(app, &roles))
        .or_else(|| roles.drop_one());
    tidying.unwrap_or_else(|| decide_current(app, &roles))
}

/// A Release whose record a later Baton wrote. Without it, no roles can be told.
fn later_format(app: &Application) -> Option<(&ReleaseInfo, &stored::Error)> {
    let errors = app.releases.iter().filter_map(|release| Some((&**release, release.record.as_ref().err()?)));
    errors.into_iter().find(|(_, error)| matches!(error, stored::Error::OtherVersion(_)))
}

fn refresh_records(app: &Application, roles: &Roles) -> Option<Decision> {
    app.releases.iter().find_map(|release| {
        let old = release.record()?;
        let mut record = old.clone();
        if let Some(scale) = release.annotations.scale.as_ref().filter(|_| !record.retired) {
            record.scale.clone_from(scale);
        }
        if roles.current().into_iter().chain(roles.follow_release()).any(|it| it.release.name == release.name)
        {
            starting::compare_with_ledgers(app, roles, &mut record);
            placement::forget_duplicates(app, &mut record);
            if record.follow.is_some() {
                follow::drop_draining(app, &mut record);
            }
        }
        (record != *old || !release.has_record_and_finalizer).then(|| Decision::record(release, record))
    })
}

fn decide_current(app: &Application, roles: &Roles) -> Decision {
    let Some(current) = roles.current().filter(|current| current.record.behind.is_none()) else {
        return roles.retire_current(app, false).unwrap_or(Decision::SendIntents(None));
    };
    let decision = decide_rollout(app, roles, current, |arrived| roles.retire_current(app, arrived));
    let (Decision::SendIntents(Some(goal)), Some(follow_release)) = (&decision, roles.follow_release())
    else {
        return decision;
    };
    let is_undone = follow_release.record.state == State::Aborted;
    let end = |arrived| {
        (is_undone && arrived && follow_release.release.deleting)
            .then(|| roles.end_follow_release(app, follow_release))
    };
    match decide_rollout(app, roles, follow_release, end) {
        Decision::SendIntents(Some(own)) => {
            let intents = goal.intents.clone().into_iter().chain(own.intents.clone()).collect();
            Decision::SendIntents(Some(Goal { intents, ..if is_undone { goal.clone() } else { own } }))
        }
        other => other,
    }
}

/// `end` is told whether the clusters have what the Release wants, and may end its part.
fn decide_rollout(
    app: &Application,
    roles: &Roles,
    current: Started,
    end: impl FnOnce(bool) -> Option<Decision>,
) -> Decision {
    let rollout = Rollout { app, roles, release: current.release, record: current.record };
    let intents = rollout.intents();
    let progress = Progress::of(rollout, &intents);
    let mut record = transition::next(&progress);
    let unchanged = record == *current.record;
    if unchanged && let Some(decision) = end(progress.arrived()) {
        return decision;
    }

    let digest = if unchanged {
        digest_of_intents(&intents)
    } else {
        digest_of_intents(&Rollout { record: &record, ..rollout }.intents())
    };
    if digest != record.intents {
        (record.epoch, record.intents) = (record.epoch.saturating_add(1), digest);
    } else if unchanged {
        let gate = record.gate.as_ref().zip(progress.step());
        return Decision::SendIntents(Some(Goal {
            check_requests: gate.map(|(gate, _)| checks::requests(&progress, gate)).unwrap_or_default(),
            requeue_at: gate.and_then(|(gate, step)| gate.requeue_at(step)),
            release: current.release.name.clone(),
            epoch: record.epoch,
            intents,
        }));
    }
    Decision::record(current.release, record)
}
