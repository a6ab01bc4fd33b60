//! When traffic left each pod.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::cluster::ClusterState;
use super::workload::WorkloadState;
use crate::model::{Clock, Pod};
use crate::plan::health::PodHealth;

/// By the pod's name.
#[derive(Debug, Default)]
pub struct Drains(BTreeMap<String, Drain>);

#[derive(Debug)]
struct Drain {
    /// None while it serves.
    since: Option<Timestamp>,
    was_ready: bool,
}

impl Drains {
    pub fn note<'a>(
        &mut self,
        cluster: &ClusterState<'a>,
        serves: impl Fn(&WorkloadState<'a>, &Pod, PodHealth) -> bool,
    ) {
        let now = cluster.clock.now();
        let mut earlier = std::mem::take(&mut self.0);
        for workload in &cluster.workloads {
            for (pod, health) in &workload.pods {
                let drain = earlier
                    .remove(&pod.name)
                    .unwrap_or(Drain { since: Some(Timestamp::UNIX_EPOCH), was_ready: false });
                let since = match drain.since {
                    _ if serves(workload, pod, *health) => None,
                    // It may have served before the watch showed it ready, or before this worker started.
                    _ if pod.is_ready() && !drain.was_ready => Some(now),
                    since => since.or(Some(now)),
                };
                self.0
                    .insert(pod.name.clone(), Drain { since, was_ready: drain.was_ready || pod.is_ready() });
            }
        }
    }

    pub fn is_over(&self, pod: &str, drain: SignedDuration, clock: &Clock) -> bool {
        self.0.get(pod).and_then(|it| it.since).is_some_and(|since| clock.passed(since, drain))
    }
}
