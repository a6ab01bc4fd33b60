//! What a Release's overrides touch, and in which clusters. Their values are left out.

use baton_api::{Operator, Override, Selector};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct OverrideView {
    /// Without one, it is for every cluster.
    pub selector: Option<String>,
    pub changes: Vec<String>,
}

impl OverrideView {
    pub fn of(entry: &Override) -> Self {
        let values = entry.values.iter().map(|_| "the chart's values".into());
        let patches = entry.patches.iter().map(|it| match &it.target.name {
            Some(name) => format!("{} {name}", it.target.kind),
            None => format!("every {}", it.target.kind),
        });
        let config = entry.config.iter().map(|it| format!("{:?} {}, from {}", it.kind, it.name, it.from));
        let mut changes = Vec::from_iter(values.chain(patches).chain(config));
        changes.dedup();
        Self { selector: entry.clusters.as_ref().and_then(selector_text), changes }
    }
}

/// As `kubectl -l` takes it. `None` if it selects everything.
pub fn selector_text(selector: &Selector) -> Option<String> {
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.match_expressions.iter().map(|it| match it.operator {
        Operator::In => format!("{} in ({})", it.key, it.values.join(",")),
        Operator::NotIn => format!("{} notin ({})", it.key, it.values.join(",")),
        Operator::Exists => it.key.clone(),
        Operator::DoesNotExist => format!("!{}", it.key),
    });
    Some(Vec::from_iter(labels.chain(expressions)).join(",")).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_override_names_its_clusters_and_objects_and_no_value() {
        let expressions = json!([{"key": "a", "operator": "In", "values": ["x", "y"]}, {"key": "b", "operator": "DoesNotExist"}]);
        let entry = json!({
            "clusters": {"matchLabels": {"env": "prod"}, "matchExpressions": expressions},
            "values": {"password": "hidden"},
            "patches": [{"target": {"kind": "Ingress"}, "merge": {"a": "hidden"}}],
            "config": [{"kind": "Secret", "name": "db", "from": "db-eu"}],
        });
        let changes = ["the chart's values", "every Ingress", "Secret db, from db-eu"];
        assert_eq!(
            json!(OverrideView::of(&from_value(entry).unwrap())),
            json!({"selector": "env=prod,a in (x,y),!b", "changes": changes})
        );
    }
}
