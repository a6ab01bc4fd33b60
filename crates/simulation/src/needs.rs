//! What pods and their clients need of the shared objects, read from the manifests as Kubernetes would.

use std::collections::BTreeSet;

use baton_api::{Labels, Selector};
use baton_core::bundle::Bundle;
use baton_core::model::{ADOPTED, Pod};
use baton_core::plan::moves::Bundles;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{Cluster, SERVICE, WEB};

pub struct Need {
    pub release: Option<String>,
    pub what: String,
    pub is_met: bool,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The other releases that have the revision of each of these pods. The pods need only what all of those have too.
fn heirs<'a, 'b>(
    pods: impl Iterator<Item = &'b Pod>,
    cluster: &Cluster,
    incremental: &'a Bundles,
) -> Vec<&'a Bundle> {
    let mut heirs = Vec::new();
    for pod in pods {
        let before = heirs.len();
        let has_revision = |bundle: &&Bundle| {
            bundle
                .spec(pod.kind, &pod.workload)
                .is_some_and(|it| it.revision == cluster.origin(pod).spec().revision)
        };
        let others = incremental.iter().filter(|(label, _)| **label != pod.release);
        heirs.extend(others.map(|(_, bundle)| &**bundle).filter(has_revision));
        if heirs.len() == before {
            return Vec::new();
        }
    }
    heirs
}

pub fn of(cluster: &Cluster, incremental: &Bundles) -> Vec<Need> {
    let installed =
        |kind| cluster.objects.iter().filter(move |(id, _)| id.kind == kind).map(|(_, (_, it))| &it.manifest);
    // Once a set is a shared object again, its pods change whenever Kubernetes sees fit.
    let is_batons = |pod: &&Pod| {
        pod.kind.is_deployment() || cluster.live.workload(&cluster.origin(pod).version).is_some()
    };
    let pods =
        || cluster.live.pods.iter().chain(&cluster.live.stopping_pods).map(AsRef::as_ref).filter(is_batons);
    let mut needs = Vec::new();
    // Most histories have none of these, and this runs after every event.
    let kinds = ["ServiceAccount", "Role", "NetworkPolicy"];
    let has_any =
        cluster.bundles.values().flat_map(|it| &it.shared).any(|it| kinds.contains(&it.id.kind.as_str()));
    for release in BTreeSet::from_iter(pods().map(|pod| &pod.release)) {
        let Some(bundle) = cluster.bundles.get(release).filter(|_| has_any) else { continue };
        let heirs = heirs(pods().filter(|pod| pod.release == *release), cluster, incremental);
        let labels =
            bundle.workload(WEB).filter(|_| installed("NetworkPolicy").next().is_some()).map(|web| {
                web.for_release(&bundle.application, release)["spec"]["template"]["metadata"]["labels"].take()
            });
        let labels = Labels::deserialize(labels.unwrap_or_default()).unwrap_or_default();
        let policies = || {
            installed("NetworkPolicy").filter(|it| {
                Selector::deserialize(&it["spec"]["podSelector"]).is_ok_and(|it| it.matches(&labels))
            })
        };
        if release != ADOPTED
            && heirs.iter().chain([&&**bundle]).flat_map(|it| &it.shared).all(|it| it.id.name != "closed")
        {
            let is_met = policies().all(|it| it["spec"]["policyTypes"].is_null());
            needs.push(Need {
                release: Some(release.clone()),
                what: format!("the pods of {release} can call out"),
                is_met,
            });
        }
        for object in &bundle.shared {
            let has_it = |heir: &&Bundle| {
                heir.object(&object.id)
                    .is_some_and(|it| it.id.kind == "ServiceAccount" || it.manifest == object.manifest)
            };
            if !heirs.iter().all(has_it) {
                continue;
            }
            let is_met = match object.id.kind.as_str() {
                "ServiceAccount" => {
                    cluster.objects.contains_key(&object.id) || cluster.foreign.contains_key(&object.id)
                }
                "Role" => installed("Role").any(|role| {
                    items(&object.manifest["rules"]).all(|rule| items(&role["rules"]).any(|it| it == rule))
                }),
                "NetworkPolicy" => policies().any(|it| {
                    it["metadata"]["name"].as_str().is_some_and(|name| name.ends_with(&object.id.name))
                }),
                _ => continue,
            };
            needs.push(Need {
                release: Some(release.clone()),
                what: format!("the pods of {release} have their {}", object.id),
                is_met,
            });
        }
    }
    let has_clients = cluster.live.pods.iter().any(|pod| pod.is_ready());
    for (ingress, service) in installed("Ingress")
        .zip(installed("Service").find(|it| has_clients && it["metadata"]["name"] == SERVICE))
    {
        let port = &ingress["spec"]["defaultBackend"]["service"]["port"];
        let is_met = items(&service["spec"]["ports"])
            .any(|it| it["port"] == port["number"] || (it["name"].is_string() && it["name"] == port["name"]));
        needs.push(Need { release: None, what: "the Ingress names a port of the Service".into(), is_met });
    }
    needs
}
