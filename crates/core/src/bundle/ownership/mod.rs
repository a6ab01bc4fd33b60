//! Makes an apply remove what was taken out of its source.
//!
//! An apply removes only the fields that the same manager's last apply owns alone. A field is not
//! among those once someone has edited it, if Baton wrote it with a create or a patch, or if the server
//! copied it from another. So such fields are first given to Baton's apply, in `managedFields`.

mod fields;

use baton_api::keys;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use self::fields::{empty_maps, fields_at, split_off};
use super::applicable::applicable;
use super::authorship::{add, is_author};
use crate::model::ObjectId;

const POD_SPECS: [&[&str]; 2] =
    [&["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];
/// The server fills in each from the other.
const ACCOUNT_FIELDS: [&str; 2] = ["serviceAccount", "serviceAccountName"];

/// What a write replaces.
#[derive(Clone, Copy)]
pub enum Replaces<'a> {
    /// The manifest that was written last, or null if that is not known.
    Manifest(&'a Value),
    /// Every key, whoever wrote it. This is for a copy of the hub's config.
    AllData,
}

fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// A Secret as the server stores it. An apply of `stringData` owns none of the keys that it makes.
pub fn without_string_data(mut object: Value) -> Value {
    let text = is_secret(&object).then(|| object.as_object_mut()?.remove("stringData")).flatten();
    for (key, text) in text.iter().filter_map(Value::as_object).flatten() {
        object["data"][key] = json!(ByteString(text.as_str().unwrap_or_default().into()));
    }
    object
}

/// A null, or an empty value in a Secret, is a place for a program's value, and is not the source's to remove.
fn given_in(source: &Value) -> Value {
    let mut given = without_string_data(applicable(source));
    if let Some(data) = given.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_secret(source)) {
        data.retain(|_, value| value.as_str().is_some_and(|it| !it.is_empty()));
    }
    given
}

/// The values that others have put where `next`, a Secret, has empty ones.
pub fn filled_in(live: &Value, next: &Value, replaces: Replaces) -> Vec<(String, Value)> {
    let Replaces::Manifest(last) = replaces else { return Vec::new() };
    let (owners, last) = (Owners::of(live), given_in(last));
    let data = next["data"].as_object().filter(|_| is_secret(next)).into_iter().flatten();
    let empty = data.filter(|(key, value)| *value == "" && last["data"][key].is_null()).map(|(key, _)| key);
    let filled = empty.filter(|key| live["data"][key].is_string() && owners.others_have(key));
    filled.map(|key| (key.clone(), live["data"][key].clone())).collect()
}

/// The `managedFields` with which an apply of `next` leaves nothing behind. `None` if it does so already.
pub fn reclaimed(live: &Value, next: &Value, replaces: Replaces) -> Option<Value> {
    let mut owners = Owners::of(live);
    let before = owners.clone();
    let last = match replaces {
        Replaces::Manifest(last) => given_in(last),
        Replaces::AllData => json!({"data": live["data"], "binaryData": live["binaryData"]}),
    };
    owners.take(|entry| if is_batons(entry) { live } else { &last }, Some(next));

    // What `stringData` has made has no owner.
    let is_exact = matches!(replaces, Replaces::AllData);
    for map in ["data", "binaryData"].into_iter().filter(|_| is_exact || is_secret(live)) {
        for (key, _) in live[map].as_object().into_iter().flatten() {
            if next[map][key].is_null() && (!last[map][key].is_null() || !before.others_have(key)) {
                add(&mut owners.applied, &fields_at(&[map, key]));
            }
        }
    }
    for path in POD_SPECS {
        let spec = path.iter().fold(next, |value, field| &value[field]);
        let owned = path.iter().fold(&owners.applied, |fields, field| &fields[format!("f:{field}")]);
        if ACCOUNT_FIELDS.iter().all(|it| spec[it].is_null())
            && ACCOUNT_FIELDS.iter().any(|it| owned[format!("f:{it}")].is_object())
        {
            ACCOUNT_FIELDS
                .iter()
                .for_each(|it| add(&mut owners.applied, &fields_at(&[path, &[it]].concat())));
        }
    }
    (owners != before).then(|| owners.into_entries(live))
}

/// The `managedFields` of an adopted object, in which all that its last manifest had is Baton's,
/// whichever person or tool has edited it since.
pub fn with_source_taken_over(live: &Value, recorded_by_helm: &[Value]) -> Value {
    let applied = live["metadata"]["annotations"][baton_api::keys::LAST_APPLIED].as_str();
    let applied: Option<Value> = applied.and_then(|text| serde_json::from_str(text).ok());
    let mut owners = Owners::of(live);
    for source in recorded_by_helm.iter().chain(&applied).filter(|it| ObjectId::of(it) == ObjectId::of(live))
    {
        let mut source = given_in(source);
        // Baton applies no other metadata, so owning it would remove it.
        source["metadata"] =
            json!({"labels": source["metadata"]["labels"], "annotations": source["metadata"]["annotations"]});
        owners.take(|entry| if is_author(entry) { &source } else { &Value::Null }, None);
    }
    owners.into_entries(live)
}

/// `live` without the entries of each map that an apply of `next` would leave empty. `None` if there is no such map.
pub fn emptied(live: &Value, next: &Value) -> Option<Value> {
    let (owners, mut others, mut emptied) = (Owners::of(live), json!({}), live.clone());
    owners.entries.iter().for_each(|entry| add(&mut others, &entry["fieldsV1"]));
    empty_maps(&mut emptied, next, &owners.applied, &others);
    (emptied != *live).then_some(emptied)
}

#[derive(Clone, PartialEq)]
struct Owners {
    /// The fields of Baton's last apply.
    applied: Value,
    /// The version that their names are from.
    version: Option<Value>,
    /// Every other entry.
    entries: Vec<Value>,
}

fn is_batons(entry: &Value) -> bool {
    entry["manager"] == keys::FIELD_MANAGER
}

impl Owners {
    fn of(live: &Value) -> Self {
        let mut entries = live["metadata"]["managedFields"].as_array().cloned().unwrap_or_default();
        let own = entries.iter().position(|it| is_batons(it) && it["operation"] == "Apply");
        let own = own.map(|index| entries.remove(index));
        let applied = own.as_ref().map_or(json!({}), |own| own["fieldsV1"].clone());
        Self { applied, version: own.map(|own| own["apiVersion"].clone()), entries }
    }

    /// Whether someone else has written this key of a Secret.
    fn others_have(&self, key: &str) -> bool {
        let mut others =
            self.entries.iter().filter(|entry| !is_batons(entry)).map(|entry| &entry["fieldsV1"]);
        others.any(|fields| {
            ["f:data", "f:stringData"].iter().any(|map| fields[map][format!("f:{key}")].is_object())
        })
    }

    /// What an autoscaler or a controller has written through a subresource stays theirs.
    fn take<'a>(&mut self, source_for: impl Fn(&Value) -> &'a Value, next: Option<&Value>) {
        for entry in self.entries.iter_mut().filter(|entry| entry["subresource"].is_null()) {
            let source = source_for(entry);
            add(&mut self.applied, &split_off(&mut entry["fieldsV1"], source, next));
        }
    }

    fn into_entries(self, live: &Value) -> Value {
        let own = json!({
            "manager": keys::FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": self.version.as_ref().unwrap_or(&live["apiVersion"]),
            "fieldsType": "FieldsV1",
            "fieldsV1": self.applied,
        });
        self.entries.into_iter().filter(|entry| entry["fieldsV1"] != json!({})).chain([own]).collect()
    }
}

#[cfg(test)]
mod tests;
