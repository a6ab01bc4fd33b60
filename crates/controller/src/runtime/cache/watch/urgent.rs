//! Lets a long first list take some namespaces ahead of the rest.
//!
//! The watch then starts from the version of the first page, and not after the last. So a namespace that is listed
//! by itself is complete and stays current, however long the other pages take.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::Resource;
use tokio::sync::Semaphore;

use super::Watch;
use crate::runtime::{Cacheable, UrgentNamespaces, deadline, explain, retries};

/// Of one kind. A mass abort makes many namespaces urgent at once.
const LISTS_AT_ONCE: usize = 4;

impl<T: Cacheable> Watch<'_, T> {
    /// Runs beside the rest of the first list, and keeps `version` at the last event. If its watch ends, the urgent
    /// namespaces wait for that list like the others.
    pub(super) async fn serve_urgent(&self, urgent: &UrgentNamespaces, version: &mut String) {
        let serve = async {
            let mut events = deadline(self.api.watch(&self.watch_params(), version)).await?.boxed();
            self.edit_namespaces(|listed| *listed = Some(BTreeSet::new()));
            let follow = async {
                while let Some(event) = events.next().await {
                    *version = self.take(event?)?.unwrap_or_else(|| version.clone());
                }
                Ok(())
            };
            tokio::select! {
                ended = follow => ended,
                never = self.list_each(urgent) => never,
            }
        };
        if let kube::Result::Err(error) = serve.await {
            tracing::warn!(
                "cannot watch {} while they are listed: {}",
                T::Object::plural(&()),
                explain(&error)
            );
        }
        self.edit_namespaces(|listed| *listed = None);
    }

    async fn list_each(&self, urgent: &UrgentNamespaces) -> ! {
        let (mut changes, mut begun, turns) =
            (urgent.0.subscribe(), BTreeSet::new(), Semaphore::new(LISTS_AT_ONCE));
        let mut lists = FuturesUnordered::new();
        loop {
            let wanted = Vec::from_iter(changes.borrow_and_update().keys().cloned());
            let new = wanted.into_iter().filter(|it| begun.insert(it.clone()));
            lists.extend(new.map(|namespace| self.list_namespace(namespace, &turns)));
            tokio::select! {
                _ = changes.changed() => {}
                Some(()) = lists.next() => {}
            }
        }
    }

    async fn list_namespace(&self, namespace: String, turns: &Semaphore) {
        let list = async || {
            let _turn = turns.acquire().await;
            self.list_pages(T::of_namespace(self.list_params(), &namespace)).await
        };
        let mut pauses = retries();
        while let Err(error) = list().await {
            tracing::warn!("cannot list {} for {namespace}: {}", T::Object::plural(&()), explain(&error));
            tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        }
        self.edit_namespaces(|listed| _ = listed.as_mut().map(|it| it.insert(namespace)));
    }

    fn edit_namespaces(&self, edit: impl FnOnce(&mut Option<BTreeSet<String>>)) {
        self.cache.gap.send_modify(|gap| _ = gap.as_mut().map(|gap| edit(&mut gap.namespaces)));
    }
}
