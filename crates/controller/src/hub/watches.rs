//! What the controller watches in the hub, and what each change wakes.

use std::time::Duration;

use baton_api::{SYSTEM_NAMESPACE, keys};
use baton_core::bundle::SourceId;
use baton_core::model::AppKey;
use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use kube::Api;

use super::Reconcilers;
use super::store::{Stores, bundles};
use crate::member::Fault;
use crate::runtime::{Selection, Update, explain, is_missing};

/// A cache with no watch for this long may lack a RolloutBlock or an abort.
const LONGEST_GAP: Duration = Duration::from_secs(60);

/// Waits for the first lists of what any application may depend on, which are short.
pub async fn shared_synced(stores: &Stores, Reconcilers { budget, cluster, .. }: &Reconcilers) {
    tokio::join!(
        stores.namespaces.cache.synced(),
        stores.blocks.cache.synced(),
        stores.strategies.cache.synced(),
        stores.webhooks.cache.synced(),
        budget.cache.synced(),
        cluster.cache.synced(),
        cluster.kubeconfigs.synced(),
    );
}

/// Waits for the other first lists, but those of the targets, from which nothing is decided.
pub async fn synced(stores: &Stores, Reconcilers { application, notifier, .. }: &Reconcilers) {
    tokio::join!(
        stores.releases.cache.synced(),
        stores.bundles.cache.synced(),
        stores.sources.maps.synced(),
        stores.sources.secrets.synced(),
        notifier.context.backlogs.synced(),
        application.cache.synced(),
    );
}

/// Looks for what became urgent while no controller was watching, unless the list of Releases is short.
pub async fn find_urgent(Stores { releases, listing, .. }: &Stores) {
    let mut gap = releases.cache.gap();
    // What changes from then on comes by the watch.
    let _ = gap.wait_for(|gap| gap.as_ref().is_none_or(|it| it.listed || it.namespaces.is_some())).await;
    tokio::select! {
        biased;
        () = releases.cache.synced() => {}
        Err(error) = releases.find_urgent(|namespace| listing.add_urgent(namespace)) => {
            tracing::warn!("cannot look for urgent Releases ahead of the others: {}", explain(&error));
        }
    }
}

/// Returns once a cache is too stale to decide from.
pub async fn run(stores: &Stores, reconcilers: &Reconcilers) {
    let Stores {
        client,
        app_queue,
        blocks,
        bundles,
        fleet,
        listing,
        namespaces,
        releases,
        sources,
        strategies,
        webhooks,
        ..
    } = stores;
    let Reconcilers { application, budget, cluster, history, notifier, release, targets, .. } = reconcilers;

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
    let on_target = |key: &AppKey| {
        if targets.is_synced() {
            wake(key);
        }
    };
    let on_cluster = |(): &()| cluster.changed.notify_one();
    let on_namespace = |name: &String| {
        budget.namespace_changed(name);
        if namespaces.is_terminating(name) || strategies.is_any_required() {
            releases.cache.groups_in(name).iter().for_each(wake);
        }
    };
    let on_budget = |(): &()| budget.budgets_changed();
    let on_block = |namespace: &String| {
        let covered = if namespace == SYSTEM_NAMESPACE {
            releases.applications()
        } else {
            releases.cache.groups_in(namespace)
        };
        covered.iter().for_each(wake);
    };
    let on_strategy =
        |(): &()| releases.applications().iter().chain(&application.cache.groups()).for_each(wake);
    let on_webhook = |(): &()| notifier.changed.notify_one();
    let on_source = |id: &SourceId| {
        sources.take_readers(id).iter().for_each(wake);
        if id.namespace == SYSTEM_NAMESPACE && id.id.is_secret() {
            notifier.secret_changed(&id.id.name);
        }
    };

    let secrets = || Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let not_bundles = format!("!{}", keys::NAMESPACE);
    let users_secrets =
        Selection { fields: format!("type!={}", bundles::SECRET_TYPE), ..Selection::default() };
    let urgent = &listing.urgent;
    let of_targets = futures::stream::select_all([
        on_change("InstallationTargets", targets.installation.watch(Api::all(client.clone()), ""), on_target),
        on_change("CapacityTargets", targets.capacity.watch(Api::all(client.clone()), ""), on_target),
        on_change("TrafficTargets", targets.traffic.watch(Api::all(client.clone()), ""), on_target),
    ]);
    let watches = [
        synced(stores, reconcilers).map(|()| of_targets).flatten_stream().boxed(),
        on_change(
            "Releases",
            releases.cache.watch(Api::all(client.clone()), urgent.first_of("")),
            on_release,
        ),
        on_change("bundles", bundles.cache.watch(secrets(), urgent.first_of(keys::NAMESPACE)), on_bundle),
        on_change("Clusters", cluster.cache.watch(Api::all(client.clone()), ""), on_cluster),
        on_change("kubeconfig Secrets", cluster.kubeconfigs.watch(secrets(), &*not_bundles), on_cluster),
        on_change("Namespaces", namespaces.cache.watch(Api::all(client.clone()), ""), on_namespace),
        on_change(
            "Applications",
            application.cache.watch(Api::all(client.clone()), urgent.first_of("")),
            on_application,
        ),
        on_change("RolloutBudgets", budget.cache.watch(Api::all(client.clone()), ""), on_budget),
        on_change("RolloutBlocks", blocks.cache.watch(Api::all(client.clone()), ""), on_block),
        on_change("Strategies", strategies.cache.watch(Api::all(client.clone()), ""), on_strategy),
        on_change("Webhooks", webhooks.cache.watch(Api::all(client.clone()), ""), on_webhook),
        on_change(
            "backlogs",
            notifier.context.backlogs.watch(Api::namespaced(client.clone(), SYSTEM_NAMESPACE), keys::BACKLOG),
            |()| {},
        ),
        on_change("ConfigMaps", sources.maps.watch(Api::all(client.clone()), ""), on_source),
        on_change("Secrets", sources.secrets.watch(Api::all(client.clone()), users_secrets), on_source),
    ];
    if let Some(what) = futures::stream::select_all(watches).next().await {
        tracing::warn!(
            "no watch on {what} in the hub for a minute; deciding nothing until they are listed again"
        );
    }
}

/// Runs a watch, and yields its name when it has been broken for too long.
fn on_change<'a, G: Send + 'a>(
    what: &'static str,
    updates: impl Stream<Item = Update<G>> + Send + 'a,
    wake: impl Fn(&G) + Send + 'a,
) -> BoxStream<'a, &'static str> {
    let too_stale = updates.map(move |update| {
        let gap = update.map(|touched| touched.iter().for_each(&wake)).err()?;
        match gap.error.as_deref()? {
            // The watch only fell behind.
            kube::Error::Api(status) if status.code == 410 => {}
            error => {
                let hint = if is_missing(error) { "; are Baton's CRDs installed?" } else { "" };
                tracing::warn!("cannot watch {what} in the hub: {}{hint}", Fault::of_call(error).message);
            }
        }
        (gap.listed && gap.since.elapsed() >= LONGEST_GAP).then_some(what)
    });
    too_stale.filter_map(std::future::ready).boxed()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::runtime::Gap;

    #[tokio::test]
    async fn only_a_long_gap_in_a_cache_that_is_in_use_stops_the_decisions() {
        for (seconds, listed, stops) in [(5, true, false), (61, false, false), (61, true, true)] {
            let error = Some(kube::Error::Service("broken".into()).into());
            let gap =
                Gap { since: Instant::now() - Duration::from_secs(seconds), error, ..Gap::from_now(listed) };
            let mut watch = on_change("it", futures::stream::iter([Err(gap)]), |(): &()| {});
            assert_eq!(watch.next().await.is_some(), stops, "{seconds} s, listed: {listed}");
        }
    }
}
