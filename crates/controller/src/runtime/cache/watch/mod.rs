//! Lists a kind and watches it, and after a failure resumes where the watch stopped.
//!
//! kube's `watcher` does not say when a watch is open again, so a quiet cache could not be told
//! from a stale one. It also waits five minutes for a watch that hangs as it starts.

mod urgent;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::ExponentialBackoff;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::api::{ListMeta, ListParams, ObjectList, WatchEvent, WatchParams};
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use tokio::time::{sleep, timeout};

use super::guarded::Guarded;
use super::{Cache, Cacheable, Selection};
use crate::runtime::{deadline, pages, retries, within};

/// A page is held whole, as text and decoded, and every watch lists at once on a start.
const PAGE_SIZE: u32 = 100;
/// An API server's own limit for a request.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);
/// The server ends each watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 60;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// A watch that ends sooner than this, with no event, has not worked.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// A period without a working watch, in which a cache may miss changes.
#[derive(Clone, Debug)]
pub struct Gap {
    pub since: Instant,
    /// Whether the cache has ever had a complete list.
    pub listed: bool,
    /// The latest one.
    pub error: Option<Arc<kube::Error>>,
    /// Set while a watch runs beside the first list: the urgent namespaces that are complete and current already.
    pub namespaces: Option<BTreeSet<String>>,
}

impl Gap {
    pub fn from_now(listed: bool) -> Self {
        Self { since: Instant::now(), listed, error: None, namespaces: None }
    }

    /// Whether this namespace misses no change.
    pub fn spares(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_some_and(|it| it.contains(namespace))
    }

    /// Whether the cache has had a complete list of this namespace.
    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.listed || self.spares(namespace)
    }
}

/// The groups that an event touched, or the gap as it stands after a failure.
pub type Update<G> = Result<Vec<G>, Gap>;

struct Watch<'a, T: Cacheable> {
    cache: &'a Cache<T>,
    api: Api<Guarded<T::Object>>,
    selection: Selection,
    updates: UnboundedSender<Update<T::Group>>,
    /// Where to resume. Without one, the next thing to do is a list.
    version: Option<String>,
    /// The last watch opened and did not work, so it takes more than opening to end the gap.
    opened_in_vain: bool,
    pauses: ExponentialBackoff,
}

pub(super) fn follow<'a, T: Cacheable>(
    cache: &'a Cache<T>,
    api: Api<Guarded<T::Object>>,
    selection: Selection,
) -> impl Stream<Item = Update<T::Group>> + Send + use<'a, T> {
    let (updates, received) = unbounded();
    let watch =
        Watch { cache, api, selection, updates, version: None, opened_in_vain: false, pauses: retries() };
    stream::select(received, stream::once(watch.run()))
}

impl<T: Cacheable> Watch<'_, T> {
    /// Never returns.
    async fn run(mut self) -> Update<T::Group> {
        loop {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            let mut gap = self.cache.gap.borrow().clone().unwrap_or_else(|| Gap::from_now(true));
            let Err(error) = outcome else {
                self.cache.gap.send_replace(Some(if gap.listed { gap } else { Gap::from_now(true) }));
                continue;
            };
            if cannot_resume(&error) {
                self.version = None;
            }
            (gap.error, gap.namespaces) = (Some(Arc::new(error)), None);
            self.cache.gap.send_replace(Some(gap.clone()));
            let _ = self.updates.unbounded_send(Err(gap));
            sleep(self.pauses.next().unwrap_or_default()).await;
        }
    }

    fn list_params(&self) -> ListParams {
        let Selection { labels, fields, .. } = &self.selection;
        let field_selector = Some(fields.clone()).filter(|it| !it.is_empty());
        ListParams { field_selector, ..ListParams::default() }.labels(labels).limit(PAGE_SIZE)
    }

    fn watch_params(&self) -> WatchParams {
        let ListParams { label_selector, field_selector, .. } = self.list_params();
        WatchParams { label_selector, field_selector, ..WatchParams::default() }
    }

    async fn list(&mut self) -> kube::Result<()> {
        self.apply(Event::Init);
        let first = within(PAGE_DEADLINE, self.api.list(&self.list_params())).await?;
        let ListMeta { resource_version, continue_, .. } = self.apply_page(first);
        let version = resource_version.filter(|version| !version.is_empty());
        let mut version = version.ok_or_else(|| failure("the list has no resourceVersion"))?;
        // At any later list the cache may hold what has gone since, which only the last page shows.
        let urgent = self.selection.urgent.take();
        if let Some(token) = continue_.filter(|token| !token.is_empty()) {
            let beside = async {
                if let Some(urgent) = &urgent {
                    self.serve_urgent(urgent, &mut version).await;
                }
                std::future::pending().await
            };
            tokio::select! {
                rest = self.list_pages(self.list_params().continue_token(&token)) => rest?,
                () = beside => {}
            }
        }
        self.version = Some(version);
        self.apply(Event::InitDone);
        Ok(())
    }

    async fn list_pages(&self, params: ListParams) -> kube::Result<()> {
        let mut pages = pages(&self.api, params, PAGE_DEADLINE);
        while let Some(page) = pages.try_next().await? {
            self.apply_page(page);
        }
        Ok(())
    }

    fn apply_page(&self, page: ObjectList<Guarded<T::Object>>) -> ListMeta {
        page.items.into_iter().for_each(|object| self.apply(Event::InitApply(object)));
        page.metadata
    }

    async fn watch(&mut self, version: &str) -> kube::Result<()> {
        let params = self.watch_params().timeout(WATCH_SECONDS);
        let mut events = deadline(self.api.watch(&params, version)).await?.boxed();
        if !std::mem::replace(&mut self.opened_in_vain, true) {
            self.cache.gap.send_replace(None);
        }
        loop {
            let patience = if self.opened_in_vain { SHORTEST_WATCH } else { LONGEST_SILENCE };
            match timeout(patience, events.next()).await {
                Ok(Some(event)) => self.version = self.take(event?)?,
                Ok(None) if self.opened_in_vain => {
                    return Err(failure("the watch ends as soon as it starts"));
                }
                Ok(None) => return Ok(()),
                Err(_) if self.opened_in_vain => {}
                Err(_) => return Err(failure("the watch's connection has gone silent")),
            }
            if std::mem::take(&mut self.opened_in_vain) {
                self.pauses = retries();
                self.cache.gap.send_replace(None);
            }
        }
    }

    /// Gives the version to resume from.
    fn take(&self, event: WatchEvent<Guarded<T::Object>>) -> kube::Result<Option<String>> {
        let (version, event) = match event {
            WatchEvent::Added(it) | WatchEvent::Modified(it) => (it.resource_version(), Event::Apply(it)),
            WatchEvent::Deleted(it) => (it.resource_version(), Event::Delete(it)),
            WatchEvent::Bookmark(bookmark) => return Ok(Some(bookmark.metadata.resource_version)),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        };
        self.apply(event);
        Ok(version)
    }

    fn apply(&self, event: Event<Guarded<T::Object>>) {
        let _ = self.updates.unbounded_send(Ok(self.cache.store.lock().apply(event)));
    }
}

fn failure(why: &'static str) -> kube::Error {
    kube::Error::Service(why.into())
}

/// Whether a watch from the same version would fail in the same way.
fn cannot_resume(error: &kube::Error) -> bool {
    match error {
        // The second is from a server that was restored from a backup.
        kube::Error::Api(status) => {
            status.code == 410 || status.message.contains("Too large resource version")
        }
        kube::Error::SerdeError(_) => true,
        _ => false,
    }
}
