//! Whether a route's parents have taken up its weights.

use baton_api::keys;
use serde_json::Value;

use super::routes::items;
use crate::model::{Routing, release_service_name};

const OBSERVED: &str = "observedGeneration";

#[derive(Debug, PartialEq)]
pub enum Acceptance {
    Accepted,
    /// The name of a parent that has not answered this generation.
    Awaited(String),
    Rejected(String),
}

/// What the parents of a live route say of its present generation.
pub fn acceptance(route: &Value, routing: &Routing) -> Acceptance {
    let mut health = Acceptance::Accepted;
    for parent in items(&route["spec"]["parentRefs"]) {
        let name = format!(
            "{} {:.253}",
            parent["kind"].as_str().unwrap_or("Gateway"),
            parent["name"].as_str().unwrap_or_default()
        );
        let mut current = conditions_for(route, parent).filter(|it| is_current(route, it));
        if let Some(refusal) = current.clone().find(|it| is_refusal(route, routing, it)) {
            let why = format!("{:.100} ({:.300})", text(refusal, "reason"), text(refusal, "message"));
            return Acceptance::Rejected(format!("{name}: {}", why.trim_end_matches(" ()")));
        } else if !current.any(|it| it["type"] == "Accepted" && it["status"] == "True") {
            health = Acceptance::Awaited(name);
        }
    }
    health
}

/// The route's `status.parents`, with each condition that has no generation given the previous one.
/// `None` if no parent needs that.
///
/// Linkerd gives no generation, and writes only when the status differs from what it would write. So it
/// answers this by writing its own again, which shows that it has seen the route as it is now. To remove
/// its answer would do that too, but Linkerd stops using a route that is not `Accepted`.
pub fn outdated_answers(route: &Value) -> Option<Value> {
    let is_in_doubt = |parent| {
        let mut conditions = conditions_for(route, parent);
        conditions.clone().any(|it| it[OBSERVED].is_null()) && !conditions.any(|it| is_current(route, it))
    };
    let previous = route["metadata"]["generation"].as_i64()? - 1;
    items(&route["spec"]["parentRefs"]).any(is_in_doubt).then(|| {
        let mut answers = route["status"]["parents"].clone();
        let conditions = answers.as_array_mut().into_iter().flatten();
        let conditions = conditions.filter_map(|it| it.get_mut("conditions")?.as_array_mut()).flatten();
        for condition in conditions.filter_map(Value::as_object_mut) {
            condition.entry(OBSERVED).or_insert(previous.into());
        }
        answers
    })
}

fn is_current(route: &Value, condition: &Value) -> bool {
    let generation = route["metadata"]["generation"].as_i64();
    // Nothing comes before the first generation.
    let asked =
        route["metadata"]["annotations"][keys::ASKED_AT].as_str().map_or(Some(1), |it| it.parse().ok());
    match condition[OBSERVED].as_i64() {
        None => asked == generation,
        observed => observed >= generation,
    }
}

/// Most controllers repeat a parent as the route has it. NGINX Gateway Fabric leaves out `port`, and adds the
/// `sectionName` of a Gateway's only listener. Linkerd leaves out `sectionName`, and calls the group `core`.
fn conditions_for<'a>(route: &'a Value, parent: &'a Value) -> impl Iterator<Item = &'a Value> + Clone {
    let object = |it: &'a Value| {
        let namespace = it["namespace"].as_str().or(route["metadata"]["namespace"].as_str());
        (it["kind"].as_str().unwrap_or("Gateway"), namespace, &it["name"])
    };
    let parts =
        |it: &'a Value| ["sectionName", "port"].map(|field| (&it["parentRef"][field], &parent[field]));
    let is_exact = |it: &&'a Value| parts(it).iter().all(|(said, own)| said == own);
    let fits =
        |it: &&'a Value| parts(it).iter().all(|(said, own)| said == own || said.is_null() || own.is_null());

    let answers = items(&route["status"]["parents"]).filter(|it| object(&it["parentRef"]) == object(parent));
    let mut own = Vec::from_iter(answers.clone().filter(is_exact));
    // With fewer answers than references to this object, one that fits may be another reference's.
    let references = items(&route["spec"]["parentRefs"]).filter(|it| object(it) == object(parent)).count();
    if own.is_empty() && answers.clone().count() >= references {
        own.extend(answers.filter(fits));
    }
    own.into_iter().flat_map(|it| items(&it["conditions"]))
}

fn is_refusal(route: &Value, routing: &Routing, condition: &Value) -> bool {
    let mut release_services = routing.shares.iter().flat_map(|(service, shares)| {
        shares.iter().map(|share| release_service_name(service, &share.release))
    });
    // A backend of the user's own that is missing does not stop the rollout.
    let mut is_about_a_release_service = || match text(condition, "message") {
        // Linkerd does not say which one is missing.
        "" if condition["reason"] == "BackendNotFound" => items(&route["spec"]["rules"])
            .flat_map(|rule| items(&rule["backendRefs"]))
            .all(|backend| release_services.clone().any(|name| backend["name"] == name)),
        message => release_services.any(|name| message.contains(&name)),
    };
    condition["status"] == "False"
        && (condition["type"] == "Accepted"
            || (condition["type"] == "ResolvedRefs" && is_about_a_release_service()))
}

fn text<'a>(condition: &'a Value, field: &str) -> &'a str {
    condition[field].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn routing() -> Routing {
        serde_json::from_value(json!({"legs": {"shop": [{"release": "v2", "weight": 1, "ports": {}}]}}))
            .unwrap()
    }

    fn route(generation: i64, parents: Value, answers: Value) -> Value {
        json!({"metadata": {"namespace": "shop", "generation": generation}, "status": {"parents": answers},
            "spec": {"parentRefs": parents, "rules": [{"backendRefs": [{"name": "shop-v2"}]}]}})
    }

    #[test]
    fn an_answer_may_lack_or_add_a_port_or_a_section_but_may_not_be_another_parents() {
        let (port, section) = (|it: u16| json!({"port": it}), |it: &str| json!({"sectionName": it}));
        let (whole, both) = (|| json!({}), json!({"port": 443, "sectionName": "https"}));
        for (parents, answers, is_accepted) in [
            (vec![both.clone()], vec![both.clone()], true),
            (vec![port(80)], vec![whole()], true),
            (vec![both.clone()], vec![section("https")], true),
            (vec![whole()], vec![section("http")], true),
            (vec![port(80), port(443)], vec![whole(), whole()], true),
            (vec![port(80), port(443)], vec![whole()], false),
            (vec![whole(), section("typo")], vec![whole()], false),
            (vec![port(80)], vec![port(443)], false),
            (vec![both], vec![section("http")], false),
            (vec![whole()], vec![json!({"namespace": "bank"})], false),
            (vec![whole()], vec![json!({"kind": "Service"})], false),
        ] {
            let edge = |mut parent: Value| {
                parent["name"] = "edge".into();
                parent
            };
            for (observed, expected) in [(2, is_accepted), (1, false)] {
                let conditions = json!([{"type": "Accepted", "status": "True", OBSERVED: observed}]);
                let answers =
                    answers.iter().map(|it| json!({"parentRef": edge(it.clone()), "conditions": conditions}));
                let route = route(2, parents.iter().cloned().map(edge).collect(), answers.collect());
                assert_eq!(acceptance(&route, &routing()) == Acceptance::Accepted, expected, "{route}");
                assert_eq!(outdated_answers(&route), None);
            }
        }
    }

    #[test]
    fn an_answer_with_no_generation_counts_only_if_it_came_after_the_question() {
        let linkerd = |status: &str, reason: &str| {
            json!([{"parentRef": {"group": "core", "kind": "Service", "namespace": "shop", "name": "shop", "port": 80}, "conditions": [
                {"type": "Accepted", "status": "True", "message": ""},
                {"type": "ResolvedRefs", "status": status, "reason": reason, "message": ""}]}])
        };
        let (answer, awaited) = (linkerd("True", "ResolvedRefs"), Acceptance::Awaited("Service shop".into()));
        let parents = json!([{"group": "", "kind": "Service", "name": "shop", "port": 80}]);
        let mut route = route(1, parents, answer.clone());
        assert_eq!((acceptance(&route, &routing()), outdated_answers(&route)), (Acceptance::Accepted, None));

        for generation in [2, 3] {
            route["metadata"]["generation"] = generation.into();
            assert_eq!(acceptance(&route, &routing()), awaited);
            route["status"]["parents"] = outdated_answers(&route).unwrap();
            route["metadata"]["annotations"][keys::ASKED_AT] = generation.to_string().into();
            assert_eq!(route["status"]["parents"][0]["conditions"][0]["status"], "True");
            assert_eq!((&acceptance(&route, &routing()), outdated_answers(&route)), (&awaited, None));
            route["status"]["parents"] = answer.clone();
            assert_eq!(
                (acceptance(&route, &routing()), outdated_answers(&route)),
                (Acceptance::Accepted, None)
            );
        }

        route["status"]["parents"] = linkerd("False", "BackendNotFound");
        assert_eq!(
            acceptance(&route, &routing()),
            Acceptance::Rejected("Service shop: BackendNotFound".into())
        );
        route["spec"]["rules"][0]["backendRefs"] = json!([{"name": "shop-v2"}, {"name": "legacy"}]);
        assert_eq!(acceptance(&route, &routing()), Acceptance::Accepted);
    }

    #[test]
    fn each_parent_must_accept_this_generation() {
        let answer = |name: &str, generation: i64, kind: &str, status: &str, message: &str| {
            json!({"parentRef": {"name": name, "namespace": "shop"}, "conditions": [
                {"type": kind, "status": status, "observedGeneration": generation, "reason": "Why", "message": message}]})
        };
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
            assert_eq!(acceptance(&route, &routing()), expected);
        }
    }
}
