//! The three ways in which an override changes JSON. An error starts with the path, and quotes no value.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::bundle::nesting;

/// Twice what the API server stores. Each `copy` can double an object.
const MOST_BYTES: usize = 3 << 20;

/// As Helm joins two values files. A null stays, so that it removes the chart's default.
pub fn merge_values(values: &mut Value, more: &Value) {
    match (values, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(key, it)| merge_values(fields.entry(key).or_insert(Value::Null), it))
        }
        (values, more) => values.clone_from(more),
    }
}

/// A JSON merge patch, but for lists whose items all have a name. A new item goes at the end.
pub fn merge(target: &mut Value, patch: &Value) -> Result<(), String> {
    match (target, patch) {
        (target, Value::Object(changes)) => {
            let mut fields = if let Value::Object(fields) = target.take() { fields } else { Map::new() };
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    let field = fields.entry(key).or_insert(Value::Null);
                    merge(field, change).map_err(|why| format!(".{key:.63}{why}"))?;
                }
            }
            *target = fields.into();
        }
        (Value::Array(items), Value::Array(changes)) if are_named(items) && are_named(changes) => {
            for (index, change) in changes.iter().enumerate() {
                let is_namesake = |it: &Value| it["name"] == change["name"];
                let namesakes = |all: &[Value]| all.iter().filter(|it| is_namesake(it)).count();
                if namesakes(items) > 1 || namesakes(changes) > 1 {
                    return Err(format!("[{index}]: two items have this name, so use a json patch"));
                }
                let at = items.iter().position(is_namesake).unwrap_or_else(|| {
                    items.push(Value::Null);
                    items.len() - 1
                });
                merge(&mut items[at], change).map_err(|why| format!("[{index}]{why}"))?;
            }
        }
        (target, patch) => target.clone_from(patch),
    }
    Ok(())
}

fn are_named(items: &[Value]) -> bool {
    !items.is_empty() && items.iter().all(|it| it["name"].is_string())
}

/// RFC 6902.
pub fn apply(target: &mut Value, operations: &[Value]) -> Result<(), String> {
    for (index, operation) in operations.iter().enumerate() {
        let operation = PatchOperation::deserialize(operation).map_err(|_| {
            format!(
                "[{index}]: it needs an op of add, remove, replace, move, copy or test, a path that starts with /, \
                 and the value or from that the op takes"
            )
        })?;
        let failed = |why: String| format!("[{index}]: at {:.253}, {why}", operation.path().as_str());
        json_patch::patch(target, std::slice::from_ref(&operation)).map_err(|error| {
            failed(match error.kind {
                json_patch::PatchErrorKind::InvalidPointer => "the object has no such path".into(),
                other => other.to_string(),
            })
        })?;
        nesting::check(target, "the object").map_err(|why| failed(why.to_string()))?;
        if matches!(operation, PatchOperation::Copy(_)) && target.to_string().len() > MOST_BYTES {
            return Err(failed(format!("the object grows past {} MiB", MOST_BYTES >> 20)));
        }
    }
    Ok(())
}
