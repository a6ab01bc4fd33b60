//! What `spec.overrides` come to in each cluster.
//!
//! Clusters whose overrides are equal, once their variables are filled in, are one variant. A Release without
//! overrides has one variant, for all its clusters.

mod bundle_set;
mod faults;
mod last_applied;
mod patch;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_api::{Chart, ConfigEntry, Override, Patch, ReleaseSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::bundle_set::{BundleSet, VariantIndex};
pub use self::last_applied::restore_nulls;
pub use self::patch::merge_values;
use self::variables::{Mistake, Variables};
use super::decode::{decode, is_plain};
use super::{BundleError, Invalid, ParsedRelease, nesting};
use crate::model::{ClusterInfo, ObjectId, digest};

/// The fields of a Release that say what it installs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContentSpec {
    pub manifests: Vec<Value>,
    pub chart: Option<Chart>,
    pub values: Option<Value>,
    pub config: Vec<ConfigEntry>,
    pub overrides: Vec<Override>,
}

impl From<ReleaseSpec> for ContentSpec {
    fn from(ReleaseSpec { manifests, chart, values, config, overrides, .. }: ReleaseSpec) -> Self {
        Self { manifests, chart, values, config, overrides }
    }
}

/// The overrides that select one cluster, each with its index, and with its variables filled in.
#[derive(Clone, Debug, Default)]
pub struct Selected(Vec<(usize, Override)>);

#[derive(Clone, Debug)]
pub struct Variant {
    pub spec: Arc<ContentSpec>,
    /// By name.
    pub clusters: Vec<String>,
    /// See [`Selected::digest`].
    pub digest: String,
    selected: Selected,
}

impl Selected {
    pub fn of(overrides: &[Override], cluster: &ClusterInfo) -> Result<Self, BundleError> {
        let (mut variables, mut selected) = (Variables::of(cluster), Vec::new());
        for (index, entry) in overrides.iter().enumerate() {
            let mistaken = |Mistake { path, why, is_of_cluster }| {
                let why = format!("in cluster {}, overrides[{index}]{path}: {why}", cluster.name);
                BundleError::InvalidConfig(if is_of_cluster {
                    Invalid::Variable(why)
                } else {
                    Invalid::Override(why)
                })
            };
            let selector = Override { clusters: entry.clusters.clone(), ..Override::default() };
            let selector = fill(&mut variables, &selector).map_err(mistaken)?.clusters;
            if selector.is_none_or(|it| it.matches(&cluster.labels)) {
                let entry = Override { clusters: None, ..entry.clone() };
                selected.push((index, fill(&mut variables, &entry).map_err(mistaken)?));
            }
        }
        Ok(Self(selected))
    }

    /// It is the same for two clusters that get the same changes, whichever entries those are from.
    pub fn digest(&self) -> String {
        let changes = Vec::from_iter(self.0.iter().map(|(_, entry)| entry));
        digest(json!(changes).to_string())[..16].to_owned()
    }
}

fn fill(variables: &mut Variables, entry: &Override) -> Result<Override, Mistake> {
    let mut filled = json!(entry);
    let whole = |why: String| Mistake { path: String::new(), why, is_of_cluster: false };
    nesting::check(&filled, "it").map_err(|why| whole(why.to_string()))?;
    variables.fill(&mut filled)?;
    let mut filled = Override::deserialize(filled).map_err(|_| whole("it cannot be read".into()))?;
    let operations = entry.patches.iter().flat_map(|it| it.json.iter().flatten());
    for (written, own) in
        operations.zip(filled.patches.iter_mut().flat_map(|it| it.json.iter_mut().flatten()))
    {
        for field in ["path", "from"] {
            if let Some(pointer) = written[field].as_str() {
                own[field] = variables.pointer(pointer)?.into();
            }
        }
    }
    Ok(filled)
}

impl ContentSpec {
    /// In the order of their first clusters. Without overrides there is one, even for no cluster.
    pub fn variants<'a>(
        self: &Arc<Self>,
        clusters: impl IntoIterator<Item = &'a ClusterInfo>,
    ) -> Result<Vec<Variant>, BundleError> {
        let variant = |selected: Selected| Variant {
            spec: self.clone(),
            clusters: Vec::new(),
            digest: selected.digest(),
            selected,
        };
        let mut variants = Vec::from_iter(self.overrides.is_empty().then(|| variant(Selected::default())));
        for cluster in clusters {
            let own = variant(Selected::of(&self.overrides, cluster)?);
            let at = variants.iter().position(|it| it.digest == own.digest).unwrap_or_else(|| {
                variants.push(own);
                variants.len() - 1
            });
            variants[at].clusters.push(cluster.name.clone());
        }
        Ok(variants)
    }

    /// A note on the entries that select none of these clusters, since a selector may be mistyped.
    pub fn unused_overrides<'a>(
        &self,
        clusters: impl IntoIterator<Item = &'a ClusterInfo>,
    ) -> Option<String> {
        let selected = clusters.into_iter().flat_map(|it| Selected::of(&self.overrides, it));
        let used = BTreeSet::from_iter(selected.flat_map(|it| it.0).map(|(index, _)| index));
        let unused = (0..self.overrides.len()).filter(|index| !used.contains(index));
        let unused = Vec::from_iter(unused.take(10).map(|index| format!("overrides[{index}]"))).join(", ");
        (!unused.is_empty()).then(|| format!("None of the clusters that it began with gets {unused}."))
    }
}

impl Variant {
    pub fn has_overrides(&self) -> bool {
        !self.spec.overrides.is_empty()
    }

    /// The indexes of the overrides that its first cluster gets.
    pub fn entries(&self) -> impl Iterator<Item = usize> {
        self.selected.0.iter().map(|(index, _)| *index)
    }

    fn cluster(&self) -> &str {
        self.clusters.first().map_or("", String::as_str)
    }

    /// Whether a variable has been filled in, in some part of one of its overrides.
    fn is_filled<T: PartialEq>(&self, index: usize, part: impl Fn(&Override) -> T) -> bool {
        self.selected
            .0
            .iter()
            .any(|(own, entry)| *own == index && part(entry) != part(&self.spec.overrides[index]))
    }

    /// A mistake is final, unless it may be in a variable. Otherwise a cordon or a drain could start the Release.
    fn invalid(&self, has_variables: bool, path: &str, why: &str) -> BundleError {
        let why = format!("in cluster {}, {path}{why}", self.cluster());
        BundleError::InvalidConfig(if has_variables {
            Invalid::Variable(why)
        } else {
            Invalid::Override(why)
        })
    }

    /// For the chart.
    pub fn values(&self) -> Option<Value> {
        let mut values = self.spec.values.clone();
        for more in self.selected.0.iter().flat_map(|(_, entry)| &entry.values) {
            patch::merge_values(values.get_or_insert_default(), more);
        }
        values
    }

    /// Each object that the hub is to give under another's name, and the index and the entry that say so.
    pub fn config(&self) -> BTreeMap<ObjectId, (String, &str)> {
        let entries = self.selected.0.iter().flat_map(|(index, entry)| {
            entry.config.iter().enumerate().map(move |(at, it)| {
                let id = ObjectId::core(&format!("{:?}", it.kind), &it.name);
                (id, (format!("overrides[{index}].config[{at}]"), it.from.as_str()))
            })
        });
        entries.collect()
    }

    /// Applies the patches to the Release's manifests, or to what its chart rendered.
    pub fn patch(&self, namespace: &str, written: &[Value]) -> Result<Vec<Value>, BundleError> {
        let mut manifests = written.to_vec();
        // By the index of an object: the patches that have changed it, and whether any has a variable.
        let mut patched = BTreeMap::<_, (Vec<_>, bool)>::new();
        for (index, entry) in &self.selected.0 {
            for (at, patch) in entry.patches.iter().enumerate() {
                let path = format!("overrides[{index}].patches[{at}]");
                let has_variables = self.is_filled(*index, |it| it.patches.get(at).cloned());
                for target in
                    apply(patch, &mut manifests).map_err(|why| self.invalid(has_variables, &path, &why))?
                {
                    let own = patched.entry(target).or_default();
                    own.0.push(path.clone());
                    own.1 |= has_variables;
                }
            }
        }
        // Only now, since one patch may complete what another began.
        for (target, (paths, has_variables)) in patched {
            let latest = format!("after {}", paths[paths.len().saturating_sub(3)..].join(" and "));
            let invalid = |why: String| self.invalid(has_variables, &latest, &format!(": {why}"));
            decode(namespace, vec![(target, manifests[target].clone())])
                .map_err(|why| invalid(why.to_string()))?;
            faults::first_new(&written[target], &manifests[target])
                .map_or(Ok(()), |why| Err(invalid(why)))?;
        }
        Ok(manifests)
    }

    /// Reads what [`Self::patch`] gave.
    pub fn parse(
        &self,
        namespace: &str,
        application: &str,
        patched: &[Value],
    ) -> Result<ParsedRelease, BundleError> {
        let mut parsed = ParsedRelease::read(namespace, application, patched, &self.spec.config)
            .map_err(|why| self.blame(why.into()))?;
        parsed.has_overrides = self.has_overrides();
        for (id, (path, from)) in self.config() {
            let has_variables = self.entries().any(|index| self.is_filled(index, |it| it.config.clone()));
            let mistake = |why: String| self.invalid(has_variables, &path, &why);
            if from.is_empty() || !is_plain(from) {
                return Err(mistake(".from: Kubernetes allows no such name".into()));
            } else if !parsed.take_from(&id, from) {
                return Err(mistake(format!(
                    ".name: the Release has no {:.300}, and no pod refers to one",
                    id.to_string()
                )));
            }
        }
        Ok(parsed)
    }

    /// Says which cluster an error is about, and which overrides that gets.
    pub fn blame(&self, error: BundleError) -> BundleError {
        let entries = Vec::from_iter(self.entries().take(10).map(|index| format!("overrides[{index}]")));
        let with = if entries.is_empty() {
            "with no override".into()
        } else {
            format!("with {}", entries.join(", "))
        };
        match error {
            _ if !self.has_overrides() => error,
            BundleError::InvalidConfig(Invalid::Override(_) | Invalid::Variable(_) | Invalid::Config(_)) => {
                error
            }
            BundleError::Invalid(why) => {
                let changes = |it: &Override| Override { clusters: None, ..it.clone() };
                self.invalid(
                    self.entries().any(|index| self.is_filled(index, changes)),
                    &with,
                    &format!(": {why}"),
                )
            }
            BundleError::InvalidConfig(why) => {
                let text = format!("in cluster {}, {with}: {why}", self.cluster());
                BundleError::InvalidConfig(if matches!(why, Invalid::Chart(_)) {
                    Invalid::Chart(text)
                } else {
                    Invalid::Config(text)
                })
            }
            BundleError::MissingConfig(all) => BundleError::MissingConfig(
                all.into_iter()
                    .map(|what| format!("{what} (for cluster {}, {with})", self.cluster()))
                    .collect(),
            ),
            other => other,
        }
    }
}

/// Gives the indexes of the objects that it changed.
fn apply(patch: &Patch, manifests: &mut [Value]) -> Result<Vec<usize>, String> {
    let Patch { target, merge, json } = patch;
    let mut targets = Vec::new();
    for (index, manifest) in manifests.iter_mut().enumerate() {
        let is_named = target.name.as_ref().is_none_or(|name| manifest["metadata"]["name"] == *name);
        if manifest["kind"] != target.kind || !is_named {
            continue;
        }
        let object = ObjectId::of(manifest).map_or(target.kind.clone(), |id| id.to_string());
        let failed = |field: &'static str| move |why: String| format!(".{field}{why} ({object})");
        match (merge, json) {
            (Some(merge), _) => patch::merge(manifest, merge).map_err(failed("merge"))?,
            (None, json) => {
                patch::apply(manifest, json.as_deref().unwrap_or_default()).map_err(failed("json"))?
            }
        }
        targets.push(index);
    }
    let name = target.name.as_ref().map(|name| format!(" {name:.253}")).unwrap_or_default();
    if targets.is_empty() {
        Err(format!(".target: there is no {:.63}{name}", target.kind))
    } else {
        Ok(targets)
    }
}
