//! An object from a list or a watch, which may be unreadable without failing the list that it came in.
//!
//! kube's `DeserializeGuard` does that too, but builds each object three times, managed fields
//! included. That was a third of the controller's time.

use std::borrow::Cow;

use kube::Resource;
use kube::core::ObjectMeta;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// It has no managed fields.
#[derive(Clone, Debug)]
pub struct Guarded<K>(pub Result<K, Box<Unreadable>>);

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub error: String,
    pub metadata: ObjectMeta,
    /// The object as JSON, for what can still be read of it.
    pub text: String,
}

#[derive(Deserialize)]
struct Only<M> {
    metadata: M,
}

#[derive(Deserialize)]
struct Managed<'a> {
    #[serde(borrow, rename = "managedFields")]
    fields: Option<&'a RawValue>,
}

fn without_managed_fields(object: &str) -> serde_json::Result<Cow<'_, str>> {
    let Some(fields) = serde_json::from_str::<Only<Managed>>(object)?.metadata.fields else {
        return Ok(object.into());
    };
    let start = fields.get().as_ptr().addr() - object.as_ptr().addr();
    Ok([&object[..start], "null", &object[start + fields.get().len()..]].concat().into())
}

fn read<K: DeserializeOwned>(object: &RawValue) -> serde_json::Result<Guarded<K>> {
    let text = without_managed_fields(object.get())?;
    Ok(Guarded(match serde_json::from_str(&text) {
        Ok(object) => Ok(object),
        Err(error) => {
            let Only { metadata } = serde_json::from_str(&text)?;
            Err(Box::new(Unreadable { error: error.to_string(), metadata, text: text.into() }))
        }
    }))
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(&Box::<RawValue>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Guarded<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(none: &()) -> Cow<'_, str> {
        K::kind(none)
    }

    fn group(none: &()) -> Cow<'_, str> {
        K::group(none)
    }

    fn version(none: &()) -> Cow<'_, str> {
        K::version(none)
    }

    fn plural(none: &()) -> Cow<'_, str> {
        K::plural(none)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|unreadable| &unreadable.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|unreadable| &mut unreadable.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::core::{ObjectList, WatchEvent};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unreadable_object_keeps_its_name_and_spoils_no_other() {
        let list = json!({"items": [
            {"metadata": {"name": "bad"}, "data": 7},
            {"metadata": {"name": "good"}, "data": {"a": "b"}},
        ]});
        let list: ObjectList<Guarded<ConfigMap>> = serde_json::from_str(&list.to_string()).unwrap();
        let read = list.iter().map(|it| (it.meta().name.as_deref(), it.0.is_ok()));
        assert_eq!(Vec::from_iter(read), [(Some("bad"), false), (Some("good"), true)]);
    }

    #[test]
    fn managed_fields_are_all_that_is_left_out() {
        let mut object = json!({"data": {"managedFields": "é"}, "metadata": {"name": "it"}});
        let expected: ConfigMap = serde_json::from_value(object.clone()).unwrap();
        object["metadata"]["managedFields"] = json!([{"manager": "ü", "fieldsV1": {"f:data": {}}}]);
        let event = format!(r#"{{"type": "ADDED", "object": {object}}}"#);
        let event: WatchEvent<Guarded<ConfigMap>> = serde_json::from_str(&event).unwrap();
        assert!(matches!(event, WatchEvent::Added(Guarded(Ok(read))) if read == expected));
    }
}
