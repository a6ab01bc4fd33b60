//! Where each cluster of a rollout stands.

use std::collections::BTreeSet;
use std::fmt;

use baton_api::{ClusterProgress, Phase, ReleaseStatus};
use baton_core::plan::rollout::{ClusterRecord, State};
use serde::{Serialize, Serializer};

use super::Blame;
use super::steps::{StepState, StepView};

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

/// How a cluster is doing with what is asked of it, forwards or backwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Achieved,
    Moving,
    Held,
    /// It had the whole release, and has lost some of it.
    Unhealthy,
    NoAnswer,
    Skipped,
    /// No step has come to it yet.
    Waiting,
    Returning,
    /// After an abort, the incumbent has everything back.
    Returned,
    Leaving,
    /// The application is no longer there.
    Left,
}

#[derive(Clone, Copy)]
pub struct Rollout {
    pub state: State,
    /// Whether the trouble, if there is any, holds this cluster.
    pub is_held: bool,
}

/// The clusters that a trouble holds: those that the message names, while the others go on to the step.
/// A message that names none, or not all, is about every cluster.
pub fn held<'a>(clusters: &'a [ClusterProgress], blame: Option<Blame>, findings: &str) -> BTreeSet<&'a str> {
    let all = clusters.iter().map(|it| it.name.as_str());
    let words = findings.split([' ', '\n', ',', ':', ';']).map(|word| word.trim_end_matches('.'));
    let words = BTreeSet::from_iter(words);
    let named = BTreeSet::from_iter(all.clone().filter(|name| words.contains(name)));
    match blame {
        // A lost cluster has a standing of its own.
        None | Some(Blame::Cluster) => BTreeSet::new(),
        Some(_) if named.is_empty() || words.contains("more") => all.collect(),
        Some(_) => named,
    }
}

impl Standing {
    pub fn of(
        cluster: &ClusterProgress,
        recorded: Option<&ClusterRecord>,
        answers: bool,
        rollout: Rollout,
    ) -> Self {
        let is_undoing = matches!(rollout.state, State::Aborting | State::Aborted);
        let is_leaving =
            recorded.is_some_and(|it| if is_undoing { it.incumbent.is_none() } else { !it.placed });
        let is_held = rollout.is_held;
        match cluster.achieved || rollout.state == State::Aborted {
            _ if cluster.skipped.is_some() => Self::Skipped,
            _ if !answers => Self::NoAnswer,
            true if is_leaving && rollout.state != State::Rolling => Self::Left,
            true if is_undoing => Self::Returned,
            false if is_held && rollout.state == State::Completed && !is_leaving => Self::Unhealthy,
            false if is_held => Self::Held,
            _ if is_leaving => Self::Leaving,
            false if is_undoing => Self::Returning,
            false => Self::Moving,
            true if cluster.step.is_none() => Self::Waiting,
            true => Self::Achieved,
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoAnswer => f.write_str("no answer"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl Serialize for Standing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What one step is to one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StepPart {
    Done,
    /// The cluster follows it now.
    Current,
    /// The step has begun, and the cluster is in a later batch.
    Waiting,
    Ahead,
    NotSelected,
    PassedOver,
}

impl StepPart {
    pub fn all(cluster: &ClusterProgress, steps: &[StepView]) -> Vec<Self> {
        let at = steps.iter().position(|it| Some(&it.name) == cluster.step.as_ref());
        let part = |(index, step): (usize, &StepView)| match step.state {
            StepState::PassedOver => Self::PassedOver,
            _ if cluster.not_selected_by.contains(&(index as u32)) => Self::NotSelected,
            _ if at == Some(index) => Self::Current,
            _ if at > Some(index) => Self::Done,
            StepState::Moving if cluster.batch.is_some() => Self::Waiting,
            _ => Self::Ahead,
        };
        steps.iter().enumerate().map(part).collect()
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

    #[test]
    fn each_cluster_has_its_own_standing_forwards_and_backwards() {
        use State::*;
        let incumbent = json!({"label": "v1", "sequence": 1, "bundle": "b"});
        let (stays, is_new) = (json!({"placed": true, "incumbent": incumbent}), json!({"placed": true}));
        let goes = json!({"incumbent": incumbent});
        for (state, is_held, recorded, step, achieved, answers, expected) in [
            (Rolling, false, &stays, Some("a"), true, true, "achieved"),
            (Rolling, false, &stays, Some("a"), false, true, "moving"),
            (Rolling, false, &stays, None, true, true, "waiting"),
            (Rolling, true, &stays, Some("a"), false, true, "held"),
            (Rolling, false, &stays, Some("a"), false, false, "no answer"),
            (Rolling, false, &goes, None, true, true, "leaving"),
            (Completed, false, &goes, None, true, true, "left"),
            (Completed, true, &stays, Some("a"), false, true, "unhealthy"),
            (Aborting, false, &stays, None, false, true, "returning"),
            (Aborting, true, &stays, None, true, true, "returned"),
            (Aborting, true, &stays, None, false, true, "held"),
            (Aborted, true, &stays, None, false, true, "returned"),
            (Aborted, false, &is_new, None, true, true, "left"),
        ] {
            let cluster = from_value(json!({"name": "a", "step": step, "achieved": achieved})).unwrap();
            let recorded = from_value(recorded.clone()).unwrap();
            let found = Standing::of(&cluster, Some(&recorded), answers, Rollout { state, is_held });
            assert_eq!(found.to_string(), expected, "{state:?}, {is_held:?}, {cluster:?}");
        }
    }

    #[test]
    fn a_trouble_holds_the_clusters_that_it_is_in() {
        let clusters =
            ["eu-1", "eu-10"].map(|name| from_value(json!({"name": name, "achieved": false})).unwrap());
        for (blame, findings, expected) in [
            (Some(Blame::Incumbent), "v1 is unhealthy in eu-10: 0 of 4 pods ready.", &["eu-10"][..]),
            (Some(Blame::Release), "v2 is unhealthy in eu-1, and 5 more.", &["eu-1", "eu-10"]),
            (Some(Blame::Other), "v2 is suspended.", &["eu-1", "eu-10"]),
            (Some(Blame::Cluster), "Cluster eu-1 is unreachable.", &[]),
            (None, "In eu-1: 0 of 4 pods ready.", &[]),
        ] {
            assert_eq!(Vec::from_iter(held(&clusters, blame, findings)), expected, "{findings}");
        }
    }
}
