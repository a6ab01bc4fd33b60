//! The hub's side: it reads Releases, sends each member its intents, and writes every status.
//!
//! Each reconciler owns its state, and holds only the stores that it uses. This file wires and runs them.

mod application;
mod budget;
mod checks;
mod cluster;
mod election;
mod gauges;
mod history;
mod live_config;
mod member_view;
mod notifier;
mod release;
mod status;
mod store;
mod targets;
mod watches;

use std::sync::Arc;

use kube::Client;

use self::application::ApplicationReconciler;
use self::budget::BudgetReconciler;
use self::checks::CheckRunner;
use self::cluster::{ClusterReconciler, Connections};
pub use self::election::Election;
use self::history::HistoryReconciler;
use self::live_config::LiveConfig;
use self::member_view::MemberView;
use self::notifier::Notifier;
use self::release::{Bundler, Preparer, ReleaseReconciler, StatusWriter};
use self::store::Stores;
use self::targets::TargetsReconciler;
use crate::chart::Charts;
use crate::history::Database;
use crate::member::Connector;
use crate::server::Readiness;
use crate::server::metrics::Metrics;

/// What outlasts a term.
#[derive(Clone)]
pub struct Dependencies {
    pub charts: Arc<Charts>,
    pub database: Arc<Database>,
    pub metrics: Arc<Metrics>,
}

/// Only the watches and the gauges see them all.
struct Reconcilers {
    application: Arc<ApplicationReconciler>,
    budget: Arc<BudgetReconciler>,
    checks: Arc<CheckRunner>,
    cluster: Arc<ClusterReconciler>,
    history: Arc<HistoryReconciler>,
    notifier: Arc<Notifier>,
    preparer: Arc<Preparer>,
    release: Arc<ReleaseReconciler>,
    targets: Arc<TargetsReconciler>,
}

fn wire(
    stores: &Stores,
    connector: Connector,
    dependencies: &Dependencies,
) -> (Arc<Reconcilers>, Connections) {
    let application = Arc::new(ApplicationReconciler::new(stores));
    let budget = Arc::new(BudgetReconciler::new(stores));
    let checks = Arc::new(CheckRunner::new(stores));
    let cluster = Arc::new(ClusterReconciler::new(stores));
    let notifier = Arc::new(Notifier::new(stores));
    let history = Arc::new(HistoryReconciler::new(stores, dependencies.database.clone(), notifier.clone()));
    let targets = Arc::new(TargetsReconciler::new(stores));
    let live_config = Arc::new(LiveConfig::new(stores));
    let member_view = Arc::new(MemberView::new(stores, live_config.clone(), cluster.status_queue.clone()));
    let preparer = Arc::new(Preparer::new(stores, dependencies.charts.clone(), member_view.clone()));
    let release = Arc::new(ReleaseReconciler {
        queue: stores.app_queue.clone(),
        states: Default::default(),
        bundler: Bundler::new(stores, preparer.clone()),
        status: StatusWriter::new(stores, history.clone(), dependencies.metrics.clone()),
        listing: stores.listing.clone(),
        releases: stores.releases.clone(),
        namespaces: stores.namespaces.clone(),
        blocks: stores.blocks.clone(),
        strategies: stores.strategies.clone(),
        bundles: stores.bundles.clone(),
        fleet: stores.fleet.clone(),
        applications: application.clone(),
        budgets: budget.clone(),
        checks: checks.clone(),
        history: history.clone(),
        live_config,
        targets: targets.clone(),
    });
    let reconcilers =
        Reconcilers { application, budget, checks, cluster, history, notifier, preparer, release, targets };
    (Arc::new(reconcilers), Connections::new(connector, member_view))
}

/// One term as the leader. It starts from nothing, and dropping it stops all that it started.
pub async fn run(client: Client, connector: Connector, dependencies: Dependencies, readiness: &Readiness) {
    loop {
        run_from_new_lists(client.clone(), connector.clone(), &dependencies, readiness).await;
    }
}

/// Returns when a cache of the hub has gone stale.
async fn run_from_new_lists(
    client: Client,
    connector: Connector,
    dependencies: &Dependencies,
    readiness: &Readiness,
) {
    let stores = Stores::new(client);
    let (reconcilers, mut connections) = wire(&stores, connector, dependencies);
    let Reconcilers { budget, checks, cluster, history, notifier, preparer, release, targets, .. } =
        &*reconcilers;
    readiness.set(false);
    let after_the_lists = async {
        watches::synced(&stores, &reconcilers).await;
        budget.restore_slots();
        notifier.sync();
        stores.listing.finish();
        readiness.set(true);
        let _leading = dependencies.metrics.lead(reconcilers.clone());
        tokio::join!(budget.run(), history.run(), notifier.run(), targets.run());
    };
    let work = async {
        watches::shared_synced(&stores, &reconcilers).await;
        // Placement on part of the fleet would be wrong, so it is whole before the first Release.
        connections.sync(cluster);
        budget.budgets_changed();
        tokio::join!(after_the_lists, cluster.run(connections), release.run(), preparer.run(), checks.run());
    };
    tokio::select! {
        () = watches::run(&stores, &reconcilers) => {}
        _ = futures::future::join(work, watches::find_urgent(&stores)) => {}
    }
}
