//! Fields that Baton's version of Kubernetes does not know.

use k8s_openapi::api::{apps, core};
use serde_json::{Value, json};

use super::decode::{as_decoded, typed};
use crate::model::ObjectId;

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
