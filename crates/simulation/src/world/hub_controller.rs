//! What the controller does for one application on the hub. It follows the controller's `hub` module.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use baton_api::CheckResult;
use baton_core::bundle::BundleError;
use baton_core::model::Clock;
use baton_core::plan::budget::Queue;
use baton_core::plan::rollout::{self, Connectivity, Decision, Goal, Record, State};

use super::{Instance, World};
use crate::promises;
use crate::script::When;

impl World {
    pub(super) fn decide(&mut self, index: usize, until: When) -> Result<()> {
        self.read_members(index);
        self.take_snapshots(index);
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

    /// A Release that adopts starts only once it has seen what runs in its clusters.
    fn take_snapshots(&mut self, index: usize) {
        let app = &mut self.apps[index];
        let adopting = app
            .application
            .releases
            .iter()
            .filter(|it| it.record().is_none() && app.objects[&it.name].draft.spec.adopt);
        for release in Vec::from_iter(adopting.cloned()) {
            let object = &app.objects[&release.name];
            let mut bundle = object.draft.bundle.clone().map(|_| object.bundle.clone());
            let vacant = rollout::expected_placement(&app.application, &release)
                .map(|it| it.vacant)
                .unwrap_or_default();
            let mut snapshots = release.snapshots.clone();
            for instance in self
                .instances
                .iter()
                .filter(|instance| instance.app == index && vacant.contains(&instance.cluster_name))
            {
                match &instance.cluster.unmanaged {
                    _ if instance.worker.is_none() => {
                        bundle = Err(BundleError::Waiting(format!("Waiting for {}.", instance.cluster_name)))
                    }
                    Some((snapshot, _)) => {
                        self.bundles.insert("snapshot".into(), snapshot.clone());
                        snapshots.insert(instance.cluster_name.clone(), "snapshot".into());
                    }
                    None => {}
                }
            }
            app.update(&release.name, |release| (release.bundle, release.snapshots) = (bundle, snapshots));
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

    /// The promises that are the hub's to keep.
    fn check_record(&self, index: usize, name: &str, record: &Record) -> Result<()> {
        let app = &self.apps[index];
        let release = app.release(name).expect("a decision is about a Release");
        let old = release.record().filter(|old| old.state == State::Rolling);
        let completes = old.is_some() && record.state == State::Completed;
        let instances = || self.instances.iter().filter(|instance| instance.app == index);
        let is_skipped = |cluster: &String| {
            release.annotations.skip.contains(cluster)
                || app.application.members[cluster].info.spec.skipped.is_some()
        };
        for instance in instances().filter(|instance| completes && !is_skipped(&instance.cluster_name)) {
            let bundle = self.bundles.get(&record.release.bundle).map(AsRef::as_ref);
            instance
                .intent
                .iter()
                .try_for_each(|intent| promises::on_completion(intent, bundle, &instance.cluster))?;
        }
        if let Some(old) = old.filter(|old| completes || record.step > old.step)
            && release.annotations.skip_gates.is_none()
        {
            let step = &release.strategy.steps[old.step];
            let soaked =
                old.gate.as_ref().map(|gate| self.now.duration_since(gate.began)).unwrap_or_default();
            ensure!(
                soaked >= step.soak.unwrap_or_default().0,
                "{name} left {} before its soak was over",
                step.name
            );
            let is_selected = |it: &&Instance| {
                let labels = &app.application.members[&it.cluster_name].info.labels;
                old.clusters.get(&it.cluster_name).is_some_and(|it| it.placed)
                    && step.clusters.as_ref().is_none_or(|selector| selector.matches(labels))
            };
            let has_nothing_to_compare = record.skipped_gates.iter().any(|(step, _)| *step == old.step)
                && old.clusters.values().all(|it| !it.placed || it.incumbent.is_none());
            let is_checked = |it: &Instance| {
                let mut results =
                    app.application.measurements.iter().filter(|((place, _), _)| *place == it.cluster_name);
                step.checks.is_empty()
                    || has_nothing_to_compare
                    || results.any(|(_, it)| it.result == CheckResult::Passed)
            };
            let selected = || instances().filter(is_selected);
            ensure!(
                selected().all(|it| is_skipped(&it.cluster_name) || is_checked(it)),
                "{name} left {} unchecked",
                step.name
            );
            let has_evidence = selected().any(|it| {
                is_checked(it)
                    && (it.cluster.bundles.contains_key(&old.release.label)
                        || it.checker.has_seen(&old.release.label))
            });
            ensure!(
                has_evidence || !step.has_gate(),
                "{name} passed the gate of {} on no evidence",
                step.name
            );
        }
        let goes_on =
            record.state == State::Rolling && !record.retired && old.is_none_or(|old| record.step > old.step);
        ensure!(!goes_on || app.application.blocks_on(release).is_empty(), "{name} went on under a block");
        if record.slot && !release.record().is_some_and(|old| old.slot) && release.annotations.force.is_none()
        {
            let others = self.apps.iter().filter(|other| other.key != app.key);
            let moving = others.filter(|other| rollout::usage(&other.application).moving).count() as u32;
            let is_forced = |app: &crate::hub::App| {
                app.application.releases.iter().any(|it| it.annotations.force.is_some())
            };
            let has_room = self
                .queue
                .budgets
                .values()
                .all(|it| it.namespace_selector.is_some() || moving < it.max_concurrent);
            ensure!(has_room || self.apps.iter().any(is_forced), "{name} took a slot beyond the budget");
        }
        Ok(())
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
            let key = (request.names.release.clone(), request.names.cluster.clone());
            self.check_results.get(&key).copied().unwrap_or(CheckResult::Passed)
        });
        let news = app.write_statuses();
        app.due = [app.due, requeue_at, next_check].into_iter().flatten().min();
        for (name, status) in news {
            self.coverage.note_phase(status.phase);
            self.log(None, || format!("{name} is {}", super::state::headline(&status)));
        }
    }

    /// The hub forgets its measurements and the order of its queue.
    pub(super) fn restart_hub(&mut self) {
        let Queue { budgets, namespaces, last_starts, .. } = std::mem::take(&mut self.queue);
        (self.queue.budgets, self.queue.namespaces, self.queue.last_starts) =
            (budgets, namespaces, last_starts);
        for app in &mut self.apps {
            app.application.measurements.clear();
            app.due = Some(self.now);
            self.queue.note(&app.key, rollout::usage(&app.application), Some(app.shows_queued()));
        }
    }
}
