//! What a cache holds, and the rules that keep each object from going back to an earlier version.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

use super::{Cacheable, Guarded, Item};

/// As `namespace/name`.
type Address = Box<str>;

/// The version of what a list in progress has not named yet.
const UNLISTED: u64 = 0;

struct Entry<T: Cacheable> {
    version: u64,
    state: State<T>,
}

enum State<T: Cacheable> {
    Kept(Arc<T::Group>, Arc<Item<T>>),
    LeftOut,
    /// Baton has deleted the object of this UID, and the watch has yet to say so.
    Evicted(Arc<T::Group>, Box<str>),
}

pub struct Store<T: Cacheable> {
    entries: HashMap<Address, Entry<T>>,
    /// Each in order of name. Most have one or two items, where a tree would have room for eleven.
    pub groups: BTreeMap<Arc<T::Group>, Vec<Arc<Item<T>>>>,
    /// How many items have each index key.
    pub index: HashMap<String, usize>,
    /// The watch has delivered everything up to this version.
    watched: u64,
    /// During a list, the version of each deletion that a watch has told of. A later page may still have the object.
    deletions: Option<HashMap<Address, u64>>,
}

impl<T: Cacheable> Default for Store<T> {
    fn default() -> Self {
        let (entries, groups, index) = Default::default();
        Self { entries, groups, index, watched: 0, deletions: None }
    }
}

impl<T: Cacheable> State<T> {
    fn group(&self) -> Option<T::Group> {
        match self {
            Self::Kept(group, _) | Self::Evicted(group, _) => Some((**group).clone()),
            Self::LeftOut => None,
        }
    }
}

impl<T: Cacheable> Store<T> {
    pub fn item(&self, address: &str) -> Option<&Arc<Item<T>>> {
        match &self.entries.get(address)?.state {
            State::Kept(_, item) => Some(item),
            _ => None,
        }
    }

    /// Gives the groups that the event touched.
    pub fn apply(&mut self, event: Event<Guarded<T::Object>>) -> Vec<T::Group> {
        match event {
            Event::Init => {
                // A server restored from a backup counts from lower down, so a list outranks
                // everything from before it.
                (self.watched, self.deletions) = (0, Some(HashMap::new()));
                for entry in self.entries.values_mut() {
                    entry.version = UNLISTED;
                    if matches!(entry.state, State::Evicted(..)) {
                        entry.state = State::LeftOut;
                    }
                }
                Vec::new()
            }
            Event::InitApply(object) => self.put_if_readable(&object),
            Event::InitDone => {
                self.deletions = None;
                let unlisted = self.entries.iter().filter(|(_, entry)| entry.version == UNLISTED);
                let gone: Vec<_> = unlisted.map(|(address, _)| address.clone()).collect();
                gone.iter().filter_map(|address| self.remove(address)?.state.group()).collect()
            }
            Event::Apply(object) => {
                self.watched = version(&object);
                self.put_if_readable(&object)
            }
            Event::Delete(object) => {
                self.watched = version(&object);
                let address = address_of(&object);
                if let Some(deletions) = &mut self.deletions {
                    deletions.insert(address.clone(), self.watched);
                }
                if self.entries.get(&address).is_some_and(|entry| entry.version > self.watched) {
                    return Vec::new();
                }
                Vec::from_iter(self.remove(&address).and_then(|entry| entry.state.group()))
            }
        }
    }

    /// For an object that the server has just returned.
    pub fn update(&mut self, object: &T::Object) {
        if version(object) > self.watched || self.deletions.is_some() {
            self.put(object);
        }
    }

    pub fn evict(&mut self, address: Address, uid: &str) {
        if self.item(&address).is_some_and(|item| item.uid == uid)
            && let Some(Entry { version, state: State::Kept(group, _) }) = self.remove(&address)
        {
            self.entries.insert(address, Entry { version, state: State::Evicted(group, uid.into()) });
        }
    }

    /// An object that cannot be read stays as it last was: leaving it out would pass for a deletion.
    fn put_if_readable(&mut self, object: &Guarded<T::Object>) -> Vec<T::Group> {
        match &object.0 {
            Ok(object) => self.put(object),
            Err(invalid) => {
                let address = address_of(object);
                if let Some(entry) = self.entries.get_mut(&address) {
                    entry.version = entry.version.max(version(object));
                }
                tracing::warn!("cannot read {} {address}: {}", T::Object::kind(&()), invalid.error);
                Vec::new()
            }
        }
    }

    fn put(&mut self, object: &T::Object) -> Vec<T::Group> {
        let (address, uid, version) = (address_of(object), object.uid().unwrap_or_default(), version(object));
        if self.deletions.as_ref().and_then(|all| all.get(&address)).is_some_and(|it| *it >= version) {
            return Vec::new();
        }
        if let Some(entry) = self.entries.get(&address)
            && (entry.version >= version || matches!(&entry.state, State::Evicted(_, it) if **it == *uid))
        {
            return Vec::from_iter(entry.state.group());
        }
        let previous = self.item(&address).filter(|item| item.uid == uid).map(|item| &*item.value);
        let read = T::read(object, previous);
        let left = self.remove(&address).and_then(|entry| entry.state.group());
        let state = read.map_or(State::LeftOut, |(group, value)| {
            let (name, generation) = (object.name_any(), object.meta().generation);
            self.keep(group, Item { name, uid, version, generation, value: Arc::new(value) })
        });
        let joined = state.group().filter(|it| Some(it) != left.as_ref());
        self.entries.insert(address, Entry { version, state });
        left.into_iter().chain(joined).collect()
    }

    fn keep(&mut self, group: T::Group, item: Item<T>) -> State<T> {
        item.value.index_keys().into_iter().for_each(|key| *self.index.entry(key).or_default() += 1);
        let group = self.groups.get_key_value(&group).map_or_else(|| Arc::new(group), |(it, _)| it.clone());
        let (items, item) = (self.groups.entry(group.clone()).or_default(), Arc::new(item));
        items.insert(items.partition_point(|it| it.name <= item.name), item.clone());
        State::Kept(group, item)
    }

    fn remove(&mut self, address: &str) -> Option<Entry<T>> {
        let entry = self.entries.remove(address)?;
        if let State::Kept(group, item) = &entry.state {
            let items = self.groups.get_mut(group)?;
            items.retain(|it| !Arc::ptr_eq(it, item));
            if items.is_empty() {
                self.groups.remove(group);
            }
            for key in item.value.index_keys() {
                let rest = self.index.remove(&key).map(|count| count - 1).filter(|rest| *rest > 0);
                self.index.extend(rest.map(|rest| (key, rest)));
            }
        }
        Some(entry)
    }
}

pub fn address(namespace: Option<&str>, name: &str) -> Address {
    [namespace.unwrap_or_default(), "/", name].concat().into()
}

fn address_of(object: &impl Resource) -> Address {
    let metadata = object.meta();
    address(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
}

/// Resource versions of one kind are numbers that only grow.
fn version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
}
