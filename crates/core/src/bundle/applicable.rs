//! What a create accepts and a server-side apply refuses: how to leave it out, and how to put it back.
//!
//! That is a list that repeats a key, a null in a custom kind, and a key too long for YAML.

use serde_json::Value;

/// The lists that an apply merges by a key, and that validation lets repeat one.
const KEYED: [(&str, &str); 5] = [
    ("env", "name"),
    ("hostAliases", "ip"),
    ("imagePullSecrets", "name"),
    ("ports", "containerPort"),
    ("secrets", "name"),
];
/// YAML allows 1,024 characters, with the quotes and escapes.
const LONGEST_KEY: usize = 1022;

/// The object without what an apply refuses. Of items with one key, the first stays.
pub fn applicable(object: &Value) -> Value {
    applicable_as("", object)
}

fn applicable_as(field: &str, value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, inner)| !is_refused(key, inner));
            kept.map(|(key, inner)| (key.clone(), applicable_as(key, inner))).collect()
        }
        Value::Array(items) => kept_items(field, items).map(|item| applicable_as("", item)).collect(),
        other => other.clone(),
    }
}

fn is_refused(key: &str, value: &Value) -> bool {
    let width = |letter: char| if matches!(letter, ' '..='~') && !"\"\\".contains(letter) { 1 } else { 6 };
    value.is_null() || key.chars().map(width).sum::<usize>() > LONGEST_KEY
}

fn kept_items<'a>(list: &str, items: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let mut seen = std::collections::BTreeSet::new();
    items.iter().filter(move |item| !item.is_null() && key_of(list, item).is_none_or(|key| seen.insert(key)))
}

fn key_of(list: &str, item: &Value) -> Option<String> {
    let (_, field) = KEYED.iter().find(|(name, _)| *name == list && item.is_object())?;
    match list {
        "ports" => {
            let protocol = item["protocol"].as_str().filter(|it| !it.is_empty()).unwrap_or("TCP");
            Some(format!("{}/{protocol}", item[field].as_u64()?))
        }
        _ => Some(item[field].as_str().unwrap_or_default().into()),
    }
}

/// `merged` is what an apply of [`applicable`] made of `wanted`. What others have added to it stays.
pub fn restore(merged: &mut Value, wanted: &Value) {
    restore_as("", merged, wanted);
}

fn restore_as(field: &str, merged: &mut Value, wanted: &Value) {
    match (merged, wanted) {
        (Value::Object(merged), Value::Object(fields)) => {
            for (key, inner) in fields {
                match merged.get_mut(key) {
                    // A null asks for no value, so a default or someone else's stays.
                    Some(_) if inner.is_null() => {}
                    Some(own) if !is_refused(key, inner) => restore_as(key, own, inner),
                    None if !is_refused(key, inner) && applicable_as(key, inner) == *inner => {}
                    _ => _ = merged.insert(key.clone(), inner.clone()),
                }
            }
        }
        (Value::Array(merged), Value::Array(items)) if kept_items(field, items).count() < items.len() => {
            let is_others = |item: &Value| {
                let key = key_of(field, item);
                key.is_some() && items.iter().all(|own| key_of(field, own) != key)
            };
            // Another order would restart the pods.
            let (before, after) = merged.split_at(merged.iter().take_while(|it| is_others(it)).count());
            *merged =
                before.iter().chain(items).chain(after.iter().filter(|it| is_others(it))).cloned().collect();
        }
        (Value::Array(merged), Value::Array(items)) => {
            let is_aligned = merged.len() == items.len();
            for (index, item) in items.iter().enumerate() {
                let is_same = |it: &Value| item["name"].is_string() && it["name"] == item["name"];
                if let Some(at) = is_aligned.then_some(index).or_else(|| merged.iter().position(is_same)) {
                    restore_as("", &mut merged[at], item);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_apply_refuses_is_left_out() {
        let port = |protocol: &str| json!({"containerPort": 53, "protocol": protocol});
        for (given, expected) in [
            (
                json!({"env": [{"name": "A", "value": "a"}, {"name": "A"}]}),
                json!({"env": [{"name": "A", "value": "a"}]}),
            ),
            (
                json!({"ports": [port("TCP"), port("UDP"), {"containerPort": 53}]}),
                json!({"ports": [port("TCP"), port("UDP")]}),
            ),
            (
                json!({"ports": [{"port": 1}, {"port": 2}], "args": ["a", "a"]}),
                json!({"ports": [{"port": 1}, {"port": 2}], "args": ["a", "a"]}),
            ),
            (json!({"imagePullSecrets": [{}, {"name": ""}]}), json!({"imagePullSecrets": [{}]})),
            (json!({"a": null, "b": [null, {"c": null}]}), json!({"b": [{}]})),
            (json!({"k".repeat(1022): 1, "k".repeat(1023): 2}), json!({"k".repeat(1022): 1})),
        ] {
            assert_eq!(applicable(&given), expected);
        }
    }

    #[test]
    fn what_others_added_stays_in_its_place() {
        let pod = |containers: &[Value]| json!({"containers": containers});
        let main = |names: &[&str]| json!({"name": "main", "env": Vec::from_iter(names.iter().map(|it| json!({"name": it})))});
        let sidecar = json!({"name": "sidecar", "env": [{"name": "A"}]});
        let mut merged = pod(&[sidecar.clone(), main(&["FIRST", "A", "B", "LAST"])]);
        restore(&mut merged, &pod(&[main(&["A", "B", "A"])]));
        assert_eq!(merged, pod(&[sidecar, main(&["FIRST", "A", "B", "A", "LAST"])]));

        let mut merged = json!({"caBundle": "theirs"});
        restore(&mut merged, &json!({"caBundle": null, "other": null}));
        assert_eq!(merged, json!({"caBundle": "theirs", "other": null}));
    }

    fn random_value(random: &mut fastrand::Rng, levels: usize) -> Value {
        const FIELDS: [&str; 6] = ["env", "ports", "name", "containerPort", "containers", "hostAliases"];
        match random.u8(..7) {
            0 | 1 if levels > 0 => (0..random.u8(..4)).map(|_| random_value(random, levels - 1)).collect(),
            2..=4 if levels > 0 => (0..random.u8(..4))
                .map(|_| (FIELDS[random.usize(..6)], random_value(random, levels - 1)))
                .collect(),
            _ => [Value::Null, json!("a"), json!("b"), json!(1)][random.usize(..4)].clone(),
        }
    }

    #[test]
    fn any_object_is_restored_whole() {
        let mut reduced = 0;
        for seed in 0..5000 {
            let wanted = json!({"spec": random_value(&mut fastrand::Rng::with_seed(seed), 5)});
            let mut merged = applicable(&wanted);
            reduced += usize::from(merged != wanted);
            restore(&mut merged, &wanted);
            assert_eq!(merged, wanted, "seed {seed}");
        }
        assert!(reduced > 1000, "{reduced}");
    }
}
