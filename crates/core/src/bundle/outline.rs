//! A bundle as people may read it: under the source's names, and without Secret values.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::keys;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::classify::classify;
use super::codec::{expand, gzip};
use super::decode::Object;
use super::{Bundle, Content, Key, Needs, Origin, WorkloadSpec};
use crate::model::{FileDigests, ObjectId, stored};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// By kind and name, as in `Deployment web`.
    pub objects: BTreeMap<String, Value>,
    /// For each workload that has Reload config, the digest of that. Its text is in `objects`, as a ConfigMap.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    configs: BTreeMap<String, FileDigests>,
    /// For what was adopted: the workloads that run as the Release has them, by kind and name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unchanged: BTreeSet<String>,
    /// In a Release's own outline, until it has a record.
    #[serde(default, skip_serializing_if = "ClusterOutlines::is_empty")]
    pub clusters: ClusterOutlines,
}

/// By cluster: the name of a bundle, which is also that of its ReleaseContent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterOutlines {
    /// Empty without overrides. The Release's first bundle goes by the Release's name.
    pub own: BTreeMap<String, String>,
    pub adopted: BTreeMap<String, String>,
}

impl ClusterOutlines {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.adopted.is_empty()
    }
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
        let reloaded = self.reloaded.iter().map(|it| (it.id.to_string(), config(&it.id, &it.content())));
        let mut objects = BTreeMap::from_iter(
            workloads.chain(hooks).chain(pinned).chain(live).chain(reloaded).chain(shared),
        );
        let configs =
            BTreeMap::from_iter(self.specs().iter().filter_map(|it| Some((name_of(it), it.config.clone()?))));
        for (_, manifest) in objects.iter_mut().filter(|(name, _)| configs.contains_key(*name)) {
            let annotations = manifest.pointer_mut("/spec/template/metadata/annotations");
            if let Some(annotations) = annotations.and_then(Value::as_object_mut) {
                annotations.retain(|key, _| !key.starts_with(keys::CONFIG_PREFIX));
            }
        }
        Outline {
            objects,
            configs,
            unchanged: self.revisions.keys().cloned().collect(),
            ..Outline::default()
        }
    }
}

fn name_of(spec: &WorkloadSpec) -> String {
    ObjectId::workload(spec.kind, &spec.name).to_string()
}

impl Outline {
    /// They compare with another outline's as the two bundles' own do.
    pub fn specs(&self) -> Vec<WorkloadSpec> {
        let objects = self.objects.values().filter_map(|manifest| {
            Some((Object { id: ObjectId::of(manifest)?, manifest: manifest.clone() }, Needs::default()))
        });
        let (workloads, shared) = classify(objects.collect(), &Key(Vec::new()));
        let mut specs = Bundle { workloads, shared, ..Bundle::default() }.specs().to_vec();
        specs.iter_mut().for_each(|it| it.config = self.configs.get(&name_of(it)).cloned());
        specs
    }

    pub fn compress(&self) -> Vec<u8> {
        gzip(stored::write(self).as_bytes())
    }

    pub fn expand(bytes: &[u8]) -> Result<Self, stored::Error> {
        expand(bytes)
    }
}

#[cfg(test)]
mod tests {
    use baton_api::Way;

    use super::*;
    use crate::bundle::tests::{deployment, with};

    fn bundle(kind: &str, image: &str, text: &str) -> Bundle {
        let metadata = json!({"name": "rules", "annotations": {keys::CONFIG_MODE: "Reload"}});
        let rules =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": text}});
        let volumes = json!([{"name": "v", "configMap": {"name": "rules"}}]);
        let mut web = with(deployment("web"), "/spec/template/spec/volumes", volumes);
        web["kind"] = kind.into();
        web["spec"]["template"]["spec"]["containers"] = json!([{"name": "main", "image": image}]);
        Bundle::from_manifests("shop", "shop", &[web, rules]).unwrap()
    }

    fn stored(bundle: &Bundle) -> Outline {
        Outline::expand(&bundle.outline(&Key(Vec::new())).compress()).unwrap()
    }

    #[test]
    fn reload_config_differs_only_as_a_config_map_and_the_way_is_the_bundles() {
        for (kind, changed) in [("Deployment", Way::SideBySide), ("StatefulSet", Way::InPlace)] {
            for (image, text, way, differing) in [
                ("a", "one", Way::Kept, String::new()),
                ("a", "two", Way::Reload, "ConfigMap rules".into()),
                ("b", "one", changed, format!("{kind} web")),
            ] {
                let (old, new) = (bundle(kind, "a", "one"), bundle(kind, image, text));
                let (before, after) = (stored(&old), stored(&new));
                let found = after.objects.iter().filter(|(id, it)| before.objects[*id] != **it);
                assert_eq!(String::from_iter(found.map(|(id, _)| id.as_str())), differing);
                assert_eq!(after.objects["ConfigMap rules"], json!({"data": {"a": text}}));
                let foreseen = after.specs()[0].way_from(before.specs().first());
                assert_eq!((foreseen.0, foreseen), (way, new.specs()[0].way_from(old.specs().first())));
            }
        }
    }

    #[test]
    fn an_outline_that_an_earlier_baton_stored_has_its_workloads() {
        let text =
            json!({"version": 1, "objects": {"Deployment web": deployment("web"), "Secret a": {"data": {}}}});
        let specs = Outline::expand(&gzip(text.to_string().as_bytes())).unwrap().specs();
        assert_eq!(Vec::from_iter(specs.iter().map(name_of)), ["Deployment web"]);
    }
}
