//! A Service that has the ports of two releases.

use serde_json::{Value, json};

use crate::bundle::Shared;
use crate::bundle::routes::items;

fn key(port: &Value) -> String {
    format!("{}-{}", port["protocol"].as_str().unwrap_or("TCP").to_lowercase(), port["port"])
}

fn target(port: &Value) -> &Value {
    Some(&port["targetPort"]).filter(|it| !it.is_null() && **it != 0).unwrap_or(&port["port"])
}

/// Also makes a map of the ports, and leaves out a selector that Baton replaces.
pub fn fill_defaults(service: &mut Value, is_routed: bool) {
    let Some(spec) = service.get_mut("spec").and_then(Value::as_object_mut) else { return };
    let ports = spec.remove("ports").unwrap_or_default();
    let port = |it: &Value| {
        (
            key(it),
            json!([it["name"].as_str().unwrap_or_default(), target(it), it["nodePort"], it["appProtocol"]])
                .to_string(),
        )
    };
    spec.insert("ports".into(), items(&ports).map(port).collect());
    spec.retain(|field, value| {
        !(value.is_null()
            || *value == false
            || *value == ""
            || *value == json!([])
            || (is_routed && field == "selector"))
    });
    for (field, default) in [
        ("type", "ClusterIP"),
        ("sessionAffinity", "None"),
        ("externalTrafficPolicy", "Cluster"),
        ("internalTrafficPolicy", "Cluster"),
        ("ipFamilyPolicy", "SingleStack"),
    ] {
        spec.entry(field).or_insert(default.into());
    }
}

/// Adds the ports that only `other` has. One that was renumbered leads where its counterpart does.
///
/// Two ports need names, and naming one interrupts it. That is worth it only if `may_name` says so.
pub fn add_ports(service: &mut Value, own: &Shared, other: &Shared, may_name: bool) {
    let counterparts = own.ports_for([other].into_iter());
    let has_node_ports = matches!(service["spec"]["type"].as_str(), Some("NodePort" | "LoadBalancer"));
    let Some(ports) = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut) else { return };
    let is_named = |port: &Value| port["name"].as_str().is_some_and(|it| !it.is_empty());
    if !ports.iter().all(|it| it.is_object() && (may_name || is_named(it))) {
        return;
    }
    for port in items(&other.manifest["spec"]["ports"]) {
        if ports.iter().any(|it| key(it) == key(port)) {
            continue;
        }
        let Some(mut added) = port.as_object().cloned() else { continue };
        let is_taken = |field: &str| ports.iter().any(|it| it[field] == port[field]);
        let number = port["port"].as_u64().and_then(|it| counterparts.get(&it));
        let counterpart = ports.iter().find(|it| number.is_some_and(|number| it["port"] == *number));
        added.extend(counterpart.map(|it| ("targetPort".into(), target(it).clone())));
        added.retain(|field, _| !((field == "name" || field == "nodePort") && is_taken(field)));
        added.retain(|field, _| field != "nodePort" || has_node_ports);
        ports.push(added.into());
        ports.iter_mut().filter(|it| !is_named(it)).for_each(|it| it["name"] = key(it).into());
    }
}
