//! Helm's `--set` and `--set-string`.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

/// Helm's own limits.
const LARGEST_INDEX: usize = 65_536;
const MOST_LEVELS: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Typing {
    /// `true`, `false`, `null` and whole numbers are what they look like.
    Guessed,
    Strings,
}

/// Takes `a.b=1,c[0].d={x,y}`. A backslash makes the next character plain. An error quotes no value.
pub fn set(values: &mut Value, assignments: &str, typing: Typing) -> Result<()> {
    let mut text = assignments.chars().peekable();
    while text.peek().is_some() {
        let place = follow_key(values, &mut text)?;
        *place = match text.next_if_eq(&'{') {
            None => typed(until(&mut text, ",").0, typing),
            Some(_) => list(&mut text, typing)?,
        };
    }
    Ok(())
}

/// Reads up to the `=`, and makes the maps and lists on the way.
fn follow_key<'a>(mut place: &'a mut Value, text: &mut Peekable<Chars>) -> Result<&'a mut Value> {
    for _ in 0..MOST_LEVELS {
        let (key, mut end) = until(text, ".[=,");
        ensure!(!key.is_empty(), "a key is empty: write KEY=VALUE");
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[key];
        for _ in 0..MOST_LEVELS {
            if end != Some('[') {
                break;
            }
            let index = until(text, "]").0.parse().ok().filter(|it| *it <= LARGEST_INDEX);
            let index: usize =
                index.with_context(|| format!("an index is not a number from 0 to {LARGEST_INDEX}"))?;
            let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), Value::Null);
            *place = items.into();
            (place, end) = (&mut place[index], text.next());
        }
        match end {
            Some('=') => return Ok(place),
            Some('.') => {}
            _ => bail!("a key has no value: write KEY=VALUE, and a comma in a value as \\,"),
        }
    }
    bail!("a key has more than {MOST_LEVELS} levels")
}

fn list(text: &mut Peekable<Chars>, typing: Typing) -> Result<Value> {
    let mut items = Vec::new();
    loop {
        let (item, end) = until(text, ",}");
        items.push(typed(item, typing));
        if end.context("a list has no closing }")? == '}' {
            text.next_if_eq(&',');
            return Ok(items.into());
        }
    }
}

/// The text before the first of `ends`, and that one.
fn until(text: &mut Peekable<Chars>, ends: &str) -> (String, Option<char>) {
    let mut read = String::new();
    while let Some(letter) = text.next() {
        match letter {
            '\\' => read.extend(text.next()),
            end if ends.contains(end) => return (read, Some(end)),
            other => read.push(other),
        }
    }
    (read, None)
}

fn typed(text: String, typing: Typing) -> Value {
    match text.to_lowercase().as_str() {
        _ if typing == Typing::Strings => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        // Such as a postcode.
        digits if digits.starts_with('0') && digits != "0" => text.into(),
        digits => digits.parse::<i64>().map_or(text.into(), Value::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_goes_on_top_of_the_values() {
        for (text, expected) in [
            ("a.c=2", json!({"a": {"b": 1, "c": 2}})),
            ("a=null,x=TRUE,y=1.5,z=007,e=", json!({"a": null, "x": true, "y": "1.5", "z": "007", "e": ""})),
            ("a.b.c=x=y", json!({"a": {"b": {"c": "x=y"}}})),
            ("a[1].k=v,a[0]=0", json!({"a": [0, {"k": "v"}]})),
            ("a={x,2},b=c", json!({"a": ["x", 2], "b": "c"})),
            (r"a=x\,y,b\.c=d", json!({"a": "x,y", "b.c": "d"})),
        ] {
            let mut values = json!({"a": {"b": 1}});
            set(&mut values, text, Typing::Guessed).unwrap();
            assert_eq!(values, expected, "{text}");
        }
        let mut values = Value::Null;
        set(&mut values, "tag=12", Typing::Strings).unwrap();
        assert_eq!(values, json!({"tag": "12"}));
    }

    #[test]
    fn a_mistake_is_refused_and_no_text_panics() {
        let deep = "a.".repeat(100) + "a=1";
        for text in
            ["a", "a=1,hunter2", "=1", "a..b=1", "a[x]=1", "a[-1]=1", "a[99999999]=1", "a={hunter2", &deep]
        {
            let error = set(&mut Value::Null, text, Typing::Guessed).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let text = String::from_iter(
                (0..12)
                    .filter_map(|_| random.choice(['a', '1', '.', '=', ',', '[', ']', '{', '}', '\\', 'é'])),
            );
            let mut values = json!({});
            _ = set(&mut values, &text, Typing::Guessed);
            assert!(values.is_object(), "seed {seed}");
        }
    }
}
