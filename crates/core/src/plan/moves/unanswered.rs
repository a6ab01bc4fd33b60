//! Writes that got no answer. Each may have been made, and the watches may not show it yet.

use jiff::Timestamp;

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, WATCH_PATIENCE};

#[derive(Debug, Default)]
pub struct UnansweredWrites(Vec<(Move, Timestamp)>);

impl UnansweredWrites {
    pub fn raise(&mut self, step: &Move, now: Timestamp) {
        self.0.retain(|(earlier, _)| earlier != step);
        self.0.push((step.clone(), now));
    }

    /// Forgets those that have shown, are too old to, or cannot send a pod traffic.
    pub fn review(&mut self, cluster: &ClusterState) {
        let observed = cluster.observed;
        self.0.retain(|(step, at)| {
            let is_unseen = match step {
                Move::ApplyWorkload { release, workload, .. } => {
                    !observed.workloads.iter().any(|it| it.release == *release && it.name == *workload)
                }
                Move::Select { service, selects } => {
                    observed.service(service).is_some_and(|it| it.selects.as_ref() != Some(selects))
                }
                Move::SetTrafficLabel { pod, on: true } => {
                    observed.pods.iter().any(|it| it.name == *pod && !it.on)
                }
                Move::SetReleaseServiceLabel { pod, included: true } => {
                    observed.pods.iter().any(|it| it.name == *pod && !it.in_release_service)
                }
                _ => false,
            };
            is_unseen && !cluster.clock.passed(*at, WATCH_PATIENCE)
        });
    }

    /// Whether an overtaken release may have a Deployment whose pods a split would send traffic to.
    pub fn may_hide_a_leftover(&self, cluster: &ClusterState) -> bool {
        self.0.iter().any(|(step, _)| matches!(step, Move::ApplyWorkload { release, .. } if cluster.role_of(release) == Role::Leftover))
    }

    /// Whether a pod that seems idle may be serving.
    pub fn may_hide_traffic(&self) -> bool {
        self.0.iter().any(|(step, _)| !matches!(step, Move::ApplyWorkload { .. }))
    }
}
