//! RolloutBudgets: runs the queue for slots, and says in each budget's status who holds them.

use std::sync::Arc;
use std::time::Duration;

use baton_api::{RolloutBudget, RolloutBudgetSpec, RolloutBudgetStatus};
use baton_core::model::{AppKey, Clock};
use baton_core::plan::budget::{self, BudgetUsage, Usage, Wait};
use baton_core::plan::rollout;
use baton_core::plan::rollout::Application;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::status;
use super::store::{Listing, Namespaces, ReleaseStore, Stores};
use crate::runtime::{Cache, Cacheable, Queue};

const STATUS_EVERY: Duration = Duration::from_secs(1);
const MOST_NAMED: usize = 10;

pub struct CachedBudget {
    generation: Option<i64>,
    spec: RolloutBudgetSpec,
    status: Option<RolloutBudgetStatus>,
}

impl Cacheable for CachedBudget {
    type Object = RolloutBudget;
    type Group = ();

    fn read(budget: &RolloutBudget, _: Option<&Self>) -> Option<((), Self)> {
        let RolloutBudget { metadata, spec, status } = budget.clone();
        Some(((), Self { generation: metadata.generation, spec, status }))
    }
}

pub struct BudgetReconciler {
    api: Api<RolloutBudget>,
    pub cache: Cache<CachedBudget>,
    listing: Arc<Listing>,
    releases: Arc<ReleaseStore>,
    namespaces: Arc<Namespaces>,
    app_queue: Arc<Queue<AppKey>>,
    /// Who holds a slot, and who waits for one.
    slots: Mutex<budget::Queue>,
    slots_changed: Notify,
    status_queue: Queue<String>,
}

impl BudgetReconciler {
    pub fn new(stores: &Stores) -> Self {
        Self {
            api: Api::all(stores.client.clone()),
            cache: Cache::default(),
            listing: stores.listing.clone(),
            releases: stores.releases.clone(),
            namespaces: stores.namespaces.clone(),
            app_queue: stores.app_queue.clone(),
            slots: Mutex::default(),
            slots_changed: Notify::new(),
            status_queue: Queue::default(),
        }
    }

    pub async fn run(self: &Arc<Self>) {
        tokio::select! {
            () = self.grant_slots() => {}
            _ = self.status_queue.run(status::WORKERS, |name| self.clone().write_status(name)) => {}
        }
    }

    /// Counts those that hold a slot and those that wait, before any slot is granted.
    pub fn restore_slots(&self) {
        self.budgets_changed();
        let mut slots = self.slots.lock();
        let mut all = Vec::from_iter(
            self.releases.applications().into_iter().map(|key| (self.releases.present(&key), key)),
        );
        all.sort_by_key(|(releases, _)| releases.last().map(|newest| newest.order));
        for (cached, key) in all {
            let releases = cached.iter().map(|it| it.info.clone()).collect();
            let usage = rollout::usage(&Application { releases, ..Application::default() });
            slots.note(&key, usage, Some(cached.iter().any(|it| it.shows_queued())));
        }
        for budget in self.cache.group(&()) {
            let written = budget.value.status.as_ref().and_then(|status| status.last_start.as_ref());
            // The last controller may have ended between a start and the status that tells of it.
            let unwritten = !slots.tally(&budget.value.spec).moving.is_empty();
            let last = if unwritten { Some(Timestamp::now()) } else { written.map(|time| time.0) };
            slots.last_starts.extend(last.map(|last| (budget.name.clone(), last)));
        }
    }

    pub fn budgets_changed(&self) {
        let budgets = self.cache.group(&());
        self.slots
            .lock()
            .set_budgets(budgets.iter().map(|it| (it.name.clone(), it.value.spec.clone())).collect());
        self.slots_changed.notify_one();
    }

    pub fn namespace_changed(&self, name: &str) {
        self.slots.lock().set_namespace(name, self.namespaces.labels(name));
        self.slots_changed.notify_one();
    }

    /// Records what an application uses. Gives what it waits for, if it `wants` a slot.
    pub fn ask_for_slot(&self, key: &AppKey, usage: Usage, wants: Option<bool>) -> Option<Wait> {
        // Until every Release is listed, nobody knows how many slots are free.
        if !self.listing.is_finished() {
            return Some(self.reasons_to_wait(key)).filter(|it| !it.budgets.is_empty());
        }
        let mut slots = self.slots.lock();
        if slots.note(key, usage, wants) {
            self.advance(&mut slots);
            self.slots_changed.notify_one();
        }
        slots.wait_of(key)
    }

    /// What the application would wait for, if it asked now.
    pub fn reasons_to_wait(&self, key: &AppKey) -> Wait {
        self.slots.lock().reasons(key)
    }

    /// Gives the time until a `minInterval` ends.
    fn advance(&self, slots: &mut budget::Queue) -> Option<Duration> {
        let clock = Clock::at(Timestamp::now());
        slots.advance(&clock).iter().for_each(|key| self.app_queue.add(key));
        clock.time_to_next_change()
    }

    async fn grant_slots(&self) {
        loop {
            let pause = self.advance(&mut self.slots.lock());
            self.cache.group(&()).iter().for_each(|budget| self.status_queue.add(&budget.name));
            let _ = tokio::time::timeout(pause.unwrap_or(Duration::MAX), self.slots_changed.notified()).await;
        }
    }

    async fn write_status(self: Arc<Self>, name: String) -> anyhow::Result<Option<Duration>> {
        let Some(budget) = self.cache.get(None, &name) else { return Ok(None) };
        let (CachedBudget { generation, spec, .. }, before) = (&*budget.value, budget.value.status.as_ref());
        let after = {
            let slots = self.slots.lock();
            let tally = slots.tally(spec);
            let last_start = slots.last_starts.get(&name).filter(|_| spec.min_interval.is_some());
            RolloutBudgetStatus {
                observed_generation: *generation,
                moving: tally.moving.len() as u32,
                queued: slots.queued_under(&name) as u32,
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
            status::write(&self.api, &self.cache, &budget, before, &after).await?;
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
