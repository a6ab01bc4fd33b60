//! The hub's side: it reads Releases, hands each member its intents, and writes every status.

mod archive;
mod blocks;
mod budgets;
mod bundles;
mod bundling;
mod checks;
mod election;
mod events;
mod fleet;
mod gauges;
mod generated_values;
mod key;
mod live_sources;
mod outlines;
mod preparing;
mod priority;
mod reconcile;
mod releases;
mod signatures;
mod sources;
mod stamping;
mod status;
mod targets;
mod watches;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use baton_core::bundle::{Bundle, Key, SourceId};
use baton_core::model::AppKey;
use baton_core::plan::budget;
use baton_core::plan::moves::LiveSources;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};

pub use self::election::Election;
use self::watches::Watches;
use crate::chart::Charts;
use crate::history::Database;
use crate::member;
use crate::member::Connector;
use crate::runtime::{KUBE_SYSTEM, Queue};
use crate::server::Readiness;
use crate::server::metrics::Metrics;

const APPLICATION_WORKERS: usize = 16;
/// They mostly wait for a turn at Helm, which has its own bound.
const NEWCOMER_WORKERS: usize = 256;
const CHECK_WORKERS: usize = 64;
const STATUS_WORKERS: usize = 4;
/// For a failure that is reported, and lets the round go on.
const AFTER_A_FAILURE: Duration = Duration::from_secs(3);

/// What outlasts a term.
#[derive(Clone)]
pub struct Services {
    pub charts: Arc<Charts>,
    pub database: Arc<Database>,
    pub metrics: Arc<Metrics>,
}

struct Hub {
    client: Client,
    seen: Watches,
    expanded: bundles::Expanded,
    fleet: Mutex<BTreeMap<String, fleet::Joined>>,
    /// A Cluster or a kubeconfig has changed.
    fleet_changed: Notify,
    applications: Queue<AppKey>,
    newcomers: Queue<preparing::Newcomer>,
    services: Services,
    archive: archive::Archive,
    checks: checks::Checks,
    targets: targets::Backlog,
    clusters: Queue<String>,
    budgets: Queue<String>,
    /// The queue for slots.
    queue: Mutex<budget::Queue>,
    queue_changed: Notify,
    key: OnceCell<Key>,
    live_sources: Mutex<HashMap<AppKey, LiveSources>>,
    memos: Mutex<HashMap<AppKey, reconcile::Memo>>,
}

/// One term as the leader. It starts from nothing, and dropping it stops all that it started.
pub async fn run(client: Client, connector: Connector, services: Services, readiness: &Readiness) {
    let hub = Arc::new(Hub {
        client,
        seen: Watches::default(),
        expanded: bundles::Expanded::default(),
        fleet: Mutex::default(),
        fleet_changed: Notify::new(),
        applications: Queue::default(),
        newcomers: Queue::default(),
        services,
        archive: archive::Archive::default(),
        checks: checks::Checks::default(),
        targets: targets::Backlog::default(),
        clusters: Queue::default(),
        budgets: Queue::default(),
        queue: Mutex::default(),
        queue_changed: Notify::new(),
        key: OnceCell::new(),
        live_sources: Mutex::default(),
        memos: Mutex::default(),
    });
    readiness.set(false);
    let work = async {
        hub.seen.filled().await;
        // Placement on part of the fleet would be wrong, so it is whole before the first Release.
        let mut connections = fleet::Connections::new(connector);
        connections.follow_clusters(&hub);
        hub.open_queue();
        readiness.set(true);
        let _leading = hub.services.metrics.lead(hub.clone());
        let follow = async {
            loop {
                hub.fleet_changed.notified().await;
                connections.follow_clusters(&hub);
            }
        };
        tokio::select! {
            () = follow => {}
            () = hub.run_queue() => {}
            () = hub.run_archive() => {}
            _ = hub.budgets.run(STATUS_WORKERS, |name| {
                let hub = hub.clone();
                async move { hub.write_budget_status(&name).await }
            }) => {}
            _ = hub.applications.run(APPLICATION_WORKERS, |key| reconcile::run(hub.clone(), key)) => {}
            _ = hub.newcomers.run(NEWCOMER_WORKERS, |newcomer| hub.clone().prepare(newcomer)) => {}
            _ = hub.checks.queue.run(CHECK_WORKERS, |run| hub.clone().run_check(run)) => {}
            _ = hub.targets.queue.run(STATUS_WORKERS, |key| hub.clone().write_targets(key)) => {}
            _ = hub.clusters.run(STATUS_WORKERS, |name| fleet::write_status(hub.clone(), name)) => {}
        }
    };
    tokio::join!(hub.watch(), work);
}

impl member::Hub for Hub {
    fn bundle(&self, application: &AppKey, name: &str) -> Option<Arc<Bundle>> {
        self.stored_bundle(application, name)
    }

    fn live_sources(&self, application: &AppKey) -> LiveSources {
        self.live_sources.lock().get(application).cloned().unwrap_or_default()
    }

    fn is_source(&self, source: &SourceId) -> bool {
        let mut releases =
            self.seen.releases.groups().into_iter().flat_map(|key| self.seen.releases.facts(&key));
        releases.any(|release| release.sources.contains(source))
    }

    fn is_itself(&self, cluster_id: &str) -> bool {
        self.seen.namespaces.get(None, KUBE_SYSTEM).is_some_and(|namespace| namespace.uid == cluster_id)
    }

    fn takes_cluster_scoped(&self, cluster: &str, namespace: &str) -> bool {
        self.fleet.lock().get(cluster).is_some_and(|joined| joined.info.spec.takes_cluster_scoped(namespace))
    }

    fn saw(&self, application: &AppKey) {
        self.applications.add(application);
    }

    fn link_changed(&self) {
        self.fleet.lock().keys().for_each(|name| self.clusters.add(name));
        self.seen.releases.groups().iter().for_each(|application| self.applications.add(application));
    }
}
