//! Notices a cluster that comes no nearer to its intent, whatever the reason.
//!
//! Pods, hooks and config have deadlines of their own. This catches the rest, such as a write that
//! another controller keeps undoing, or pods that their ReplicaSet does not remove.

use std::collections::BTreeSet;

use baton_api::Duration;
use jiff::{SignedDuration, Timestamp};

use super::cluster::ClusterState;
use super::{Move, Plan, WATCH_TIMEOUT};

/// Lets the other deadlines, which know more of the cause, end first.
const MARGIN: SignedDuration = SignedDuration::from_secs(3);

#[derive(Debug, Default)]
pub struct Stall {
    epoch: i64,
    last_progress: Option<Timestamp>,
    /// Every move and every count of pods so far. One that is new is progress, so a loop makes none.
    seen: BTreeSet<String>,
    repeated: Option<String>,
}

impl Stall {
    /// What is stuck, once the deadline has passed with no progress.
    pub fn review(&mut self, plan: &Plan, cluster: &ClusterState) -> Option<String> {
        let (intent, clock) = (cluster.intent, cluster.clock);
        let is_idle = plan.report.achieved() || intent.suspended;
        if is_idle || self.epoch != intent.epoch {
            *self = Self { epoch: intent.epoch, ..Self::default() };
        }
        if is_idle {
            return None;
        }

        let known = self.seen.len();
        for write in &plan.moves {
            if !self.seen.insert(write.to_string())
                && !matches!(write, Move::Route(..) | Move::WriteLedger(_))
            {
                self.repeated = Some(write.to_string());
            }
        }
        for workload in &cluster.workloads {
            let counts = [("healthy", workload.health.healthy as usize), ("pods", workload.pods.len())];
            self.seen.extend(counts.map(|(what, count)| format!("{}: {count} {what}", workload.key())));
        }
        if self.seen.len() > known {
            (self.last_progress, self.repeated) = (None, None);
        }

        let since = *self.last_progress.get_or_insert(clock.now());
        let deadline = intent.settings.deadline;
        let patience = deadline
            .max(WATCH_TIMEOUT)
            .saturating_add(intent.settings.drain)
            .saturating_add(intent.settings.overlap)
            .saturating_add(MARGIN);
        clock
            .passed(since, patience)
            .then(|| format!("no progress within {}{}", Duration(deadline), self.cause(cluster)))
    }

    fn cause(&self, cluster: &ClusterState) -> String {
        match (&self.repeated, cluster.workloads.iter().find(|workload| workload.is_shrinking())) {
            (Some(write), _) => {
                format!(", as Baton has to {write} again and again: see what undoes or refuses that")
            }
            (None, Some(workload)) => format!(
                ", as {} keeps {} pods and asks for {}: see {}",
                workload.version().object(),
                workload.pods.len(),
                workload.replicas,
                if workload.kind.is_deployment() { "the Events of its ReplicaSet" } else { "its Events" }
            ),
            (None, None) => String::new(),
        }
    }
}
