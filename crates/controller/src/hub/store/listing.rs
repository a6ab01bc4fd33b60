//! Which applications can be worked on while the hub is first listed: those of the urgent namespaces.

use std::collections::HashSet;
use std::sync::Arc;

use baton_core::model::AppKey;
use parking_lot::Mutex;

use crate::runtime::{Queue, UrgentNamespaces};

pub struct Listing {
    pub urgent: UrgentNamespaces,
    app_queue: Arc<Queue<AppKey>>,
    /// Those that wait for the end of the lists. `None` after it.
    deferred: Mutex<Option<HashSet<AppKey>>>,
}

impl Listing {
    pub fn new(app_queue: Arc<Queue<AppKey>>) -> Self {
        Self { urgent: UrgentNamespaces::default(), app_queue, deferred: Some(HashSet::new()).into() }
    }

    /// Has a namespace listed first, if the lists are still under way.
    pub fn add_urgent(&self, namespace: &str) {
        if self.deferred.lock().is_some() {
            self.urgent.add(namespace);
        }
    }

    pub fn is_finished(&self) -> bool {
        self.deferred.lock().is_none()
    }

    /// Says whether the lists are still under way. If so, the application is queued again after them.
    pub fn defer(&self, key: &AppKey) -> bool {
        self.deferred.lock().as_mut().map(|all| all.insert(key.clone())).is_some()
    }

    pub fn finish(&self) {
        self.deferred.lock().take().iter().flatten().for_each(|key| self.app_queue.add(key));
    }
}
