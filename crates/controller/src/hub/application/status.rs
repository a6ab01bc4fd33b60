//! An Application's status.

use baton_api::{ApplicationStatus, Phase};
use baton_core::model::{AppKey, stored};
use baton_core::plan::conditions;
use baton_core::plan::rollout::Summary;
use jiff::Timestamp;

use super::{ApplicationReconciler, Stamping, release_name};
use crate::hub::status;

impl ApplicationReconciler {
    pub async fn write_status(&self, key: &AppKey, stamping: &Stamping) -> kube::Result<()> {
        let Some(application) = self.get(key) else { return Ok(()) };
        // The reconciliation is about to be repeated, with the Release that it has just made or missed.
        if stamping.again.is_some() && stamping.unreleased.is_none() && stamping.note.is_none() {
            return Ok(());
        }
        let cached = &application.value;
        // Its spec has changed since it was stamped.
        if stamping.generation != cached.generation {
            return Ok(());
        }
        let (before, stamp) =
            (cached.status.clone().unwrap_or_default(), cached.stamp.clone().ok().flatten());
        let name = stamp.as_ref().map(|stamp| release_name(key, stamp.revision));
        let newest =
            self.own_releases(key, &application).into_iter().find(|(_, it)| Some(&it.name) == name.as_ref());
        let of_summary = |summary: &Summary| ApplicationStatus {
            conditions: conditions::of(summary, cached.generation, &before.conditions, Timestamp::now()),
            phase: Some(summary.phase),
            message: Some(summary.message.clone()),
            ..ApplicationStatus::default()
        };
        let mut after = match (&stamping.unreleased, newest) {
            (Some(summary), _) => of_summary(summary),
            (None, None) => {
                let message = "Its newest Release was deleted. Until the next, nothing that it left is repaired and its live config is not updated. That is made when the template or the config changes.";
                of_summary(&Summary::new(Phase::Aborted, message.into()))
            }
            (None, Some((_, release))) => {
                let generation = Some(release.value.info.generation);
                let status = release.value.status.clone().filter(|it| it.observed_generation == generation);
                let Some(mut status) = status else { return Ok(()) };
                status.conditions.iter_mut().for_each(|it| it.observed_generation = Some(cached.generation));
                ApplicationStatus {
                    phase: status.phase,
                    message: status.message,
                    incumbent: status.incumbent,
                    achieved_step: status.achieved_step,
                    conditions: status.conditions,
                    ..ApplicationStatus::default()
                }
            }
        };
        let distrusted =
            stamp.as_ref().is_some_and(|stamp| stamp.distrusted) && stamping.unreleased.is_none();
        let notes =
            cached.misplaced.iter().map(|it| format!("{it} has no effect here: put it on a Release."));
        let notes = notes.chain(stamping.note.clone()).chain(distrusted.then(|| {
            "This template has been aborted, so a change of config alone waits for a command.".to_owned()
        }));
        // The Release's message may end in a command, so it comes last.
        after.message = Some(notes.chain(after.message).collect::<Vec<_>>().join(" "));
        after.observed_generation = Some(cached.generation);
        after.release = name;
        after.stamp = stamp.as_ref().map(stored::write).or_else(|| before.stamp.clone());
        if before == after {
            return Ok(());
        }
        status::write(&self.api(key), &self.cache, &application, Some(&before), &after).await
    }
}
