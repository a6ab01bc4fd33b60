//! A watched copy of one kind, which keeps only what Baton needs of each object.
//!
//! A worker puts the reply to each of its writes here, so its next plan never starts from before
//! its own last move.

mod guarded;
mod selection;
mod store;
#[cfg(test)]
mod tests;
mod watch;

use std::fmt::Debug;
use std::sync::Arc;

use baton_core::model::AppKey;
use futures::Stream;
use kube::api::ListParams;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use kube::{Api, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch::{Receiver, Sender};

pub use self::guarded::{Guarded, Unreadable};
pub use self::selection::{Selection, UrgentNamespaces};
use self::store::{Store, address};
pub use self::watch::{Gap, Update};
use super::ConfigObject;

/// What is kept of one object.
pub trait Cacheable: Sized + Send + Sync + 'static {
    type Object: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static;
    /// What objects are looked up by.
    type Group: Clone + Ord + Send + Sync;

    /// `None` leaves the object out. `previous` spares work on what has not changed.
    fn read(object: &Self::Object, previous: Option<&Self>) -> Option<(Self::Group, Self)>;

    /// For [`Cache::has_index_key`].
    fn index_keys(&self) -> Vec<String> {
        Vec::new()
    }

    /// Narrows a list to the objects that belong to one namespace's applications.
    fn of_namespace(params: ListParams, namespace: &str) -> ListParams {
        params.fields(&format!("metadata.namespace={namespace}"))
    }
}

pub struct Item<T> {
    pub name: String,
    pub uid: String,
    pub version: u64,
    pub generation: Option<i64>,
    pub value: Arc<T>,
}

impl<T> Item<T> {
    /// The same object, in another form.
    pub fn with<U>(&self, value: Arc<U>) -> Item<U> {
        let Self { name, uid, version, generation, .. } = self;
        Item { name: name.clone(), uid: uid.clone(), version: *version, generation: *generation, value }
    }
}

pub struct Cache<T: Cacheable> {
    store: Mutex<Store<T>>,
    gap: Sender<Option<Gap>>,
}

impl<T: Cacheable> Default for Cache<T> {
    fn default() -> Self {
        Self { store: Mutex::default(), gap: Sender::new(Some(Gap::from_now(false))) }
    }
}

impl<T: Cacheable> Cache<T> {
    /// A group's objects, by name.
    pub fn group(&self, group: &T::Group) -> Vec<Arc<Item<T>>> {
        self.store.lock().groups.get(group).cloned().unwrap_or_default()
    }

    pub fn values(&self, group: &T::Group) -> Vec<Arc<T>> {
        self.store.lock().groups.get(group).into_iter().flatten().map(|item| item.value.clone()).collect()
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Item<T>>> {
        self.store.lock().item(&address(namespace, name)).cloned()
    }

    pub fn groups(&self) -> Vec<T::Group> {
        self.store.lock().groups.keys().map(|it| (**it).clone()).collect()
    }

    pub fn has_index_key(&self, key: &str) -> bool {
        self.store.lock().index.contains_key(key)
    }

    /// Stores an object that the server has just returned.
    pub fn update(&self, object: &T::Object) {
        self.store.lock().update(object);
    }

    /// Removes an object that Baton has just deleted.
    pub fn evict<U>(&self, namespace: Option<&str>, item: &Item<U>) {
        self.store.lock().evict(address(namespace, &item.name), &item.uid);
    }

    pub fn evict_named(&self, namespace: &str, name: &str) {
        if let Some(item) = self.get(Some(namespace), name) {
            self.evict(Some(namespace), &item);
        }
    }

    /// Whether it has had a complete list.
    pub fn is_synced(&self) -> bool {
        self.gap.borrow().as_ref().is_none_or(|gap| gap.listed)
    }

    /// Waits for the first complete list.
    pub async fn synced(&self) {
        let _ = self.gap().wait_for(|gap| gap.as_ref().is_none_or(|gap| gap.listed)).await;
    }

    /// Waits for a complete list of this namespace, which comes early only if that is urgent.
    pub async fn namespace_synced(&self, namespace: &str) {
        let _ = self.gap().wait_for(|gap| gap.as_ref().is_none_or(|gap| gap.has_namespace(namespace))).await;
    }

    /// It holds `None` while the watch works.
    pub fn gap(&self) -> Receiver<Option<Gap>> {
        self.gap.subscribe()
    }

    /// Keeps the cache current while polled. It never ends, and pauses by itself after a failure.
    pub fn watch<S: Into<Selection>>(
        &self,
        api: Api<Guarded<T::Object>>,
        selection: S,
    ) -> impl Stream<Item = Update<T::Group>> + Send + use<'_, T, S> {
        watch::follow(self, api, selection.into())
    }
}

impl<T: Cacheable<Group = AppKey>> Cache<T> {
    pub fn groups_in(&self, namespace: &str) -> Vec<AppKey> {
        let (store, first) = (self.store.lock(), AppKey::first_in(namespace));
        let own = store.groups.range::<AppKey, _>(first..).map(|(key, _)| &**key);
        own.take_while(|key| key.namespace == namespace).cloned().collect()
    }
}

impl<K: ConfigObject, T: Cacheable<Object = PartialObjectMeta<K>>> Cache<T> {
    pub fn update_metadata(&self, metadata: ObjectMeta) {
        self.update(&metadata.into_response_partial());
    }
}
