//! What a Release puts in a member, and what it leaves alone.

use crate::harness::*;

#[test]
fn the_namespace_is_created_and_objects_carry_batons_labels() {
    let app = App::new();
    assert!(app.member(LATE).find(Kind::Namespace, &app.namespace).is_none());
    app.ship_v1(4);

    let deployment = app.member(LATE).get(Kind::Deployment, "v1-web");
    assert_eq!(deployment["metadata"]["labels"]["baton.dev/application"], "shop");
    assert_eq!(deployment["metadata"]["labels"]["baton.dev/release"], "v1");
    assert_eq!(deployment["spec"]["selector"]["matchLabels"]["baton.dev/release"], "v1");
    let service = app.member(LATE).get(Kind::Service, "shop");
    assert_eq!(service["metadata"]["labels"]["baton.dev/application"], "shop");
    assert!(app.hub().names(Kind::Deployment).is_empty(), "the hub is not a member");
}

#[test]
fn several_deployments_and_services_roll_together_and_each_service_keeps_to_its_own_pods() {
    let app = App::new();
    let release = |name| {
        app.release(name).with_deployment("api", 2).with(service("api", "api")).with_deployment("worker", 6)
    };
    release("v1").ship();
    app.require_endpoints(&BOTH, 4);

    let v2 = release("v2").reach("canary");
    app.assert_runs(&BOTH, "v1=6 v2=6", "v1=2 v2=2");
    assert_eq!(app.serving_behind(LATE, "api"), "v1=1 v2=1");

    v2.finish();
    app.assert_runs(&BOTH, "v2=12", "v2=4");
    assert_eq!(app.serving_behind(LATE, "api"), "v2=2");
}

#[test]
fn an_object_that_is_not_batons_is_reported_and_never_taken_over() {
    let app = App::new();
    let theirs = app.prepare(LATE).create(Kind::Service, service("shop", "theirs"));
    let v1 = app.release("v1").steps([]).apply();
    v1.wait_report("ContenderUnhealthy", &[LATE, "Service", "shop"]);
    assert_eq!(app.member(LATE).get(Kind::Service, "shop"), theirs);

    app.member(LATE).delete(Kind::Service, "shop");
    v1.wait_phase("Complete");
}

#[test]
fn a_deployment_whose_name_another_release_has_taken_is_reported_and_never_scaled() {
    let app = App::new();
    let bare = |name| app.release(name).set("spec/manifests", json!([]));
    bare("a").with_deployment("b-c", 3).with_deployment("d-e", 3).ship();
    for (application, name, workload, taken) in
        [("other", "a-b", "c", "a-b-c"), ("shop", "a-d", "e", "a-d-e")]
    {
        let second = bare(name).set("spec/application", application).with_deployment(workload, 1).apply();
        second.wait_report("ContenderUnhealthy", &[taken, "already exists", "another name"]);
        assert_eq!(app.member(LATE).get(Kind::Deployment, taken)["metadata"]["generation"], 1);
    }
}

#[test]
fn an_object_that_a_member_refuses_is_named_and_the_incumbent_serves_on() {
    let app = App::new();
    app.ship_v1(4);
    let mut refused = service("extra", "web");
    refused["spec"]["ports"][0]["port"] = json!(70_000);
    let v2 = app.release("v2").with(refused).target("full").apply();
    v2.wait_report("ContenderUnhealthy", &["Service", "extra"]);
    BOTH.iter().for_each(|member| assert_eq!(app.serving(member), "v1=4"));
}

#[test]
fn a_damaged_ledger_affects_only_its_own_application() {
    let app = App::new();
    let neighbour = app.neighbour();
    app.ship_v1(4);
    neighbour.ship_v1(4);

    let mut data = app.member(EARLY).get(Kind::ConfigMap, "baton-ledger-shop")["data"].take();
    data.as_object_mut().unwrap().values_mut().for_each(|value| *value = json!("{not json"));
    app.member(EARLY).patch(Kind::ConfigMap, "baton-ledger-shop", json!({"data": data}));

    neighbour.release("v2").reach("full");
    app.assert_runs(&BOTH, "v1=4", "v1=4");
}
