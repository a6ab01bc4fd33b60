//! Sends the entries of the Releases' histories to the Webhooks that ask for them.
//!
//! Each Webhook has a backlog and a task of its own. No rollout ever waits for a receiver.

mod subscription;

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_core::plan::history::Row;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use self::subscription::{Context, Subscription};
use super::store::releases::stored_history_rows;
use super::store::{ReleaseStore, Stores};

pub struct Notifier {
    pub context: Arc<Context>,
    releases: Arc<ReleaseStore>,
    /// By the Webhook's UID.
    subscriptions: Mutex<BTreeMap<String, Arc<Subscription>>>,
    tasks: Mutex<JoinSet<()>>,
    /// What [`Self::keep`] was given. `None` once there are subscriptions.
    early: Mutex<Option<Vec<Vec<Row>>>>,
    pub changed: Notify,
}

impl Notifier {
    pub fn new(stores: &Stores) -> Self {
        Self {
            context: Arc::new(Context::new(stores)),
            releases: stores.releases.clone(),
            subscriptions: Mutex::default(),
            tasks: Mutex::default(),
            early: Some(Vec::new()).into(),
            changed: Notify::new(),
        }
    }

    pub async fn run(&self) {
        loop {
            self.changed.notified().await;
            self.sync();
        }
    }

    /// Gives each Webhook a subscription, which first reads the histories from where it had come to.
    pub fn sync(&self) {
        let webhooks = self.context.webhooks.cache.group(&());
        let (mut subscriptions, mut tasks) = (self.subscriptions.lock(), self.tasks.lock());
        let early = self.early.lock().take().unwrap_or_default();
        while tasks.try_join_next().is_some() {}
        subscriptions.values().for_each(|it| it.webhook_changed());
        subscriptions.retain(|uid, _| webhooks.iter().any(|it| it.uid == *uid));
        for webhook in webhooks {
            subscriptions.entry(webhook.uid.clone()).or_insert_with(|| {
                let subscription = Arc::new(Subscription::new(self.context.clone(), &webhook));
                self.read_histories(&subscription);
                early.iter().for_each(|rows| subscription.read(rows));
                tasks.spawn(subscription.clone().run());
                subscription
            });
        }
    }

    fn read_histories(&self, subscription: &Subscription) {
        let since = subscription.since();
        for key in self.releases.applications() {
            for release in self.releases.cache.group(&key) {
                if release.value.latest_entry_time > Some(since) {
                    subscription.read(&stored_history_rows(&key, &release, 0));
                }
            }
        }
    }

    /// Takes entries of one Release, in order. Those that it has had already do no harm.
    pub fn read(&self, rows: &[Row]) {
        self.subscriptions.lock().values().for_each(|it| it.read(rows));
    }

    /// Like [`Self::read`], for a Release that may be gone before the first subscriptions read the histories.
    pub fn keep(&self, rows: &[Row]) {
        self.early.lock().iter_mut().for_each(|early| early.push(rows.to_vec()));
        self.read(rows);
    }

    /// For before a Release goes, after which a restart could not read its history again.
    pub async fn store_events_of(&self, release_uid: &str) {
        let subscriptions = Vec::from_iter(
            self.subscriptions.lock().values().filter(|it| it.has_events_of(release_uid)).cloned(),
        );
        join_all(subscriptions.iter().map(|it| it.store())).await;
    }

    pub fn secret_changed(&self, name: &str) {
        self.subscriptions.lock().values().for_each(|it| it.secret_changed(name));
    }

    /// By the Webhook's name.
    pub fn backlogs(&self) -> Vec<(String, usize)> {
        self.subscriptions.lock().values().map(|it| (it.name.clone(), it.waiting())).collect()
    }
}
