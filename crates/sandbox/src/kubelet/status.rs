//! The status of a whole pod. Computing it again from its own result changes nothing.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition, PodIP, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::container::Breakage;
use super::{Fault, container};

/// What the scheduler reports for a pod that fits nowhere.
pub fn unschedulable(pod: &Pod, now: Timestamp) -> PodStatus {
    let before = pod.status.clone().unwrap_or_default();
    let why = ("Unschedulable", "0/1 nodes are available: 1 Insufficient cpu.".to_owned());
    let conditions = Some(vec![condition(&before, "PodScheduled", Some(why), now)]);
    PodStatus { phase: Some("Pending".into()), conditions, ..before }
}

/// What the kubelet reports for a pod on its node.
pub fn on_node(
    pod: &Pod,
    breakage: Option<Breakage>,
    now: Timestamp,
    allocate_address: impl FnOnce() -> String,
) -> PodStatus {
    let before = pod.status.clone().unwrap_or_default();
    let start = before.start_time.as_ref().map_or(now, |time| time.0);
    let fault = breakage.map(|breakage| breakage.fault);
    let init = init_containers(pod, breakage, start, now);
    let containers = containers(pod, breakage, now);

    let has_network = fault != Some(Fault::VolumeConfigMissing);
    let address = before.pod_ip.clone().or_else(|| has_network.then(allocate_address));
    let never_started = matches!(
        fault,
        Some(Fault::EnvConfigMissing | Fault::ImageMissing | Fault::InitCrash | Fault::VolumeConfigMissing)
    );
    let incomplete = unready(&init, "ContainersNotInitialized", "incomplete");
    let not_ready = unready(&containers, "ContainersNotReady", "unready");
    let conditions = [
        ("PodReadyToStartContainers", (!has_network).then(|| ("", String::new()))),
        ("Initialized", incomplete),
        ("Ready", not_ready.clone().or_else(|| shut_gate(pod))),
        ("ContainersReady", not_ready),
        ("PodScheduled", None),
    ];
    let of_others = before
        .conditions
        .iter()
        .flatten()
        .filter(|old| conditions.iter().all(|(kind, _)| old.type_ != *kind));
    let mut all = Vec::from_iter(of_others.cloned());
    all.extend(conditions.map(|(kind, why_not)| condition(&before, kind, why_not, now)));
    PodStatus {
        phase: Some(if never_started { "Pending" } else { "Running" }.into()),
        conditions: Some(all),
        pod_ips: address.clone().map(|ip| vec![PodIP { ip }]),
        pod_ip: address,
        start_time: Some(Time(start)),
        init_container_statuses: (!init.is_empty()).then_some(init),
        container_statuses: Some(containers),
        ..before
    }
}

/// The first readiness gate whose condition nobody has set to true.
fn shut_gate(pod: &Pod) -> Option<(&'static str, String)> {
    let is_open = |gate: &str| {
        pod.status
            .iter()
            .flat_map(|it| &it.conditions)
            .flatten()
            .any(|it| it.type_ == gate && it.status == "True")
    };
    let gate = pod
        .spec
        .iter()
        .flat_map(|it| &it.readiness_gates)
        .flatten()
        .find(|it| !is_open(&it.condition_type))?;
    Some((
        "ReadinessGatesNotReady",
        format!("corresponding condition of pod readiness gate {:?} does not exist.", gate.condition_type),
    ))
}

/// A Job's pod succeeds at once, and fails if it crashes. With any other fault it never ends.
pub fn of_job(
    pod: &Pod,
    breakage: Option<Breakage>,
    now: Timestamp,
    allocate_address: impl FnOnce() -> String,
) -> PodStatus {
    let before = pod.status.clone().unwrap_or_default();
    let (phase, reason) = match breakage.map(|breakage| breakage.fault) {
        _ if matches!(before.phase.as_deref(), Some("Succeeded" | "Failed")) => return before,
        None => ("Succeeded", "PodCompleted"),
        Some(Fault::CrashAtOnce) => ("Failed", "PodFailed"),
        Some(_) => return on_node(pod, breakage, now, allocate_address),
    };
    let ended = |it| match breakage {
        Some(breakage) => container::broken(it, Breakage { since: now, ..breakage }, now, now),
        None => ContainerStatus { ready: false, ..container::completed(it, now) },
    };
    let over = |kind, reason| condition(&before, kind, Some((reason, String::new())), now);
    let initialized = PodCondition {
        reason: breakage.is_none().then(|| reason.into()),
        ..condition(&before, "Initialized", None, now)
    };
    let conditions = vec![
        over("PodReadyToStartContainers", ""),
        initialized,
        over("Ready", reason),
        over("ContainersReady", reason),
        condition(&before, "PodScheduled", None, now),
    ];
    PodStatus {
        phase: Some(phase.into()),
        conditions: Some(conditions),
        container_statuses: Some(pod.spec.iter().flat_map(|spec| &spec.containers).map(ended).collect()),
        ..on_node(pod, None, now, allocate_address)
    }
}

fn init_containers(
    pod: &Pod,
    breakage: Option<Breakage>,
    start: Timestamp,
    now: Timestamp,
) -> Vec<ContainerStatus> {
    let declared = pod.spec.as_ref().and_then(|spec| spec.init_containers.as_deref()).unwrap_or_default();
    if let Some(breakage) = breakage.filter(|breakage| breakage.fault == Fault::InitCrash) {
        let made_up = Container { name: "init".into(), ..Default::default() };
        return vec![container::broken(declared.first().unwrap_or(&made_up), breakage, start, now)];
    }
    let status = |init: &Container| match init.restart_policy.as_deref() {
        Some("Always") => container::running(init, start),
        _ => container::completed(init, start),
    };
    declared.iter().map(status).collect()
}

fn containers(pod: &Pod, breakage: Option<Breakage>, now: Timestamp) -> Vec<ContainerStatus> {
    let status = |(index, container): (usize, &Container)| {
        let started = running_since(pod, index).unwrap_or(now);
        match breakage {
            Some(Breakage { fault: Fault::InitCrash, .. }) => {
                container::waiting(container, "PodInitializing", None)
            }
            Some(breakage) if breakage.container == index || breakage.fault == Fault::VolumeConfigMissing => {
                container::broken(container, breakage, started, now)
            }
            _ => container::running(container, started),
        }
    };
    pod.spec.iter().flat_map(|spec| &spec.containers).enumerate().map(status).collect()
}

fn running_since(pod: &Pod, index: usize) -> Option<Timestamp> {
    let status = pod.status.as_ref()?.container_statuses.as_ref()?.get(index)?;
    Some(status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
}

/// A reason and a message that lists the containers that are not ready, if there are any.
fn unready(
    statuses: &[ContainerStatus],
    reason: &'static str,
    adjective: &str,
) -> Option<(&'static str, String)> {
    let names: Vec<_> = statuses.iter().filter(|status| !status.ready).map(|status| &*status.name).collect();
    (!names.is_empty())
        .then(|| (reason, format!("containers with {adjective} status: [{}]", names.join(" "))))
}

/// A condition that is true unless there is a reason why not, and keeps its time until it flips.
fn condition(
    before: &PodStatus,
    kind: &str,
    why_not: Option<(&str, String)>,
    now: Timestamp,
) -> PodCondition {
    let status = if why_not.is_none() { "True" } else { "False" };
    let unchanged = before.conditions.iter().flatten().find(|old| old.type_ == kind && old.status == status);
    let (reason, message) = why_not.filter(|(reason, _)| !reason.is_empty()).unzip();
    PodCondition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.map(Into::into),
        message,
        last_transition_time: unchanged.and_then(|old| old.last_transition_time.clone()).or(Some(Time(now))),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use jiff::SignedDuration;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pod() -> Pod {
        from_value(json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}})).unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second)
    }

    fn report(pod: &mut Pod, fault: Option<Fault>, second: i64) -> Value {
        let breakage = fault.map(|fault| Breakage { fault, container: 0, since: at(0) });
        pod.status = Some(match fault {
            Some(Fault::Unschedulable) => unschedulable(pod, at(second)),
            _ => on_node(pod, breakage, at(second), || "10.244.0.2".into()),
        });
        json!(pod.status)
    }

    /// A status without its times, addresses, counts and free text.
    fn shape(value: &Value) -> Value {
        const IN_RELEASE_SERVICE: &str = "phase conditions type status reason containerStatuses initContainerStatuses \
                            ready started state lastState waiting running terminated exitCode";
        match value {
            Value::Array(items) => items.iter().map(shape).collect(),
            Value::Object(fields) => fields
                .iter()
                .filter(|(key, _)| IN_RELEASE_SERVICE.split(' ').any(|kept| kept == *key))
                .map(|(key, field)| (key.clone(), shape(field)))
                .collect(),
            other => other.clone(),
        }
    }

    #[test]
    fn every_status_has_a_shape_that_a_real_kubelet_wrote_for_that_fault() {
        let traces = include_str!("../../../../tests/fixtures/pod-status-traces.json");
        let traces: BTreeMap<String, Vec<Value>> = serde_json::from_str(traces).unwrap();
        assert_eq!(traces.len(), 10);
        for (name, trace) in traces {
            let fault = (name != "healthy").then(|| from_value(json!(name)).unwrap());
            let real: Vec<_> = trace.iter().map(|entry| shape(&entry["status"])).collect();
            let mut pod = pod();
            for second in 0..20 {
                let status = report(&mut pod, fault, second);
                assert!(real.contains(&shape(&status)), "{name} after {second} s: {status:#}");
                assert_eq!(report(&mut pod, fault, second), status);
            }
        }
    }

    #[test]
    fn a_running_pod_that_stops_being_ready_keeps_its_start_time() {
        let mut pod = pod();
        report(&mut pod, None, 0);
        let status = report(&mut pod, Some(Fault::NeverReady), 60);
        assert_eq!(running_since(&pod, 0), Some(at(0)));
        assert_eq!(status["conditions"][2]["lastTransitionTime"], json!(Time(at(60))));
    }

    #[test]
    fn a_mended_pod_has_no_crash_history() {
        let mut fixed = pod();
        report(&mut fixed, Some(Fault::CrashAtOnce), 10);
        assert_eq!(shape(&report(&mut fixed, None, 11)), shape(&report(&mut pod(), None, 11)));
    }
}
