//! A Secret from a person's files goes to the hub as a Secret, where a viewer of Releases cannot read it.

use baton_api::keys;
use baton_core::bundle::{Content, Source};
use baton_core::model::ObjectId;
use serde_json::{Value, json};

pub struct HubSecret {
    pub id: ObjectId,
    pub source: Source,
    /// What is created. Its values are all under `data`.
    pub manifest: Value,
}

/// How the hub's Secret changes.
pub struct SecretChange {
    /// Each starts with `+`, `-` or `~`, for a key or field that is added, removed or changed. None has a value.
    pub lines: Vec<String>,
    /// A merge patch, for that very version. `None` if the hub has no such Secret.
    pub patch: Option<Value>,
}

impl HubSecret {
    /// `None` for an object that stays in the template: any other kind, and a Secret that a cluster fills in.
    pub(super) fn take(id: &ObjectId, manifest: &mut Value) -> Option<Self> {
        let content = Content::read(id, manifest).filter(|it| id.is_secret() && !it.is_empty_secret())?;
        if content.secret_type() == Some("kubernetes.io/service-account-token") {
            manifest.as_object_mut()?.retain(|field, _| field != "data" && field != "stringData");
            return None;
        }
        let mut metadata = manifest["metadata"].clone();
        // Config from the hub is never shared, and Live is what keeps its name.
        if metadata["annotations"][keys::SHARED] == "true" {
            metadata["annotations"][keys::CONFIG_MODE] = "Live".into();
        }
        let manifest = content.manifest(metadata);
        Some(Self { id: id.clone(), source: Source::read(id, &manifest)?, manifest })
    }

    /// `None` if the hub has it as it is. A key that the file lacks is removed, whoever added it.
    pub fn change_from(&self, live: Option<&Value>) -> Option<SecretChange> {
        let (old, mut patch) = (live.unwrap_or(&Value::Null), self.manifest.clone());
        for key in old["data"].as_object().into_iter().flat_map(|it| it.keys()) {
            patch["data"][key] = self.manifest["data"][key].clone();
        }
        let line = |name: &str, old: &Value, new: &Value| match (old, new) {
            _ if old == new => None,
            (Value::Null, _) => Some(format!("+ {name}")),
            (_, Value::Null) => Some(format!("- {name}")),
            _ => Some(format!("~ {name}")),
        };
        let data = patch["data"].as_object().into_iter().flatten();
        let data = data.filter_map(|(key, value)| line(&format!("data.{key}"), &old["data"][key], value));
        let mode = self.source.mode.as_ref().and_then(|mode| {
            line(keys::CONFIG_MODE, &old["metadata"]["annotations"][keys::CONFIG_MODE], &json!(mode))
        });
        let lines = Vec::from_iter(data.chain(line("type", &old["type"], &patch["type"])).chain(mode));
        patch["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
        (!lines.is_empty()).then(|| SecretChange { lines, patch: live.map(|_| patch) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hubs_secret_gets_exactly_the_files_keys() {
        let mut written = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": "one"}});
        let secret = HubSecret::take(&ObjectId::core("Secret", "a"), &mut written).unwrap();
        let live = |data: Value| Some(json!({"type": "Opaque", "data": data}));
        for (live, expected) in [
            (None, Some(("+ data.k, + type", None))),
            (live(json!({"k": "b25l"})), None),
            (live(json!({"k": "dHdv"})), Some(("~ data.k", Some(json!({"k": "b25l"}))))),
            (
                live(json!({"k": "b25l", "old": "eA=="})),
                Some(("- data.old", Some(json!({"k": "b25l", "old": null})))),
            ),
        ] {
            let found = secret.change_from(live.as_ref());
            let found = found.map(|it| (it.lines.join(", "), it.patch.map(|mut it| it["data"].take())));
            assert_eq!(found, expected.map(|(lines, data)| (lines.to_owned(), data)));
        }
    }
}
