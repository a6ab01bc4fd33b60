//! Small overviews of Releases and Applications, kept current by watches, so that a poll lists nothing.
//!
//! An index is filled with one token, and is shown only to requests with that token. Each request first asks
//! the hub for a list of one, which proves that the hub answers and that the token still has its rights.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use baton_api::{Application, Release};
use baton_controller::runtime::{Cache, Cacheable, Gap, Guarded, Item, explain, within};
use baton_core::model::AppKey;
use futures::{StreamExt, stream};
use http::StatusCode;
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::Visitor;
use crate::http_api::ApiError;
use crate::view::application::ApplicationView;
use crate::view::{Overview, read};

const MOST_INDEXES: usize = 64;
/// A browser polls from a hidden tab only once a minute.
const IDLE_LIMIT: Duration = Duration::from_secs(150);
/// Shorter than the page waits, so that it can say whose fault the silence is.
pub const HUB_PATIENCE: Duration = Duration::from_secs(3);
/// A working watch is reopened well within this.
const LONGEST_GAP: Duration = Duration::from_secs(5);

impl Cacheable for Overview {
    /// Guarded here as well, since the cache would leave out a Release that cannot be decoded.
    type Object = Guarded<Release>;
    type Group = AppKey;

    fn read(release: &Guarded<Release>, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let it = Self::of(&read::decoded(release.clone()));
        Some((AppKey { namespace: it.namespace.clone(), name: it.application.clone() }, it))
    }
}

impl Cacheable for ApplicationView {
    type Object = Application;
    type Group = AppKey;

    fn read(it: &Application, _: Option<&Self>) -> Option<(AppKey, Self)> {
        Some((AppKey { namespace: it.namespace()?, name: it.name_any() }, Self::of(it)))
    }
}

#[derive(Default)]
pub struct Index {
    /// `None` is every namespace.
    pub namespace: Option<String>,
    releases: Cache<Overview>,
    applications: Cache<ApplicationView>,
}

/// What is known of one application.
pub struct Entry {
    pub key: AppKey,
    pub application: Option<Arc<ApplicationView>>,
    /// The newest first.
    pub releases: Vec<Arc<Item<Overview>>>,
}

impl Entry {
    pub fn overviews(&self) -> impl Iterator<Item = &Overview> + Clone {
        self.releases.iter().map(|it| &*it.value)
    }

    pub fn is_past(&self, release: &Overview) -> bool {
        release.past || release.is_corrected_by(self.overviews())
    }

    /// A copy that takes account of the other Releases.
    pub fn shown(&self, release: &Overview) -> Overview {
        let mut copy = release.clone();
        if self.is_past(release) {
            copy.take_as_past();
        }
        copy
    }
}

impl Index {
    pub fn entry(&self, key: AppKey) -> Entry {
        let mut releases = self.releases.group(&key);
        releases.sort_by_key(|it| std::cmp::Reverse(it.value.age_order()));
        Entry { application: self.applications.values(&key).pop(), releases, key }
    }

    /// By namespace and name.
    pub fn entries(&self) -> Vec<Entry> {
        let keys = BTreeSet::from_iter(self.releases.groups().into_iter().chain(self.applications.groups()));
        keys.into_iter().map(|key| self.entry(key)).collect()
    }

    async fn watch(self: Arc<Self>, client: Client) {
        let namespace = self.namespace.as_deref();
        let releases = self.releases.watch(read::api(&client, namespace), "");
        let applications = self.applications.watch(read::api(&client, namespace), "");
        stream::select(releases, applications).for_each(async |_| ()).await;
    }

    /// Fails unless the Releases are current. Applications are left out for those who may not list them.
    async fn ensure_current(&self) -> Result<(), ApiError> {
        let (mut releases, mut applications) = (self.releases.gap(), self.applications.gap());
        let has_tried = |gap: &Option<Gap>| gap.as_ref().is_none_or(|it| it.listed || it.error.is_some());
        let first_lists = async {
            let _ = releases.wait_for(has_tried).await;
            let _ = applications.wait_for(has_tried).await;
        };
        let _ = timeout(HUB_PATIENCE, first_lists).await;
        let why = match releases.borrow().clone() {
            Some(Gap { error: Some(error), .. }) => {
                format!("the Releases cannot be watched: {}", explain(&error))
            }
            Some(Gap { listed: false, .. }) => "the Releases are still being read".into(),
            Some(gap) if gap.since.elapsed() > LONGEST_GAP => "the hub does not answer the watch".into(),
            _ => return Ok(()),
        };
        Err(ApiError(StatusCode::SERVICE_UNAVAILABLE, why))
    }

    fn may_not_watch(&self) -> bool {
        let error = self.releases.gap().borrow().as_ref().and_then(|gap| gap.error.clone());
        matches!(error.as_deref(), Some(kube::Error::Api(status)) if status.code == 403)
    }

    /// For a role that has `list` and lacks `watch`.
    async fn listed_once(client: &Client, namespace: Option<String>) -> kube::Result<Self> {
        let index = Self { namespace, ..Self::default() };
        let keep = |release| {
            index.releases.update(&Guarded(Ok(release)));
            None::<()>
        };
        read::releases(client, index.namespace.as_deref(), keep).await?;
        Ok(index)
    }
}

/// A token and a namespace.
type Key = (Option<String>, Option<String>);
type Table = Mutex<HashMap<Key, Watched>>;

struct Watched {
    index: Arc<Index>,
    used: Instant,
    tasks: [AbortHandle; 2],
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

#[derive(Default)]
pub struct Indexes(Arc<Table>);

impl Indexes {
    fn get_or_start(&self, key: Key, client: &Client) -> Arc<Index> {
        let mut table = self.0.lock();
        if table.len() >= MOST_INDEXES && !table.contains_key(&key) {
            let oldest = table.iter().min_by_key(|(_, it)| it.used).map(|(key, _)| key.clone());
            table.retain(|key, _| Some(key) != oldest.as_ref());
        }
        let watched = table.entry(key.clone()).or_insert_with(|| {
            let index = Arc::new(Index { namespace: key.1.clone(), ..Index::default() });
            let watch = tokio::spawn(index.clone().watch(client.clone()));
            let expiry = tokio::spawn(expire(Arc::downgrade(&self.0), key));
            Watched { index, used: Instant::now(), tasks: [watch.abort_handle(), expiry.abort_handle()] }
        });
        watched.used = Instant::now();
        watched.index.clone()
    }
}

async fn expire(table: Weak<Table>, key: Key) -> Option<()> {
    loop {
        let used = table.upgrade()?.lock().get(&key)?.used;
        tokio::time::sleep(IDLE_LIMIT.saturating_sub(used.elapsed())).await;
        table.upgrade()?.lock().retain(|other, it| *other != key || it.used.elapsed() < IDLE_LIMIT);
    }
}

impl Visitor {
    async fn may_list(&self, namespace: Option<&str>) -> Result<(), ApiError> {
        let (releases, one) = (read::api::<Release>(&self.client, namespace), ListParams::default().limit(1));
        Ok(within(HUB_PATIENCE, releases.list_metadata(&one)).await.map(drop)?)
    }

    /// Of every namespace if the visitor may see that. Otherwise of `wanted`, or of the default one.
    pub async fn index(&self, wanted: Option<&str>) -> Result<Arc<Index>, ApiError> {
        let settings = self.settings();
        let sees_all = settings.namespace.is_none()
            && match self.may_list(None).await {
                Err(ApiError(StatusCode::FORBIDDEN, _)) => false,
                other => other.map(|()| true)?,
            };
        let namespace = (!sees_all).then(|| wanted.unwrap_or(&settings.default_namespace).to_owned());
        if namespace.is_some() {
            self.may_list(namespace.as_deref()).await?;
        }
        let index =
            self.dashboard.indexes.get_or_start((self.token.clone(), namespace.clone()), &self.client);
        match index.ensure_current().await {
            Err(_) if index.may_not_watch() => Ok(Index::listed_once(&self.client, namespace).await?.into()),
            other => other.map(|()| index),
        }
    }

    pub async fn entry(&self, namespace: &str, application: &str) -> Result<Entry, ApiError> {
        let key = AppKey { namespace: namespace.into(), name: application.into() };
        Ok(self.index(Some(namespace)).await?.entry(key))
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn each_token_has_its_own_index_and_the_least_used_makes_room() {
        let silent = tower::service_fn(|_| pending::<Result<http::Response<Body>, std::io::Error>>());
        let (indexes, client) = (Indexes::default(), Client::new(silent, "default"));
        let of = |token: usize| indexes.get_or_start((Some(token.to_string()), None), &client);
        let (first, second) = (of(0), of(1));
        assert!(!Arc::ptr_eq(&first, &second));
        for token in 2..=MOST_INDEXES {
            assert!(Arc::ptr_eq(&first, &of(0)));
            of(token);
        }
        assert_eq!(indexes.0.lock().len(), MOST_INDEXES);
        assert!(!Arc::ptr_eq(&second, &of(1)));
    }
}
