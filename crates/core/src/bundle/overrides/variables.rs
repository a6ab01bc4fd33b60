//! Fills in `${cluster...}` in the strings of an override.
//!
//! It works on parsed JSON, one string at a time, and never reads a value again. So no value can add a field or a variable.

use serde_json::{Map, Value};

use crate::model::ClusterInfo;

/// What variables may add to one cluster's overrides.
const MOST_BYTES: usize = 4 << 20;

/// A mistake, and the path to the string that has it.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub path: String,
    pub why: String,
    /// The override is sound, and the Cluster lacks a value for it.
    pub is_of_cluster: bool,
}

pub struct Variables<'a> {
    cluster: &'a ClusterInfo,
    added: usize,
}

impl<'a> Variables<'a> {
    pub fn of(cluster: &'a ClusterInfo) -> Self {
        Self { cluster, added: 0 }
    }

    /// Fills in every string and every key.
    pub fn fill(&mut self, value: &mut Value) -> Result<(), Mistake> {
        let within = |step: String| move |it: Mistake| Mistake { path: step + &it.path, ..it };
        match value {
            Value::String(text) => *text = self.text(text, str::to_owned)?,
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.fill(item).map_err(within(format!("[{index}]")))?;
                }
            }
            Value::Object(fields) => {
                let mut filled = Map::new();
                for (key, mut field) in std::mem::take(fields) {
                    let step = || within(format!(".{key:.63}"));
                    self.fill(&mut field).map_err(step())?;
                    if filled.insert(self.text(&key, str::to_owned).map_err(step())?, field).is_some() {
                        return Err(step()(mistake("with its variables filled in, this key is there twice")));
                    }
                }
                *fields = filled;
            }
            _ => {}
        }
        Ok(())
    }

    /// In a JSON pointer a value is one step, even if it has a slash.
    pub fn pointer(&mut self, pointer: &str) -> Result<String, Mistake> {
        self.text(pointer, |value| value.replace('~', "~0").replace('/', "~1"))
    }

    fn text(&mut self, mut rest: &str, escape: fn(&str) -> String) -> Result<String, Mistake> {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                filled.extend([before, "${"]);
                rest = after;
                continue;
            }
            let unclosed = || mistake("it has a ${ with no }: write $${ for the characters themselves");
            let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
            let value = escape(self.value(name)?);
            self.added += value.len();
            if self.added > MOST_BYTES {
                return Err(mistake(format!("the variables add up to more than {} MiB", MOST_BYTES >> 20)));
            }
            filled.extend([before, &value]);
            rest = after;
        }
        Ok(filled + rest)
    }

    fn value(&self, name: &str) -> Result<&'a str, Mistake> {
        let ClusterInfo { name: cluster, labels, spec, .. } = self.cluster;
        let (value, field) = match name {
            "cluster.name" => return Ok(cluster),
            "cluster.region" => (spec.region.as_ref(), "spec.region".into()),
            _ if let Some(key) = name.strip_prefix("cluster.labels.") => {
                (labels.get(key), format!("label {key:.320}"))
            }
            _ if let Some(key) = name.strip_prefix("cluster.vars.") => {
                (spec.vars.get(key), format!("spec.vars.{key:.253}"))
            }
            // The name is not repeated, since the string may be a password.
            _ => {
                return Err(mistake(
                    "it has an unknown variable: use ${cluster.name}, ${cluster.region}, ${cluster.labels.KEY} \
                     or ${cluster.vars.KEY}, or write $${ for the characters themselves",
                ));
            }
        };
        let missing = || Mistake { is_of_cluster: true, ..mistake(format!("the Cluster has no {field}")) };
        value.map(String::as_str).ok_or_else(missing)
    }
}

fn mistake(why: impl Into<String>) -> Mistake {
    Mistake { path: String::new(), why: why.into(), is_of_cluster: false }
}
