//! Incremental mode: a workload that has not changed keeps its pods.

use crate::harness::*;

/// `web` and `db` never change, and `api` does in each release.
fn release(app: &App, name: &str) -> Draft {
    app.release(name)
        .only_late()
        .workload(deployment("web", &app.image("same"), 4))
        .with(autoscaler(4, 8))
        .with(stateful_set("db", &app.image("same"), 2))
        .with_deployment("api", 2)
        .with(service("api", "api"))
}

/// All that a restart or a write would change. An autoscaler's own controller changes its version.
fn kept(app: &App) -> Value {
    let late = app.member(LATE);
    let scaler = late.get(Kind::HorizontalPodAutoscaler, "shop");
    json!({
        "pods": [app.pod_uids(LATE, "web"), app.pod_uids(LATE, "db")],
        "service": late.get(Kind::Service, "shop")["metadata"]["resourceVersion"],
        "autoscaler": [scaler["metadata"]["uid"], scaler["metadata"]["annotations"], scaler["spec"]],
    })
}

fn wait_for_db(app: &App) {
    wait_until("db has its pods", || {
        app.member(LATE).get(Kind::StatefulSet, "db")["status"]["readyReplicas"] == 2
    });
}

#[test]
fn unchanged_workloads_keep_their_pods_from_full_mode_on_whatever_becomes_of_the_releases() {
    let app = App::new();
    let v1 = release(&app, "v1").ship();
    wait_for_db(&app);
    app.require_endpoints(&[LATE], 4);
    let before = kept(&app);
    #[track_caller]
    fn assert_serves(app: &App, api: &str, before: &Value) {
        assert_eq!((app.serving_behind(LATE, "api").as_str(), &kept(app)), (api, before));
    }

    let v2 = release(&app, "v2").incremental().reach("canary");
    assert_serves(&app, "v1=1 v2=1", &before);
    assert_eq!(app.labelled(LATE, "db", "release"), "v1=2");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_serves(&app, "v1=2", &before);
    v2.set_aborted(false);
    v2.finish();
    assert_serves(&app, "v2=2", &before);

    release(&app, "v3").incremental().reach("canary");
    let v4 = release(&app, "v4").incremental().ship();
    assert_serves(&app, "v4=2", &before);
    v4.set_aborted(true);
    v4.wait_phase("Aborted");
    assert_serves(&app, "v2=2", &before);

    v1.delete();
    v1.wait_gone();
    release(&app, "v5").incremental().ship();
    assert_serves(&app, "v5=2", &before);
    assert_eq!(app.autoscaled(LATE, Kind::HorizontalPodAutoscaler), "v1-web");
}

#[test]
fn a_service_selects_a_kept_and_a_changed_deployment() {
    let app = App::new();
    let release = |name: &str| {
        let [web, api] = [("web", "same"), ("api", name)].map(|(name, image)| {
            let mut manifest = deployment(name, &app.image(image), 2);
            manifest["spec"]["template"]["metadata"]["labels"]["tier"] = "shop".into();
            manifest
        });
        let draft = app.release(name).incremental().only_late().workload(web).with(api);
        draft.set("spec/manifests/1/spec/selector", json!({"tier": "shop"}))
    };
    let serving = || {
        let pods = app.serving_pods(LATE);
        ["v1-web", "v1-api", "v2-api"].map(|name| pods.iter().filter(|it| it.starts_with(name)).count())
    };
    release("v1").ship();
    app.require_endpoints(&[LATE], 4);
    let before = app.pod_uids(LATE, "web");

    let v2 = release("v2").reach("staging");
    assert_eq!(serving(), [2, 2, 0]);
    v2.reach("canary");
    assert_eq!(serving(), [2, 1, 1]);
    v2.finish();
    assert_eq!(serving(), [2, 0, 2]);

    // A repair must leave the label that the Service now selects by.
    let late = app.member(LATE);
    let version =
        late.get(Kind::Deployment, "v1-web")["metadata"]["annotations"]["baton.dev/generation"].take();
    late.patch(Kind::Deployment, "v1-web", json!({"spec": {"revisionHistoryLimit": 3}}));
    wait_until("it is written again", || {
        late.get(Kind::Deployment, "v1-web")["metadata"]["annotations"]["baton.dev/generation"] != version
    });
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!(serving(), [2, 2, 0]);
    assert_eq!(app.pod_uids(LATE, "web"), before);
    assert_eq!(late.names(Kind::ReplicaSet).iter().filter(|it| it.starts_with("v1-web")).count(), 1);
}

#[test]
fn a_release_that_changes_no_pod_passes_its_gate_repairs_edits_and_takes_its_job_with_it() {
    let app = App::new();
    let late = app.member(LATE);
    let release = |name: &str, replicas| {
        app.release(name).incremental().only_late().workload(deployment("web", &app.image("same"), replicas))
    };
    release("v1", 2).ship();
    let before = app.pod_uids(LATE, "web");
    late.patch(Kind::Service, "shop", json!({"spec": {"ports": [{"port": 80, "targetPort": 1}]}}));

    let mut checked = step("checked", [50, 50], [50, 50]);
    let pod = json!({"containers": [{"name": "main", "image": app.image("smoke")}]});
    checked["checks"] = json!([{"name": "smoke", "interval": "1s", "job": {"template": {"spec": pod}}}]);
    let v2 = release("v2", 3).set("spec/manifests/0/spec/revisionHistoryLimit", 3).steps([checked]);
    v2.target("full").apply().wait_phase("Complete");
    let spec = late.get(Kind::Deployment, "v1-web")["spec"].take();
    assert_eq!((&spec["replicas"], &spec["revisionHistoryLimit"]), (&json!(3), &json!(3)));
    assert_eq!(late.get(Kind::Service, "shop")["spec"]["ports"][0]["targetPort"], 8080);
    assert_eq!(late.names(Kind::Job), ["v2-check-smoke"]);

    release("v3", 3).ship();
    release("v4", 3).ship();
    wait_until("the check's Job is gone", || late.names(Kind::Job).is_empty());
    assert!(before.iter().all(|it| app.pod_uids(LATE, "web").contains(it)));
    assert_eq!(late.names(Kind::Deployment), ["v1-web"]);
}

#[test]
fn what_is_adopted_unchanged_is_not_restarted_nor_when_it_is_handed_back() {
    let app = App::new();
    let late = app.member(LATE);
    let (web, db) = (deployment("web", &app.image("same"), 4), stateful_set("db", &app.image("same"), 2));
    let api = deployment("api", &app.image("old"), 2);
    app.apply_by_hand(LATE, &[web, service("shop", "web"), autoscaler(4, 8), db, api, service("api", "api")]);
    wait_for_db(&app);
    app.wait_runs(&[LATE], "api=2 web=4", "web=4");
    app.require_endpoints(&[LATE], 4);
    let (pods, set) = (kept(&app)["pods"].take(), late.get(Kind::StatefulSet, "db")["spec"].take());

    let v1 = release(&app, "v1").incremental().set("spec/adopt", true).reach("canary");
    assert_eq!(app.labelled(LATE, "db", "release"), "Adopted=2");
    v1.set_aborted(true);
    v1.wait_report("Aborted", &["handed back"]);
    assert_eq!((&kept(&app)["pods"], &late.get(Kind::StatefulSet, "db")["spec"]), (&pods, &set));
    let objects = [app.pods_of(LATE, "db"), app.pods_of(LATE, "web"), late.list(Kind::StatefulSet)];
    for mut object in objects.concat() {
        object["metadata"]["managedFields"].take();
        assert!(!object.to_string().contains("baton.dev/"), "{object}");
    }

    v1.set_aborted(false);
    v1.finish();
    release(&app, "v2").incremental().ship();
    assert_eq!((&kept(&app)["pods"], app.serving_behind(LATE, "api").as_str()), (&pods, "v2=2"));
}
