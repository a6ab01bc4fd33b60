//! RolloutBudgets: runs the queue for slots, and says in each budget's status who holds them.

use std::time::Duration;

use baton_api::{RolloutBudget, RolloutBudgetSpec, RolloutBudgetStatus};
use baton_core::model::{AppKey, Clock};
use baton_core::plan::budget::{BudgetUsage, Queue, Usage, Wait};
use baton_core::plan::rollout;
use baton_core::plan::rollout::Application;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;

use super::{Hub, status};
use crate::runtime::Fact;

const STATUS_EVERY: Duration = Duration::from_secs(1);
const MOST_NAMED: usize = 10;

pub struct KnownBudget {
    generation: Option<i64>,
    spec: RolloutBudgetSpec,
    status: Option<RolloutBudgetStatus>,
}

impl Fact for KnownBudget {
    type Object = RolloutBudget;
    type Group = ();

    fn read(budget: &RolloutBudget, _: Option<&Self>) -> Option<((), Self)> {
        let RolloutBudget { metadata, spec, status } = budget.clone();
        Some(((), Self { generation: metadata.generation, spec, status }))
    }
}

impl Hub {
    /// Counts those that hold a slot and those that wait, before any application can ask.
    pub(super) fn open_queue(&self) {
        let mut queue = self.queue.lock();
        let mut all: Vec<_> =
            self.seen.releases.groups().into_iter().map(|key| (self.releases_of(&key), key)).collect();
        all.sort_by_key(|(known, _)| known.last().map(|newest| newest.fact.order));
        for (known, key) in all {
            let releases = known.iter().map(|it| it.fact.candidate.clone()).collect();
            let usage = rollout::usage(&Application { releases, ..Application::default() });
            queue.note(&key, usage, Some(known.iter().any(|it| it.fact.shows_queued())));
        }
        for budget in self.seen.budgets.group(&()) {
            queue.budgets.insert(budget.name.clone(), budget.fact.spec.clone());
            let written = budget.fact.status.as_ref().and_then(|status| status.last_start.as_ref());
            // The last controller may have ended between a start and the status that tells of it.
            let unwritten = !queue.tally(&budget.fact.spec).moving.is_empty();
            let last = if unwritten { Some(Timestamp::now()) } else { written.map(|time| time.0) };
            queue.last_starts.extend(last.map(|last| (budget.name.clone(), last)));
        }
    }

    pub(super) fn budgets_changed(&self) {
        let known = self.seen.budgets.group(&());
        let mut queue = self.queue.lock();
        queue.budgets = known.iter().map(|it| (it.name.clone(), it.fact.spec.clone())).collect();
        queue.last_starts.retain(|name, _| known.iter().any(|it| it.name == *name));
        self.queue_changed.notify_one();
    }

    pub(super) fn namespace_changed(&self, name: &str) {
        let mut queue = self.queue.lock();
        match self.seen.namespaces.get(None, name) {
            Some(namespace) => _ = queue.namespaces.insert(name.to_owned(), namespace.fact.labels.clone()),
            None => queue.forget_namespace(name),
        }
        self.queue_changed.notify_one();
    }

    /// Tells the queue how an application stands. Gives what holds it, if it `wants` a slot.
    pub(super) fn ask_for_slot(&self, key: &AppKey, usage: Usage, wants: Option<bool>) -> Option<Wait> {
        let mut queue = self.queue.lock();
        if queue.note(key, usage, wants) {
            self.advance(&mut queue);
            self.queue_changed.notify_one();
        }
        queue.wait_of(key)
    }

    /// Gives the time until a `minInterval` ends.
    fn advance(&self, queue: &mut Queue) -> Option<Duration> {
        let clock = Clock::at(Timestamp::now());
        queue.advance(&clock).iter().for_each(|key| self.applications.add(key));
        clock.time_to_next_change()
    }

    pub(super) async fn run_queue(&self) {
        loop {
            let pause = self.advance(&mut self.queue.lock());
            self.seen.budgets.group(&()).iter().for_each(|budget| self.budgets.add(&budget.name));
            let _ = tokio::time::timeout(pause.unwrap_or(Duration::MAX), self.queue_changed.notified()).await;
        }
    }

    pub(super) async fn write_budget_status(&self, name: &str) -> anyhow::Result<Option<Duration>> {
        let Some(budget) = self.seen.budgets.get(None, name) else { return Ok(None) };
        let (KnownBudget { generation, spec, .. }, before) = (&*budget.fact, budget.fact.status.as_ref());
        let after = {
            let queue = self.queue.lock();
            let tally = queue.tally(spec);
            let last_start = queue.last_starts.get(name).filter(|_| spec.min_interval.is_some());
            RolloutBudgetStatus {
                observed_generation: *generation,
                moving: tally.moving.len() as u32,
                queued: queue.queued_under(spec) as u32,
                failing: tally.failing.len() as u32,
                halted: tally.halted,
                message: in_words(&tally),
                // The server keeps microseconds, and a status is written only when it differs.
                last_start: last_start
                    .and_then(|it| Timestamp::from_microsecond(it.as_microsecond()).ok())
                    .map(MicroTime),
            }
        };
        if before != Some(&after) {
            if after.halted && !before.is_some_and(|before| before.halted) {
                tracing::warn!("RolloutBudget {name}: {}", after.message);
            }
            status::write(&Api::all(self.client.clone()), &self.seen.budgets, &budget, before, &after)
                .await?;
            tokio::time::sleep(STATUS_EVERY).await;
        }
        Ok(None)
    }
}

fn in_words(tally: &BudgetUsage) -> String {
    let named = |what: &str, keys: &[&AppKey]| {
        let names: Vec<_> = keys.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        let more = if keys.len() > MOST_NAMED { ", and more" } else { "" };
        (!keys.is_empty()).then(|| format!("{what}: {}{more}.", names.join(", ")))
    };
    let sentences = [
        tally.halted.then(|| {
            "Halted at maxFailures. To go on, correct the failing applications or set aborted on their Releases.".into()
        }),
        named("Failing", &tally.failing),
        named("Moving", &tally.moving).or_else(|| Some("Nothing is moving.".into())),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
