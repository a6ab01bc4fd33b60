//! How a release is, or how it was when Baton last saw it with its pods.

use baton_api::{HistoryEntry, Phase, Release, Step};
use baton_core::model::ReleaseRef;
use baton_core::plan::conditions::{HEALTHY, INCUMBENT_HEALTHY};
use baton_core::plan::rollout::{Record, State};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Announcement, Situation};
use crate::view::record_of;

/// An incumbent's status is written just before its contender's.
const BETWEEN_STATUSES: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    Unhealthy(String),
    WasHealthy(Timestamp),
    WasUnhealthy(Timestamp, String),
    /// With the reason of its condition, if it has one.
    Unknown(Option<String>),
}

impl Health {
    pub fn is_bad_now(&self) -> bool {
        matches!(self, Self::Unhealthy(_))
    }

    pub fn is_bad(&self) -> bool {
        matches!(self, Self::Unhealthy(_) | Self::WasUnhealthy(..))
    }

    pub fn tell(&self, name: &str) -> String {
        let cause = |text: &str| text.trim_start_matches("Unhealthy ").to_owned();
        match self {
            Self::Healthy => format!("Baton sees nothing wrong with {name}."),
            Self::Unhealthy(text) => format!("{name} is unhealthy {}", cause(text)),
            Self::WasHealthy(at) => format!("{name} was healthy when it was last seen, at {at:.0}."),
            Self::WasUnhealthy(at, text) => {
                format!("{name} was unhealthy when it was last seen, at {at:.0}: {}", cause(text))
            }
            Self::Unknown(Some(reason)) => format!("The health of {name} is unknown ({reason})."),
            Self::Unknown(None) => format!("The health of {name} is unknown, as no status tells of it."),
        }
    }
}

impl Situation {
    pub(super) fn health_of(&self, release: &ReleaseRef) -> Health {
        let own = self.find(release).map(|(it, _)| it);
        // Its bundle may differ from cluster to cluster.
        let is_same = |it: &ReleaseRef| (&it.label, it.sequence) == (&release.label, release.sequence);
        let successor = self.newest(|it| it.incumbents().any(is_same));
        let condition = |of: Option<&Release>, kind| of?.status.as_ref()?.condition(kind).cloned();
        let now = condition(successor.as_ref().map(|it| it.0), INCUMBENT_HEALTHY).or(condition(own, HEALTHY));
        // Only a rollout that was not undone leaves it with fewer pods.
        let successor = successor.filter(|(_, record)| !record.is_undoing());
        let has_pods = |(it, record): &(&Release, Record)| {
            record.state == State::Rolling && keeps_incumbent(it, record.step)
        };
        let last = last_seen(own, successor.as_ref().map(|it| it.0));
        match now {
            Some(now) if now.status == "False" => Health::Unhealthy(now.message),
            Some(now) if now.status == "True" && successor.as_ref().is_none_or(has_pods) => Health::Healthy,
            Some(now) if now.status == "Unknown" && now.reason != "NoPods" && !last.is_bad() => {
                Health::Unknown(Some(now.reason))
            }
            _ => last,
        }
    }

    /// A sentence on each release that this one replaces.
    pub fn incumbent_health(&self, release: &Release) -> Announcement {
        let incumbents = self.incumbents(release);
        let none = incumbents
            .is_empty()
            .then(|| Announcement::new(format!("{} has no incumbent.", release.name_any())));
        incumbents.iter().fold(none.unwrap_or_default(), |text, incumbent| {
            let name = self.name_of(incumbent);
            text.say(match self.health_of(incumbent) {
                Health::Unhealthy(trouble) => format!("Incumbent {name}: {trouble}"),
                health => format!("The incumbent is {name}. {}", health.tell(&name)),
            })
        })
    }
}

/// Whether the incumbent still has pods in every cluster at that step.
fn keeps_incumbent(release: &Release, step: usize) -> bool {
    // In place, the side with no weight has no pods, whatever its capacity.
    let needs_weight = record_of(release).is_some_and(|it| it.incremental);
    let has_pods = |step: &Step| step.capacity.incumbent > 0 && (step.traffic.incumbent > 0 || !needs_weight);
    release.strategy().steps.iter().take(step + 1).all(has_pods)
}

fn history(release: Option<&Release>) -> &[HistoryEntry] {
    release.and_then(|it| it.status.as_ref()).map_or(&[], |status| &status.history)
}

fn verdict(entry: &HistoryEntry, health: Option<&String>) -> Option<(Timestamp, Health)> {
    let at = entry.time.0;
    match health? {
        text if text == "Healthy" => Some((at, Health::WasHealthy(at))),
        text if text.starts_with("Unhealthy") => Some((at, Health::WasUnhealthy(at, text.clone()))),
        _ => None,
    }
}

/// The last verdict in the two histories that can be believed.
///
/// A rollout takes broken pods away, and that looks like a recovery. Say v1 crashes in one of two clusters, and v2
/// is forced past it. For a moment, all the pods that v1 has left are healthy. So from the start of that rollout,
/// a recovery counts only if it was seen at a step that keeps pods of v1 everywhere.
fn last_seen(own: Option<&Release>, successor: Option<&Release>) -> Health {
    let started = successor.and_then(|it| {
        let first = history(successor).iter().find(|entry| entry.health.is_some());
        let judged = first.and_then(|entry| entry.time.0.checked_sub(BETWEEN_STATUSES).ok());
        it.creation_timestamp().map(|time| time.0).max(judged)
    });
    // Each with whether it can stand for a recovery.
    let mut verdicts = Vec::new();
    for entry in history(own) {
        // A failed gate leaves the pods healthy.
        let failed = (entry.event == "ContenderUnhealthy" && entry.health.as_deref() == Some("Healthy"))
            .then(|| (entry.time.0, Health::WasUnhealthy(entry.time.0, entry.detail.clone())));
        let is_repeated = entry.commanded || entry.event.starts_with("Abort");
        let counts = !is_repeated && started.is_none_or(|started| entry.time.0 < started);
        verdicts.extend(failed.or_else(|| verdict(entry, entry.health.as_ref())).map(|it| (it, counts)));
    }
    let (mut has_pods, mut rests, mut is_forced) = (false, false, false);
    for entry in history(successor) {
        let is_step = entry.event == "StepAchieved";
        if let Some(successor) = successor.filter(|_| is_step) {
            let step = successor.strategy().steps.iter().position(|step| step.name == entry.detail);
            has_pods = step.is_some_and(|step| keeps_incumbent(successor, step));
        } else if let Some(phase) = Phase::ALL.into_iter().find(|phase| phase.to_string() == entry.event) {
            rests = matches!(phase, Phase::WaitingForCommand | Phase::Soaking);
        }
        is_forced |= entry.event == "Forced";
        // With no force, a step is achieved only with the incumbent's healthy pods.
        let counts = has_pods && if is_step { !is_forced } else { rests };
        verdicts.extend(verdict(entry, entry.incumbent_health.as_ref()).map(|it| (it, counts)));
    }
    verdicts.sort_by_key(|((at, _), _)| *at);
    verdicts.into_iter().fold(Health::Unknown(None), |last, ((_, next), counts)| {
        if counts || next.is_bad() || !last.is_bad() { next } else { last }
    })
}
