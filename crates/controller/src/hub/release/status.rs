//! Writes a Release's status: news at once, and mere counts at a rate that spares the hub.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use baton_api::{Phase, ReleaseStatus, Strategy};
use baton_core::model::{AppKey, stored};
use baton_core::plan::rollout::Summary;
use baton_core::plan::{conditions, history};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Client;

use super::{events, signatures};
use crate::hub::history::HistoryReconciler;
use crate::hub::status;
use crate::hub::store::{BundleStore, ReleaseItem, ReleaseStore, Stores};
use crate::server::metrics::Metrics;

const MOST_NOTES: usize = 50;
const MOST_IMAGES: usize = 50;
const LONGEST_IMAGE: usize = 512;

/// Limits an application's status writes that change only counts.
#[derive(Default)]
pub struct Throttle {
    last_write: Option<Instant>,
}

/// The status writes of one reconciliation, which are throttled together.
pub struct Batch {
    every: Duration,
    due: bool,
    wrote: bool,
    deferred: bool,
}

impl Throttle {
    pub fn begin(&self, every: Duration) -> Batch {
        let due = self.last_write.is_none_or(|last| last.elapsed() >= every);
        Batch { every, due, wrote: false, deferred: false }
    }

    /// When to come back for what was put off.
    pub fn end(&mut self, batch: &Batch) -> Option<Duration> {
        if batch.wrote {
            self.last_write = Some(Instant::now());
        }
        self.last_write.filter(|_| batch.deferred).map(|last| batch.every.saturating_sub(last.elapsed()))
    }
}

impl Batch {
    /// Whether to write a changed status now.
    fn admits(&mut self, is_news: bool) -> bool {
        let now = is_news || self.due;
        self.wrote |= now;
        self.deferred |= !now;
        now
    }
}

pub struct StatusWriter {
    client: Client,
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    history: Arc<HistoryReconciler>,
    metrics: Arc<Metrics>,
}

impl StatusWriter {
    pub fn new(stores: &Stores, history: Arc<HistoryReconciler>, metrics: Arc<Metrics>) -> Self {
        Self {
            client: stores.client.clone(),
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            history,
            metrics,
        }
    }

    pub async fn write(
        &self,
        application: &AppKey,
        release: &ReleaseItem,
        summary: Summary,
        batch: &mut Batch,
    ) -> kube::Result<()> {
        let info = &release.value.info;
        // Each reconciliation would otherwise build the status of every old Release anew.
        if release.value.unchanged_summary.get().is_some_and(|shown| **shown == summary) {
            return Ok(());
        }
        let past = (summary.phase == Phase::Superseded).then(|| summary.clone());
        let before = release.value.status.clone().unwrap_or_default();
        // An old Release's bundle is not expanded for this.
        let is_past = matches!(summary.phase, Phase::Superseded | Phase::Aborted) || info.follow.is_some();
        let bundle =
            release.value.bundle_name().filter(|_| !is_past).and_then(|it| self.bundles.get(application, it));
        let (chart, notes) = match &bundle {
            Some(bundle) => (bundle.chart.clone(), bundle.notes.iter().take(MOST_NOTES).cloned().collect()),
            None => (before.chart.clone(), before.notes.clone()),
        };
        let has_pods = !matches!(summary.phase, Phase::Superseded | Phase::Aborted);
        let [images, incumbent_images] = match has_pods {
            true => self.images(application, release, &before, &summary),
            false => [before.images.clone(), before.incumbent_images.clone()],
        };
        let mut after = ReleaseStatus {
            images,
            incumbent_images,
            history: Vec::new(),
            observed_commands: None,
            chart,
            notes,
            checks: if summary.checks.is_empty() { before.checks.clone() } else { summary.checks.clone() },
            observed_generation: Some(info.generation),
            conditions: conditions::of(&summary, info.generation, &before.conditions, Timestamp::now()),
            phase: Some(summary.phase),
            message: Some(summary.message),
            incumbent: summary.incumbent,
            achieved_step: summary.achieved,
            batch: summary.batch,
            passed_over: summary.passed_over,
            awaiting_approval: summary.awaiting_approval,
            required_strategies: summary.required_strategies,
            strategy: info
                .strategy_name
                .as_ref()
                .map(|_| (*info.strategy).clone())
                .filter(Strategy::is_known),
            clusters: summary.clusters,
            sad_pods: summary.sad_pods,
            record: match &info.record {
                Ok(record) => record.as_ref().map(stored::write),
                Err(_) => before.record.clone(),
            },
        };
        let api = self.releases.api(application);
        let (signature, now) = (signatures::verified(&api, release, &before).await, Timestamp::now());
        let steps: Vec<_> = info.strategy.steps.iter().map(|step| step.name.as_str()).collect();
        let news = history::record(&before, &mut after, &release.value.commands, &steps, signature, now);
        if before == after {
            if let Some(summary) = past {
                release.value.unchanged_summary.get_or_init(|| Box::new(summary));
            }
            return Ok(());
        }
        if !batch.admits(is_news(&before, &after)) {
            return Ok(());
        }
        // First, so that a crash repeats an Event and never loses one.
        events::emit(&self.client, application, release, &before, &after).await;
        status::write(&api, &self.releases.cache, release, Some(&before), &after).await?;
        self.metrics.count(&before.history, &news);
        self.history.collect(application);
        Ok(())
    }

    /// The Release's, and its incumbent's. A bundle never changes, so it is expanded for this only once.
    fn images(
        &self,
        application: &AppKey,
        release: &ReleaseItem,
        before: &ReleaseStatus,
        summary: &Summary,
    ) -> [Vec<String>; 2] {
        let images_in = |bundles: BTreeSet<&str>| {
            let bundles =
                Vec::from_iter(bundles.into_iter().filter_map(|it| self.bundles.get(application, it)));
            let images = BTreeSet::from_iter(bundles.iter().flat_map(|it| it.images()));
            Vec::from_iter(images.into_iter().take(MOST_IMAGES).map(|it| format!("{it:.LONGEST_IMAGE$}")))
        };
        let (info, record) = (&release.value.info, release.value.info.record());
        let own = match record {
            _ if !before.images.is_empty() => before.images.clone(),
            Some(record) => images_in(record.variant_bundles().chain([&*record.installs().bundle]).collect()),
            None => {
                let variants = info.bundled.variants.values().map(|it| &*it.bundle);
                images_in(variants.chain(info.bundle.as_deref().ok()).collect())
            }
        };
        let incumbents = record.iter().flat_map(|it| it.incumbents()).filter(|_| summary.incumbent.is_some());
        let replaced = match before.incumbent == summary.incumbent && !before.incumbent_images.is_empty() {
            true => before.incumbent_images.clone(),
            false => images_in(incumbents.map(|it| &*it.bundle).collect()),
        };
        [own, replaced]
    }
}

fn is_news(before: &ReleaseStatus, after: &ReleaseStatus) -> bool {
    // That the pods of a step have started changes only counts: the step's end is the news.
    let stands = |(old, new): (&Condition, &Condition)| {
        old.status == new.status || (old.reason == "Starting" && new.status == "True")
    };
    // One cluster's arrival is no news, or a step would cost a write for each.
    let skips =
        |status: &ReleaseStatus| status.clusters.iter().map(|it| it.skipped.is_some()).collect::<Vec<_>>();
    (before.observed_generation, before.phase, &before.achieved_step, &before.record)
        != (after.observed_generation, after.phase, &after.achieved_step, &after.record)
        || skips(before) != skips(after)
        || before.observed_commands != after.observed_commands
        || before.conditions.len() != after.conditions.len()
        || !before.conditions.iter().zip(&after.conditions).all(stands)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn pods_that_have_started_are_no_news_and_any_other_verdict_is() {
        let status = |(verdict, reason): (&str, &str)| -> ReleaseStatus {
            let healthy = json!({"type": "Healthy", "status": verdict, "reason": reason, "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z"});
            serde_json::from_value(json!({"phase": "Progressing", "conditions": [healthy]})).unwrap()
        };
        let (starting, healthy, sick) =
            (("Unknown", "Starting"), ("True", "Healthy"), ("False", "Unhealthy"));
        for (before, after, expected) in [
            (starting, healthy, false),
            (healthy, starting, true),
            (starting, sick, true),
            (sick, starting, true),
            (healthy, ("Unknown", "ClusterUnreachable"), true),
        ] {
            assert_eq!(is_news(&status(before), &status(after)), expected, "{before:?} to {after:?}");
        }
    }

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
