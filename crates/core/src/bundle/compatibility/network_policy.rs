//! NetworkPolicies. Their rules add up, but the first to select a pod shuts out all that it does not list.

use baton_api::keys;
use serde_json::{Value, json};

use crate::bundle::routes::items;
use crate::bundle::targeting::selects_pods;
use crate::bundle::{Bundle, Shared, deployment_name};
use crate::model::ObjectId;

pub fn is_network_policy(id: &ObjectId) -> bool {
    id.is("networking.k8s.io", "NetworkPolicy")
}

/// The fields of the rules for each direction in which it isolates pods.
fn directions(policy: &Value) -> Vec<&'static str> {
    let (spec, types) = (&policy["spec"], items(&policy["spec"]["policyTypes"]));
    let is_implied = |field: &str| field == "ingress" || items(&spec[field]).next().is_some();
    let applies = |(name, field): &(&str, &str)| match types.clone().next() {
        Some(_) => types.clone().any(|it| it == name),
        None => is_implied(field),
    };
    [("Ingress", "ingress"), ("Egress", "egress")]
        .into_iter()
        .filter(applies)
        .map(|(_, field)| field)
        .collect()
}

fn selector(policy: &Value) -> Value {
    Some(policy["spec"]["podSelector"].clone()).filter(Value::is_object).unwrap_or(json!({}))
}

pub fn fill_defaults(policy: &mut Value) {
    let (directions, selector) = (directions(policy), selector(policy));
    if let Some(spec) = policy.get_mut("spec").and_then(Value::as_object_mut) {
        spec.extend([("policyTypes".into(), json!(directions)), ("podSelector".into(), selector)]);
    }
}

pub fn covers_same_pods(one: &Shared, other: &Shared) -> bool {
    let [one, other] = [one, other].map(|it| (selector(&it.manifest), directions(&it.manifest)));
    one == other
}

/// Whether it would shut in pods of this bundle that none of the bundle's own policies does.
pub fn newly_isolates(policy: &Shared, bundle: &Bundle) -> bool {
    let isolates = |policy: &Shared, workload: &Value, direction| {
        is_network_policy(&policy.id)
            && directions(&policy.manifest).contains(&direction)
            && selects_pods(&selector(&policy.manifest), workload)
    };
    workloads(bundle).any(|workload| {
        ["ingress", "egress"].into_iter().any(|direction| {
            isolates(policy, workload, direction)
                && !bundle.shared.iter().any(|it| isolates(it, workload, direction))
        })
    })
}

/// Whether it is for pods of neither release, such as a database's, and may be the first to isolate them.
pub fn is_for_other_pods(policy: &Shared, own: &Bundle, other: &Bundle) -> bool {
    let selects_any =
        |bundle: &Bundle| workloads(bundle).any(|it| selects_pods(&selector(&policy.manifest), it));
    is_network_policy(&policy.id)
        && !selects_any(own)
        && !selects_any(other)
        && !other.shared.iter().any(|it| is_network_policy(&it.id) && covers_same_pods(it, policy))
}

fn workloads(bundle: &Bundle) -> impl Iterator<Item = &Value> {
    bundle.workloads.iter().map(|it| &it.manifest).chain(bundle.shared.iter().map(|it| &it.manifest))
}

/// Selectors with the same keys are taken to mean the same pods, of another build.
pub fn add_rules(policy: &mut Value, other: &Value) {
    let keys = |policy: &Value| {
        selector(policy)["matchLabels"].as_object().map(|it| Vec::from_iter(it.keys().cloned()))
    };
    if keys(policy) != keys(other) || !policy["spec"].is_object() {
        return;
    }
    for direction in directions(policy).into_iter().filter(|it| directions(other).contains(it)) {
        let mut rules = Vec::from_iter(items(&policy["spec"][direction]).cloned());
        for rule in items(&other["spec"][direction]) {
            if !rules.contains(rule) {
                rules.push(rule.clone());
                policy["spec"][direction] = json!(rules);
            }
        }
    }
}

fn narrowed(policy: &Value, expressions: impl IntoIterator<Item = Value>) -> Value {
    let (mut policy, mut selector) = (policy.clone(), selector(policy));
    let all = items(&selector["matchExpressions"]).cloned().chain(expressions).collect();
    selector["matchExpressions"] = all;
    if !policy["spec"].is_object() {
        policy["spec"] = json!({});
    }
    policy["spec"]["podSelector"] = selector;
    policy
}

impl Shared {
    /// A copy of a NetworkPolicy for the pods of one release, while the policy itself cannot be that release's.
    pub fn as_policy_of(&self, application: &str, release: &str, owners: &[&str]) -> Self {
        let own = [(keys::APPLICATION, &[application][..]), (keys::RELEASE, owners)];
        let own = own.map(|(key, values)| json!({"key": key, "operator": "In", "values": values}));
        self.copied(deployment_name(&release.to_lowercase(), &self.id.name), narrowed(&self.manifest, own))
    }

    pub fn as_policy_without(&self, releases: &[&str]) -> Self {
        self.adapted(narrowed(
            &self.manifest,
            [json!({"key": keys::RELEASE, "operator": "NotIn", "values": releases})],
        ))
    }
}
