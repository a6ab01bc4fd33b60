//! Autoscalers and disruption budgets. The sandbox's autoscaler has no metrics, and only enforces its bounds.

use crate::harness::*;

const HPA: Kind = Kind::HorizontalPodAutoscaler;

fn install_kinds() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let file = "tests/fixtures/autoscaler-kinds.yaml";
        kubectl(&["--context", LATE, "create", "-f", file]);
        kubectl(&["--context", LATE, "wait", "--for=condition=Established", "-f", file]);
    });
}

fn scaled_object() -> Value {
    let triggers = json!([{"type": "cpu", "metricType": "Utilization", "metadata": {"value": "50"}}]);
    json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "shop"},
        "spec": {"scaleTargetRef": {"name": "web"}, "triggers": triggers, "advanced": {"restoreToOriginalReplicaCount": true}}})
}

#[test]
fn each_cluster_keeps_the_size_that_it_ran_through_an_overtaking_and_within_the_new_bounds() {
    let app = App::new();
    app.release("v1").replicas(1).with(autoscaler(2, 20)).ship();
    app.assert_runs(&BOTH, "v1=2", "v1=2");
    app.member(EARLY).patch(HPA, "shop", json!({"spec": {"minReplicas": 8}}));
    app.autoscale(LATE, "v1-web", 4);
    app.wait_runs(&[EARLY], "v1=8", "v1=8");
    app.wait_runs(&[LATE], "v1=4", "v1=4");
    app.require_endpoints(&[EARLY], 6);
    app.require_endpoints(&[LATE], 4);

    app.release("v2").with(autoscaler(2, 20)).steps([step("surge", [100, 100], [50, 50])]).reach("surge");

    app.assert_runs(&[EARLY], "v1=8 v2=8", "v1=8 v2=8");
    assert!(BOTH.iter().all(|member| app.member(member).names(HPA) == ["v1-shop", "v2-shop"]));

    let v3 = app.release("v3").with(autoscaler(2, 6)).reach("canary");
    assert_eq!((app.sizes(EARLY), app.sizes(LATE)), ("v1=4 v3=3".into(), "v1=2 v3=2".into()));
    v3.finish();
    assert_eq!((app.sizes(EARLY), app.sizes(LATE)), ("v3=6".into(), "v3=4".into()));
    assert_eq!(app.autoscaled(LATE, HPA), "v3-web");

    app.member(LATE).patch(HPA, "shop", json!({"spec": {"minReplicas": 5}}));
    app.wait_runs(&[LATE], "v3=5", "v3=5");
    app.member(LATE).patch(
        Kind::Deployment,
        "v3-web",
        json!({"metadata": {"annotations": {"baton.dev/full-size": "9"}}}),
    );
    let deployment = eventually("the edit is undone", || {
        Some(app.member(LATE).get(Kind::Deployment, "v3-web"))
            .filter(|it| it["metadata"]["annotations"]["baton.dev/full-size"] == "4")
    });
    let writers = deployment["metadata"]["managedFields"].as_array().unwrap().iter();
    let writers: Vec<_> = writers
        .filter(|it| it["fieldsV1"]["f:spec"]["f:replicas"].is_object())
        .map(|it| &it["manager"])
        .collect();
    assert_eq!(
        (&deployment["spec"]["replicas"], writers),
        (&json!(5), vec![&json!("kube-controller-manager")])
    );
}

#[test]
fn a_serving_pod_of_an_autoscaled_side_gets_a_low_deletion_cost_before_it_is_turned_off() {
    const COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    let app = App::new();
    let draft = |name| {
        app.release(name).replicas(4).with(autoscaler(4, 20)).placement(json!({"regions": [{"name": "us"}]}))
    };
    // A cost from the manifest is not taken for one that Baton has to clear.
    draft("v1").set("spec/manifests/0/spec/template/metadata/annotations", json!({COST: "-500"})).ship();
    draft("v2").steps([step("half", [50, 50], [50, 50])]).reach("half");
    for deployment in ["v1-web", "v2-web"] {
        app.autoscale(LATE, deployment, 3);
    }
    app.wait_runs(&[LATE], "v1=3 v2=3", "v1=3 v2=3");
    app.require_endpoints(&[LATE], 4);
    let start = app.member(LATE).create(Kind::ConfigMap, config_map("mark", ""));

    app.autoscale(LATE, "v1-web", 2);

    app.wait_runs(&[LATE], "v1=2 v2=3", "v1=2 v2=2");
    let events = app.member(LATE).events_since(&start, &[Kind::Pod]);
    let pods = events.iter().map(|it| &it["object"]).filter(|pod| name_of(pod).starts_with("v2"));
    let marks = |pod: &Value| {
        let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
        json!([labels["baton.dev/traffic"], annotations[COST], annotations["baton.dev/turning-off"]])
    };
    assert_eq!(
        Vec::from_iter(pods.map(marks)),
        [json!(["on", "-500", "true"]), json!(["off", "-1000", null])]
    );
    for name in app.serving_pods(LATE).iter().filter(|it| it.starts_with("v1")) {
        assert_eq!(marks(&app.member(LATE).get(Kind::Pod, name)), json!(["on", "-500", null]));
    }
}

#[test]
fn a_scaled_object_may_go_to_zero_and_is_gone_before_a_rollout_scales_anything() {
    let app = App::new();
    install_kinds();
    let scaled = scaled_object();
    let draft = |name| {
        app.release(name).replicas(1).with(scaled.clone()).placement(json!({"regions": [{"name": "us"}]}))
    };
    let v1 = draft("v1").ship();
    let installed = app.member(LATE).get(Kind::ScaledObject, "shop");
    assert_eq!(
        (&installed["spec"]["scaleTargetRef"], &installed["spec"]["advanced"]),
        (&json!({"name": "v1-web"}), &json!({"restoreToOriginalReplicaCount": false}))
    );
    app.autoscale(LATE, "v1-web", 0);
    remains("it stays at zero, and well", || app.sizes(LATE).is_empty() && v1.status().phase() == "Complete");

    app.member(LATE).patch(
        Kind::ScaledObject,
        "shop",
        json!({"metadata": {"finalizers": ["finalizer.keda.sh/x"]}}),
    );
    let v2 = draft("v2").target("canary").apply();
    wait_until("it is being deleted", || {
        app.member(LATE).get(Kind::ScaledObject, "shop")["metadata"]["deletionTimestamp"].is_string()
    });
    app.autoscale(LATE, "v1-web", 4);
    remains("nothing else is scaled", || app.sizes(LATE) == "v1=4");
    app.member(LATE).patch(Kind::ScaledObject, "shop", json!({"metadata": {"finalizers": null}}));
    v2.wait_achieved("canary");
    app.assert_runs(&[LATE], "v1=2 v2=2", "v1=2 v2=2");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!((app.sizes(LATE), app.autoscaled(LATE, Kind::ScaledObject)), ("v1=4".into(), "v1-web".into()));
}

#[test]
fn a_scaled_object_comes_after_its_deployment_and_keeps_a_pause_through_a_rollout() {
    const PAUSE: &str = "autoscaling.keda.sh/paused-replicas";
    let (app, mut scaled) = (App::new(), scaled_object());
    install_kinds();
    scaled["spec"]["minReplicaCount"] = 2.into();
    let draft = |name| app.release(name).with(scaled.clone()).placement(json!({"regions": [{"name": "us"}]}));
    let member = app.prepare(LATE);
    member.list(Kind::ScaledObject);
    let start = member.create(Kind::ConfigMap, config_map("mark", ""));
    draft("v1").ship();
    assert_eq!(
        member.events_since(&start, &[Kind::Deployment, Kind::ScaledObject])[0]["object"]["kind"],
        "Deployment"
    );

    member.patch(Kind::ScaledObject, "shop", json!({"metadata": {"annotations": {PAUSE: "0"}}}));
    app.autoscale(LATE, "v1-web", 0);
    remains("it stays at zero", || app.sizes(LATE).is_empty());
    draft("v2").ship();
    let pause = member.get(Kind::ScaledObject, "shop")["metadata"]["annotations"][PAUSE].take();
    assert_eq!(
        (pause, app.autoscaled(LATE, Kind::ScaledObject), app.sizes(LATE)),
        ("0".into(), "v2-web".into(), String::new())
    );

    member.patch(Kind::ScaledObject, "shop", json!({"metadata": {"annotations": {PAUSE: null}}}));
    app.autoscale(LATE, "v2-web", 2);
    app.wait_runs(&[LATE], "v2=2", "v2=2");
    assert!(member.get(Kind::ScaledObject, "shop")["metadata"]["annotations"][PAUSE].is_null());
}

#[test]
fn a_vertical_autoscaler_is_never_replaced_and_each_target_has_the_same_selector() {
    let app = App::new();
    install_kinds();
    let vertical = json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "shop"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    let [first, second] = ["v1", "v2"].map(|name| {
        app.release(name)
            .replicas(2)
            .with(vertical.clone())
            .placement(json!({"regions": [{"name": "us"}]}))
            .ship();
        let (mut installed, target) =
            (app.member(LATE).get(Kind::VerticalPodAutoscaler, "shop"), format!("{name}-web"));
        assert_eq!(installed["spec"]["targetRef"]["name"], target);
        (
            installed["metadata"]["uid"].take(),
            app.member(LATE).get(Kind::Deployment, &target)["spec"]["selector"].take(),
        )
    });
    assert_eq!(first, second);
    app.assert_runs(&[LATE], "v2=2", "v2=2");
}

#[test]
fn every_pod_that_serves_is_under_exactly_one_disruption_budget_whatever_its_name_and_selector() {
    let app = App::new();
    let draft = |name: &str, budget_name| {
        let labels = json!({"app": "web", "version": name});
        app.release(name)
            .set("spec/manifests/0/spec/template/metadata/labels", labels.clone())
            .with(budget(budget_name, labels))
    };
    let wait_covered = |expected: Value| {
        wait_until(&format!("the budgets cover {expected}"), || {
            let budgets = app.member(LATE).list(Kind::PodDisruptionBudget);
            budgets.iter().map(|it| (name_of(it), it["status"]["currentHealthy"].clone())).collect::<Value>()
                == expected
        });
    };
    draft("v1", "shop").ship();
    let v2 = draft("v2", "shop").reach("staging");
    wait_covered(json!({"shop": 4}));
    v2.reach("canary");
    wait_covered(json!({"shop": 4}));
    let rule = || {
        let spec = app.member(LATE).get(Kind::PodDisruptionBudget, "shop")["spec"].take();
        json!([spec["minAvailable"], spec["maxUnavailable"]])
    };
    assert_eq!(rule(), json!([3, null]));
    v2.finish();
    assert_eq!(rule(), json!([null, 1]));
    let v3 = draft("v3", "renamed").reach("staging");
    wait_covered(json!({"shop": 4, "renamed": 1}));
    v3.finish();
    wait_covered(json!({"renamed": 4}));
    draft("v4", "one")
        .with(budget("two", json!({"app": "web"})))
        .apply()
        .wait_report("Invalid", &["Deployment web is under both"]);
}
