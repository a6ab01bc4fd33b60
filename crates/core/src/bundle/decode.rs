//! Checks on each manifest that the API server's schema cannot make.

use std::collections::BTreeSet;

use baton_api::{Labels, Selector, WorkloadKind, keys};
use k8s_openapi::api::{apps, autoscaling, batch, core, policy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::nesting::{self, TooDeep};
use super::nulls;
use crate::model::ObjectId;

/// Why a source can never be installed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("manifests[{index}] has no {field}")]
    Missing { index: usize, field: &'static str },
    #[error("manifests[{index}] is a List: give its items one by one")]
    List { index: usize },
    #[error("manifests[{index}] has a name or an apiVersion that Kubernetes does not allow")]
    BadName { index: usize },
    #[error("{id} cannot be decoded: {why}")]
    Undecodable { id: ObjectId, why: String },
    #[error("{id} is for the namespace {namespace}, and a Release reaches only its own")]
    OtherNamespace { id: ObjectId, namespace: String },
    #[error("{workload} is under both {first} and {second}")]
    Contested { workload: String, first: String, second: String },
    #[error(
        "bundleOf names {0}, which is not a Release of this application that has started and still has its bundle"
    )]
    NoEarlierBundle(String),
    #[error("{0}")]
    Strategy(String),
    /// Against a Strategy that it names, or that its namespace requires. This can come after its bundle.
    #[error("{0}")]
    SharedStrategy(String),
    /// What Helm, or the chart's output, has to say. It holds no value.
    #[error("{0}")]
    Chart(String),
    /// It names the cluster and the entry.
    #[error("{0}")]
    Override(String),
    /// Likewise, where the cause may be in a Cluster's variables.
    #[error("{0}")]
    Variable(String),
    /// Likewise, where it may be in the hub's config.
    #[error("{0}")]
    Config(String),
    #[error(
        "{0} has baton.dev/hand-to, and its pods cannot change application: annotate it baton.dev/shared: \"true\" too, in both"
    )]
    HandedWorkload(ObjectId),
    #[error("{0} has a baton.dev/hand-to that is not the name of an application")]
    BadHandTo(ObjectId),
    #[error("{0} has a kind or a name that Baton keeps for itself")]
    Reserved(ObjectId),
    #[error("{0} is in the manifests twice")]
    Duplicate(ObjectId),
    #[error("the manifests have no Deployment, StatefulSet or DaemonSet to roll out")]
    NoWorkload,
    #[error("{id} has a name of more than {most} characters, which its pods' labels cannot hold")]
    LongName { id: ObjectId, most: usize },
    #[error(
        "{new} would run beside {old}, and both write to the claim {claim}: keep the name, or drop {old} in an earlier Release"
    )]
    SharedClaim { new: String, old: String, claim: String },
    #[error("{id} changes {field}, which cannot change in place: {}", remedy_for(field))]
    Immutable { id: ObjectId, field: &'static str },
    #[error("{id} cannot have the mode Reload: {why}")]
    NotReloadable { id: ObjectId, why: String },
    #[error("{0} has a pod annotation that starts with config.baton.dev/, which Baton keeps for itself")]
    ReservedAnnotation(ObjectId),
    #[error("Service {service} selects both Deployment {deployment} and {shared}: give each its own Service")]
    MixedService { service: String, deployment: String, shared: Box<ObjectId> },
    #[error("the release and its pinned config take {size} bytes compressed, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("the release and its pinned config take {size} bytes, and the limit is {limit}")]
    TooLargeExpanded { size: usize, limit: usize },
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
    #[error("{id} holds {size} bytes, and the limit is {limit}")]
    ConfigTooLarge { id: ObjectId, size: usize, limit: usize },
    #[error("{0} is in config twice, or in both config and the manifests")]
    ConfigTwice(ObjectId),
    #[error("{id} has no key {key}, which a pod needs")]
    MissingKey { id: ObjectId, key: String },
    #[error("{0} has a baton.dev/config-mode that is neither Pinned nor Live nor Reload")]
    UnknownMode(ObjectId),
    #[error("{0} is Pinned, and no pod refers to it, so nothing could find its copy: make it Live")]
    PinnedUnused(ObjectId),
    #[error(
        "{0} was shipped empty, so a program may have filled it in, and now it would be pinned: annotate it with baton.dev/config-mode: Live to keep what it holds, or Pinned to drop that"
    )]
    FilledSecret(ObjectId),
}

impl Invalid {
    pub(super) fn contested(workload: &ObjectId, first: &ObjectId, second: &ObjectId) -> Self {
        Self::Contested {
            workload: workload.to_string(),
            first: first.to_string(),
            second: second.to_string(),
        }
    }
}

fn remedy_for(field: &str) -> &'static str {
    match field {
        "spec.volumeClaimTemplates" => {
            "keep it as it runs and edit the claims themselves, or give the workload another name"
        }
        _ => "keep it as it runs, or give the workload another name",
    }
}

#[derive(Clone)]
pub struct Object {
    pub id: ObjectId,
    pub manifest: Value,
}

impl Object {
    pub fn is_marked_shared(&self) -> bool {
        self.manifest["metadata"]["annotations"][keys::SHARED] == "true"
    }

    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        workload_kind(&self.id, &self.manifest)
    }
}

/// Set for a Deployment, StatefulSet or DaemonSet that is not marked as shared.
pub fn workload_kind(id: &ObjectId, manifest: &Value) -> Option<WorkloadKind> {
    let is_marked_shared = manifest["metadata"]["annotations"][keys::SHARED] == "true";
    WorkloadKind::parse(&id.kind).filter(|_| id.group == "apps" && !is_marked_shared)
}

/// Kubernetes' own. A member's discovery catches the custom ones.
const CLUSTER_SCOPED: &[(&str, &[&str])] = &[
    ("", &["Namespace", "Node", "PersistentVolume"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("networking.k8s.io", &["IngressClass", "IPAddress", "ServiceCIDR"]),
    ("gateway.networking.k8s.io", &["GatewayClass"]),
    (
        "storage.k8s.io",
        &["StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass"],
    ),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("node.k8s.io", &["RuntimeClass"]),
];
const CLUSTER_SCOPED_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "flowcontrol.apiserver.k8s.io",
];

impl ObjectId {
    pub fn is_cluster_scoped(&self) -> bool {
        let (group, kind) = (self.group.as_str(), self.kind.as_str());
        CLUSTER_SCOPED_GROUPS.contains(&group)
            || CLUSTER_SCOPED.iter().any(|(own, kinds)| *own == group && kinds.contains(&kind))
    }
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

/// A warning for each field of a workload or a Service that Baton does not know. A later
/// Kubernetes may, so only the member can refuse it.
pub fn unknown_fields(manifest: &Value) -> Vec<String> {
    let Some(id) = ObjectId::of(manifest) else { return Vec::new() };
    let warn = |path| {
        format!(
            "Warning: {id} has {path}, which is {UNKNOWN_FIELD}. A cluster that does not know it refuses the Release."
        )
    };
    unknown_paths(manifest).into_iter().map(warn).collect()
}

pub const UNKNOWN_FIELD: &str = "no field of Kubernetes 1.33";

pub fn unknown_paths(manifest: &Value) -> Vec<String> {
    fn compare(given: &Value, known: &Value, path: &str) -> Vec<String> {
        match given {
            Value::Object(fields) if known.is_object() => fields
                .iter()
                .flat_map(|(key, it)| compare(it, &known[key], &format!("{path}.{key:.63}")))
                .collect(),
            Value::Array(items) if known.is_array() => (0..)
                .zip(items)
                .flat_map(|(at, it)| compare(it, &known[at], &format!("{path}[{at}]")))
                .collect(),
            _ => Vec::from_iter((known.is_null() && !given.is_null()).then(|| path.to_owned())),
        }
    }
    let Some(id) = ObjectId::of(manifest) else { return Vec::new() };
    let manifest = &as_decoded(&id, manifest.clone());
    let known = match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "Deployment") => typed::<apps::v1::Deployment>(manifest).map(|it| json!(it)),
        ("apps", "StatefulSet") => typed::<apps::v1::StatefulSet>(manifest).map(|it| json!(it)),
        ("apps", "DaemonSet") => typed::<apps::v1::DaemonSet>(manifest).map(|it| json!(it)),
        ("", "Service") => typed::<core::v1::Service>(manifest).map(|it| json!(it)),
        _ => return Vec::new(),
    };
    known.into_iter().flat_map(|known| compare(&manifest["spec"], &known["spec"], "spec")).collect()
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
