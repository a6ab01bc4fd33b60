//! A Release as the commands, the dashboard and the API show it. It never has manifests or values.

pub mod application;
pub mod changes;
mod clusters;
mod detail;
mod images;
pub mod members;
mod next;
mod overrides;
pub mod read;
mod standing;
mod steps;
mod verbs;
pub mod ways;

use baton_api::{LAST_STEP, Phase, Release, ReleaseStatus};
use baton_core::model::stored;
use baton_core::plan::conditions::INCUMBENT_HEALTHY;
use baton_core::plan::history::Commands;
use baton_core::plan::rollout::{Record, State, UserAnnotations, findings_of};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde::Serialize;

pub use self::clusters::ClusterView;
#[cfg(test)]
pub use self::clusters::{PodsView, SideView, WorkloadView};
pub use self::detail::Detail;
pub use self::next::{command, remedies, shell_word, with_flags};
pub use self::standing::{ClusterState, Standing};
pub use self::steps::{StepState, StepView, batch_of};

/// One line of a list.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub namespace: String,
    pub name: String,
    pub application: String,
    pub phase: Phase,
    /// Whose trouble it is.
    pub blame: Option<Blame>,
    /// Whether the status has yet to answer the latest command.
    pub behind: bool,
    /// The last step that it has achieved.
    pub step: Option<String>,
    pub incumbent: Option<String>,
    pub images: Vec<String>,
    pub incumbent_images: Vec<String>,
    /// The message, without its commands.
    pub findings: String,
    pub created: Option<Timestamp>,
    /// Whether it has no more bearing on what runs.
    pub past: bool,
    /// Whether it only takes what serves into clusters, or out of them.
    pub follow: bool,
    pub suspended: bool,
    /// The time of its oldest history entry, which orders Releases of the same second.
    #[serde(skip)]
    first_seen: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Blame {
    Release,
    Incumbent,
    Cluster,
    Other,
}

pub fn record_of(release: &Release) -> Option<Record> {
    stored::read(release.status.as_ref()?.record.as_ref()?).ok()
}

/// Whether it only takes what serves into clusters, or out of them.
pub fn is_follow(release: &Release) -> bool {
    release.spec.follow.is_some()
}

/// Whether it is waiting to start, or is rolling forwards.
pub fn is_under_way(release: &Release) -> bool {
    release.spec.aborted != Some(true)
        && record_of(release).is_none_or(|it| !it.retired && it.state == State::Rolling)
}

pub fn set_target(release: &mut Release, index: usize) {
    release.spec.target_step = Some(IntOrString::String(release.strategy().steps[index].name.clone()));
}

pub fn set_last_target(release: &mut Release) {
    match release.strategy().steps.len().checked_sub(1) {
        Some(last) => set_target(release, last),
        None => release.spec.target_step = Some(LAST_STEP),
    }
}

/// Whether it stands for one that could not be decoded. The API server takes no Release without a step.
pub fn is_unreadable(release: &Release) -> bool {
    !release.strategy().is_known() && release.spec.strategy_ref.is_none()
}

/// Whether it has all that `baton force --finish` would give it.
pub fn is_finishing(release: &Release) -> bool {
    let (annotations, steps) = (UserAnnotations::read(release.annotations()), &release.strategy().steps);
    annotations.force.is_some()
        && (annotations.skip_gates.is_some() || !release.strategy().has_any_gate_or_approval())
        && release.target_index() + 1 == steps.len()
}

/// The clusters in which a Service has no endpoint, as the message lists them.
pub fn outage_of(status: &ReleaseStatus) -> Option<&str> {
    let (_, rest) = findings_of(status.message.as_ref()?).split_once("Nothing is serving in ")?;
    Some(rest.split(". ").next()?.trim_end_matches('.'))
}

pub fn trouble(status: &ReleaseStatus, condition: &str) -> Option<String> {
    status.condition(condition).filter(|it| it.status == "False").map(|it| it.message.clone())
}

impl Overview {
    pub fn of(release: &Release) -> Self {
        let none = ReleaseStatus::default();
        let status = release.status.as_ref().unwrap_or(&none);
        let phase = status.phase.unwrap_or(Phase::Pending);
        let commands = Commands::of(release);
        let blame = match phase {
            Phase::ContenderUnhealthy | Phase::Degraded | Phase::Invalid => Some(Blame::Release),
            Phase::ClusterUnreachable => Some(Blame::Cluster),
            Phase::Blocked => Some(Blame::Other),
            Phase::IncumbentUnhealthy => Some(Blame::Incumbent),
            _ => trouble(status, INCUMBENT_HEALTHY).map(|_| Blame::Incumbent),
        };
        Self {
            namespace: release.namespace().unwrap_or_default(),
            name: release.name_any(),
            application: release.spec.application.clone(),
            phase,
            blame,
            // An annotation does not raise the generation.
            behind: !is_unreadable(release)
                && (status.observed_generation != release.metadata.generation
                    || Commands::observed(status).as_ref() != Some(&commands)
                    || commands.approves(status)),
            step: status.achieved_step.as_ref().map(|step| step.name.clone()),
            incumbent: status.incumbent.clone(),
            images: status.images.clone(),
            incumbent_images: status.incumbent_images.clone(),
            findings: findings_of(status.message.as_deref().unwrap_or("Baton has not seen it yet.")).into(),
            created: release.creation_timestamp().map(|time| time.0),
            past: phase == Phase::Superseded
                || (is_follow(release) && phase == Phase::Complete)
                || (phase == Phase::Aborted && record_of(release).is_some_and(|it| it.retired)),
            follow: is_follow(release),
            suspended: UserAnnotations::read(release.annotations()).suspend.is_some(),
            first_seen: status.history.first().map(|entry| entry.time.0),
        }
    }

    /// Sorts an application's Releases, the oldest first.
    pub fn age_order(&self) -> impl Ord + use<> {
        (self.created, self.first_seen.unwrap_or(Timestamp::MAX))
    }

    /// Whether it was refused, and its application has had a better Release since. Its phase never changes,
    /// so only the others can tell.
    pub fn is_corrected_by<'a>(&self, same_application: impl IntoIterator<Item = &'a Self>) -> bool {
        let corrects =
            |it: &Self| it.phase != Phase::Invalid && !it.follow && it.age_order() > self.age_order();
        self.phase == Phase::Invalid && same_application.into_iter().any(corrects)
    }

    pub fn take_as_past(&mut self) {
        (self.past, self.blame) = (true, None);
    }

    /// Trouble first, then what waits for a person, then what moves.
    pub fn urgency(&self) -> u8 {
        match self.phase {
            _ if self.blame.is_some() => 0,
            _ if self.past => 4,
            _ if self.suspended => 1,
            Phase::WaitingForCommand => 1,
            Phase::Complete | Phase::Aborted => 3,
            _ => 2,
        }
    }
}

/// Takes the alarm off each Release that a later one has corrected. Those of one application must be adjacent.
pub fn mark_corrected(all: &mut [Overview]) {
    for own in all.chunk_by_mut(|a, b| (&a.namespace, &a.application) == (&b.namespace, &b.application)) {
        for at in 0..own.len() {
            if own[at].is_corrected_by(&*own) {
                own[at].take_as_past();
            }
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Created in the same second as every other, and first seen `order` microseconds into it.
    pub fn overview(application: &str, order: u32, phase: Phase) -> Overview {
        let time = format!("2026-01-01T00:00:00.{order:06}Z");
        let entry = json!({"number": 1, "time": time, "event": "Pending", "detail": "", "commanded": false});
        let name = format!("{application}-{order}");
        let release = json!({
            "metadata": {"namespace": "n", "name": name, "creationTimestamp": "2026-01-01T00:00:00Z"},
            "spec": {"application": application},
            "status": {"phase": phase, "history": [entry]},
        });
        Overview::of(&from_value(release).unwrap())
    }

    #[test]
    fn an_invalid_release_is_an_alarm_until_its_own_application_has_a_better_one() {
        for (other, is_alarm) in [
            (overview("shop", 3, Phase::Complete), false),
            (overview("shop", 3, Phase::Progressing), false),
            (overview("shop", 1, Phase::Complete), true),
            (overview("shop", 3, Phase::Invalid), true),
            (overview("cart", 3, Phase::Complete), true),
            (Overview { follow: true, ..overview("shop", 3, Phase::Complete) }, true),
        ] {
            let mut all = [overview("shop", 2, Phase::Invalid), other];
            mark_corrected(&mut all);
            assert_eq!((all[0].blame.is_some(), all[0].past), (is_alarm, !is_alarm), "{:?}", all[1]);
        }
    }
}
