//! Copies the Releases' histories to the database.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use baton_api::{HistoryEntry, SYSTEM_NAMESPACE, keys};
use baton_core::model::{AppKey, stored};
use baton_core::plan::history;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, Patch};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Hub;
use super::releases::Known;
use crate::history::{Outbox, Row};
use crate::runtime::{apply_params, deadline, explain, if_same, retries};

const FORGET_EVERY: Duration = Duration::from_hours(1);
const KEY: &str = "history";

#[derive(Default)]
pub struct Archive {
    pub outbox: Outbox,
    /// Whether the outbox has had to turn entries away.
    has_overflowed: AtomicBool,
    /// Whether the histories of deleted Releases have all been delivered.
    is_swept: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Remains {
    rows: Vec<Row>,
}

fn rows(
    key: &AppKey,
    release: &Known,
    entries: impl IntoIterator<Item = HistoryEntry>,
) -> impl Iterator<Item = Row> {
    entries.into_iter().map(|entry| Row {
        namespace: key.namespace.clone(),
        application: key.name.clone(),
        release: release.name.clone(),
        release_uid: release.uid.clone(),
        entry,
    })
}

impl Archive {
    fn add(&self, key: &AppKey, release: &Known, entries: Vec<HistoryEntry>) {
        if !self.outbox.add(rows(key, release, entries)) {
            self.read_again();
        }
    }

    /// Takes the entries that are new since the last call. They come from the cache, and not from
    /// each write, so that one whose reply was lost counts too.
    pub fn take_in(&self, key: &AppKey, release: &Known) {
        let history = release.fact.status.as_ref().map_or(&[][..], |status| &status.history);
        let last = history.last().map_or(0, |entry| entry.number);
        let taken = release.fact.archived.swap(last, Ordering::Relaxed);
        if last != taken {
            self.add(
                key,
                release,
                history.iter().filter(|entry| entry.number > taken || last < taken).cloned().collect(),
            );
        }
    }

    fn read_again(&self) {
        self.has_overflowed.store(true, Ordering::Relaxed);
        self.outbox.filled.notify_one();
    }
}

impl Hub {
    fn remains(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), SYSTEM_NAMESPACE)
    }

    /// Keeps the history of a Release that is about to go. A failure costs only its safety from a restart.
    pub(super) async fn keep_history(&self, key: &AppKey, release: &Known) {
        let status = release.fact.status.clone().unwrap_or_default();
        let deleted =
            history::entry(&status, "Deleted", "", release.fact.deleted_at.unwrap_or_else(Timestamp::now));
        let entries: Vec<_> =
            status.history.into_iter().chain([HistoryEntry { commanded: true, ..deleted }]).collect();
        let (name, remains) = (
            format!("history-{}", release.uid),
            Remains { rows: rows(key, release, entries.clone()).collect() },
        );
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {keys::UNARCHIVED: "true"}}, "data": {KEY: stored::write(&remains)}});
        if let Err(error) = deadline(self.remains().patch(&name, &apply_params(), &Patch::Apply(map))).await {
            tracing::warn!("{key}: cannot keep the history of {}: {}", release.name, explain(&error));
        }
        self.archive.is_swept.store(false, Ordering::Relaxed);
        self.archive.add(key, release, entries);
    }

    pub(super) async fn run_archive(&self) {
        let (mut pauses, mut forgot, mut is_failing) = (retries(), None, false);
        loop {
            match self.deliver_history(&mut forgot).await {
                Ok(()) => {
                    (pauses, is_failing) = (retries(), false);
                    let _ = tokio::time::timeout(FORGET_EVERY, self.archive.outbox.filled.notified()).await;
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

    async fn deliver_history(&self, forgot: &mut Option<Instant>) -> anyhow::Result<()> {
        let (archive, database) = (&self.archive, &*self.services.database);
        archive.outbox.deliver(database).await?;
        if archive.has_overflowed.swap(false, Ordering::Relaxed) {
            let mut applications = self.seen.releases.groups();
            while let Some(key) = applications.pop() {
                for release in self.seen.releases.group(&key) {
                    archive.add(
                        &key,
                        &release,
                        release.fact.status.iter().flat_map(|it| it.history.clone()).collect(),
                    );
                }
                if applications.len().is_multiple_of(100) {
                    archive.outbox.deliver(database).await.inspect_err(|_| archive.read_again())?;
                }
            }
        }
        if !archive.is_swept.swap(true, Ordering::Relaxed) {
            self.deliver_remains().await.inspect_err(|_| archive.is_swept.store(false, Ordering::Relaxed))?;
        }
        if forgot.is_none_or(|at| at.elapsed() >= FORGET_EVERY) {
            database.forget_the_old().await?;
            *forgot = Some(Instant::now());
        }
        Ok(())
    }

    async fn deliver_remains(&self) -> anyhow::Result<()> {
        for map in deadline(self.remains().list(&ListParams::default().labels(keys::UNARCHIVED))).await? {
            let Some(Ok(Remains { rows })) =
                map.data.as_ref().and_then(|data| data.get(KEY)).map(|text| stored::read(text))
            else {
                continue;
            };
            self.services.database.insert(&rows).await?;
            let (name, uid) = (map.metadata.name.unwrap_or_default(), map.metadata.uid.unwrap_or_default());
            deadline(self.remains().delete_opt(&name, &if_same(&uid))).await?;
        }
        Ok(())
    }
}
