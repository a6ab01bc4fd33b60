//! What a change does to an Application and its Secrets, as a unified diff with no Secret's value.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Template;
use baton_core::bundle::cleaned;
use baton_core::model::ObjectId;
use serde::Serialize;
use serde_json::{Value, json};

use super::change::Change;
use crate::hub::diff::hunks;

/// The template's own fields count as one object.
const SETTINGS: &str = "template";

#[derive(Serialize)]
pub struct Difference {
    pub object: String,
    pub change: Verb,
    /// Unified, without a header. A Secret has a line for each key.
    pub diff: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Added,
    Changed,
    Removed,
}

pub fn differences(change: &Change) -> Vec<Difference> {
    let [before, after] =
        [change.template_before(), Some(&change.template)].map(|it| it.map(objects_of).unwrap_or_default());
    let is_moved =
        |name: &str| change.template.config.iter().any(|it| name == format!("{:?} {}", it.kind, it.name));
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let objects =
        names.into_iter().filter(|it| before.get(*it) != after.get(*it) && !is_moved(it)).map(|name| {
            let (old, new) = (before.get(name), after.get(name));
            let change =
                if old.is_none() { Verb::Added } else { new.map_or(Verb::Removed, |_| Verb::Changed) };
            Difference { object: name.clone(), change, diff: hunks(old, new) }
        });
    let secrets = change.secrets.iter().map(|(secret, it)| Difference {
        object: secret.id.to_string(),
        change: if it.patch.is_none() { Verb::Added } else { Verb::Changed },
        diff: it.lines.iter().map(|line| format!("{line}\n")).collect(),
    });
    objects.chain(secrets).collect()
}

fn objects_of(template: &Template) -> BTreeMap<String, Value> {
    let manifests = template.manifests.iter().filter_map(|manifest| {
        let id = ObjectId::of(manifest)?;
        let mut manifest = cleaned(&id, manifest.clone());
        // A template that was applied by hand may hold values.
        for field in ["data", "stringData"].into_iter().filter(|_| id.is_secret()) {
            let values = manifest.get_mut(field).and_then(Value::as_object_mut);
            values.into_iter().flatten().for_each(|(_, value)| *value = "<hidden>".into());
        }
        Some((id.to_string(), manifest))
    });
    let settings = json!(Template { manifests: Vec::new(), ..template.clone() });
    manifests.chain([(SETTINGS.into(), settings)]).collect()
}

/// A line for the objects that are added, for those that are changed, and for those that are removed.
pub fn summary(change: &Change) -> Vec<String> {
    let all = differences(change);
    let line = |(verb, word)| {
        let own = all.iter().filter(|it| it.change == verb && it.object != SETTINGS);
        let names = baton_core::plan::rollout::list(own.map(|it| &it.object), ", ");
        (!names.is_empty()).then(|| format!("{word}: {names}."))
    };
    let (old, new) = (json!(change.template_before()), json!(change.template));
    let fields =
        BTreeSet::from_iter([&old, &new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()));
    let fields =
        Vec::from_iter(fields.into_iter().filter(|it| *it != "manifests" && old[it] != new[it]).cloned());
    let settings = (change.before.is_some() && !fields.is_empty())
        .then(|| format!("Changed in the template: {}.", fields.join(", ")));
    [(Verb::Added, "Added"), (Verb::Changed, "Changed"), (Verb::Removed, "Removed")]
        .into_iter()
        .filter_map(line)
        .chain(settings)
        .collect()
}
