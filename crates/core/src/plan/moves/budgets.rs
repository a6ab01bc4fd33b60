//! PodDisruptionBudgets while two releases run.
//!
//! Say a budget has `minAvailable: 1`, two pods serve and two more have no traffic. The disruption
//! controller would count all four, and let a node drain evict both that serve.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cluster::ClusterState;
use super::workload::WorkloadState;
use crate::bundle::Shared;
use crate::model::Selects;
use crate::plan::replicas::percent_of;

/// None where the budget is right as it was written.
pub fn for_serving_pods(cluster: &ClusterState, budget: &Shared) -> Option<Shared> {
    let is_covered = |it: &&WorkloadState| {
        let manifest = cluster.bundles.get(it.release).and_then(|bundle| bundle.workload(it.name));
        manifest.is_some_and(|it| it.budget.as_ref() == Some(&budget.id.name)) && (it.runs() || it.wanted > 0)
    };
    let covered = Vec::from_iter(cluster.workloads.iter().filter(is_covered));
    let serving = Vec::from_iter(covered.iter().filter(|it| cluster.has_traffic(it)));
    let releases = Vec::from_iter(BTreeSet::from_iter(serving.iter().map(|it| it.release)));
    if cluster.is_alone(releases.first()?) {
        return None;
    }
    // A route sends requests to a release's pods whether they are on or off.
    let is_split =
        |it: &WorkloadState| cluster.contested_services(it).any(|(_, selects)| *selects == Selects::Split);
    let only_on = serving.iter().any(|it| is_split(it) && !cluster.routes().exposed.contains(it.release));
    // From the replicas, since a count of pods would fall with each eviction.
    let size = |it: &&&WorkloadState| {
        it.replicas().saturating_sub(it.pods.iter().filter(|(pod, _)| only_on && !pod.on).count() as u32)
    };
    let min_available =
        min_available(&budget.manifest["spec"], serving.iter().map(size).fold(0, u32::saturating_add))?;
    let application = &cluster.bundles.get(releases[0])?.application;
    Some(budget.for_serving_pods(application, &releases, only_on, min_available))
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
