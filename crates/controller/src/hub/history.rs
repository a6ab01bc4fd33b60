//! Copies the Releases' histories to the database, and hands them to the notifier.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use baton_api::{HistoryEntry, ReleaseStatus, SYSTEM_NAMESPACE, keys};
use baton_core::model::{AppKey, stored};
use baton_core::plan::history;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, Patch};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::notifier::Notifier;
use super::store::releases::{StoredRelease, history_row, history_rows, stored_history_rows};
use super::store::{Listing, ReleaseItem, ReleaseStore, Stores};
use crate::history::{Database, Outbox, Row};
use crate::runtime::{Item, apply_params, deadline, explain, if_same, retries};

const PRUNE_EVERY: Duration = Duration::from_hours(1);
const KEY: &str = "history";

pub struct HistoryReconciler {
    /// Where the histories of deleted Releases wait for the database.
    config_maps: Api<ConfigMap>,
    listing: Arc<Listing>,
    releases: Arc<ReleaseStore>,
    database: Arc<Database>,
    notifier: Arc<Notifier>,
    pub outbox: Outbox,
    collected: Mutex<HashMap<AppKey, Vec<Collected>>>,
    /// Whether the Releases have entries that did not go to the outbox.
    is_behind: AtomicBool,
    /// Whether a deleted Release's history may be waiting in a ConfigMap.
    has_saved: AtomicBool,
}

struct Collected {
    uid: String,
    /// The number of its last entry that has gone to the outbox.
    last: u32,
    /// Its name, if it can go with no call of `save`: it has no finalizer, as it has not started.
    unguarded: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedHistory {
    rows: Vec<Row>,
}

fn deletion(status: &ReleaseStatus, time: Timestamp) -> HistoryEntry {
    HistoryEntry { commanded: true, ..history::entry(status, "Deleted", "", time) }
}

impl HistoryReconciler {
    pub fn new(stores: &Stores, database: Arc<Database>, notifier: Arc<Notifier>) -> Self {
        Self {
            config_maps: Api::namespaced(stores.client.clone(), SYSTEM_NAMESPACE),
            listing: stores.listing.clone(),
            releases: stores.releases.clone(),
            database,
            notifier,
            outbox: Outbox::default(),
            collected: Mutex::default(),
            is_behind: false.into(),
            has_saved: true.into(),
        }
    }

    fn add(&self, rows: Vec<Row>) {
        if !self.outbox.add(rows) {
            self.read_again();
        }
    }

    fn read_again(&self) {
        self.is_behind.store(true, Ordering::Relaxed);
        self.outbox.added.notify_one();
    }

    /// Takes the entries that are new since the last call. They come from the cache, and not from
    /// each write, so that one whose reply was lost counts too.
    pub fn collect(&self, key: &AppKey) {
        let mut collected = self.collected.lock();
        let mut before = HashMap::<_, _>::from_iter(
            collected.remove(key).into_iter().flatten().map(|it| (it.uid.clone(), it)),
        );
        let collect = |release: &Arc<Item<StoredRelease>>| {
            let (last, taken) =
                (release.value.last_entry, before.remove(&release.uid).map_or(0, |it| it.last));
            if release.value.plain().is_none() && !self.listing.is_finished() {
                // The first list would otherwise hold the history of every old Release in memory at once.
                self.read_again();
            } else if last != taken {
                let rows = stored_history_rows(key, release, if last < taken { 0 } else { taken });
                if release.value.has_finalizer {
                    self.notifier.read(&rows)
                } else {
                    self.notifier.keep(&rows)
                }
                self.add(rows);
            }
            let unguarded = (!release.value.has_finalizer).then(|| release.name.clone());
            Collected { uid: release.uid.clone(), last, unguarded }
        };
        let after: Vec<_> = self.releases.cache.group(key).iter().map(collect).collect();
        for (release_uid, Collected { last, unguarded, .. }) in before {
            let Some(release) = unguarded else { continue };
            let entry = HistoryEntry {
                number: last.saturating_add(1),
                ..deletion(&ReleaseStatus::default(), Timestamp::now())
            };
            let row = Row {
                namespace: key.namespace.clone(),
                application: key.name.clone(),
                release,
                release_uid,
                entry,
            };
            self.notifier.keep(std::slice::from_ref(&row));
            self.add(vec![row]);
        }
        if !after.is_empty() {
            collected.insert(key.clone(), after);
        }
    }

    /// Saves the history of a Release that is about to be deleted. A failure costs only its safety from a restart.
    pub async fn save(&self, key: &AppKey, release: &ReleaseItem) {
        let status = release.value.status.clone().unwrap_or_default();
        let rows_with_deletion = |time| {
            let mut rows = history_rows(key, release, 0);
            rows.push(history_row(key, release, deletion(&status, time)));
            rows
        };
        let name = format!("history-{}", release.uid);
        let saved = SavedHistory {
            rows: rows_with_deletion(release.value.deleted_at.unwrap_or_else(Timestamp::now)),
        };
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {keys::UNARCHIVED: "true"}}, "data": {KEY: stored::write(&saved)}});
        if let Err(error) = deadline(self.config_maps.patch(&name, &apply_params(), &Patch::Apply(map))).await
        {
            tracing::warn!("{key}: cannot keep the history of {}: {}", release.name, explain(&error));
        }
        self.has_saved.store(true, Ordering::Relaxed);
        // For a Webhook it happens now, which may be long after it was asked for.
        self.notifier.read(&rows_with_deletion(Timestamp::now()));
        self.notifier.store_events_of(&release.uid).await;
        self.add(saved.rows);
    }

    pub async fn run(&self) {
        let (mut pauses, mut pruned_at, mut is_failing) = (retries(), None, false);
        loop {
            match self.deliver(&mut pruned_at).await {
                Ok(()) => {
                    (pauses, is_failing) = (retries(), false);
                    let _ = tokio::time::timeout(PRUNE_EVERY, self.outbox.added.notified()).await;
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("cannot write the history, which is kept until it can be: {error}");
                    }
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                }
            }
        }
    }

    async fn deliver(&self, pruned_at: &mut Option<Instant>) -> anyhow::Result<()> {
        let database = &*self.database;
        self.outbox.deliver(database).await?;
        if self.is_behind.swap(false, Ordering::Relaxed) {
            let mut applications = self.releases.applications();
            while let Some(key) = applications.pop() {
                for release in self.releases.cache.group(&key) {
                    self.add(stored_history_rows(&key, &release, 0));
                }
                if applications.len().is_multiple_of(10) {
                    self.outbox.deliver(database).await.inspect_err(|_| self.read_again())?;
                }
            }
        }
        if self.has_saved.swap(false, Ordering::Relaxed) {
            self.deliver_saved().await.inspect_err(|_| self.has_saved.store(true, Ordering::Relaxed))?;
        }
        if pruned_at.is_none_or(|at| at.elapsed() >= PRUNE_EVERY) {
            database.delete_expired().await?;
            *pruned_at = Some(Instant::now());
        }
        Ok(())
    }

    async fn deliver_saved(&self) -> anyhow::Result<()> {
        for map in deadline(self.config_maps.list(&ListParams::default().labels(keys::UNARCHIVED))).await? {
            let Some(Ok(SavedHistory { rows })) =
                map.data.as_ref().and_then(|data| data.get(KEY)).map(|text| stored::read(text))
            else {
                continue;
            };
            self.database.insert(&rows).await?;
            let (name, uid) = (map.metadata.name.unwrap_or_default(), map.metadata.uid.unwrap_or_default());
            deadline(self.config_maps.delete_opt(&name, &if_same(&uid))).await?;
        }
        Ok(())
    }
}
