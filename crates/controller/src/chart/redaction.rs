//! Takes a chart's values, which may be passwords, out of what is said about it.

use std::cmp::Reverse;
use std::sync::LazyLock;

use k8s_openapi::ByteString;
use regex::Regex;
use serde_json::{Value, json};

use super::Credentials;

const HIDDEN: &str = "<value>";
/// A shorter value is taken out only in quotes, or little of the message would be left.
const SHORTEST_BARE: usize = 4;
const LONGEST_MESSAGE: usize = 1000;

/// Go's YAML decoder quotes the start of a value like this.
static EXCERPT: LazyLock<Regex> = LazyLock::new(|| Regex::new("`[^`]*`").expect("a valid pattern"));

/// Each form that a value can take in a message, the longest first.
pub struct Redactor(Vec<String>);

impl Redactor {
    pub fn about(values: Option<&Value>) -> Self {
        let (mut forms, mut pending) = (Vec::new(), Vec::from_iter(values));
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values()),
                Value::String(text) => forms.extend(forms_of(text)),
                Value::Number(number) => forms.extend(forms_of(&number.to_string())),
                Value::Bool(_) | Value::Null => {}
            }
        }
        forms.sort_by_key(|form| Reverse(form.len()));
        Self(forms)
    }

    pub(super) fn about_credentials(credentials: Option<&Credentials>) -> Self {
        Self::about(
            credentials.map(|it| json!([it.password, format!("{}:{}", it.username, it.password)])).as_ref(),
        )
    }

    /// Leaves in what the message may say in any case.
    pub(super) fn except(mut self, public: &[&str]) -> Self {
        self.0.retain(|form| !public.contains(&form.as_str()));
        self
    }

    /// The message on one line, of bounded length.
    pub fn scrub(&self, message: &str) -> String {
        // A mark that no value can hold, so that one replacement is not made inside another.
        let marked = self.0.iter().fold(message.to_owned(), |message, form| message.replace(form, "\0"));
        let words = Vec::from_iter(marked.split_whitespace()).join(" ");
        EXCERPT.replace_all(&words, "\0").replace('\0', HIDDEN).chars().take(LONGEST_MESSAGE).collect()
    }
}

fn forms_of(text: &str) -> Vec<String> {
    let unquoted = |value: Value| value.to_string().trim_matches('"').to_owned();
    let encoded = [unquoted(json!(text)), unquoted(json!(ByteString(text.into())))];
    let bare = text
        .lines()
        .map(|line| line.trim().to_owned())
        .chain(encoded)
        .filter(|form| form.len() >= SHORTEST_BARE);
    bare.chain([format!("'{text}'"), format!("{text:?}")].into_iter().filter(|_| !text.is_empty())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_a_value_is_left_in_a_message() {
        let values = json!({"db": {"password": "hun\"ter2", "pins": [123456, "abc"]}, "key": "first line\nsecond line", "n": 1});
        for (message, expected) in [
            ("at a.yaml:1: hun\"ter2 is too short", "at a.yaml:1: <value> is too short"),
            (r#"invalid value "hun\"ter2""#, "invalid value <value>"),
            ("got aHVuInRlcjI= and 123456", "got <value> and <value>"),
            ("'abc' does not match abcd", "<value> does not match abcd"),
            ("near\n  second line", "near <value>"),
            ("cannot unmarshal !!str `hun\"ter...` into int", "cannot unmarshal !!str <value> into int"),
        ] {
            assert_eq!(Redactor::about(Some(&values)).scrub(message), expected);
        }
    }
}
