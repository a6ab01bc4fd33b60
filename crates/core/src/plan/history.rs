//! What a new status adds to a Release's history, and who is to be named for it.

use std::collections::BTreeMap;

use baton_api::{HistoryEntry, Phase, Release, ReleaseStatus, Strategy, keys};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde::{Deserialize, Serialize};

use super::conditions::{HEALTHY, INCUMBENT_HEALTHY};
use super::rollout::{findings_of, list, reason};
use crate::model::{annotation, digest, short_line};

const MOST_ENTRIES: usize = 64;
const LONGEST_DETAIL: usize = 300;
const TARGET_STEP: &str = "targetStep";
const ABORTED: &str = "aborted";
const SIGNATURE: &str = "signature";

/// Each annotation, and the event of setting it.
const ANNOTATIONS: [(&str, &str); 11] = [
    (keys::APPROVE, "Approved"),
    (keys::FORCE, "Forced"),
    (keys::SKIP_GATES, "SkippedGates"),
    (keys::SKIP_CLUSTERS, "SkippedClusters"),
    (keys::OVERRIDE_BLOCK, "OverrodeBlock"),
    (keys::SCALE, "Scaled"),
    (keys::CANARY_PODS, "NamedPods"),
    (keys::SUSPEND, "Suspended"),
    (keys::ROLLED_BACK_TO, "RolledBack"),
    (keys::SHIPPED, "Shipped"),
    (keys::UNINSTALL, "AllowedUninstall"),
];

/// One entry of a history, with the Release that it is of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub application: String,
    pub release: String,
    pub release_uid: String,
    #[serde(flatten)]
    pub entry: HistoryEntry,
}

/// All that a person can change on a Release, by field or annotation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commands(BTreeMap<String, String>);

/// Says which commands one write gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// A signature that was copied, or was there at creation, is for another UID.
    uid: String,
    /// Tells two equal commands apart.
    version: String,
    changes: Changes,
}

/// Each value before and after. Two commands that were seen as one match neither's signature.
type Changes = BTreeMap<String, [Option<String>; 2]>;

impl Commands {
    pub fn of(release: &Release) -> Self {
        Self::under(release, release.strategy())
    }

    /// For a Strategy that the status may not show yet.
    pub fn under(release: &Release, strategy: &Strategy) -> Self {
        let annotation = |key: &str| annotation(&release.metadata, key);
        let annotations = ANNOTATIONS.iter().filter_map(|(key, _)| Some((*key, shorten(annotation(key)?))));
        let step =
            strategy.index_of(release.spec.target_step.as_ref()).map(|it| (TARGET_STEP, it.to_string()));
        let aborted = release.spec.aborted.filter(|it| *it).map(|it| (ABORTED, it.to_string()));
        let signature = annotation(keys::SIGNED).map(|text| (SIGNATURE, digest(text)));
        Self(
            annotations
                .chain(step)
                .chain(aborted)
                .chain(signature)
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }

    pub fn observed(status: &ReleaseStatus) -> Option<Self> {
        serde_json::from_str(status.observed_commands.as_ref()?).ok()
    }

    /// The step that `baton.dev/approve` names.
    pub fn approval(&self) -> Option<&str> {
        self.0.get(keys::APPROVE).map(String::as_str)
    }

    /// Whether it approves the step that this status waits at.
    pub fn approves(&self, status: &ReleaseStatus) -> bool {
        status.awaiting_approval.as_deref().is_some_and(|step| self.approval() == Some(&shorten(step)))
    }

    fn changes_from(&self, before: &Self) -> Changes {
        let keys = self
            .0
            .keys()
            .chain(before.0.keys())
            .filter(|key| *key != SIGNATURE && self.0.get(*key) != before.0.get(*key));
        keys.map(|key| (key.clone(), [before, self].map(|it| it.0.get(key).cloned()))).collect()
    }

    /// A signature counts once: in the first status that is written after it.
    pub fn is_newly_signed(&self, before: &ReleaseStatus) -> bool {
        self.0
            .get(SIGNATURE)
            .is_some_and(|own| Self::observed(before).is_none_or(|it| it.0.get(SIGNATURE) != Some(own)))
    }
}

impl Signature {
    pub fn of_edit(before: &Release, after: &Release) -> Self {
        let (uid, version) = (
            before.metadata.uid.clone().unwrap_or_default(),
            before.metadata.resource_version.clone().unwrap_or_default(),
        );
        Self { uid, version, changes: Commands::of(after).changes_from(&Commands::of(before)) }
    }

    /// With the name under it.
    pub fn on(release: &Release) -> Option<(Self, String)> {
        let signature: Self = serde_json::from_str(annotation(&release.metadata, keys::SIGNED)?).ok()?;
        Some((signature, annotation(&release.metadata, keys::SIGNED_BY)?.to_owned()))
            .filter(|(it, _)| Some(&it.uid) == release.metadata.uid.as_ref())
    }
}

fn shorten(text: &str) -> String {
    short_line(text, LONGEST_DETAIL)
}

pub fn entry(status: &ReleaseStatus, event: &str, detail: &str, now: Timestamp) -> HistoryEntry {
    let health = |kind| {
        status.condition(kind).map(|it| shorten(if it.message.is_empty() { &it.reason } else { &it.message }))
    };
    HistoryEntry {
        number: status.history.last().map_or(1, |last| last.number.saturating_add(1)),
        // The server keeps microseconds.
        time: MicroTime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)),
        event: event.into(),
        detail: shorten(detail),
        commanded: false,
        user: None,
        health: health(HEALTHY),
        incumbent_health: health(INCUMBENT_HEALTHY),
    }
}

/// Gives `after` its history and its commands, and returns the new entries. `proof` is a signature
/// that is new, and that the admission policy is known to have checked.
pub fn record(
    before: &ReleaseStatus,
    after: &mut ReleaseStatus,
    commands: &Commands,
    steps: &[&str],
    proof: Option<&(Signature, String)>,
    now: Timestamp,
) -> Vec<HistoryEntry> {
    let earlier = Commands::observed(before).unwrap_or_default();
    let index = |commands: &Commands| {
        commands.0.get(TARGET_STEP).and_then(|it| it.parse::<usize>().ok()).unwrap_or(0)
    };
    let mut news = Vec::new();
    for (key, change) in commands.changes_from(&earlier) {
        let step = || format!("to step {}", steps.get(index(commands)).unwrap_or(&""));
        let (event, detail) = match (key.as_str(), &change[1]) {
            (TARGET_STEP, None) => ("Annotated", "targetStep names no step, and has no effect".into()),
            (TARGET_STEP, _) if change[0].is_none() => {
                ("Created", format!("to go as far as step {}", steps.get(index(commands)).unwrap_or(&"")))
            }
            (TARGET_STEP, _) => {
                (if index(commands) > index(&earlier) { "Advanced" } else { "WentBack" }, step())
            }
            (ABORTED, Some(_)) => ("AskedToAbort", String::new()),
            (ABORTED, None) => ("Retried", String::new()),
            // Baton removes it.
            (keys::APPROVE, None) => continue,
            (keys::APPROVE, Some(value)) if !commands.approves(after) => {
                ("Annotated", format!("{key}={value}, which was not asked for and has no effect"))
            }
            (_, None) => ("Withdrew", key.clone()),
            (keys::FORCE | keys::SKIP_GATES, Some(value)) if reason(value).is_none() => {
                ("Annotated", format!("{key}={value}, which is no reason and has no effect"))
            }
            (_, Some(value)) => {
                (ANNOTATIONS.iter().find(|it| it.0 == key).map_or("Annotated", |it| it.1), value.clone())
            }
        };
        let user = proof
            .filter(|(signature, _)| signature.changes.get(&key) == Some(&change))
            .map(|(_, user)| shorten(user));
        // What the person saw, and not what came of it.
        let observed = if before.phase.is_some() { before } else { &*after };
        news.push(HistoryEntry { commanded: true, user, ..entry(observed, event, &detail, now) });
    }
    if let Some(step) =
        after.achieved_step.as_ref().filter(|step| before.achieved_step.as_ref() != Some(step))
    {
        // Steps that took no time pass between two statuses.
        let first = before.achieved_step.as_ref().map_or(step.index, |old| step.index.min(old.index + 1));
        news.extend((first..=step.index).filter_map(|index| steps.get(index as usize)).map(|name| {
            let is_passed_over = after.passed_over.iter().any(|it| it == name);
            entry(after, if is_passed_over { "StepPassedOver" } else { "StepAchieved" }, name, now)
        }));
    }
    if let Some(batch) = after.batch.filter(|batch| before.batch.map(|it| it.number) != Some(batch.number)) {
        let own = Vec::from_iter(after.clusters.iter().filter(|it| it.batch == Some(batch.number)));
        let step = own.iter().find_map(|it| it.step.as_deref()).unwrap_or_default();
        let clusters = list(own.iter().map(|it| &it.name), ", ");
        news.push(entry(
            after,
            "BatchStarted",
            &format!("{step}, {} of {}: {clusters}", batch.number, batch.count),
            now,
        ));
    }
    if let Some(step) =
        after.awaiting_approval.as_ref().filter(|it| before.awaiting_approval.as_ref() != Some(it))
    {
        news.push(entry(after, "ApprovalRequested", step, now));
    }
    if let Some(phase) = after.phase.filter(|phase| before.phase != Some(*phase)) {
        let has_no_pods = after.condition(HEALTHY).is_some_and(|it| it.reason == "NoPods");
        let message = match (before.phase, phase) {
            (Some(Phase::Degraded), Phase::Complete) if has_no_pods => {
                "It has not recovered: its last pods have been removed."
            }
            _ => after.message.as_deref().unwrap_or_default(),
        };
        // An abort ends the judging of its release, and what led to it is still worth a word.
        let entry = entry(after, &phase.to_string(), findings_of(message), now);
        let last_known = before
            .history
            .last()
            .and_then(|it| it.health.clone())
            .filter(|_| matches!(phase, Phase::Aborting | Phase::Aborted));
        let failed = message
            .split_once("as it was unhealthy ")
            .map(|(_, cause)| shorten(&format!("Unhealthy {}", findings_of(cause))));
        news.push(HistoryEntry { health: entry.health.clone().or(failed).or(last_known), ..entry });
    }

    let first = entry(before, "", "", now).number;
    news.iter_mut().zip(first..=u32::MAX).for_each(|(entry, number)| entry.number = number);
    after.history = [&before.history[..], &news].concat();
    while after.history.len() > MOST_ENTRIES {
        // A flapping release is not to push out who forced it.
        let oldest = after.history.iter().take(MOST_ENTRIES / 2).position(|entry| !entry.commanded);
        after.history.remove(oldest.unwrap_or(0));
    }
    after.observed_commands = serde_json::to_string(commands).ok();
    news
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::conditions;
    use crate::plan::rollout::{Health, Summary};

    fn release(step: u32, force: Option<&str>) -> Release {
        let sides = json!({"incumbent": 0, "contender": 100});
        let steps = ["a", "b", "c"].map(|name| json!({"name": name, "capacity": sides, "traffic": sides}));
        let annotations = force.map(|why| json!({keys::FORCE: why}));
        let spec = json!({"application": "shop", "targetStep": step, "strategy": {"steps": steps}});
        serde_json::from_value(json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Release", "metadata": {"uid": "1", "annotations": annotations}, "spec": spec})).unwrap()
    }

    fn write(
        status: &mut ReleaseStatus,
        phase: Phase,
        release: &Release,
        proof: Option<&(Signature, String)>,
    ) -> Vec<HistoryEntry> {
        let before =
            std::mem::replace(status, ReleaseStatus { phase: Some(phase), ..ReleaseStatus::default() });
        record(&before, status, &Commands::of(release), &["a", "b", "c"], proof, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_user_is_named_only_for_the_very_command_that_they_signed() {
        let proof = (Signature::of_edit(&release(0, None), &release(1, None)), "ada".to_owned());
        for (observed, expected) in [
            (release(1, None), vec![("Advanced", true)]),
            (release(2, None), vec![("Advanced", false)]),
            (release(0, Some("<why>")), vec![("Annotated", false)]),
            (release(1, Some("why")), vec![("Forced", false), ("Advanced", true)]),
        ] {
            let mut status = ReleaseStatus::default();
            write(&mut status, Phase::Progressing, &release(0, None), None);
            let news = write(&mut status, Phase::Progressing, &observed, Some(&proof));
            assert_eq!(
                Vec::from_iter(news.iter().map(|it| (it.event.as_str(), it.user.is_some()))),
                expected
            );
        }
    }

    #[test]
    fn a_sick_incumbent_that_has_lost_its_pods_is_not_told_as_recovered() {
        for (health, expected) in [(Health::Healthy, false), (Health::NoPods, true)] {
            let (release, mut before) = (release(0, None), ReleaseStatus::default());
            write(&mut before, Phase::Degraded, &release, None);
            let summary = Summary { healthy: Some(health), ..Summary::new(Phase::Complete, String::new()) };
            let conditions = conditions::of(&summary, 1, &[], Timestamp::UNIX_EPOCH);
            let mut after = ReleaseStatus { phase: Some(Phase::Complete), conditions, ..before.clone() };
            let news = record(&before, &mut after, &Commands::of(&release), &[], None, Timestamp::UNIX_EPOCH);
            assert_eq!(news[0].detail.contains("has not recovered"), expected);
        }
    }

    #[test]
    fn a_webhook_can_ask_for_each_event_of_an_annotation() {
        for (_, event) in ANNOTATIONS {
            assert!(baton_api::history_events().any(|it| it == event), "{event}");
        }
    }

    #[test]
    fn only_the_approval_that_is_asked_for_is_one() {
        for (awaited, expected) in [(Some("a"), "Approved"), (Some("b"), "Annotated"), (None, "Annotated")] {
            let mut release = release(0, None);
            let mut before = ReleaseStatus::default();
            write(&mut before, Phase::WaitingForCommand, &release, None);
            before.awaiting_approval = awaited.map(Into::into);
            release.metadata.annotations = Some([(keys::APPROVE.into(), "a".into())].into());
            let news = record(
                &before,
                &mut before.clone(),
                &Commands::of(&release),
                &["a"],
                None,
                Timestamp::UNIX_EPOCH,
            );
            assert_eq!(Vec::from_iter(news.iter().map(|it| it.event.as_str())), [expected]);
        }
    }

    #[test]
    fn a_step_back_is_not_taken_for_the_advance_that_it_shortened() {
        let proof = (Signature::of_edit(&release(2, None), &release(1, None)), "ada".to_owned());
        let mut status = ReleaseStatus::default();
        assert_eq!(write(&mut status, Phase::Progressing, &release(0, None), None)[0].event, "Created");
        let news = write(&mut status, Phase::Progressing, &release(1, None), Some(&proof));
        assert_eq!((news[0].event.as_str(), &news[0].user), ("Advanced", &None));
    }

    #[test]
    fn the_history_is_bounded_numbered_without_a_gap_and_keeps_commands_longest() {
        for seed in 0..50 {
            let (mut random, mut status) = (fastrand::Rng::with_seed(seed), ReleaseStatus::default());
            let forced = release(0, Some("why"));
            let all: Vec<_> = (0..300)
                .flat_map(|_| write(&mut status, random.choice(Phase::ALL).unwrap(), &forced, None))
                .collect();
            assert!(all.iter().zip(1..).all(|(entry, number)| entry.number == number), "seed {seed}");
            assert_eq!(
                (status.history.len(), status.history[0].event.as_str(), status.history.last()),
                (MOST_ENTRIES, "Forced", all.last())
            );
        }
    }
}
