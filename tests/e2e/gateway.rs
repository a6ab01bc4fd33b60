//! The GatewayAPI provider against gateways that answer as they are told. `requests` has a real one.

use crate::harness::gateway::{Answer, Parents, backends};
use crate::harness::*;

fn draft(app: &App, name: &str) -> Draft {
    app.release(name).through_gateway().placement(json!({"regions": [{"name": "eu"}]}))
}

fn weights(app: &App) -> String {
    backends(&app.member(EARLY).get(Kind::HTTPRoute, "shop"), 0)
}

#[test]
fn routes_of_both_kinds_and_the_mesh_form_are_weighted_and_nothing_else_in_them_changes() {
    let app = App::new();
    let _parents = Parents::of(&app, EARLY);
    let other_rule =
        json!({"matches": [{"method": {"service": "Old"}}], "backendRefs": [{"name": "legacy", "port": 80}]});
    let filters = json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": {"remove": ["a"]}}]);
    let mesh = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GRPCRoute", "metadata": {"name": "mesh"}, "spec": {
        "parentRefs": [{"group": "", "kind": "Service", "name": "shop"}],
        "rules": [{"filters": filters, "backendRefs": [{"name": "shop", "port": 80, "weight": 80}, {"name": "legacy", "port": 80, "weight": 20}]}, other_rule]}});
    draft(&app, "v1").with(mesh.clone()).ship();
    app.require_endpoints(&[EARLY], 4);
    let v2 = draft(&app, "v2").with(mesh.clone()).steps([step("few", [100, 1], [95, 5])]).reach("few");
    let route = app.member(EARLY).get(Kind::GRPCRoute, "mesh");
    assert_eq!(
        (weights(&app), backends(&route, 0)),
        ("shop-v1=95 shop-v2=5".into(), "shop-v1=76 shop-v2=4 legacy=20".into())
    );
    let spec = &route["spec"];
    assert_eq!(
        (&spec["parentRefs"], &spec["rules"][0]["filters"], &spec["rules"][1]),
        (&mesh["spec"]["parentRefs"], &filters, &other_rule)
    );
    assert_eq!(["shop-v1", "shop-v2"].map(|name| app.serving_behind(EARLY, name)), ["v1=4", "v2=1"]);
    app.wait_targets("v2");
    wait_until("the share is reported", || {
        app.hub().get(Kind::TrafficTarget, "v2")["status"]["summary"].to_string().contains("v2 5%")
    });

    app.member(EARLY).delete(Kind::Service, "shop-v2");
    app.member(EARLY).patch(Kind::HTTPRoute, "shop", json!({"spec": {"rules": []}}));
    wait_until("the edits are undone", || {
        weights(&app) == "shop-v1=95 shop-v2=5" && app.serving_behind(EARLY, "shop-v2") == "v2=1"
    });
    v2.finish();
    assert_eq!(
        (weights(&app), app.member(EARLY).names(Kind::Service)),
        ("shop-v2=100".into(), vec!["shop".into(), "shop-v2".into()])
    );

    draft(&app, "v3").strategy("trafficProvider", "Pods").ship();
    assert_eq!(weights(&app), "shop");
    wait_until("only the plain Service is left", || app.member(EARLY).names(Kind::Service) == ["shop"]);
}

#[test]
fn nothing_shrinks_until_the_route_is_accepted_and_a_rejection_has_its_cause() {
    let app = App::new();
    let parents = Parents::of(&app, EARLY);
    draft(&app, "v1").ship();
    app.require_endpoints(&[EARLY], 4);
    let v2 = draft(&app, "v2").reach("staging");
    parents.answer(Answer::Nothing);
    v2.target("canary");
    wait_until("the route is written", || weights(&app) == "shop-v1=50 shop-v2=50");
    v2.wait_report("Progressing", &["waiting for HTTPRoute shop to be accepted"]);
    remains("the incumbent is whole", || {
        app.runs(&[EARLY], "v1=4 v2=2", "v1=4") && app.serving_behind(EARLY, "shop-v1") == "v1=4"
    });
    parents.answer(Answer::Reject);
    v2.wait_report("Blocked", &["HTTPRoute shop is rejected by Gateway edge: NotAllowedByListeners"]);
    parents.answer(Answer::Accept);
    v2.wait_achieved("canary");
    app.assert_runs(&[EARLY], "v1=2 v2=2", "v1=2 v2=2");

    app.require_endpoints(&[EARLY], 0);
    app.break_pods(&[EARLY], "v2", Fault::CrashAtOnce);
    wait_until("the dead side has no weight", || weights(&app) == "shop-v1=50");
    let mut pods = app.pods(EARLY, "v2");
    block_on(member(EARLY).break_pods(&pods.remove(0), Fault::CrashAtOnce)).unwrap();
    app.fix_pods(&[EARLY], "v2");
    wait_until("it has its weight back with its first pod", || weights(&app) == "shop-v1=50 shop-v2=50");
}

#[test]
fn a_mesh_that_gives_no_generation_is_believed_only_once_it_has_answered_again() {
    let app = App::new();
    let parents = Parents::of(&app, EARLY);
    parents.answer(Answer::AcceptAsLinkerd);
    let mesh = |name| {
        draft(&app, name)
            .set(
                "spec/manifests/2/spec/parentRefs",
                json!([{"group": "core", "kind": "Service", "name": "shop", "port": 80}]),
            )
            .set("spec/manifests/2/spec/rules/0/backendRefs/0/group", "core")
    };
    mesh("v1").ship();
    app.require_endpoints(&[EARLY], 4);
    let v2 = mesh("v2").reach("staging");
    parents.answer(Answer::Nothing);
    v2.target("canary");
    wait_until("the route is written", || weights(&app) == "shop-v1=50 shop-v2=50");
    remains("the incumbent is whole, and the mesh goes on using the route", || {
        let route = app.member(EARLY).get(Kind::HTTPRoute, "shop");
        app.runs(&[EARLY], "v1=4 v2=2", "v1=4")
            && route["status"]["parents"][0]["conditions"][0]["status"] == "True"
    });
    parents.answer(Answer::AcceptAsLinkerd);
    v2.wait_achieved("canary");
    app.assert_runs(&[EARLY], "v1=2 v2=2", "v1=2 v2=2");
}

#[test]
fn each_release_service_has_its_releases_policies_before_it_has_pods_and_takes_them_with_it() {
    const POLICY: Kind = Kind::BackendTLSPolicy;
    let app = App::new();
    let (parents, member) = (Parents::of(&app, EARLY), app.member(EARLY));
    parents.answer(Answer::AcceptAsNginx);
    let draft = |name: &str, policy: &str| {
        let spec = json!({"targetRefs": [{"group": "", "kind": "Service", "name": "shop"}], "validation": {"hostname": name}});
        draft(&app, name)
            .strategy("preview", true)
            .set("spec/manifests/1/metadata/annotations", json!({"konghq.com/protocol": "https", "cloud.google.com/neg": "{}"}))
            .set("spec/manifests/1/spec/ports/0/appProtocol", "https")
            .set("spec/manifests/2/spec/parentRefs/0/port", 80)
            .with(json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "BackendTLSPolicy", "metadata": {"name": policy}, "spec": spec}))
    };
    // Each copy's name, its target, and the release that it came from.
    let copies = || {
        let copies =
            member.list(POLICY).into_iter().filter(|it| it["metadata"]["ownerReferences"].is_array());
        Value::from_iter(copies.map(|it| {
            json!([name_of(&it), it["spec"]["targetRefs"][0]["name"], it["spec"]["validation"]["hostname"]])
        }))
    };
    draft("v1", "old").ship();
    assert_eq!(
        copies(),
        json!([["old-shop-preview", "shop-preview", "v1"], ["old-shop-v1", "shop-v1", "v1"]])
    );
    let service = member.get(Kind::Service, "shop-v1");
    let annotations = &service["metadata"]["annotations"];
    assert_eq!(
        json!([
            service["spec"]["ports"][0]["appProtocol"],
            annotations["konghq.com/protocol"],
            annotations["cloud.google.com/neg"]
        ]),
        json!(["https", "https", null])
    );

    member.create(POLICY, json!({"metadata": {"name": "new-shop-v2"}}));
    let v2 = draft("v2", "new").target("canary").apply();
    v2.wait_report("ContenderUnhealthy", &["BackendTLSPolicy new-shop-v2 already exists"]);
    wait_until("the preview has moved", || app.serving_behind(EARLY, "shop-preview").starts_with("v2="));
    assert_eq!((weights(&app), app.serving_behind(EARLY, "shop-v2")), ("shop-v1=100".into(), String::new()));
    member.delete(POLICY, "new-shop-v2");
    v2.wait_achieved("canary");
    let of_v2 = [json!(["new-shop-preview", "shop-preview", "v2"]), json!(["new-shop-v2", "shop-v2", "v2"])];
    assert_eq!(copies(), json!([of_v2[0], of_v2[1], ["old-shop-v1", "shop-v1", "v1"]]));
    v2.finish();
    wait_until("the old copy has gone with its Service", || copies() == json!(of_v2));
}

#[test]
fn a_changed_port_is_split_over_the_release_services_in_both_directions() {
    let app = App::new();
    let parents = Parents::of(&app, EARLY);
    let ports = || {
        let route = app.member(EARLY).get(Kind::HTTPRoute, "shop");
        Value::from_iter(
            route["spec"]["rules"][0]["backendRefs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| (it["name"].as_str().unwrap(), it["port"].clone())),
        )
    };
    draft(&app, "v1").ship();
    let v2 = draft(&app, "v2")
        .set("spec/manifests/1/spec/ports/0/port", 81)
        .set("spec/manifests/2/spec/rules/0/backendRefs/0/port", 81)
        .reach("canary");
    assert_eq!(ports(), json!({"shop-v1": 80, "shop-v2": 81}));
    v2.finish();
    parents.answer(Answer::Nothing);
    v2.set_aborted(true);
    v2.wait_mention("v2 keeps its pods, and may get requests");
    wait_until("the route is written", || ports() != json!({"shop-v2": 81}));
    assert_eq!((ports(), app.sizes(EARLY)), (json!({"shop-v1": 80}), "v1=4 v2=4".into()));
    parents.answer(Answer::Accept);
    v2.wait_phase("Aborted");
}

#[test]
fn a_changed_route_waits_for_the_last_move_and_one_that_is_not_accepted_then_fails_the_contender() {
    let app = App::new();
    let _parents = Parents::of(&app, EARLY);
    let parent = || app.member(EARLY).get(Kind::HTTPRoute, "shop")["spec"]["parentRefs"][0]["name"].take();
    draft(&app, "v1").ship();
    let v2 = draft(&app, "v2")
        .set("spec/manifests/2/spec/parentRefs/0/name", "typo")
        .strategy("progressDeadline", "10s");
    let v2 = v2.strategy("onFailure", "Abort").reach("canary");
    assert_eq!(parent(), "edge");
    v2.target("full");
    v2.wait_report("Aborted", &["RouteNotAccepted", "Gateway typo"]);
    assert_eq!((parent(), weights(&app)), ("edge".into(), "shop-v1=100".into()));
}

#[test]
fn a_release_service_whose_name_is_taken_moves_no_traffic() {
    let app = App::new();
    let _parents = Parents::of(&app, EARLY);
    draft(&app, "v1").ship();
    app.member(EARLY).create(Kind::Service, service("shop-v2", "other"));
    app.forbid("v2");
    draft(&app, "v2")
        .steps([step("few", [100, 1], [99, 1])])
        .apply()
        .wait_report("ContenderUnhealthy", &["Service shop-v2 already exists"]);
    remains("the incumbent has it all", || weights(&app) == "shop-v1=100");
}

#[test]
fn missing_kinds_a_missing_route_and_a_header_without_a_gateway_are_each_named() {
    let app = App::new();
    let without_kinds = app.release("v1").through_gateway().placement(json!({"regions": [{"name": "us"}]}));
    without_kinds.apply().wait_report("ContenderUnhealthy", &[LATE, "install the Gateway API CRDs"]);
    app.release("v2")
        .strategy("trafficProvider", "GatewayAPI")
        .apply()
        .wait_report("Invalid", &["no HTTPRoute or GRPCRoute"]);
    let header = app.release("v3").set("spec/strategy/steps/0/header", json!({"name": "a", "value": "b"}));
    assert_mentions(&header.kubectl_apply(&[]).unwrap_err(), &["needs trafficProvider GatewayAPI"]);
}

#[test]
fn a_preview_reaches_only_the_contender_and_goes_with_an_abort() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").strategy("preview", true).reach("staging");
    wait_until("it serves", || {
        BOTH.iter().all(|member| app.serving_behind(member, "shop-preview") == "v2=1")
    });
    app.assert_runs(&BOTH, "v1=4 v2=1", "v1=4");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!(app.member(LATE).names(Kind::Service), ["shop"]);
}
