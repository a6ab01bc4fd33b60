//! A Release's conditions. Ready, Reconciling and Stalled follow kstatus.

use baton_api::Phase;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::rollout::{Health, Summary};

pub const HEALTHY: &str = "Healthy";
pub const INCUMBENT_HEALTHY: &str = "IncumbentHealthy";
pub const FORCED: &str = "Forced";
pub const GATES_SKIPPED: &str = "GatesSkipped";

/// Whether the phase lasts until a person, or something outside Baton, acts on a fault.
pub fn is_stalled(phase: Phase) -> bool {
    use Phase::{
        Aborted, Blocked, ClusterUnreachable, ContenderUnhealthy, Degraded, IncumbentUnhealthy, Invalid,
    };
    matches!(
        phase,
        Invalid | Blocked | IncumbentUnhealthy | ContenderUnhealthy | ClusterUnreachable | Degraded | Aborted
    )
}

pub fn of(summary: &Summary, generation: i64, before: &[Condition], now: Timestamp) -> Vec<Condition> {
    // The server keeps whole seconds, and a status is written only when it differs.
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let earlier =
        |kind: &str, status: &str| before.iter().find(|old| old.type_ == kind && old.status == status);
    let condition = |kind: &str, status: &str, reason: &str, message: &str| Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: Some(generation),
        last_transition_time: earlier(kind, status)
            .map_or_else(|| now.clone(), |old| old.last_transition_time.clone()),
    };
    let phase = summary.phase.to_string();
    let of_phase = |kind, holds| match (kind, holds) {
        (_, true) => condition(kind, "True", &phase, &summary.message),
        ("Ready", false) => condition(kind, "False", &phase, &summary.message),
        (_, false) => condition(kind, "False", &phase, ""),
    };
    let of_health = |kind, health: &Option<Health>| {
        health.as_ref().map(|health| match health {
            Health::NoPods if earlier(kind, "True").is_none() => condition(kind, "Unknown", "NoPods", ""),
            // Every rollout ends with no pods of the incumbent, and a healthy one's end is not worth a write.
            Health::Healthy | Health::NoPods => condition(kind, "True", "Healthy", ""),
            Health::Unhealthy(why) => condition(kind, "False", "Unhealthy", why),
            Health::Unknown(reason) => condition(kind, "Unknown", reason, ""),
        })
    };
    let forced = match &summary.forced {
        Some(why) => condition(FORCED, "True", FORCED, why),
        None => condition(FORCED, "False", "NotForced", ""),
    };
    [
        Some(of_phase("Ready", summary.phase == Phase::Complete)),
        Some(of_phase(
            "Reconciling",
            matches!(
                summary.phase,
                Phase::Pending | Phase::Queued | Phase::Progressing | Phase::Soaking | Phase::Aborting
            ),
        )),
        Some(of_phase("Stalled", is_stalled(summary.phase))),
        of_health(HEALTHY, &summary.healthy),
        of_health(INCUMBENT_HEALTHY, &summary.incumbent_healthy),
        Some(forced),
        summary.skipped_gates.as_ref().map(|steps| condition(GATES_SKIPPED, "True", GATES_SKIPPED, steps)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incumbent_with_no_pods_is_healthy_only_if_it_was() {
        let judged = |incumbent_healthy, before: &[Condition]| {
            let summary = Summary { incumbent_healthy, ..Summary::new(Phase::Progressing, String::new()) };
            of(&summary, 1, before, Timestamp::UNIX_EPOCH)
        };
        for (earlier, expected) in [
            (Some(Health::Healthy), ("True", "Healthy")),
            (Some(Health::Unhealthy("It crashes.".into())), ("Unknown", "NoPods")),
            (Some(Health::Unknown("ClusterUnreachable")), ("Unknown", "NoPods")),
            (None, ("Unknown", "NoPods")),
        ] {
            let after = judged(Some(Health::NoPods), &judged(earlier, &[]));
            let verdict = after.iter().find(|it| it.type_ == "IncumbentHealthy").unwrap();
            assert_eq!((verdict.status.as_str(), verdict.reason.as_str()), expected);
        }
    }
}
