//! A member that is dead or silent.

use crate::harness::*;

/// Takes the late member down in the middle of a rollout, and brings it back.
fn ride_out(take_down: fn(), bring_back: fn()) {
    let fleet = Exclusive::take();
    let (app, elsewhere) = (fleet.app(), fleet.app());
    app.ship_v1(4);
    let v2 = app.release("v2").reach("staging");

    take_down();
    v2.target("full");
    let early = json!({"selector": {"matchLabels": {"wave": "early"}}});
    elsewhere.release("v1").placement(early).ship();
    app.wait_runs(&[EARLY], "v1=2 v2=2", "v1=2 v2=2");

    let status = fleet.wait_reachable(LATE, false);
    assert!(status["reason"].is_string() && status["message"].is_string(), "{status}");
    let held = v2.wait_report("ClusterUnreachable", &[LATE, "baton.dev/skip-clusters"]);
    assert_eq!(held.achieved(), Some("staging"));
    assert_eq!(hub().get(Kind::Cluster, EARLY)["status"]["reachable"], true);

    bring_back();
    v2.wait_phase("Complete");
    app.assert_runs(&BOTH, "v2=4", "v2=4");
    fleet.wait_reachable(LATE, true);
}

fn kill() {
    member(LATE).kill();
}

fn restart() {
    block_on(member(LATE).restart()).unwrap();
}

#[test]
fn a_killed_member_holds_only_its_own_rollouts_and_catches_up() {
    ride_out(kill, restart);
}

#[test]
fn a_frozen_member_holds_only_its_own_rollouts_and_catches_up() {
    ride_out(|| member(LATE).freeze().unwrap(), || member(LATE).thaw().unwrap());
}

#[test]
fn nothing_is_concluded_from_the_cache_of_a_dead_member() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(4);
    // The cache shows the second step as met already, since it is the same as the first.
    let steps = ["first", "second"].map(|name| step(name, [50, 50], [50, 50]));
    let v2 = app.release("v2").steps(steps).reach("first");
    kill();
    fleet.wait_reachable(LATE, false);

    v2.target("second");
    v2.wait_phase("ClusterUnreachable");
    remains("the second step is not achieved", || v2.status().achieved() == Some("first"));
    restart();
    v2.wait_achieved("second");
}

#[test]
fn a_member_that_hangs_during_the_last_gate_keeps_the_release_from_being_complete() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(2);
    let mut last = step("full", [0, 100], [0, 100]);
    last["approval"] = true.into();
    let v2 = app.release("v2").replicas(2).strategy("steps", json!([last])).apply();
    v2.wait_report("WaitingForCommand", &["approval"]);

    member(LATE).freeze().unwrap();
    v2.annotate("approve", "full");

    let held = v2.wait_phase("ClusterUnreachable");
    assert!(held.0["history"].as_array().unwrap().iter().all(|it| it["event"] != "Complete"), "{}", held.0);
    member(LATE).thaw().unwrap();
    v2.wait_phase("Complete");
}

#[test]
fn a_skip_on_the_release_or_the_cluster_lets_rollouts_finish_and_shows_until_it_has_caught_up() {
    let fleet = Exclusive::take();
    let apps = [fleet.app(), fleet.app()];
    apps.iter().for_each(|app| _ = app.ship_v1(4));
    kill();
    let [first, second] = apps.each_ref().map(|app| app.release("v2").target("full").apply());
    first.wait_phase("ClusterUnreachable");

    first.annotate("skip-clusters", LATE);
    assert!(first.wait_phase("Complete").cluster(LATE)["skipped"].is_string());
    second.wait_phase("ClusterUnreachable");
    hub().patch(Kind::Cluster, LATE, json!({"spec": {"skipped": "region down"}}));
    assert_eq!(second.wait_report("Complete", &[LATE]).cluster(LATE)["skipped"], "region down");

    restart();
    for (app, v2) in apps.iter().zip([first, second]) {
        v2.wait_for("has caught up", |it| {
            it.cluster(LATE)["achieved"] == true && it.cluster(LATE)["skipped"].is_null()
        });
        app.assert_runs(&BOTH, "v2=4", "v2=4");
    }
}

#[test]
fn deleting_a_cluster_frees_the_finalizer_that_waits_on_it_and_leaves_its_workloads_alone() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(4);
    let v2 = app.release("v2").reach("canary");
    kill();
    v2.delete();
    v2.wait_mention(LATE);
    app.wait_runs(&[EARLY], "v1=4", "v1=4");
    assert!(v2.exists());

    hub().delete(Kind::Cluster, LATE);
    v2.wait_gone();
    restart();
    remains("the former member is untouched", || app.runs(&[LATE], "v1=2 v2=2", "v1=2 v2=2"));
}
