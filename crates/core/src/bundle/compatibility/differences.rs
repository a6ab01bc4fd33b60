//! The differences between two versions of an object.

use std::collections::BTreeSet;

use serde_json::Value;

/// A field or a list's item that differs. What is absent is null. The path has no indexes.
pub struct Difference<'a> {
    pub path: &'a [&'a str],
    pub old: &'a Value,
    pub new: &'a Value,
}

impl Difference<'_> {
    pub fn is_addition(&self) -> bool {
        self.old.is_null()
    }
}

/// Shows each difference to `take`, and copies into `old` the additions for which that says so.
pub fn merge(old: &mut Value, new: &Value, take: &mut dyn FnMut(&Difference) -> bool) {
    merge_at(&[], old, new, take);
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn merge_at(path: &[&str], old: &mut Value, new: &Value, take: &mut dyn FnMut(&Difference) -> bool) {
    if old == new || (is_empty(old) && is_empty(new)) {
        return;
    }
    // Labels are judged one by one, though a version has none.
    let is_map = |it: &Value| it.is_object() || (it.is_null() && matches!(path, ["metadata", _]));
    if is_map(old) && is_map(new) {
        let keys = [&*old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys().cloned());
        for key in BTreeSet::from_iter(keys) {
            let mut field = old[&key].clone();
            merge_at(&[path, &[&key]].concat(), &mut field, &new[&key], take);
            if field != old[&key] {
                old[key] = field;
            }
        }
    } else if let (Value::Array(old), Value::Array(new)) = (&mut *old, new) {
        merge_lists(path, old, new, take);
    } else if take(&Difference { path, old, new }) {
        old.clone_from(new);
    }
}

fn merge_lists(
    path: &[&str],
    old: &mut Vec<Value>,
    new: &[Value],
    take: &mut dyn FnMut(&Difference) -> bool,
) {
    let is_same = |one: &Value, other: &Value| match path {
        ["spec", "versions"] => one["name"] == other["name"],
        _ => one == other,
    };
    let (before, mut is_reordered) = (old.clone(), true);
    for item in before.iter().filter(|item| !new.iter().any(|it| is_same(it, item))) {
        is_reordered = false;
        take(&Difference { path, old: item, new: &Value::Null });
    }
    for item in new {
        is_reordered &= before.contains(item);
        match old.iter_mut().find(|it| is_same(it, item)) {
            Some(found) => merge_at(path, found, item, take),
            None if take(&Difference { path, old: &Value::Null, new: item }) => old.push(item.clone()),
            None => {}
        }
    }
    if is_reordered {
        take(&Difference { path, old: &before.into(), new: &new.into() });
    }
}
