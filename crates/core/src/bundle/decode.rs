//! Checks on each manifest that the API server's schema cannot make.

use std::collections::BTreeSet;

use baton_api::{Labels, Selector, WorkloadKind, keys};
use k8s_openapi::api::{apps, autoscaling, batch, core, policy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::invalid::Invalid;
use super::{nesting, nulls};
use crate::model::ObjectId;

#[derive(Clone)]
pub struct Object {
    pub id: ObjectId,
    pub manifest: Value,
}

impl Object {
    pub fn is_marked_shared(&self) -> bool {
        is_marked_shared(&self.manifest)
    }

    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        workload_kind(&self.id, &self.manifest)
    }
}

/// Set for a Deployment, StatefulSet or DaemonSet that is not marked as shared.
pub fn workload_kind(id: &ObjectId, manifest: &Value) -> Option<WorkloadKind> {
    WorkloadKind::parse(&id.kind).filter(|_| id.group == "apps" && !is_marked_shared(manifest))
}

fn is_marked_shared(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"][keys::SHARED] == "true"
}

/// `manifests` have their index in the source.
pub fn decode(namespace: &str, manifests: Vec<(usize, Value)>) -> Result<Vec<Object>, Invalid> {
    let mut ids = BTreeSet::new();
    let decode_one = |(index, manifest): (usize, Value)| {
        let id = identify(index, &manifest)?;
        nesting::check(&manifest, &id)?;
        let manifest = &as_decoded(&id, manifest);
        check(&id, namespace, manifest)?;
        if !ids.insert(id.clone()) {
            return Err(Invalid::Duplicate(id));
        }
        let manifest = without_server_fields(&id, manifest);
        Ok(Object { id, manifest })
    };
    manifests.into_iter().map(decode_one).collect()
}

/// As the API server reads it. That accepts nulls, and the wrapped lines of `base64`.
pub fn as_decoded(id: &ObjectId, manifest: Value) -> Value {
    let mut manifest = nulls::resolved(id, manifest);
    let field = if id.is_secret() { "data" } else { "binaryData" };
    let values = manifest.get_mut(field).and_then(Value::as_object_mut).filter(|_| id.group.is_empty());
    for value in values.into_iter().flat_map(|values| values.values_mut()) {
        if let Value::String(text) = value {
            text.retain(|letter| !"\r\n".contains(letter));
        }
    }
    manifest
}

pub fn identify(index: usize, manifest: &Value) -> Result<ObjectId, Invalid> {
    let text = |pointer: &str, field| {
        let text = manifest.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        text.ok_or(Invalid::Missing { index, field })
    };
    let (api_version, kind) = (text("/apiVersion", "apiVersion")?, text("/kind", "kind")?);
    if kind == "List" {
        return Err(Invalid::List { index });
    }
    let name = text("/metadata/name", "metadata.name")?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    if ![group, version, kind, name].into_iter().all(is_plain) {
        return Err(Invalid::BadName { index });
    }
    Ok(ObjectId { group: group.into(), kind: kind.into(), name: name.into() })
}

impl ObjectId {
    pub fn of(manifest: &Value) -> Option<Self> {
        identify(0, manifest).ok()
    }
}

/// Whether it can be a part of a URL's path as it is.
pub fn is_plain(part: &str) -> bool {
    part.len() <= 253
        && !part.starts_with('.')
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
}

fn check(id: &ObjectId, namespace: &str, manifest: &Value) -> Result<(), Invalid> {
    let (group, kind) = (id.group.as_str(), id.kind.as_str());
    if group == "baton.dev" || id.is_ledger() {
        return Err(Invalid::Reserved(id.clone()));
    }
    let undecodable = |why: String| Invalid::Undecodable { id: id.clone(), why };
    let metadata =
        ObjectMeta::deserialize(&manifest["metadata"]).map_err(|e| undecodable(format!("metadata: {e}")))?;
    let is_foreign = |other: &String| !other.is_empty() && other != namespace && !id.is_cluster_scoped();
    if let Some(other) = metadata.namespace.filter(is_foreign) {
        return Err(Invalid::OtherNamespace { id: id.clone(), namespace: other });
    }
    // Baton copies the fields that it knows, so the API server would never see a misspelt one.
    let fields: &[&str] = match (group, kind) {
        ("", "Secret") => &["data", "stringData", "type"],
        ("", "ConfigMap") => &["data", "binaryData"],
        _ => &[],
    };
    let is_known = |field: &&String| {
        fields.iter().chain(&["apiVersion", "kind", "metadata", "immutable"]).any(|it| it == field)
    };
    let mut present = manifest.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(field) = present.find(|field| !fields.is_empty() && !is_known(field)) {
        return Err(undecodable(format!("it has the unknown field {field:.63}")));
    }
    match (group, kind) {
        ("apps" | "extensions" | "", "Deployment") => check_deployment(manifest),
        ("apps", "StatefulSet") => typed::<apps::v1::StatefulSet>(manifest).map(drop),
        ("apps", "DaemonSet") => typed::<apps::v1::DaemonSet>(manifest).map(drop),
        ("batch", "CronJob") => typed::<batch::v1::CronJob>(manifest).map(drop),
        ("batch", "Job") => typed::<batch::v1::Job>(manifest).map(drop),
        ("", "Service") => typed::<core::v1::Service>(manifest).map(drop),
        ("autoscaling", "HorizontalPodAutoscaler") => {
            typed::<autoscaling::v1::HorizontalPodAutoscaler>(&json!({"spec": manifest["spec"]})).map(drop)
        }
        ("policy", "PodDisruptionBudget") => typed::<policy::v1::PodDisruptionBudget>(manifest).map(drop),
        ("", "ConfigMap") => typed::<core::v1::ConfigMap>(manifest).map(drop),
        // The decoder's own message would quote the value.
        ("", "Secret") => typed::<core::v1::Secret>(manifest)
            .map(drop)
            .map_err(|_| "each value under data must be base64, and each under stringData a string".into()),
        _ => Ok(()),
    }
    .map_err(undecodable)
}

pub fn typed<'a, T: Deserialize<'a>>(manifest: &'a Value) -> Result<T, String> {
    serde_path_to_error::deserialize(manifest).map_err(|error| error.to_string().chars().take(300).collect())
}

fn check_deployment(manifest: &Value) -> Result<(), String> {
    typed::<apps::v1::Deployment>(manifest)?;
    check_pods(manifest)?;
    if manifest["spec"]["paused"] == true {
        return Err("spec.paused is true, so it would never start a pod".into());
    }
    Ok(())
}

/// For a workload that has been decoded.
pub fn check_pods(manifest: &Value) -> Result<(), String> {
    let spec = manifest.get("spec").ok_or("it has no spec")?;
    let labels = Labels::deserialize(&spec["template"]["metadata"]["labels"]).unwrap_or_default();
    if Selector::deserialize(&spec["selector"]).is_ok_and(|selector| !selector.matches(&labels)) {
        return Err("spec.selector does not match spec.template.metadata.labels".into());
    }
    if spec["template"]["spec"]["containers"][0].is_null() {
        return Err("spec.template.spec.containers is empty".into());
    }
    if spec["replicas"].as_i64().is_some_and(|replicas| replicas < 0) {
        return Err("spec.replicas is negative".into());
    }
    Ok(())
}

/// A manifest with only what Baton takes from it, so that two ways of writing it compare as equal.
pub fn cleaned(id: &ObjectId, manifest: Value) -> Value {
    let mut clean = without_server_fields(id, &as_decoded(id, manifest));
    if let Some(metadata) = clean["metadata"].as_object_mut() {
        metadata.retain(|_, field| *field != json!({}));
    }
    clean
}

/// Makes the output of `kubectl get -o yaml` read like a clean manifest.
fn without_server_fields(id: &ObjectId, manifest: &Value) -> Value {
    let mut clean = manifest.clone();
    clean["metadata"] = json!({"name": id.name});
    for field in ["labels", "annotations"] {
        let mut entries = manifest["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.remove(keys::LAST_APPLIED);
        entries.remove("deployment.kubernetes.io/revision");
        clean["metadata"][field] = entries.into();
    }
    // An exported Service has the address that one cluster gave it.
    let allocated =
        id.is_service() && manifest["metadata"]["uid"].is_string() && manifest["spec"]["clusterIP"] != "None";
    if let Some(spec) = clean.get_mut("spec").and_then(Value::as_object_mut).filter(|_| allocated) {
        spec.retain(|field, _| field != "clusterIP" && field != "clusterIPs");
    }
    if let Some(fields) = clean.as_object_mut() {
        fields.remove("status");
    }
    clean
}
