//! What the API server makes of a null, which is how a template's empty value renders.
//!
//! A null field is absent. A null entry of a map, or item of a list, is the zero value of its type.

use serde_json::{Value, json};

use crate::model::ObjectId;

/// In any other group only the member's schema can tell whether a null is a value.
const BUILT_IN: [&str; 8] = [
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
];
const MAPS_OF_TEXT: &str =
    "annotations binaryData data labels matchLabels nodeSelector options stringData volumeAttributes";
const MAPS_OF_QUANTITIES: &str =
    "capacity default defaultRequest hard limits max maxLimitRequestRatio min overhead requests";
const LISTS_OF_TEXT: &str = "accessModes add apiGroups apiVersions args clusterIPs command drop externalIPs \
    finalizers hostnames hosts loadBalancerSourceRanges mountOptions nameservers namespaces nonResourceURLs \
    resourceNames resources searches values verbs";

/// The manifest as `kubectl create` would store it.
pub fn resolved(id: &ObjectId, mut manifest: Value) -> Value {
    let selector = manifest.pointer_mut("/spec/selector").filter(|_| id.is_service());
    selector.into_iter().for_each(|selector| resolve("matchLabels", selector));
    match BUILT_IN.contains(&id.group.as_str()) {
        true => resolve("", &mut manifest),
        false => manifest.get_mut("metadata").into_iter().for_each(|metadata| resolve("", metadata)),
    }
    manifest
}

fn resolve(field: &str, value: &mut Value) {
    let is_among = |fields: &str| fields.split(' ').any(|it| it == field);
    match value {
        Value::Object(entries) if is_among(MAPS_OF_TEXT) => fill(entries.values_mut(), json!("")),
        Value::Object(entries) if is_among(MAPS_OF_QUANTITIES) => fill(entries.values_mut(), json!("0")),
        Value::Object(fields) => {
            fields.retain(|_, inner| !inner.is_null());
            fields.iter_mut().for_each(|(field, inner)| resolve(field, inner));
        }
        Value::Array(items) if is_among(LISTS_OF_TEXT) => fill(items.iter_mut(), json!("")),
        Value::Array(items) if field == "supplementalGroups" => fill(items.iter_mut(), json!(0)),
        Value::Array(items) => {
            fill(items.iter_mut(), json!({}));
            items.iter_mut().for_each(|item| resolve("", item));
        }
        _ => {}
    }
}

fn fill<'a>(values: impl Iterator<Item = &'a mut Value>, zero: Value) {
    values.filter(|value| value.is_null()).for_each(|value| *value = zero.clone());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_is_absent_or_a_zero_value_and_a_custom_kind_keeps_its_own() {
        let labelled = |label: Value| json!({"labels": {"a": label}});
        for (group, kind, given, expected) in [
            (
                "",
                "ConfigMap",
                json!({"metadata": labelled(Value::Null), "data": {"a": null, "limits": null}, "binaryData": null}),
                json!({"metadata": labelled("".into()), "data": {"a": "", "limits": ""}}),
            ),
            (
                "",
                "Service",
                json!({"spec": {"selector": {"a": null}}}),
                json!({"spec": {"selector": {"a": ""}}}),
            ),
            (
                "apps",
                "Deployment",
                json!({"spec": {"selector": {"matchExpressions": null}, "imagePullSecrets": [null], "containers": [
                    {"args": [null, "a"], "env": [{"name": "A", "value": null}], "resources": {"limits": {"cpu": null}}},
                ]}}),
                json!({"spec": {"selector": {}, "imagePullSecrets": [{}], "containers": [
                    {"args": ["", "a"], "env": [{"name": "A"}], "resources": {"limits": {"cpu": "0"}}},
                ]}}),
            ),
            (
                "example.com",
                "Widget",
                json!({"metadata": labelled(Value::Null), "spec": {"data": {"a": null}, "b": null}}),
                json!({"metadata": labelled("".into()), "spec": {"data": {"a": null}, "b": null}}),
            ),
        ] {
            let id = ObjectId { group: group.into(), kind: kind.into(), name: "it".into() };
            assert_eq!(resolved(&id, given), expected, "{kind}");
        }
    }
}
