//! A watched copy of one kind, which keeps only the facts that Baton needs of each object.
//!
//! A worker puts the reply to each of its writes here, so its next plan never starts from before
//! its own last move.

mod guarded;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use kube::runtime::watcher;
use kube::runtime::watcher::Event;
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use self::guarded::Guarded;
use super::ConfigObject;

pub trait Fact: Sized + Send + Sync + 'static {
    type Object: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + Sync + 'static;
    /// What objects are looked up by.
    type Group: Clone + Eq + Hash + Send + Sync;

    /// `None` leaves the object out. `previous` spares work on what has not changed.
    fn read(object: &Self::Object, previous: Option<&Self>) -> Option<(Self::Group, Self)>;
}

pub struct Item<T> {
    pub name: String,
    pub uid: String,
    pub version: u64,
    pub generation: Option<i64>,
    pub fact: Arc<T>,
}

/// A namespace and a name.
type Address = Arc<(Option<String>, String)>;

/// In order of address. Most groups have one or two items, where a tree would have room for eleven.
type Items<T> = Vec<(Address, Arc<Item<T>>)>;

/// The version of what a list in progress has not named yet.
const UNLISTED: u64 = 0;

struct Slot<T: Fact> {
    uid: String,
    version: u64,
    group: Option<T::Group>,
    /// Baton deleted it, and the watch has yet to say so.
    deleted: bool,
}

struct Store<T: Fact> {
    slots: HashMap<Address, Slot<T>>,
    groups: HashMap<T::Group, Items<T>>,
    /// The watch has delivered everything up to this version.
    watched: u64,
}

pub struct Cache<T: Fact> {
    store: Mutex<Store<T>>,
    filled: watch::Sender<bool>,
}

impl<T: Fact> Default for Cache<T> {
    fn default() -> Self {
        let store = Store { slots: HashMap::new(), groups: HashMap::new(), watched: 0 };
        Self { store: Mutex::new(store), filled: watch::Sender::new(false) }
    }
}

impl<T: Fact> Cache<T> {
    /// A group's objects, by name.
    pub fn group(&self, group: &T::Group) -> Vec<Arc<Item<T>>> {
        self.store.lock().groups.get(group).into_iter().flatten().map(|(_, item)| item.clone()).collect()
    }

    pub fn facts(&self, group: &T::Group) -> Vec<Arc<T>> {
        self.group(group).iter().map(|item| item.fact.clone()).collect()
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Item<T>>> {
        self.store.lock().item(&Arc::new((namespace.map(str::to_owned), name.to_owned()))).cloned()
    }

    pub fn groups(&self) -> Vec<T::Group> {
        self.store.lock().groups.keys().cloned().collect()
    }

    /// Takes in an object that the server has just returned.
    pub fn absorb(&self, object: &T::Object) {
        let mut store = self.store.lock();
        if version(object) > store.watched {
            store.put(object);
        }
    }

    /// Takes in that an object is gone.
    pub fn forget(&self, namespace: Option<&str>, item: &Item<T>) {
        let address = Arc::new((namespace.map(str::to_owned), item.name.clone()));
        let mut store = self.store.lock();
        if let Some(slot) = store.slots.get_mut(&address).filter(|slot| slot.uid == item.uid) {
            slot.deleted = true;
            store.ungroup(&address);
        }
    }

    pub fn forget_named(&self, namespace: &str, name: &str) {
        if let Some(item) = self.get(Some(namespace), name) {
            self.forget(Some(namespace), &item);
        }
    }

    /// Waits for the first complete list.
    pub async fn filled(&self) {
        let _ = self.filled.subscribe().wait_for(|filled| *filled).await;
    }

    /// Keeps the cache current while polled. Yields the groups that each event touched, and the
    /// watch's errors.
    pub fn follow(
        &self,
        api: Api<Guarded<T::Object>>,
        selector: &str,
    ) -> impl Stream<Item = Result<Vec<T::Group>, watcher::Error>> + Send + use<'_, T> {
        watcher::watcher(api, watching(selector)).map(move |event| Ok(self.take_in(event?)))
    }

    fn take_in(&self, event: Event<Guarded<T::Object>>) -> Vec<T::Group> {
        let mut store = self.store.lock();
        match event {
            Event::Init => {
                // A server restored from a backup counts from lower down, so a list outranks
                // everything from before it.
                store.watched = 0;
                for slot in store.slots.values_mut() {
                    (slot.version, slot.deleted) = (UNLISTED, false);
                }
                Vec::new()
            }
            Event::InitApply(object) => store.put_if_readable(&object),
            Event::InitDone => {
                let unlisted = store.slots.iter().filter(|(_, slot)| slot.version == UNLISTED);
                let gone: Vec<_> = unlisted.map(|(address, _)| address.clone()).collect();
                self.filled.send_replace(true);
                gone.iter().filter_map(|address| store.remove(address)).collect()
            }
            Event::Apply(object) => {
                store.watched = version(&object);
                store.put_if_readable(&object)
            }
            Event::Delete(object) => {
                store.watched = version(&object);
                let address = address(&object);
                let replaced = store.slots.get(&address).is_some_and(|slot| slot.version > store.watched);
                if replaced { Vec::new() } else { store.remove(&address).into_iter().collect() }
            }
        }
    }
}

impl<K: ConfigObject, T: Fact<Object = PartialObjectMeta<K>>> Cache<T> {
    /// Like [`Self::follow`], whose guard against unreadable objects would fetch them whole.
    pub fn follow_metadata(
        &self,
        api: Api<PartialObjectMeta<K>>,
        selector: &str,
    ) -> impl Stream<Item = Result<Vec<T::Group>, watcher::Error>> + Send + use<'_, K, T> {
        watcher::watcher(api, watching(selector)).map(move |event| {
            let guarded = |object| Guarded(Ok(object));
            Ok(self.take_in(match event? {
                Event::Init => Event::Init,
                Event::InitApply(object) => Event::InitApply(guarded(object)),
                Event::InitDone => Event::InitDone,
                Event::Apply(object) => Event::Apply(guarded(object)),
                Event::Delete(object) => Event::Delete(guarded(object)),
            }))
        })
    }

    pub fn absorb_metadata(&self, metadata: ObjectMeta) {
        self.absorb(&metadata.into_response_partial());
    }
}

impl<T: Fact> Store<T> {
    fn item(&self, address: &Address) -> Option<&Arc<Item<T>>> {
        let items = self.groups.get(self.slots.get(address)?.group.as_ref()?)?;
        Some(&items[place(items, address).ok()?].1)
    }

    /// An object that cannot be read stays as it last was: leaving it out would pass for a deletion.
    fn put_if_readable(&mut self, object: &Guarded<T::Object>) -> Vec<T::Group> {
        match &object.0 {
            Ok(object) => self.put(object),
            Err(invalid) => {
                if let Some(slot) = self.slots.get_mut(&address(object)) {
                    slot.version = slot.version.max(version(object));
                }
                let (namespace, name) = (object.namespace(), object.name_any());
                let (kind, namespace) = (T::Object::kind(&()), namespace.unwrap_or_default());
                tracing::warn!("cannot read {kind} {namespace}/{name}: {}", invalid.error);
                Vec::new()
            }
        }
    }

    fn put(&mut self, object: &T::Object) -> Vec<T::Group> {
        let (address, uid, version) = (address(object), object.uid().unwrap_or_default(), version(object));
        if let Some(slot) = self.slots.get(&address)
            && (slot.version >= version || slot.deleted && slot.uid == uid)
        {
            return slot.group.iter().cloned().collect();
        }
        let previous = self.item(&address).filter(|item| item.uid == uid).map(|item| &*item.fact);
        let read = T::read(object, previous);
        let left = self.remove(&address);
        let group = read.map(|(group, fact)| {
            let (name, generation) = (address.1.clone(), object.meta().generation);
            let item = Item { name, uid: uid.clone(), version, generation, fact: Arc::new(fact) };
            let items = self.groups.entry(group.clone()).or_insert_with(|| Vec::with_capacity(1));
            let (Ok(at) | Err(at)) = place(items, &address);
            items.insert(at, (address.clone(), Arc::new(item)));
            group
        });
        self.slots.insert(address, Slot { uid, version, group: group.clone(), deleted: false });
        left.into_iter().chain(group).collect()
    }

    fn ungroup(&mut self, address: &Address) -> Option<T::Group> {
        let group = self.slots.get(address)?.group.clone()?;
        if let Some(items) = self.groups.get_mut(&group) {
            if let Ok(at) = place(items, address) {
                items.remove(at);
            }
            if items.is_empty() {
                self.groups.remove(&group);
            }
        }
        Some(group)
    }

    fn remove(&mut self, address: &Address) -> Option<T::Group> {
        let group = self.ungroup(address);
        self.slots.remove(address);
        group
    }
}

/// A page of a list is held whole, as text and decoded, and every watch lists at once on a start.
fn watching(selector: &str) -> watcher::Config {
    watcher::Config::default().labels(selector).page_size(100)
}

fn address(object: &impl Resource) -> Address {
    Arc::new((object.namespace(), object.name_any()))
}

fn place<T>(items: &Items<T>, address: &Address) -> Result<usize, usize> {
    items.binary_search_by(|(it, _)| it.cmp(address))
}

/// Resource versions of one kind are numbers that only grow.
fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}
