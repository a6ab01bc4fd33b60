//! What the controller does for one application in one member, and how its writes go wrong.

use std::sync::Arc;

use anyhow::{Result, ensure};
use baton_core::model::{Clock, WorkloadRef};
use baton_core::plan::moves::{Artifacts, Failure, LiveSource, Move, Plan};

use super::{Instance, Order, World};
use crate::cluster::{Alteration, Request};
use crate::script::flags;
use crate::worker::{Watch, Worker};

impl World {
    pub(super) fn catch_up(&mut self, index: usize, watch: Watch) {
        let Instance { app, cluster, worker: Some(worker), .. } = &mut self.instances[index] else {
            return;
        };
        worker.catch_up(watch, &cluster.live);
        worker.due = Some(self.now);
        if watch == Watch::Ledger {
            self.apps[*app].due = Some(self.now);
        }
    }

    pub(super) fn plan(&mut self, index: usize) {
        let Instance { app, cluster, checker, intent, worker: Some(worker), .. } = &mut self.instances[index]
        else {
            return;
        };
        let Some(intent) = intent else {
            *worker = Worker { view: worker.view.clone(), ..Worker::default() };
            return;
        };
        let app = &mut self.apps[*app];
        let installed = worker.view.ledger.iter().flat_map(|ledger| &ledger.releases);
        let releases = installed.chain(intent.sides().map(|side| &side.release));
        let bundles =
            releases.filter_map(|it| Some((it.label.clone(), self.bundles.get(&it.bundle)?.clone())));
        let mut artifacts = Artifacts { bundles: bundles.collect(), ..Artifacts::default() };
        if artifacts.bundles.values().any(|bundle| !bundle.live.is_empty()) {
            let ((id, source), frozen) = (flags(&app.key.namespace), !app.application.blocks.is_empty());
            artifacts.live_sources.insert(id, LiveSource { digest: self.flags.clone(), source, frozen });
        }
        checker.note_intent(intent, &artifacts.bundles, cluster);
        let clock = Clock::at(self.now);
        let Plan { mut moves, report } =
            (self.planner)(intent, &worker.view, &artifacts, &mut worker.state, &clock);
        if self.order != Order::Fixed {
            self.rng.shuffle(&mut moves);
        }
        (worker.moves, worker.artifacts, worker.due) = (moves.into(), artifacts, clock.next_change());
        worker.planned.workloads.clone_from(&worker.view.workloads);
        worker.planned.pods.clone_from(&worker.view.pods);
        worker.is_incremental = intent.incremental;
        if worker.report.as_deref() != Some(&report) {
            (worker.report, app.due, self.last_progress) = (Some(Arc::new(report)), Some(self.now), self.now);
        }
    }

    pub(super) fn make_move(&mut self, index: usize) -> Result<()> {
        let (is_lost, arrives) = (self.chance(self.faults.lost), self.rng.bool());
        let fault = self.chance(self.faults.altered).then(|| if self.rng.bool() { 1 } else { -1 });
        let (is_refused, now) = (self.chance(self.faults.refused), self.now);
        let Instance { app, title, cluster, checker, intent, needs_slot, worker: Some(worker), .. } =
            &mut self.instances[index]
        else {
            return Ok(());
        };
        let Some(write) = worker.moves.pop_front().filter(|write| !worker.is_stale(write, &cluster.live))
        else {
            return Ok(());
        };
        let alteration = cluster.alteration(&write, &worker.artifacts, fault);
        let failed_dry_run = alteration.filter(|_| worker.state.was_altered(&write)).map(Alteration::failure);

        let is_contenders = |release: &String| {
            intent.iter().flat_map(|it| &it.contender).any(|it| it.release.label == *release)
        };
        let passing_refusal = matches!(&write, Move::Apply { release, .. } | Move::ApplyWorkload { workload: WorkloadRef { release, .. }, .. } if is_refused && is_contenders(release))
    .then(|| Failure::Refused("a cache lags".into()));
        let rejection = cluster.rejection(&write, &worker.view).or(failed_dry_run).or(passing_refusal);
        let is_write = rejection.is_none() && !cluster.is_read(&write);
        let is_lost = is_lost && is_write;
        if is_write {
            checker.before_write(&write, cluster, &worker.planned, now)?;
            let starts = matches!(&write, Move::ApplyWorkload { workload: WorkloadRef { owner, .. }, replicas: 1.. } if is_contenders(owner) && !cluster.bundles.contains_key(owner));
            ensure!(!(starts && *needs_slot), "it caught up without a slot: {write}");
        }
        let request = Request {
            write: &write,
            artifacts: &worker.artifacts,
            view: &worker.view,
            alteration,
            is_incremental: worker.is_incremental,
            now,
        };
        let mut outcome = match rejection {
            Some(failure) => Err(failure),
            None if is_lost && !arrives => Ok(()),
            None => cluster.make(&request),
        };
        if is_lost {
            outcome = Err(Failure::Other(if arrives { "the reply was lost" } else { "it was lost" }.into()));
        } else if is_write {
            worker.absorb(&write, &cluster.live);
        }
        self.coverage.note_move(&write, &outcome);
        let is_of_ledger = matches!(write, Move::WriteLedger(_) | Move::DeleteLedger);
        match (&mut self.transcript, &outcome) {
            // The promises cover the ledger, whose writes would be half of each scenario.
            (Some(_), _) if is_of_ledger && self.order == Order::Fixed => {}
            (Some(log), Ok(()) | Err(Failure::Unfinished(_))) if is_write => {
                log.log(now, title, write.to_string())
            }
            (Some(_), Ok(()) | Err(Failure::Unfinished(_))) | (None, _) => {}
            (Some(log), Err(failure)) => log.log_once(now, title, format!("cannot {write}: {failure:?}")),
        }
        worker.state.record(&write, outcome, now);
        worker.due = Some(now);
        if is_of_ledger {
            self.apps[*app].due = Some(now);
        }
        if is_write {
            checker.after_change(cluster)?;
            (self.last_progress, self.member_writes) = (now, self.member_writes + 1);
            self.after_write();
        }
        Ok(())
    }
}
