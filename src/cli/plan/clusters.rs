//! The Clusters in the files, and what each of them gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::{Cluster, ReleaseSpec};
use baton_core::bundle::{Bundle, Key, Outline, Variant};
use baton_core::model::ClusterInfo;
use baton_core::plan::rollout::{self, Application, list};
use serde_json::Value;

use crate::cli::output::{plain, table};
use crate::view::changes::{differing, fields};

/// For one variant.
const MOST_ROWS: usize = 30;

/// A later one takes the place of an earlier one of its name, as with `kubectl apply`.
pub fn read<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<Arc<ClusterInfo>> {
    let own = objects.filter(|it| it["kind"] == "Cluster" && it["apiVersion"] == "baton.dev/v1alpha1");
    let clusters = own.filter_map(|object| {
        let mut object = serde_json::json!({"metadata": object["metadata"], "spec": object["spec"]});
        object["spec"] = object["spec"].as_object().cloned().unwrap_or_default().into();
        let info = ClusterInfo::of(&super::read::<Cluster>(&mut object).ok()?);
        Some((info.name.clone(), info))
    });
    BTreeMap::from_iter(clusters).into_values().map(Arc::new).collect()
}

/// Where a first Release would run, and a note if that is not known.
pub fn place<'a>(
    spec: &ReleaseSpec,
    namespace: &str,
    clusters: &'a [Arc<ClusterInfo>],
) -> (Vec<&'a ClusterInfo>, Option<String>) {
    let app = Application::among(
        namespace,
        &spec.application,
        &Vec::from_iter(clusters.iter().map(|it| (it.clone(), true))),
    );
    let unchecked = if spec.overrides.is_empty() { "" } else { " So its overrides are not checked." };
    match rollout::place(&app, &spec.placement.clone().unwrap_or_default(), |_| false) {
        Ok(placed) => {
            (clusters.iter().map(Arc::as_ref).filter(|it| placed.contains(&it.name)).collect(), None)
        }
        Err(_) if clusters.is_empty() && unchecked.is_empty() => (Vec::new(), None),
        Err(_) if clusters.is_empty() => {
            let how = "To add the hub's: kubectl get clusters.baton.dev -o yaml | baton plan FILE -";
            (Vec::new(), Some(format!("The files have no Cluster.{unchecked} {how}")))
        }
        Err(why) => (
            Vec::new(),
            Some(format!("Warning: it fits none of the Clusters in the files, as {why}.{unchecked}")),
        ),
    }
}

/// What each variant has that `base` does not. Without a base, they are compared with the first.
pub fn describe(bundled: &[(Variant, Bundle)], base: Option<&Bundle>) -> String {
    let outline = |bundle: &Bundle| {
        let mut outline = bundle.outline(&Key(Vec::new()));
        outline.unpin();
        outline
    };
    let base = base.or(bundled.first().map(|(_, it)| it)).map(outline).unwrap_or_default();
    let placed = bundled.iter().filter(|(it, _)| !it.clusters.is_empty());
    let parts = String::from_iter(placed.map(|(variant, bundle)| {
        let entries = Vec::from_iter(variant.entries().map(|index| format!("overrides[{index}]"))).join(", ");
        let gets = match entries.is_empty() {
            _ if !variant.has_overrides() => String::new(),
            true => ": no override".into(),
            false => format!(": {entries}"),
        };
        format!(
            "  {}{gets}\n{}",
            list(&variant.clusters, ", "),
            table("    ", &rows(variant, &base, &outline(bundle)))
        )
    }));
    if parts.is_empty() { parts } else { format!("\nClusters\n{parts}") }
}

fn rows(variant: &Variant, base: &Outline, own: &Outline) -> Vec<Vec<String>> {
    let config =
        BTreeMap::from_iter(variant.config().into_iter().map(|(id, (_, from))| (id.to_string(), from)));
    let mut rows =
        Vec::from_iter(config.iter().map(|(id, from)| [id.clone(), "from".into(), (*from).into()]));
    for (id, before, after) in differing(base, own).filter(|(id, ..)| !config.contains_key(*id)) {
        let Some((before, after)) = before.zip(after) else {
            rows.push([id.into(), if after.is_some() { "added" } else { "removed" }.into(), String::new()]);
            continue;
        };
        rows.extend(fields(String::new(), before, after).into_iter().map(|(path, value)| {
            let value = if value.is_null() { "removed".into() } else { value.to_string() };
            let cut = if value.chars().count() > 80 { "..." } else { "" };
            [id.into(), path.trim_start_matches('.').into(), format!("{value:.80}{cut}")]
        }));
    }
    let rest =
        rows.len().checked_sub(MOST_ROWS).filter(|it| *it > 0).map(|it| vec![format!("and {it} more")]);
    rows.into_iter().take(MOST_ROWS).map(|row| row.map(|it| plain(&it)).to_vec()).chain(rest).collect()
}
