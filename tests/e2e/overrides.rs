//! Overrides on charts, in `baton plan`, and as the API server takes them.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use crate::charts::MADE_UP;
use crate::dashboard::page_of;
use crate::harness::*;
use crate::offline::{run, squeezed};

fn in_region(region: &str, mut entry: Value) -> Value {
    entry["clusters"] = json!({"matchLabels": {"baton.dev/region": region}});
    entry
}

#[test]
fn a_chart_is_rendered_with_each_regions_values_and_a_made_up_password_is_the_same_in_all() {
    let app = App::new();
    let repository = Repository::of(&Chart::create().with("templates/login.yaml", MADE_UP), &["1.0.0"]);
    let overrides = json!([
        in_region("eu", json!({"values": {"replicaCount": 2}})),
        {"patches": [{"target": {"kind": "Service"}, "merge": {"metadata": {"annotations": {"at": "${cluster.region}"}}}}]},
    ]);
    let ship = |name| {
        let draft = app.release(name).chart(&repository.url, "1.0.0", json!({}));
        draft.set("spec/overrides", overrides.clone()).ship();
        let passwords = BOTH.map(|it| app.value_of(it, Kind::Secret, "login"));
        assert!(passwords[0].is_string() && passwords[0] == passwords[1], "{passwords:?}");
        passwords
    };
    assert_eq!(ship("v1"), ship("v2"));
    assert_eq!(BOTH.map(|it| app.sizes(it)), ["v2=2", "v2=1"]);
    let annotation = |it| app.member(it).get(Kind::Service, "shop")["metadata"]["annotations"]["at"].take();
    assert_eq!(BOTH.map(annotation), ["eu", "us"]);
}

#[test]
fn two_hundred_clusters_of_three_kinds_cost_three_renders_and_a_status_of_one_screen() {
    let (fleet, folder) = (Exclusive::take(), tempfile::tempdir().unwrap());
    let (helm, log) = (folder.path().join("helm"), folder.path().join("log"));
    let script =
        format!("#!/bin/sh\necho \"$1\" >> {}\nexec {} \"$@\"\n", log.display(), tools().helm.display());
    std::fs::write(&helm, script).unwrap();
    std::fs::set_permissions(&helm, Permissions::from_mode(0o700)).unwrap();
    let regions = ["eu", "us", "asia"];
    // They have no kubeconfig, and a Release is bundled for them all the same.
    for index in 3..=200 {
        let spec = json!({"region": regions[index % 3], "kubeconfigSecret": "none"});
        hub().create(Kind::Cluster, json!({"metadata": {"name": format!("other-{index}")}, "spec": spec}));
    }
    fleet.start_controller(&["--helm", helm.to_str().unwrap()]);
    let (app, repository) = (fleet.app(), Repository::of(&Chart::create(), &["1.0.0"]));
    let overrides = Vec::from_iter(
        (1..).zip(regions).map(|(size, it)| in_region(it, json!({"values": {"replicaCount": size}}))),
    );
    let draft = app.release("v1").chart(&repository.url, "1.0.0", json!({})).steps([]);
    let v1 = draft.set("spec/overrides", overrides).set("spec/strategy/steps/0/batch", 2).apply();
    v1.wait_report("ClusterUnreachable", &["batch 2 of 100", "2 done, 196 waiting"]);
    assert_eq!(BOTH.map(|it| app.sizes(it)), ["v1=1", "v1=2"]);

    // A render runs Helm twice, to find what the chart makes up.
    assert_eq!(std::fs::read_to_string(log).unwrap().matches("template").count(), 3 * 2);
    let is_own = |it: &&Value| it["metadata"]["labels"]["baton.dev/namespace"] == *app.namespace;
    assert_eq!(hub().list(Kind::Secret).iter().filter(is_own).count(), 3);
    let admin = Person::admin(&app);
    let status = admin.run("status v1");
    assert!(status.lines().count() < 40 && status.contains("And 192 more"), "{status}");
    let served = admin.dashboard();
    let browser = Browser::on(&served);
    browser.open(&page_of(&app, "v1"));
    browser.wait_for("main", &["Batch 2 of 100", "3 different sets of objects"]);
    browser.wait_until("document.querySelectorAll('tr').length < 35");
    browser.assert_legible("large-fleet");
}

#[test]
fn a_null_in_a_patch_removes_a_field_however_it_is_applied_and_mistakes_touch_no_cluster() {
    let app = App::new();
    let draft = |name, entry| app.release(name).steps([]).set("spec/overrides", json!([entry]));
    let merge = |patch| json!({"patches": [{"target": {"kind": "Deployment"}, "merge": patch}]});
    for (name, entry, phrase) in [
        ("a", merge(json!({"metadata": {"namespace": "kube-system"}})), "namespace"),
        ("b", json!({"patches": [{"target": {"kind": "Ingress"}, "merge": {}}]}), "there is no Ingress"),
        ("c", json!({"config": [{"kind": "Secret", "name": "a", "from": "b"}]}), "config[0].name"),
    ] {
        draft(name, in_region("us", entry))
            .apply()
            .wait_report("Invalid", &["in cluster member-2", "overrides[0]", phrase]);
    }
    assert_eq!(app.member(EARLY).find(Kind::Namespace, &app.namespace), None);

    for (name, flags) in [("v1", &[][..]), ("v2", &["--server-side"])] {
        let entry = in_region("eu", merge(json!({"spec": {"replicas": null}})));
        for _ in 0..2 {
            draft(name, entry.clone()).kubectl_apply(flags).unwrap();
        }
        app.stamped(name).wait_phase("Complete");
        assert_eq!(BOTH.map(|it| app.sizes(it)), [1, 4].map(|size| format!("{name}={size}")));
    }
    // An Application is edited, and kubectl then sends a patch.
    for (name, replicas, size) in [("shop-1", json!(2), 2), ("shop-2", Value::Null, 1)] {
        let spec = draft("v3", merge(json!({"spec": {"replicas": replicas}}))).into_application();
        let (file, metadata) =
            (tempfile::NamedTempFile::new().unwrap(), json!({"name": "shop", "namespace": app.namespace}));
        let object = json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
        std::fs::write(&file, object.to_string()).unwrap();
        kubectl(&["apply", "-f", file.path().to_str().unwrap()]);
        app.stamped(name).wait_phase("Complete");
        assert_eq!(app.sizes(LATE), format!("shop={size}"));
    }
    let refusal = app.release("v3").set("spec/strategy/steps/0/batch", "0%").kubectl_apply(&[]).unwrap_err();
    assert_mentions(&refusal, &["batch", "1% to 100%"]);
}

#[test]
fn a_plan_shows_what_each_cluster_of_its_files_gets() {
    let app = App::new();
    let cluster = |name: &str, spec: Value| json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec});
    let patch = json!({"target": {"kind": "Deployment"}, "merge": {"spec": {"replicas": 30, "template": {"spec": {"hostname": "${cluster.vars.host}"}}}}});
    let entry =
        json!({"patches": [patch], "config": [{"kind": "Secret", "name": "login", "from": "login-eu"}]});
    let draft = app.release("v1").with_config(Kind::Secret, "login", json!({}));
    let release = draft.set("spec/overrides", json!([in_region("eu", entry)])).into_object();
    let (us, eu) = (cluster("us-1", json!({})), json!({"region": "eu", "vars": {"host": "a"}}));

    let files = [release.clone(), cluster("eu-1", eu.clone()), cluster("eu-2", eu), us.clone()];
    let plan = |files: &[Value]| run("plan", json!({"apiVersion": "v1", "kind": "List", "items": files}));
    assert_mentions(
        &squeezed(plan(&files).0),
        &[
            "eu-1, eu-2: overrides[0] Secret login from login-eu Deployment web spec.replicas 30",
            "spec.template.spec.hostname \"a\" us-1: no override",
            "canary 15 + 15",
            "canary 2 + 2",
        ],
    );
    let example = squeezed(run("plan", include_str!("../../examples/shop-regions.yaml")).0);
    assert_mentions(
        &example,
        &["member-2: overrides[0] ConfigMap settings data.DATABASE \"db.us.example.com\""],
    );
    assert_mentions(&squeezed(plan(&files[..1]).0), &["overrides are not checked"]);
    let (output, errors) = plan(&[release, us, cluster("eu-3", json!({"region": "eu"}))]);
    assert_eq!(output, None);
    assert_mentions(&errors, &["in cluster eu-3, overrides[0].patches[0]", "no spec.vars.host"]);
}
