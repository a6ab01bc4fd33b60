//! Release Services: copies of a Service that reach one release only, for weighted routes and for previews.

use baton_api::{Labels, keys};
use serde_json::{Value, json};

use super::{Shared, selector};
use crate::model::Selects;

const COPIED: [&str; 5] = [
    "sessionAffinity",
    "sessionAffinityConfig",
    "internalTrafficPolicy",
    "trafficDistribution",
    "ipFamilyPolicy",
];

/// How the labels and annotations start that tell a gateway or a mesh how to call a backend.
///
/// GKE's are not here. Its Gateway controller writes `cloud.google.com/neg` itself, and two Services cannot
/// share a named group. Only its Ingress reads `backend-config`, and no Ingress names a release Service.
const FOR_GATEWAYS: [&str; 10] = [
    "balancer.alpha.linkerd.io/",
    "balancer.linkerd.io/",
    "config.linkerd.io/opaque-ports",
    "retry.linkerd.io/",
    "timeout.linkerd.io/",
    "istio.io/ingress-use-waypoint",
    "istio.io/use-waypoint",
    "konghq.com/",
    "projectcontour.io/",
    "traefik.io/service.",
];

pub fn release_service_selector(application: &str, service: &str, selects: &Selects) -> Labels {
    let own = selector(application, service, selects);
    own.into_iter().chain([(keys::IN_RELEASE_SERVICE.into(), "true".into())]).collect()
}

impl Shared {
    /// Of the Service's labels and annotations it has only those for gateways, so nothing scrapes or exposes it a second time.
    pub fn as_release_service(
        &self,
        application: &str,
        release: &str,
        name: &str,
        selects: &Selects,
    ) -> Value {
        let own = &self.manifest["spec"];
        let mut spec = json!({"selector": release_service_selector(application, &self.id.name, selects), "ports": own["ports"]});
        let ports = spec["ports"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
        ports.for_each(|port| _ = port.remove("nodePort"));
        COPIED
            .iter()
            .filter(|field| !own[field].is_null())
            .for_each(|field| spec[field] = own[field].clone());
        if own["ports"].as_array().is_none_or(Vec::is_empty) {
            spec["clusterIP"] = "None".into();
        }
        let labels =
            json!({keys::APPLICATION: application, keys::RELEASE: release, keys::COPY_OF: self.id.name});
        let mut metadata = json!({"name": name, "labels": labels});
        if !selects.is_release(release) {
            metadata["annotations"][keys::SELECTS] = selects.encode().into();
        }
        for map in ["labels", "annotations"] {
            let entries = self.manifest["metadata"][map].as_object().into_iter().flatten();
            for (key, value) in entries.filter(|(key, _)| FOR_GATEWAYS.iter().any(|it| key.starts_with(it))) {
                metadata[map][key] = value.clone();
            }
        }
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    }
}
