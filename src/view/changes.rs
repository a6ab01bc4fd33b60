//! What differs between two outlines.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Way;
use baton_core::bundle::Outline;
use serde::Serialize;
use serde_json::Value;

use super::ways::WorkloadWay;

/// What a Release changes in some of its clusters.
pub struct Comparison {
    pub clusters: Vec<String>,
    /// The name of what it is compared with, if there is anything.
    pub against: Option<String>,
    pub workloads: Vec<WorkloadWay>,
    before: Outline,
    after: Outline,
}

/// One object that is added, removed or changed.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change<'a> {
    pub object: &'a str,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    #[serde(skip)]
    pub against: Option<&'a str>,
    /// Empty if it is the same in every cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<&'a str>,
}

impl Comparison {
    pub fn new(
        clusters: Vec<String>,
        against: Option<String>,
        [mut before, mut after]: [Outline; 2],
        is_incremental: bool,
    ) -> Self {
        let specs = after.specs();
        let is_incremental = is_incremental || !specs.iter().any(|it| it.kind.is_deployment());
        let mut workloads = WorkloadWay::foresee(&specs, &before.specs(), is_incremental);
        if against.as_deref() == Some(baton_core::model::ADOPTED) {
            for it in workloads
                .iter_mut()
                .filter(|it| before.unchanged.contains(&format!("{} {}", it.kind, it.name)))
            {
                (it.way, it.why) = (Way::Kept, "it runs as the Release has it".into());
            }
            before.align_adopted(&mut after);
        }
        Self { clusters, against, workloads, before, after }
    }
}

/// By object. A change that several comparisons have in common is there once.
pub fn changes(comparisons: &[Comparison]) -> Vec<Change<'_>> {
    let mut all = BTreeMap::<_, Vec<Change>>::new();
    for Comparison { clusters, against, before, after, .. } in comparisons {
        for (object, before, after) in differing(before, after) {
            let (own, against) = (all.entry(object).or_default(), against.as_deref());
            let clusters = clusters.iter().map(String::as_str);
            match own.iter_mut().find(|it| (it.before, it.after, it.against) == (before, after, against)) {
                Some(same) => same.clusters.extend(clusters),
                None => own.push(Change { object, before, after, against, clusters: clusters.collect() }),
            }
        }
    }
    let everywhere: usize = comparisons.iter().map(|it| it.clusters.len()).sum();
    let mut all = Vec::from_iter(all.into_values().flatten());
    all.iter_mut().filter(|it| it.clusters.len() == everywhere).for_each(|it| it.clusters.clear());
    all
}

pub fn differing<'a>(
    before: &'a Outline,
    after: &'a Outline,
) -> impl Iterator<Item = (&'a str, Option<&'a Value>, Option<&'a Value>)> {
    let ids = BTreeSet::from_iter(before.objects.keys().chain(after.objects.keys()));
    let all = ids.into_iter().map(|id| (id.as_str(), before.objects.get(id), after.objects.get(id)));
    all.filter(|(_, before, after)| before != after)
}

/// The path of each field that differs, with its value in `after`.
pub fn fields<'a>(path: String, before: &Value, after: &'a Value) -> Vec<(String, &'a Value)> {
    match (before, after) {
        _ if before == after => Vec::new(),
        (Value::Object(old), Value::Object(new)) => {
            let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
            keys.into_iter()
                .flat_map(|key| fields(format!("{path}.{key}"), &before[key], &after[key]))
                .collect()
        }
        (Value::Array(old), Value::Array(new)) => (0..old.len().max(new.len()))
            .flat_map(|index| fields(format!("{path}[{index}]"), &before[index], &after[index]))
            .collect(),
        _ => vec![(path, after)],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_is_listed_once_and_names_its_clusters_unless_it_is_for_all() {
        let outline = |all: u32, own: u32| {
            let mut outline = Outline::default();
            outline.objects = [("A all".into(), json!(all)), ("A own".into(), json!(own))].into();
            outline
        };
        let comparisons = [("a", 1), ("b", 2), ("c", 2), ("d", 0)].map(|(cluster, own)| {
            Comparison::new(vec![cluster.into()], None, [outline(0, 0), outline(1, own)], true)
        });
        let expected = json!([
            {"object": "A all", "before": 0, "after": 1},
            {"object": "A own", "before": 0, "after": 1, "clusters": ["a"]},
            {"object": "A own", "before": 0, "after": 2, "clusters": ["b", "c"]},
        ]);
        assert_eq!(json!(changes(&comparisons)), expected);
    }

    #[test]
    fn each_field_that_differs_has_its_path() {
        let (before, after) =
            (json!({"a": {"b": [1, 2], "c": 1}, "d": 1}), json!({"a": {"b": [1, 3, 4]}, "d": 1}));
        assert_eq!(
            json!(fields(String::new(), &before, &after)),
            json!([[".a.b[1]", 3], [".a.b[2]", 4], [".a.c", null]])
        );
    }
}
