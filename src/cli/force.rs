//! `baton force`

use anyhow::{Context, Result};
use baton_api::{Release, keys};
use baton_core::plan::rollout::reason;
use kube::ResourceExt;

use super::connection::Connection;
use super::output::{Style, confirm, plain, print};
use super::steer::{ensure_rolling, set_target};
use crate::view::{Detail, record_of};

#[derive(clap::Args)]
pub struct Args {
    /// A Release, or an application for its newest.
    name: String,
    /// Why. It goes into the history.
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Also go to the last step, and skip every soak and check.
    #[arg(long)]
    finish: bool,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    reason(&args.reason).filter(|it| it != "<why>").context("no reason, no force: say why in --reason")?;
    let hub = hub.open().await?;
    let release = hub.live_release(&args.name).await?;
    // An abort that waits for its incumbent can be forced too.
    if args.finish
        || !record_of(&release).is_some_and(|it| it.is_undoing()) && release.spec.aborted != Some(true)
    {
        ensure_rolling(&release)?;
    }
    let (name, shown) = (release.name_any(), Detail::of(&release, None, None));

    let mut lines = vec![match (&shown.overview.incumbent, &shown.incumbent_trouble) {
        (Some(incumbent), Some(trouble)) => {
            format!("{} {}", Style::Yellow.paint(format!("Incumbent {incumbent}:")), plain(trouble))
        }
        (Some(incumbent), None) => format!("Baton sees nothing wrong with the incumbent, {incumbent}."),
        (None, _) => format!("{name} has no incumbent yet."),
    }];
    lines.extend(shown.trouble.iter().map(|it| {
        format!("{} {} Force does not pass that.", Style::Red.paint(format!("{name} itself:")), plain(it))
    }));
    lines.push(format!(
        "Force waives, for {name} alone, the incumbent's health and the queue of any RolloutBudget."
    ));
    lines.push(match args.finish {
        true => "With --finish it also goes to its last step, and skips every soak and check. RolloutBlocks still hold.".into(),
        false => "Its own health, its gates, its target step and RolloutBlocks still hold.".into(),
    });
    print(&(lines.join("\n") + "\n"))?;
    if !args.yes {
        confirm(&format!("Force {name}?"))?;
    }

    let is_as_shown = |now: &Release| {
        let now = Detail::of(now, None, None);
        args.yes
            || (now.trouble.is_some(), now.incumbent_trouble.is_some())
                == (shown.trouble.is_some(), shown.incumbent_trouble.is_some())
    };
    let change = |it: &mut Release| {
        it.annotations_mut().insert(keys::FORCE.into(), args.reason.clone());
        if args.finish {
            it.annotations_mut().insert(keys::SKIP_GATES.into(), args.reason.clone());
            set_target(it, it.spec.strategy.steps.len() - 1);
        }
    };
    hub.edit(&release, is_as_shown, change).await?;
    print(&format!("{name} is forced.\n"))
}
