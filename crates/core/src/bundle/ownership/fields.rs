//! Sets of fields, in the form that `managedFields` has them, beside the objects that they describe.

use serde_json::{Value, json};

/// Others keep their entries in these, even when the source has none left.
const SHARED_MAPS: [&str; 5] = ["f:metadata", "f:labels", "f:annotations", "f:data", "f:binaryData"];

pub fn fields_at(path: &[&str]) -> Value {
    path.iter().rev().fold(json!({}), |inner, field| json!({format!("f:{field}"): inner}))
}

/// Takes out of `fields` those that `source` has and `next` lacks, each with all that is below it.
/// With no `next`, it takes only the very fields that `source` has.
pub fn split_off(fields: &mut Value, source: &Value, next: Option<&Value>) -> Value {
    let mut taken = json!({});
    let Some(fields) = fields.as_object_mut() else { return taken };
    fields.retain(|name, inner| {
        let had = if name == "." { next.is_none().then_some(source) } else { child(source, name) };
        // Baton's own marks are written and removed one by one.
        let Some(had) =
            had.filter(|it| !it.is_null() || next.is_some()).filter(|_| !name.contains("baton.dev/"))
        else {
            return true;
        };
        let is_shared = SHARED_MAPS.contains(&name.as_str()) && had.is_object();
        let is_whole = match next {
            Some(next) => child(next, name).is_none_or(Value::is_null) && !is_shared,
            None => *inner == json!({}),
        };
        let part = match is_whole {
            true => std::mem::replace(inner, json!({})),
            false => split_off(inner, had, next.map(|next| child(next, name).unwrap_or(&Value::Null))),
        };
        if !is_whole && part == json!({}) {
            return true;
        }
        taken[name] = part;
        *inner != json!({})
    });
    taken
}

/// Clears or removes each map of which every entry is in `own` alone, and is not in `next`.
pub fn empty_maps(live: &mut Value, next: &Value, own: &Value, others: &Value) {
    fn has_values(fields: &Value) -> bool {
        let inner = fields.as_object();
        inner.is_some_and(|inner| {
            inner.is_empty() || inner.iter().any(|(name, it)| name != "." && has_values(it))
        })
    }
    for (name, own) in own.as_object().into_iter().flatten() {
        let Some(place) = place_of(live, name) else { continue };
        let (next, others) = (child(next, name), &others[name]);
        let goes = |key: &String| {
            let field = format!("f:{key}");
            next.is_none_or(|next| next.get(key).is_none())
                && own[&field].is_object()
                && !has_values(&others[&field])
        };
        let inner = match place {
            Place::Field(field) => &mut live[field],
            Place::Item(index) => &mut live[index],
        };
        match inner.as_object_mut().filter(|map| !map.is_empty() && map.keys().all(goes)) {
            None => empty_maps(inner, next.unwrap_or(&Value::Null), own, others),
            Some(map) if next.is_some() => map.clear(),
            Some(_) => {
                if let (Some(fields), Place::Field(field)) = (live.as_object_mut(), place) {
                    fields.remove(field);
                }
            }
        }
    }
}

/// What a name in `managedFields` stands for.
#[derive(Clone, Copy)]
enum Place<'a> {
    Field(&'a str),
    Item(usize),
}

fn place_of<'a>(value: &Value, name: &'a str) -> Option<Place<'a>> {
    let (form, rest) = name.split_once(':')?;
    if form == "f" {
        return value.get(rest).map(|_| Place::Field(rest));
    }
    let key: Value = serde_json::from_str(rest).ok()?;
    let index = value.as_array()?.iter().position(|item| match key.as_object().filter(|_| form == "k") {
        // A manifest may leave a part of the key, such as `protocol`, to its default.
        Some(parts) => {
            parts.iter().all(|(field, part)| item[field] == *part || item[field].is_null())
                && parts.iter().any(|(field, part)| item[field] == *part)
        }
        None => *item == key,
    });
    index.map(Place::Item)
}

fn child<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    Some(match place_of(value, name)? {
        Place::Field(field) => &value[field],
        Place::Item(index) => &value[index],
    })
}
