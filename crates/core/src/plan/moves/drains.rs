//! When traffic left each pod.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::cluster::ClusterState;
use super::workload::WorkloadState;
use crate::model::{Clock, Pod};
use crate::plan::health::PodHealth;

/// By the pod's name. None while it serves.
#[derive(Debug, Default)]
pub struct Drains(BTreeMap<String, Option<Timestamp>>);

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
                let left_at = match earlier.remove(&pod.name) {
                    _ if serves(workload, pod, *health) => None,
                    Some(left_at) => left_at.or(Some(now)),
                    // It may have served until the moment before this worker started.
                    None if pod.is_ready() => Some(now),
                    None => Some(Timestamp::UNIX_EPOCH),
                };
                self.0.insert(pod.name.clone(), left_at);
            }
        }
    }

    pub fn is_over(&self, pod: &str, drain: SignedDuration, clock: &Clock) -> bool {
        self.0.get(pod).copied().flatten().is_some_and(|left_at| clock.passed(left_at, drain))
    }
}
