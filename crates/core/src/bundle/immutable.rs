//! The fields of a StatefulSet or DaemonSet that no rollout can change.

use serde_json::{Value, json};

use super::claims::quantity;
use super::routes::items;

/// The first such field in which two manifests of one set differ. Either may be as an API server returns it.
///
/// Kubernetes lets `spec.ordinals` change, but then adds and removes pods at once.
pub fn immutable_change(old: &Value, new: &Value) -> Option<&'static str> {
    let mut pairs = immutable_fields(old).into_iter().zip(immutable_fields(new));
    pairs.find(|(old, new)| old != new).map(|((field, _), _)| field)
}

fn immutable_fields(manifest: &Value) -> [(&'static str, Value); 5] {
    let spec = &manifest["spec"];
    [
        ("spec.selector", without_empty(&spec["selector"])),
        ("spec.serviceName", text_or(&spec["serviceName"], "")),
        ("spec.podManagementPolicy", text_or(&spec["podManagementPolicy"], "OrderedReady")),
        ("spec.volumeClaimTemplates", items(&spec["volumeClaimTemplates"]).map(claim_template).collect()),
        ("spec.ordinals", spec["ordinals"]["start"].as_u64().unwrap_or(0).into()),
    ]
}

/// Without what the API server adds, and with sizes in bytes.
fn claim_template(claim: &Value) -> Value {
    let mut spec = claim["spec"].as_object().cloned().unwrap_or_default();
    for (field, default) in [("volumeMode", "Filesystem"), ("volumeName", "")] {
        spec.insert(field.into(), text_or(&claim["spec"][field], default));
    }
    let lists = spec.get_mut("resources").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, size) in lists.filter_map(|(_, list)| list.as_object_mut()).flatten() {
        *size = quantity(size).map_or_else(|| size.clone(), |bytes| bytes.round().into());
    }
    without_empty(&json!({"metadata": claim["metadata"], "spec": spec}))
}

fn text_or(value: &Value, default: &str) -> Value {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(default).into()
}

/// An empty list or map is the same as none. An empty text is not: `storageClassName: ""` asks for no class.
fn without_empty(value: &Value) -> Value {
    match value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(without_empty).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, inner)| (key.clone(), without_empty(inner)));
            let fields = serde_json::Map::from_iter(fields.filter(|(_, inner)| !inner.is_null()));
            if fields.is_empty() { Value::Null } else { fields.into() }
        }
        other => other.clone(),
    }
}
