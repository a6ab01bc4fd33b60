//! PodDisruptionBudgets while two releases run.
//!
//! Say a budget has `minAvailable: 1`, two pods serve and two more have no traffic. The disruption
//! controller would count all four, and let a node drain evict both that serve.

use std::collections::BTreeSet;

use baton_api::Way;
use serde_json::Value;

use super::cluster::ClusterState;
use super::workload::WorkloadState;
use crate::bundle::{Shared, covers};
use crate::model::Selects;
use crate::plan::replicas::percent_of;

/// None where the budget is right as it was written.
pub fn for_serving_pods(cluster: &ClusterState, budget: &Shared) -> Option<Shared> {
    let is_covered =
        |it: &&WorkloadState| budget_of(cluster, it).is_some_and(|it| it.id == budget.id) && it.is_in_use();
    let covered = Vec::from_iter(cluster.workloads.iter().filter(is_covered));
    let serving = Vec::from_iter(covered.iter().filter(|it| cluster.has_traffic(it)));
    let releases = Vec::from_iter(BTreeSet::from_iter(serving.iter().map(|it| it.owner)));
    let first = serving.first()?.release;
    // Only pods that run side by side can be without traffic.
    if cluster.is_alone(first) || !covered.iter().any(|it| it.is_side_by_side()) {
        return None;
    }
    // A route sends requests to a release's pods whether they are on or off.
    let is_split =
        |it: &WorkloadState| cluster.contested_services(it).any(|(_, selects)| *selects == Selects::Split);
    let only_on = serving.iter().any(|it| is_split(it) && !cluster.routes().exposed.contains(it.release));
    // From the replicas, since a count of pods would fall with each eviction.
    let size = |it: &&&WorkloadState| {
        it.replicas.saturating_sub(it.pods.iter().filter(|(pod, _)| only_on && !pod.on).count() as u32)
    };
    let min_available =
        min_available(&budget.manifest["spec"], serving.iter().map(size).fold(0, u32::saturating_add))?;
    let application = &cluster.bundles.get(first)?.application;
    Some(budget.for_serving_pods(application, &releases, only_on, min_available))
}

fn budget_of<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState) -> Option<&'a Shared> {
    let bundle = cluster.bundles.get(workload.author).filter(|_| workload.kind.is_deployment())?;
    let name = bundle.workload(workload.name)?.budget.as_ref()?;
    bundle.shared.iter().find(|it| it.is_pods_budget && it.id.name == *name)
}

/// The budget over a part's pods, as its own release has it.
pub fn covering<'a>(cluster: &ClusterState<'a>, part: &WorkloadState) -> Option<&'a Shared> {
    if part.kind.is_deployment() {
        return budget_of(cluster, part);
    }
    let bundle = cluster.bundles.get(part.author)?;
    let manifest = bundle.manifest(part.kind, part.name)?;
    bundle.shared.iter().find(|it| covers(&it.manifest, manifest))
}

/// How many of `pods` a budget has to keep available.
pub fn needs(budget: &Shared, pods: u32) -> u32 {
    min_available(&budget.manifest["spec"], pods).unwrap_or(0)
}

pub fn spares_a_pod(budget: &Shared, pods: u32) -> bool {
    needs(budget, pods) < pods
}

/// Another release's version of a budget, if pods are being replaced in place and only that version lets one go.
///
/// So a Release that relaxes a budget can be rolled out, and can be aborted.
pub fn relaxed<'a>(cluster: &ClusterState<'a>, budget: &Shared) -> Option<(&'a str, &'a Shared)> {
    let is_changing = |part: &WorkloadState| {
        let mut parts =
            cluster.workloads.iter().filter(|it| it.is_part_of_same_workload(part) && it.is_in_use());
        part.way == Way::InPlace && part.is_in_use() && parts.nth(1).is_some()
    };
    let parts = cluster
        .workloads
        .iter()
        .filter(|it| budget.id.is("policy", "PodDisruptionBudget") && is_changing(it));
    parts.filter(|it| !spares_a_pod(budget, it.full_size)).find_map(|part| {
        let own =
            covering(cluster, part).filter(|it| it.id == budget.id && spares_a_pod(it, part.full_size))?;
        Some((part.author, own))
    })
}

/// Kubernetes rounds both kinds of percent up.
fn min_available(spec: &Value, pods: u32) -> Option<u32> {
    let count = |field: &str| match &spec[field] {
        Value::String(text) => Some(percent_of(pods, text.strip_suffix('%')?.parse().ok()?)),
        number => number.as_u64()?.try_into().ok(),
    };
    count("minAvailable").or(count("maxUnavailable").map(|most| pods.saturating_sub(most)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_becomes_a_whole_number_of_the_pods_that_serve() {
        for (spec, expected) in [
            (json!({"minAvailable": 3}), Some(3)),
            (json!({"minAvailable": "50%"}), Some(3)),
            (json!({"maxUnavailable": 1}), Some(4)),
            (json!({"maxUnavailable": 9}), Some(0)),
            (json!({"maxUnavailable": "25%", "minAvailable": null}), Some(3)),
            (json!({"maxUnavailable": "many"}), None),
            (json!({}), None),
        ] {
            assert_eq!(min_available(&spec, 5), expected, "{spec}");
        }
    }
}
