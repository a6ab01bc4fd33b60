//! YAML and JSON, read as kubectl reads them.

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// The most of a file, or of Helm's output, that is read.
pub const MOST_BYTES: usize = 16 << 20;

/// Every object in the text. Empty documents are left out, and a List gives its items.
pub fn objects(text: &[u8]) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        // Charts often give a label twice.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The lines around an error may hold a Secret.
        with_snippet: false,
        budget: serde_saphyr::budget! { max_documents: 10_000, max_nodes: 2_000_000, max_events: 4_000_000, max_depth: 120 },
    };
    let documents: Vec<Value> = serde_saphyr::from_slice_multiple_with_options(text, options)?;
    let flatten = |mut document: Value| {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => std::mem::take(items),
            _ => vec![document],
        }
    };
    Ok(documents.into_iter().flat_map(flatten).filter(|document| !document.is_null()).collect())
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
    fn an_error_gives_the_line_and_not_its_text() {
        let error = objects(b"a: 1\nb: [hunter2\n").unwrap_err().to_string();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
        assert!(objects("[".repeat(100_000).as_bytes()).is_err());
    }
}
