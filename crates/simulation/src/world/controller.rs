//! What the controller does when its turn comes, and how its writes go wrong.

use std::sync::Arc;

use baton_core::model::Clock;
use baton_core::plan::moves::{Artifacts, Bundles, ConfigMove, Failure, Move, Plan};
use baton_core::plan::rollout::{Connectivity, Decision, State, decide};

use super::{ClusterRecord, World};
use crate::history::{CLUSTERS, When};
use crate::promises;
use crate::worker::{Watch, Worker};

impl World {
    pub(super) fn catch_up(&mut self, index: usize, watch: Watch) {
        let ClusterRecord { cluster, worker: Some(worker), .. } = &mut self.clusters[index] else { return };
        worker.catch_up(watch, &cluster.live);
        worker.due = Some(self.now);
        self.hub_due |= watch == Watch::Ledger;
    }

    pub(super) fn look(&mut self) {
        for (member, recorded) in self.hub.application.members.values_mut().zip(&self.clusters) {
            member.connectivity = match &recorded.worker {
                Some(worker) => Connectivity::Current {
                    ledger: worker.view.ledger.clone(),
                    report: worker.report.clone(),
                },
                None => Connectivity::Unreachable { why: "partitioned".into() },
            };
        }
    }

    pub(super) fn decide(&mut self, until: When) -> Result<(), String> {
        self.look();
        match decide(&self.hub.application) {
            Decision::Wait => unreachable!("no member is connecting"),
            Decision::Record { release, record } => {
                if self.hub.is_outcome(&release, &record) {
                    if matches!(until, When::After(_)) {
                        self.photo_finish = true;
                        return Ok(());
                    }
                    let clusters =
                        self.clusters.iter().filter(|_| record.state == State::Completed && !record.retired);
                    clusters
                        .filter_map(|recorded| Some((recorded.intent.as_ref()?, &recorded.cluster)))
                        .try_for_each(|(intent, cluster)| promises::on_completion(intent, cluster))?;
                }
                trace!(
                    self,
                    "hub: {release} {:?} step {} epoch {} retired {} {:?}",
                    record.state,
                    record.step,
                    record.epoch,
                    record.retired,
                    record
                        .clusters
                        .iter()
                        .map(|(name, recorded)| (name, recorded.incumbent.as_ref().map(|it| &it.label)))
                        .collect::<Vec<_>>()
                );
                self.hub.write_record(&release, *record);
            }
            Decision::RemoveFinalizer { .. } if matches!(until, When::After(_)) => {
                self.photo_finish = true;
                return Ok(());
            }
            Decision::RemoveFinalizer { release } => {
                trace!(self, "hub: {release} is let go");
                self.hub.edit(&release, |release| release.has_finalizer = false);
            }
            Decision::SendIntents(goal) => {
                for (name, recorded) in CLUSTERS.iter().zip(&mut self.clusters) {
                    let intent = goal.as_ref().and_then(|goal| goal.intents.get(*name));
                    if intent != recorded.intent.as_deref() {
                        recorded.intent = intent.cloned().map(Arc::new);
                        recorded.worker.iter_mut().for_each(|worker| worker.due = Some(self.now));
                    }
                }
                self.hub_due = false;
                return Ok(());
            }
        }
        self.after_write();
        Ok(())
    }

    pub(super) fn plan(&mut self, index: usize) {
        let ClusterRecord { cluster, referee, intent, worker: Some(worker) } = &mut self.clusters[index]
        else {
            return;
        };
        let Some(intent) = intent else {
            *worker = Worker { view: worker.view.clone(), ..Worker::default() };
            return;
        };
        referee.heed(intent, cluster);
        let installed = worker.view.ledger.iter().flat_map(|ledger| &ledger.releases);
        let bundles: Bundles = installed
            .chain(intent.sides().map(|side| &side.release))
            .filter_map(|release| {
                Some((release.label.clone(), self.hub.bundles.get(release.bundle.as_str())?.clone()))
            })
            .collect();
        let artifacts = Artifacts { bundles, ..Artifacts::default() };
        let clock = Clock::at(self.now);
        let Plan { mut moves, report } =
            (self.planner)(intent, &worker.view, &artifacts, &mut worker.state, &clock);
        self.rng.shuffle(&mut moves);
        (worker.moves, worker.planned, worker.due) =
            (moves, Some((intent.clone(), artifacts.bundles)), clock.next_change());
        if worker.report.as_deref() != Some(&report) {
            trace!(
                self,
                "{}: epoch {} achieved {} {:?}",
                CLUSTERS[index],
                report.epoch,
                report.achieved(),
                report.holds
            );
            (worker.report, self.hub_due) = (Some(Arc::new(report)), true);
        }
    }

    pub(super) fn make_move(&mut self, index: usize) {
        let (lost, arrives) = (self.chance(self.faults.lost), self.rng.bool());
        let ClusterRecord { cluster, worker: Some(worker), .. } = &mut self.clusters[index] else { return };
        let step = worker.moves.pop().unwrap();
        if worker.is_stale(&step, &cluster.live) {
            return;
        }
        worker.due = Some(self.now);
        if matches!(&step, Move::Config(ConfigMove::Unpin(copy)) if cluster.has_pod_using(copy)) {
            return worker.state.record(&step, Err(Failure::InUse(String::new())), self.now);
        }
        if !lost || arrives {
            worker.make(&step, cluster, self.now);
        }
        if !lost {
            worker.absorb(&step, &cluster.live);
        }
        worker.state.record(
            &step,
            if lost { Err(Failure::Other("no answer".into())) } else { Ok(()) },
            self.now,
        );
        self.hub_due |= matches!(step, Move::WriteLedger(_) | Move::DeleteLedger);
        trace!(
            self,
            "{}: {step}{}",
            CLUSTERS[index],
            if !lost {
                ""
            } else if arrives {
                " (reply lost)"
            } else {
                " (lost)"
            }
        );
        self.after_write();
    }

    fn after_write(&mut self) {
        self.writes += 1;
        if self.chance(self.faults.crash) {
            self.crash();
        } else if self.chance(self.faults.partition) {
            let index = self.rng.usize(..CLUSTERS.len());
            trace!(self, "{}: partition", CLUSTERS[index]);
            (self.clusters[index].worker, self.hub_due) = (None, true);
        }
    }

    pub(super) fn crash(&mut self) {
        trace!(self, "crash");
        self.hub_due = true;
        for recorded in &mut self.clusters {
            recorded.intent = None;
            recorded.worker =
                recorded.worker.as_ref().map(|_| Worker::connected(&recorded.cluster, self.now));
        }
    }
}
