//! What pods and their clients need of the shared objects, read from the manifests as Kubernetes would.

use std::collections::BTreeSet;

use baton_api::{Labels, Selector};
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

pub fn of(cluster: &Cluster) -> Vec<Need> {
    let installed =
        |kind| cluster.objects.iter().filter(move |(id, _)| id.kind == kind).map(|(_, (_, it))| &it.manifest);
    let pods = cluster.live.pods.iter().chain(&cluster.live.stopping_pods);
    let mut needs = Vec::new();
    for release in BTreeSet::from_iter(pods.map(|pod| &pod.release)) {
        let Some(bundle) = cluster.bundles.get(release) else { continue };
        for object in &bundle.shared {
            let is_met = match object.id.kind.as_str() {
                "ServiceAccount" => cluster.objects.contains_key(&object.id),
                "Role" => installed("Role").any(|role| {
                    items(&object.manifest["rules"]).all(|rule| items(&role["rules"]).any(|it| it == rule))
                }),
                "NetworkPolicy" => bundle.workload(WEB).is_some_and(|web| {
                    let template = &web.for_release(&bundle.application, release)["spec"]["template"];
                    let labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
                    installed("NetworkPolicy").any(|it| {
                        Selector::deserialize(&it["spec"]["podSelector"]).is_ok_and(|it| it.matches(&labels))
                    })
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
    // An application that leaves loses its Services first.
    for (ingress, service) in
        installed("Ingress").zip(installed("Service").find(|it| it["metadata"]["name"] == SERVICE))
    {
        let port = &ingress["spec"]["defaultBackend"]["service"]["port"];
        let is_met = items(&service["spec"]["ports"])
            .any(|it| it["port"] == port["number"] || (it["name"].is_string() && it["name"] == port["name"]));
        needs.push(Need { release: None, what: "the Ingress names a port of the Service".into(), is_met });
    }
    needs
}
