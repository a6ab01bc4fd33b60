//! Ingresses and routes, beside the Services of another release.

use serde_json::{Value, json};

use crate::bundle::routes::items;
use crate::bundle::{Bundle, Shared, is_route};

/// A Service and an Ingress cannot change in one write. So a port whose name is not the same in both
/// releases goes by its number, which the Service has throughout.
pub fn number_ports(manifest: &mut Value, own: &Bundle, other: &Bundle) {
    if manifest["kind"] != "Ingress" {
        return;
    }
    for place in backends(manifest) {
        let Some(service) = manifest.pointer_mut(&place) else { continue };
        let number_in = |bundle: &Bundle| {
            let mut ports = items(&bundle.service(service["name"].as_str()?)?.manifest["spec"]["ports"]);
            Some(
                ports
                    .find(|it| it["name"].is_string() && it["name"] == service["port"]["name"])
                    .map(|it| it["port"].clone()),
            )
        };
        if let (Some(Some(number)), Some(None)) = (number_in(own), number_in(other)) {
            service["port"] = json!({"number": number});
        }
    }
}

/// Where an Ingress names a Service.
fn backends(ingress: &Value) -> Vec<String> {
    let paths = items(&ingress["spec"]["rules"]).enumerate().flat_map(|(rule, it)| {
        (0..items(&it["http"]["paths"]).count())
            .map(move |path| format!("/spec/rules/{rule}/http/paths/{path}/backend/service"))
    });
    paths.chain(["/spec/defaultBackend/service".into()]).collect()
}

/// Empty stands for every host.
fn hosts(object: &Shared) -> Option<Vec<&str>> {
    let spec = &object.manifest["spec"];
    match object.id.kind.as_str() {
        "Ingress" => Some(items(&spec["rules"]).filter_map(|rule| rule["host"].as_str()).collect()),
        _ => is_route(&object.id).then(|| items(&spec["hostnames"]).filter_map(Value::as_str).collect()),
    }
}

/// Whether a new Ingress or route could send requests that `other` gets now to a Service that it lacks.
pub fn takes_requests_from(new: &Shared, other: &Bundle) -> bool {
    let Some(own) = hosts(new) else { return false };
    let matches =
        |one: &str, other: &str| one == other || one.strip_prefix('*').is_some_and(|it| other.ends_with(it));
    let overlaps = |theirs: Vec<&str>| {
        own.is_empty()
            || theirs.is_empty()
            || own.iter().any(|a| theirs.iter().any(|b| matches(a, b) || matches(b, a)))
    };
    let places = backends(&new.manifest);
    let of_ingress = places.iter().filter_map(|place| new.manifest.pointer(place)?["name"].as_str());
    other.shared.iter().filter_map(hosts).any(overlaps)
        && of_ingress.chain(new.backends(&other.namespace)).any(|name| other.service(name).is_none())
}
