//! The config that Baton has put in a member. Only its metadata is watched.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use baton_api::keys;
use baton_core::model::{AppKey, LiveCopy, ObjectId, annotation, label};
use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DynamicObject, ObjectMeta, PartialObjectMeta};
use kube::{Api, Client};
use tokio::sync::watch::Receiver;

use crate::runtime::{Cache, Cacheable, ConfigObject, Gap, Update, UrgentNamespaces};

pub const PINNED: &str = "pinned";
pub const LIVE: &str = "live";

/// Pinned copies belong to an application, and live objects to all of a namespace's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Application(AppKey),
    Namespace(String),
}

struct Copy<K> {
    id: ObjectId,
    /// As each of its users sees it.
    users: BTreeMap<String, LiveCopy>,
    kind: PhantomData<K>,
}

/// The applications that use a live object, each with the sequence number that last wrote it.
pub fn users(metadata: &ObjectMeta) -> BTreeMap<String, i64> {
    let users = metadata.labels.iter().flatten().filter_map(|(key, sequence)| {
        Some((key.strip_prefix(keys::USER_PREFIX)?.to_owned(), sequence.parse().unwrap_or_default()))
    });
    users.collect()
}

impl<K: ConfigObject> Cacheable for Copy<K> {
    type Object = PartialObjectMeta<K>;
    type Group = Holder;

    fn read(PartialObjectMeta { metadata, .. }: &Self::Object, _: Option<&Self>) -> Option<(Holder, Self)> {
        let holder = match label(metadata, keys::CONFIG).filter(|_| metadata.deletion_timestamp.is_none())? {
            PINNED => Holder::Application(AppKey::labelled_on(metadata)?),
            _ => Holder::Namespace(metadata.namespace.clone()?),
        };
        let id = ObjectId::core(&K::kind(&()), metadata.name.as_ref()?);
        let text = |key: &str| annotation(metadata, key).unwrap_or_default().to_owned();
        let users = users(metadata).into_iter().map(|(user, sequence)| {
            let followed = text(&format!("{}{user}", keys::USER_PREFIX));
            (user, LiveCopy { sequence, digest: text(keys::DIGEST), source: text(keys::SOURCE), followed })
        });
        Some((holder, Self { id, users: users.collect(), kind: PhantomData }))
    }
}

#[derive(Default)]
pub struct Copies {
    maps: Cache<Copy<ConfigMap>>,
    secrets: Cache<Copy<Secret>>,
}

impl Copies {
    pub fn watch(&self, client: &Client, urgent: &UrgentNamespaces) -> BoxStream<'_, Update<Holder>> {
        let maps = self.maps.watch(Api::all(client.clone()), urgent.first_of(keys::CONFIG));
        let secrets = self.secrets.watch(Api::all(client.clone()), urgent.first_of(keys::CONFIG));
        futures::stream::select(maps, secrets).boxed()
    }

    /// Of the ConfigMaps, and of the Secrets.
    pub fn gaps(&self) -> [Receiver<Option<Gap>>; 2] {
        [self.maps.gap(), self.secrets.gap()]
    }

    pub fn pinned(&self, application: &AppKey) -> BTreeSet<ObjectId> {
        let holder = Holder::Application(application.clone());
        let maps = self.maps.values(&holder).into_iter().map(|copy| copy.id.clone());
        maps.chain(self.secrets.values(&holder).into_iter().map(|copy| copy.id.clone())).collect()
    }

    pub fn live(&self, application: &AppKey) -> BTreeMap<ObjectId, LiveCopy> {
        fn of<K: ConfigObject>(cache: &Cache<Copy<K>>, application: &AppKey) -> Vec<(ObjectId, LiveCopy)> {
            let copies = cache.values(&Holder::Namespace(application.namespace.clone()));
            let used = copies
                .iter()
                .filter_map(|copy| Some((copy.id.clone(), copy.users.get(&application.name)?.clone())));
            used.collect()
        }
        of(&self.maps, application).into_iter().chain(of(&self.secrets, application)).collect()
    }

    pub fn update(&self, id: &ObjectId, object: DynamicObject) {
        match id.is_secret() {
            true => self.secrets.update_metadata(object.metadata),
            false => self.maps.update_metadata(object.metadata),
        }
    }

    pub fn evict(&self, namespace: &str, id: &ObjectId) {
        match id.is_secret() {
            true => self.secrets.evict_named(namespace, &id.name),
            false => self.maps.evict_named(namespace, &id.name),
        }
    }
}
