//! Releases. The unit of work is an application, since its Releases are decided together.

mod bundler;
mod events;
mod reconcile;
mod signatures;
mod status;

use std::collections::HashMap;
use std::sync::Arc;

use baton_core::model::AppKey;
use parking_lot::Mutex;

pub use self::bundler::{Bundler, Preparer};
use self::reconcile::AppState;
pub use self::status::StatusWriter;
use super::application::ApplicationReconciler;
use super::budget::BudgetReconciler;
use super::checks::CheckRunner;
use super::history::HistoryReconciler;
use super::live_config::LiveConfig;
use super::store::{Blocks, BundleStore, Fleet, Listing, Namespaces, ReleaseStore, Strategies};
use super::targets::TargetsReconciler;
use crate::runtime::{Priority, Queue};

const WORKERS: usize = 16;

pub struct ReleaseReconciler {
    pub queue: Arc<Queue<AppKey>>,
    pub states: Mutex<HashMap<AppKey, AppState>>,
    pub bundler: Bundler,
    pub status: StatusWriter,

    // What a decision is made from.
    pub listing: Arc<Listing>,
    pub releases: Arc<ReleaseStore>,
    pub namespaces: Arc<Namespaces>,
    pub blocks: Arc<Blocks>,
    pub strategies: Arc<Strategies>,
    pub bundles: Arc<BundleStore>,
    pub fleet: Arc<Fleet>,

    // Those that are asked, or told what was decided.
    pub applications: Arc<ApplicationReconciler>,
    pub budgets: Arc<BudgetReconciler>,
    pub checks: Arc<CheckRunner>,
    pub history: Arc<HistoryReconciler>,
    pub live_config: Arc<LiveConfig>,
    pub targets: Arc<TargetsReconciler>,
}

impl ReleaseReconciler {
    pub async fn run(self: &Arc<Self>) {
        self.queue.run(WORKERS, |key| self.clone().reconcile(key)).await
    }

    /// For when one of an application's Releases, or its Application, has changed.
    pub fn enqueue(&self, key: &AppKey) {
        let priority = self.priority(key);
        if priority == Priority::Urgent {
            self.listing.add_urgent(&key.namespace);
        }
        self.targets.queue.set_priority(key, priority);
        self.queue.set_priority(key, priority);
        self.queue.add(key);
    }

    fn priority(&self, key: &AppKey) -> Priority {
        let of_template =
            if self.applications.has_new_template(key) { Priority::Active } else { Priority::Routine };
        self.releases.priority(key).min(of_template)
    }

    /// Whether all that the application is decided from is known. If not, it is queued again when that is so.
    async fn is_known(&self, key: &AppKey) -> bool {
        let namespace = &key.namespace;
        if self.priority(key) == Priority::Urgent {
            self.fleet.list_first(namespace);
        }
        if self.listing.defer(key) {
            if self.listing.urgent.since(namespace).is_none() {
                return false;
            }
            self.releases.cache.namespace_synced(namespace).await;
            self.applications.cache.namespace_synced(namespace).await;
            self.bundles.cache.namespace_synced(namespace).await;
        }
        true
    }
}
