//! Autoscalers and disruption budgets. The sandbox's autoscaler has no metrics, and only enforces its bounds.

use crate::harness::*;

const HPA: Kind = Kind::HorizontalPodAutoscaler;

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

    let v2 =
        app.release("v2").with(autoscaler(2, 20)).steps([step("surge", [100, 100], [50, 50])]).reach("surge");
    v2.wait_mention("Autoscaling is paused");
    app.assert_runs(&[EARLY], "v1=8 v2=8", "v1=8 v2=8");
    assert!(BOTH.iter().all(|member| app.member(member).names(HPA).is_empty()));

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
fn a_scaled_object_may_go_to_zero_and_is_gone_before_a_rollout_scales_anything() {
    let app = App::new();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    app.member(LATE).create(Kind::CustomResourceDefinition, json!({"metadata": {"name": "scaledobjects.keda.sh"}, "spec": {
        "group": "keda.sh", "scope": "Namespaced", "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    }}));
    let scaled = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "shop"},
        "spec": {"scaleTargetRef": {"name": "web"}, "advanced": {"restoreToOriginalReplicaCount": true}}});
    let draft = |name| {
        app.release(name).replicas(1).with(scaled.clone()).placement(json!({"regions": [{"name": "us"}]}))
    };
    let v1 = draft("v1").ship();
    let installed = app.member(LATE).get(Kind::ScaledObject, "shop");
    assert_eq!(
        installed["spec"],
        json!({"scaleTargetRef": {"name": "v1-web"}, "advanced": {"restoreToOriginalReplicaCount": false}})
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
fn every_pod_is_under_exactly_one_disruption_budget_whatever_its_name_and_selector() {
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
    wait_covered(json!({"shop": 5}));
    v2.finish();
    let v3 = draft("v3", "renamed").reach("staging");
    wait_covered(json!({"shop": 4, "renamed": 1}));
    v3.finish();
    wait_covered(json!({"renamed": 4}));
    draft("v4", "one")
        .with(budget("two", json!({"app": "web"})))
        .apply()
        .wait_report("Invalid", &["Deployment web is under both"]);
}
