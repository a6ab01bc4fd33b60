//! A model of what the controller holds in memory for one application in one member.

use std::collections::VecDeque;
use std::sync::Arc;

use baton_core::model::{Observed, Pod, Report, WorkloadRef};
use baton_core::plan::moves::{Artifacts, Move, PlanState};
use jiff::Timestamp;

use crate::cluster::is_watched;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    Ledger,
    Workloads,
    Pods,
    Services,
    Endpoints,
    Config,
}

pub const WATCHES: [Watch; 6] =
    [Watch::Ledger, Watch::Workloads, Watch::Pods, Watch::Services, Watch::Endpoints, Watch::Config];

/// All that a crash or a partition loses.
#[derive(Default)]
pub struct Worker {
    pub view: Observed,
    pub state: PlanState,
    pub report: Option<Arc<Report>>,
    pub due: Option<Timestamp>,
    /// What is left of the last plan, and what it was made with.
    pub moves: VecDeque<Move>,
    pub artifacts: Artifacts,
    pub planned: Observed,
    pub is_incremental: bool,
}

fn watched(pods: &[Arc<Pod>]) -> impl Iterator<Item = &Arc<Pod>> {
    pods.iter().filter(|pod| is_watched(pod))
}

impl Worker {
    pub fn connected(live: &Observed, now: Timestamp) -> Self {
        let mut worker = Self { view: live.clone(), due: Some(now), ..Self::default() };
        worker.catch_up(Watch::Pods, live);
        worker
    }

    pub fn lags(&self, watch: Watch, live: &Observed) -> bool {
        fn differ<T>(one: &[Arc<T>], other: &[Arc<T>]) -> bool {
            one.len() != other.len() || one.iter().zip(other).any(|(one, other)| !Arc::ptr_eq(one, other))
        }
        let view = &self.view;
        match watch {
            Watch::Ledger => differ(view.ledger.as_slice(), live.ledger.as_slice()),
            Watch::Workloads => differ(&view.workloads, &live.workloads),
            Watch::Pods => [(&view.pods, &live.pods), (&view.stopping_pods, &live.stopping_pods)]
                .into_iter()
                .any(|(seen, pods)| !seen.iter().map(Arc::as_ptr).eq(watched(pods).map(Arc::as_ptr))),
            Watch::Services => {
                differ(&view.services, &live.services)
                    || differ(&view.release_services, &live.release_services)
            }
            Watch::Endpoints => differ(&view.endpoints, &live.endpoints),
            Watch::Config => view.pinned != live.pinned || view.live != live.live,
        }
    }

    pub fn catch_up(&mut self, watch: Watch, live: &Observed) {
        let view = &mut self.view;
        match watch {
            Watch::Ledger => view.ledger.clone_from(&live.ledger),
            Watch::Workloads => view.workloads.clone_from(&live.workloads),
            Watch::Pods => {
                view.pods = watched(&live.pods).cloned().collect();
                view.stopping_pods = watched(&live.stopping_pods).cloned().collect();
            }
            Watch::Services => {
                view.other_services = live.other_services.clone();
                (view.services, view.release_services) =
                    (live.services.clone(), live.release_services.clone());
            }
            Watch::Endpoints => view.endpoints.clone_from(&live.endpoints),
            Watch::Config => (view.pinned, view.live) = (live.pinned.clone(), live.live.clone()),
        }
    }

    /// Whether the server would refuse the move as made on an old view.
    pub fn is_stale(&self, write: &Move, live: &Observed) -> bool {
        let replicas =
            |seen: &Observed, workload: &WorkloadRef| seen.workload(workload).map(|it| it.replicas);
        match write {
            Move::WriteLedger(_) => self.lags(Watch::Ledger, live),
            Move::Select { .. } => self.lags(Watch::Services, live),
            Move::ApplyWorkload { workload, .. } | Move::RepairWorkload(workload) => {
                [&self.planned, &self.view]
                    .into_iter()
                    .any(|seen| replicas(seen, workload) != replicas(live, workload))
            }
            Move::SetPodConfig { pod, .. } | Move::EvictPod { pod, .. } | Move::DeletePod(pod) => {
                let [seen, found] = [&self.planned, live].map(|it| it.pods.iter().find(|it| it.name == *pod));
                seen.zip(found).is_none_or(|(seen, found)| seen.uid != found.uid)
            }
            Move::SetTrafficLabel { pod, on: false } => {
                let lowered = self.planned.pods.iter().find(|it| it.name == *pod && it.has_low_deletion_cost);
                lowered.is_some_and(|pod| {
                    let workload = WorkloadRef::own(pod.kind, &pod.workload, &pod.release);
                    replicas(&self.planned, &workload) != replicas(live, &workload)
                })
            }
            _ => false,
        }
    }

    /// Takes in the reply to a move: the object that it wrote.
    pub fn absorb(&mut self, write: &Move, live: &Observed) {
        fn copy<T>(view: &mut Vec<Arc<T>>, live: &[Arc<T>], is_it: impl Fn(&T) -> bool) {
            match (view.iter().position(|it| is_it(it)), live.iter().find(|it| is_it(it))) {
                (Some(index), Some(found)) => view[index] = found.clone(),
                (Some(index), None) => _ = view.remove(index),
                (None, found) => view.extend(found.cloned()),
            }
        }
        match write {
            Move::WriteLedger(_) | Move::DeleteLedger => self.catch_up(Watch::Ledger, live),
            Move::Config(_) => self.catch_up(Watch::Config, live),
            Move::Apply { id, .. } | Move::Remove(id) if !id.is_service() => {}
            Move::Apply { .. }
            | Move::Remove(_)
            | Move::GiveBack { .. }
            | Move::Select { .. }
            | Move::ApplyReleaseService { .. } => {
                self.catch_up(Watch::Services, live);
            }
            Move::ApplyWorkload { workload, .. }
            | Move::RepairWorkload(workload)
            | Move::UpdateTemplate { workload, .. }
            | Move::DeleteWorkload(workload) => {
                copy(&mut self.view.workloads, &live.workloads, |it| it.is_object_of(workload));
            }
            Move::SetPodConfig { pod, .. }
            | Move::SetTrafficLabel { pod, .. }
            | Move::LowerDeletionCost(pod)
            | Move::SetReleaseServiceLabel { pod, .. } => {
                copy(&mut self.view.pods, &live.pods, |it| it.name == *pod);
            }
            Move::EvictPod { pod, .. } | Move::DeletePod(pod) => {
                self.view.pods.retain(|it| it.name != *pod);
                copy(&mut self.view.stopping_pods, &live.stopping_pods, |it| it.name == *pod);
            }
            Move::Adopt | Move::HandBack => {
                [Watch::Workloads, Watch::Services].into_iter().for_each(|watch| self.catch_up(watch, live));
            }
            Move::DryRun { .. } | Move::Hook { .. } | Move::DeleteHooks { .. } | Move::Route(..) => {}
        }
    }
}
