//! Writes that got no answer. Each may have been made, and the watches may not show it yet.

use jiff::Timestamp;

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, WATCH_TIMEOUT};
use crate::model::{Observed, Pod, Workload, WorkloadRef};

#[derive(Debug, Default)]
pub struct UnansweredWrites(Vec<(Move, Timestamp)>);

impl UnansweredWrites {
    pub fn record(&mut self, write: &Move, now: Timestamp) {
        self.0.retain(|(earlier, _)| earlier != write);
        self.0.push((write.clone(), now));
    }

    /// Forgets those that have shown, are too old to, or that no later move depends on.
    pub fn review(&mut self, cluster: &ClusterState) {
        let observed = cluster.observed;
        self.0.retain(|(write, at)| {
            let is_unseen = match write {
                Move::ApplyWorkload { workload, replicas } => observed.workload(workload).is_none_or(|it| {
                    it.replicas > *replicas
                        || (it.replicas < *replicas
                            && cluster
                                .workloads
                                .iter()
                                .any(|it| it.name == workload.name && !it.is_side_by_side()))
                }),
                Move::EvictPod { pod, dry_run: false } => observed.pods.iter().any(|it| it.name == *pod),
                Move::SetPodConfig { pod, workload, .. } => observed.pods.iter().any(|it| {
                    it.name == *pod && it.config.as_ref().is_none_or(|it| it.release != workload.config_owner)
                }),
                Move::Select { service, selects } => {
                    observed.service(service).is_some_and(|it| it.selects.as_ref() != Some(selects))
                }
                Move::SetTrafficLabel { pod, on: true } => {
                    observed.pods.iter().any(|it| it.name == *pod && !it.on)
                }
                Move::SetReleaseServiceLabel { pod, included: true } => {
                    observed.pods.iter().any(|it| it.name == *pod && !it.in_release_service)
                }
                Move::Remove(id) => {
                    id.is_service() && observed.release_services.iter().any(|it| it.name == id.name)
                }
                _ => false,
            };
            is_unseen && !cluster.clock.passed(*at, WATCH_TIMEOUT)
        });
    }

    /// Whether an overtaken release may have a Deployment whose pods a split would send traffic to.
    pub fn may_hide_a_leftover(&self, cluster: &ClusterState) -> bool {
        self.workloads().any(|(release, name)| {
            !cluster.workloads.iter().any(|it| it.role != Role::Leftover && it.owner == release)
                && cluster.role_of(release) == Role::Leftover
                && find(cluster.observed, release, name).is_none()
        })
    }

    /// Whether a move would send traffic to a pod that its ReplicaSet may be about to remove.
    pub fn may_lose_pod_of(&self, write: &Move, observed: &Observed) -> bool {
        let (Move::SetTrafficLabel { pod, on: true } | Move::SetReleaseServiceLabel { pod, included: true }) =
            write
        else {
            return false;
        };
        let pod = observed.pods.iter().find(|it| it.name == *pod);
        pod.is_some_and(|pod| {
            self.workloads().any(|(release, name)| pod.release == release && pod.workload == name)
        })
    }

    /// The Deployments that may have been created or shrunk, by release and name.
    fn workloads(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(write, _)| match write {
            Move::ApplyWorkload { workload, .. } if workload.kind.is_deployment() => {
                Some((workload.owner.as_str(), workload.name.as_str()))
            }
            _ => None,
        })
    }

    /// Whether a release may have a Deployment that the watch has yet to show.
    pub fn may_have_run(&self, release: &str) -> bool {
        self.workloads().any(|(owner, _)| owner == release)
    }

    pub fn may_have_evicted(&self, pod: &Pod) -> bool {
        self.0.iter().any(|(write, _)| matches!(write, Move::EvictPod { pod: name, .. } if *name == pod.name))
    }

    pub fn may_have_reconfigured(&self, pod: &str) -> bool {
        self.0.iter().any(|(write, _)| matches!(write, Move::SetPodConfig { pod: name, .. } if name == pod))
    }

    pub fn may_have_resized(&self, deployment: &WorkloadRef) -> bool {
        self.workloads().any(|it| it == (deployment.owner.as_str(), deployment.name.as_str()))
    }

    /// Whether a release Service that the watch still shows may be gone.
    pub fn may_have_removed_a_service(&self) -> bool {
        self.0.iter().any(|(write, _)| matches!(write, Move::Remove(_)))
    }

    /// Whether a pod that seems idle may be serving.
    pub fn may_hide_traffic(&self) -> bool {
        self.0.iter().any(|(write, _)| {
            matches!(
                write,
                Move::Select { .. } | Move::SetTrafficLabel { .. } | Move::SetReleaseServiceLabel { .. }
            )
        })
    }
}

fn find<'a>(observed: &'a Observed, release: &str, name: &str) -> Option<&'a Workload> {
    observed.workloads.iter().map(AsRef::as_ref).find(|it| it.release == release && it.name == name)
}
