//! Two Clusters that name one API server.

use crate::harness::*;

/// It sorts before the members' names.
const ALIAS: &str = "alias";

#[track_caller]
fn wait_reason(cluster: &str, reason: &str) -> Value {
    eventually(&format!("{cluster} is {reason}"), || {
        Some(hub().get(Kind::Cluster, cluster)["status"].take()).filter(|status| status["reason"] == reason)
    })
}

fn clusters_of(status: &Status) -> Vec<&str> {
    status.0["clusters"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str()).collect()
}

#[test]
fn the_later_cluster_is_left_out_and_takes_over_when_the_first_is_deleted() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(2);
    hub().create(Kind::Cluster, json!({"metadata": {"name": ALIAS}, "spec": {"kubeconfigSecret": LATE}}));
    let status = wait_reason(ALIAS, "Duplicate");
    let command = format!("kubectl delete clusters.baton.dev {ALIAS}");
    assert_mentions(status["message"].as_str().unwrap(), &[&format!("duplicate of {LATE}"), &command]);
    assert_eq!(clusters_of(&app.release("v2").replicas(2).ship().status()), BOTH);

    hub().delete(Kind::Cluster, LATE);
    wait_reason(ALIAS, "Connected");
    let v3 = app.release("v3").replicas(2).reach("canary");
    assert_eq!(clusters_of(&v3.status()), [ALIAS, EARLY]);
    app.assert_runs(&BOTH, "v2=1 v3=1", "v2=1 v3=1");
}

#[test]
fn a_cluster_that_is_pointed_at_another_member_is_lost_to_its_rollout_and_left_out_of_the_next() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(2);
    let mut wave = step("late", [0, 100], [0, 100]);
    wave["clusters"] = json!({"matchLabels": {"wave": "late"}});
    let v2 = app.release("v2").replicas(2).steps([wave]).reach("late");

    // It is the older Cluster, and its intent would take the other's wave back.
    let serving = app.serving_pods(LATE);
    fleet.set_kubeconfig(EARLY, joined_kubeconfig(LATE));
    wait_reason(EARLY, "Duplicate");
    v2.target("full");
    let lost = format!("{EARLY} is unreachable (its kubeconfig now leads to {LATE})");
    assert_mentions(v2.wait_phase("ClusterUnreachable").message(), &[&lost]);
    assert_eq!(app.serving_pods(LATE), serving);
    app.assert_runs(&[EARLY], "v1=2", "v1=2");

    // With another spelling of the address, only the status can tell that the server is the same.
    fleet.stop_controller();
    fleet.set_kubeconfig(EARLY, &joined_kubeconfig(LATE).replace("https://", "HTTPS://"));
    member(LATE).kill();
    fleet.start_controller(&[]);
    wait_reason(LATE, "Unreachable");
    wait_reason(EARLY, "Duplicate");
    block_on(member(LATE).restart()).unwrap();
    wait_reason(LATE, "Connected");
    assert_mentions(v2.wait_phase("ClusterUnreachable").message(), &[&lost]);

    let status = app.release("v3").replicas(2).ship().status();
    assert_eq!(clusters_of(&status), [LATE]);
    assert_mentions(status.message(), &[&format!("{EARLY} is a duplicate of {LATE}")]);
    app.assert_runs(&[EARLY], "v1=2", "v1=2");
}
