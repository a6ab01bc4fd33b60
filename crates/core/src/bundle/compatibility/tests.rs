use serde_json::{Value, json};

use super::Timing::{AfterPods, First, WithTraffic};
use super::*;

fn bundle(objects: &[Value]) -> Bundle {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": "web"}]}});
    let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template}});
    Bundle::from_manifests("shop", "shop", &[objects, &[web]].concat()).unwrap()
}

fn object(kind: &str, mut fields: Value) -> Value {
    let version = match kind {
        "Role" | "RoleBinding" => "rbac.authorization.k8s.io/v1",
        "NetworkPolicy" | "Ingress" => "networking.k8s.io/v1",
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "Widget" => "example.com/v1",
        _ => "v1",
    };
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) =
        (version.into(), kind.into(), "it".into());
    fields
}

fn verdict(kind: &str, old: Value, new: Value) -> Verdict {
    let [old, new] = [old, new].map(|fields| bundle(&[object(kind, fields)]).shared.remove(0));
    new.judge_against(&old)
}

#[test]
fn each_field_of_a_service_goes_first_only_if_it_lets_more_in() {
    let (http, ranges) = (json!({"name": "http", "port": 80}), "loadBalancerSourceRanges");
    for (field, old, new, expected) in [
        (
            "ports",
            json!([http]),
            json!([{"name": "http", "port": 80, "targetPort": 80, "protocol": "TCP"}]),
            First,
        ),
        ("ports", json!([http]), json!([{"name": "metrics", "port": 90}, http]), First),
        ("ports", json!([http, {"name": "metrics", "port": 90}]), json!([http]), WithTraffic),
        ("ports", json!([http]), json!([{"name": "web", "port": 80}]), WithTraffic),
        ("ports", json!([http]), json!([{"name": "http", "port": 80, "protocol": "UDP"}]), WithTraffic),
        ("ports", json!([http]), json!([{"name": "http", "port": 80, "nodePort": 30001}]), WithTraffic),
        ("ports", json!([http]), json!([{"name": "http", "port": 80, "appProtocol": "grpc"}]), WithTraffic),
        ("type", Value::Null, json!("ClusterIP"), First),
        ("type", Value::Null, json!("LoadBalancer"), First),
        ("type", json!("LoadBalancer"), json!("NodePort"), WithTraffic),
        ("externalIPs", Value::Null, json!(["192.0.2.1"]), First),
        ("externalIPs", json!(["192.0.2.1"]), json!(["192.0.2.2"]), WithTraffic),
        (ranges, Value::Null, json!(["10.0.0.0/8"]), WithTraffic),
        (ranges, json!([]), json!(["10.0.0.0/8"]), WithTraffic),
        (ranges, json!(["10.0.0.0/8"]), json!(["10.0.0.0/8", "11.0.0.0/8"]), First),
        (ranges, json!(["10.0.0.0/8"]), Value::Null, First),
        (ranges, json!(["10.0.0.0/8"]), json!(["11.0.0.0/8"]), WithTraffic),
        ("selector", json!({"app": "web"}), json!({"app": "other"}), WithTraffic),
        ("sessionAffinity", json!("ClientIP"), Value::Null, WithTraffic),
        ("externalTrafficPolicy", Value::Null, json!("Local"), WithTraffic),
        ("internalTrafficPolicy", Value::Null, json!("Local"), WithTraffic),
        ("trafficDistribution", Value::Null, json!("PreferClose"), WithTraffic),
        ("publishNotReadyAddresses", Value::Null, json!(false), First),
        ("publishNotReadyAddresses", Value::Null, json!(true), WithTraffic),
        ("ipFamilyPolicy", json!("PreferDualStack"), Value::Null, WithTraffic),
        ("loadBalancerIP", Value::Null, json!("192.0.2.1"), WithTraffic),
    ] {
        let service = |value: &Value| {
            let mut spec = json!({"selector": {"app": "web"}, "ports": [http]});
            spec[field] = value.clone();
            json!({"spec": spec})
        };
        let found = verdict("Service", service(&old), service(&new));
        assert_eq!(found, Verdict { timing: expected, unjudged: None }, "{field}: {old} to {new}");
    }
}

#[test]
fn what_adds_goes_first_and_what_is_not_understood_waits_and_is_named() {
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
    let rules =
        |verbs: &[&str]| json!({"rules": Vec::from_iter(verbs.iter().map(|it| json!({"verbs": [it]})))});
    let claim = |size: &str| json!({"spec": {"resources": {"requests": {"storage": size}}}});
    let schema =
        |it: Value| json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": it}}]}});
    let (none, field) = (json!({}), json!({"properties": {"a": {"type": "string"}}}));
    let policy = |spec: Value| json!({"spec": spec});
    for (kind, old, new, timing, unjudged) in [
        ("Role", rules(&["get"]), rules(&["get", "list"]), First, ""),
        ("Role", rules(&["get"]), rules(&["list"]), AfterPods, ""),
        (
            "RoleBinding",
            json!({"subjects": [{"name": "a"}]}),
            json!({"subjects": [{"name": "b"}]}),
            AfterPods,
            "",
        ),
        ("ServiceAccount", none.clone(), json!({"imagePullSecrets": [{"name": "a"}]}), First, ""),
        ("ServiceAccount", json!({"imagePullSecrets": [{"name": "a"}]}), none.clone(), AfterPods, ""),
        ("ServiceAccount", none.clone(), json!({"automountServiceAccountToken": false}), AfterPods, ""),
        ("ServiceAccount", none.clone(), annotated("role", "a"), First, ""),
        (
            "ServiceAccount",
            annotated("role", "a"),
            annotated("role", "b"),
            AfterPods,
            "metadata.annotations.role",
        ),
        ("PersistentVolumeClaim", claim("1Gi"), claim("2Gi"), First, ""),
        (
            "PersistentVolumeClaim",
            policy(json!({})),
            policy(json!({"volumeAttributesClassName": "slow"})),
            AfterPods,
            "spec.volumeAttributesClassName",
        ),
        (
            "NetworkPolicy",
            policy(json!({})),
            policy(json!({"ingress": [{}], "policyTypes": ["Ingress"]})),
            First,
            "",
        ),
        ("NetworkPolicy", policy(json!({})), policy(json!({"egress": [{}]})), AfterPods, ""),
        ("NetworkPolicy", policy(json!({"ingress": [{}]})), policy(json!({})), AfterPods, ""),
        ("Ingress", none.clone(), annotated("auth-url", "a"), WithTraffic, "metadata.annotations.auth-url"),
        ("Ingress", labelled("helm.sh/chart", "a-1"), labelled("helm.sh/chart", "a-2"), First, ""),
        ("Widget", policy(json!({"a": [1]})), policy(json!({"a": [1, 2]})), AfterPods, "spec.a"),
        ("Widget", policy(json!({"a": [1, 2]})), policy(json!({"a": [2, 1]})), AfterPods, "spec.a"),
        ("Widget", annotated("baton.dev/apply-first", "true"), policy(json!(1)), AfterPods, "spec"),
        ("Widget", policy(json!(1)), annotated("baton.dev/apply-first", "true"), First, ""),
        ("CustomResourceDefinition", schema(json!({"properties": {}})), schema(field.clone()), First, ""),
        (
            "CustomResourceDefinition",
            schema(field),
            schema(json!({"properties": {}})),
            AfterPods,
            "spec.versions.schema",
        ),
    ] {
        let found = verdict(kind, old.clone(), new.clone());
        assert_eq!(
            (found.timing, found.unjudged.as_deref().unwrap_or_default()),
            (timing, unjudged),
            "{kind}: {old} to {new}"
        );
    }
}

#[test]
fn a_new_object_waits_if_it_would_shut_pods_out_or_take_their_requests() {
    let policy =
        |app: &str| object("NetworkPolicy", json!({"spec": {"podSelector": {"matchLabels": {"app": app}}}}));
    let ingress = |host: &str| {
        let paths = json!([{"backend": {"service": {"name": "api", "port": {"number": 80}}}}]);
        object("Ingress", json!({"spec": {"rules": [{"host": host, "http": {"paths": paths}}]}}))
    };
    for (beside, new, expected) in [
        (vec![], policy("web"), AfterPods),
        (vec![], policy("database"), AfterPods),
        (vec![policy("database")], policy("database"), First),
        (vec![policy("web")], policy("web"), First),
        (vec![], object("ResourceQuota", json!({})), AfterPods),
        (vec![ingress("*.example.com")], ingress("a.example.com"), WithTraffic),
        (vec![ingress("b.example.com")], ingress("a.example.com"), First),
        (vec![], object("Widget", json!({})), First),
    ] {
        let own = bundle(std::slice::from_ref(&new));
        assert_eq!(own.shared[0].judge_as_new(&own, &[&bundle(&beside)]).timing, expected, "{new}");
        assert_eq!(own.shared[0].judge_as_new(&own, &[]).timing, First);
    }
}

#[test]
fn a_widened_role_has_exactly_the_rules_of_both() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rules = [(); 2].map(|()| {
            Vec::from_iter((0..5).filter(|_| random.bool()).map(|it| json!({"verbs": [it.to_string()]})))
        });
        let [own, other] = rules.each_ref().map(|rules| bundle(&[object("Role", json!({"rules": rules}))]));
        let widened = own.shared[0].widened(&own, &[&other], |_| false).unwrap_or(own.shared[0].clone());
        let set = |rules: &[Value]| std::collections::BTreeSet::from_iter(rules.iter().map(Value::to_string));
        assert_eq!(set(widened.manifest["rules"].as_array().unwrap()), set(&rules.concat()), "seed {seed}");
    }
}

#[test]
fn a_widened_service_is_valid_and_keeps_each_port_that_an_ingress_could_name() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [own, other] = [(); 2].map(|()| {
            let (mut numbers, mut names) = ([80, 81, 82], ["a", "b", "c"]);
            random.shuffle(&mut numbers);
            random.shuffle(&mut names);
            let count = random.usize(1..=3);
            let port = |at: usize| json!({"port": numbers[at], "name": (count > 1 || seed % 2 == 0).then_some(names[at])});
            bundle(&[object("Service", json!({"spec": {"selector": {"app": "web"}, "ports": Vec::from_iter((0..count).map(port))}}))])
        });
        let widened = own.shared[0].widened(&own, &[&other], |_| true).unwrap_or(own.shared[0].clone());
        let ports = |it: &Shared, field: &str| {
            Vec::from_iter(
                it.manifest["spec"]["ports"].as_array().unwrap().iter().map(|it| it[field].clone()),
            )
        };
        let (numbers, names) = (ports(&widened, "port"), ports(&widened, "name"));
        assert!(
            [&own, &other].iter().flat_map(|it| ports(&it.shared[0], "port")).all(|it| numbers.contains(&it)),
            "seed {seed}"
        );
        assert!(widened.provides.includes(&own.shared[0].provides), "seed {seed}");
        let is_unique = |name: &Value| name.is_string() && names.iter().filter(|it| *it == name).count() == 1;
        assert!(names.len() == 1 || names.iter().all(is_unique), "seed {seed}: {names:?}");
    }
}

#[test]
fn a_widened_secret_gains_keys_and_keeps_its_values_however_they_are_written() {
    let shared = json!({"annotations": {"baton.dev/shared": "true"}});
    let old =
        bundle(&[object("Secret", json!({"metadata": shared, "data": {"kept": "YQ==", "gone": "YQ=="}}))]);
    let new =
        bundle(&[object("Secret", json!({"metadata": shared, "stringData": {"kept": "b", "new": "b"}}))]);
    let widened = old.shared[0].widened(&old, &[&new], |_| false).unwrap();
    assert_eq!(widened.manifest["data"], json!({"kept": "YQ==", "gone": "YQ==", "new": "Yg=="}));
    assert_eq!(widened.digest, digest(format!("{}{}", new.shared[0].digest, old.shared[0].digest)));
}
