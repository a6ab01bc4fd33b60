//! The lines of the state that say which pods and templates have which revision and config.

use std::collections::BTreeMap;

use baton_api::WorkloadKind;

use crate::cluster::{Cluster, Template};

/// By its labels: `v1`, `v1+v2` with the Reload config of v2, or `shared`.
fn owners(template: &Template) -> String {
    match template.labels() {
        (Some(release), Some(config)) => format!("{release}+{config}"),
        (Some(release), None) => release.clone(),
        (None, _) => "shared".into(),
    }
}

pub fn lines(cluster: &Cluster) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, created) in &cluster.created {
        let pods = BTreeMap::from_iter(cluster.pods_named(name).map(|pod| (&pod.name, pod)));
        let mut counts = BTreeMap::<_, u32>::new();
        pods.values().for_each(|pod| *counts.entry(owners(cluster.origin(pod))).or_default() += 1);
        let counts = String::from_iter(counts.iter().map(|(owners, count)| format!(" {owners}={count}")));
        let (counts, ready) = (
            if pods.is_empty() { " nothing" } else { &counts },
            pods.values().filter(|pod| pod.is_ready()).count(),
        );
        lines.push(format!("pods {name}:{counts}, {ready} ready, {created} created"));
        if pods.values().any(|pod| pod.kind == WorkloadKind::StatefulSet || pod.config.is_some()) {
            let each = pods.iter().map(|(name, pod)| format!(" {name}={}", owners(cluster.origin(pod))));
            lines.push(format!("names {name}:{}", String::from_iter(each)));
        }
    }
    let reloading = cluster.templates.iter().filter(|(_, it)| it.config.is_some());
    let templates = reloading.chain(cluster.sets.iter().map(|(id, set)| (id, &set.spec.template)));
    lines.extend(templates.map(|(id, template)| format!("template {}: {}", id.name, owners(template))));
    lines
}

/// What the pods run and where they serve, whichever release brought it and whichever pod was chosen.
pub fn contents(cluster: &Cluster) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    for pod in &cluster.live.pods {
        let origin = cluster.origin(pod);
        let slices = cluster.live.endpoints.iter().filter(|slice| slice.pods.contains(&pod.name));
        let services = slices.map(|slice| slice.service.as_str());
        for place in services.chain(["all"]) {
            let (revision, config) = (
                &origin.spec().revision,
                String::from_iter(origin.config.iter().flat_map(|it| it.values().cloned())),
            );
            *counts.entry(format!("{} {revision:.6}/{config:.6} in {place}", pod.workload)).or_default() += 1;
        }
    }
    Vec::from_iter(counts.iter().map(|(what, count)| format!("{count} of {what}"))).join(", ")
}
