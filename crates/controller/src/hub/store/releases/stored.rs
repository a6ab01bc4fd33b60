//! A Release in the cache. Most are old ones, so those are kept compressed until their application is worked on.

use std::io::Read;
use std::sync::Arc;

use baton_api::{Phase, Release};
use baton_core::bundle::SourceId;
use baton_core::model::AppKey;
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::cached::{CachedRelease, Order};
use super::priority;
use crate::runtime::{Cacheable, Priority};

/// The fields are what is asked of all Releases at once, which must expand none.
pub struct StoredRelease {
    pub priority: Priority,
    pub phase: Option<Phase>,
    pub has_finalizer: bool,
    /// The number of the last entry of its history, or 0.
    pub last_entry: u32,
    pub latest_entry_time: Option<Timestamp>,
    sources: Box<[SourceId]>,
    form: Form,
}

enum Form {
    Plain(Arc<CachedRelease>),
    Compressed(Compressed),
}

struct Compressed {
    /// The Release without its content, as deflated JSON.
    bytes: Box<[u8]>,
    identity: Box<str>,
    order: Order,
    expanded: Mutex<Option<Arc<CachedRelease>>>,
}

/// Whether it has no part in a rollout, and the object alone says all that is known of it.
fn is_past(release: &CachedRelease, phase: Option<Phase>) -> bool {
    let has_ended = |retired| match phase {
        Some(Phase::Superseded) => true,
        Some(Phase::Aborted | Phase::Complete) => retired,
        _ => false,
    };
    let info = &release.info;
    info.has_record_and_finalizer && !info.deleting && info.record().is_some_and(|it| has_ended(it.retired))
}

impl Compressed {
    fn of(release: &Release, read: &CachedRelease) -> Option<Self> {
        let mut release = release.clone();
        (release.spec.manifests, release.spec.values, release.spec.overrides) = Default::default();
        release.metadata.managed_fields = None;
        release.annotations_mut().retain(|key, _| key.starts_with("baton.dev/"));
        let (json, mut bytes) = (serde_json::to_vec(&release).ok()?, Vec::new());
        DeflateEncoder::new(&json[..], Compression::default()).read_to_end(&mut bytes).ok()?;
        let identity = read.info.identity.as_str().into();
        let compressed = Self { bytes: bytes[..].into(), identity, order: read.order, expanded: None.into() };
        compressed.parse(&json).map(|_| compressed)
    }

    fn parse(&self, json: &[u8]) -> Option<CachedRelease> {
        let release = serde_json::from_slice(json).ok()?;
        CachedRelease::read_as(&release, self.identity.to_string(), self.order, None)
    }

    fn expand(&self) -> Arc<CachedRelease> {
        let mut json = Vec::new();
        let inflated = DeflateDecoder::new(&self.bytes[..]).read_to_end(&mut json);
        inflated.ok().and_then(|_| self.parse(&json)).expect("it was parsed when it was compressed").into()
    }
}

impl StoredRelease {
    /// `None` for a past Release.
    pub fn plain(&self) -> Option<&Arc<CachedRelease>> {
        match &self.form {
            Form::Plain(release) => Some(release),
            Form::Compressed(_) => None,
        }
    }

    /// It stays expanded until [`Self::drop_expanded`].
    pub(super) fn expand(&self) -> Arc<CachedRelease> {
        match &self.form {
            Form::Plain(release) => release.clone(),
            Form::Compressed(it) => it.expanded.lock().get_or_insert_with(|| it.expand()).clone(),
        }
    }

    /// Leaves it as compressed as it is.
    pub fn expand_once(&self) -> Arc<CachedRelease> {
        match &self.form {
            Form::Plain(release) => release.clone(),
            Form::Compressed(it) => it.expanded.lock().clone().unwrap_or_else(|| it.expand()),
        }
    }

    pub(super) fn drop_expanded(&self) {
        if let Form::Compressed(it) = &self.form {
            it.expanded.lock().take();
        }
    }
}

impl Cacheable for StoredRelease {
    type Object = Release;
    type Group = AppKey;

    fn read(release: &Release, previous: Option<&Self>) -> Option<(AppKey, Self)> {
        let read = CachedRelease::read(release, previous.map(Self::expand_once).as_deref())?;
        let phase = release.status.as_ref().and_then(|it| it.phase);
        let history = || release.status.iter().flat_map(|it| &it.history);
        let compressed = is_past(&read, phase).then(|| Compressed::of(release, &read)).flatten();
        let stored = Self {
            priority: priority::of(&read),
            phase,
            has_finalizer: read.info.has_finalizer,
            last_entry: history().next_back().map_or(0, |it| it.number),
            latest_entry_time: history().map(|it| it.time.0).max(),
            sources: release.spec.config.iter().map(|it| SourceId::of(it, &namespace(release))).collect(),
            form: compressed.map_or_else(|| Form::Plain(read.into()), Form::Compressed),
        };
        Some((AppKey { namespace: namespace(release), name: release.spec.application.clone() }, stored))
    }

    fn index_keys(&self) -> Vec<String> {
        self.sources.iter().map(source_key).collect()
    }
}

fn namespace(release: &Release) -> String {
    release.namespace().unwrap_or_default()
}

pub fn source_key(source: &SourceId) -> String {
    format!("{}/{}", source.namespace, source.id)
}

#[cfg(test)]
mod tests {
    use baton_api::keys;
    use baton_core::model::{ReleaseRef, stored};
    use baton_core::plan::rollout::Record;
    use serde_json::json;

    use super::*;

    fn release(phase: &str, retired: bool) -> Release {
        let metadata = json!({"namespace": "shop", "name": "v1", "uid": "1", "generation": 1,
            "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z",
            "finalizers": [keys::FINALIZER], "annotations": {keys::FORCE: "an outage", "other": "text"}});
        let sides = json!({"incumbent": 0, "contender": 100});
        let spec = json!({"application": "shop", "manifests": [{"kind": "Service"}], "chart": {"name": "a", "repository": "b"},
            "strategy": {"drain": "90s", "steps": [{"name": "full", "capacity": sides, "traffic": sides}]}});
        let status = json!({"phase": phase, "message": "A later Release replaced it."});
        let mut release =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        let identity = CachedRelease::read(&release, None).unwrap().info.identity.clone();
        let own = ReleaseRef { label: "v1".into(), sequence: 1, bundle: "bundle".into() };
        let record = stored::write(&Record { retired, ..Record::new(&identity, own) });
        release.annotations_mut().insert(keys::RECORD.into(), record);
        release
    }

    #[test]
    fn only_a_past_release_is_compressed_and_it_expands_to_what_was_read() {
        let facts = |it: &CachedRelease| {
            format!("{:?}", (&it.info, &it.status, &it.commands, it.has_chart, it.order))
        };
        for (phase, retired, is_past) in [
            ("Superseded", false, true),
            ("Aborted", true, true),
            ("Aborted", false, false),
            ("Complete", false, false),
            ("Progressing", true, false),
        ] {
            let release = release(phase, retired);
            let stored = StoredRelease::read(&release, None).unwrap().1;
            assert_eq!(stored.plain().is_none(), is_past, "{phase}, retired: {retired}");
            assert_eq!(facts(&stored.expand()), facts(&CachedRelease::read(&release, None).unwrap()));
        }
    }

    #[test]
    fn a_compressed_release_keeps_its_record_when_the_annotation_is_removed() {
        let mut release = release("Superseded", true);
        let before = StoredRelease::read(&release, None).unwrap().1;
        release.annotations_mut().clear();
        let after = StoredRelease::read(&release, Some(&before)).unwrap().1;
        assert!(after.expand().info.record().is_some_and(|it| it.retired));
    }
}
