//! Gets back the nulls that a client-side `kubectl apply` leaves out of what it sends.
//!
//! In a merge patch or in values, a null removes a field. kubectl keeps the file as it was written in an annotation.

use baton_api::Override;
use baton_api::keys::LAST_APPLIED;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::annotation;

/// `pointer` is the place of the overrides in their object. An annotation that differs in more than nulls is outdated.
pub fn restore_nulls(overrides: &mut Vec<Override>, metadata: &ObjectMeta, pointer: &str) {
    let Some(text) = annotation(metadata, LAST_APPLIED).filter(|_| !overrides.is_empty()) else { return };
    let object: Value = serde_json::from_str(text).unwrap_or_default();
    let written = object.pointer(pointer).and_then(|it| Vec::<Override>::deserialize(it).ok());
    if let Some(written) = written.filter(|it| without_nulls(json!(it)) == without_nulls(json!(overrides))) {
        *overrides = written;
    }
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key, without_nulls(it)))
            .collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_nulls_are_taken_from_the_annotation() {
        let (sent, written) =
            (json!([{"values": {"a": {"b": 1}}}]), json!([{"values": {"a": {"b": 1, "c": null}}}]));
        for (annotated, expected) in [
            (json!({"spec": written}).to_string(), &written),
            (json!({"spec": [{"values": {"a": {"b": 2, "c": null}}}]}).to_string(), &sent),
            (json!({"spec": 1}).to_string(), &sent),
            ("{".into(), &sent),
        ] {
            let metadata = serde_json::from_value(json!({"annotations": {LAST_APPLIED: annotated}})).unwrap();
            let mut overrides = serde_json::from_value(sent.clone()).unwrap();
            restore_nulls(&mut overrides, &metadata, "/spec");
            assert_eq!(json!(overrides), *expected, "{annotated}");
        }
    }
}
