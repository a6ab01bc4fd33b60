use baton_api::{Strategy, WorkloadKind};
use serde_json::json;

use super::*;
use crate::model::Selects;

pub fn deployment(name: &str) -> Value {
    let labels = json!({"app": "shop", "part": name});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "app", "image": "shop", "resources": {"limits": {"cpu": 1}, "requests": {"cpu": 0.5}}}]},
        }},
    })
}

pub fn workload(kind: WorkloadKind, name: &str) -> Value {
    with(deployment(name), "/kind", json!(kind))
}

pub fn strategy(mode: &str) -> Strategy {
    let all = json!({"incumbent": 0, "contender": 100});
    serde_json::from_value(
        json!({"mode": mode, "steps": [{"name": "full", "capacity": all, "traffic": all}]}),
    )
    .unwrap()
}

pub fn service(name: &str, selector: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
           "spec": {"selector": selector, "ports": [{"port": 80, "targetPort": 8080}]}})
}

pub fn with(mut manifest: Value, pointer: &str, value: Value) -> Value {
    let path = pointer.split('/').skip(1);
    *path.fold(&mut manifest, |inner, field| match field.parse::<usize>() {
        Ok(index) => &mut inner[index],
        Err(_) => &mut inner[field],
    }) = value;
    manifest
}

pub fn bundle(manifests: &[Value]) -> Result<Bundle, BundleError> {
    Bundle::from_manifests("shop", "shop", manifests)
}

#[test]
fn each_service_stands_before_the_deployments_that_it_selects() {
    let bundle = bundle(&[
        deployment("web"),
        deployment("worker"),
        service("shop", json!({"part": "web"})),
        service("metrics", json!({"app": "shop"})),
        service("database", json!({"app": "postgres"})),
    ])
    .unwrap();
    assert_eq!(Vec::from_iter(&bundle.workload("web").unwrap().services), ["metrics", "shop"]);
    assert_eq!(Vec::from_iter(&bundle.workload("worker").unwrap().services), ["metrics"]);
    assert!(!bundle.service("database").unwrap().provides.is_routed());

    let selects = |service: &str, selects: Selects, workload: &str| {
        let pod = bundle.workload(workload).unwrap().for_release("shop", "v1");
        let labels = &pod["spec"]["template"]["metadata"]["labels"];
        selector("shop", service, &selects).iter().all(|(key, value)| labels[key] == **value)
    };
    assert!(selects("shop", Selects::Split, "web") && selects("shop", Selects::Release("v1".into()), "web"));
    assert!(
        !selects("shop", Selects::Split, "worker") && !selects("shop", Selects::Release("v2".into()), "web")
    );
}

#[test]
fn bad_manifests_are_refused_with_the_cause() {
    let other = |api_version: &str, kind: &str, name: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    for (manifest, cause) in [
        (json!({}), "manifests[2] has no apiVersion"),
        (json!({"apiVersion": "v1", "kind": "List", "items": []}), "is a List"),
        (json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": 7}), "has no metadata.name"),
        (other("v1", "ConfigMap", "../secrets/x"), "does not allow"),
        (other("v1?x=", "ConfigMap", "x"), "does not allow"),
        (other("baton.dev/v1alpha1", "Release", "x"), "keeps for itself"),
        (other("v1", "ConfigMap", "baton-ledger-x"), "keeps for itself"),
        (with(other("v1", "Secret", "x"), "/stringdata", json!({})), "unknown field stringdata"),
        (other("apps/v1", "Deployment", "x"), "it has no spec"),
        (deployment("web"), "Deployment web is in the manifests twice"),
        (with(deployment("x"), "/metadata/namespace", json!("bank")), "for the namespace bank"),
        (with(deployment("x"), "/metadata/labels", json!({"a": 1})), "metadata: invalid type"),
        (with(deployment("x"), "/spec/replicas", json!("many")), "Deployment x cannot be decoded"),
        (with(deployment("x"), "/spec/replicas", json!(-1)), "negative"),
        (with(deployment("x"), "/spec/selector", json!([])), "cannot be decoded"),
        (with(deployment("x"), "/apiVersion", json!("extensions/v1beta1")), "apps/v1"),
        (with(deployment("x"), "/metadata/annotations", json!({"baton.dev/shared": "true"})), "selects both"),
    ] {
        let error =
            bundle(&[deployment("web"), service("shop", json!({"app": "shop"})), manifest]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error} should say {cause}");
    }
    assert_eq!(bundle(&[]), Err(Invalid::NoWorkload.into()));
}

#[test]
fn a_bad_secret_is_refused_without_its_value() {
    for (field, value) in [("data", json!({"key": "not base64: hunter2"})), ("stringData", json!("hunter2"))]
    {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "x"}, field: value});
        let error = bundle(&[deployment("web"), secret]).unwrap_err().to_string();
        assert!(error.starts_with("Secret x cannot be decoded") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn an_exported_object_reads_like_a_clean_one() {
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "1", "resourceVersion": "2", "labels": null,
                          "creationTimestamp": null, "annotations": {"deployment.kubernetes.io/revision": "3"}});
    let exported = with(with(deployment("web"), "/metadata", metadata), "/status", json!({"replicas": 3}));
    assert_eq!(bundle(&[exported]), bundle(&[deployment("web")]));

    let addressed = |ip: &str| with(service("shop", json!({})), "/spec/clusterIP", ip.into());
    let exported = |ip| bundle(&[deployment("web"), with(addressed(ip), "/metadata/uid", "1".into())]);
    assert_eq!(exported("10.0.0.7"), bundle(&[deployment("web"), service("shop", json!({}))]));
    assert_eq!(exported("None"), bundle(&[deployment("web"), addressed("None")]));
}

#[test]
fn a_change_cuts_off_the_incumbent_only_when_it_takes_something_away() {
    let ports = |ports: Value| Provides::of_service(&json!({"ports": ports}), true);
    let old = ports(json!([{"port": 80}]));
    for (new, includes, contradicts) in [
        (json!([{"port": 80, "targetPort": 80, "protocol": "TCP", "name": "http"}]), true, false),
        (json!([{"port": 80}, {"port": 443}]), true, false),
        (json!([{"port": 443}]), false, false),
        (json!([{"port": 80, "targetPort": 9090}]), false, true),
    ] {
        let new = ports(new);
        assert_eq!((new.includes(&old), new.contradicts(&old)), (includes, contradicts), "{new:?}");
    }

    let id = ObjectId { group: "networking.k8s.io".into(), kind: "Ingress".into(), name: "shop".into() };
    let ingress = |services: &[&str]| {
        let paths: Vec<_> =
            services.iter().map(|name| json!({"backend": {"service": {"name": name}}})).collect();
        Provides::of(&id, &json!({"spec": {"rules": [{"http": {"paths": paths}}]}}), false)
    };
    assert!(ingress(&["a"]).includes(&ingress(&["a"])) && !ingress(&["a", "b"]).includes(&ingress(&["a"])));
}

#[test]
fn long_names_stay_valid_and_distinct() {
    let release = format!("{}.{}", "a".repeat(51), "b".repeat(11));
    let (web, api) = (deployment_name(&release, "web"), deployment_name(&release, "api"));
    assert!(web.len() <= 63 && web != api && !web.contains(".-"), "{web}");
}

#[test]
fn a_stored_bundle_opens_whole_and_a_damaged_one_is_refused() {
    let bundle = bundle(&[deployment("web"), service("shop", json!({"app": "shop"}))]).unwrap();
    let bytes = bundle.compress().unwrap();
    assert_eq!(Bundle::expand(&bytes).unwrap(), bundle);
    assert!(Bundle::expand(&bytes[..bytes.len() / 2]).is_err());
}
