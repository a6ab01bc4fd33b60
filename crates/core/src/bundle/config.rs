//! Config in a bundle: pinned under a name made from its content, or live under its own.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::ConfigMode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::references::Reference;
use super::{Content, Invalid, Key, Source, SourceId};
use crate::model::{ObjectId, digest};

/// Secrets that expire, so that an old value is of no use to a rollback.
const LIVE_TYPES: [&str; 3] =
    ["kubernetes.io/tls", "kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];
const LONGEST_NAME: usize = 253;
const DIGEST_IN_NAME: usize = 16;

/// An immutable copy, which belongs to one application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    pub id: ObjectId,
    /// The name that the manifests know it by.
    pub name: String,
    pub content: Content,
    /// None if it is from the manifests.
    pub source: Option<SourceId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Live {
    pub id: ObjectId,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Manifests { content: Content, metadata: Value },
    Hub(SourceId),
}

/// The objects, with their keys, that must be in a member before pods are asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs(pub Vec<Need>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Need {
    pub id: ObjectId,
    pub keys: BTreeSet<String>,
}

impl Needs {
    pub fn of(references: impl IntoIterator<Item = Reference>) -> Self {
        let mut needs = BTreeMap::<_, BTreeSet<_>>::new();
        for reference in references.into_iter().filter(|reference| !reference.optional) {
            needs.entry(reference.id).or_default().extend(reference.keys);
        }
        Self(needs.into_iter().map(|(id, keys)| Need { id, keys }).collect())
    }
}

/// `asked` is the mode in `spec.config`, and `references` are those of the whole release.
pub fn mode_of(
    id: &ObjectId,
    asked: Option<ConfigMode>,
    source: &Source,
    references: &[Reference],
) -> Result<ConfigMode, Invalid> {
    let annotated = || match source.mode.as_deref().map(|text| text.trim().to_lowercase()).as_deref() {
        None => Ok(None),
        Some("pinned") => Ok(Some(ConfigMode::Pinned)),
        Some("live") => Ok(Some(ConfigMode::Live)),
        Some("reload") => Ok(Some(ConfigMode::Reload)),
        Some(_) => Err(Invalid::UnknownMode(id.clone())),
    };
    let uses = || references.iter().filter(|reference| reference.id == *id);
    let is_unused = uses().next().is_none();
    let expires = uses().any(|reference| reference.is_pull_secret)
        || source.content.secret_type().is_some_and(|it| LIVE_TYPES.contains(&it));
    match asked.map_or_else(annotated, |mode| Ok(Some(mode)))? {
        Some(ConfigMode::Pinned) if is_unused => Err(Invalid::PinnedUnused(id.clone())),
        Some(ConfigMode::Reload) if is_unused => {
            Err(Invalid::NotReloadable { id: id.clone(), why: "no pod mounts it".into() })
        }
        Some(mode) => Ok(mode),
        None if is_unused || expires => Ok(ConfigMode::Live),
        None => Ok(ConfigMode::Pinned),
    }
}

impl Pinned {
    pub fn new(
        application: &str,
        id: &ObjectId,
        content: &Content,
        source: Option<SourceId>,
        key: &Key,
    ) -> Self {
        let mut subject = json!([application, id.name, content]);
        // An earlier version changed the text around these, and a member may still have such a copy.
        if subject.to_string().contains(['\u{85}', '\u{2028}', '\u{2029}']) {
            subject = json!([subject]);
        }
        let digest = if id.is_secret() { key.digest(&subject) } else { digest(subject.to_string()) };
        let start: String = id.name.chars().take(LONGEST_NAME - DIGEST_IN_NAME - 1).collect();
        let name = format!("{}-{}", start.trim_end_matches(['.', '-']), &digest[..DIGEST_IN_NAME]);
        Self { id: ObjectId { name, ..id.clone() }, name: id.name.clone(), content: content.clone(), source }
    }
}

impl Live {
    pub fn source(&self) -> Option<&SourceId> {
        match &self.origin {
            Origin::Hub(source) => Some(source),
            Origin::Manifests { .. } => None,
        }
    }
}
