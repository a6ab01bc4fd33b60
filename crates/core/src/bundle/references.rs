//! Every place where a pod names a ConfigMap or a Secret.

use serde_json::Value;

use crate::model::ObjectId;

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub id: ObjectId,
    pub keys: Vec<String>,
    pub optional: bool,
    pub is_pull_secret: bool,
}

const MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";
const PULL_SECRETS: &str = "imagePullSecrets/*/name";
const CONTAINERS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// Paths to a name, where `*` is every item of a list.
const IN_CONTAINER: &[(&str, &str)] = &[
    (MAP, "env/*/valueFrom/configMapKeyRef/name"),
    (SECRET, "env/*/valueFrom/secretKeyRef/name"),
    (MAP, "envFrom/*/configMapRef/name"),
    (SECRET, "envFrom/*/secretRef/name"),
];
const IN_POD: &[(&str, &str)] = &[
    (SECRET, PULL_SECRETS),
    (MAP, "volumes/*/configMap/name"),
    (SECRET, "volumes/*/secret/secretName"),
    (MAP, "volumes/*/projected/sources/*/configMap/name"),
    (SECRET, "volumes/*/projected/sources/*/secret/name"),
    (SECRET, "volumes/*/csi/nodePublishSecretRef/name"),
    (SECRET, "volumes/*/azureFile/secretName"),
    (SECRET, "volumes/*/cephfs/secretRef/name"),
    (SECRET, "volumes/*/cinder/secretRef/name"),
    (SECRET, "volumes/*/flexVolume/secretRef/name"),
    (SECRET, "volumes/*/iscsi/secretRef/name"),
    (SECRET, "volumes/*/rbd/secretRef/name"),
    (SECRET, "volumes/*/scaleIO/secretRef/name"),
    (SECRET, "volumes/*/storageos/secretRef/name"),
];

/// Where a Pod, a workload or a CronJob keeps its pod's spec. Custom kinds mostly follow suit.
fn pod_spec(manifest: &Value) -> Option<&'static str> {
    let places = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/spec"];
    places.into_iter().find(|place| manifest.pointer(place).is_some_and(|spec| spec["containers"].is_array()))
}

/// The containers and init containers of a manifest's pods, each with its JSON pointer.
pub fn containers(manifest: &Value) -> Vec<(String, &Value)> {
    let lists =
        pod_spec(manifest).into_iter().flat_map(|spec| CONTAINERS.map(|list| format!("{spec}/{list}")));
    let items = lists.flat_map(|list| {
        let items = manifest.pointer(&list).and_then(Value::as_array).into_iter().flatten();
        items.enumerate().map(move |(index, container)| (format!("{list}/{index}"), container))
    });
    items.collect()
}

pub fn has_pods(manifest: &Value) -> bool {
    pod_spec(manifest).is_some()
}

/// The references of a manifest's pods.
pub fn references(mut manifest: Value) -> Vec<Reference> {
    let mut found = Vec::new();
    walk(&mut manifest, &mut |reference, _| found.push(reference));
    found
}

/// Gives `visit` each reference, and its name to rewrite.
pub fn walk(manifest: &mut Value, visit: &mut dyn FnMut(Reference, &mut Value)) {
    let Some(spec) = pod_spec(manifest).and_then(|place| manifest.pointer_mut(place)) else { return };
    let in_containers = CONTAINERS
        .iter()
        .flat_map(|list| IN_CONTAINER.iter().map(move |(kind, path)| (*kind, format!("{list}/*/{path}"))));
    for (kind, path) in in_containers.chain(IN_POD.iter().map(|(kind, path)| (*kind, (*path).to_owned()))) {
        let Some((parents, field)) = path.rsplit_once('/') else { continue };
        for holder in parents.split('/').fold(vec![&mut *spec], descend) {
            let Some(name) = holder[field].as_str().filter(|name| !name.is_empty()) else { continue };
            let items = holder["items"].as_array().into_iter().flatten();
            let reference = Reference {
                id: ObjectId::core(kind, name),
                keys: items.chain([&*holder]).filter_map(|it| it["key"].as_str()).map(Into::into).collect(),
                optional: holder["optional"] == true,
                is_pull_secret: path == PULL_SECRETS,
            };
            visit(reference, &mut holder[field]);
        }
    }
}

fn descend<'a>(values: Vec<&'a mut Value>, step: &str) -> Vec<&'a mut Value> {
    match step {
        "*" => values.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
        field => values.into_iter().filter_map(|value| value.get_mut(field)).collect(),
    }
}
