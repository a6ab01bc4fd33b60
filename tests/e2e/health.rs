//! Broken pods, and what Baton says about them.

use crate::harness::*;

/// A deadline that no test reaches, so that only a definite failure is reported.
const NEVER: &str = "1h";
const SOON: &str = "3s";

/// Breaks the contender in one member. Checks the report, and that fixing it lets it go on.
fn assert_reported(fault: Fault, deadline: &str, cause: &str) {
    let app = App::new();
    app.ship_v1(2);
    app.break_pods(&[LATE], "v2", fault);
    app.forbid("v2");
    let v2 = app.release("v2").replicas(2).strategy("progressDeadline", deadline).apply();

    let status = v2.wait_report("ContenderUnhealthy", &["v2", LATE, cause]);
    assert_eq!(status.condition("Healthy")["status"], "False");
    assert!(status.is("IncumbentHealthy"));
    assert_mentions(&status.0["sadPods"].to_string(), &[&app.pods(LATE, "v2")[0]]);
    assert_eq!(v2.wait_event("ContenderUnhealthy")["type"], "Warning");

    app.fix_pods(&[LATE], "v2");
    assert!(v2.wait_phase("WaitingForCommand").is("Healthy"));
}

#[test]
fn a_bad_command_is_reported_at_once() {
    assert_reported(Fault::BadCommand, NEVER, "128");
}

#[test]
fn a_crash_is_reported_at_once() {
    assert_reported(Fault::CrashAtOnce, NEVER, "CrashLoopBackOff");
}

#[test]
fn a_crash_after_a_good_start_is_reported_at_once() {
    assert_reported(Fault::CrashAfterStart, NEVER, "exit code 1");
}

#[test]
fn a_crashing_init_container_is_reported_at_once() {
    assert_reported(Fault::InitCrash, NEVER, "CrashLoopBackOff");
}

#[test]
fn a_missing_image_is_reported_at_once() {
    assert_reported(Fault::ImageMissing, NEVER, "ImagePull");
}

#[test]
fn missing_config_in_the_environment_is_reported_at_once() {
    assert_reported(Fault::EnvConfigMissing, NEVER, "CreateContainerConfigError");
}

#[test]
fn a_missing_volume_is_reported_after_the_deadline_with_its_event() {
    assert_reported(Fault::VolumeConfigMissing, SOON, r#"configmap "absent" not found"#);
}

#[test]
fn a_failing_probe_is_reported_after_the_deadline_with_its_event() {
    assert_reported(Fault::NeverReady, SOON, "Readiness probe failed");
}

#[test]
fn an_unschedulable_pod_is_reported_after_the_deadline() {
    assert_reported(Fault::Unschedulable, SOON, "Insufficient cpu");
}

#[test]
fn a_quota_refusal_is_reported_at_once() {
    let app = App::new();
    app.ship_v1(4);
    app.refuse_new_pods(LATE);
    let v2 = app.release("v2").strategy("progressDeadline", NEVER).apply();
    v2.wait_report("ContenderUnhealthy", &[LATE, "quota"]);
}

#[test]
fn a_pod_that_is_ready_between_crashes_neither_clears_the_verdict_nor_counts_as_progress() {
    let app = App::new();
    app.ship_v1(4);
    app.break_pods(&[EARLY], "v2", Fault::CrashAfterStart);
    app.forbid("v2");
    let v2 = app.release("v2").apply();
    v2.wait_phase("ContenderUnhealthy");
    v2.target("canary");

    let pod = &app.pods(EARLY, "v2")[0];
    let restarts =
        || app.member(EARLY).get(Kind::Pod, pod)["status"]["containerStatuses"][0]["restartCount"].as_u64();
    let first = restarts().unwrap();
    wait_until("the pod has been through a whole loop", || {
        assert_eq!(v2.status().phase(), "ContenderUnhealthy");
        restarts() >= Some(first + 2)
    });
}

#[test]
fn a_complete_release_that_breaks_is_degraded_until_it_recovers() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    app.require_endpoints(&[LATE], 0);
    app.break_pods(&[LATE], "v1", Fault::CrashAtOnce);
    let status = v1.wait_report("Degraded", &[LATE, "0 of 4", "CrashLoopBackOff"]);
    assert_eq!(status.condition("Healthy")["status"], "False");
    v1.wait_event("Degraded");

    app.fix_pods(&[LATE], "v1");
    assert!(v1.wait_phase("Complete").is("Ready"));
}
