//! An Application's status. It is `Ready` only while its template is what serves.

use baton_api::{ApplicationStatus, Phase};
use baton_core::model::{AppKey, stored};
use baton_core::plan::conditions;
use baton_core::plan::rollout::{Summary, as_finding};
use baton_core::plan::stamp::{Candidate, Standing, serving, standing, to_edit};
use jiff::Timestamp;

use super::cached::CachedApplication;
use super::{ApplicationReconciler, Stamping, release_name};
use crate::hub::status;
use crate::hub::store::ReleaseItem;

/// The reason of `Ready` and `Stalled` once another Release has taken the template's place.
const NOT_SERVING: &str = "TemplateNotServing";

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
        let after = match (&stamping.unreleased, newest) {
            (Some(summary), _) => Some(of_summary(cached, summary)),
            (None, None) => Some(not_serving(cached, Phase::Aborted, deleted(key))),
            (None, Some((_, own))) => of_releases(key, cached, &own, &self.releases.of(key)),
        };
        let Some(mut after) = after else { return Ok(()) };
        let distrusted =
            stamp.as_ref().is_some_and(|stamp| stamp.distrusted) && stamping.unreleased.is_none();
        let notes =
            cached.misplaced.iter().map(|it| format!("{it} has no effect here: put it on a Release."));
        let notes = notes.chain(stamping.note.as_deref().map(as_finding)).chain(distrusted.then(|| {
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

fn deleted(key: &AppKey) -> String {
    format!(
        "Its newest Release was deleted. Until the next, nothing that it left is repaired and its live config is \
         not updated. That is made when the template or the config changes. {}",
        to_edit(key)
    )
}

fn of_summary(cached: &CachedApplication, summary: &Summary) -> ApplicationStatus {
    let before = cached.status.as_ref().map_or(&[][..], |it| &it.conditions);
    ApplicationStatus {
        conditions: conditions::of(summary, cached.generation, before, Timestamp::now()),
        phase: Some(summary.phase),
        message: Some(summary.message.clone()),
        ..ApplicationStatus::default()
    }
}

/// A superseded Release is only old. A superseded template lasts until a person acts, so it is stalled like an abort.
fn not_serving(cached: &CachedApplication, phase: Phase, message: String) -> ApplicationStatus {
    let mut status = of_summary(cached, &Summary { message, ..Summary::new(Phase::Aborted, String::new()) });
    let of_phase = status.conditions.iter_mut().filter(|it| it.reason == Phase::Aborted.to_string());
    of_phase.filter(|_| phase == Phase::Superseded).for_each(|it| it.reason = NOT_SERVING.into());
    ApplicationStatus { phase: Some(phase), ..status }
}

fn candidate(release: &ReleaseItem) -> Candidate<'_> {
    let (info, bundle_of) = (&release.value.info, release.value.bundle_of.as_deref());
    Candidate { name: &release.name, bundle_of, placement: &info.placement, record: info.record() }
}

/// `None` while the Release that has the template has a status from before its last change.
fn of_releases(
    key: &AppKey,
    cached: &CachedApplication,
    own: &ReleaseItem,
    all: &[ReleaseItem],
) -> Option<ApplicationStatus> {
    let (follow_releases, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.value.info.follow.is_some());
    let candidates = Vec::from_iter(others.into_iter().map(candidate));
    let release = match standing(key, candidate(own), &candidates) {
        Standing::With(name) => all.iter().find(|it| it.name == name)?,
        Standing::NotServing { phase, message } => return Some(not_serving(cached, phase, message)),
    };
    let phase = |it: &ReleaseItem| it.value.status.as_ref()?.phase;
    let is_unfinished =
        |it: &&ReleaseItem| !matches!(phase(it), Some(Phase::Complete | Phase::Superseded | Phase::Aborted));
    let follow_release =
        follow_releases.into_iter().find(is_unfinished).filter(|_| phase(release) == Some(Phase::Complete));
    let release = follow_release.unwrap_or(release);
    let generation = Some(release.value.info.generation);
    let mut status = release.value.status.clone().filter(|it| it.observed_generation == generation)?;
    let preface = if status.phase == Some(Phase::Aborted) {
        let instead = serving(&candidates).map(|it| format!(": {} serves", it.name)).unwrap_or_default();
        format!("The template, in {}, is not what serves{instead}. ", own.name)
    } else if follow_release.is_some() {
        format!("{} follows a change of the clusters. ", release.name)
    } else if release.name != own.name {
        format!("{} ships the template again. ", release.name)
    } else {
        String::new()
    };
    for condition in &mut status.conditions {
        condition.observed_generation = Some(cached.generation);
        if Some(&condition.message) == status.message.as_ref() {
            condition.message.insert_str(0, &preface);
        }
    }
    Some(ApplicationStatus {
        phase: status.phase,
        message: status.message.map(|message| preface + &message),
        incumbent: status.incumbent,
        achieved_step: status.achieved_step,
        conditions: status.conditions,
        ..ApplicationStatus::default()
    })
}
