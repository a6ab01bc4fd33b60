//! Lets a long first list take some namespaces ahead of the rest.
//!
//! The watch then starts from the version of the first page, and not after the last. So a namespace that is listed
//! by itself is complete and stays current, however long the other pages take.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Watch;
use crate::runtime::{Cacheable, UrgentNamespaces, deadline};

impl<T: Cacheable> Watch<'_, T> {
    /// Runs beside the rest of the first list, and keeps `version` at the last event. If it fails, the urgent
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
                failed = self.list_each(urgent) => failed,
            }
        };
        if let Err(error) = serve.await {
            tracing::debug!("cannot list the urgent namespaces first: {error}");
        }
        self.edit_namespaces(|listed| *listed = None);
    }

    async fn list_each(&self, urgent: &UrgentNamespaces) -> kube::Result<()> {
        let (mut changes, mut begun, mut lists) =
            (urgent.0.subscribe(), BTreeSet::new(), FuturesUnordered::new());
        loop {
            let wanted = Vec::from_iter(changes.borrow_and_update().keys().cloned());
            for namespace in wanted.into_iter().filter(|it| begun.insert(it.clone())) {
                lists.push(async move {
                    self.list_pages(T::of_namespace(self.list_params(), &namespace)).await.map(|()| namespace)
                });
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(namespace) = lists.next() => {
                    let namespace = namespace?;
                    self.edit_namespaces(|listed| _ = listed.as_mut().map(|it| it.insert(namespace)));
                }
            }
        }
    }

    fn edit_namespaces(&self, edit: impl FnOnce(&mut Option<BTreeSet<String>>)) {
        self.cache.gap.send_modify(|gap| _ = gap.as_mut().map(|gap| edit(&mut gap.namespaces)));
    }
}
