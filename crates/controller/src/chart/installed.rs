//! The Secrets that `lookup` finds in an upgrade: those of an install, with the values that are installed.

use std::collections::{BTreeMap, BTreeSet};

use baton_core::bundle::{Bundle, Content};
use baton_core::model::ObjectId;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

type Data = BTreeMap<String, ByteString>;

/// By Secret and key. Adopted clusters can each have a value of their own.
#[derive(Clone, Default, PartialEq)]
pub struct Installed(BTreeMap<String, BTreeMap<String, BTreeSet<Vec<u8>>>>);

impl Installed {
    /// Only what the bundles' own manifests have, and nothing from the hub.
    pub fn of<'a>(bundles: impl IntoIterator<Item = &'a Bundle>) -> Self {
        Self::read(bundles.into_iter().flat_map(|it| it.own_secrets().filter_map(|id| it.original(&id))))
    }

    fn read(manifests: impl IntoIterator<Item = Value>) -> Self {
        let mut all = Self::default();
        for (name, data) in manifests.into_iter().filter_map(|it| secret(&it)) {
            for (key, value) in data.into_iter().filter(|(_, value)| !value.0.is_empty()) {
                all.0.entry(name.clone()).or_default().entry(key).or_default().insert(value.0);
            }
        }
        all
    }

    /// For a [`super::Redactor`].
    pub(super) fn texts(&self) -> Value {
        let values = self.0.values().flat_map(BTreeMap::values).flatten();
        let forms = |it: &Vec<u8>| [json!(String::from_utf8_lossy(it)), json!(ByteString(it.clone()))];
        values.flat_map(forms).collect()
    }

    /// The Secrets for each of two renders, given two of an install. They lack the keys that the install
    /// takes from `values`, which replace the installed ones, and those that it makes up, which are put
    /// back afterwards. Where clusters differ the two do too, so that a chart that uses the value is refused.
    pub(super) fn kept_from(&self, installs: &[Vec<Value>; 2], values: Option<&Value>) -> [Vec<Value>; 2] {
        let [one, other] = installs.each_ref().map(|it| BTreeMap::from_iter(it.iter().filter_map(secret)));
        let is_kept = |name: &str, key: &str| {
            let [one, other] = [&one, &other].map(|secrets| secrets.get(name)?.get(key));
            one == other && !one.zip(values).is_some_and(|(value, values)| is_given(value, values))
        };
        [BTreeSet::first, BTreeSet::last].map(|pick| {
            let secrets = self.0.iter().map(|(name, data)| {
                let kept = data.iter().filter(|(key, _)| is_kept(name, key));
                let kept = kept.filter_map(|(key, all)| Some((key.clone(), ByteString(pick(all)?.clone()))));
                manifest(name, kept.collect())
            });
            secrets.collect()
        })
    }
}

pub(super) fn manifest(name: &str, data: Data) -> Value {
    Content::Secret { r#type: "Opaque".into(), data }.manifest(json!({"name": name}))
}

pub(super) fn secret(manifest: &Value) -> Option<(String, Data)> {
    let id = ObjectId::of(manifest)?;
    match Content::read(&id, manifest)? {
        Content::Secret { data, .. } => Some((id.name, data)),
        Content::ConfigMap { .. } => None,
    }
}

/// Writes the keys of `secrets` over those of their namesakes. The others are added at the end.
pub(super) fn overlaid(mut objects: Vec<Value>, secrets: &[Value]) -> Vec<Value> {
    for (name, data) in secrets.iter().filter_map(secret) {
        match objects.iter_mut().find_map(|it| Some((secret(it).filter(|it| it.0 == name)?.1, it))) {
            Some((mut own, object)) => {
                own.extend(data);
                (object["data"], object["stringData"]) = (json!(own), json!({}));
            }
            None => objects.push(manifest(&name, data)),
        }
    }
    objects
}

/// A chart may take a value as text or in base64.
fn is_given(value: &ByteString, values: &Value) -> bool {
    match values {
        Value::Array(items) => items.iter().any(|it| is_given(value, it)),
        Value::Object(fields) => fields.values().any(|it| is_given(value, it)),
        Value::String(text) => !text.is_empty() && (text.as_bytes() == value.0 || json!(value) == *values),
        Value::Number(number) => number.to_string().as_bytes() == value.0,
        Value::Bool(_) | Value::Null => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn db(text: &str) -> Value {
        manifest("db", [("key".into(), ByteString(text.into()))].into())
    }

    #[test]
    fn lookup_finds_the_installed_value_unless_another_is_given_or_made_up() {
        let values = json!({"db": {"password": "given", "encoded": "Y29kZWQ=", "pins": [1234], "none": ""}});
        for (installs, installed, expected) in [
            (["changeme"; 2], &["old"][..], ["old"; 2]),
            ([""; 2], &["old"], ["old"; 2]),
            (["changeme"; 2], &[], ["changeme"; 2]),
            (["changeme"; 2], &[""], ["changeme"; 2]),
            (["changeme"; 2], &["eu", "us", "eu"], ["eu", "us"]),
            (["given"; 2], &["old"], ["given"; 2]),
            (["coded"; 2], &["old"], ["coded"; 2]),
            (["1234"; 2], &["old"], ["1234"; 2]),
            (["aaa", "bbb"], &["old"], ["aaa", "bbb"]),
        ] {
            let installs = installs.map(|it| vec![db(it)]);
            let kept = Installed::read(installed.iter().map(|it| db(it))).kept_from(&installs, Some(&values));
            let found = [0, 1].map(|at| secret(&overlaid(installs[at].clone(), &kept[at])[0]));
            assert_eq!(found, expected.map(|it| secret(&db(it))), "{installs:?} on {installed:?}");
        }
    }
}
