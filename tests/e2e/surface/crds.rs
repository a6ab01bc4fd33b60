//! The schemas in `crds/`, which a unit test keeps equal to the program's own.

use std::fs;

use super::{Facts, assert_nothing_is_gone};
use crate::harness::Value;

#[test]
fn no_name_field_default_or_column_is_gone() {
    let mut facts = Facts::new();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/crds")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|it| it == "yaml") {
            let crd: Value = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
            describe_kind(&crd["spec"], &mut facts);
        }
    }
    assert_nothing_is_gone(&[("crds", facts)]);
}

fn describe_kind(spec: &Value, facts: &mut Facts) {
    let (names, kind) = (&spec["names"], text(&spec["names"]["kind"]));
    facts.extend(["group", "scope"].map(|key| format!("{kind} {key} {}", text(&spec[key]))));
    facts.extend(["plural", "singular"].map(|key| format!("{kind} {key} {}", text(&names[key]))));
    for key in ["shortNames", "categories"] {
        facts.extend(items(&names[key]).map(|it| format!("{kind} {key} {}", text(it))));
    }
    for version in items(&spec["versions"]).filter(|it| it["served"] == true) {
        let at = format!("{kind}/{}", text(&version["name"]));
        facts.extend(fields(&version["subresources"]).map(|(name, _)| format!("{at} subresource {name}")));
        facts.extend(
            items(&version["selectableFields"])
                .map(|it| format!("{at} selectable {}", text(&it["jsonPath"]))),
        );
        for column in items(&version["additionalPrinterColumns"]) {
            let [name, kind, path] = ["name", "type", "jsonPath"].map(|key| text(&column[key]));
            let priority = column["priority"].as_u64().unwrap_or_default();
            facts.insert(format!("{at} column {name}: {kind} at {path}, priority {priority}"));
        }
        describe_schema(&format!("{at} "), &version["schema"]["openAPIV3Schema"], facts);
    }
}

fn describe_schema(at: &str, schema: &Value, facts: &mut Facts) {
    for key in ["type", "default", "x-kubernetes-int-or-string", "x-kubernetes-preserve-unknown-fields"] {
        facts.extend(schema.get(key).map(|value| format!("{} {key} {}", at.trim_end(), text(value))));
    }
    facts.extend(items(&schema["enum"]).map(|value| format!("{at} enum {}", text(value))));
    for (name, field) in fields(&schema["properties"]) {
        // Put this way round, a field that becomes required is a fact that is gone.
        if !items(&schema["required"]).any(|it| it == name) {
            facts.insert(format!("{at}.{name} optional"));
        }
        describe_schema(&format!("{at}.{name}"), field, facts);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            describe_schema(&format!("{at}{suffix}"), &schema[key], facts);
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
