//! What a ConfigMap or Secret holds, whatever its metadata, and how to name that safely.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use baton_api::{ConfigEntry, keys};
use hmac::{Hmac, KeyInit, Mac};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

use super::decode::as_decoded;
use crate::model::{ObjectId, hex};

/// Makes digests from which a short Secret value cannot be guessed.
pub struct Key(pub Vec<u8>);

impl Key {
    pub fn digest(&self, subject: &impl Serialize) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        hex(&mac.chain_update(json!(subject).to_string()).finalize().into_bytes())
    }
}

/// Serialises as the fields of its object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum Content {
    ConfigMap { data: BTreeMap<String, String>, binary_data: BTreeMap<String, ByteString> },
    Secret { r#type: String, data: BTreeMap<String, ByteString> },
}

impl Content {
    /// `None` for any other kind, and for an object that cannot be decoded.
    pub fn read(id: &ObjectId, object: &Value) -> Option<Self> {
        let object = || as_decoded(id, object.clone());
        if id.is("", "ConfigMap") {
            let map = ConfigMap::deserialize(object()).ok()?;
            let (data, binary_data) = (map.data.unwrap_or_default(), map.binary_data.unwrap_or_default());
            return Some(Self::ConfigMap { data, binary_data });
        }
        let secret = id.is_secret().then(|| Secret::deserialize(object()))?.ok()?;
        let mut data = secret.data.unwrap_or_default();
        data.extend(
            secret.string_data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into()))),
        );
        Some(Self::Secret {
            r#type: secret.type_.filter(|it| !it.is_empty()).unwrap_or("Opaque".into()),
            data,
        })
    }

    fn entries(&self) -> impl Iterator<Item = (&String, usize)> {
        let (text, binary) = match self {
            Self::ConfigMap { data, binary_data } => (Some(data), binary_data),
            Self::Secret { data, .. } => (None, data),
        };
        let text = text.into_iter().flatten().map(|(key, value)| (key, value.len()));
        text.chain(binary.iter().map(|(key, value)| (key, value.0.len())))
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries().any(|(own, _)| own == key)
    }

    pub(super) fn empty_keys(&self) -> impl Iterator<Item = &String> {
        self.entries().filter(|(_, size)| *size == 0).map(|(key, _)| key)
    }

    /// Takes the wanted keys that it lacks.
    pub(super) fn add_from(&mut self, other: &Self, is_wanted: impl Fn(&str) -> bool) {
        let lacking = other.entries().map(|(key, _)| key).filter(|key| !self.has(key) && is_wanted(key));
        for key in Vec::from_iter(lacking) {
            match (&mut *self, other) {
                (
                    Self::ConfigMap { data, binary_data },
                    Self::ConfigMap { data: text, binary_data: bytes },
                ) => {
                    data.extend(text.get(key).map(|it| (key.clone(), it.clone())));
                    binary_data.extend(bytes.get(key).map(|it| (key.clone(), it.clone())));
                }
                (Self::Secret { data, .. }, Self::Secret { data: bytes, .. }) => {
                    data.extend(bytes.get(key).map(|it| (key.clone(), it.clone())));
                }
                _ => {}
            }
        }
    }

    /// In bytes, as Kubernetes counts it.
    pub fn size(&self) -> usize {
        self.entries().map(|(_, size)| size).sum()
    }

    /// A Secret with no value in it, which a chart ships for a program to fill in.
    pub fn is_empty_secret(&self) -> bool {
        self.secret_type().is_some() && self.size() == 0
    }

    pub fn secret_type(&self) -> Option<&str> {
        match self {
            Self::Secret { r#type, .. } => Some(r#type),
            Self::ConfigMap { .. } => None,
        }
    }

    pub fn manifest(&self, metadata: Value) -> Value {
        let mut manifest = json!(self);
        (manifest["apiVersion"], manifest["metadata"]) = ("v1".into(), metadata);
        manifest
    }
}

/// An object on the hub.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceId {
    pub namespace: String,
    pub id: ObjectId,
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.id.kind, self.namespace, self.id.name)
    }
}

impl SourceId {
    pub fn of(entry: &ConfigEntry, own_namespace: &str) -> Self {
        let namespace = entry.namespace.clone().unwrap_or_else(|| own_namespace.into());
        Self { namespace, id: ObjectId::core(&format!("{:?}", entry.kind), &entry.name) }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.id.name)
    }

    /// One wording for absent and unshared, so that no namespace learns what another holds.
    pub fn absence_for(&self, reader: &str) -> String {
        match self.namespace == reader {
            true => format!("{self} is not on the hub"),
            false => format!("{self} is not on the hub, or does not list {reader} in {}", keys::SHARE_WITH),
        }
    }
}

/// A ConfigMap or Secret as its author wrote it.
#[derive(Debug, PartialEq)]
pub struct Source {
    pub content: Content,
    /// The text of its `baton.dev/config-mode`.
    pub mode: Option<String>,
    pub(super) share_with: String,
}

/// The sources that exist and may be read.
pub type Sources = BTreeMap<SourceId, Arc<Source>>;

impl Source {
    pub fn read(id: &ObjectId, object: &Value) -> Option<Self> {
        let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().map(str::to_owned);
        Some(Self {
            content: Content::read(id, object)?,
            mode: annotation(keys::CONFIG_MODE),
            share_with: annotation(keys::SHARE_WITH).unwrap_or_default(),
        })
    }

    pub fn is_shared_with(&self, namespace: &str) -> bool {
        self.share_with.split([',', ' ', '\n', '\r', '\t']).any(|name| name == "*" || name == namespace)
    }
}
