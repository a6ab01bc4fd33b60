//! Which Release is the current one, and which stand behind it.

use super::application::{Application, ReleaseInfo};
use super::record::{Record, State};
use crate::model::ReleaseRef;

#[derive(Clone, Copy)]
pub struct Started<'a> {
    pub release: &'a ReleaseInfo,
    pub record: &'a Record,
}

pub struct Roles<'a> {
    /// The current Release, which is the newest that is not retired; then its incumbent, that one's, and so on.
    pub(super) line: Vec<Started<'a>>,
    /// The follow Releases that are not retired, the oldest first. They run beside the current Release.
    pub(super) follow_releases: Vec<Started<'a>>,
    pub(super) others: Vec<Started<'a>>,
}

impl<'a> Roles<'a> {
    pub fn of(app: &'a Application) -> Self {
        let started =
            app.releases.iter().filter_map(|release| Some(Started { release, record: release.record()? }));
        let mut started: Vec<_> = started.collect();
        started.sort_by_key(|it| it.record.release.sequence);
        let mut roles = Self { line: Vec::new(), follow_releases: Vec::new(), others: Vec::new() };
        for it in started.into_iter().rev() {
            if it.record.follow.is_some() && !it.record.retired {
                roles.follow_releases.insert(0, it);
                continue;
            }
            let follows =
                |last: &Started| it.record.state == State::Completed && last.record.succeeds(it.record);
            let in_line = !it.record.retired && roles.line.last().is_none_or(follows);
            if in_line { &mut roles.line } else { &mut roles.others }.push(it);
        }
        roles
    }

    pub fn current(&self) -> Option<Started<'a>> {
        self.line.first().copied()
    }

    /// The incumbent of a Release in the line, if the hub has its Release.
    pub fn before(&self, newer: Started) -> Option<Started<'a>> {
        self.line.iter().skip_while(|it| it.release.name != newer.release.name).nth(1).copied()
    }

    /// The follow Release that has started last, until it is retired.
    pub fn follow_release(&self) -> Option<Started<'a>> {
        self.follow_releases.last().copied()
    }

    /// The Release that serves, while no other is on its way in or out.
    pub fn at_rest(&self) -> Option<Started<'a>> {
        let current = self.current().filter(|it| it.record.behind.is_none())?;
        let serving = match current.record.state {
            State::Completed => Some(current),
            State::Aborted => self.incumbent(),
            State::Rolling | State::Aborting => None,
        };
        serving.filter(|it| !it.release.deleting)
    }

    /// The current Release's incumbent, if the hub has its Release.
    pub fn incumbent(&self) -> Option<Started<'a>> {
        self.line.get(1).copied()
    }

    /// Why nothing is to be written in any cluster, and the Release that says so.
    pub fn suspension(&self) -> Option<(&'a ReleaseInfo, &'a str)> {
        let current = self.current()?;
        let serving = self.incumbent().filter(|_| current.record.state != State::Completed);
        [current]
            .into_iter()
            .chain(serving)
            .find_map(|it| Some((it.release, it.release.annotations.suspend.as_deref()?)))
    }

    pub fn find(&self, release: &ReleaseRef) -> Option<Started<'a>> {
        self.line.iter().chain(&self.others).copied().find(|it| it.record.is_of(release))
    }
}
