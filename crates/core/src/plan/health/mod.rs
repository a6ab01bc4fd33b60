//! Health, judged from pods: a definite failure at once, mere slowness after the deadline.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use super::replicas::percent_of;
use crate::model::{Cause, Clock, Pod, PodState, Settings, Workload};

/// How long a pod that was ready may be unready before it counts as failing.
const READINESS_GRACE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodHealth<'a> {
    Healthy,
    /// Not ready, with no sign yet that it never will be.
    Starting,
    Failing(&'a Cause),
}

pub fn judge_pod<'a>(
    state: &'a PodState,
    min_ready: SignedDuration,
    settings: Settings,
    clock: &Clock,
) -> PodHealth<'a> {
    if let Some(failure) = &state.failure {
        return PodHealth::Failing(failure);
    }
    if let Some(crash) = &state.last_crash
        && !clock.passed(crash.restarted, crash.stable_after)
    {
        return PodHealth::Failing(&crash.cause);
    }
    match (state.ready_since, state.lost_readiness, &state.waiting_for) {
        (Some(since), ..) if clock.passed(since, min_ready) => PodHealth::Healthy,
        (None, Some(since), Some(cause)) if clock.passed(since, READINESS_GRACE.min(settings.deadline)) => {
            PodHealth::Failing(cause)
        }
        _ => PodHealth::Starting,
    }
}

/// A release that served and has no healthy pod left is an outage, whatever its pods wait for.
pub fn settings_in_service(pods: &[(&Pod, PodHealth)], settings: Settings) -> Settings {
    let is_down = pods.iter().all(|(_, health)| *health != PodHealth::Healthy);
    Settings {
        deadline: if is_down { settings.deadline.min(READINESS_GRACE) } else { settings.deadline },
        ..settings
    }
}

/// A Deployment's health, against the replicas that it asks for.
#[derive(Clone, Debug, Default)]
pub struct WorkloadHealth {
    pub healthy: u32,
    /// Set while it has too few healthy pods: when it last got nearer.
    pub short_since: Option<Timestamp>,
    /// Set when it is unhealthy.
    pub cause: Option<Cause>,
}

/// `first_seen_short` catches pods that are replaced for ever, each too young to be overdue.
pub fn judge_workload(
    workload: &Workload,
    pods: &[(&Pod, PodHealth)],
    first_seen_short: Timestamp,
    settings: Settings,
    clock: &Clock,
) -> WorkloadHealth {
    let healthy_pods = || pods.iter().filter(|(_, health)| *health == PodHealth::Healthy);
    let healthy = workload.replicas.min(healthy_pods().count() as u32);
    let needed = percent_of(workload.replicas, settings.min_ready_percent);
    if healthy >= needed {
        return WorkloadHealth { healthy, ..WorkloadHealth::default() };
    }

    let progress =
        healthy_pods().filter_map(|(pod, _)| pod.state.ready_since).fold(workload.scaled_at, Ord::max);
    let starting =
        || pods.iter().filter(|(_, health)| *health == PodHealth::Starting).map(|(pod, _)| &pod.state);
    // A pod that replaces another on a settled Deployment gets the whole deadline.
    let waiting =
        starting().map(|pod| pod.lost_readiness.unwrap_or(pod.created)).fold(first_seen_short, Ord::min);
    let since = progress.max(waiting);

    let failures = pods.iter().filter_map(|(_, health)| match health {
        PodHealth::Failing(cause) => Some(*cause),
        _ => None,
    });
    let refusal = workload.creation_failure.as_ref().filter(|cause| cause.is_definite_refusal());
    let refused = refusal.map_or(0, |_| workload.replicas.saturating_sub(pods.len() as u32));
    let hopeless = failures.clone().count() as u32 + refused > workload.replicas - needed;

    let cause = (hopeless || clock.passed(since, settings.deadline)).then(|| {
        let known = failures.chain(&workload.creation_failure);
        let known = known.chain(starting().filter_map(|pod| pod.waiting_for.as_ref())).next();
        known.cloned().unwrap_or_else(|| Cause::new("ProgressDeadlineExceeded", "its pods have not appeared"))
    });
    WorkloadHealth { healthy, short_since: Some(since), cause }
}
