//! YAML and JSON, read as kubectl reads them, and JSON that Kubernetes and Helm can read as YAML.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// The most of a file, or of Helm's output, that is read.
pub const MOST_BYTES: usize = 16 << 20;

/// What JSON holds as it is, and YAML 1.1 refuses or takes for a line break.
static NOT_IN_YAML: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]").expect("a valid pattern"));
/// The line breaks that only YAML 1.1 has. Two of them stay in the text, without the blanks around them.
static OLD_BREAK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)\x85|(^[ \t]+)?[ \t]*([\u2028\u2029])[ \t]*").expect("a valid pattern")
});

/// Files that were joined keep their byte order marks. kubectl splits the documents first, and so takes those.
static LATER_MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(---[ \t]*\r?\n)\ufeff").expect("a valid pattern"));

/// The same JSON, written so that it means the same as YAML. The body of a server-side apply is read
/// as that, and so is a file of Helm's values.
pub fn escape(json: &[u8]) -> Cow<'_, [u8]> {
    NOT_IN_YAML.replace_all(json, |found: &Captures| {
        String::from_iter(
            String::from_utf8_lossy(&found[0]).chars().map(|it| format!("\\u{:04x}", u32::from(it))),
        )
    })
}

/// Every object in the text. Empty documents are left out, and a List gives its items.
pub fn objects(text: &[u8]) -> Result<Vec<Value>, serde_saphyr::Error> {
    let documents = json_documents(text).map_or_else(|| yaml_documents(text), Ok)?;
    let flatten = |mut document: Value| {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => std::mem::take(items),
            _ => vec![document],
        }
    };
    Ok(documents.into_iter().flat_map(flatten).filter(|document| !document.is_null()).collect())
}

fn json_documents(text: &[u8]) -> Option<Vec<Value>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let documents = serde_json::Deserializer::from_slice(text).into_iter();
    documents.map(|document| document.ok().filter(Value::is_object)).collect()
}

fn yaml_documents(text: &[u8]) -> Result<Vec<Value>, serde_saphyr::Error> {
    let text = LATER_MARK.replace_all(text, b"$1");
    let text = OLD_BREAK.replace_all(&text, |found: &Captures| match found.get(2) {
        Some(kept) => [found.get(1).map_or(&[][..], |indent| indent.as_bytes()), kept.as_bytes()].concat(),
        None => b"\n".to_vec(),
    });
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        // Charts often give a label twice.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The lines around an error may hold a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! { max_documents: 10_000, max_nodes: 2_000_000, max_events: 4_000_000, max_depth: 120 },
    };
    serde_saphyr::from_slice_multiple_with_options(&text, options)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_save_a_file_reads_alike() {
        for text in [
            "kind: A\nmode: 0644\n---\nkind: B\n",
            "\u{feff}kind: A\r\nmode: 0644\r\n---\r\nkind: B",
            "---\n# nothing\n---\nkind: A\nmode: 1\nmode: 0o644\n---\n---\nkind: B\n...\n",
            "{\"kind\": \"A\", \"mode\": 420}\n{\"kind\": \"B\"}",
            "kind: List\nitems: [{kind: A, mode: 420}, {kind: B}]",
            "{\n\t\"kind\": \"List\",\n\t\"items\": [{\"kind\": \"A\", \"mode\": 420}, {\"kind\": \"B\"}]\n}",
        ] {
            assert_eq!(
                objects(text.as_bytes()).unwrap(),
                [json!({"kind": "A", "mode": 420}), json!({"kind": "B"})],
                "{text}"
            );
        }
    }

    #[test]
    fn the_line_breaks_of_yaml_1_1_are_read_as_kubectl_reads_them() {
        for (text, expected) in [
            ("a: 'x\u{2028}  y'", "x\u{2028}y"),
            ("a: \"x \u{2029} y\"", "x\u{2029}y"),
            ("a: \"x\u{85}y\"", "x y"),
            ("a: |\n  x\u{2028}  y\n  \u{2028}  z\n", "x\u{2028}y\n\u{2028}z\n"),
            ("{\"a\": \"x\u{85}\u{2028} y\"}", "x\u{85}\u{2028} y"),
        ] {
            assert_eq!(objects(text.as_bytes()).unwrap(), [json!({"a": expected})], "{text:?}");
        }
    }

    #[test]
    fn any_text_is_the_same_in_json_and_escaped_as_yaml() {
        let every_letter = Vec::from_iter('\0'..=char::MAX);
        let awkward =
            Vec::from_iter(" \t\n\r\\\"'#:u\0\u{7f}\u{85}\u{92}\u{2028}\u{2029}\u{feff}\u{ffff}😀".chars());
        let mixed = (0..2000).map(|seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            String::from_iter((0..random.u8(..12)).filter_map(|_| random.choice(&awkward)))
        });
        for text in every_letter.chunks(1 << 16).map(String::from_iter).chain(mixed) {
            let object = json!({"text": text, String::from_iter(text.chars().take(12)): "key"});
            let json = object.to_string();
            let escaped = escape(json.as_bytes());
            // YAML 1.1's printable characters, less its line breaks.
            let is_safe = |it| matches!(it, ' '..='~' | '\u{a0}'..='\u{2027}' | '\u{202a}'..='\u{fffd}' | '\u{10000}'..);
            assert!(str::from_utf8(&escaped).unwrap().chars().all(is_safe), "{text:.20?}");
            for form in [json.as_bytes(), &escaped, &[b"---\n", &*escaped].concat()] {
                assert!(objects(form).unwrap() == [object.clone()], "{text:.20?}");
            }
        }
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_text() {
        let error = objects(b"a: 1\nb: [hunter2\n").unwrap_err().to_string();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
        assert!(objects("[".repeat(100_000).as_bytes()).is_err());
    }
}
