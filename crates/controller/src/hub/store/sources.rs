//! Users' ConfigMaps and Secrets on the hub. Baton watches only their metadata, reads those that
//! are named in `spec.config`, and never writes one.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use baton_core::bundle::{Source, SourceId, Sources};
use baton_core::model::{AppKey, ObjectId};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use kube::api::PartialObjectMeta;
use parking_lot::Mutex;
use serde_json::json;

use crate::runtime::{Cache, Cacheable, ConfigObject, config_api, deadline, explain_about};

/// One version of an object, with its content once that has been read.
pub struct Version<K>(OnceLock<Arc<Source>>, PhantomData<K>);

impl<K: ConfigObject> Cacheable for Version<K> {
    type Object = PartialObjectMeta<K>;
    type Group = SourceId;

    fn read(PartialObjectMeta { metadata, .. }: &Self::Object, _: Option<&Self>) -> Option<(SourceId, Self)> {
        let id = ObjectId::core(&K::kind(&()), metadata.name.as_ref()?);
        Some((SourceId { namespace: metadata.namespace.clone()?, id }, Self(OnceLock::new(), PhantomData)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    AsWatched,
    /// Includes an edit that was made just before the Release, which the watch may not show yet.
    Now,
}

pub struct ConfigSources {
    client: Client,
    pub maps: Cache<Version<ConfigMap>>,
    pub secrets: Cache<Version<Secret>>,
    readers: Mutex<HashMap<SourceId, HashSet<AppKey>>>,
}

impl ConfigSources {
    pub fn new(client: Client) -> Self {
        Self { client, maps: Cache::default(), secrets: Cache::default(), readers: Mutex::default() }
    }

    /// The applications that have read a source since it last changed.
    pub fn take_readers(&self, source: &SourceId) -> HashSet<AppKey> {
        self.readers.lock().remove(source).unwrap_or_default()
    }

    /// Leaves out what is absent or not shared with the reader, who is woken when any of them changes.
    pub async fn read(
        &self,
        reader: &AppKey,
        ids: Vec<SourceId>,
        freshness: Freshness,
    ) -> Result<Sources, String> {
        let mut sources = Sources::new();
        for id in ids {
            self.readers.lock().entry(id.clone()).or_default().insert(reader.clone());
            let read = match id.id.is_secret() {
                true => self.read_one(&self.secrets, &id, freshness).await,
                false => self.read_one(&self.maps, &id, freshness).await,
            };
            let read =
                read.map_err(|error| format!("Baton cannot read {id}: {}.", explain_about(&id.id, &error)))?;
            if let Some(source) = read
                .filter(|source| id.namespace == reader.namespace || source.is_shared_with(&reader.namespace))
            {
                sources.insert(id, source);
            }
        }
        Ok(sources)
    }

    async fn read_one<K: ConfigObject>(
        &self,
        cache: &Cache<Version<K>>,
        SourceId { namespace, id }: &SourceId,
        freshness: Freshness,
    ) -> kube::Result<Option<Arc<Source>>> {
        let watched = || cache.get(Some(namespace), &id.name);
        let freshness = if cache.is_synced() { freshness } else { Freshness::Now };
        match watched().map(|item| item.value.0.get().cloned()).filter(|_| freshness == Freshness::AsWatched)
        {
            None if freshness == Freshness::AsWatched => return Ok(None),
            Some(Some(source)) => return Ok(Some(source)),
            _ => {}
        }
        let api = config_api(&self.client, namespace, id);
        let Some(object) = deadline(api.get_opt(&id.name)).await? else { return Ok(None) };
        let Some(source) = Source::read(id, &json!(object)).map(Arc::new) else { return Ok(None) };
        let version = object.metadata.resource_version.clone();
        cache.update_metadata(object.metadata);
        let same = watched().filter(|item| Some(item.version.to_string()) == version);
        Ok(Some(same.map_or(source.clone(), |item| item.value.0.get_or_init(|| source).clone())))
    }
}
