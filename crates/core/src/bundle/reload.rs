//! Reload config: each file is an annotation of the pod, which a downwardAPI volume shows.
//!
//! A running pod's annotations can be patched, and the kubelet then rewrites the files.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::keys;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decode::Object;
use super::invalid::Invalid;
use super::references::references;
use super::routes::items;
use super::{Content, SourceId};
use crate::model::{ObjectId, digest};

const MOST_TEXT: usize = 200 << 10;
/// Kubernetes allows 256 KiB, and others annotate pods too.
const MOST_ANNOTATIONS: usize = 250 << 10;

/// A ConfigMap that is in the pod templates, and in no member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reloaded {
    pub id: ObjectId,
    pub data: BTreeMap<String, String>,
    /// None if it is from the manifests.
    pub source: Option<SourceId>,
}

impl Reloaded {
    pub(super) fn new(id: &ObjectId, content: &Content, source: Option<SourceId>) -> Result<Self, Invalid> {
        let refused = |why: &str| Err(Invalid::NotReloadable { id: id.clone(), why: why.into() });
        let Content::ConfigMap { data, binary_data } = content else {
            return refused("anyone who may read a pod could read its values");
        };
        if !binary_data.is_empty() {
            return refused("it has binaryData, and a pod's annotations hold only text");
        }
        // No API server sees this ConfigMap.
        if id.name.starts_with(['-', '_']) || !is_key(&id.name) {
            return refused("Kubernetes does not allow its name");
        }
        match data.keys().find(|key| !is_key(key)) {
            Some(key) => refused(&format!("Kubernetes does not allow its key {key:.63}")),
            None => Ok(Self { id: id.clone(), data: data.clone(), source }),
        }
    }

    pub fn content(&self) -> Content {
        Content::ConfigMap { data: self.data.clone(), binary_data: BTreeMap::new() }
    }

    /// The annotation that holds a key's text.
    pub fn annotation(&self, key: &str) -> String {
        let name = &self.id.name;
        format!(
            "{}{:.46}-{:.16}",
            keys::CONFIG_PREFIX,
            format!("{name}.{key}"),
            digest(format!("{name}/{key}"))
        )
    }

    fn refusal(&self, why: String) -> Invalid {
        Invalid::NotReloadable { id: self.id.clone(), why }
    }

    /// Rewrites each volume that has this ConfigMap, and adds the text to the pod template.
    pub(super) fn put_into(&self, object: &mut Object) -> Result<(), Invalid> {
        let is_used = |manifest: &Value| references(manifest.clone()).iter().any(|it| it.id == self.id);
        if !is_used(&object.manifest) {
            return Ok(());
        }
        let id = &object.id;
        if object.workload_kind().is_none() {
            let why = "only a Deployment, StatefulSet or DaemonSet that is not shared can have it";
            return Err(self.refusal(format!("{id} uses it, and {why}")));
        }
        let template = &mut object.manifest["spec"]["template"];
        let (in_part, mut texts) = (mounted_in_part(&template["spec"]), BTreeMap::new());
        for volume in template["spec"].get_mut("volumes").and_then(Value::as_array_mut).into_iter().flatten()
        {
            if !self.rewrite(volume, &mut texts) {
                continue;
            } else if in_part.contains(&volume["name"]) {
                let why = "mounts it with subPath or subPathExpr, and such a file never changes";
                return Err(self.refusal(format!("{id} {why}")));
            } else if let Some(path) = repeated_path(volume) {
                return Err(self.refusal(format!("a volume of {id} has two files at {path:.253}")));
            }
        }
        for (annotation, text) in texts {
            template["metadata"]["annotations"][annotation] = text.into();
        }
        if let Some(why) = oversize(&object.manifest) {
            Err(self.refusal(format!("a pod of {id} would have {why}")))
        } else if is_used(&object.manifest) {
            Err(self.refusal(format!("{id} uses it through env or envFrom, and a variable never changes")))
        } else {
            Ok(())
        }
    }

    /// Says whether the volume has this ConfigMap. `texts` gains the annotations that it then names.
    fn rewrite<'a>(&'a self, volume: &mut Value, texts: &mut BTreeMap<String, &'a str>) -> bool {
        let is_own = |holder: &Value| holder["configMap"]["name"] == *self.id.name;
        if is_own(volume)
            && let Some(map) = volume.as_object_mut().and_then(|it| it.remove("configMap"))
        {
            if let Some(mode) = map.get("defaultMode") {
                volume["projected"]["defaultMode"] = mode.clone();
            }
            volume["projected"]["sources"] = json!([{"configMap": map}]);
        }
        let sources = volume.pointer_mut("/projected/sources").and_then(Value::as_array_mut);
        let own = Vec::from_iter(sources.into_iter().flatten().filter(|source| is_own(source)));
        let has_it = !own.is_empty();
        for source in own {
            let mut listed = Vec::from_iter(items(&source["configMap"]["items"]).cloned());
            if listed.is_empty() {
                listed.extend(self.data.keys().map(|key| json!({"key": key, "path": key})));
            }
            // Only an optional source can list a key that is missing, and it then has no such file.
            let files = listed.into_iter().filter_map(|mut file| {
                let (key, text) = self.data.get_key_value(file.as_object_mut()?.remove("key")?.as_str()?)?;
                let annotation = self.annotation(key);
                file["fieldRef"] =
                    json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{annotation}']")});
                texts.insert(annotation, text);
                Some(file)
            });
            *source = json!({"downwardAPI": {"items": Value::from_iter(files)}});
        }
        has_it
    }
}

/// The annotations of a workload's pods that hold Reload config, with their text.
pub(super) fn files(workload: &Value) -> impl Iterator<Item = (&String, &Value)> {
    annotations(workload).filter(|(key, _)| key.starts_with(keys::CONFIG_PREFIX))
}

fn annotations(workload: &Value) -> impl Iterator<Item = (&String, &Value)> {
    workload["spec"]["template"]["metadata"]["annotations"].as_object().into_iter().flatten()
}

fn is_key(key: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    (1..=253).contains(&key.len()) && key != "." && !key.starts_with("..") && key.chars().all(is_allowed)
}

/// The names of the volumes that a container mounts a part of.
fn mounted_in_part(pod: &Value) -> Vec<Value> {
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let is_set = |field: &Value| field.as_str().is_some_and(|it| !it.is_empty());
    let mounts = containers.flat_map(|it| items(&it["volumeMounts"]));
    mounts
        .filter(|it| is_set(&it["subPath"]) || is_set(&it["subPathExpr"]))
        .map(|it| it["name"].clone())
        .collect()
}

/// Kubernetes lets one whole ConfigMap hide a file of another, and refuses a path that is listed twice.
fn repeated_path(volume: &Value) -> Option<&str> {
    let sources =
        items(&volume["projected"]["sources"]).filter_map(Value::as_object).flat_map(|it| it.values());
    let mut seen = BTreeSet::new();
    sources
        .flat_map(|it| items(&it["items"]))
        .filter_map(|it| it["path"].as_str())
        .find(|it| !seen.insert(*it))
}

fn oversize(workload: &Value) -> Option<String> {
    let length = |text: &Value| text.as_str().map_or(0, str::len);
    let text: usize = files(workload).map(|(_, text)| length(text)).sum();
    let all: usize = annotations(workload).map(|(key, text)| key.len() + length(text)).sum();
    let sizes = [(text, MOST_TEXT, "Reload config"), (all, MOST_ANNOTATIONS, "annotations")];
    let (size, most, what) = sizes.into_iter().find(|(size, most, _)| size > most)?;
    Some(format!("{size} bytes of {what}, and the limit is {} KiB", most >> 10))
}
