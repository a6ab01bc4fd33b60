//! The facts about a pod's health that do not depend on the time.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Cause;

/// The reasons whose real cause is only in the pod's Events.
pub const STARTING: &str = "ContainerCreating";
pub const NOT_READY: &str = "NotReady";

const GATED: &str = "ReadinessGatesNotReady";

const SHORTEST_STABLE_RUN: SignedDuration = SignedDuration::from_secs(30);
/// The kubelet, too, forgets a crash after ten good minutes.
const LONGEST_STABLE_RUN: SignedDuration = SignedDuration::from_mins(10);

/// What the kubelet, a container runtime and a registry say of a fault that the next attempt may not meet.
const TRANSIENT_ERRORS: [&str; 15] = [
    "pull QPS exceeded",
    "failed to sync secret cache",
    "failed to sync configmap cache",
    "failed to reserve container name",
    "context deadline exceeded",
    "context canceled",
    "i/o timeout",
    "TLS handshake timeout",
    "connection reset by peer",
    "unexpected EOF",
    "429 Too Many Requests",
    "500 Internal Server Error",
    "502 Bad Gateway",
    "503 Service Unavailable",
    "504 Gateway Time",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodState {
    pub created: Timestamp,
    pub ready_since: Option<Timestamp>,
    /// When a running pod that had been ready stopped being so.
    pub lost_readiness: Option<Timestamp>,
    /// Since when its containers have been ready, while a readiness gate keeps the pod from being so.
    pub gated_since: Option<Timestamp>,
    /// A failure that waiting will not fix.
    pub failure: Option<Cause>,
    pub last_crash: Option<Crash>,
    /// Why it is not ready, where time may fix that.
    pub waiting_for: Option<Cause>,
}

/// A container that crashed and runs again. With no readiness probe it is Ready until it crashes
/// next, so it is not trusted until it has run twice as long as the last time.
#[derive(Clone, Debug, PartialEq)]
pub struct Crash {
    pub cause: Cause,
    pub restarted: Timestamp,
    pub stable_after: SignedDuration,
}

impl PodState {
    pub fn read(created: Timestamp, status: &PodStatus) -> Self {
        let condition = |kind: &str| status.conditions.iter().flatten().find(|c| c.type_ == kind);
        let changed = |condition: &PodCondition| time(&condition.last_transition_time).unwrap_or(created);
        let init = status.init_container_statuses.iter().flatten().map(|container| (container, true));
        let main = status.container_statuses.iter().flatten();
        let containers = init.chain(main.clone().map(|container| (container, false)));

        let ready = condition("Ready");
        let ready_since = ready.filter(|ready| ready.status == "True").map(changed);
        let gate = ready.filter(|it| it.reason.as_deref() == Some(GATED));
        let started =
            main.map(running_since).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
        let waiting_for = match condition("PodScheduled").filter(|scheduled| scheduled.status == "False") {
            Some(unscheduled) => Cause::new(
                unscheduled.reason.as_deref().unwrap_or("Unschedulable"),
                unscheduled.message.as_deref().unwrap_or_default(),
            ),
            None if let Some(gate) = gate => Cause::new(GATED, gate.message.as_deref().unwrap_or_default()),
            None if started.is_some() => Cause::new(NOT_READY, "running, but not ready"),
            None if status.container_statuses.is_some() => {
                Cause::new(STARTING, "its containers have not started")
            }
            None => Cause::new("Pending", "no node has started it"),
        };
        let failures = |transient: bool| {
            let of_kind =
                containers.clone().filter(move |(container, _)| is_transient(container) == transient);
            of_kind.filter_map(|(container, init)| failure(container, init))
        };
        Self {
            created,
            ready_since,
            gated_since: gate.and(condition("ContainersReady")).map(changed),
            lost_readiness: ready
                .filter(|_| gate.is_none())
                .map(changed)
                .filter(|changed| ready_since.is_none() && started.is_some_and(|started| *changed > started)),
            failure: failures(false).next(),
            last_crash: containers
                .clone()
                .filter_map(|(container, init)| last_crash(container, init))
                .max_by_key(|c| c.restarted),
            waiting_for: ready_since.is_none().then(|| failures(true).next().unwrap_or(waiting_for)),
        }
    }
}

fn is_transient(container: &ContainerStatus) -> bool {
    let message = container.state.as_ref().and_then(|state| state.waiting.as_ref()?.message.as_deref());
    message.is_some_and(|message| TRANSIENT_ERRORS.iter().any(|error| message.contains(error)))
}

fn failure(container: &ContainerStatus, init: bool) -> Option<Cause> {
    let state = container.state.as_ref()?;
    if let Some(exit) = &state.terminated {
        let finished_its_job = init && exit.exit_code == 0;
        return (!finished_its_job && !ended_long_run(exit)).then(|| crash_cause(container, exit, init));
    }
    let waiting = state.waiting.as_ref()?;
    let message = waiting.message.as_deref().unwrap_or_default();
    match waiting.reason.as_deref()? {
        // The kubelet alternates between these two. One wording keeps the status still.
        reason @ ("ErrImagePull" | "ImagePullBackOff") => {
            let error = message.split_once("ErrImagePull: ").map(|(_, error)| error);
            let cause =
                Cause::new("ImagePullBackOff", &format!("ErrImagePull: {}", error.unwrap_or(message)));
            // Some kubelets do not say what they back off from.
            Some(Cause { may_clear: reason == "ImagePullBackOff" && error.is_none(), ..cause })
        }
        reason @ ("CreateContainerConfigError" | "InvalidImageName" | "ErrImageNeverPull") => {
            Some(Cause::new(reason, message))
        }
        // The runtime's messages can quote the environment, Secrets included.
        reason @ ("CrashLoopBackOff"
        | "RunContainerError"
        | "CreateContainerError"
        | "PostStartHookError") => Some(
            last_exit(container)
                .map_or_else(|| Cause::new(reason, ""), |exit| crash_cause(container, exit, init)),
        ),
        _ => None,
    }
}

fn last_crash(container: &ContainerStatus, init: bool) -> Option<Crash> {
    let restarted = running_since(container)?;
    let exit = last_exit(container).filter(|exit| !ended_long_run(exit))?;
    let stable_after = run_time(exit).saturating_mul(2).clamp(SHORTEST_STABLE_RUN, LONGEST_STABLE_RUN);
    Some(Crash { cause: crash_cause(container, exit, init), restarted, stable_after })
}

/// A termination message is left out: it is the program's own text, and may hold anything.
fn crash_cause(container: &ContainerStatus, exit: &ContainerStateTerminated, init: bool) -> Cause {
    let mut detail = format!("exit code {}", exit.exit_code);
    if let Some(reason) = exit.reason.as_ref().filter(|reason| *reason != "Error") {
        detail += &format!(", {reason}");
    }
    if init {
        detail += &format!(", in init container {}", container.name);
    }
    Cause::new("CrashLoopBackOff", &detail)
}

/// One exit after a long run is not a crash loop.
fn ended_long_run(exit: &ContainerStateTerminated) -> bool {
    run_time(exit) >= LONGEST_STABLE_RUN
}

fn run_time(exit: &ContainerStateTerminated) -> SignedDuration {
    // A container that could not be started says that it started in 1970.
    let started = time(&exit.started_at).filter(|started| *started > Timestamp::UNIX_EPOCH);
    started
        .zip(time(&exit.finished_at))
        .map(|(started, ended)| ended.duration_since(started))
        .unwrap_or_default()
}

fn last_exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    container.last_state.as_ref()?.terminated.as_ref()
}

fn running_since(container: &ContainerStatus) -> Option<Timestamp> {
    time(&container.state.as_ref()?.running.as_ref()?.started_at)
}

fn time(time: &Option<Time>) -> Option<Timestamp> {
    time.as_ref().map(|time| time.0)
}
