//! How a Release gives up its role: when it is overtaken, aborted or deleted.

use super::application::{Application, ReleaseInfo};
use super::record::{ClusterRecord, Record, State};
use super::roles::{Roles, Started};
use super::starting::{NotStarted, try_start};
use super::{Decision, follow};

impl Started<'_> {
    fn rewrite(&self, change: impl FnOnce(&mut Record)) -> Decision {
        let mut record = self.record.clone();
        change(&mut record);
        Decision::record(self.release, record)
    }

    fn retire(&self) -> Decision {
        self.rewrite(|record| record.retired = true)
    }
}

impl<'a> Roles<'a> {
    /// Ends a follow Release that is over.
    pub fn retire_follow_release(&self, app: &Application) -> Option<Decision> {
        self.follow_releases
            .iter()
            .find(|it| follow::is_over(self, **it))
            .map(|it| self.end_follow_release(app, *it))
    }

    /// The current Release first takes its clusters, so that none is ever without a record.
    pub fn end_follow_release(&self, app: &Application, follow_release: Started) -> Decision {
        let passed = self.current().and_then(|current| {
            let mut record = current.record.clone();
            follow::pass_clusters(app, follow_release.record, &mut record);
            (record != *current.record).then(|| Decision::record(current.release, record))
        });
        passed.unwrap_or_else(|| follow_release.retire())
    }

    /// An overtaken Release must not become current again when the one that overtook it goes.
    pub fn retire_one(&self) -> Option<Decision> {
        self.others.iter().find(|it| !it.record.retired).map(Started::retire)
    }

    /// Removes the finalizer of a deleted Release that nothing can return to. The current Release winds down what it left.
    pub fn drop_one(&self) -> Option<Decision> {
        if let Some(it) = self.others.iter().find(|it| it.release.deleting) {
            return Some(Decision::remove_finalizer(it.release));
        }
        let is_free = |newer: &Started| newer.record.state == State::Completed;
        let [newer, older] =
            self.line.array_windows().find(|[newer, older]| older.release.deleting && is_free(newer))?;
        Some(newer.rewrite(|record| {
            // A cluster that joined later has nothing from before `older`.
            for recorded in record.clusters.values_mut() {
                recorded.incumbent.take_if(|it| older.record.is_of(it));
            }
            let is_out = |name: &String| {
                newer.record.clusters.get(name).is_some_and(|it| !it.placed && it.incumbent.is_none())
            };
            for (name, recorded) in older
                .record
                .clusters
                .iter()
                .filter(|(name, it)| (it.placed || it.incumbent.is_some()) && !is_out(name))
            {
                let own = record
                    .clusters
                    .entry(name.clone())
                    .or_insert(ClusterRecord { left: true, ..ClusterRecord::default() });
                own.incumbent.clone_from(&recorded.incumbent);
            }
        }))
    }

    /// Whether the serving Release is being deleted together with its application.
    pub fn is_uninstalling(&self, app: &Application) -> bool {
        self.current().is_some_and(|current| current.release.annotations.uninstall)
            && self.serving_release_may_go(app)
    }

    fn serving_release_may_go(&self, app: &Application) -> bool {
        self.current()
            .is_some_and(|current| current.release.deleting && current.record.state == State::Completed)
            && self.pending(app).is_none()
    }

    /// A Release that will start as soon as it has its config, a cluster and a slot.
    pub fn pending(&self, app: &'a Application) -> Option<&'a ReleaseInfo> {
        let waits = |it: &&ReleaseInfo| try_start(app, self, it).is_err_and(|why| why.is_waiting());
        app.unstarted().filter(|it| it.follow.is_none()).find(waits)
    }

    /// Ends the current Release's part, if that is over. `arrived` says that the clusters have what it wants.
    pub fn retire_current(&self, app: &Application, arrived: bool) -> Option<Decision> {
        let (current, previous) = (self.current()?, self.incumbent());
        let ends_the_line = match current.record.behind {
            Some(_) => current.release.deleting,
            None => self.serving_release_may_go(app) && (arrived || !current.release.annotations.uninstall),
        };
        if ends_the_line {
            return Some(
                previous.map_or_else(
                    || Decision::remove_finalizer(current.release),
                    |previous| previous.retire(),
                ),
            );
        }

        let must_act = |previous: Started| {
            let is_behind = |it| matches!(try_start(app, self, it), Err(NotStarted::Behind(_)));
            previous.release.deleting
                || app.unstarted().filter(|it| it.follow.is_some()).any(is_behind)
                || (previous.release.aborted && previous.record.incumbents().next().is_some())
        };
        let is_over = if current.release.deleting { arrived } else { previous.is_some_and(must_act) };
        if current.record.state != State::Aborted || current.record.behind.is_some() || !is_over {
            return None;
        }
        let Some(previous) = previous.filter(|previous| previous.record.epoch < current.record.epoch) else {
            return Some(current.retire());
        };
        Some(previous.rewrite(|record| {
            (record.epoch, record.latest, record.intents) = (current.record.epoch, current.record.latest, 0);
            record.vacating = false;
            record.take_back(current.record, |it| app.is_absent_from(it));
        }))
    }
}
