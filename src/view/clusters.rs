//! Which clusters of a rollout are done, moving and waiting.

use baton_api::{ClusterProgress, Phase, ReleaseStatus};
use serde::Serialize;

/// Where a cluster is, in the step that the rollout is at.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ClusterState {
    Done,
    /// It has yet to achieve what is asked of it, or its batch has yet to pass the gate.
    Moving,
    /// It is in a later batch, or the step does not select it.
    Waiting,
}

impl ClusterState {
    /// `step` is the one that the rollout is at. A rollout that is over, or goes back, has none.
    pub fn of(cluster: &ClusterProgress, status: &ReleaseStatus, step: Option<&str>) -> Self {
        let has_passed =
            matches!(status.phase, Some(Phase::Blocked | Phase::Queued | Phase::WaitingForCommand));
        match cluster.batch.zip(status.batch) {
            Some((own, current)) if own > current.number => Self::Waiting,
            _ if !cluster.achieved => Self::Moving,
            Some((own, current)) if own == current.number && !has_passed => Self::Moving,
            _ if step.is_some() && cluster.step.as_deref() != step => Self::Waiting,
            _ => Self::Done,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::ClusterState::*;
    use super::*;

    #[test]
    fn a_cluster_is_done_once_it_has_the_step_and_its_batch_has_passed() {
        for (batch, current, follows, achieved, expected) in [
            (Some(1), Some(2), "prod", true, Done),
            (Some(1), Some(2), "prod", false, Moving),
            (Some(2), Some(2), "prod", true, Moving),
            (Some(3), Some(2), "canary", true, Waiting),
            (Some(3), Some(3), "prod", true, Done),
            (None, Some(2), "canary", true, Waiting),
            (None, None, "prod", false, Moving),
            (None, None, "prod", true, Done),
        ] {
            let cluster =
                from_value(json!({"name": "a", "step": follows, "achieved": achieved, "batch": batch}));
            let status = from_value(
                json!({"phase": if current == Some(3) { "WaitingForCommand" } else { "Soaking" }, "batch": current.map(|it| json!({"number": it, "count": 3}))}),
            );
            let found = ClusterState::of(&cluster.unwrap(), &status.unwrap(), Some("prod"));
            assert_eq!(found, expected, "batch {batch:?} of {current:?}, {follows}, {achieved}");
        }
    }
}
