//! One round for one application: bring the records up to date, hand out the intents, report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use baton_api::Phase;
use baton_core::bundle::BundleError;
use baton_core::model::AppKey;
use baton_core::plan::rollout;
use baton_core::plan::rollout::{Application, Decision, Goal, ReleaseInfo, Summary};
use baton_core::plan::stamp::Settling;
use jiff::Timestamp;

use super::fleet::Joined;
use super::releases::Known;
use super::stamping::Stamping;
use super::status::Pace;
use super::{AFTER_A_FAILURE, Hub};
use crate::runtime::{AFTER_A_STALE_VIEW, explain, is_outdated, until};

/// A write to the hub that fails for this long shows in the Release's status.
const PATIENCE: Duration = Duration::from_secs(3);

/// What is remembered between rounds. Losing it only delays.
#[derive(Default)]
pub struct Memo {
    failing_since: Option<Instant>,
    pace: Pace,
    settling: Settling,
    released_bundles: BTreeSet<String>,
    unused_bundles: BTreeMap<String, Instant>,
}

/// A write to the hub that failed.
struct Obstacle {
    release: Option<String>,
    doing: &'static str,
    error: kube::Error,
}

struct Round<'a> {
    hub: &'a Hub,
    key: &'a AppKey,
    known: Vec<Known>,
    fleet: BTreeMap<String, Joined>,
    application: Application,
    stamping: Stamping,
    /// When to come back for what did not stop the round.
    again: Vec<Duration>,
}

pub async fn run(hub: Arc<Hub>, key: AppKey) -> anyhow::Result<Option<Duration>> {
    let mut memo = hub.memos.lock().remove(&key).unwrap_or_default();
    let stamping = hub.stamp(&key, &mut memo.settling).await;
    let mut round = Round::new(&hub, &key, stamping);
    round.bundle_newcomers().await;
    let outcome = match round.run(&mut memo).await {
        Ok(again) => {
            memo.failing_since = None;
            Ok(round.again.iter().copied().chain(again).min())
        }
        Err(Obstacle { error, .. }) if is_outdated(&error) => Ok(Some(AFTER_A_STALE_VIEW)),
        Err(obstacle) => Err(round.tell_of(&obstacle, &mut memo).await),
    };
    if !round.known.is_empty() || !matches!(outcome, Ok(None)) {
        hub.memos.lock().insert(key.clone(), memo);
    }
    outcome
}

impl<'a> Round<'a> {
    fn new(hub: &'a Hub, key: &'a AppKey, stamping: Stamping) -> Self {
        let (known, fleet) = (hub.releases_of(key), hub.fleet.lock().clone());
        // Left out, and not only at placement, as a namespace's users can write a record.
        let (open, disallowed): (Vec<_>, Vec<_>) =
            fleet.iter().partition(|(_, it)| it.info.spec.takes(&key.namespace));
        let members = open.into_iter().map(|(name, joined)| {
            (
                name.clone(),
                rollout::Member { info: joined.info.clone(), connectivity: joined.member.connectivity(key) },
            )
        });
        let now = Timestamp::now();
        let (blocks, next_change) = hub.blocks_over(&key.namespace, now);
        let again =
            stamping.again.into_iter().chain(next_change.filter(|_| !known.is_empty()).map(until)).collect();
        let application = Application {
            now,
            blocks,
            measurements: hub.checks.measurements(key),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            terminating: hub.is_ending(key),
            releases: known.iter().map(|release| release.fact.candidate.clone()).collect(),
            members: members.collect(),
            disallowed: disallowed.into_iter().map(|(name, _)| name.clone()).collect(),
            ..Application::default()
        };
        Self { hub, key, known, fleet, application, again, stamping }
    }

    async fn bundle_newcomers(&mut self) {
        for (index, release) in self.known.iter().enumerate() {
            let candidate = &release.fact.candidate;
            if !matches!(candidate.record, Ok(None)) {
                // A render and its snapshots are large, and have done their work.
                std::mem::take(&mut *release.fact.preparation.lock());
            } else if !candidate.deleting && !self.application.terminating {
                let bundled = self.hub.bundle_newcomer(self.key, release, &self.application).await;
                self.again.extend(matches!(bundled, Err(BundleError::Failing(_))).then_some(AFTER_A_FAILURE));
                self.application.releases[index] = Arc::new(
                    bundled.unwrap_or_else(|why| ReleaseInfo { bundle: Err(why), ..(**candidate).clone() }),
                );
            }
        }
    }

    /// Decides as if a slot were free, and again if the decision needs one and there is none.
    fn decide(&mut self) -> Decision {
        let decision = rollout::decide(&self.application);
        let shows_queued = self.known.iter().any(|release| release.fact.shows_queued());
        let wants = rollout::wants_slot(&self.application, &decision, shows_queued);
        let wait = self.hub.ask_for_slot(self.key, rollout::usage(&self.application), wants);
        let is_outdated = |it: &Known| it.fact.shows_queued() && it.fact.candidate.record().is_none();
        let held = self.stamping.is_settling() && self.known.iter().any(is_outdated);
        let wait = wait.or_else(|| held.then(|| self.hub.queue.lock().reasons(self.key)));
        self.application.queued = wait.filter(|_| wants == Some(true));
        if self.application.queued.is_some() { rollout::decide(&self.application) } else { decision }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Known> {
        self.known.iter().filter(move |release| release.name == name)
    }

    async fn run(&mut self, memo: &mut Memo) -> Result<Option<Duration>, Obstacle> {
        let (hub, key) = (self.hub, self.key);
        match self.decide() {
            Decision::Wait => return Ok(None),
            Decision::Record { release: name, record } => {
                for release in self.named(&name) {
                    hub.write_record(key, release, &record)
                        .await
                        .map_err(failed(Some(&name), "write the record"))?;
                }
            }
            Decision::RemoveFinalizer { release: name } => {
                for release in self.named(&name) {
                    hub.remove_finalizer(key, release)
                        .await
                        .map_err(failed(Some(&name), "remove the finalizer"))?;
                    memo.released_bundles.extend(release.fact.bundle_name().map(Into::into));
                }
            }
            Decision::SendIntents(goal) => return self.send_intents(goal.as_ref(), memo).await,
        }
        Ok(Some(Duration::ZERO))
    }

    async fn send_intents(
        &mut self,
        goal: Option<&Goal>,
        memo: &mut Memo,
    ) -> Result<Option<Duration>, Obstacle> {
        let (hub, key) = (self.hub, self.key);
        let lead = goal.map(|goal| goal.release.as_str());
        // Stopping needs no one's leave, so it does not wait for the writes below.
        for (name, joined) in &self.fleet {
            if goal.and_then(|goal| goal.intents.get(name)).is_none_or(|intent| intent.suspended) {
                joined.member.set_intent(key, goal.and_then(|goal| goal.intents.get(name)));
            }
        }
        let has_gate = self
            .application
            .releases
            .iter()
            .any(|it| Some(it.name.as_str()) == lead && it.record().is_some_and(|it| it.gate.is_some()));
        hub.checks.want(key, goal.map_or(&[], |goal| &goal.check_requests), has_gate);
        self.again.extend(goal.and_then(|goal| goal.next_look).map(until));
        let sides = goal.iter().flat_map(|goal| goal.intents.values()).flat_map(|intent| intent.sides());
        let bundles: BTreeSet<_> = sides.map(|side| side.release.bundle.as_str()).collect();
        for bundle in &bundles {
            hub.restore_bundle(key, &self.known, bundle).await.map_err(failed(lead, "store the bundle"))?;
        }
        self.application.notes =
            hub.refresh_live_sources(key, &self.application, goal).await.unwrap_or_else(|why| {
                self.again.push(AFTER_A_FAILURE);
                vec![why]
            });
        let application = &self.application;
        for (name, joined) in &self.fleet {
            joined.member.set_intent(key, goal.and_then(|goal| goal.intents.get(name)));
        }

        let mut turn = memo.pace.turn();
        // The lead's comes last: whoever waits for it then finds the others up to date.
        let mut statuses: Vec<_> = self.known.iter().zip(rollout::describe(application)).collect();
        statuses.sort_by_key(|(release, _)| Some(release.name.as_str()) == lead);
        let phase = statuses.last().and_then(|(_, summary)| Some(summary.as_ref()?.phase));
        hub.show_in_targets(key, goal, application, lead.is_some() && phase.is_none_or(Phase::is_moving));
        for (release, summary) in statuses {
            let Some(summary) = summary else { continue };
            hub.write_release_status(key, release, summary, &mut turn)
                .await
                .map_err(failed(None, "write a status"))?;
        }
        hub.write_application_status(key, &self.stamping).await.map_err(failed(None, "write a status"))?;
        hub.prune(key, application).await.map_err(failed(None, "delete an old Release"))?;
        hub.fold_bundles(key, application, &bundles);
        let deferred = memo.pace.end(&turn);
        let swept =
            hub.sweep_bundles(key, application, &memo.released_bundles, &mut memo.unused_bundles).await;
        let next_sweep = swept.map_err(failed(None, "delete a bundle"))?;
        memo.released_bundles.clear();
        Ok(deferred.into_iter().chain(next_sweep).min())
    }

    async fn tell_of(&self, obstacle: &Obstacle, memo: &mut Memo) -> anyhow::Error {
        let message = format!("Baton cannot {} in the hub: {}", obstacle.doing, explain(&obstacle.error));
        if memo.failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
            for release in self.named(obstacle.release.as_deref().unwrap_or_default()) {
                let summary = Summary::new(Phase::Blocked, message.clone());
                // If this fails too, the log is all there is.
                let _ =
                    self.hub.write_release_status(self.key, release, summary, &mut memo.pace.turn()).await;
            }
        }
        anyhow!(message)
    }
}

fn failed(release: Option<&str>, doing: &'static str) -> impl FnOnce(kube::Error) -> Obstacle {
    move |error| Obstacle { release: release.map(str::to_owned), doing, error }
}
