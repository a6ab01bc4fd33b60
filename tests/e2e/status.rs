//! What people and tools read: conditions, columns, descriptions and targets.

use crate::harness::*;

/// Which of kstatus's three conditions are true.
fn kstatus(status: &Status) -> Vec<&'static str> {
    ["Ready", "Reconciling", "Stalled"].into_iter().filter(|condition| status.is(condition)).collect()
}

#[test]
fn a_new_release_never_looks_finished() {
    let app = App::new();
    let created = app.release("v1").kubectl_apply(&["--dry-run=server", "-o", "json"]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&created).unwrap()["status"]["observedGeneration"], -1);
}

#[test]
fn ready_means_complete_and_healthy_and_stalled_means_held() {
    let app = App::new();
    app.break_pods(&[EARLY], "v1", Fault::NeverReady);
    let v1 = app.release("v1").apply();
    assert_eq!(kstatus(&v1.wait_phase("Progressing")), ["Reconciling"]);

    app.break_pods(&[EARLY], "v1", Fault::ImageMissing);
    assert_eq!(kstatus(&v1.wait_phase("ContenderUnhealthy")), ["Stalled"]);

    app.fix_pods(&[EARLY], "v1");
    assert!(!v1.wait_phase("WaitingForCommand").is("Ready"));

    v1.target("full");
    kubectl(&["-n", &app.namespace, "wait", "release/v1", "--for=condition=Ready", "--timeout=60s"]);
    app.assert_runs(&BOTH, "v1=4", "v1=4");
    assert_eq!(kstatus(&v1.status()), ["Ready"]);
    v1.wait_event("Complete");

    app.break_pods(&[EARLY], "v1", Fault::CrashAtOnce);
    assert!(!v1.wait_phase("Degraded").is("Ready"));
}

#[test]
fn kubectl_get_shows_application_phase_step_incumbent_and_age() {
    let app = App::new();
    app.ship_v1(4);
    app.release("v2").apply().wait_phase("WaitingForCommand");

    let table = kubectl(&["-n", &app.namespace, "get", "release", "v2"]);
    let (header, row) = table.split_once('\n').unwrap();
    assert_mentions(header, &["APPLICATION", "PHASE", "STEP", "INCUMBENT", "AGE"]);
    assert_mentions(row, &["shop", "WaitingForCommand", "staging", "v1"]);

    app.wait_targets("v2");
    let category = kubectl(&["-n", &app.namespace, "get", "baton", "-o", "name"]);
    assert_mentions(&category, &["release.", "installationtarget.", "capacitytarget.", "traffictarget."]);
}

#[test]
fn kubectl_explain_describes_a_field() {
    let _app = App::new();
    let explanation = kubectl(&["explain", "release.spec.strategy.drain"]);
    let (_, description) = explanation.split_once("DESCRIPTION:").unwrap();
    assert!(description.to_lowercase().contains("traffic"), "{explanation}");
}

#[test]
fn only_the_newest_release_has_targets_and_their_statuses_echo_one_epoch() {
    let app = App::new();
    app.ship_v1(4);
    app.release("v2").reach("canary");

    app.wait_targets("v2");
    wait_until("the targets agree on an epoch", || {
        let targets = Kind::TARGETS.map(|kind| app.hub().get(kind, "v2"));
        let epoch = &targets[0]["spec"]["epoch"];
        !epoch.is_null()
            && targets.iter().all(|it| it["spec"]["epoch"] == *epoch && it["status"]["epoch"] == *epoch)
    });
}

#[test]
fn a_cluster_reports_that_it_is_reachable_and_its_version() {
    let _app = App::new();
    let version = block_on(member(EARLY).client().apiserver_version()).unwrap().git_version;
    let status = &hub().get(Kind::Cluster, EARLY)["status"];
    assert_eq!((&status["reachable"], &status["version"]), (&json!(true), &json!(version)));
}

/// The Deployment `web` is the same in each, and the StatefulSet `db` has the Release's image.
fn with_database(app: &App, name: &str) -> Draft {
    let mut db = deployment("db", &format!("{}:{name}", app.namespace), 4);
    db["kind"] = "StatefulSet".into();
    let draft = app.release(name).strategy("mode", "Incremental").strategy("drain", "0s");
    draft.set("spec/manifests/0", deployment("web", "unchanged", 1)).with(db).with(service("db", "db"))
}

#[test]
fn the_targets_the_commands_and_a_check_tell_the_same_ways_and_pods() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    with_database(&app, "v1").ship();
    let pod = json!({"containers": [{"name": "main", "image": "smoke"}]});
    let checks = json!([{"name": "smoke", "job": {"template": {"spec": pod}}}]);
    let v2 = with_database(&app, "v2").set("spec/strategy/steps/1/checks", checks).reach("staging");
    v2.wait_mention("At weight 0 nothing changes in place, so no pod of StatefulSet db");
    let web = &app.pods(EARLY, "v1")[0];
    v2.annotate("canary-pods", format!("db-0,db-9,{web}"));
    let status = v2.wait_mention(&format!("canary-pods names db-9, {web}, and no workload"));
    assert!(!status.message().contains("At weight 0"), "{}", status.message());

    v2.target("canary");
    v2.wait_for("has passed its gate", |it| {
        it.achieved() == Some("canary") && it.phase() == "WaitingForCommand"
    });
    let job = app.member(LATE).get(Kind::Job, "v2-check-smoke");
    assert_mentions(
        &job["spec"]["template"]["spec"]["containers"][0]["env"].to_string(),
        &[r#""BATON_PODS","value":"(db-(0|3))""#, r#""BATON_INCUMBENT_PODS","value":"(db-(1|2))""#],
    );
    assert!(job["metadata"]["ownerReferences"].is_array(), "nothing would remove the Job");

    for (kind, contender) in Kind::TARGETS.into_iter().zip([
        json!({"name": "v2"}),
        json!({"name": "v2", "wanted": 2, "ready": 2, "pods": ["db-0", "db-3"]}),
        json!({"name": "v2", "serving": 2, "percent": 50}),
    ]) {
        let workloads = eventually(&format!("the {kind:?} has {contender}"), || {
            let workloads = app.hub().get(kind, "v2")["status"]["clusters"][0]["workloads"].take();
            (workloads[0]["releases"][1] == contender).then_some(workloads)
        });
        let ways = [0, 1].map(|at| ["kind", "name", "way"].map(|field| workloads[at][field].clone()));
        assert_eq!(json!(ways), json!([["StatefulSet", "db", "InPlace"], ["Deployment", "web", "Kept"]]));
    }
    let text = Vec::from_iter(viewer.run("status shop").split_whitespace()).join(" ");
    assert_mentions(
        &text,
        &["Deployment web kept", &format!("{LATE} StatefulSet db v1 db-1, db-2 v2 db-0, db-3")],
    );
    let (status, diff) = (viewer.json("status shop"), viewer.json("diff shop"));
    assert_eq!(status["clusters"][1]["workloads"][0]["sides"][1]["pods"], json!(["db-0", "db-3"]));
    for (shown, foreseen) in [(0, 1), (1, 0)] {
        let way = |it: &Value| ["kind", "way", "why"].map(|field| it[field].clone());
        assert_eq!(way(&status["ways"][shown]), way(&diff["workloads"][foreseen]));
    }
}

#[test]
fn named_pods_in_full_mode_get_a_note() {
    let app = App::new();
    let v1 = app
        .release("v1")
        .replicas(1)
        .set("metadata/annotations", json!({"baton.dev/canary-pods": "a"}))
        .apply();
    v1.wait_mention("baton.dev/canary-pods has no effect, as strategy.mode is Full");
}
