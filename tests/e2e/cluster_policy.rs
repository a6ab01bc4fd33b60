//! What a Cluster lets a namespace do.

use crate::harness::*;

#[test]
fn cluster_scoped_objects_need_every_chosen_clusters_permission_and_belong_to_one_namespace() {
    let fleet = Exclusive::take();
    let (app, other) = (fleet.app(), fleet.app());
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": app.namespace}});
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"}, "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}});
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}});
    let chart = Chart::create().with("crds/widget.yaml", &definition.to_string());
    let chart = chart.with("templates/more.yaml", &format!("{role}\n---\n{widget}"));
    let repository = Repository::of(&chart, &["1.0.0"]);
    let allow = |member| {
        hub().patch(
            Kind::Cluster,
            member,
            json!({"spec": {"clusterScopedNamespaces": [app.namespace, other.namespace]}}),
        )
    };
    let widgets =
        || kubectl(&["--context", LATE, "-n", &app.namespace, "get", "widgets.example.com", "-o", "name"]);

    let kinds = ["clusterroles", "customresourcedefinitions", "widgets"];
    let rules =
        json!([{"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "create", "patch", "delete"]}]);
    let more = json!({"metadata": {"name": "more", "labels": {"baton.dev/aggregate-to-member": "true"}}, "rules": rules});
    BOTH.iter().for_each(|member| _ = app.member(member).create(Kind::ClusterRole, more.clone()));
    allow(EARLY);
    let v1 = app
        .release("v1")
        .chart(&repository.url, "1.0.0", json!({}))
        .steps([])
        .strategy("onFailure", "Abort")
        .apply();
    v1.wait_report(
        "Invalid",
        &["is cluster-scoped", &format!("spec.clusterScopedNamespaces of Cluster {LATE}.")],
    );
    assert_eq!(app.member(EARLY).find(Kind::ClusterRole, &app.namespace), None);
    allow(LATE);
    v1.wait_phase("Complete");
    assert_mentions(&widgets(), &["one"]);
    assert!(
        !controller_log().contains("cannot apply Widget one"),
        "it came before its definition was Established"
    );

    other
        .release("v1")
        .with(role)
        .apply()
        .wait_report("ContenderUnhealthy", &["ClusterRole", "already exists"]);
    other.release("v2").ship();
    app.release("v2").ship();
    wait_until("both are gone", || {
        app.member(LATE).find(Kind::ClusterRole, &app.namespace).is_none() && widgets().is_empty()
    });
}

#[test]
fn a_cluster_takes_only_the_namespaces_that_it_lists() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    hub().patch(Kind::Cluster, LATE, json!({"spec": {"namespaces": ["another"]}}));
    let in_us = app.release("v1").placement(json!({"regions": [{"name": "us"}]})).apply();
    in_us.wait_report("Pending", &[&format!("is not in spec.namespaces of Cluster {LATE}")]);
    app.release("v2").ship();
    assert_eq!(
        (app.sizes(EARLY), app.member(LATE).find(Kind::Namespace, &app.namespace)),
        ("v2=4".into(), None)
    );
}
