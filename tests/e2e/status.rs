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
