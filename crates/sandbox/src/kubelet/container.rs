//! The status of one container, in the shapes that a real kubelet writes.
//!
//! A real kubelet takes 10 to 15 s to call a failure a back-off, and backs off for longer each
//! time. This one takes a second or two, and then stays there.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting,
    ContainerStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Fault;

const SECONDS_UNTIL_BACK_OFF: i64 = 2;
const SECONDS_UNTIL_CRASH: i64 = 3;
const SECONDS_PER_CRASH_LOOP: i64 = 8;
const START_ERROR: &str = "failed to create containerd task: OCI runtime create failed: unable to \
                           start container process: exec: \"/nope\": no such file or directory";

/// A fault that a pod has had since some time.
#[derive(Clone, Copy)]
pub struct Breakage {
    pub fault: Fault,
    /// The index of the container that has the fault.
    pub container: usize,
    pub since: Timestamp,
}

/// A ready container with no crash history.
pub fn running(container: &Container, started: Timestamp) -> ContainerStatus {
    let running = Some(ContainerStateRunning { started_at: Some(Time(started)) });
    let state = ContainerState { running, ..Default::default() };
    ContainerStatus { ready: true, started: Some(true), ..in_state(container, state) }
}

/// An init container that has done its work.
pub fn completed(container: &Container, at: Timestamp) -> ContainerStatus {
    ContainerStatus { ready: true, ..in_state(container, terminated(0, "Completed", at, at)) }
}

pub fn waiting(container: &Container, reason: &str, message: Option<String>) -> ContainerStatus {
    let waiting = Some(ContainerStateWaiting { reason: Some(reason.into()), message });
    in_state(container, ContainerState { waiting, ..Default::default() })
}

/// A broken container, which has been running since `started` if its fault lets it run.
pub fn broken(
    container: &Container,
    breakage: Breakage,
    started: Timestamp,
    now: Timestamp,
) -> ContainerStatus {
    let Breakage { fault, since, .. } = breakage;
    let backing_off = now.duration_since(since).as_secs() >= SECONDS_UNTIL_BACK_OFF;
    let image = container.image.as_deref().unwrap_or_default();
    let pull_error = format!("failed to pull and unpack image {image:?}");
    match fault {
        Fault::NeverReady => ContainerStatus { ready: false, ..running(container, started) },
        Fault::VolumeConfigMissing | Fault::Unschedulable => waiting(container, "ContainerCreating", None),
        Fault::EnvConfigMissing => {
            waiting(container, "CreateContainerConfigError", Some(r#"configmap "absent" not found"#.into()))
        }
        Fault::ImageMissing if backing_off => {
            let message = format!("Back-off pulling image {image:?}: ErrImagePull: {pull_error}");
            waiting(container, "ImagePullBackOff", Some(message))
        }
        Fault::ImageMissing => waiting(container, "ErrImagePull", Some(pull_error)),
        Fault::BadCommand => {
            let mut failure = terminated(128, "StartError", Timestamp::UNIX_EPOCH, since);
            failure.terminated.get_or_insert_default().message = Some(START_ERROR.into());
            if backing_off {
                after_crashes(1, failure, back_off(container))
            } else {
                after_crashes(0, failure, waiting(container, "RunContainerError", Some(START_ERROR.into())))
            }
        }
        Fault::CrashAtOnce | Fault::InitCrash => {
            let crash = terminated(1, "Error", since, since);
            if backing_off {
                after_crashes(1, crash, back_off(container))
            } else {
                in_state(container, crash)
            }
        }
        Fault::CrashAfterStart => ready_between_crashes(container, since, now),
    }
}

/// Each loop of 8 s is Ready for 3 s, terminated for 2 s, and backing off for the rest.
fn ready_between_crashes(container: &Container, since: Timestamp, now: Timestamp) -> ContainerStatus {
    let age = now.duration_since(since).as_secs().max(0);
    let (loops, second) = (age / SECONDS_PER_CRASH_LOOP, age % SECONDS_PER_CRASH_LOOP);
    let start = |n: i64| since + SignedDuration::from_secs(n * SECONDS_PER_CRASH_LOOP);
    let crash =
        |n| terminated(1, "Error", start(n), start(n) + SignedDuration::from_secs(SECONDS_UNTIL_CRASH));
    let restarts = i32::try_from(loops).unwrap_or(i32::MAX);

    let status = if second < SECONDS_UNTIL_CRASH {
        running(container, start(loops))
    } else if second < SECONDS_UNTIL_CRASH + SECONDS_UNTIL_BACK_OFF {
        in_state(container, crash(loops))
    } else {
        return after_crashes(restarts, crash(loops), back_off(container));
    };
    if loops == 0 { status } else { after_crashes(restarts, crash(loops - 1), status) }
}

fn back_off(container: &Container) -> ContainerStatus {
    let message = format!("back-off 10s restarting failed container={}", container.name);
    waiting(container, "CrashLoopBackOff", Some(message))
}

fn after_crashes(restart_count: i32, last: ContainerState, status: ContainerStatus) -> ContainerStatus {
    ContainerStatus { restart_count, last_state: Some(last), ..status }
}

fn terminated(exit_code: i32, reason: &str, started: Timestamp, finished: Timestamp) -> ContainerState {
    let terminated = ContainerStateTerminated {
        exit_code,
        reason: Some(reason.into()),
        started_at: Some(Time(started)),
        finished_at: Some(Time(finished)),
        ..Default::default()
    };
    ContainerState { terminated: Some(terminated), ..Default::default() }
}

fn in_state(container: &Container, state: ContainerState) -> ContainerStatus {
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone().unwrap_or_default(),
        state: Some(state),
        // The API server serves an absent one as empty, and the two must compare equal.
        last_state: Some(ContainerState::default()),
        started: Some(false),
        ..Default::default()
    }
}
