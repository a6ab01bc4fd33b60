//! Health, judged from pods: a definite failure at once, mere slowness after the deadline.

#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use super::replicas::percent_of;
use crate::model::{Cause, Clock, Overdue, Pod, PodState, Settings, Workload};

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
    /// What the next judgement is to remember.
    pub shortfall: Option<Shortfall>,
    /// Set when it is unhealthy.
    pub cause: Option<Cause>,
}

/// One spell of too few healthy pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortfall {
    /// Catches pods that are replaced for ever, each too young to be overdue.
    began: Timestamp,
    replicas: u32,
    /// The most healthy pods at once, and since when. Only a new best is progress: after 3, 5, 4 and 5
    /// healthy pods, the deadline counts from the first 5.
    best: (u32, Timestamp),
    /// The deadline has passed, and the pods alone do not show that, as some became ready since.
    is_overdue: bool,
}

impl Shortfall {
    pub fn overdue(&self) -> Option<Overdue> {
        self.is_overdue.then_some(Overdue { replicas: self.replicas, best: self.best.0 })
    }
}

impl From<Overdue> for Shortfall {
    fn from(Overdue { replicas, best }: Overdue) -> Self {
        Self { began: Timestamp::UNIX_EPOCH, replicas, best: (best, Timestamp::UNIX_EPOCH), is_overdue: true }
    }
}

pub fn judge_workload(
    workload: &Workload,
    pods: &[(&Pod, PodHealth)],
    earlier: Option<Shortfall>,
    settings: Settings,
    clock: &Clock,
) -> WorkloadHealth {
    let healthy_pods = || pods.iter().filter(|(_, health)| *health == PodHealth::Healthy);
    let healthy = workload.replicas.min(healthy_pods().count() as u32);
    let needed = percent_of(workload.replicas, settings.min_ready_percent);
    if healthy >= needed {
        return WorkloadHealth { healthy, ..WorkloadHealth::default() };
    }

    let last_ready = healthy_pods().filter_map(|(pod, _)| pod.state.ready_since).max().unwrap_or_default();
    let unbeaten = earlier.filter(|it| it.replicas == workload.replicas && it.best.0 >= healthy);
    let mut shortfall = Shortfall {
        is_overdue: unbeaten.is_some_and(|it| it.is_overdue),
        began: earlier.map_or(clock.now(), |it| it.began),
        replicas: workload.replicas,
        best: unbeaten.map_or((healthy, last_ready), |it| it.best),
    };
    let progress = workload.scaled_at.max(shortfall.best.1);
    let starting =
        || pods.iter().filter(|(_, health)| *health == PodHealth::Starting).map(|(pod, _)| &pod.state);
    // A pod that replaces another on a settled Deployment gets the whole deadline.
    let waiting =
        |began| starting().map(|pod| pod.lost_readiness.unwrap_or(pod.created)).fold(began, Ord::min);
    let since = progress.max(waiting(shortfall.began));
    let since_by_pods = workload.scaled_at.max(last_ready).max(waiting(clock.now()));

    let failures = pods.iter().filter_map(|(_, health)| match health {
        PodHealth::Failing(cause) => Some(*cause),
        _ => None,
    });
    let refusal = workload.creation_failure.as_ref().filter(|cause| cause.is_refusal());
    let refused = refusal.map_or(0, |_| workload.replicas.saturating_sub(pods.len() as u32));
    let hopeless = failures.clone().count() as u32 + refused > workload.replicas - needed;

    shortfall.is_overdue |= !hopeless
        && clock.passed(since, settings.deadline)
        && !clock.passed(since_by_pods, settings.deadline);
    let cause = (hopeless || clock.passed(since, settings.deadline)).then(|| {
        // A quota also counts the pods that are shutting down.
        let uncreated = workload.creation_failure.clone().map(|it| Cause { may_clear: hopeless, ..it });
        let awaited = starting().find_map(|pod| pod.waiting_for.clone());
        let known = failures.clone().next().cloned().or(uncreated).or(awaited);
        known.unwrap_or_else(|| Cause::new("ProgressDeadlineExceeded", "its pods have not appeared"))
    });
    WorkloadHealth { healthy, short_since: Some(since), shortfall: Some(shortfall), cause }
}
