//! Writes statuses: news at once, and mere counts at a pace that spares the hub.

use std::time::{Duration, Instant};

use baton_api::{Phase, ReleaseStatus};
use baton_core::model::{AppKey, stored};
use baton_core::plan::rollout::Summary;
use baton_core::plan::{conditions, history};
use jiff::Timestamp;
use kube::Api;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use super::Hub;
use super::releases::Known;
use crate::runtime::{Cache, Fact, Item, deadline, is_missing, patch_params};

pub const COUNTS_EVERY: Duration = Duration::from_secs(2);
const MOST_NOTES: usize = 50;

#[derive(Default)]
pub struct Pace {
    last_write: Option<Instant>,
}

/// One round's status writes.
pub struct Turn {
    due: bool,
    wrote: bool,
    deferred: bool,
}

impl Pace {
    pub fn turn(&self) -> Turn {
        Turn {
            due: self.last_write.is_none_or(|last| last.elapsed() >= COUNTS_EVERY),
            wrote: false,
            deferred: false,
        }
    }

    /// When to come back for what was put off.
    pub fn end(&mut self, turn: &Turn) -> Option<Duration> {
        if turn.wrote {
            self.last_write = Some(Instant::now());
        }
        self.last_write.filter(|_| turn.deferred).map(|last| COUNTS_EVERY.saturating_sub(last.elapsed()))
    }
}

impl Turn {
    /// Whether to write a changed status now.
    pub fn admits(&mut self, is_news: bool) -> bool {
        let now = is_news || self.due;
        self.wrote |= now;
        self.deferred |= !now;
        now
    }
}

/// Replaces a status, unless the object has changed since it was judged.
pub async fn write<T: Fact, S: Serialize>(
    api: &Api<T::Object>,
    cache: &Cache<T>,
    item: &Item<T>,
    before: Option<&S>,
    after: &S,
) -> kube::Result<()> {
    let mut status = json!(after);
    for field in json!(before).as_object().into_iter().flat_map(|fields| fields.keys()) {
        if status.get(field).is_none() {
            status[field] = Value::Null;
        }
    }
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": item.version.to_string()}, "status": status}));
    match deadline(api.patch_status(&item.name, &patch_params(), &patch)).await {
        Err(error) if is_missing(&error) => {}
        written => cache.absorb(&written?),
    }
    Ok(())
}

impl Hub {
    pub(super) async fn write_release_status(
        &self,
        application: &AppKey,
        release: &Known,
        summary: Summary,
        turn: &mut Turn,
    ) -> kube::Result<()> {
        let candidate = &release.fact.candidate;
        // Each round would otherwise build the status of every old Release anew.
        if release.fact.shown.get().is_some_and(|shown| **shown == summary) {
            return Ok(());
        }
        let past = (summary.phase == Phase::Superseded).then(|| summary.clone());
        let before = release.fact.status.clone().unwrap_or_default();
        // An old Release's bundle is not expanded for this.
        let is_past = matches!(summary.phase, Phase::Superseded | Phase::Aborted);
        let bundle = release
            .fact
            .bundle_name()
            .filter(|_| !is_past)
            .and_then(|it| self.stored_bundle(application, it));
        let (chart, notes) = match &bundle {
            Some(bundle) => (bundle.chart.clone(), bundle.notes.iter().take(MOST_NOTES).cloned().collect()),
            None => (before.chart.clone(), before.notes.clone()),
        };
        let mut after = ReleaseStatus {
            history: Vec::new(),
            observed_commands: None,
            chart,
            notes,
            checks: if summary.checks.is_empty() { before.checks.clone() } else { summary.checks.clone() },
            observed_generation: Some(candidate.generation),
            conditions: conditions::of(&summary, candidate.generation, &before.conditions, Timestamp::now()),
            phase: Some(summary.phase),
            message: Some(summary.message),
            incumbent: summary.incumbent,
            achieved_step: summary.achieved,
            clusters: summary.clusters,
            sad_pods: summary.sad_pods,
            record: match &candidate.record {
                Ok(record) => record.as_ref().map(stored::write),
                Err(_) => before.record.clone(),
            },
        };
        let (proof, now) = (self.proof(application, release, &before).await, Timestamp::now());
        let steps: Vec<_> = candidate.strategy.steps.iter().map(|step| step.name.as_str()).collect();
        let news = history::record(&before, &mut after, &release.fact.commands, &steps, proof, now);
        if before == after {
            if let Some(summary) = past {
                release.fact.shown.get_or_init(|| Box::new(summary));
            }
            return Ok(());
        }
        if !turn.admits(is_news(&before, &after)) {
            return Ok(());
        }
        // First, so that a crash repeats an Event and never loses one.
        self.announce(application, release, &before, &after).await;
        let written =
            write(&self.release_api(application), &self.seen.releases, release, Some(&before), &after).await;
        if written.is_ok() {
            self.services.metrics.count(&before.history, &news);
            self.seen.releases.group(application).iter().for_each(|it| self.archive.take_in(application, it));
        }
        written
    }
}

fn is_news(before: &ReleaseStatus, after: &ReleaseStatus) -> bool {
    let verdicts = |status: &ReleaseStatus| {
        status.conditions.iter().map(|condition| condition.status.clone()).collect::<Vec<_>>()
    };
    // One cluster's arrival is no news, or a step would cost a write for each.
    let skips =
        |status: &ReleaseStatus| status.clusters.iter().map(|it| it.skipped.is_some()).collect::<Vec<_>>();
    (before.observed_generation, before.phase, &before.achieved_step, &before.record)
        != (after.observed_generation, after.phase, &after.achieved_step, &after.record)
        || skips(before) != skips(after)
        || before.observed_commands != after.observed_commands
        || verdicts(before) != verdicts(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_that_arrives_is_no_news_and_a_skip_or_a_phase_is() {
        let status = |phase: &str, cluster: Value| -> ReleaseStatus {
            serde_json::from_value(json!({"phase": phase, "clusters": [cluster]})).unwrap()
        };
        let moving = json!({"name": "eu", "achieved": false});
        for (after, expected) in [
            (status("Progressing", json!({"name": "eu", "achieved": true})), false),
            (status("Progressing", json!({"name": "eu", "achieved": false, "skipped": "down"})), true),
            (status("ContenderUnhealthy", moving.clone()), true),
        ] {
            assert_eq!(is_news(&status("Progressing", moving.clone()), &after), expected, "{after:?}");
        }
    }
}
