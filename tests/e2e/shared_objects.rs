//! Services, Jobs and the other objects that both sides of a rollout have in common.

use crate::harness::*;

fn job(image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"},
        "spec": {"parallelism": 0, "template": {"spec": pod}}})
}

#[test]
fn a_job_that_changes_is_replaced_forwards_and_backwards() {
    let app = App::new();
    let image = || {
        app.member(LATE).get(Kind::Job, "migrate")["spec"]["template"]["spec"]["containers"][0]["image"]
            .take()
    };
    app.release("v1").with(job("one")).ship();
    let v2 = app.release("v2").with(job("two")).ship();
    assert_eq!(image(), "two");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!(image(), "one");
}

#[test]
fn an_object_that_cannot_be_put_back_is_named_stops_no_pod_from_going_and_yields_to_force() {
    let app = App::new();
    let shared = |value, immutable| {
        let mut map = config_map("notes", value);
        map["metadata"]["annotations"] = json!({"baton.dev/shared": "true", "baton.dev/apply-first": "true"});
        map["immutable"] = json!(immutable);
        map
    };
    app.release("v1").with_deployment("worker", 2).with(shared("one", false)).ship();
    let v2 = app.release("v2").with_deployment("worker", 2).with(shared("two", true)).reach("canary");
    v2.set_aborted(true);
    v2.wait_report("IncumbentUnhealthy", &["ConfigMap notes", "force-continue"]);
    app.wait_runs(&BOTH, "v1=6", "v1=4");
    v2.force();
    v2.wait_phase("Aborted");
}

#[test]
fn the_next_release_repairs_shared_objects_that_were_edited_or_deleted() {
    let app = App::new();
    app.release("v1").with(job("one")).ship();
    app.member(LATE).delete(Kind::Job, "migrate");
    app.member(LATE).patch(
        Kind::Service,
        "shop",
        json!({"spec": {"ports": [{"port": 80, "targetPort": 1}]}}),
    );
    app.release("v2").with(job("one")).ship();
    assert_eq!(app.member(LATE).names(Kind::Job), ["migrate"]);
    assert_eq!(app.member(LATE).get(Kind::Service, "shop")["spec"]["ports"][0]["targetPort"], 8080);
}

#[test]
fn a_claim_that_has_grown_keeps_its_size_for_an_earlier_manifest() {
    let app = App::new();
    let claim = |size: &str| {
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}}})
    };
    app.release("v1").replicas(1).with(claim("2Gi")).ship();
    let v2 = app.release("v2").replicas(1).with(claim("1Gi")).reach("staging");
    v2.wait_mention("PersistentVolumeClaim data keeps its size");
    v2.finish();
    assert_eq!(app.member(LATE).get(Kind::PersistentVolumeClaim, "data")["spec"], {
        let mut spec = claim("2Gi")["spec"].take();
        spec["volumeMode"] = "Filesystem".into();
        spec
    });
}
