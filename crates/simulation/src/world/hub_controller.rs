//! What the controller does for one application on the hub. It follows the controller's `hub` module.

use std::sync::Arc;

use anyhow::{Result, bail};
use baton_api::CheckResult;
use baton_core::model::Clock;
use baton_core::plan::rollout::{self, Connectivity, Decision, Goal, Record, State};

use super::World;
use crate::script::When;

impl World {
    pub(super) fn decide(&mut self, index: usize, until: When) -> Result<()> {
        self.read_members(index);
        self.take_snapshots(index);
        self.bundle_variants(index);
        self.apps[index].check_required();
        let decision = self.decide_under_budget(index);
        let is_outcome = match &decision {
            Decision::Record { release, record } => self.apps[index].is_outcome(release, record),
            other => matches!(other, Decision::RemoveFinalizer { .. }),
        };
        // Only commands for `shop` interrupt, so a neighbour's outcome is no race.
        if is_outcome && matches!(until, When::After(_)) && self.apps[index].key.name == "shop" {
            (self.is_at_outcome, self.apps[index].due) = (true, Some(self.now));
            return Ok(());
        }
        match decision {
            Decision::Wait => bail!("no member is connecting"),
            Decision::SendIntents(goal) => {
                self.send_intents(index, goal);
                return Ok(());
            }
            Decision::Record { release, record } => {
                self.check_record(index, &release, &record)?;
                self.note_slot(index, &release, &record);
                if !self.apps[index].only_soaks(&release, &record) {
                    self.last_progress = self.now;
                }
                self.apps[index].write_record(&release, *record);
            }
            Decision::RemoveFinalizer { release } => {
                self.log(None, || format!("{release} is gone"));
                let record = self.apps[index].release(&release).and_then(|it| it.record());
                self.apps[index].has_forgotten |=
                    record.is_some_and(|it| it.state == State::Completed && !it.retired);
                self.apps[index].update(&release, |release| release.has_finalizer = false);
            }
        }
        self.apps[index].due = Some(self.now);
        self.records_written += 1;
        self.after_write();
        Ok(())
    }

    fn read_members(&mut self, index: usize) {
        let application = &mut self.apps[index].application;
        application.now = self.now;
        for instance in self.instances.iter().filter(|instance| instance.app == index) {
            let Some(member) = application.members.get_mut(&instance.cluster_name) else { continue };
            member.connectivity = match &instance.worker {
                Some(worker) => Connectivity::Current {
                    ledger: worker.view.ledger.clone(),
                    report: worker.report.clone(),
                },
                None => Connectivity::Unreachable { why: "partitioned".into() },
            };
        }
    }

    /// Decides as if a slot were free, and again if the decision needs one and there is none.
    fn decide_under_budget(&mut self, index: usize) -> Decision {
        let app = &mut self.apps[index];
        (app.application.queued, app.due) = (None, None);
        let decision = rollout::decide(&app.application);
        let wants = rollout::wants_slot(&app.application, &decision, app.shows_queued());
        self.queue.note(&app.key, rollout::usage(&app.application), wants);
        let clock = Clock::at(self.now);
        let woken = self.queue.advance(&clock);
        for app in &mut self.apps {
            let due = if woken.contains(&app.key) { Some(self.now) } else { clock.next_change() };
            app.due = app.due.into_iter().chain(due).min();
        }
        let app = &mut self.apps[index];
        app.application.queued = self.queue.wait_of(&app.key).filter(|_| wants == Some(true));
        if app.application.queued.is_some() { rollout::decide(&app.application) } else { decision }
    }

    fn note_slot(&mut self, index: usize, name: &str, record: &Record) {
        let old = self.apps[index].release(name).and_then(|release| release.record());
        let goes_back =
            record.is_undoing() || old.is_some_and(|old| record.step < old.step && !old.is_undoing());
        for instance in self.instances.iter_mut().filter(|it| it.app == index && !record.retired) {
            if record.slot || goes_back {
                instance.needs_slot = instance.is_disconnected && !goes_back;
            }
        }
    }

    fn send_intents(&mut self, index: usize, goal: Option<Goal>) {
        for instance in self.instances.iter_mut().filter(|instance| instance.app == index) {
            let intent = goal.as_ref().and_then(|goal| goal.intents.get(&instance.cluster_name));
            if intent != instance.intent.as_deref() {
                instance.intent = intent.cloned().map(Arc::new);
                instance.worker.iter_mut().for_each(|worker| worker.due = Some(self.now));
            }
        }
        let app = &mut self.apps[index];
        let requeue_at = goal.as_ref().and_then(|goal| goal.requeue_at);
        app.check_requests = goal.map(|goal| goal.check_requests).unwrap_or_default();
        let next_check = app.run_checks(|request| {
            let each = request.clusters.iter().chain([&request.names]);
            let results =
                each.filter_map(|it| self.check_results.get(&(it.release.clone(), it.cluster.clone())));
            results.copied().min().unwrap_or(CheckResult::Passed)
        });
        let settled_at = app.follow();
        let news = app.write_statuses();
        app.due = [app.due, requeue_at, next_check, settled_at].into_iter().flatten().min();
        for (name, status) in news {
            self.coverage.note_phase(status.phase);
            self.log(None, || format!("{name} is {}", super::state::headline(&status)));
        }
    }

    /// The hub forgets its measurements and the order of its queue.
    pub(super) fn restart_hub(&mut self) {
        self.queue = std::mem::take(&mut self.queue).restarted();
        for app in &mut self.apps {
            app.application.measurements.clear();
            app.due = Some(self.now);
            self.queue.note(&app.key, rollout::usage(&app.application), Some(app.shows_queued()));
        }
    }
}
