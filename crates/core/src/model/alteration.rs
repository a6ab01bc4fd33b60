//! Whether a member's admission has changed a write in a way that the rollout depends on.

use serde_json::Value;

use super::ObjectId;

/// Where Baton's own labels and annotations are.
const MAPS: [&str; 4] = [
    "/metadata/labels",
    "/metadata/annotations",
    "/spec/template/metadata/labels",
    "/spec/template/metadata/annotations",
];
/// What keeps a workload from restarting its pods, or deleting its claims, by itself.
const RESTRAINTS: [&str; 3] =
    ["/spec/paused", "/spec/updateStrategy/type", "/spec/persistentVolumeClaimRetentionPolicy"];

/// Names the first such field, with both values. Any other change, such as a sidecar, is the member's business.
pub fn alteration(id: &ObjectId, sent: &Value, stored: &Value) -> Option<String> {
    let at = |object: &Value, pointer: &str| object.pointer(pointer).cloned().unwrap_or_default();
    let name = |pointer: &str| pointer[1..].replace('/', ".");
    let mut fields = Vec::new();

    let whole = if id.is_service() { "/spec/selector" } else { "/spec/replicas" };
    // The server leaves out `paused: false`.
    for pointer in RESTRAINTS.into_iter().filter(|it| at(sent, it) != false).chain([whole]) {
        fields.push((name(pointer), at(sent, pointer), at(stored, pointer)));
    }
    for map in MAPS {
        let (own, found) = (at(sent, map), at(stored, map));
        for (key, value) in
            own.as_object().into_iter().flatten().filter(|(key, _)| key.contains("baton.dev/"))
        {
            fields.push((format!("{}[{key}]", name(map)), value.clone(), found[key].clone()));
        }
    }
    for backend in backends(sent) {
        let weights = backends(stored).filter(|it| it["name"] == backend["name"]).map(|it| &it["weight"]);
        let nearest = weights.max_by_key(|weight| **weight == backend["weight"]).cloned().unwrap_or_default();
        fields.push((
            format!("the weight of backend {}", backend["name"]),
            backend["weight"].clone(),
            nearest,
        ));
    }

    let (field, from, to) = fields.into_iter().find(|(_, from, to)| !from.is_null() && from != to)?;
    let [from, to] =
        [from, to].map(|value| if value.is_null() { "nothing".into() } else { value.to_string() });
    Some(format!(
        "admission changed {field} of {id} from {from:.300} to {to:.300}, so Baton has stopped writing it: \
         exempt it from that policy or webhook"
    ))
}

fn backends(route: &Value) -> impl Iterator<Item = &Value> {
    let rules = route["spec"]["rules"].as_array().into_iter().flatten();
    rules.flat_map(|rule| rule["backendRefs"].as_array().into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_change_that_the_rollout_depends_on_is_named() {
        let (deployment, service) = (ObjectId::deployment("web"), ObjectId::service("shop"));
        let route = ObjectId {
            group: "gateway.networking.k8s.io".into(),
            kind: "HTTPRoute".into(),
            name: "shop".into(),
        };
        let pods = |template: Value| json!({"spec": {"replicas": 1, "template": template}});
        let labelled = |labels: Value| pods(json!({"metadata": {"labels": labels}}));
        let running = |images: &[&str]| pods(json!({"spec": {"containers": images}}));
        let selecting = |selector: Value| json!({"spec": {"selector": selector}});
        let weighted = |weights: &[u32]| {
            let rules =
                weights.iter().map(|weight| json!({"backendRefs": [{"name": "shop-v2", "weight": weight}]}));
            json!({"spec": {"rules": Vec::from_iter(rules)}})
        };
        for (id, sent, stored, expected) in [
            (&deployment, running(&["shop"]), running(&["mirror/shop", "sidecar"]), None),
            (&deployment, json!({"spec": {}}), json!({"spec": {"replicas": 7}}), None),
            (&deployment, labelled(json!({"app": "a"})), labelled(json!({"app": "b", "team": "c"})), None),
            (
                &deployment,
                json!({"spec": {"replicas": 1}}),
                json!({"spec": {"replicas": 2}}),
                Some("spec.replicas of Deployment web from 1 to 2"),
            ),
            (
                &deployment,
                labelled(json!({"baton.dev/traffic": "on"})),
                labelled(json!({})),
                Some(
                    r#"spec.template.metadata.labels[baton.dev/traffic] of Deployment web from "on" to nothing"#,
                ),
            ),
            (
                &service,
                selecting(json!({"a": "1"})),
                selecting(json!({"a": "1", "b": "2"})),
                Some(r#"spec.selector of Service shop from {"a":"1"} to {"a":"1","b":"2"}"#),
            ),
            (&deployment, json!({"spec": {"paused": false}}), json!({"spec": {}}), None),
            (
                &ObjectId::workload(baton_api::WorkloadKind::StatefulSet, "db"),
                json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
                json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}}),
                Some(r#"spec.updateStrategy.type of StatefulSet db from "OnDelete" to "RollingUpdate""#),
            ),
            (&route, weighted(&[5, 1]), weighted(&[9, 1, 5]), None),
            (
                &route,
                weighted(&[5]),
                weighted(&[50]),
                Some(r#"backend "shop-v2" of HTTPRoute shop from 5 to 50"#),
            ),
        ] {
            let found = alteration(id, &sent, &stored);
            assert_eq!(found.is_some(), expected.is_some(), "{stored}: {found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{stored}");
        }
    }
}
