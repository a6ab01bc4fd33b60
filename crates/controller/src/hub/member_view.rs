//! The hub, as its members see it.

use std::sync::Arc;

use baton_core::bundle::{Bundle, SourceId};
use baton_core::model::AppKey;
use baton_core::plan::moves::LiveSources;
use tokio::time::Instant;

use super::live_config::LiveConfig;
use super::status::COUNTS_EVERY;
use super::store::{BundleStore, Fleet, Namespaces, ReleaseStore, Stores};
use crate::member;
use crate::runtime::Queue;

pub struct MemberView {
    bundles: Arc<BundleStore>,
    releases: Arc<ReleaseStore>,
    namespaces: Arc<Namespaces>,
    fleet: Arc<Fleet>,
    live_config: Arc<LiveConfig>,
    app_queue: Arc<Queue<AppKey>>,
    cluster_queue: Arc<Queue<String>>,
}

impl MemberView {
    pub fn new(stores: &Stores, live_config: Arc<LiveConfig>, cluster_queue: Arc<Queue<String>>) -> Self {
        Self {
            bundles: stores.bundles.clone(),
            releases: stores.releases.clone(),
            namespaces: stores.namespaces.clone(),
            fleet: stores.fleet.clone(),
            live_config,
            app_queue: stores.app_queue.clone(),
            cluster_queue,
        }
    }
}

impl member::Hub for MemberView {
    fn bundle(&self, application: &AppKey, name: &str) -> Option<Arc<Bundle>> {
        self.bundles.get(application, name)
    }

    fn live_sources(&self, application: &AppKey) -> LiveSources {
        self.live_config.get(application)
    }

    fn is_source(&self, source: &SourceId) -> Option<bool> {
        self.releases.is_source(source)
    }

    fn is_hub(&self, cluster_id: &str) -> bool {
        self.namespaces.is_hub_id(cluster_id)
    }

    fn takes_cluster_scoped(&self, cluster: &str, namespace: &str) -> bool {
        self.fleet.get(cluster).is_some_and(|it| it.info.spec.takes_cluster_scoped(namespace))
    }

    fn report_changed(&self, application: &AppKey) {
        self.app_queue.add(application);
    }

    fn applications_changed(&self, cluster: &str) {
        self.cluster_queue.add_at(&cluster.to_owned(), Instant::now() + COUNTS_EVERY);
    }

    fn connection_changed(&self) {
        self.fleet.find_duplicates();
        self.fleet.members().keys().for_each(|name| self.cluster_queue.add(name));
        self.releases.applications().iter().for_each(|application| self.app_queue.add(application));
    }
}
