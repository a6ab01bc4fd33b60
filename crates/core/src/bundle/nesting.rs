//! How deeply maps and lists may be nested, and how to read JSON that goes deeper.
//!
//! The API server stores 10,000 levels, and serde_json fails a whole reply at 128.

use serde_json::Value;

use crate::model;

/// For a manifest, a chart's values or a check's Job, which is itself the first level.
const MOST_LEVELS: usize = 100;
const MOST_DECODED: usize = 127;
/// A list, its `items`, an item and its `spec`.
const MOST_ENCLOSING: usize = 4;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0} is nested too deeply: the limit is {MOST_LEVELS} levels")]
pub struct TooDeep(String);

pub fn check(value: &Value, what: impl ToString) -> Result<(), TooDeep> {
    if fits(value, MOST_LEVELS) { Ok(()) } else { Err(TooDeep(what.to_string())) }
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|it| fits(it, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|it| fits(it, levels - 1)),
        _ => true,
    }
}

/// Every object in the YAML. Where that is too deep to read, the error has the limit.
pub fn yaml_objects(text: &[u8]) -> Result<Vec<Value>, String> {
    use serde_saphyr::budget::BudgetBreach::Depth;
    model::yaml::objects(text).map_err(|error| match error {
        serde_saphyr::Error::Budget { breach: Depth { .. }, location } => {
            TooDeep(format!("line {}", location.line())).to_string()
        }
        other => other.to_string(),
    })
}

/// A digest of a part of a spec, as JSON. It is the same whether a list or a watch brought the object,
/// though a list leaves fewer levels of one that had to be truncated.
pub fn digest(json: &str) -> String {
    let truncated = Truncator::at(MOST_DECODED - MOST_ENCLOSING).truncate(json.as_bytes());
    model::digest(truncated.as_deref().unwrap_or(json.as_bytes()))
}

/// Empties the maps and lists at one level of a stream of JSON. What is left of them is still too deep for
/// [`check`], so it is never installed.
pub struct Truncator {
    deepest: usize,
    level: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Truncator {
    /// Empties only the last level that can be decoded.
    pub fn for_decoding() -> Self {
        Self::at(MOST_DECODED)
    }

    fn at(deepest: usize) -> Self {
        Self { deepest, level: 0, in_string: false, is_escaped: false }
    }

    /// Takes the next chunk, which may end anywhere. `None` leaves it as it is.
    pub fn truncate(&mut self, chunk: &[u8]) -> Option<Vec<u8>> {
        let mut kept: Option<Vec<u8>> = None;
        for (at, &byte) in chunk.iter().enumerate() {
            let before = self.level;
            match (self.in_string, byte) {
                _ if self.is_escaped => self.is_escaped = false,
                (_, b'"') => self.in_string = !self.in_string,
                (true, b'\\') => self.is_escaped = true,
                (false, b'{' | b'[') => self.level += 1,
                (false, b'}' | b']') => self.level = self.level.saturating_sub(1),
                _ => {}
            }
            if before >= self.deepest && self.level >= self.deepest {
                kept.get_or_insert_with(|| chunk[..at].to_vec());
            } else if let Some(kept) = &mut kept {
                kept.push(byte);
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn nested(levels: usize) -> Value {
        (0..levels).fold(
            json!("]"),
            |inner, level| if level % 2 == 0 { json!([inner]) } else { json!({"a": inner}) },
        )
    }

    fn decoded(value: &Value) -> Value {
        let text = value.to_string().into_bytes();
        serde_json::from_slice(&Truncator::for_decoding().truncate(&text).unwrap_or(text)).unwrap()
    }

    #[test]
    fn the_limit_is_exact_and_is_stated() {
        assert_eq!(check(&nested(100), "it"), Ok(()));
        let error = check(&nested(101), "it").unwrap_err().to_string();
        assert_eq!(error, "it is nested too deeply: the limit is 100 levels");
        let error = yaml_objects(nested(200).to_string().as_bytes()).unwrap_err();
        assert_eq!(error, "line 1 is nested too deeply: the limit is 100 levels");
    }

    #[test]
    fn what_is_truncated_can_be_decoded_and_stays_too_deep() {
        assert_eq!(decoded(&nested(MOST_DECODED - 1)), nested(MOST_DECODED - 1));
        let list = decoded(&json!({"items": [{"spec": nested(200)}, {"spec": 1}]}));
        assert!(check(&list["items"][0]["spec"], "it").is_err());
        assert_eq!(list["items"][1], json!({"spec": 1}));
    }

    #[test]
    fn a_digest_does_not_depend_on_what_enclosed_the_object() {
        let object = json!({"spec": {"template": nested(200)}});
        let of = |object: &Value| digest(&object["spec"]["template"].to_string());
        assert_eq!(of(&decoded(&json!({"items": [object]}))["items"][0]), of(&decoded(&object)));
        assert_eq!(digest(&nested(120).to_string()), model::digest(nested(120).to_string()));
    }

    fn random_value(random: &mut fastrand::Rng, levels: usize) -> Value {
        let text = |random: &mut fastrand::Rng| {
            String::from_iter(
                (0..random.u8(..4)).filter_map(|_| random.choice(r#"[]{}"\é"#.chars().collect::<Vec<_>>())),
            )
        };
        match random.u8(..3) {
            0 if levels > 0 => (0..random.u8(..4)).map(|_| random_value(random, levels - 1)).collect(),
            1 if levels > 0 => {
                (0..random.u8(..4)).map(|_| (text(random), random_value(random, levels - 1))).collect()
            }
            _ => text(random).into(),
        }
    }

    fn emptied_at(value: &Value, level: usize) -> Value {
        match value {
            Value::Array(items) => {
                items.iter().filter(|_| level > 1).map(|it| emptied_at(it, level - 1)).collect()
            }
            Value::Object(fields) => fields
                .iter()
                .filter(|_| level > 1)
                .map(|(key, it)| (key.clone(), emptied_at(it, level - 1)))
                .collect(),
            other => other.clone(),
        }
    }

    #[test]
    fn neither_strings_nor_the_ends_of_chunks_change_what_is_truncated() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (value, level) = (random_value(&mut random, 6), random.usize(1..5));
            let (text, mut truncator) = (value.to_string(), Truncator::at(level));
            let chunks = text.as_bytes().chunks(random.usize(1..9));
            let kept = Vec::from_iter(chunks.flat_map(|it| truncator.truncate(it).unwrap_or(it.to_vec())));
            assert_eq!(
                serde_json::from_slice::<Value>(&kept).unwrap(),
                emptied_at(&value, level),
                "seed {seed}"
            );
        }
    }
}
