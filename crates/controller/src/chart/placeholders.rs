//! Stands in for passwords that a chart only checks for.
//!
//! On an upgrade, Bitnami's charts look their passwords up even in an `existingSecret`, which Baton does not have.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use k8s_openapi::ByteString;
use regex::Regex;
use serde_json::{Value, json};

use super::installed::{manifest, secret};

/// Its length divides by three, so whatever starts with it starts alike in base64 too.
const MARK: &str = "BatonPlaceholder00";

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:execution error at \([^)]*\)|error calling fail):\s*PASSWORDS ERROR:")
        .expect("a valid pattern")
});
static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r#"get secret --namespace \S+ "?([\w.-]+)"? -o jsonpath="\{\.data\.([\w.-]+)\}"#,
        r#"The secret "([\w.-]+)" does not contain the key "([\w.-]+)""#,
    ]
    .map(|it| Regex::new(it).expect("a valid pattern"))
});

/// Each is the name of a Secret, and a key.
#[derive(Default)]
pub struct Placeholders(BTreeSet<(String, String)>);

impl Placeholders {
    /// Says whether Helm's error asks for any that it did not have.
    pub fn learn(&mut self, error: &str) -> bool {
        let (before, text) = (self.0.len(), REFUSAL.find(error).map_or("", |it| &error[it.end()..]));
        let places = PLACES.iter().flat_map(|it| it.captures_iter(text));
        self.0.extend(places.map(|it| (it[1].into(), it[2].into())));
        self.0.len() > before
    }

    /// They differ for each `render`, so that a digest of one counts as made up.
    pub fn secrets(&self, render: usize) -> Vec<Value> {
        let value = ByteString(format!("{MARK}{render}").into());
        self.0.iter().map(|(name, key)| manifest(name, [(key.clone(), value.clone())].into())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_in(&self, object: &Value) -> bool {
        let encoded = json!(ByteString(MARK.into()));
        let has_mark =
            |text: &str| text.contains(MARK) || encoded.as_str().is_some_and(|it| text.contains(it));
        let mut values = secret(object).into_iter().flat_map(|(_, data)| data.into_values());
        !self.is_empty()
            && (has_mark(&object.to_string()) || values.any(|it| has_mark(&String::from_utf8_lossy(&it.0))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_for_a_named_key_of_a_secret_gets_a_placeholder() {
        let advice = r#"export A=$(kubectl get secret --namespace "shop" db -o jsonpath="{.data.root-key}" | base64 -d)"#;
        let lacking = r#"PASSWORDS ERROR: The secret "db" does not contain the key "root-key""#;
        for (file, text, expected) in [
            ("a.yaml", &*format!("\nPASSWORDS ERROR: You must\n  {advice}"), true),
            ("a.yaml", lacking, true),
            ("a.yaml", "PASSWORDS ERROR: give one", false),
            ("db-password.yaml", "migrate first", false),
            ("PASSWORDS ERROR: a.yaml", &format!("save the password first: {advice}"), false),
        ] {
            let (error, mut all) =
                (format!("execution error at (shop/{file}:1:2): {text}"), Placeholders::default());
            assert_eq!((all.learn(&error), all.learn(&error)), (expected, false), "{error}");
            assert_eq!(all.0.contains(&("db".into(), "root-key".into())), expected);
        }
    }

    #[test]
    fn a_placeholder_is_found_in_the_output_as_text_and_in_base64() {
        let all = Placeholders([("db".into(), "key".into())].into());
        let url = |password: &str| {
            manifest("url", [("key".into(), ByteString(format!("a:{password}").into()))].into())
        };
        let env = |value: Value| json!({"spec": {"env": [{"value": value}]}});
        let copies = [url(MARK), env(MARK.into()), env(all.secrets(1)[0]["data"]["key"].clone())];
        assert!(copies.iter().all(|it| all.are_in(it)) && !all.are_in(&url("other")));
    }
}
