//! How the Release that serves comes to join and leave clusters, with no change in its others.
//!
//! A follow Release installs the serving release in the joining clusters, through the steps, as a second rollout
//! beside the current one. When it completes, its clusters pass to the serving Release's record, and it is retired.
//! So it is nobody's incumbent, and an abort or a rollback never meets it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use baton_api::{ClusterChange, Override, Placement};
use jiff::{SignedDuration, Timestamp};

use super::application::{Application, FollowSpec, Member, ReleaseInfo};
use super::placement::{Unplaced, place, place_among};
use super::progress::Progress;
use super::record::{ClusterRecord, Follow, Record, State};
use super::roles::{Roles, Started};
use crate::bundle::Selected;
use crate::model::{Clock, ReleaseRef, VariantRef};

/// Where a Release runs, against where it would be placed now.
pub struct Drift<'a> {
    /// The clusters that it is placed in.
    pub running: BTreeSet<String>,
    pub wanted: Result<BTreeSet<String>, Unplaced>,
    /// Its record, as the abort of a later Release has left its clusters.
    record: Cow<'a, Record>,
}

impl<'a> Drift<'a> {
    pub fn of(app: &Application, Started { release, record }: Started<'a>) -> Self {
        let mut record = Cow::Borrowed(record);
        if let Some(aborted) = Roles::of(app).current().filter(|it| it.release.name != release.name) {
            record.to_mut().take_back(aborted.record, |it| app.is_absent_from(it));
        }
        let placed = record.placed().map(|(name, _)| name).filter(|name| app.members.contains_key(*name));
        let running = BTreeSet::from_iter(placed.cloned());
        let wanted = place(app, &release.placement, |name| running.contains(name));
        Self { wanted, running, record }
    }

    /// One that it is still leaving comes back once that is done.
    fn may_join(&self, cluster: &str) -> bool {
        self.record.clusters.get(cluster).is_none_or(|recorded| recorded.left)
    }

    /// The clusters that match, and lack the application.
    pub fn lacking(&self) -> impl Iterator<Item = &String> {
        self.wanted.iter().flatten().filter(|name| !self.running.contains(*name))
    }

    pub fn is_unwanted(&self, cluster: &str) -> bool {
        self.wanted.as_ref().is_ok_and(|wanted| !wanted.contains(cluster))
    }
}

/// The clusters that an application can join now, of those that are free, and all that it is wanted in after that.
pub fn next_placement(
    app: &Application,
    placement: &Placement,
    running: &BTreeSet<String>,
    is_free: impl Fn(&String) -> bool,
) -> (Vec<String>, Result<BTreeSet<String>, Unplaced>) {
    let reachable = place_among(app, placement, |name| running.contains(name), Member::is_reachable);
    let join =
        Vec::from_iter(reachable.into_iter().flatten().filter(|it| !running.contains(it) && is_free(it)));
    let wanted = place(app, placement, |name| running.contains(name) || join.iter().any(|it| it == name));
    (join, wanted)
}

/// What a follow Release would do now, without the clusters that are `held`.
fn change_of(app: &Application, serving: Started, held: &ClusterChange) -> ClusterChange {
    let drift = Drift::of(app, serving);
    let (running, is_free) =
        (&drift.running, |name: &String| !held.join.contains(name) && drift.may_join(name));
    let (join, wanted) = next_placement(app, &serving.release.placement, running, is_free);
    let wanted =
        wanted.ok().filter(|wanted| wanted.iter().all(|it| running.contains(it) || join.contains(it)));
    let leaves = |name: &&String| {
        wanted.as_ref().is_some_and(|wanted| !wanted.contains(*name))
            && !held.leave.contains(name)
            && !drift.record.clusters[*name].leaving
    };
    ClusterChange { leave: running.iter().filter(leaves).cloned().collect(), join }
}

/// The Release that serves, while no other is on its way in or out.
pub fn serving(app: &Application) -> Option<&ReleaseInfo> {
    Roles::of(app).at_rest().map(|it| it.release)
}

/// The Release that serves and its incumbent, whose bundles a joining cluster needs.
pub fn sources(app: &Application) -> Option<(&Record, Option<&Record>)> {
    let roles = Roles::of(app);
    let serving = roles.at_rest()?;
    Some((serving.record, roles.before(serving).map(|it| it.record)))
}

/// Whether a follow Release keeps its joining clusters from another. An aborted one does until it is deleted.
pub fn holds_clusters(release: &ReleaseInfo, serving: &ReleaseInfo) -> bool {
    release.follow.as_ref().is_some_and(|it| it.serving == serving.name)
        && release.record().is_none_or(|record| !record.retired || record.is_undoing())
}

/// The Release that serves, and the change that no follow Release has yet.
pub fn unreleased(app: &Application) -> Option<(&ReleaseInfo, ClusterChange)> {
    let serving = Roles::of(app).at_rest()?;
    let mut held = ClusterChange::default();
    for release in app.releases.iter().filter(|it| holds_clusters(it, serving.release)) {
        let ClusterChange { join, leave } = release.follow.clone()?.change;
        held.join.extend(join);
        held.leave.extend(leave.into_iter().filter(|_| !release.record().is_some_and(Record::is_undoing)));
    }
    Some((serving.release, change_of(app, serving, &held)))
}

/// Since when each cluster has been due to join or to leave. Losing it restarts the wait.
#[derive(Default)]
pub struct ClusterSettling(BTreeMap<(String, bool), Timestamp>);

impl ClusterSettling {
    /// The part of a change that has lasted for `settle`. One cluster that flaps delays no other.
    pub fn settled(&mut self, change: ClusterChange, settle: SignedDuration, clock: &Clock) -> ClusterChange {
        let earlier = std::mem::take(&mut self.0);
        let mut lasted = |names: Vec<String>, joins: bool| {
            let has_lasted = |name: &String| {
                let key = (name.clone(), joins);
                let since = earlier.get(&key).copied().unwrap_or(clock.now());
                self.0.insert(key, since);
                clock.passed(since, settle)
            };
            Vec::from_iter(names.into_iter().filter(has_lasted))
        };
        let joining = change.join.len();
        let (join, leave) = (lasted(change.join, true), lasted(change.leave, false));
        // A cluster is left by the Release that brings its replacement, or by a later one.
        ClusterChange { leave: if join.len() == joining { leave } else { Vec::new() }, join }
    }

    pub fn is_idle(&self) -> bool {
        self.0.is_empty()
    }
}

/// The Release that it is for, and what of its change still holds. None if it has nothing left to do.
pub fn still_due<'a>(
    app: &Application,
    roles: &Roles<'a>,
    spec: &FollowSpec,
) -> Option<(Started<'a>, ClusterChange)> {
    let serving = roles.at_rest().filter(|it| it.release.name == spec.serving)?;
    let drift = Drift::of(app, serving);
    let is_taken =
        |name: &String| roles.follow_releases.iter().any(|it| it.record.clusters.contains_key(name));
    // One that cannot be reached just now is waited for, but it is not brought in beside its replacement.
    let is_candidate = |it: &Member| it.is_reachable() || spec.change.join.contains(&it.info.name);
    let runs_there = |name: &str| drift.running.contains(name);
    let wanted = place_among(app, &serving.release.placement, runs_there, is_candidate).ok()?;
    let joins = |name: &&String| wanted.contains(*name) && !is_taken(name) && drift.may_join(name);
    let leaves = |name: &&String| runs_there(name) && !wanted.contains(*name);
    let change = ClusterChange {
        join: spec.change.join.iter().filter(joins).cloned().collect(),
        leave: spec.change.leave.iter().filter(leaves).cloned().collect(),
    };
    (!change.is_empty()).then_some((serving, change))
}

/// The part of a follow Release's first record that says what it does.
pub fn begin(roles: &Roles, serving: Started, release: &ReleaseInfo, leave: Vec<String>) -> Follow {
    let earlier = roles.before(serving).map(|it| &it.record.release);
    let incumbents = release.bundled.incumbents.iter().filter_map(|(cluster, bundle)| {
        Some((cluster.clone(), ReleaseRef { bundle: bundle.clone(), ..earlier?.clone() }))
    });
    Follow {
        serving: serving.record.release.clone(),
        leave: leave.into_iter().collect(),
        incumbents: incumbents.collect(),
    }
}

/// A cluster that is drained while it joins is not waited for.
pub fn drop_draining(app: &Application, record: &mut Record) {
    for (name, recorded) in &mut record.clusters {
        recorded.placed &= !app.members.get(name).is_some_and(|it| it.info.is_draining());
    }
}

/// Whether a join that is failing would get other content if it began again, as a variable has been corrected.
pub fn is_corrected(app: &Application, record: &Record, overrides: &[Override]) -> bool {
    let has_changed = |(name, bundled): (&String, &VariantRef)| {
        let now = app.members.get(name).and_then(|it| Selected::of(overrides, &it.info).ok());
        now.is_some_and(|it| it.digest() != bundled.digest)
    };
    record.follow.is_some()
        && !record.retired
        && record.unhealthy
        && record.variants().iter().any(has_changed)
}

/// Whether a follow Release has done its work, or has to make way.
pub fn is_over(roles: &Roles, follow_release: Started) -> bool {
    let serving = roles.current().filter(|it| it.record.state == State::Completed && !it.release.deleting);
    follow_release.record.state == State::Completed
        || follow_release.record.behind.is_some()
        || serving.is_none_or(|it| !it.record.is_of(follow_release.record.installs()))
        || roles.follow_release().is_some_and(|last| last.release.name != follow_release.release.name)
}

/// Gives the current record the clusters of a follow Release that is over. Doing it twice changes nothing more.
pub fn pass_clusters(app: &Application, from: &Record, to: &mut Record) {
    let Some(follow) = &from.follow else { return };
    if from.epoch > to.epoch {
        (to.epoch, to.intents) = (from.epoch, 0);
    }
    let has_joined = from.state == State::Completed && to.is_of(&follow.serving);
    for (name, own) in &from.clusters {
        let passed = match has_joined && own.placed {
            true => {
                let incumbent = follow.incumbents.get(name).or(own.incumbent.as_ref()).cloned();
                ClusterRecord { incumbent, ..own.clone() }
            }
            // What ran there before is not this Release's to remove.
            false if app.is_absent_from(name) || own.incumbent.is_some() => continue,
            false => ClusterRecord { unseen_since: own.unseen_since, ..ClusterRecord::default() },
        };
        if to.clusters.get(name).is_none_or(|recorded| recorded.left) {
            to.clusters.insert(name.clone(), passed);
        }
    }
    for (name, recorded) in to.clusters.iter_mut().filter(|_| has_joined) {
        recorded.leaving |= recorded.placed && follow.leave.contains(name);
    }
}

/// The clusters in which the serving Release has to serve before it leaves any.
pub fn awaited_before_leaving<'d>(progress: &Progress, drift: &'d Drift) -> impl Iterator<Item = &'d String> {
    let serves = |name: &String| progress.placed().any(|it| it.name == name && it.achieved);
    drift.wanted.iter().flatten().filter(move |name| !serves(name))
}

/// Lets the serving Release go from the clusters that it is to leave, once it serves in all the others.
pub fn leave(progress: &Progress, record: &mut Record) {
    if !record.clusters.values().any(|recorded| recorded.leaving) {
        return;
    }
    let rollout = progress.rollout;
    let drift = Drift::of(rollout.app, Started { release: rollout.release, record: rollout.record });
    let may_leave = awaited_before_leaving(progress, &drift).next().is_none();
    for (name, recorded) in record.clusters.iter_mut().filter(|(_, recorded)| recorded.leaving) {
        if !drift.is_unwanted(name) {
            recorded.leaving = false;
        } else if may_leave {
            // With no incumbent there, no abort comes back to it.
            *recorded = ClusterRecord { variant: recorded.variant.take(), ..ClusterRecord::default() };
            record.vacating = true;
        }
    }
}
