//! What the API server would say to an object, by the same schema and the same rules.

use std::sync::LazyLock;

use kube::core::cel::Validator;
use regex::Regex;
use serde_json::{Value, json};

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$").expect("a valid pattern")
});

/// Gives each fault as `field: cause`.
pub fn validate(object: &Value) -> Result<(), Vec<String>> {
    let Some(crd) = super::crds().into_iter().find(|crd| object["kind"] == crd.spec.names.kind) else {
        return Err(vec![format!("kind: Baton has no kind {}", object["kind"])]);
    };
    let schema = json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take();
    let mut faults = Vec::new();
    let version = format!("{}/{}", crd.spec.group, crd.spec.versions[0].name);
    if object["apiVersion"] != version {
        faults.push(format!("apiVersion: must be {version}"));
    }
    if !object["metadata"]["name"].as_str().is_some_and(|name| NAME.is_match(name)) {
        faults.push("metadata.name: is required, in lower-case letters, digits, dashes and dots".into());
    }
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    for field in ["labels", "annotations"] {
        check(&strings, &mut object["metadata"][field].clone(), &format!("metadata.{field}"), &mut faults);
    }
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    let unknown = object
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .filter(|key| !known.contains(&key.as_str()));
    faults.extend(unknown.map(|key| format!("{key:.63}: unknown field")));
    let mut spec = Some(object["spec"].clone()).filter(|spec| !spec.is_null()).unwrap_or(json!({}));
    check(&schema["properties"]["spec"], &mut spec, "spec", &mut faults);

    // As on the server, the rules may count on the shape.
    let object = json!({"metadata": object["metadata"], "spec": spec});
    if faults.is_empty()
        && let Err(errors) = Validator::new().validate_with_defaults(&schema, &object, None)
    {
        faults.extend(errors.iter().map(|it| match it.field_path.as_str() {
            "" => it.message.clone(),
            path => format!("{path}: {}", it.message),
        }));
    }
    if faults.is_empty() { Ok(()) } else { Err(faults) }
}

/// Also drops null fields, as the server does.
fn check(schema: &Value, value: &mut Value, path: &str, faults: &mut Vec<String>) {
    let mut fault = |cause: String| faults.push(format!("{path}: {cause}"));
    let (fits, wanted) = match schema["type"].as_str() {
        _ if value.is_null() && !path.ends_with(']') => return,
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some(_) => (value.is_number(), "a number"),
        None => (value.is_i64() || value.is_string(), "a whole number or a string"),
    };
    if !fits {
        return fault(format!("must be {wanted}"));
    }
    let (size, least, most, unit) = match &*value {
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " entries"),
        other => (other.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
    };
    if let Some(least) = schema[least].as_f64().filter(|least| size < *least) {
        fault(format!("the least is {least}{unit}"));
    } else if let Some(most) = schema[most].as_f64().filter(|most| size > *most) {
        return fault(format!("the most is {most}{unit}"));
    } else if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        fault(format!(
            "must be one of {}",
            Vec::from_iter(choices.iter().filter_map(Value::as_str)).join(", ")
        ));
    } else if let Some((pattern, text)) = schema["pattern"].as_str().zip(value.as_str())
        && Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text))
    {
        fault(format!("must match {pattern}"));
    }

    match value {
        Value::Array(items) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(at, item)| check(&schema["items"], item, &format!("{path}[{at}]"), faults));
        }
        Value::Object(fields) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
            fields.retain(|_, field| !field.is_null());
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            faults.extend(
                required
                    .filter(|key| !fields.contains_key(*key))
                    .map(|key| format!("{path}.{key}: is required")),
            );
            for (key, field) in fields {
                match schema["properties"].get(key).or(schema.get("additionalProperties")) {
                    Some(schema) => check(schema, field, &format!("{path}.{key:.63}"), faults),
                    None => faults.push(format!("{path}.{key:.63}: unknown field")),
                }
            }
        }
        _ => {}
    }
}
