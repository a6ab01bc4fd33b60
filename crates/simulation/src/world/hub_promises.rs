//! The promises that are the hub's to keep, checked before each record is written.

use anyhow::{Result, ensure};
use baton_api::CheckResult;
use baton_core::plan::rollout::{self, Approval, Record, ReleaseInfo, State};

use super::{Instance, World};
use crate::cluster::SERVICE;
use crate::promises;

impl World {
    pub(super) fn check_record(&self, index: usize, name: &str, record: &Record) -> Result<()> {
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
            let Some(recorded) = record.clusters.get(&instance.cluster_name) else { continue };
            let bundle = self.bundles.get(&record.release_in(recorded).bundle).map(AsRef::as_ref);
            instance
                .intent
                .iter()
                .try_for_each(|intent| promises::on_completion(intent, bundle, &instance.cluster))?;
        }
        let goes_forwards = |old: &Record| (record.step, record.batch) > (old.step, old.batch);
        let has_cluster = |old: &Record| {
            let mut batch = old.placed().filter(|(_, it)| it.batch == old.batch);
            !record.passed_over.contains(&old.step)
                && (!old.has_more_batches() || batch.any(|(it, _)| !is_skipped(it)))
        };
        if let Some(old) = old.filter(|old| (completes || goes_forwards(old)) && has_cluster(old))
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
            let needs_approval = step.approval && old.follow.is_none() && !old.has_more_batches();
            ensure!(
                !needs_approval
                    || old.approval == Some(Approval::Given)
                    || (old.awaits_approval() && release.shows_approval),
                "{name} left {} with no approval",
                step.name
            );
            let is_selected = |it: &&Instance| {
                let labels = &app.application.members[&it.cluster_name].info.labels;
                old.clusters.get(&it.cluster_name).is_some_and(|it| it.placed && it.batch <= old.batch)
                    && step.clusters.as_ref().is_none_or(|selector| selector.matches(labels))
            };
            let has_nothing_to_compare = record.skipped_gates.iter().any(|(step, _)| *step == old.step)
                && (old.clusters.values().all(|it| !it.placed || it.incumbent.is_none())
                    || step.checks.iter().any(|it| it.compare.is_some()));
            let is_checked = |it: &Instance| {
                let mut results = app
                    .application
                    .measurements
                    .iter()
                    .filter(|((place, _), _)| place.is_empty() || *place == it.cluster_name);
                (step.checks.is_empty()
                    && (release.strategy.checks.iter().all(|it| it.compare.is_some())
                        || !step.sends_traffic()))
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
                    && (it.cluster.bundles.contains_key(&old.installs().label)
                        || it.checker.has_seen(&old.installs().label))
            });
            ensure!(
                has_evidence || !release.strategy.has_gate(old.step),
                "{name} passed the gate of {} on no evidence",
                step.name
            );
        }
        let goes_on = record.state == State::Rolling && !record.retired && old.is_none_or(goes_forwards);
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
                .budgets()
                .values()
                .all(|it| it.namespace_selector.is_some() || moving < it.max_concurrent);
            ensure!(has_room || self.apps.iter().any(is_forced), "{name} took a slot beyond the budget");
        }
        self.check_batch(release, record)?;
        release.record().map_or(Ok(()), |old| self.check_departures(index, old, record))
    }

    fn check_batch(&self, release: &ReleaseInfo, record: &Record) -> Result<()> {
        let all = record.clusters.values().filter(|it| it.batch.is_some());
        let size = release.strategy.steps.get(record.step).and_then(|it| it.batch_size(all.clone().count()));
        let moving = all.filter(|it| it.batch == record.batch).count();
        ensure!(
            size.is_none_or(|size| moving <= size),
            "{moving} clusters are in one batch of {}",
            release.name
        );
        Ok(())
    }

    /// A cluster is left only while the application serves in each of its others, and a draining one is never entered.
    fn check_departures(&self, index: usize, old: &Record, record: &Record) -> Result<()> {
        let is_placed =
            |record: &Record, name: &String| record.clusters.get(name).is_some_and(|it| it.placed);
        let leaves = old.placed().any(|(name, it)| it.leaving && !is_placed(record, name));
        for Instance { cluster_name: name, cluster, .. } in self.instances.iter().filter(|it| it.app == index)
        {
            let serves = cluster.selected_by(SERVICE).next().is_some();
            ensure!(
                !leaves || serves || !is_placed(record, name),
                "a cluster is left, and nothing serves in {name}"
            );
            let is_draining =
                self.apps[index].application.members.get(name).is_some_and(|it| it.info.is_draining());
            let has_left = |record: &Record| record.clusters.get(name).is_some_and(|it| it.left);
            let comes_back = has_left(old)
                && !has_left(record)
                && record.clusters.get(name).is_some_and(|it| it.incumbent.is_some());
            ensure!(
                !(is_draining && comes_back && record.is_undoing()),
                "it goes back into {name}, which is draining"
            );
        }
        Ok(())
    }
}
