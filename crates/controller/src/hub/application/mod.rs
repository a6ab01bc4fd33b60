//! Applications: each makes its Releases, prunes them, and shows the status of the newest.
//!
//! It has no queue of its own. The Release reconciler calls it, so that the two never run at once for one application.

mod cached;
mod stamping;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use baton_api as api;
use baton_core::model::AppKey;
use baton_core::plan::rollout::Application;
use baton_core::plan::stamp::{self, Settling, Stamp};
use kube::{Api, Client};
use parking_lot::Mutex;

use self::cached::CachedApplication;
pub use self::stamping::Stamping;
use super::store::releases::ReleaseStamp;
use super::store::{BundleStore, ConfigSources, DigestKey, Namespaces, ReleaseItem, ReleaseStore, Stores};
use crate::runtime::{Cache, Item, deadline, if_same};

fn release_name(key: &AppKey, revision: u32) -> String {
    format!("{}-{revision}", key.name)
}

pub struct ApplicationReconciler {
    client: Client,
    pub cache: Cache<CachedApplication>,
    releases: Arc<ReleaseStore>,
    namespaces: Arc<Namespaces>,
    bundles: Arc<BundleStore>,
    sources: Arc<ConfigSources>,
    digest_key: Arc<DigestKey>,
    /// The changes that have no Release yet.
    settling: Mutex<HashMap<AppKey, Settling>>,
}

impl ApplicationReconciler {
    pub fn new(stores: &Stores) -> Self {
        Self {
            client: stores.client.clone(),
            cache: Cache::default(),
            releases: stores.releases.clone(),
            namespaces: stores.namespaces.clone(),
            bundles: stores.bundles.clone(),
            sources: stores.sources.clone(),
            digest_key: stores.digest_key.clone(),
            settling: Mutex::default(),
        }
    }

    /// Whether its template has been edited since its last Release.
    pub fn has_new_template(&self, key: &AppKey) -> bool {
        let is_edited = |it: &CachedApplication| matches!(&it.stamp, Ok(Some(last)) if last.inputs.template != it.template);
        self.cache.values(key).iter().any(|it| is_edited(it))
    }

    fn get(&self, key: &AppKey) -> Option<Arc<Item<CachedApplication>>> {
        self.cache
            .get(Some(&key.namespace), &key.name)
            .filter(|_| !self.namespaces.is_terminating(&key.namespace))
    }

    fn api(&self, key: &AppKey) -> Api<api::Application> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }

    /// The Releases that the Application made, oldest first.
    fn own_releases(&self, key: &AppKey, application: &Item<CachedApplication>) -> Vec<(Stamp, ReleaseItem)> {
        let own = self.releases.of(key).into_iter().filter_map(|release| {
            let ReleaseStamp { stamp, owner } = release.value.stamp.clone()?;
            let is_own = stamp.subject == key.to_string()
                && release.name == release_name(key, stamp.revision)
                && owner.is_none_or(|owner| owner == application.uid);
            is_own.then_some((stamp, release))
        });
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|(stamp, _)| stamp.revision);
        own
    }

    /// Deletes the Releases beyond `revisionHistoryLimit`.
    pub async fn prune(&self, key: &AppKey, rollout: &Application) -> kube::Result<()> {
        let Some(application) = self.get(key) else { return Ok(()) };
        let own = self.own_releases(key, &application);
        // As this reconciliation saw them: a Release that it has not seen is left for the next.
        let judged = own.iter().filter_map(|(_, own)| rollout.releases.iter().find(|it| it.name == own.name));
        let judged: Vec<_> = judged.map(AsRef::as_ref).collect();
        for old in stamp::to_prune(rollout, &judged, application.value.spec.revision_history_limit as usize) {
            for (_, release) in own.iter().filter(|(_, release)| release.name == old.name) {
                deadline(self.releases.api(key).delete_opt(&release.name, &if_same(&release.uid))).await?;
            }
        }
        Ok(())
    }
}
