//! A Secret from a person's files goes to the hub as a Secret, where a viewer of Releases cannot read it.

use std::collections::BTreeSet;

use baton_api::keys;
use baton_core::bundle::{Content, Source};
use baton_core::model::ObjectId;
use serde_json::{Value, json};

/// Not the controller's name, which owns what it installs where the hub is a member too.
pub const SECRETS_MANAGER: &str = "baton-ship";

pub struct HubSecret {
    pub id: ObjectId,
    pub source: Source,
    /// What is applied. Its values are all under `data`.
    pub manifest: Value,
}

/// How an apply changes the hub's Secret. It names keys, and holds no value.
#[derive(Debug, Default, PartialEq)]
pub struct SecretChange {
    pub is_new: bool,
    /// Each starts with `+`, `-` or `~`, for a key or field that is added, removed or changed.
    pub lines: Vec<String>,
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

    /// `None` if the hub has it as it is.
    pub fn change_from(&self, live: Option<&Value>) -> Option<SecretChange> {
        let old = live.unwrap_or(&Value::Null);
        let keys_of =
            |map: &Value| BTreeSet::from_iter(map.as_object().into_iter().flat_map(|it| it.keys().cloned()));
        let line = |name: &str, old: &Value, new: &Value| match (old, new) {
            _ if old == new => None,
            (Value::Null, _) => Some(format!("+ {name}")),
            (_, Value::Null) => Some(format!("- {name}")),
            _ => Some(format!("~ {name}")),
        };
        // An apply removes only the keys that an earlier one brought.
        let managers = old["metadata"]["managedFields"].as_array().into_iter().flatten();
        let applied = managers
            .filter(|it| it["manager"] == SECRETS_MANAGER)
            .flat_map(|it| keys_of(&it["fieldsV1"]["f:data"]));
        let mut all = keys_of(&self.manifest["data"]);
        all.extend(applied.filter_map(|field| Some(field.strip_prefix("f:")?.to_owned())));
        let data = all
            .iter()
            .filter_map(|key| line(&format!("data.{key}"), &old["data"][key], &self.manifest["data"][key]));
        let mode = self.source.mode.as_ref().and_then(|mode| {
            line(keys::CONFIG_MODE, &old["metadata"]["annotations"][keys::CONFIG_MODE], &json!(mode))
        });
        let lines =
            Vec::from_iter(data.chain(line("type", &old["type"], &self.manifest["type"])).chain(mode));
        (!lines.is_empty()).then_some(SecretChange { is_new: live.is_none(), lines })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_names_the_keys_that_an_apply_would_touch() {
        let mut written = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"k": "one"}});
        let secret = HubSecret::take(&ObjectId::core("Secret", "a"), &mut written).unwrap();
        let live = |data: Value, manager: &str| {
            let fields =
                json!([{"manager": manager, "fieldsV1": {"f:data": {".": {}, "f:k": {}, "f:old": {}}}}]);
            Some(json!({"type": "Opaque", "data": data, "metadata": {"managedFields": fields}}))
        };
        for (live, expected) in [
            (None, "+ data.k, + type"),
            (live(json!({"k": "b25l"}), SECRETS_MANAGER), ""),
            (live(json!({"k": "dHdv"}), SECRETS_MANAGER), "~ data.k"),
            (live(json!({"k": "b25l", "old": "eA=="}), SECRETS_MANAGER), "- data.old"),
            (live(json!({"k": "b25l", "old": "eA=="}), "kubectl"), ""),
        ] {
            assert_eq!(secret.change_from(live.as_ref()).unwrap_or_default().lines.join(", "), expected);
        }
    }
}
