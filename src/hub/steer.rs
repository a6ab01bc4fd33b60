//! Advancing, approving, going back, aborting and retrying. `name` is a Release, or an application for its newest.

use anyhow::Result;
use baton_api::{Release, keys};
use baton_core::plan::rollout::State;
use kube::ResourceExt;

use super::HubClient;
use crate::forecast::{Announcement, is_aborted};
use crate::text::did_you_mean;
use crate::view::{Overview, command, record_of, set_target};

fn index_of(hub: &HubClient, release: &Release, step: &str) -> Result<usize> {
    let names = Vec::from_iter(release.strategy().steps.iter().map(|step| step.name.as_str()));
    let index = names
        .iter()
        .position(|name| *name == step)
        .or(step.parse().ok().filter(|index| *index < names.len()));
    index.ok_or_else(|| {
        let why = format!(
            "{} has no step {step}; its steps are {}.{}",
            release.name_any(),
            names.join(", "),
            did_you_mean(step, &names)
        );
        hub.refusal(Announcement::new(why).offer_status(release))
    })
}

/// A refusal that ends in the command that does what the person seems to want.
fn instead(hub: &HubClient, release: &Release, why: &str, verb: &str, rest: &str) -> anyhow::Error {
    let why = Announcement::new(format!("{} {why}.", release.name_any()));
    hub.refusal(why.offer("To do that", command(verb, release, rest)))
}

fn ensure_not_deleted(hub: &HubClient, release: &Release) -> Result<()> {
    let why = Announcement::new(format!("{} is being deleted.", release.name_any()));
    release
        .metadata
        .deletion_timestamp
        .as_ref()
        .map_or(Ok(()), |_| Err(hub.refusal(why.offer_status(release))))
}

pub(super) fn ensure_rolling(hub: &HubClient, release: &Release) -> Result<()> {
    ensure_not_deleted(hub, release)?;
    match record_of(release).filter(|record| record.state == State::Completed) {
        Some(record) if record.incumbents().next().is_none() => {
            let why =
                Announcement::new(format!("{} is complete, and replaced no release.", release.name_any()));
            Err(hub.refusal(why.offer_status(release)))
        }
        Some(_) => Err(instead(hub, release, "is complete; baton abort goes back from it", "abort", "")),
        None if is_aborted(release) => {
            Err(instead(hub, release, "is aborted; baton retry starts it again", "retry", ""))
        }
        None => Ok(()),
    }
}

/// A Release that is under way, and has its steps.
async fn steerable(hub: &HubClient, name: &str) -> Result<Release> {
    let release = hub.live_release(name).await?;
    ensure_rolling(hub, &release)?;
    let why = Announcement::new(format!(
        "{} has no copy of its Strategy yet, and so no steps.",
        release.name_any()
    ));
    if release.strategy().is_known() { Ok(release) } else { Err(hub.refusal(why.offer_status(&release))) }
}

async fn go_to(hub: &HubClient, release: &Release, index: usize) -> Result<()> {
    let (when, written) = match index == release.target_index() {
        true => ("already", release.clone()),
        false => ("now", hub.edit(release, |_| true, |it| set_target(it, index)).await?),
    };
    let done = format!(
        "The target step of {} is {when} {}.",
        release.name_any(),
        release.strategy().steps[index].name
    );
    hub.announce(Announcement::new(done), &written).await
}

pub async fn advance(hub: &HubClient, name: &str, to: Option<&str>) -> Result<()> {
    let release = steerable(hub, name).await?;
    let (target_step, steps) = (release.target_index(), &release.strategy().steps);
    let (target, overview) = (&steps[target_step].name, Overview::of(&release));
    let index = to.map_or(Ok(target_step + 1), |step| index_of(hub, &release, step))?;
    // Or a command that is given twice would take two steps.
    let has_arrived = !overview.behind && overview.step.as_ref() == Some(target);
    if index < target_step {
        let why = format!("may already go as far as {target}; baton back returns to an earlier step");
        Err(instead(hub, &release, &why, "back", &format!(" --to {}", step_word(&release, index))))
    } else if index >= steps.len() {
        let why = Announcement::new(format!("{} may already go to its last step.", overview.name));
        Err(hub.refusal(why.offer_status(&release)))
    } else if !has_arrived && to.is_none() {
        let why = format!("has yet to achieve {target}: wait for that, or name a later step with --to");
        Err(instead(hub, &release, &why, "advance", &format!(" --to {}", step_word(&release, index))))
    } else {
        go_to(hub, &release, index).await
    }
}

/// With `only`, it refuses any other step.
pub async fn approve(hub: &HubClient, name: &str, only: Option<&str>) -> Result<()> {
    let release = steerable(hub, name).await?;
    let awaited = |it: &Release| it.status.as_ref()?.awaiting_approval.clone();
    let name = release.name_any();
    let refusal = |why: String| hub.refusal(Announcement::new(why).offer_status(&release));
    let step = awaited(&release).ok_or_else(|| {
        refusal(format!("{name} does not wait for an approval. One is asked for when the step's gate has passed, and not before."))
    })?;
    if let Some(other) = only.filter(|it| *it != step) {
        return Err(refusal(format!("{name} waits for an approval of step {step}, and not of {other}.")));
    }
    let change = |it: &mut Release| _ = it.annotations_mut().insert(keys::APPROVE.into(), step.clone());
    let written = hub.edit(&release, |now| awaited(now).as_ref() == Some(&step), change).await?;
    hub.announce(Announcement::new(format!("Step {step} of {name} is approved.")), &written).await
}

/// A step's name where a shell takes it as it is, or else its index.
fn step_word(release: &Release, index: usize) -> String {
    let name = &release.strategy().steps[index].name;
    let is_plain =
        !name.starts_with('-') && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.%".contains(it));
    if is_plain { name.clone() } else { index.to_string() }
}

pub async fn back(hub: &HubClient, name: &str, to: Option<&str>) -> Result<()> {
    let release = steerable(hub, name).await?;
    let at = record_of(&release).filter(|it| it.state == State::Rolling).map_or(0, |it| it.step);
    let index = match (to, at.min(release.target_index()).checked_sub(1)) {
        (Some(step), _) => index_of(hub, &release, step)?,
        (None, Some(before)) => before,
        (None, None) => {
            return Err(instead(
                hub,
                &release,
                "is at its first step; baton abort goes further back",
                "abort",
                "",
            ));
        }
    };
    if index > release.target_index() {
        let to = format!(" --to {}", step_word(&release, index));
        return Err(instead(hub, &release, "has that step ahead; baton advance goes there", "advance", &to));
    }
    go_to(hub, &release, index).await
}

pub async fn abort(hub: &HubClient, name: &str, yes: bool) -> Result<()> {
    let release = hub.ensure_live(hub.shipped_release(name).await?).await?;
    let name = release.name_any();
    if release.spec.aborted == Some(true) {
        return hub.announce(Announcement::new(format!("{name} is already aborted.")), &release).await;
    }
    let warning = hub.situation(&release).await?.before_abort(&release).map_err(|why| hub.refusal(why))?;
    hub.warn(&warning, yes, &format!("Abort {name} all the same?"))?;
    // A force that was meant for the way forwards would hand all the traffic back to one ready pod.
    let change = |it: &mut Release| {
        it.spec.aborted = Some(true);
        it.annotations_mut().remove(keys::FORCE);
    };
    let written = hub.edit(&release, |_| true, change).await?;
    let withdrawn =
        if release.annotations().contains_key(keys::FORCE) { ", and is no longer forced" } else { "" };
    hub.announce(Announcement::new(format!("{name} is aborted{withdrawn}.")), &written).await
}

pub async fn retry(hub: &HubClient, name: &str) -> Result<()> {
    let mut release = hub.live_release(name).await?;
    ensure_not_deleted(hub, &release)?;
    let name = release.name_any();
    if release.spec.aborted != Some(true) {
        if !record_of(&release).is_some_and(|it| it.is_undoing() && it.failure.is_some()) {
            let why = Announcement::new(format!("{name} is not aborted.")).offer_status(&release);
            return Err(hub.refusal(why.and(hub.situation(&release).await?.course(&release))));
        }
        // Baton's own abort is taken back by two edits.
        release = hub.edit(&release, |_| true, |it| it.spec.aborted = Some(true)).await?;
    }
    let written = hub.edit(&release, |_| true, |it| it.spec.aborted = Some(false)).await?;
    hub.announce(Announcement::new(format!("The abort of {name} is taken back.")), &written).await
}
