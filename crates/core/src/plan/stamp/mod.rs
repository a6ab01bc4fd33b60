//! When an Application makes a Release, and which of its old ones it deletes.

mod standing;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::standing::{Candidate, Standing, serving, standing, to_edit};
use super::rollout::{Application, ReleaseInfo, State, is_in_use};
use crate::bundle::Bundle;
use crate::model::{Clock, ObjectId};

/// Changes that keep coming postpone a Release by at most this many times `settle`.
const MOST_SETTLES: i32 = 10;

/// What the newest Release was made from. It is kept on the Application, as that Release may be deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    /// The Application's namespace and name. A stamp that was copied to another is ignored.
    pub subject: String,
    /// Ends the Release's name.
    pub revision: u32,
    pub inputs: Inputs,
    /// A Release of this template was aborted, and none has completed since.
    pub distrusted: bool,
    /// The newest Release completed, and was not aborted.
    pub completed: bool,
    /// An earlier Release of this template did.
    pub proven: bool,
    /// The UID of the Application. Another one is a copy, or has been restored.
    pub owner: String,
    /// What this template's chart resolved to, so that a change of config brings no new code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
    /// As the last render had it. Without a render, nothing else tells which config is Live.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub live_by_use: BTreeSet<ObjectId>,
}

/// Digests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub template: String,
    pub config: String,
}

impl Stamp {
    /// Takes in how its Release has fared. `bundled` is the config that it really got, which may
    /// have changed between the stamp and the snapshot.
    pub fn refreshed(mut self, release: &ReleaseInfo, bundled: Option<&str>) -> Self {
        match release.record().map(|record| record.state) {
            Some(State::Aborting | State::Aborted) => self.distrusted = true,
            Some(State::Completed) => self.distrusted = false,
            Some(State::Rolling) | None => self.distrusted |= release.aborted,
        }
        self.completed = release.record().is_some_and(|record| record.state == State::Completed);
        self.inputs.config = bundled.map_or(self.inputs.config, Into::into);
        self
    }

    pub fn with_chart_of(self, bundle: Option<&Bundle>) -> Self {
        match bundle.and_then(|bundle| Some((bundle.chart.clone()?, bundle.live_by_use.clone()))) {
            Some((chart, live_by_use)) => Self { chart_version: Some(chart.version), live_by_use, ..self },
            None => self,
        }
    }

    /// Where the first step is the last, a Release can wait for a command only by not starting.
    pub fn must_not_start(&self, steps: usize) -> bool {
        self.distrusted && steps == 1 && !self.proven
    }

    /// `is_taken` tells the revisions whose names are in use.
    pub fn next(
        last: Option<&Self>,
        subject: &str,
        owner: &str,
        inputs: Inputs,
        is_taken: impl Fn(u32) -> bool,
    ) -> Self {
        let first = last.map_or(1, |last| last.revision.saturating_add(1));
        let same = last.filter(|last| last.inputs.template == inputs.template);
        Self {
            subject: subject.into(),
            revision: (first..=u32::MAX).find(|revision| !is_taken(*revision)).unwrap_or(first),
            owner: owner.into(),
            distrusted: same.is_some_and(|last| last.distrusted),
            completed: false,
            proven: same.is_some_and(|last| last.proven || last.completed),
            chart_version: same.and_then(|last| last.chart_version.clone()),
            live_by_use: last.map(|last| last.live_by_use.clone()).unwrap_or_default(),
            inputs,
        }
    }
}

/// The change that has no Release yet. Losing it restarts the wait.
#[derive(Default)]
pub struct Settling(Option<Change>);

struct Change {
    inputs: Inputs,
    first_seen: Timestamp,
    last_changed: Timestamp,
}

impl Settling {
    /// `inputs` is `None` when there is nothing to ship.
    pub fn is_due(&mut self, inputs: Option<&Inputs>, settle: SignedDuration, clock: &Clock) -> bool {
        let (earlier, now) = (self.0.take(), clock.now());
        let Some(inputs) = inputs else { return false };
        let first_seen = earlier.as_ref().map_or(now, |it| it.first_seen);
        let last_changed = earlier.filter(|it| it.inputs == *inputs).map_or(now, |it| it.last_changed);
        self.0 = Some(Change { inputs: inputs.clone(), first_seen, last_changed });
        clock.passed(last_changed, settle) || clock.passed(first_seen, settle.saturating_mul(MOST_SETTLES))
    }
}

/// `own` are the Application's Releases, oldest first.
pub fn to_prune<'a>(app: &Application, own: &[&'a ReleaseInfo], keep: usize) -> Vec<&'a ReleaseInfo> {
    let older = own.split_last().map_or(&[][..], |(_, older)| older);
    if older.len() <= keep {
        return Vec::new();
    }
    let idle = older.iter().rev().filter(|release| !release.deleting && !is_in_use(app, release));
    idle.skip(keep).copied().collect()
}
