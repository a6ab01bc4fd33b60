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
        stores.releases.cache.filled(),
        stores.bundles.cache.filled(),
        stores.namespaces.cache.filled(),
        stores.blocks.cache.filled(),
        stores.sources.maps.filled(),
        stores.sources.secrets.filled(),
        application.cache.filled(),
        budget.cache.filled(),
        cluster.cache.filled(),
        cluster.kubeconfigs.filled(),
        targets.installation.filled(),
        targets.capacity.filled(),
        targets.traffic.filled(),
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
        waking("Releases", releases.cache.follow(Api::all(client.clone()), ""), on_release),
        waking("bundles", bundles.cache.follow(secrets(), keys::NAMESPACE), on_bundle),
        waking("InstallationTargets", targets.installation.follow(Api::all(client.clone()), ""), wake),
        waking("CapacityTargets", targets.capacity.follow(Api::all(client.clone()), ""), wake),
        waking("TrafficTargets", targets.traffic.follow(Api::all(client.clone()), ""), wake),
        waking("Clusters", cluster.cache.follow(Api::all(client.clone()), ""), on_cluster),
        waking("kubeconfig Secrets", cluster.kubeconfigs.follow(secrets(), &not_bundles), on_cluster),
        waking("Namespaces", namespaces.cache.follow(Api::all(client.clone()), ""), on_namespace),
        waking("Applications", application.cache.follow(Api::all(client.clone()), ""), on_application),
        waking("RolloutBudgets", budget.cache.follow(Api::all(client.clone()), ""), on_budget),
        waking("RolloutBlocks", blocks.cache.follow(Api::all(client.clone()), ""), on_block),
        waking("ConfigMaps", sources.maps.follow_metadata(Api::all(client.clone()), ""), on_source),
        waking("Secrets", sources.secrets.follow_metadata(Api::all(client.clone()), ""), on_source),
    ];
    futures::stream::select_all(watches).collect::<()>().await;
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
