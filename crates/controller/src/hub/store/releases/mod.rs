//! The hub's Releases, and Baton's writes to their metadata.

mod cached;
mod priority;
mod stored;

use std::sync::Arc;

use baton_api::{HistoryEntry, Release, ReleaseSpec, Strategy, keys};
use baton_core::bundle::{BundleError, SourceId};
use baton_core::model::AppKey;
use baton_core::plan::history::Row;
use baton_core::plan::rollout::{Record, Refusal};
use futures::TryStreamExt;
use kube::api::{ListParams, Patch, VersionMatch};
use kube::{Api, Client};
use serde_json::{Value, json};

use self::cached::whole_spec;
pub use self::cached::{CachedRelease, ReleaseStamp};
pub use self::stored::StoredRelease;
use super::annotations::for_release;
use crate::runtime::{Cache, DEADLINE, Guarded, Item, Priority, deadline, explain, pages, patch_params};

pub type ReleaseItem = Arc<Item<CachedRelease>>;

/// Between them they have every Release that can be urgent, and few others.
const MAY_BE_URGENT: [&str; 2] = [
    "status.phase!=Superseded,status.phase!=Complete,status.phase!=Aborted",
    "status.phase=Complete,spec.aborted=true",
];
const PAGE_SIZE: u32 = 250;

/// Like [`history_rows`], with no need to keep the Release expanded.
pub fn stored_history_rows(key: &AppKey, release: &Item<StoredRelease>, after: u32) -> Vec<Row> {
    history_rows(key, &release.with(release.value.expand_once()), after)
}

/// The entries of its history whose numbers are above `after`.
pub fn history_rows(key: &AppKey, release: &Item<CachedRelease>, after: u32) -> Vec<Row> {
    let entries = release.value.status.iter().flat_map(|status| &status.history);
    entries
        .filter(|entry| entry.number > after)
        .map(|entry| history_row(key, release, entry.clone()))
        .collect()
}

pub fn history_row(key: &AppKey, release: &Item<CachedRelease>, entry: HistoryEntry) -> Row {
    let (namespace, application) = (key.namespace.clone(), key.name.clone());
    Row { namespace, application, release: release.name.clone(), release_uid: release.uid.clone(), entry }
}

fn expanded(release: &Item<StoredRelease>) -> ReleaseItem {
    release.with(release.value.expand()).into()
}

pub struct ReleaseStore {
    client: Client,
    pub cache: Cache<StoredRelease>,
}

impl ReleaseStore {
    pub fn new(client: Client) -> Self {
        Self { client, cache: Cache::default() }
    }

    pub fn api(&self, key: &AppKey) -> Api<Release> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }

    /// Those that have a Release.
    pub fn applications(&self) -> Vec<AppKey> {
        self.cache.groups()
    }

    /// An application's Releases, oldest first.
    pub fn of(&self, key: &AppKey) -> Vec<ReleaseItem> {
        let mut releases = Vec::from_iter(self.cache.group(key).iter().map(|it| expanded(it)));
        releases.sort_by_key(|release| release.value.order);
        releases
    }

    /// Like [`Self::of`], without the past ones.
    pub fn present(&self, key: &AppKey) -> Vec<Arc<CachedRelease>> {
        let mut releases = Vec::from_iter(self.cache.values(key).iter().filter_map(|it| it.plain().cloned()));
        releases.sort_by_key(|release| release.order);
        releases
    }

    /// Looks in the application's whole namespace.
    pub fn get(&self, key: &AppKey, name: &str) -> Option<ReleaseItem> {
        self.cache.get(Some(&key.namespace), name).as_deref().map(expanded)
    }

    /// For when an application has come to rest.
    pub fn drop_expanded(&self, key: &AppKey) {
        self.cache.values(key).iter().for_each(|it| it.drop_expanded());
    }

    /// The highest of its Releases'.
    pub fn priority(&self, key: &AppKey) -> Priority {
        self.cache.values(key).iter().map(|it| it.priority).min().unwrap_or(Priority::Routine)
    }

    /// Whether some Release names this object in its `spec.config`. `None` until all are listed.
    pub fn is_source(&self, source: &SourceId) -> Option<bool> {
        self.cache.is_synced().then(|| self.cache.has_index_key(&stored::source_key(source)))
    }

    /// Names the namespaces that have an urgent Release, long before a list of all Releases would come to them.
    /// The API server answers from memory. That may lag, and it decides only the order of the work.
    pub async fn find_urgent(&self, found: impl Fn(&str)) -> kube::Result<()> {
        let api = Api::<Guarded<Release>>::all(self.client.clone());
        for fields in MAY_BE_URGENT {
            // The version 0 would turn the paging off.
            let params = ListParams::default()
                .fields(fields)
                .limit(PAGE_SIZE)
                .at("1")
                .matching(VersionMatch::NotOlderThan);
            let mut pages = pages(&api, params, DEADLINE);
            while let Some(page) = pages.try_next().await? {
                for release in page.items.iter().filter_map(|it| it.0.as_ref().ok()) {
                    if CachedRelease::read(release, None)
                        .is_some_and(|it| priority::of(&it) == Priority::Urgent)
                    {
                        found(release.metadata.namespace.as_deref().unwrap_or_default());
                    }
                }
            }
        }
        Ok(())
    }

    /// The cache has the manifests only of a new Release, so this may ask the hub.
    pub async fn fetch_spec(&self, key: &AppKey, release: &ReleaseItem) -> Result<ReleaseSpec, BundleError> {
        if let Some(spec) = &release.value.new_spec {
            return Ok((**spec).clone());
        }
        let why = match deadline(self.api(key).get(&release.name)).await {
            Ok(found) if found.metadata.uid.as_ref() == Some(&release.uid) => {
                return Ok(whole_spec(found.spec, &found.metadata));
            }
            Ok(_) => "it has been replaced".to_owned(),
            Err(error) => explain(&error),
        };
        Err(BundleError::Failing(format!("Baton cannot read the Release: {why}.")))
    }

    /// Also adds the finalizer, and removes a refusal, which counts only until there is a record.
    pub async fn write_record(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        record: &Record,
    ) -> kube::Result<()> {
        let mut finalizers = release.value.finalizers.clone();
        if !release.value.info.has_finalizer {
            finalizers.push(keys::FINALIZER.to_owned());
        }
        let info = &release.value.info;
        let mut annotations =
            json!({keys::RECORD: for_release(&key.namespace, &release.name, record), keys::INVALID: null});
        if !record.keeps_approval_open(info.record()) {
            annotations[keys::APPROVE] = Value::Null;
        }
        if info.strategy_name.is_some() && !info.has_record_and_finalizer {
            annotations[keys::STRATEGY] = for_release(&key.namespace, &release.name, &*info.strategy).into();
        }
        self.patch(key, release, json!({"metadata": {"annotations": annotations, "finalizers": finalizers}}))
            .await
    }

    pub async fn write_refusal(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        refusal: &Refusal,
    ) -> kube::Result<()> {
        let refusal = for_release(&key.namespace, &release.name, refusal);
        self.patch(key, release, json!({"metadata": {"annotations": {keys::INVALID: refusal}}})).await
    }

    pub async fn write_strategy(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        strategy: &Strategy,
    ) -> kube::Result<()> {
        let strategy = for_release(&key.namespace, &release.name, strategy);
        self.patch(key, release, json!({"metadata": {"annotations": {keys::STRATEGY: strategy}}})).await
    }

    /// The version that a write has just made.
    pub fn reread(&self, key: &AppKey, release: &mut ReleaseItem) {
        if let Some(written) = self.get(key, &release.name).filter(|it| it.uid == release.uid) {
            *release = written;
        }
    }

    pub async fn remove_finalizer(&self, key: &AppKey, release: &ReleaseItem) -> kube::Result<()> {
        let others: Vec<_> =
            release.value.finalizers.iter().filter(|name| *name != keys::FINALIZER).collect();
        self.patch(key, release, json!({"metadata": {"finalizers": others}})).await?;
        self.cache.evict(Some(&key.namespace), release);
        Ok(())
    }

    /// A merge patch, which fails if the Release has changed since it was read.
    pub async fn patch(&self, key: &AppKey, release: &ReleaseItem, mut patch: Value) -> kube::Result<()> {
        patch["metadata"]["resourceVersion"] = release.version.to_string().into();
        let written =
            deadline(self.api(key).patch(&release.name, &patch_params(), &Patch::Merge(patch))).await?;
        self.cache.update(&written);
        Ok(())
    }
}
