//! A model of a member's worker: its caches, and what each move does. It follows `member::act`.

use std::sync::Arc;

use baton_core::model::{Intent, Observed, Report, Service, Workload};
use baton_core::plan::moves::{Bundles, ConfigMove, Move, PlanState};
use jiff::{SignedDuration, Timestamp};

use crate::cluster::Cluster;

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// The intent and the bundles that the remaining moves were planned with.
    pub planned: Option<(Arc<Intent>, Bundles)>,
    pub moves: Vec<Move>,
}

impl Worker {
    pub fn connected(cluster: &Cluster, now: Timestamp) -> Self {
        Self { view: cluster.live.clone(), due: Some(now), ..Self::default() }
    }

    pub fn lags(&self, watch: Watch, live: &Observed) -> bool {
        fn differ<T>(one: &[Arc<T>], other: &[Arc<T>]) -> bool {
            one.len() != other.len() || one.iter().zip(other).any(|(one, other)| !Arc::ptr_eq(one, other))
        }
        match watch {
            Watch::Ledger => differ(self.view.ledger.as_slice(), live.ledger.as_slice()),
            Watch::Workloads => differ(&self.view.workloads, &live.workloads),
            Watch::Pods => differ(&self.view.pods, &live.pods),
            Watch::Services => differ(&self.view.services, &live.services),
            Watch::Endpoints => differ(&self.view.endpoints, &live.endpoints),
            Watch::Config => self.view.pinned != live.pinned,
        }
    }

    pub fn catch_up(&mut self, watch: Watch, live: &Observed) {
        match watch {
            Watch::Ledger => self.view.ledger.clone_from(&live.ledger),
            Watch::Workloads => self.view.workloads.clone_from(&live.workloads),
            Watch::Pods => self.view.pods.clone_from(&live.pods),
            Watch::Services => self.view.services.clone_from(&live.services),
            Watch::Endpoints => self.view.endpoints.clone_from(&live.endpoints),
            Watch::Config => self.view.pinned.clone_from(&live.pinned),
        }
    }

    /// Whether the server would refuse the move as made on an old view.
    pub fn is_stale(&self, step: &Move, live: &Observed) -> bool {
        match step {
            Move::WriteLedger(_) => self.lags(Watch::Ledger, live),
            Move::Select { .. } => self.lags(Watch::Services, live),
            Move::ApplyWorkload { release, workload, .. } => {
                let replicas = |observed: &Observed| {
                    observed.workloads.iter().find(|it| is_named(it, release, workload)).map(|it| it.replicas)
                };
                replicas(&self.view) != replicas(live)
            }
            _ => false,
        }
    }

    pub fn make(&self, step: &Move, cluster: &mut Cluster, now: Timestamp) {
        let (bundles, live) = (&self.planned.as_ref().unwrap().1, &mut cluster.live);
        match step.clone() {
            Move::WriteLedger(ledger) => live.ledger = Some(Arc::new(ledger)),
            Move::DeleteLedger => live.ledger = None,
            Move::Config(ConfigMove::Pin { id, .. }) => _ = live.pinned.insert(id),
            Move::Config(ConfigMove::Unpin(id)) => _ = live.pinned.remove(&id),
            Move::Config(other) => unreachable!("{other}: no history has live or outside config"),
            Move::Hook { .. }
            | Move::DeleteHooks { .. }
            | Move::RepairWorkload { .. }
            | Move::Adopt
            | Move::HandBack
            | Move::SetReleaseServiceLabel { .. }
            | Move::ApplyReleaseService { .. }
            | Move::Route(..) => {
                unreachable!("{step}: no history has hooks, autoscalers or adoption")
            }
            Move::Apply { release, id, digest, selects } => {
                if id.is_service() {
                    let provides = bundles[&release].object(&id).unwrap().provides.clone();
                    live.services =
                        vec![Arc::new(Service { name: id.name.clone(), selects, intact: true, provides })];
                }
                cluster.objects.insert(id, digest);
            }
            Move::Remove(id) => {
                live.services.retain(|_| !id.is_service());
                cluster.objects.remove(&id);
            }
            Move::ApplyWorkload { release, workload, replicas } => {
                match live.workloads.iter_mut().find(|it| is_named(it, &release, &workload)) {
                    Some(found) => {
                        *found = Arc::new(Workload { replicas, scaled_at: now, ..(**found).clone() })
                    }
                    None => {
                        let manifest = bundles[&release].workload(&workload).unwrap();
                        cluster.config.insert(release.clone(), bundles[&release].pinned[0].id.clone());
                        live.workloads.push(Arc::new(Workload {
                            full_size: manifest.full_size,
                            bounds: manifest.bounds,
                            services: manifest.services.clone(),
                            release,
                            name: workload,
                            replicas,
                            scaled_at: now,
                            min_ready: SignedDuration::ZERO,
                            edited: false,
                            creation_failure: None,
                        }));
                    }
                }
            }
            Move::DeleteWorkload { release, workload } => {
                live.workloads.retain(|it| !is_named(it, &release, &workload))
            }
            Move::Select { selects, .. } => {
                live.services[0] =
                    Arc::new(Service { selects: Some(selects), ..(*live.services[0]).clone() });
            }
            Move::SetTrafficLabel { pod, on } => {
                for found in live.pods.iter_mut().filter(|found| found.name == pod) {
                    *found = Arc::new(baton_core::model::Pod { on, ..(**found).clone() });
                }
            }
        }
    }

    /// Takes in the reply to a move: the one object that it wrote.
    pub fn absorb(&mut self, step: &Move, live: &Observed) {
        fn copy<T>(view: &mut Vec<Arc<T>>, live: &[Arc<T>], is_it: impl Fn(&T) -> bool) {
            match (view.iter().position(|it| is_it(it)), live.iter().find(|it| is_it(it))) {
                (Some(index), Some(found)) => view[index] = found.clone(),
                (Some(index), None) => _ = view.remove(index),
                (None, found) => view.extend(found.cloned()),
            }
        }
        match step {
            Move::WriteLedger(_) | Move::DeleteLedger => self.catch_up(Watch::Ledger, live),
            Move::Config(_) => self.catch_up(Watch::Config, live),
            Move::Apply { id, .. } | Move::Remove(id) if !id.is_service() => {}
            Move::Apply { .. } | Move::Remove(_) | Move::Select { .. } => {
                self.catch_up(Watch::Services, live)
            }
            Move::ApplyWorkload { release, workload, .. } | Move::DeleteWorkload { release, workload } => {
                copy(&mut self.view.workloads, &live.workloads, |it| is_named(it, release, workload));
            }
            Move::SetTrafficLabel { pod, .. } => copy(&mut self.view.pods, &live.pods, |it| it.name == *pod),
            Move::Hook { .. }
            | Move::DeleteHooks { .. }
            | Move::RepairWorkload { .. }
            | Move::Adopt
            | Move::HandBack
            | Move::SetReleaseServiceLabel { .. }
            | Move::ApplyReleaseService { .. }
            | Move::Route(..) => {}
        }
    }
}

fn is_named(workload: &Workload, release: &str, name: &str) -> bool {
    workload.release == release && workload.name == name
}
