//! What the controller watches in the hub, and what each change wakes.

use baton_api::{CapacityTarget, InstallationTarget, Labels, SYSTEM_NAMESPACE, TrafficTarget, keys};
use baton_core::bundle::SourceId;
use baton_core::model::AppKey;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Namespace;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};

use super::blocks::KnownBlock;
use super::budgets::KnownBudget;
use super::bundles::StoredBundle;
use super::fleet::{KnownCluster, StoredKubeconfig};
use super::releases::KnownRelease;
use super::stamping::KnownApplication;
use super::targets::Held;
use super::{Hub, sources};
use crate::member::Fault;
use crate::runtime::{Cache, Fact, retries};

#[derive(Default)]
pub struct Watches {
    pub releases: Cache<KnownRelease>,
    pub bundles: Cache<StoredBundle>,
    pub installation: Cache<Held<InstallationTarget>>,
    pub capacity: Cache<Held<CapacityTarget>>,
    pub traffic: Cache<Held<TrafficTarget>>,
    pub clusters: Cache<KnownCluster>,
    pub kubeconfigs: Cache<StoredKubeconfig>,
    pub namespaces: Cache<KnownNamespace>,
    pub applications: Cache<KnownApplication>,
    pub blocks: Cache<KnownBlock>,
    pub budgets: Cache<KnownBudget>,
    pub sources: sources::Watched,
}

pub struct KnownNamespace {
    pub labels: Labels,
    ending: bool,
}

impl Fact for KnownNamespace {
    type Object = Namespace;
    type Group = String;

    fn read(namespace: &Namespace, _: Option<&Self>) -> Option<(String, Self)> {
        let (labels, ending) = (namespace.labels().clone(), namespace.metadata.deletion_timestamp.is_some());
        Some((namespace.name_any(), Self { labels, ending }))
    }
}

impl Watches {
    pub async fn filled(&self) {
        tokio::join!(
            self.releases.filled(),
            self.bundles.filled(),
            self.installation.filled(),
            self.capacity.filled(),
            self.traffic.filled(),
            self.clusters.filled(),
            self.kubeconfigs.filled(),
            self.namespaces.filled(),
            self.applications.filled(),
            self.blocks.filled(),
            self.budgets.filled(),
            self.sources.maps.filled(),
            self.sources.secrets.filled(),
        );
    }
}

impl Hub {
    /// Whether the application's namespace is being deleted.
    pub(super) fn is_ending(&self, key: &AppKey) -> bool {
        self.seen.namespaces.get(None, &key.namespace).is_some_and(|namespace| namespace.fact.ending)
    }

    pub(super) async fn watch(&self) {
        let (seen, client) = (&self.seen, || self.client.clone());
        let secrets = || Api::namespaced(client(), SYSTEM_NAMESPACE);
        let application = |key: &AppKey| self.applications.add(key);
        let bundle = |key: &AppKey| {
            self.applications.add(key);
            self.fleet.lock().values().for_each(|joined| joined.member.wake(key));
        };
        let fleet = |(): &()| self.fleet_changed.notify_one();
        let namespace = |name: &String| {
            self.namespace_changed(name);
            if seen.namespaces.get(None, name).is_some_and(|namespace| namespace.fact.ending) {
                seen.releases.groups().iter().filter(|key| key.namespace == *name).for_each(application);
            }
        };
        let source = |id: &SourceId| seen.sources.take_readers(id).iter().for_each(application);
        let not_bundles = format!("!{}", keys::NAMESPACE);
        let watches = [
            waking("Releases", seen.releases.follow(Api::all(client()), ""), |key| {
                seen.releases.group(key).iter().for_each(|release| self.archive.take_in(key, release));
                self.wake_in_turn(key);
            }),
            waking("bundles", seen.bundles.follow(secrets(), keys::NAMESPACE), bundle),
            waking("InstallationTargets", seen.installation.follow(Api::all(client()), ""), application),
            waking("CapacityTargets", seen.capacity.follow(Api::all(client()), ""), application),
            waking("TrafficTargets", seen.traffic.follow(Api::all(client()), ""), application),
            waking("Clusters", seen.clusters.follow(Api::all(client()), ""), fleet),
            waking("kubeconfig Secrets", seen.kubeconfigs.follow(secrets(), &not_bundles), fleet),
            waking("Namespaces", seen.namespaces.follow(Api::all(client()), ""), namespace),
            waking("Applications", seen.applications.follow(Api::all(client()), ""), |key| {
                self.wake_in_turn(key)
            }),
            waking("RolloutBudgets", seen.budgets.follow(Api::all(client()), ""), |()| {
                self.budgets_changed()
            }),
            waking("RolloutBlocks", seen.blocks.follow(Api::all(client()), ""), |it| self.blocks_changed(it)),
            waking("ConfigMaps", seen.sources.maps.follow_metadata(Api::all(client()), ""), source),
            waking("Secrets", seen.sources.secrets.follow_metadata(Api::all(client()), ""), source),
        ];
        futures::stream::select_all(watches).collect::<()>().await;
    }
}

/// Runs a watch without end, with a growing pause after each error.
fn waking<'a, G: Send + 'a>(
    what: &'static str,
    events: impl Stream<Item = Result<Vec<G>, watcher::Error>> + Send + 'a,
    wake: impl Fn(&G) + Send + 'a,
) -> BoxStream<'a, ()> {
    let mut pauses = retries();
    let pauses = events.map(move |event| match event {
        Ok(touched) => {
            if !touched.is_empty() {
                pauses = retries();
            }
            touched.iter().for_each(&wake);
            None
        }
        Err(error) => {
            let fault = Fault::of_watch(&error)?;
            let hint =
                if fault.message.contains("answers 404") { "; are Baton's CRDs installed?" } else { "" };
            tracing::warn!("cannot watch {what} in the hub: {}{hint}", fault.message);
            pauses.next()
        }
    });
    pauses.filter_map(std::future::ready).then(tokio::time::sleep).boxed()
}
