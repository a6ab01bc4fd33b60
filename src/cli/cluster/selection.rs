//! The Clusters that a command is about: by name, or by a selector as kubectl writes it.

use anyhow::{Context, Result, ensure};
use baton_api::{Cluster, Selector};
use baton_controller::runtime::{Guarded, deadline, patch_params};
use baton_core::model::ClusterInfo;
use kube::api::{ListParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::hub::HubClient;
use crate::text::did_you_mean;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Selection {
    /// The Clusters' names.
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Select by label, as in env=prod,baton.dev/region=eu.
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = selector)]
    selector: Option<Selector>,
}

impl Selection {
    /// Fails unless each name is there, so that a command with a mistyped one changes nothing.
    pub fn among(&self, all: &[Cluster], flags: &str) -> Result<Vec<Cluster>> {
        let names = Vec::from_iter(self.names.iter().map(|it| without_kind(it)));
        let see = format!("To see what there is: baton cluster list --show-labels{flags}");
        if let Some(name) = names.iter().find(|name| all.iter().all(|it| it.name_any() != **name)) {
            let suggestion = did_you_mean(name, all.iter().map(Cluster::name_any));
            anyhow::bail!("there is no Cluster {name:?}.{suggestion}\n{see}");
        }
        let is_selected = |it: &&Cluster| match &self.selector {
            Some(selector) => selector.matches(&ClusterInfo::of(it).labels),
            None => names.contains(&it.name_any().as_str()),
        };
        let selected = Vec::from_iter(all.iter().filter(is_selected).cloned());
        ensure!(!selected.is_empty(), "no Cluster matches the selector.\n{see}");
        Ok(selected)
    }
}

fn without_kind(given: &str) -> &str {
    let is_cluster =
        |kind: &str| kind.to_lowercase().trim_end_matches(".baton.dev").trim_end_matches('s') == "cluster";
    given.split_once('/').filter(|(kind, _)| is_cluster(kind)).map_or(given, |(_, name)| name)
}

/// It is read here, as the API server does not know the labels for a Cluster's name and region.
pub fn selector(text: &str) -> Result<Selector> {
    let mut is_in_set = false;
    let terms = text.split(|letter| {
        is_in_set = (is_in_set || letter == '(') && letter != ')';
        letter == ',' && !is_in_set
    });
    let terms: Option<Vec<_>> = terms.map(|term| requirement(term.trim())).collect();
    let terms = terms.context(
        "write KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B), with commas between",
    )?;
    Ok(serde_json::from_value(json!({"matchExpressions": terms}))?)
}

fn requirement(term: &str) -> Option<Value> {
    let set = |(key, set): (&str, &str)| {
        Some((key.to_owned(), set.trim().strip_prefix('(')?.strip_suffix(')')?.to_owned()))
    };
    let one = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
    let forms = [
        ("NotIn", term.split_once(" notin").and_then(set)),
        ("In", term.split_once(" in").and_then(set)),
        ("NotIn", term.split_once("!=").map(one)),
        ("In", term.split_once("==").or(term.split_once('=')).map(one)),
    ];
    let (operator, key, values) = match forms.into_iter().find_map(|(operator, it)| Some((operator, it?))) {
        Some((operator, (key, values))) => {
            (operator, key, values.split(',').map(|it| it.trim().to_owned()).collect())
        }
        None => match term.strip_prefix('!') {
            Some(key) => ("DoesNotExist", key.into(), Vec::new()),
            None => ("Exists", term.into(), Vec::new()),
        },
    };
    let is_plain = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it));
    let key = key.trim();
    (!key.is_empty() && is_plain(key) && values.iter().all(|it| is_plain(it)))
        .then(|| json!({"key": key, "operator": operator, "values": values}))
}

impl HubClient {
    /// By name.
    pub async fn all_clusters(&self) -> kube::Result<Vec<Cluster>> {
        let all =
            deadline(Api::<Guarded<Cluster>>::all(self.client.clone()).list(&ListParams::default())).await?;
        Ok(all.into_iter().filter_map(|it| it.0.ok()).collect())
    }

    pub async fn patch_cluster(&self, cluster: &Cluster, spec: Value) -> kube::Result<Cluster> {
        let patch = Patch::Merge(json!({"metadata": {"uid": cluster.uid()}, "spec": spec}));
        deadline(self.clusters().patch(&cluster.name_any(), &patch_params(), &patch)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_reads_as_in_kubectl_or_is_refused() {
        let labels = [("env".into(), "prod".into()), ("baton.dev/region".into(), "eu".into())].into();
        for (text, expected) in [
            ("env=prod", Some(true)),
            ("env == prod, baton.dev/region=eu", Some(true)),
            ("env=prod,baton.dev/region!=eu", Some(false)),
            ("env in (dev, prod),!gpu", Some(true)),
            ("env notin (dev,prod)", Some(false)),
            ("gpu", Some(false)),
            ("env=", Some(false)),
            ("", None),
            ("env=prod,", None),
            ("env in (prod", None),
            ("env=a=b", None),
            ("env prod", None),
        ] {
            assert_eq!(selector(text).ok().map(|it| it.matches(&labels)), expected, "{text}");
        }
    }
}
