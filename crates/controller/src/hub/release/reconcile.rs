//! One reconciliation of one application: bring the records up to date, send the intents, report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use baton_api::{CheckStatus, Phase};
use baton_core::model::AppKey;
use baton_core::plan::rollout::{self, Application, Connectivity, Decision, Goal, Record, Summary};
use jiff::Timestamp;

use super::ReleaseReconciler;
use super::bundler::Outlined;
use super::status::Throttle;
use crate::hub::application::Stamping;
use crate::hub::store::ReleaseItem;
use crate::hub::store::fleet::Members;
use crate::runtime::{AFTER_A_FAILURE, AFTER_A_STALE_VIEW, Priority, explain, is_outdated, until};

/// A write to the hub that fails for this long shows in the Release's status.
const REPORT_FAILURE_AFTER: Duration = Duration::from_secs(3);

/// What is kept between reconciliations. Losing it only delays.
#[derive(Default)]
pub struct AppState {
    failing_since: Option<Instant>,
    throttle: Throttle,
    outlined: Outlined,
    /// With the UID of their Release: the results that ended a gate, which no status has had a turn to show.
    last_checks: Option<(String, Vec<CheckStatus>)>,
    released_bundles: BTreeSet<String>,
    unused_bundles: BTreeMap<String, Instant>,
}

struct FailedWrite {
    /// The Release whose status is to show it.
    release: Option<String>,
    doing: &'static str,
    error: kube::Error,
}

fn failed(release: Option<&str>, doing: &'static str) -> impl FnOnce(kube::Error) -> FailedWrite {
    move |error| FailedWrite { release: release.map(str::to_owned), doing, error }
}

struct Reconciliation<'a> {
    reconciler: &'a ReleaseReconciler,
    key: &'a AppKey,
    state: &'a mut AppState,
    /// In the order of `application.releases`.
    releases: Vec<ReleaseItem>,
    members: Members,
    application: Application,
    stamping: Stamping,
    /// The hub is still being listed.
    is_early: bool,
    /// The times after which to come back. The soonest counts.
    again: Vec<Duration>,
}

impl ReleaseReconciler {
    pub(super) async fn reconcile(self: Arc<Self>, key: AppKey) -> anyhow::Result<Option<Duration>> {
        if !self.is_known(&key).await {
            return Ok(None);
        }
        let mut state = self.states.lock().remove(&key).unwrap_or_default();
        let stamping = self.applications.stamp(&key).await;
        let mut reconciliation = Reconciliation::new(&self, &key, &mut state, stamping);
        let outcome = match reconciliation.run().await {
            Ok(()) => {
                reconciliation.state.failing_since = None;
                Ok(reconciliation.again.iter().copied().min())
            }
            Err(FailedWrite { error, .. }) if is_outdated(&error) => Ok(Some(AFTER_A_STALE_VIEW)),
            Err(failure) => Err(reconciliation.report(&failure).await),
        };
        let has_slot = |it: &ReleaseItem| it.value.info.record().is_some_and(|record| record.slot);
        if !reconciliation.releases.iter().any(has_slot) {
            self.releases.drop_expanded(&key);
        }
        if !reconciliation.releases.is_empty() || !matches!(outcome, Ok(None)) {
            self.states.lock().insert(key, state);
        }
        outcome
    }
}

impl<'a> Reconciliation<'a> {
    fn new(
        reconciler: &'a ReleaseReconciler,
        key: &'a AppKey,
        state: &'a mut AppState,
        stamping: Stamping,
    ) -> Self {
        let (releases, members) = (reconciler.releases.of(key), reconciler.fleet.members());

        let duplicates =
            members.iter().filter_map(|(name, it)| Some((name.clone(), it.duplicate_of.clone()?)));
        let (allowed, disallowed): (Vec<_>, Vec<_>) =
            members.iter().partition(|(_, it)| it.info.spec.takes(&key.namespace));
        let allowed = allowed.into_iter().filter_map(|(name, it)| {
            Some((
                name.clone(),
                rollout::Member { info: it.info.clone(), connectivity: it.connectivity(key)? },
            ))
        });
        let now = Timestamp::now();
        let (blocks, next_change) = reconciler.blocks.covering(&key.namespace, now);
        let again = stamping
            .again
            .into_iter()
            .chain(next_change.filter(|_| !releases.is_empty()).map(until))
            .collect();
        let application = Application {
            now,
            blocks,
            required_strategies: reconciler.strategies.required_in(&key.namespace).unwrap_or_default(),
            measurements: reconciler.checks.measurements(key),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            terminating: reconciler.namespaces.is_terminating(&key.namespace),
            releases: releases.iter().map(|release| release.value.info.clone()).collect(),
            members: allowed.collect(),
            disallowed: disallowed.into_iter().map(|(name, _)| name.clone()).collect(),
            duplicates: duplicates.collect(),
            follows: reconciler.applications.follows(key),
            ..Application::default()
        };
        let is_early = !reconciler.listing.is_finished();
        Self { reconciler, key, state, releases, members, application, stamping, is_early, again }
    }

    fn named(&self, name: &str) -> Option<&ReleaseItem> {
        self.releases.iter().find(|release| release.name == name)
    }

    async fn run(&mut self) -> Result<(), FailedWrite> {
        let (ReleaseReconciler { bundler, releases, history, .. }, key) = (self.reconciler, self.key);
        if bundler
            .bundle_unstarted(key, &mut self.releases, &mut self.application, &mut self.state.outlined)
            .await
        {
            self.again.push(AFTER_A_FAILURE);
        }
        // A member says neither when it has become slow, nor when it has listed one namespace.
        let is_urgent = releases.priority(key) == Priority::Urgent;
        let is_awaited = |it: &rollout::Member| matches!(it.connectivity, Connectivity::Connecting { slow } if is_urgent || !slow);
        if self.application.members.values().any(is_awaited) {
            self.again.push(AFTER_A_STALE_VIEW);
        }
        match self.decide() {
            Decision::Wait => {}
            // Its last events would reach no Webhook, as those start after the lists.
            Decision::RemoveFinalizer { .. } if self.is_early => {}
            Decision::Record { release: name, record } => {
                self.keep_last_checks(&name, &record);
                if let Some(release) = self.named(&name) {
                    let written = releases.write_record(key, release, &record).await;
                    written.map_err(failed(Some(&name), "write the record"))?;
                }
                self.again.push(Duration::ZERO);
            }
            Decision::RemoveFinalizer { release: name } => {
                if let Some(release) = self.named(&name).cloned() {
                    history.save(key, &release).await;
                    let removed = releases.remove_finalizer(key, &release).await;
                    removed.map_err(failed(Some(&name), "remove the finalizer"))?;
                    let variants = release.value.info.record().into_iter().flat_map(Record::variant_bundles);
                    self.state
                        .released_bundles
                        .extend(variants.chain(release.value.bundle_name()).map(Into::into));
                }
                self.again.push(Duration::ZERO);
            }
            Decision::SendIntents(goal) => {
                let goal = goal.as_ref();
                let sides =
                    goal.iter().flat_map(|goal| goal.intents.values()).flat_map(|intent| intent.sides());
                let bundles = sides.map(|side| side.release.bundle.as_str()).collect();
                self.send_intents(goal, &bundles).await?;
                self.reconciler.applications.follow(key, &self.application, &mut self.stamping).await;
                self.again.extend(self.stamping.follow_again);
                self.write_statuses(goal).await?;
                self.clean_up(&bundles).await?;
            }
        }
        Ok(())
    }

    fn keep_last_checks(&mut self, name: &str, record: &Record) {
        let has_gate = |it: &ReleaseItem| {
            it.name == name && it.value.info.record().is_some_and(|old| old.gate.is_some())
        };
        if let Some(index) = self.releases.iter().position(has_gate).filter(|_| record.gate.is_none())
            && let Some(summary) =
                rollout::describe(&self.application).swap_remove(index).filter(|it| !it.checks.is_empty())
        {
            self.state.last_checks = Some((self.releases[index].uid.clone(), summary.checks));
        }
    }

    /// Decides as if a slot were free, and again if the decision needs one and there is none.
    fn decide(&mut self) -> Decision {
        let budgets = &self.reconciler.budgets;
        let decision = rollout::decide(&self.application);
        let shows_queued = self.releases.iter().any(|release| release.value.shows_queued());
        let wants = rollout::wants_slot(&self.application, &decision, shows_queued);
        let wait = budgets.ask_for_slot(self.key, rollout::usage(&self.application), wants);
        let waits_to_start = |it: &ReleaseItem| it.value.shows_queued() && it.value.info.record().is_none();
        let is_being_replaced = self.stamping.is_settling() && self.releases.iter().any(waits_to_start);
        let wait = wait.or_else(|| is_being_replaced.then(|| budgets.reasons_to_wait(self.key)));
        self.application.queued = wait.filter(|_| wants == Some(true));
        if self.application.queued.is_some() { rollout::decide(&self.application) } else { decision }
    }

    async fn send_intents(
        &mut self,
        goal: Option<&Goal>,
        bundles: &BTreeSet<&str>,
    ) -> Result<(), FailedWrite> {
        let (ReleaseReconciler { bundler, checks, fleet, live_config, .. }, key) =
            (self.reconciler, self.key);
        let current = goal.map(|goal| goal.release.as_str());
        let intent_for = |cluster: &str| goal?.intents.get(cluster);
        // Stopping is always safe, so it does not wait for the writes below.
        for name in self.members.keys() {
            if intent_for(name).is_none_or(|intent| intent.suspended) {
                fleet.set_intent(name, key, intent_for(name));
            }
        }
        let record = current.and_then(|name| self.named(name)?.value.info.record());
        let left_out = rollout::left_out(&self.application, |name| {
            record.is_some_and(|it| it.clusters.contains_key(name))
                || self.application.members.contains_key(name)
        });
        let has_gate = record.is_some_and(|record| record.gate.is_some());
        checks.set_desired(key, goal.map_or(&[], |goal| &goal.check_requests), has_gate);
        self.again.extend(goal.and_then(|goal| goal.requeue_at).map(until));
        for bundle in bundles {
            bundler
                .restore(key, &self.releases, &self.application, bundle)
                .await
                .map_err(failed(current, "store the bundle"))?;
        }
        self.application.notes =
            live_config.refresh(key, &self.application, goal).await.unwrap_or_else(|why| {
                self.again.push(AFTER_A_FAILURE);
                vec![why]
            });
        self.application.notes.extend(left_out);
        for name in self.members.keys() {
            fleet.set_intent(name, key, intent_for(name));
        }
        Ok(())
    }

    async fn write_statuses(&mut self, goal: Option<&Goal>) -> Result<(), FailedWrite> {
        let (ReleaseReconciler { status, targets, applications, .. }, key) = (self.reconciler, self.key);
        // The current Release's comes last: whoever waits for it then finds the others up to date.
        let mut summaries: Vec<_> = self.releases.iter().zip(rollout::describe(&self.application)).collect();
        summaries.sort_by_key(|(release, _)| goal.is_some_and(|goal| goal.release == release.name));
        let phase = summaries.last().and_then(|(_, summary)| Some(summary.as_ref()?.phase));
        targets.set_desired(
            key,
            goal,
            &self.application,
            goal.is_some() && phase.is_none_or(Phase::is_moving),
        );
        let mut batch = self.state.throttle.begin(targets.counts_every());
        for (release, summary) in summaries {
            // It may turn out that a slot was free all along.
            let Some(mut summary) = summary.filter(|it| !self.is_early || it.phase != Phase::Queued) else {
                continue;
            };
            if let Some((uid, checks)) =
                self.state.last_checks.take_if(|it| it.0 == release.uid).filter(|_| summary.checks.is_empty())
            {
                summary.checks.clone_from(&checks);
                let is_shown = release.value.status.as_ref().is_some_and(|it| it.checks == checks);
                self.state.last_checks = (!is_shown).then_some((uid, checks));
            }
            status.write(key, release, summary, &mut batch).await.map_err(failed(None, "write a status"))?;
        }
        applications.write_status(key, &self.stamping).await.map_err(failed(None, "write a status"))?;
        self.again.extend(self.state.throttle.end(&batch));
        Ok(())
    }

    async fn clean_up(&mut self, in_use: &BTreeSet<&str>) -> Result<(), FailedWrite> {
        let (ReleaseReconciler { applications, bundles, .. }, key) = (self.reconciler, self.key);
        let AppState { released_bundles, unused_bundles, .. } = self.state;
        applications.prune(key, &self.application).await.map_err(failed(None, "delete an old Release"))?;
        bundles.drop_expanded(key, &self.application, in_use);
        let next_due = bundles.delete_unused(key, &self.application, released_bundles, unused_bundles).await;
        self.again.extend(next_due.map_err(failed(None, "delete a bundle"))?);
        released_bundles.clear();
        Ok(())
    }

    async fn report(&mut self, failure: &FailedWrite) -> anyhow::Error {
        let message = format!("Baton cannot {} in the hub: {}", failure.doing, explain(&failure.error));
        if self.state.failing_since.get_or_insert_with(Instant::now).elapsed() >= REPORT_FAILURE_AFTER
            && let Some(release) = failure.release.as_ref().and_then(|name| self.named(name))
        {
            let summary = Summary::new(Phase::Blocked, message.clone());
            // If this fails too, the log is all there is.
            let _ = self
                .reconciler
                .status
                .write(self.key, release, summary, &mut self.state.throttle.begin(Duration::ZERO))
                .await;
        }
        anyhow!(message)
    }
}
