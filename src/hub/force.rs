//! Forcing a Release past its incumbent.

use anyhow::{Context, Result};
use baton_api::{Release, keys};
use baton_core::plan::rollout::reason;
use kube::ResourceExt;

use super::HubClient;
use super::steer::ensure_rolling;
use crate::forecast::{Announcement, is_aborted};
use crate::view::{Detail, record_of, set_last_target};

#[derive(clap::Args)]
pub struct Force {
    /// A Release, or an application for its newest.
    pub name: String,
    /// Why. It goes into the history.
    #[arg(long, value_name = "TEXT")]
    pub reason: String,
    /// Also go to the last step, and skip every soak, check and approval.
    #[arg(long)]
    pub finish: bool,
    /// Do not ask.
    #[arg(long, short)]
    pub yes: bool,
}

pub async fn force(hub: &HubClient, args: Force) -> Result<()> {
    reason(&args.reason).context("no reason, no force: say why, in your own words")?;
    let release = hub.live_release(&args.name).await?;
    // An abort that waits for its incumbent can be forced too.
    if args.finish || !is_aborted(&release) && !record_of(&release).is_some_and(|it| it.is_undoing()) {
        ensure_rolling(hub, &release)?;
    }
    let (name, shown) = (release.name_any(), Detail::of(&release, None, None));
    let situation = hub.situation(&release).await?;
    let change = |it: &mut Release| {
        it.annotations_mut().insert(keys::FORCE.into(), args.reason.clone());
        if args.finish {
            it.annotations_mut().insert(keys::SKIP_GATES.into(), args.reason.clone());
            set_last_target(it);
        }
    };

    let has_approval = release.strategy().steps.iter().any(|step| step.approval);
    let own = shown.trouble.as_ref().map(|it| format!("{name} itself: {it} Force does not pass that."));
    let text = situation
        .incumbent_health(&release)
        .and(own.map(Announcement::new))
        .say(format!("Force waives, for {name} alone, the incumbent's health and the queue of any RolloutBudget."))
        .say(match args.finish {
            true if has_approval => {
                "With --finish it also waives every approval, and skips every soak and check, up to its last step. RolloutBlocks still hold."
            }
            false if has_approval => "Its own health, its gates, its approvals, its target step and RolloutBlocks still hold.",
            true => "With --finish it also skips every soak and check, up to its last step. RolloutBlocks still hold.",
            false => "Its own health, its gates, its target step and RolloutBlocks still hold.",
        });
    if args.yes {
        hub.tell(&text)?;
    } else {
        let mut forced = release.clone();
        change(&mut forced);
        hub.tell(&text.say(format!("If {name} is forced:")).and(situation.course(&forced)))?;
        hub.dialog.confirm(&format!("Force {name}?"))?;
    }

    let is_as_shown = |now: &Release| {
        let now = Detail::of(now, None, None);
        args.yes
            || (now.trouble.is_some(), now.incumbent_trouble.is_some())
                == (shown.trouble.is_some(), shown.incumbent_trouble.is_some())
    };
    let written = hub.edit(&release, is_as_shown, change).await?;
    hub.announce(Announcement::new(format!("{name} is forced.")), &written).await
}
