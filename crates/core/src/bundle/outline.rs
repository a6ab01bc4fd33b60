//! A bundle as people may read it: under the source's names, and without Secret values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::codec::{expand, gzip};
use super::{Bundle, Content, Key, Origin};
use crate::model::{ObjectId, stored};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// By kind and name, as in `Deployment web`.
    pub objects: BTreeMap<String, Value>,
}

impl Bundle {
    /// In place of a Secret's value or any other bytes stands a mark that changes with them.
    pub fn outline(&self, key: &Key) -> Outline {
        let hide = |id: &ObjectId, name: &str, bytes| {
            format!(
                "<hidden {:.8}>",
                key.digest(&json!([self.namespace, self.application, id.kind, name, bytes]))
            )
        };
        let config = |id: &ObjectId, content: &Content| match content {
            Content::Secret { r#type, data } => {
                json!({"type": r#type, "data": Value::from_iter(data.iter().map(|(name, it)| (name, hide(id, name, it.clone()))))})
            }
            Content::ConfigMap { data, binary_data } => {
                let binary = binary_data.iter().map(|(name, it)| (name.clone(), hide(id, name, it.clone())));
                json!({"data": Value::from_iter(data.clone().into_iter().chain(binary))})
            }
        };
        let workloads =
            self.workloads.iter().map(|it| (ObjectId::deployment(&it.name).to_string(), it.manifest.clone()));
        let hooks = self.hooks.iter().map(|it| (format!("Job {}", it.name), it.manifest.clone()));
        let pinned =
            self.pinned.iter().map(|it| (format!("{} {}", it.id.kind, it.name), config(&it.id, &it.content)));
        let live = self.live.iter().map(|it| match &it.origin {
            Origin::Manifests { content, .. } => (it.id.to_string(), config(&it.id, content)),
            Origin::Hub(source) => (it.id.to_string(), json!({"follows": source.to_string()})),
        });
        let shared = self.shared.iter().map(|it| match Content::read(&it.id, &it.manifest) {
            Some(content) => (it.id.to_string(), config(&it.id, &content)),
            None => (it.id.to_string(), it.manifest.clone()),
        });
        Outline { objects: workloads.chain(hooks).chain(pinned).chain(live).chain(shared).collect() }
    }
}

impl Outline {
    pub fn compress(&self) -> Vec<u8> {
        gzip(stored::write(self).as_bytes())
    }

    pub fn expand(bytes: &[u8]) -> Result<Self, stored::Error> {
        expand(bytes)
    }
}
