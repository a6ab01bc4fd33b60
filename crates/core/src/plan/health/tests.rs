use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodStatus;
use serde::Deserialize;
use serde_json::{from_value, json};

use super::*;
use crate::model::{NOT_READY, STARTING};

const SETTINGS: Settings = Settings {
    overlap: SignedDuration::ZERO,
    drain: SignedDuration::ZERO,
    deadline: SignedDuration::from_secs(60),
    min_ready_percent: 100,
};

fn at(seconds: f64) -> Timestamp {
    "2026-12-25T17:18:30.5Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs_f64(seconds)
}

fn workload(replicas: u32) -> Workload {
    Workload {
        release: "v1".into(),
        name: "web".into(),
        full_size: replicas,
        bounds: None,
        services: [].into(),
        replicas,
        scaled_at: at(0.0),
        min_ready: SignedDuration::ZERO,
        edited: false,
        creation_failure: None,
        ..Workload::default()
    }
}

fn health(workload: &Workload, state: &[PodState], settings: Settings, seconds: f64) -> WorkloadHealth {
    health_after(None, workload, state, settings, seconds)
}

fn health_after(
    earlier: Option<Shortfall>,
    workload: &Workload,
    state: &[PodState],
    settings: Settings,
    seconds: f64,
) -> WorkloadHealth {
    let clock = Clock::at(at(seconds));
    let pod = |state: &PodState| Pod {
        deletion: None,
        name: "pod".into(),
        release: "v1".into(),
        workload: "web".into(),
        template: String::new(),
        on: true,
        in_release_service: true,
        has_low_deletion_cost: false,
        state: state.clone(),
        ..Pod::default()
    };
    let pods: Vec<_> = state.iter().map(pod).collect();
    let judged: Vec<_> =
        pods.iter().map(|pod| (pod, judge_pod(&pod.state, workload.min_ready, settings, &clock))).collect();
    judge_workload(workload, &judged, earlier, settings, &clock)
}

/// The health at every tenth of a second of a recording from a real kubelet.
fn replay(kind: &str) -> Vec<(f64, WorkloadHealth)> {
    #[derive(Deserialize)]
    struct Sample {
        seconds: f64,
        status: PodStatus,
    }
    let traces: BTreeMap<String, Vec<Sample>> =
        serde_json::from_str(include_str!("../../../../../tests/fixtures/pod-status-traces.json")).unwrap();
    assert_eq!(traces.len(), 10, "every recorded kind needs a case");
    let mut shortfall =
        Some(Shortfall { began: at(0.0), replicas: 1, best: (0, at(0.0)), is_overdue: false });
    let mut judge = |seconds: f64| {
        let sample = traces[kind].iter().rfind(|sample| sample.seconds <= seconds)?;
        let state = [PodState::read(at(0.0), &sample.status)];
        let health = health_after(shortfall, &workload(1), &state, SETTINGS, seconds);
        shortfall = health.shortfall.or(shortfall);
        Some((seconds, health))
    };
    (0..1500).filter_map(|tenths| judge(f64::from(tenths) / 10.0)).collect()
}

#[test]
fn each_broken_kind_is_reported_with_its_cause_and_never_flaps() {
    for (kind, first_at, reason, detail) in [
        ("bad-command", 1.5, "CrashLoopBackOff", "exit code 128, StartError"),
        ("crash-after-3s-no-probe", 4.5, "CrashLoopBackOff", "exit code 1"),
        ("crash-at-once", 1.5, "CrashLoopBackOff", "exit code 1"),
        ("env-config-missing", 1.5, "CreateContainerConfigError", r#"configmap "absent" not found"#),
        ("image-missing", 1.6, "ImagePullBackOff", "localhost:1/absent:1"),
        ("init-crash", 1.5, "CrashLoopBackOff", "in init container init"),
        ("never-ready", 60.0, NOT_READY, "not ready"),
        ("unschedulable", 60.0, "Unschedulable", "Insufficient cpu"),
        ("volume-config-missing", 60.0, STARTING, "not started"),
    ] {
        let verdicts = replay(kind);
        let first = verdicts.iter().position(|(_, health)| health.cause.is_some()).expect(kind);
        assert!((verdicts[first].0 - first_at).abs() < 0.25, "{kind} is reported at {}", verdicts[first].0);
        for (seconds, health) in &verdicts[first..] {
            let cause = health.cause.as_ref().unwrap_or_else(|| panic!("{kind} looks well at {seconds}"));
            assert!(cause.reason == reason && cause.detail.contains(detail), "{kind} at {seconds}: {cause}");
            assert_eq!((health.healthy, health.short_since), (0, Some(at(0.0))), "{kind} at {seconds}");
        }
    }
}

#[test]
fn the_healthy_kind_is_never_reported() {
    let verdicts = replay("healthy");
    assert!(verdicts.iter().all(|(_, health)| health.cause.is_none()));
    assert_eq!(verdicts.last().unwrap().1.healthy, 1);
}

fn restarted_after(run: f64) -> PodState {
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(0.0)}],
        "containerStatuses": [{
            "name": "app", "image": "", "imageID": "", "ready": true, "restartCount": 1,
            "state": {"running": {"startedAt": at(0.0)}},
            "lastState": {"terminated": {
                "exitCode": 137, "reason": "OOMKilled", "message": "password=hunter2",
                "startedAt": at(-run), "finishedAt": at(0.0),
            }},
        }],
    });
    PodState::read(at(-run), &from_value(status).unwrap())
}

#[test]
fn a_pod_that_crashed_is_trusted_once_it_has_run_twice_as_long() {
    for (run, now, healthy) in
        [(3.0, 29.0, 0), (3.0, 30.0, 1), (100.0, 199.0, 0), (100.0, 200.0, 1), (600.0, 0.0, 1)]
    {
        assert_eq!(
            health(&workload(1), &[restarted_after(run)], SETTINGS, now).healthy,
            healthy,
            "{run} then {now}"
        );
    }
    let cause = health(&workload(1), &[restarted_after(3.0)], SETTINGS, 1.0).cause.unwrap();
    assert_eq!(cause.to_string(), "CrashLoopBackOff (exit code 137, OOMKilled)");
}

fn ready(since: f64) -> PodState {
    PodState { created: at(0.0), ready_since: Some(at(since)), ..PodState::default() }
}

fn starting(created: f64) -> PodState {
    PodState { created: at(created), waiting_for: Some(Cause::new(STARTING, "")), ..PodState::default() }
}

#[test]
fn the_deadline_counts_from_the_last_progress() {
    let unhealthy = |pods: &[PodState], now| health(&workload(2), pods, SETTINGS, now).cause.is_some();
    assert!(!unhealthy(&[ready(50.0), starting(0.0)], 109.0));
    assert!(unhealthy(&[ready(50.0), starting(0.0)], 110.0));
    assert!(!unhealthy(&[ready(1.0), starting(5000.0)], 5059.0), "a replacement gets the whole deadline");
    assert!(unhealthy(&[ready(1.0), starting(5000.0)], 5060.0));
}

#[test]
fn pods_that_take_turns_are_unhealthy_one_deadline_after_their_best() {
    for seed in 0..500 {
        let (mut random, mut shortfall, mut best) = (fastrand::Rng::with_seed(seed), None, (0, 0.0));
        for now in (0..400).step_by(5).map(f64::from) {
            let count = random.usize(..=5);
            best = if count > best.0 { (count, now) } else { best };
            let pods =
                Vec::from_iter((0..10).map(|pod| if pod < count { ready(now) } else { starting(0.0) }));
            let health = health_after(shortfall, &workload(10), &pods, SETTINGS, now);
            assert_eq!(health.cause.is_some(), now >= best.1 + 60.0, "seed {seed}, at {now}");
            shortfall = health.shortfall;
        }
    }
}

#[test]
fn an_error_of_the_kubelet_that_mends_itself_counts_only_at_the_deadline() {
    for (reason, message, expected) in [
        ("ErrImagePull", "pull QPS exceeded", "waits"),
        ("ImagePullBackOff", r#"Back-off pulling image "shop": ErrImagePull: pull QPS exceeded"#, "waits"),
        ("ErrImagePull", "unexpected status from HEAD request: 503 Service Unavailable", "waits"),
        (
            "CreateContainerConfigError",
            "failed to sync secret cache: timed out waiting for the condition",
            "waits",
        ),
        ("CreateContainerConfigError", "failed to sync configmap cache: timed out waiting", "waits"),
        ("CreateContainerError", "context deadline exceeded", "waits"),
        ("ImagePullBackOff", r#"Back-off pulling image "shop""#, "may clear"),
        ("ErrImagePull", "shop:v2: not found", "fails"),
        ("CreateContainerConfigError", r#"secret "database" not found"#, "fails"),
    ] {
        let status = json!({"containerStatuses": [{
            "name": "app", "image": "", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"waiting": {"reason": reason, "message": message}},
        }]});
        let pods = [PodState::read(at(0.0), &from_value(status).unwrap())];
        let early = health(&workload(1), &pods, SETTINGS, 1.0);
        let verdict =
            early.cause.map_or("waits", |cause| if cause.may_clear { "may clear" } else { "fails" });
        assert_eq!(verdict, expected, "{message}");
        let late = health_after(early.shortfall, &workload(1), &pods, SETTINGS, 61.0).cause.unwrap();
        assert!(late.to_string().contains(reason), "{message}: {late}");
    }
}

#[test]
fn min_ready_percent_tolerates_that_many_failures() {
    let settings = Settings { min_ready_percent: 75, ..SETTINGS };
    let mut pods = vec![ready(0.0), ready(0.0), ready(0.0), restarted_after(1.0)];
    assert_eq!(health(&workload(4), &pods, settings, 1.0).cause, None);
    pods[0] = restarted_after(1.0);
    assert!(health(&workload(4), &pods, settings, 1.0).cause.is_some());
}

#[test]
fn a_quota_refusal_is_reported_at_once_and_a_late_account_is_not() {
    for (message, at_once) in [
        ("forbidden: exceeded quota: pods", true),
        (r#"serviceaccount "default" not found"#, false),
        ("failed calling webhook: permission denied", false),
    ] {
        let refused = Workload { creation_failure: Some(Cause::new("FailedCreate", message)), ..workload(2) };
        assert_eq!(health(&refused, &[ready(0.0)], SETTINGS, 1.0).cause.is_some(), at_once, "{message}");
    }
}
