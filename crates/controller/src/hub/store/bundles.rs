//! Bundles as Secrets in baton-system. They outlast a Release that is deleted while it serves.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use baton_api::{SYSTEM_NAMESPACE, keys};
use baton_core::bundle::{Bundle, BundleSet};
use baton_core::model::{AppKey, digest, label, stored};
use baton_core::plan::rollout::{Application, Record, ReleaseInfo};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;

use crate::runtime::{Cache, Cacheable, deadline, if_same, is_outdated};

pub const SECRET_TYPE: &str = "baton.dev/bundle";
const KEY: &str = "bundle";
/// In a restore, Secrets can come back long before the Releases that name them.
const KEPT_UNUSED: Duration = Duration::from_secs(3600);
/// Both sides of more rollouts than move at once. An expanded bundle is tens of times larger.
const MOST_EXPANDED: usize = 256;

pub fn prefix(application: &AppKey) -> String {
    format!("bundle-{}-{}-", application.name, &digest(application.to_string())[..16])
}

/// Named after the Release and not its content, which could then be guessed from the name.
pub fn bundle_name(application: &AppKey, release_uid: &str) -> String {
    format!("{}{}", prefix(application), &digest(release_uid)[..16])
}

/// Those that a Release has been given, apart from its record.
fn names_of(release: &ReleaseInfo) -> impl Iterator<Item = &str> {
    let variants = release.bundled.variants.values().map(|it| &it.bundle);
    release.bundle.iter().chain(variants).chain(release.bundled.incumbents.values()).map(String::as_str)
}

pub struct StoredBundle {
    compressed: Vec<u8>,
    /// Kept only while the bundle is in use. The inner `None` is for one that is damaged.
    expanded: Mutex<Option<Option<Arc<Bundle>>>>,
}

/// The bundles that were last expanded, oldest first.
#[derive(Default)]
struct Expanded(Mutex<VecDeque<Weak<StoredBundle>>>);

impl Expanded {
    /// `None` for a damaged bundle, of which `damaged` hears when it is first found so.
    /// `siblings` counts the application's bundles, which a rollout with many variants needs all at once.
    fn get(
        &self,
        stored: &Arc<StoredBundle>,
        siblings: impl FnOnce() -> usize,
        damaged: impl FnOnce(&stored::Error),
    ) -> Option<Arc<Bundle>> {
        let mut expanded = stored.expanded.lock();
        if let Some(cached) = &*expanded {
            return cached.clone();
        }
        let bundle = Bundle::expand(&stored.compressed).inspect_err(damaged).ok().map(Arc::new);
        *expanded = Some(bundle.clone());
        drop(expanded);
        let (room, mut recent) = (MOST_EXPANDED + siblings(), self.0.lock());
        recent.extend(bundle.is_some().then(|| Arc::downgrade(stored)));
        if recent.len() > room
            && let Some(oldest) = recent.pop_front().and_then(|it| it.upgrade())
        {
            oldest.expanded.lock().take();
        }
        bundle
    }
}

impl Cacheable for StoredBundle {
    type Object = Secret;
    type Group = AppKey;

    fn read(secret: &Secret, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let application = AppKey {
            namespace: label(&secret.metadata, keys::NAMESPACE)?.to_owned(),
            name: label(&secret.metadata, keys::APPLICATION)?.to_owned(),
        };
        let compressed = secret.data.as_ref().and_then(|data| data.get(KEY)).map(|bytes| bytes.0.clone());
        Some((application, Self { compressed: compressed.unwrap_or_default(), expanded: Mutex::default() }))
    }

    fn of_namespace(params: ListParams, namespace: &str) -> ListParams {
        params.labels(&format!("{}={namespace}", keys::NAMESPACE))
    }
}

pub struct BundleStore {
    secrets: Api<Secret>,
    pub cache: Cache<StoredBundle>,
    expanded: Expanded,
}

impl BundleStore {
    pub fn new(client: Client) -> Self {
        let secrets = Api::namespaced(client, SYSTEM_NAMESPACE);
        Self { secrets, cache: Cache::default(), expanded: Expanded::default() }
    }

    /// Whoever may force in a namespace can write its records, so a name in one proves
    /// nothing about whose bundle it is.
    pub fn get(&self, application: &AppKey, name: &str) -> Option<Arc<Bundle>> {
        let stored = self.cache.get(Some(SYSTEM_NAMESPACE), name)?;
        let damaged = |error: &stored::Error| tracing::warn!("{application}: Secret {name}: {error}");
        let bundle = self.expanded.get(&stored.value, || self.cache.group(application).len(), damaged)?;
        (bundle.namespace == application.namespace && bundle.application == application.name)
            .then_some(bundle)
    }

    /// All the bundles of a Release, given the name of its first.
    pub fn set(&self, application: &AppKey, name: &str, record: Option<&Record>) -> Option<BundleSet> {
        BundleSet::load(name, record.map(Record::variants).unwrap_or_default(), |it| {
            self.get(application, it)
        })
    }

    /// Like [`Self::get`], and asks the hub for one that the watch may not show yet.
    pub async fn fetch(&self, application: &AppKey, name: &str) -> kube::Result<Option<Arc<Bundle>>> {
        if self.get(application, name).is_none()
            && let Some(found) = deadline(self.secrets.get_opt(name)).await?
        {
            self.cache.update(&found);
        }
        Ok(self.get(application, name))
    }

    /// Drops the expanded form of every bundle that the next reconciliation will not need.
    pub fn drop_expanded(&self, key: &AppKey, application: &Application, wanted: &BTreeSet<&str>) {
        let installed = application.installed_bundles().map(String::as_str);
        let newest = application.releases.iter().rfind(|it| it.follow.is_none()).and_then(|it| it.record());
        let newest =
            newest.into_iter().flat_map(|it| it.variant_bundles().chain([it.release.bundle.as_str()]));
        let needed =
            BTreeSet::from_iter(installed.chain(application.unstarted().flat_map(names_of)).chain(newest));
        for stored in self.cache.group(key) {
            if !wanted.contains(stored.name.as_str()) && !needed.contains(stored.name.as_str()) {
                stored.value.expanded.lock().take();
            }
        }
    }

    pub async fn put(&self, key: &AppKey, name: &str, compressed: Vec<u8>) -> kube::Result<()> {
        let labels = [(keys::NAMESPACE, &key.namespace), (keys::APPLICATION, &key.name)];
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                labels: Some(labels.map(|(key, value)| (key.to_owned(), value.clone())).into()),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.to_owned()),
            immutable: Some(true),
            data: Some([(KEY.to_owned(), ByteString(compressed))].into()),
            ..Secret::default()
        };
        let create = async || deadline(self.secrets.create(&PostParams::default(), &secret)).await;
        let secret = match create().await {
            Err(error) if is_outdated(&error) => match deadline(self.secrets.get(name)).await? {
                found if found.data == secret.data && found.metadata.labels == secret.metadata.labels => {
                    found
                }
                found => {
                    let uid = found.metadata.uid.unwrap_or_default();
                    deadline(self.secrets.delete_opt(name, &if_same(&uid))).await?;
                    create().await?
                }
            },
            created => created?,
        };
        self.cache.update(&secret);
        Ok(())
    }

    /// Deletes the bundles that nothing names, and says when the next is due. `released` are those
    /// of Releases just deleted, which need no grace.
    pub async fn delete_unused(
        &self,
        key: &AppKey,
        application: &Application,
        released: &BTreeSet<String>,
        unused_since: &mut BTreeMap<String, Instant>,
    ) -> kube::Result<Option<Duration>> {
        let records = application.releases.iter().filter_map(|release| release.record());
        let used: BTreeSet<&str> = records
            .flat_map(|record| record.bundles())
            .chain(application.releases.iter().flat_map(|release| names_of(release)))
            .chain(application.installed_bundles().map(String::as_str))
            .collect();
        // An unseen ledger, or an unreadable record, may name any bundle.
        let all_known = application.members.values().all(|member| member.is_reachable())
            && application.releases.iter().all(|release| release.record.is_ok());
        let before = std::mem::take(unused_since);
        for bundle in self.cache.group(key).iter().filter(|bundle| !used.contains(bundle.name.as_str())) {
            let since = before.get(&bundle.name).copied().unwrap_or_else(Instant::now);
            if released.contains(&bundle.name) || all_known && since.elapsed() >= KEPT_UNUSED {
                deadline(self.secrets.delete_opt(&bundle.name, &if_same(&bundle.uid))).await?;
                self.cache.evict(Some(SYSTEM_NAMESPACE), bundle);
            } else if all_known {
                unused_since.insert(bundle.name.clone(), since);
            }
        }
        Ok(unused_since.values().map(|since| KEPT_UNUSED.saturating_sub(since.elapsed())).min())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(compressed: Vec<u8>) -> Arc<StoredBundle> {
        Arc::new(StoredBundle { compressed, expanded: Mutex::default() })
    }

    #[test]
    fn only_the_latest_bundles_stay_expanded_and_an_older_one_still_opens() {
        let bundle = |index: usize| Bundle { application: index.to_string(), ..Bundle::default() };
        let all: Vec<_> = (0..MOST_EXPANDED + 10).map(|it| stored(bundle(it).compress().unwrap())).collect();
        let expanded = Expanded::default();
        for (index, it) in all.iter().enumerate().chain([(0, &all[0])]) {
            assert_eq!(expanded.get(it, || 0, |error| panic!("{error}")).as_deref(), Some(&bundle(index)));
        }
        let dropped: Vec<_> = (0..all.len()).filter(|index| all[*index].expanded.lock().is_none()).collect();
        assert_eq!(dropped, Vec::from_iter(1..=10));
    }

    #[test]
    fn a_damaged_bundle_is_reported_once() {
        let (expanded, damaged, mut reported) = (Expanded::default(), stored(vec![0]), 0);
        for _ in 0..2 {
            assert_eq!(expanded.get(&damaged, || 0, |_| reported += 1), None);
        }
        assert_eq!(reported, 1);
    }
}
