//! Deleting a Release never takes down what serves, unless it says so.

use crate::harness::*;

#[test]
fn deleting_the_contender_aborts_it() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    let v2 = app.release("v2").reach("canary");
    v2.delete();
    v2.wait_gone();
    app.assert_runs(&BOTH, "v1=4", "v1=4");
    v1.wait_phase("Complete");
    wait_until("v2 is removed", || app.member(LATE).names(Kind::Deployment) == ["v1-web"]);
}

#[test]
fn a_release_may_take_the_name_of_a_deleted_one_that_still_serves() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    v1.delete();
    v1.wait_gone();

    app.release("v1").replicas(5).ship();
    for member in BOTH {
        let serving = app.serving_pods(member);
        assert_eq!(serving.len(), 5);
        assert!(serving.iter().all(|pod| !pod.starts_with("v1-web")), "{serving:?}");
    }
}

#[test]
fn uninstalling_removes_everything_but_the_volume_claims() {
    let app = App::new();
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    app.release("v1").with(claim.clone()).ship();
    let v2 = app.release("v2").with(claim).with(config_map("notes", "")).ship();
    v2.annotate("uninstall", "true");
    v2.delete();
    v2.wait_gone();

    for member in BOTH.map(|name| app.member(name)) {
        assert_eq!(member.names(Kind::Deployment), [""; 0]);
        assert_eq!(member.names(Kind::Service), [""; 0]);
        assert_eq!(member.find(Kind::ConfigMap, "notes"), None);
        assert!(member.get(Kind::PersistentVolumeClaim, "data")["metadata"]["deletionTimestamp"].is_null());
    }
    remains("v1 is not woken", || app.runs(&BOTH, "", ""));
}

#[test]
fn no_finalizer_hangs_when_the_whole_namespace_goes() {
    let app = App::new();
    app.ship_v1(4);
    app.release("v2").reach("canary");
    hub().delete(Kind::Namespace, &app.namespace);
    wait_until("the namespace is gone", || hub().find(Kind::Namespace, &app.namespace).is_none());
}

#[test]
fn a_deletion_made_while_the_controller_is_down_is_finished_when_it_returns() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(4);
    let v2 = app.release("v2").reach("canary");
    fleet.stop_controller();
    v2.delete();
    assert!(v2.exists());

    fleet.start_controller(&[]);
    v2.wait_gone();
    app.assert_runs(&BOTH, "v1=4", "v1=4");
}
