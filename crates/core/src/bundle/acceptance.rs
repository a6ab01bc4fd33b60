//! Whether a route's parents have taken up its weights.

use serde_json::{Value, json};

use super::routes::items;
use crate::model::{Routing, release_service_name};

#[derive(Debug, PartialEq)]
pub enum Acceptance {
    Accepted,
    /// The name of a parent that has not answered this generation.
    Awaited(String),
    Rejected(String),
}

/// What the parents of a live route say of its present generation.
pub fn acceptance(route: &Value, routing: &Routing) -> Acceptance {
    let (namespace, generation) = (&route["metadata"]["namespace"], route["metadata"]["generation"].as_i64());
    let identity = |parent: &Value| {
        let or = |field: &str, default: &Value| {
            Some(&parent[field]).filter(|it| !it.is_null()).unwrap_or(default).clone()
        };
        [
            or("kind", &json!("Gateway")),
            or("namespace", namespace),
            parent["name"].clone(),
            parent["sectionName"].clone(),
            parent["port"].clone(),
        ]
    };
    let mut health = Acceptance::Accepted;
    for parent in items(&route["spec"]["parentRefs"]) {
        let name = format!(
            "{} {:.253}",
            parent["kind"].as_str().unwrap_or("Gateway"),
            parent["name"].as_str().unwrap_or_default()
        );
        let answers =
            items(&route["status"]["parents"]).filter(|it| identity(&it["parentRef"]) == identity(parent));
        let mut current = answers
            .flat_map(|it| items(&it["conditions"]))
            .filter(|it| it["observedGeneration"].as_i64() >= generation);
        let text = |condition: &Value, field: &str| condition[field].as_str().unwrap_or_default().to_owned();
        // A backend of the user's own that is missing does not stop the rollout.
        let names_a_release_service = |message: String| {
            routing.shares.iter().any(|(service, shares)| {
                shares.iter().any(|share| message.contains(&release_service_name(service, &share.release)))
            })
        };
        let is_refusal = |it: &&Value| {
            it["status"] == "False"
                && (it["type"] == "Accepted"
                    || (it["type"] == "ResolvedRefs" && names_a_release_service(text(it, "message"))))
        };
        if let Some(refusal) = current.clone().find(is_refusal) {
            let why = format!("{:.100} ({:.300})", text(refusal, "reason"), text(refusal, "message"));
            return Acceptance::Rejected(format!("{name}: {}", why.trim_end_matches(" ()")));
        } else if !current.any(|it| it["type"] == "Accepted" && it["status"] == "True") {
            health = Acceptance::Awaited(name);
        }
    }
    health
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_parent_must_accept_this_generation() {
        let answer = |name: &str, generation: i64, kind: &str, status: &str, message: &str| {
            json!({"parentRef": {"name": name, "namespace": "shop"}, "conditions": [
                {"type": kind, "status": status, "observedGeneration": generation, "reason": "Why", "message": message}]})
        };
        let shares = json!({"legs": {"shop": [{"release": "v2", "weight": 1, "ports": {}}]}});
        let routing = serde_json::from_value(shares).unwrap();
        let accepted = |name, generation| answer(name, generation, "Accepted", "True", "");
        let (awaited, rejected) = (
            || Acceptance::Awaited("Gateway b".into()),
            |why: &str| Acceptance::Rejected(format!("Gateway b: Why{why}")),
        );
        for (answers, expected) in [
            (vec![accepted("b", 2)], Acceptance::Accepted),
            (vec![], awaited()),
            (vec![accepted("b", 1)], awaited()),
            (vec![answer("b", 1, "Accepted", "False", "")], awaited()),
            (vec![answer("b", 2, "Accepted", "False", "")], rejected("")),
            (
                vec![accepted("b", 2), answer("b", 2, "ResolvedRefs", "False", "no other")],
                Acceptance::Accepted,
            ),
            (
                vec![accepted("b", 2), answer("b", 2, "ResolvedRefs", "False", "no shop-v2")],
                rejected(" (no shop-v2)"),
            ),
        ] {
            let route = json!({"metadata": {"namespace": "shop", "generation": 2}, "spec": {"parentRefs": [{"name": "a"}, {"name": "b"}]},
                "status": {"parents": ([vec![accepted("a", 2)], answers].concat())}});
            assert_eq!(acceptance(&route, &routing), expected);
        }
    }
}
