//! The annotations in which Baton stores its own state.
//!
//! Each text starts with the name of the object that it is for. `deploy/base/policy.yaml` lets anyone write
//! one that starts with another name, since copying an object brings those along. So the test here must stay
//! the same as the policy's, on the text itself: an escape in the JSON would give one name two spellings.

use baton_api::keys;
use baton_core::model::{annotation, stored};
use kube::api::ObjectMeta;
use serde::Serialize;

/// A label holds 63 characters, of which a dot and a sequence number may take 21.
const LONGEST_NAME_IN_A_LABEL: usize = 42;

/// The text for an annotation on a Release.
pub fn for_release(namespace: &str, name: &str, content: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Named<T> {
        r#for: String,
        #[serde(flatten)]
        content: T,
    }
    stored::write(&Named { r#for: format!("{namespace}/{name}"), content })
}

/// Leaves out what was copied from another Release.
pub fn on_release<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    let name = metadata.name.as_ref()?;
    let text = unless_copied(metadata, key, r#"{"version":1,"for":""#);
    text.filter(|text| key != keys::RECORD || !is_copied_old_record(text, name))
}

/// In a record from an earlier Baton, only the label has the name, and a long name may be cut short there.
fn is_copied_old_record(text: &str, name: &str) -> bool {
    name.len() <= LONGEST_NAME_IN_A_LABEL
        && text.starts_with(r#"{"version":1,"subject":""#)
        && !text.contains(&format!(r#""release":{{"label":"{name}"#))
}

/// Leaves out what was copied from another Application. A stamp starts with that name by itself.
pub fn on_application<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    unless_copied(metadata, key, r#"{"version":1,"subject":""#)
}

fn unless_copied<'a>(metadata: &'a ObjectMeta, key: &str, start: &str) -> Option<&'a str> {
    let own = format!("{}/{}\"", metadata.namespace.as_ref()?, metadata.name.as_ref()?);
    annotation(metadata, key)
        .filter(|text| text.strip_prefix(start).is_none_or(|rest| rest.starts_with(&own)))
}

#[cfg(test)]
mod tests {
    use baton_core::model::{ReleaseRef, fit_label};
    use baton_core::plan::rollout::Record;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_that_starts_with_another_name_is_not_read() {
        let written = |namespace, name| for_release(namespace, name, &json!({"step": 1}));
        for (text, is_read) in [
            (written("shop", "v1"), true),
            (written("shop", "v10"), false),
            (written("shop", "v"), false),
            (written("cart", "v1"), false),
            (written("shop", "v1").replace("v1", r"\u00761"), false),
            // The policy lets no deployer write these.
            (stored::write(&json!({"step": 1})), true),
            ("damaged".into(), true),
        ] {
            let metadata = json!({"namespace": "shop", "name": "v1", "annotations": {"key": text}});
            let metadata = serde_json::from_value(metadata).unwrap();
            assert_eq!(on_release(&metadata, "key").is_some(), is_read, "{text}");
        }
    }

    #[test]
    fn an_old_record_is_read_on_its_own_release_whatever_its_label() {
        let old = |label: String| {
            stored::write(&Record::new("", ReleaseRef { label, sequence: 1, bundle: String::new() }))
        };
        for name in (1..=63).map(|length| "a".repeat(length)) {
            for label in [name.clone(), fit_label(&format!("{name}.{}", i64::MAX))] {
                assert!(!is_copied_old_record(&old(label), &name), "{name}");
            }
        }
        assert!(is_copied_old_record(&old("v1".into()), "v2"));
    }
}
