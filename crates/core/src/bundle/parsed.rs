//! From a Release's manifests and `spec.config`, with the hub's objects, to its bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_api::{ConfigEntry, ConfigMode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{Live, Origin, Pinned, mode_of};
use super::decode::Object;
use super::references::{Reference, references, walk};
use super::{
    Bundle, Invalid, Key, Reloaded, Restart, Source, SourceId, SourceVersion, Sources, classify, decode,
    hooks,
};
use crate::model::ObjectId;

/// What one ConfigMap or Secret can hold.
const MOST_CONFIG_BYTES: usize = 1 << 20;

/// Why a Release has no bundle.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// With the hub's config as it is now.
    #[error(transparent)]
    InvalidConfig(Invalid),
    /// As stored on the Release, with the whole message of its status.
    #[error("{message}")]
    Refused { message: String, kind: RefusalKind },
    /// Objects or keys that may yet appear on the hub.
    #[error("{}", .0.join("; "))]
    MissingConfig(Vec<String>),
    /// Something outside the hub that is under way, or is being tried again.
    #[error("{0}")]
    Waiting(String),
    /// The hub fails a call.
    #[error("{0}")]
    Failing(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RefusalKind {
    /// For the hub's config or a chart, which can change.
    Correctable,
    /// For the spec, which cannot.
    Content,
    /// No build judges it again.
    Final,
    /// Its build has since found the fault gone, and the Release waits for other config.
    Lifted,
}

/// All that does not depend on the hub's objects, checked.
pub struct ParsedRelease {
    pub(super) namespace: String,
    pub(super) application: String,
    pub(super) objects: Vec<Object>,
    own_config: Vec<(Object, Source)>,
    entries: Vec<Entry>,
    references: Vec<Reference>,
    notes: Vec<String>,
    pub(super) has_overrides: bool,
}

/// An object that comes from the hub.
struct Entry {
    /// As the manifests know it.
    id: ObjectId,
    source: SourceId,
    mode: Option<ConfigMode>,
    restart: bool,
}

impl Entry {
    fn of(entry: &ConfigEntry, namespace: &str) -> Self {
        let source = SourceId::of(entry, namespace);
        let mode = entry.mode.or(entry.restart.then_some(ConfigMode::Live));
        Self { id: source.id.clone(), source, mode, restart: entry.restart }
    }
}

impl ParsedRelease {
    pub fn read(
        namespace: &str,
        application: &str,
        manifests: &[Value],
        config: &[ConfigEntry],
    ) -> Result<Self, Invalid> {
        let (mut objects, mut own_config, mut ids) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (manifests, mut notes) = hooks::drop_unsupported_hooks(manifests);
        for object in decode::decode(namespace, manifests)? {
            ids.insert(object.id.clone());
            let source = Source::read(&object.id, &object.manifest);
            if let Some(size) =
                source.as_ref().map(|it| it.content.size()).filter(|size| *size > MOST_CONFIG_BYTES)
            {
                return Err(Invalid::ConfigTooLarge { id: object.id, size, limit: MOST_CONFIG_BYTES });
            }
            // Each cluster fills in a token for itself.
            let is_token =
                |it: &Source| it.content.secret_type() == Some("kubernetes.io/service-account-token");
            match source.filter(|source| !object.is_marked_shared() && !is_token(source)) {
                Some(source) => own_config.push((object, source)),
                None => objects.push(object),
            }
        }
        classify::check(&objects)?;
        notes.extend(classify::scaled_twice(&objects));

        let entries = Vec::from_iter(config.iter().map(|entry| Entry::of(entry, namespace)));
        for id in entries.iter().map(|entry| entry.id.clone()) {
            if id.is_ledger() {
                return Err(Invalid::Reserved(id));
            } else if !ids.insert(id.clone()) {
                return Err(Invalid::ConfigTwice(id));
            }
        }

        let mut all = Vec::new();
        for object in &objects {
            let found = references(object.manifest.clone());
            if !found.iter().all(|reference| decode::is_plain(&reference.id.name)) {
                let why = "it names a ConfigMap or Secret in a way that Kubernetes does not allow".into();
                return Err(Invalid::Undecodable { id: object.id.clone(), why });
            }
            all.extend(found);
        }
        let (namespace, application) = (namespace.into(), application.into());
        Ok(Self {
            namespace,
            application,
            objects,
            own_config,
            entries,
            references: all,
            notes,
            has_overrides: false,
        })
    }

    /// Has a ConfigMap or Secret come from this object of the hub. False if nothing in the Release has that name.
    pub(super) fn take_from(&mut self, id: &ObjectId, from: &str) -> bool {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.id == *id) {
            entry.source.id.name = from.into();
            return true;
        }
        let is_known =
            self.names().iter().any(|(own, _)| own == id) || self.references.iter().any(|it| it.id == *id);
        let own = self.own_config.extract_if(.., |(object, _)| object.id == *id).next();
        let mode = own
            .filter(|(_, it)| it.mode.is_some())
            .and_then(|(_, it)| mode_of(id, None, &it, &self.references).ok());
        self.objects.retain(|object| object.id != *id);
        let source = SourceId { namespace: self.namespace.clone(), id: ObjectId::core(&id.kind, from) };
        self.entries.push(Entry { id: id.clone(), source, mode, restart: false });
        is_known && !id.is_ledger()
    }

    /// Gives only a fingerprint, for a chart that is not rendered. `live_by_use` is what its last
    /// render made of the entries: see [`Self::live_by_use`].
    pub fn of_config(namespace: &str, config: &[ConfigEntry], live_by_use: &BTreeSet<ObjectId>) -> Self {
        let entries = Vec::from_iter(config.iter().map(|entry| Entry::of(entry, namespace)));
        let references = entries.iter().map(|Entry { id, .. }| Reference {
            id: id.clone(),
            keys: Vec::new(),
            optional: true,
            is_pull_secret: live_by_use.contains(id),
        });
        let (namespace, references) = (namespace.into(), references.collect());
        let (application, objects, own_config, notes) = Default::default();
        Self { namespace, application, objects, own_config, entries, references, notes, has_overrides: false }
    }

    /// Drops the manifests, which are most of its size. What is left gives only a fingerprint.
    pub fn for_fingerprint(self) -> Self {
        Self { objects: Vec::new(), own_config: Vec::new(), notes: Vec::new(), ..self }
    }

    /// The entries that are Live unless told otherwise, for the way in which pods use them.
    fn live_by_use(&self) -> BTreeSet<ObjectId> {
        let is_live = |id: &&ObjectId| {
            let mut uses = self.references.iter().filter(|it| it.id == **id).peekable();
            uses.peek().is_none() || uses.any(|it| it.is_pull_secret)
        };
        self.entries.iter().map(|entry| &entry.id).filter(is_live).cloned().collect()
    }

    /// What may be in a member under the same name, with each object's API version.
    pub fn names(&self) -> Vec<(ObjectId, String)> {
        let objects = self.objects.iter().chain(self.own_config.iter().map(|(object, _)| object));
        let version = |object: &Object| object.manifest["apiVersion"].as_str().unwrap_or_default().to_owned();
        let installed = objects.filter(|it| !hooks::is_hook_job(it)).map(|it| (it.id.clone(), version(it)));
        installed.chain(self.entries.iter().map(|entry| (entry.id.clone(), "v1".into()))).collect()
    }

    /// Config that is pinned from the hub goes in under another name, and its namesake is left alone.
    pub(super) fn replaces(&self, id: &ObjectId, found: &Value) -> bool {
        let Some(entry) = self.entries.iter().find(|entry| entry.id == *id) else { return true };
        Source::read(id, found)
            .is_some_and(|it| mode_of(id, entry.mode, &it, &self.references) == Ok(ConfigMode::Live))
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceId> {
        self.entries.iter().map(|entry| &entry.source)
    }

    /// Leaves out the config that these sources lack, and names that.
    pub fn without_absent(&mut self, sources: &Sources) -> Vec<SourceId> {
        self.entries.extract_if(.., |it| !sources.contains_key(&it.source)).map(|it| it.source).collect()
    }

    fn found<'a>(&'a self, sources: &'a Sources) -> Result<Vec<Found<'a>>, BundleError> {
        let absent = self.sources().filter(|id| !sources.contains_key(id));
        let absent: Vec<_> = absent.map(|id| id.absence_for(&self.namespace)).collect();
        if !absent.is_empty() {
            return Err(BundleError::MissingConfig(absent));
        }
        let found = self.entries.iter().map(|entry| {
            let source = &sources[&entry.source];
            let mode = mode_of(&entry.id, entry.mode, source, &self.references);
            Ok(Found { entry, source, mode: mode.map_err(BundleError::InvalidConfig)? })
        });
        found.collect()
    }

    /// Whether a change of this object of the hub calls for a Release.
    pub fn ships(&self, id: &ObjectId, source: &Source) -> bool {
        self.entries.iter().filter(|entry| entry.id == *id).any(|entry| {
            entry.restart || mode_of(id, entry.mode, source, &self.references) != Ok(ConfigMode::Live)
        })
    }

    /// Changes exactly when the hub's config calls for a Release.
    pub fn fingerprint(&self, sources: &Sources, key: &Key) -> Result<String, BundleError> {
        let mut found = self.found(sources)?;
        found.retain(Found::is_shipped);
        let contents = Vec::from_iter(found.iter().map(|it| match it.mode {
            ConfigMode::Reload => json!([it.entry.source, it.source.content, it.mode]),
            _ => json!([it.entry.source, it.source.content]),
        }));
        Ok(if contents.is_empty() { String::new() } else { key.digest(&contents) })
    }

    pub fn bundle(&self, sources: &Sources, key: &Key) -> Result<Bundle, BundleError> {
        let (mut pinned, mut live, mut lacking) = (BTreeMap::new(), Vec::new(), Vec::new());
        let (mut objects, mut reloaded, mut restarts) = (self.objects.clone(), Vec::new(), Vec::new());
        let mut reload = |id, source: &Source, origin| {
            let config = Reloaded::new(id, &source.content, origin)?;
            objects.iter_mut().try_for_each(|object| config.put_into(object))?;
            reloaded.push(config);
            Ok::<_, Invalid>(())
        };
        for (Object { id, manifest }, source) in &self.own_config {
            // A program finds it by its name, and cannot write to an immutable copy.
            let is_to_be_filled = source.content.is_empty_secret() && source.mode.is_none();
            if let Some(key) = self.missing_keys(id, source).next().filter(|_| !is_to_be_filled) {
                return Err(Invalid::MissingKey { id: id.clone(), key }.into());
            }
            let asked = is_to_be_filled.then_some(ConfigMode::Live);
            match mode_of(id, asked, source, &self.references)? {
                ConfigMode::Pinned => {
                    pinned.insert(id, Pinned::new(&self.application, id, &source.content, None, key));
                }
                ConfigMode::Live => {
                    let (content, metadata) = (source.content.clone(), manifest["metadata"].clone());
                    live.push(Live { id: id.clone(), origin: Origin::Manifests { content, metadata } });
                }
                ConfigMode::Reload => reload(id, source, None)?,
            }
        }
        let found = self.found(sources)?;
        let versions = found.iter().filter(|_| self.has_overrides);
        let source_versions = versions
            .map(|it| SourceVersion::new(&it.entry.source, it.source, it.is_shipped(), key))
            .collect();
        for Found { entry: Entry { id, source: origin, restart, .. }, source, mode } in found {
            restarts.extend(restart.then(|| Restart { id: id.clone(), digest: key.digest(&source.content) }));
            lacking.extend(self.missing_keys(id, source).map(|key| format!("{origin} has no key {key}")));
            let origin = origin.clone();
            match mode {
                ConfigMode::Pinned => {
                    pinned.insert(id, Pinned::new(&self.application, id, &source.content, Some(origin), key));
                }
                ConfigMode::Live => live.push(Live { id: id.clone(), origin: Origin::Hub(origin) }),
                ConfigMode::Reload => reload(id, source, Some(origin)).map_err(BundleError::InvalidConfig)?,
            }
        }
        if !lacking.is_empty() {
            return Err(BundleError::MissingConfig(lacking));
        }

        let rewrite = |mut object: Object| {
            let mut others = Vec::new();
            walk(&mut object.manifest, &mut |reference, name| match pinned.get(&reference.id) {
                Some(copy) => *name = copy.id.name.as_str().into(),
                None => others.push(reference),
            });
            (object, super::Needs::of(others))
        };
        let (jobs, objects): (Vec<_>, _) =
            objects.into_iter().map(rewrite).partition(|(it, _)| hooks::is_hook_job(it));
        let (workloads, shared) = classify::classify(objects, key);
        Ok(Bundle {
            namespace: self.namespace.clone(),
            application: self.application.clone(),
            workloads,
            shared,
            pinned: pinned.into_values().collect(),
            live,
            reloaded,
            restarts,
            fingerprint: self.fingerprint(sources, key)?,
            live_by_use: self.live_by_use(),
            hooks: hooks::in_order(jobs.into_iter().map(|(job, _)| job).collect()),
            notes: self.notes.clone(),
            source_versions,
            ..Bundle::default()
        })
    }

    fn missing_keys(&self, id: &ObjectId, source: &Source) -> impl Iterator<Item = String> {
        let required = self.references.iter().filter(|it| it.id == *id && !it.optional);
        let missing = required.flat_map(|it| &it.keys).filter(|key| !source.content.has(key));
        missing.map(|key| key.chars().take(253).collect()).collect::<BTreeSet<_>>().into_iter()
    }
}

struct Found<'a> {
    entry: &'a Entry,
    source: &'a Arc<Source>,
    mode: ConfigMode,
}

impl Found<'_> {
    /// Whether a change of its content calls for a Release.
    fn is_shipped(&self) -> bool {
        self.mode != ConfigMode::Live || self.entry.restart
    }
}
