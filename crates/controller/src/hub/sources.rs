//! Users' ConfigMaps and Secrets on the hub. Baton watches only their metadata, reads those that
//! are named in `spec.config`, and never writes one.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use baton_core::bundle::{Source, SourceId, Sources};
use baton_core::model::{AppKey, ObjectId};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PartialObjectMeta;
use parking_lot::Mutex;
use serde_json::json;

use super::Hub;
use crate::runtime::{Cache, ConfigObject, Fact, config_api, deadline, explain_about};

/// One version of an object, with its content once that has been read.
pub struct Version<K>(OnceLock<Arc<Source>>, PhantomData<K>);

impl<K: ConfigObject> Fact for Version<K> {
    type Object = PartialObjectMeta<K>;
    type Group = SourceId;

    fn read(PartialObjectMeta { metadata, .. }: &Self::Object, _: Option<&Self>) -> Option<(SourceId, Self)> {
        let id = ObjectId::core(&K::kind(&()), metadata.name.as_ref()?);
        Some((SourceId { namespace: metadata.namespace.clone()?, id }, Self(OnceLock::new(), PhantomData)))
    }
}

#[derive(Default)]
pub struct Watched {
    pub maps: Cache<Version<ConfigMap>>,
    pub secrets: Cache<Version<Secret>>,
    readers: Mutex<HashMap<SourceId, HashSet<AppKey>>>,
}

impl Watched {
    /// The applications that have read a source since it last changed.
    pub fn take_readers(&self, source: &SourceId) -> HashSet<AppKey> {
        self.readers.lock().remove(source).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    AsWatched,
    /// Includes an edit that was made just before the Release, which the watch may not show yet.
    Now,
}

impl Hub {
    /// Leaves out what is absent or not shared with the reader, who is woken when any of them changes.
    pub(super) async fn read_sources(
        &self,
        reader: &AppKey,
        ids: Vec<SourceId>,
        freshness: Freshness,
    ) -> Result<Sources, String> {
        let (watched, mut sources) = (&self.seen.sources, Sources::new());
        for id in ids {
            watched.readers.lock().entry(id.clone()).or_default().insert(reader.clone());
            let read = match id.id.is_secret() {
                true => self.read_source(&watched.secrets, &id, freshness).await,
                false => self.read_source(&watched.maps, &id, freshness).await,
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

    async fn read_source<K: ConfigObject>(
        &self,
        cache: &Cache<Version<K>>,
        SourceId { namespace, id }: &SourceId,
        freshness: Freshness,
    ) -> kube::Result<Option<Arc<Source>>> {
        let watched = || cache.get(Some(namespace), &id.name);
        match watched().map(|item| item.fact.0.get().cloned()).filter(|_| freshness == Freshness::AsWatched) {
            None if freshness == Freshness::AsWatched => return Ok(None),
            Some(Some(source)) => return Ok(Some(source)),
            _ => {}
        }
        let api = config_api(&self.client, namespace, id);
        let Some(object) = deadline(api.get_opt(&id.name)).await? else { return Ok(None) };
        let Some(source) = Source::read(id, &json!(object)).map(Arc::new) else { return Ok(None) };
        let version = object.metadata.resource_version.clone();
        cache.absorb_metadata(object.metadata);
        let same = watched().filter(|item| Some(item.version.to_string()) == version);
        Ok(Some(same.map_or(source.clone(), |item| item.fact.0.get_or_init(|| source).clone())))
    }
}
