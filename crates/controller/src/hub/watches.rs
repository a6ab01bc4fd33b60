//! What the controller watches in the hub, and what each change wakes.

use baton_api::{SYSTEM_NAMESPACE, keys};
use baton_core::bundle::SourceId;
use baton_core::model::AppKey;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use kube::Api;
use kube::runtime::watcher;

use super::Reconcilers;
use super::store::Stores;
use crate::member::Fault;
use crate::runtime::retries;

/// Waits until every cache has its first complete list.
pub async fn synced(
    stores: &Stores,
    Reconcilers { application, budget, cluster, targets, .. }: &Reconcilers,
) {
    tokio::join!(
        stores.releases.cache.synced(),
        stores.bundles.cache.synced(),
        stores.namespaces.cache.synced(),
        stores.blocks.cache.synced(),
        stores.sources.maps.synced(),
        stores.sources.secrets.synced(),
        application.cache.synced(),
        budget.cache.synced(),
        cluster.cache.synced(),
        cluster.kubeconfigs.synced(),
        targets.installation.synced(),
        targets.capacity.synced(),
        targets.traffic.synced(),
    );
}

pub async fn run(stores: &Stores, reconcilers: &Reconcilers) {
    let Stores { client, app_queue, blocks, bundles, fleet, namespaces, releases, sources, .. } = stores;
    let Reconcilers { application, budget, cluster, history, release, targets, .. } = reconcilers;

    let wake = |key: &AppKey| app_queue.add(key);
    let on_release = |key: &AppKey| {
        history.collect(key);
        release.enqueue(key);
    };
    let on_application = |key: &AppKey| release.enqueue(key);
    let on_bundle = |key: &AppKey| {
        wake(key);
        fleet.wake(key);
    };
    let on_cluster = |(): &()| cluster.changed.notify_one();
    let on_namespace = |name: &String| {
        budget.namespace_changed(name);
        if namespaces.is_terminating(name) {
            releases.applications().iter().filter(|key| key.namespace == *name).for_each(wake);
        }
    };
    let on_budget = |(): &()| budget.budgets_changed();
    let on_block = |namespace: &String| {
        let is_covered = |key: &&AppKey| namespace == SYSTEM_NAMESPACE || key.namespace == *namespace;
        releases.applications().iter().filter(is_covered).for_each(wake);
    };
    let on_source = |id: &SourceId| sources.take_readers(id).iter().for_each(wake);

    let secrets = || Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let not_bundles = format!("!{}", keys::NAMESPACE);
    let watches = [
        on_change("Releases", releases.cache.watch(Api::all(client.clone()), ""), on_release),
        on_change("bundles", bundles.cache.watch(secrets(), keys::NAMESPACE), on_bundle),
        on_change("InstallationTargets", targets.installation.watch(Api::all(client.clone()), ""), wake),
        on_change("CapacityTargets", targets.capacity.watch(Api::all(client.clone()), ""), wake),
        on_change("TrafficTargets", targets.traffic.watch(Api::all(client.clone()), ""), wake),
        on_change("Clusters", cluster.cache.watch(Api::all(client.clone()), ""), on_cluster),
        on_change("kubeconfig Secrets", cluster.kubeconfigs.watch(secrets(), &not_bundles), on_cluster),
        on_change("Namespaces", namespaces.cache.watch(Api::all(client.clone()), ""), on_namespace),
        on_change("Applications", application.cache.watch(Api::all(client.clone()), ""), on_application),
        on_change("RolloutBudgets", budget.cache.watch(Api::all(client.clone()), ""), on_budget),
        on_change("RolloutBlocks", blocks.cache.watch(Api::all(client.clone()), ""), on_block),
        on_change("ConfigMaps", sources.maps.watch(Api::all(client.clone()), ""), on_source),
        on_change("Secrets", sources.secrets.watch(Api::all(client.clone()), ""), on_source),
    ];
    futures::stream::select_all(watches).collect::<()>().await;
}

/// Runs a watch without end, with a growing pause after each error.
fn on_change<'a, G: Send + 'a>(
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
