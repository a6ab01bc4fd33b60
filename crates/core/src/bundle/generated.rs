//! Values that a chart makes up on every render, such as passwords and certificates.
//!
//! Two renders differ exactly where a value is made up. There, the installed value is put back,
//! word by word, so that the rest of a file can change while the password in it stays.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::ByteString;
use regex::Regex;
use serde_json::{Value, json};

use super::Content;
use crate::model::ObjectId;

/// A PEM block, a bcrypt hash, a word, or one other character. The first two mean nothing in parts.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN .*?-----END [^-]*-----|\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}|[\w+/-]+(?:={1,2}(?m:$))?|.").expect("a valid pattern")
});
/// Each takes some 50 ms, at the cost that Helm hashes with.
const MOST_HASH_TRIES: usize = 50;

#[derive(Debug, PartialEq)]
pub struct Reused {
    pub manifests: Vec<Value>,
    /// Where the made-up values are, as in `Secret db: password`, and whether each is the installed one.
    pub places: BTreeMap<String, bool>,
}

impl Reused {
    /// How each of its notes begins.
    pub const NOTE: &str = "The chart makes these up on each render.";

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let sentences =
            [(true, "keep their installed values"), (false, "are new, and later Releases will keep them")];
        sentences.into_iter().filter_map(|(is_kept, verb)| {
            let places = self
                .places
                .iter()
                .filter(|(_, it)| **it == is_kept)
                .take(20)
                .map(|(place, _)| place.as_str());
            let places = Some(Vec::from_iter(places).join("; ")).filter(|it| !it.is_empty())?;
            Some(format!("{} They {verb}: {places}.", Self::NOTE))
        })
    }
}

/// A string that differs between two renders.
struct Leaf {
    object: usize,
    id: ObjectId,
    /// A list's item goes by its name where it has one, since a later version may move it.
    path: Vec<String>,
    texts: [String; 2],
}

/// `installed` finds an object as it runs now, for the value in one of its places: once, or once for each cluster that has its own.
/// `dropped` are the installed Secrets that the render lacks, any of which it may have renamed.
/// An error names a value that cannot be reused.
pub fn reuse_generated(
    first: &[Value],
    second: &[Value],
    installed: impl Fn(&ObjectId, &str) -> Vec<Value>,
    dropped: &[Value],
) -> Result<Reused, String> {
    let mut manifests: Vec<_> = first.iter().map(readable).collect();
    let others: BTreeMap<_, _> =
        second.iter().filter_map(|it| Some((ObjectId::of(it)?, readable(it)))).collect();
    let mut leaves = Vec::new();
    for (object, manifest) in manifests.iter().enumerate() {
        let Some((id, other)) = ObjectId::of(manifest).and_then(|id| others.get_key_value(&id)) else {
            continue;
        };
        compare(manifest, other, &mut Vec::new(), &mut |path, texts| {
            leaves.push(Leaf { object, id: id.clone(), path: path.to_vec(), texts });
        });
    }

    // One made-up value can stand in several places, of which only some are installed.
    let mut replacements = BTreeMap::new();
    for leaf in &leaves {
        let mut olds = installed(&leaf.id, &leaf.place());
        if olds.is_empty() && leaf.id.is_secret() {
            olds = dropped.to_vec();
        }
        for mut old in olds.iter().map(readable) {
            let Some(Value::String(old)) = find(&mut old, &leaf.path) else { continue };
            let pairs = leaf.pair_with(old).ok_or_else(|| {
                format!("the chart makes up a part of {}, and Baton cannot tell which part of the installed value that is", leaf.place())
            })?;
            for (new, old) in pairs {
                if replacements.insert(new, old.to_owned()).is_some_and(|other| other != old) {
                    return Err(format!(
                        "the chart makes up {}, and different values of it are installed",
                        leaf.place()
                    ));
                }
            }
        }
    }
    forget_given_passwords(&mut replacements);
    let mut places = BTreeMap::new();
    for leaf in &leaves {
        let mut text = String::new();
        let whole = leaf.texts[0].as_str();
        let parts = if replacements.contains_key(whole) { vec![(whole, true)] } else { leaf.parts() };
        for (part, is_made_up) in parts {
            let old = is_made_up
                .then(|| replacements.get(part).cloned().or_else(|| recode(part, &replacements)))
                .flatten();
            if is_made_up && (old.is_some() || !is_hash(part)) {
                *places.entry(leaf.place()).or_insert(true) &= old.is_some();
            }
            text += old.as_deref().unwrap_or(part);
        }
        if let Some(value) = find(&mut manifests[leaf.object], &leaf.path) {
            *value = text.into();
        }
    }
    Ok(Reused { manifests, places })
}

fn is_hash(piece: &str) -> bool {
    piece.starts_with("$2") && piece.len() == 60
}

/// `htpasswd` salts, so its hash differs on each render even of a password from the values, which
/// may just have been changed. Only the hash of a made-up password is reused.
fn forget_given_passwords(replacements: &mut BTreeMap<&str, String>) {
    let (hashes, words): (Vec<&str>, Vec<&str>) = replacements.keys().partition(|piece| is_hash(piece));
    let pairs = hashes.iter().filter(|hash| hash[4..].starts_with("10$"));
    let pairs =
        pairs.flat_map(|hash| words.iter().filter(|word| word.len() <= 72).map(move |word| (*hash, word)));
    let derived: Vec<_> = pairs
        .take(MOST_HASH_TRIES)
        .filter(|(hash, word)| bcrypt::verify(word, hash).unwrap_or(false))
        .collect();
    replacements.retain(|piece, _| !is_hash(piece) || derived.iter().any(|(hash, _)| hash == piece));
}

/// A new place may hold an old value in base64, as a webhook's `caBundle` does.
fn recode(piece: &str, replacements: &BTreeMap<&str, String>) -> Option<String> {
    let text = String::from_utf8(serde_json::from_value::<ByteString>(piece.into()).ok()?.0).ok()?;
    let old: String =
        words(&text).into_iter().map(|word| replacements.get(word).map_or(word, String::as_str)).collect();
    let encoded = json!(ByteString(old.as_bytes().to_vec()));
    encoded.as_str().filter(|_| old != text).map(Into::into)
}

impl Leaf {
    fn place(&self) -> String {
        let is_key = matches!(self.path[0].as_str(), "data" | "stringData");
        format!("{}: {:.253}", self.id, self.path[usize::from(is_key)..].join("."))
    }

    /// The first render's text in pieces, and whether each is made up. Where the two renders have
    /// different shapes, as when a password holds punctuation, the pieces are lines, or else the whole.
    fn parts(&self) -> Vec<(&str, bool)> {
        let [one, other] = &self.texts;
        let (ours, theirs) = (words(one), words(other));
        let is_aligned = ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|(a, b)| a == b || (is_word(a) && is_word(b)));
        let (ours, theirs) = if is_aligned { (ours, theirs) } else { (lines(one), lines(other)) };
        match ours.len() == theirs.len() {
            true => ours.into_iter().zip(theirs).map(|(ours, theirs)| (ours, ours != theirs)).collect(),
            false => vec![(one, true)],
        }
    }

    /// Each made-up piece, and what stands in its place in `old`.
    fn pair_with<'o>(&self, old: &'o str) -> Option<Vec<(&str, &'o str)>> {
        let parts = self.parts();
        if let [(whole, true)] = parts[..] {
            return Some(vec![(whole, old)]);
        }
        let by_word = parts.iter().all(|(part, is_made_up)| !is_made_up || words(part).len() == 1);
        let olds = if by_word { words(old) } else { lines(old) };
        let is_same_shape = olds.len() == parts.len()
            && parts.iter().zip(&olds).all(|((part, is_made_up), old)| *is_made_up || part == old);
        // As when `a:` before a password has become `b:`.
        let is_reworded = olds.len() == parts.len()
            && parts.iter().any(|(part, is_made_up)| !is_made_up && is_word(part))
            && parts.iter().zip(&olds).all(|((part, _), old)| part == old || (is_word(part) && is_word(old)));
        // Two passwords can have their punctuation in the same order by chance, and a letter in common.
        let may_be_chance = |(part, is_made_up): &(&str, bool)| *is_made_up || part.trim().len() == 1;
        if by_word && !is_same_shape && !is_reworded && parts.iter().all(may_be_chance) {
            return Some(vec![(&self.texts[0], old)]);
        }
        let news: Vec<_> = parts.iter().map(|(part, _)| *part).collect();
        let made_up = (0..parts.len()).filter(|index| parts[*index].1);
        let is_alone = made_up.clone().count() == 1;
        let in_place =
            |at: usize| (is_reworded && is_alone && olds[at].len() == news[at].len()).then_some(at);
        let moved = |at| locate(&parts, at, &olds).or_else(|| in_place(at)).filter(|_| by_word);
        made_up
            .map(|index| match is_same_shape {
                true => Some((news[index], olds[index])),
                false => Some((news[index], olds[moved(index)?])),
            })
            .collect()
    }
}

/// Finds a piece in a changed text by what stands before it: the fewest pieces that occur there once.
fn locate(parts: &[(&str, bool)], index: usize, olds: &[&str]) -> Option<usize> {
    let mut candidates: Vec<_> = (0..olds.len()).filter(|at| is_word(olds[*at])).collect();
    for (distance, (part, is_made_up)) in (1..).zip(parts[..index].iter().rev()) {
        candidates.retain(|at| at.checked_sub(distance).is_some_and(|at| *is_made_up || olds[at] == *part));
        if let [only] = candidates[..]
            && is_word(part)
            && !is_made_up
        {
            // A shorter word after it would be the start of a password that holds punctuation.
            return (olds.get(only + 1).map(|it| it.chars().next())
                == parts.get(index + 1).map(|it| it.0.chars().next()))
            .then_some(only);
        }
    }
    None
}

fn is_word(piece: &str) -> bool {
    is_hash(piece) || piece.starts_with(|letter: char| letter.is_alphanumeric() || "+/_-".contains(letter))
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn words(text: &str) -> Vec<&str> {
    PIECE.find_iter(text).map(|piece| piece.as_str()).collect()
}

/// A Secret with its text under `stringData`, however the chart wrote it.
fn readable(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(Content::Secret { data, .. }) =
        ObjectId::of(&manifest).and_then(|id| Content::read(&id, &manifest))
    {
        (manifest["data"], manifest["stringData"]) = (json!({}), json!({}));
        for (key, bytes) in data {
            match str::from_utf8(&bytes.0) {
                Ok(text) => manifest["stringData"][key] = text.into(),
                Err(_) => manifest["data"][key] = json!(bytes),
            }
        }
    }
    manifest
}

fn step_of(index: usize, item: &Value) -> String {
    item["name"].as_str().map_or_else(|| index.to_string(), Into::into)
}

fn compare(
    one: &Value,
    other: &Value,
    path: &mut Vec<String>,
    found: &mut dyn FnMut(&[String], [String; 2]),
) {
    let children: Vec<_> = match (one, other) {
        (Value::String(one), Value::String(other)) if one != other => {
            return found(path, [one.clone(), other.clone()]);
        }
        // Checksums and other annotations are meant to change.
        (Value::Object(fields), _) => fields
            .iter()
            .filter(|(key, _)| *key != "metadata")
            .map(|(key, it)| (key.clone(), it, &other[key]))
            .collect(),
        (Value::Array(items), _) => {
            items.iter().enumerate().map(|(at, it)| (step_of(at, it), it, &other[at])).collect()
        }
        _ => return,
    };
    for (step, one, other) in children {
        path.push(step);
        compare(one, other, path, found);
        path.pop();
    }
}

fn find<'v>(value: &'v mut Value, path: &[String]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => {
            items.iter_mut().enumerate().find(|(at, it)| step_of(*at, it) == *step).map(|it| it.1)
        }
        other => other.get_mut(step),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(text: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"key": text}})
    }

    fn reused(first: &str, second: &str, installed: &[&str]) -> Result<String, String> {
        let reused = reuse_generated(
            &[secret(first)],
            &[secret(second)],
            |_, _| installed.iter().map(|it| secret(it)).collect(),
            &[],
        )?;
        Ok(reused.manifests[0]["stringData"]["key"].as_str().unwrap().into())
    }

    #[test]
    fn only_what_is_made_up_is_taken_from_the_installed_value() {
        let pem = |body: &str| format!("-----BEGIN KEY-----\n{body}\n-----END KEY-----\n");
        for (first, second, installed, expected) in [
            ("same", "same", "old", "same"),
            ("aaa", "bbb", "old", "old"),
            ("aaa", "bbb", "set by hand!", "set by hand!"),
            ("a#a a", "b%$b", "o&d", "o&d"),
            ("aa@a_a", "b@b_bb", "o@l@d", "o@l@d"),
            ("x@aa", "x@bb", "old", "old"),
            ("b:aaa", "b:bbb", "a:old", "b:old"),
            ("b:aaa", "b:bbb", "admin:old", "b:old"),
            ("bob:aaa", "bob:bbb", "a:old", "bob:old"),
            ("db://u:aaa@new/x", "db://u:bbb@new/x", "db://u:old@was.here/x", "db://u:old@new/x"),
            ("n=2\npw=aaa\nkey=ccc\n", "n=2\npw=bbb\nkey=ddd\n", "key=k\npw=p\n", "n=2\npw=p\nkey=k\n"),
            ("n=1\npw=a#a\n", "n=1\npw=b%$b!\n", "n=1\npw=o&d\n", "n=1\npw=o&d\n"),
            (&pem("MII\na"), &pem("MII\nb\nb="), &pem("old"), &pem("old")),
        ] {
            assert_eq!(reused(first, second, &[installed]).as_deref(), Ok(expected), "{first}");
            assert_eq!(reused(first, second, &[]).as_deref(), Ok(first));
        }
    }

    #[test]
    fn what_cannot_be_carried_is_refused_without_its_value() {
        for (first, second, installed) in [
            ("aaa", "bbb", &["hunter1", "hunter2"][..]),
            ("b:aaa", "b:bbb", &["a:hunter1"]),
            ("password=aaa", "password=bbb", &["secret: hunter1"]),
            ("n=2\npw=aaa\n", "n=2\npw=bbb\n", &["pw=hunter!1\n"]),
            ("n=2\npw=a#a\n", "n=2\npw=b%$b!\n", &["n=1\npw=hunter1\n"]),
        ] {
            let error = reused(first, second, installed).unwrap_err();
            assert!(error.contains("Secret db: key") && !error.contains("hunter"), "{error}");
        }
    }

    #[test]
    fn a_value_that_appears_in_a_new_place_is_the_installed_one_there_too() {
        let render = |password: &str| {
            let env = json!([{"name": "NEW", "value": "x"}, {"name": "URL", "value": format!("db://u:{password}@h")}]);
            [
                secret(password),
                json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"env": env}}),
            ]
        };
        let installed = |id: &ObjectId, _: &str| Vec::from_iter(id.is_secret().then(|| secret("old")));
        let reused = reuse_generated(&render("aaa"), &render("bbb"), installed, &[]).unwrap();
        assert_eq!(reused.manifests[1], render("old")[1]);
        assert_eq!(
            Vec::from_iter(reused.places.into_keys()),
            ["Deployment web: spec.env.URL.value", "Secret db: key"]
        );
    }

    #[test]
    fn a_hash_is_carried_only_with_the_made_up_password_that_it_is_of() {
        let line =
            |made_up: &str, hashed: &str| format!("{made_up} admin:{}", bcrypt::hash(hashed, 10).unwrap());
        let (first, installed) = (line("aaa", "rotated"), line("old", "leaked"));
        assert_eq!(
            reused(&first, &line("bbb", "rotated"), &[&installed]),
            Ok(first.replacen("aaa", "old", 1))
        );
        let installed = line("old", "old");
        assert_eq!(reused(&line("aaa", "aaa"), &line("bbb", "bbb"), &[&installed]), Ok(installed));
    }

    #[test]
    fn a_renamed_secret_and_a_new_encoding_get_the_installed_value_and_the_rest_is_called_new() {
        let render = |password: &str, token: &str| {
            let data = json!({"key": password, "basic": ByteString(format!("app:{password}").into()), "token": token});
            [
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "renamed"}, "stringData": data}),
            ]
        };
        let reused = reuse_generated(
            &render("aaa", "ccc"),
            &render("bbb", "ddd"),
            |_, _| Vec::new(),
            &[secret("older")],
        )
        .unwrap();
        assert_eq!(reused.manifests[0]["stringData"], render("older", "ccc")[0]["stringData"]);
        assert_eq!(Vec::from_iter(reused.places.into_values()), [true, true, false]);
    }

    #[test]
    fn any_password_survives_any_number_of_renders() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let punctuation = random.u8(..3);
            let mut password = || -> String {
                (0..24)
                    .map(|_| match punctuation {
                        2 => random.char(' '..='~'),
                        1 if random.u8(..10) == 0 => '@',
                        _ => random.alphanumeric(),
                    })
                    .collect()
            };
            let (installed, first, second) = (password(), password(), password());
            assert_eq!(reused(&first, &second, &[&installed]), Ok(installed), "seed {seed}");
        }
    }
}
