//! HTTPRoutes and GRPCRoutes: weighting their backends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Shared;
use super::authorship::holds_manifest;
use crate::model::{ObjectId, RouteShare, Routing, release_service_name};

const MOST_WEIGHT: u128 = 1_000_000;

pub fn is_route(id: &ObjectId) -> bool {
    id.group == "gateway.networking.k8s.io" && matches!(id.kind.as_str(), "HTTPRoute" | "GRPCRoute")
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The name of the Service of this namespace that a backend is.
pub(super) fn service_of<'a>(backend: &'a Value, namespace: &str) -> Option<&'a str> {
    let is = |field: &str, default: &str| backend[field].as_str().is_none_or(|it| it == default);
    // Linkerd's examples call the group `core`.
    let is_core = is("group", "") || is("group", "core");
    backend["name"].as_str().filter(|_| is_core && is("kind", "Service") && is("namespace", namespace))
}

impl Shared {
    /// The Services that it sends traffic to, if it is a route.
    pub fn backends(&self, namespace: &str) -> impl Iterator<Item = &str> {
        let rules = items(&self.manifest["spec"]["rules"]).filter(|_| is_route(&self.id));
        rules
            .flat_map(|rule| items(&rule["backendRefs"]))
            .filter_map(move |backend| service_of(backend, namespace))
    }

    /// For each port of these versions of a Service, the one of this version that stands for it.
    pub fn ports_for<'a>(&self, versions: impl Iterator<Item = &'a Self>) -> BTreeMap<u64, u64> {
        let own = || items(&self.manifest["spec"]["ports"]);
        let counterpart = |port: &Value| {
            let by = |field| own().find(|it| !port[field].is_null() && it[field] == port[field]);
            Some((
                port["port"].as_u64()?,
                ["port", "name", "targetPort"].into_iter().find_map(by)?["port"].as_u64()?,
            ))
        };
        versions
            .flat_map(|version| items(&version.manifest["spec"]["ports"]))
            .filter_map(counterpart)
            .collect()
    }
}

impl Routing {
    pub fn rewrite(&self, route: &mut Value, namespace: &str) {
        let Some(Value::Array(rules)) = route.pointer_mut("/spec/rules") else { return };
        // Last, so that they win only where one more header makes them the more specific.
        let by_header: Vec<_> = rules.iter().filter_map(|rule| self.header_rule(rule, namespace)).collect();
        for rule in rules.iter_mut() {
            if let Some(backends) = self.weighted(&rule["backendRefs"], namespace, |share| share.weight) {
                rule["backendRefs"] = backends;
            }
        }
        rules.extend(by_header);
    }

    /// Whether a live route has these rules, whatever defaults the server has added.
    pub fn is_written(live: &Value, wanted: &Value) -> bool {
        let [own, rules] = [live, wanted].map(|route| items(&route["spec"]["rules"]));
        let backends = |rule: &Value| items(&rule["backendRefs"]).count();
        own.clone().count() == rules.clone().count()
            && own.zip(rules).all(|(own, rule)| holds_manifest(own, rule) && backends(own) == backends(rule))
    }

    fn shares_of(&self, backend: &Value, namespace: &str) -> impl Iterator<Item = &RouteShare> + use<'_> {
        let (shares, port) =
            (service_of(backend, namespace).and_then(|name| self.shares.get(name)), backend["port"].as_u64());
        shares
            .into_iter()
            .flatten()
            .filter(move |share| port.is_some_and(|port| !share.is_down && share.ports.contains_key(&port)))
    }

    /// `None` if no backend changes. The other backends keep their share: 80 and 20, split 95/5, are 76, 4 and 20.
    fn weighted(
        &self,
        backends: &Value,
        namespace: &str,
        weight_of: impl Fn(&RouteShare) -> u32,
    ) -> Option<Value> {
        // Each is a backend, and its weight as a fraction.
        let (mut parts, mut is_changed) = (Vec::new(), false);
        for backend in items(backends) {
            let shares: Vec<_> =
                self.shares_of(backend, namespace).filter(|share| weight_of(share) > 0).collect();
            let own = u128::from(backend["weight"].as_u64().unwrap_or(1)).min(MOST_WEIGHT);
            let total: u128 = shares.iter().map(|share| u128::from(weight_of(share))).sum();
            is_changed |= !shares.is_empty();
            parts.extend(shares.is_empty().then(|| (backend.clone(), own, 1)));
            for share in shares {
                let mut copy = backend.clone();
                copy["name"] = release_service_name(service_of(backend, namespace)?, &share.release).into();
                copy["port"] = json!(share.ports.get(&backend["port"].as_u64()?));
                parts.push((copy, own * u128::from(weight_of(share)), total));
            }
        }
        let is_whole =
            |factor: &u128| parts.iter().all(|(_, above, below)| (above * factor).is_multiple_of(*below));
        let total = parts.iter().map(|(_, _, below)| *below).max()?;
        let factor = [1, 10, 100, 1000]
            .into_iter()
            .find(is_whole)
            .filter(|_| items(backends).count() > 1)
            .unwrap_or(total);
        let exact: Vec<_> = parts.iter().map(|(_, above, below)| (above * factor).div_ceil(*below)).collect();
        let most = exact.iter().copied().fold(MOST_WEIGHT, Ord::max);
        let weighted = parts.into_iter().zip(exact).map(|((mut backend, ..), weight)| {
            backend["weight"] = json!((weight * MOST_WEIGHT).div_ceil(most) as u32);
            backend
        });
        is_changed.then(|| weighted.collect())
    }

    /// The rule again, for requests with the step's header, and with only the contender behind it.
    fn header_rule(&self, rule: &Value, namespace: &str) -> Option<Value> {
        let header_of = |backend| self.shares_of(backend, namespace).find_map(|share| share.header.as_ref());
        let header = items(&rule["backendRefs"]).find_map(header_of)?;
        let own: Value =
            items(&rule["backendRefs"]).filter(|backend| header_of(backend).is_some()).cloned().collect();
        let mut matches: Vec<_> = items(&rule["matches"]).filter(|it| it.is_object()).cloned().collect();
        matches.extend(matches.is_empty().then(|| json!({})));
        // A match may name a header only once.
        matches.retain(|it| {
            !items(&it["headers"])
                .any(|it| it["name"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(&header.name)))
        });
        for one in &mut matches {
            one["headers"] = items(&one["headers"])
                .cloned()
                .chain([json!({"type": "Exact", "name": header.name, "value": header.value})])
                .collect();
        }
        let mut copy = rule.as_object().filter(|_| !matches.is_empty())?.clone();
        copy.remove("name");
        copy.insert("matches".into(), matches.into());
        copy.insert(
            "backendRefs".into(),
            self.weighted(&own, namespace, |share| share.header.is_some().into())?,
        );
        Some(copy.into())
    }
}

#[cfg(test)]
mod tests {
    use baton_api::Header;

    use super::*;

    fn routing(incumbent: u32, contender: u32, header: Option<Header>) -> Routing {
        let share = |release: &str, weight, header| RouteShare {
            release: release.into(),
            weight,
            ports: [(80, 80)].into(),
            is_down: false,
            header,
        };
        Routing {
            shares: [("shop".into(), vec![share("v1", incumbent, None), share("v2", contender, header)])]
                .into(),
        }
    }

    #[test]
    fn a_null_in_a_route_is_met_by_the_servers_default() {
        let route = |matches: Value, kind: Value, weight: u32| json!({"spec": {"rules": [{"matches": matches, "backendRefs": [{"kind": kind, "weight": weight}]}]}});
        let live = route(json!([{"path": {"value": "/"}}]), "Service".into(), 5);
        assert!(Routing::is_written(&live, &route(Value::Null, Value::Null, 5)));
        assert!(!Routing::is_written(&live, &route(Value::Null, Value::Null, 6)));
    }

    fn rules(routing: &Routing, rule: Value) -> Value {
        let mut route = json!({"spec": {"rules": [rule]}});
        routing.rewrite(&mut route, "shop");
        route["spec"]["rules"].take()
    }

    fn weights(routing: &Routing, backends: Value) -> Vec<(String, Option<u64>)> {
        let rules = rules(routing, json!({"backendRefs": backends}));
        items(&rules[0]["backendRefs"])
            .map(|it| (it["name"].as_str().unwrap().into(), it["weight"].as_u64()))
            .collect()
    }

    #[test]
    fn only_the_releases_own_backends_are_split_and_the_others_keep_their_share() {
        let (shop, other) = (
            |weight: u32| json!({"name": "shop", "port": 80, "weight": weight}),
            json!({"name": "other", "weight": 20}),
        );
        for (backends, expected) in [
            (json!([{"name": "shop", "port": 80}]), "shop-v1=95 shop-v2=5"),
            (
                json!([{"group": "core", "kind": "Service", "name": "shop", "port": 80}]),
                "shop-v1=95 shop-v2=5",
            ),
            (json!([shop(80), other]), "shop-v1=76 shop-v2=4 other=20"),
            (json!([shop(1), other]), "shop-v1=95 shop-v2=5 other=2000"),
            (json!([shop(0), other]), "shop-v1=0 shop-v2=0 other=20"),
            (json!([{"name": "shop", "port": 81}]), "shop"),
            (
                json!([{"name": "shop", "port": 80, "namespace": "bank"}, {"name": "shop", "port": 80, "kind": "Bucket"}]),
                "shop shop",
            ),
        ] {
            let words = weights(&routing(95, 5, None), backends)
                .into_iter()
                .map(|(name, it)| it.map_or(name.clone(), |it| format!("{name}={it}")));
            assert_eq!(Vec::from_iter(words).join(" "), expected);
        }
    }

    #[test]
    fn any_weights_stay_within_the_limit_and_keep_their_shares() {
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [v1, v2, own, other] = [(); 4].map(|()| {
                let most = 10_u32.pow(random.u32(0..=6));
                random.u32(1..=most)
            });
            let backends =
                json!([{"name": "shop", "port": 80, "weight": own}, {"name": "other", "weight": other}]);
            let weights = Vec::from_iter(
                weights(&routing(v1, v2, None), backends).iter().map(|it| it.1.unwrap() as f64),
            );
            let wanted = f64::from(own) / f64::from(own + other) * f64::from(v2) / f64::from(v1 + v2);
            assert!(weights.iter().all(|it| (1.0..=1e6).contains(it)), "seed {seed}");
            assert!((weights[1] / weights.iter().sum::<f64>() - wanted).abs() < 1e-5, "seed {seed}");
        }
    }

    #[test]
    fn a_header_adds_a_rule_with_the_same_matches_and_filters() {
        let routing = routing(100, 0, Some(Header { name: "x-canary".into(), value: "yes".into() }));
        let rule = json!({"name": "api", "filters": ["f"], "matches": [{"path": "p"}, {"headers": [{"name": "X-Canary"}]}], "backendRefs": [{"name": "shop", "port": 80}]});
        let expected = json!({"filters": ["f"], "matches": [{"path": "p", "headers": [{"type": "Exact", "name": "x-canary", "value": "yes"}]}],
            "backendRefs": [{"name": "shop-v2", "port": 80, "weight": 1}]});
        let rules = rules(&routing, rule);
        assert_eq!(
            (&rules[0]["backendRefs"], &rules[1]),
            (&json!([{"name": "shop-v1", "port": 80, "weight": 100}]), &expected)
        );
    }
}
