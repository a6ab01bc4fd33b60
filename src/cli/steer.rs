//! `baton advance`, `back`, `abort` and `retry`

use anyhow::{Context, Result, bail, ensure};
use baton_api::Release;
use baton_core::plan::rollout::State;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::connection::{Connection, HubClient};
use super::output::{confirm, plain, print};
use crate::view::{Detail, Overview, record_of};

#[derive(clap::Args)]
pub struct Named {
    /// A Release, or an application for its newest.
    name: String,
}

#[derive(clap::Args)]
pub struct Abort {
    /// A Release, or an application for its newest.
    name: String,
    /// Do not ask, even if the incumbent is unhealthy.
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct ToStep {
    /// A Release, or an application for its newest.
    name: String,
    /// A step's name, or its index from 0 [default: one step from where it is]
    #[arg(long, value_name = "STEP")]
    to: Option<String>,
}

fn index_of(release: &Release, step: &str) -> Result<usize> {
    let names = Vec::from_iter(release.spec.strategy.steps.iter().map(|step| step.name.as_str()));
    let index = names
        .iter()
        .position(|name| *name == step)
        .or(step.parse().ok().filter(|index| *index < names.len()));
    index.with_context(|| {
        plain(&format!("{} has no step {step}; its steps are {}", release.name_any(), names.join(", ")))
    })
}

pub fn ensure_rolling(release: &Release) -> Result<()> {
    match record_of(release).map(|record| record.state) {
        Some(State::Completed) => {
            bail!("{} is complete; baton abort or baton rollback goes back from it", release.name_any())
        }
        state if release.spec.aborted == Some(true) || state.is_some_and(|it| it != State::Rolling) => {
            bail!("{} is aborted; baton retry starts it again", release.name_any())
        }
        _ => Ok(()),
    }
}

pub fn set_target(release: &mut Release, index: usize) {
    release.spec.target_step = Some(IntOrString::String(release.spec.strategy.steps[index].name.clone()));
}

async fn go_to(hub: &HubClient, release: &Release, index: usize, verb: &str) -> Result<()> {
    if index == release.spec.target_index() {
        return print(&format!("That is already the target step of {}.\n", release.name_any()));
    }
    hub.edit(release, |_| true, |it| set_target(it, index)).await?;
    print(&format!(
        "{} {verb} to step {}.\n",
        release.name_any(),
        plain(&release.spec.strategy.steps[index].name)
    ))
}

pub async fn advance(args: ToStep, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let release = hub.live_release(&args.name).await?;
    ensure_rolling(&release)?;
    let (name, target_step, steps) =
        (release.name_any(), release.spec.target_index(), &release.spec.strategy.steps);
    let (target, overview) = (plain(&steps[target_step].name), Overview::of(&release));
    let index = args.to.as_ref().map_or(Ok(target_step + 1), |step| index_of(&release, step))?;
    ensure!(
        index >= target_step,
        "{name} may already go as far as {target}; baton back returns to an earlier step"
    );
    ensure!(index < steps.len(), "{name} may already go to its last step");
    // Or a command that is given twice would take two steps.
    let has_arrived = !overview.behind && overview.step.as_ref() == Some(&steps[target_step].name);
    ensure!(
        has_arrived || args.to.is_some(),
        "{name} has yet to achieve {target}: wait for that, or name a later step with --to"
    );
    go_to(&hub, &release, index, "goes on").await
}

pub async fn back(args: ToStep, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let release = hub.live_release(&args.name).await?;
    ensure_rolling(&release)?;
    let (name, at) = (
        release.name_any(),
        record_of(&release).map_or(0, |record| record.step).min(release.spec.target_index()),
    );
    let index = match &args.to {
        Some(step) => index_of(&release, step)?,
        None => at
            .checked_sub(1)
            .with_context(|| format!("{name} is at its first step; baton abort goes further back"))?,
    };
    ensure!(index <= release.spec.target_index(), "that step is ahead of {name}; baton advance goes there");
    go_to(&hub, &release, index, if index > at { "goes only" } else { "goes back" }).await
}

pub async fn abort(args: Abort, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let release = hub.live_release(&args.name).await?;
    let Overview { name, incumbent, .. } = Overview::of(&release);
    let outcome = match (record_of(&release).map(|record| record.state), incumbent) {
        _ if release.spec.aborted == Some(true) => return print(&format!("{name} is already aborted.\n")),
        (None, _) => "it had not started, so whatever rolls or serves goes on".into(),
        (Some(State::Completed), None) => bail!("{name} has no earlier release to go back to"),
        (_, Some(incumbent)) => format!("everything returns to {incumbent}"),
        (_, None) => "it has no incumbent, so it goes to zero".into(),
    };
    if let Some(trouble) = Detail::of(&release, None, None).incumbent_trouble {
        print(&format!(
            "The incumbent cannot take everything back. {} Pods of {name} that serve stay until it can, and the others go.\n",
            plain(&trouble)
        ))?;
        if !args.yes {
            confirm(&format!("Abort {name} all the same?"))?;
        }
    }
    hub.edit(&release, |_| true, |it| it.spec.aborted = Some(true)).await?;
    print(&format!("{name} is aborted: {outcome}.\n"))
}

pub async fn retry(args: Named, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let mut release = hub.live_release(&args.name).await?;
    let name = release.name_any();
    if release.spec.aborted != Some(true) {
        ensure!(
            record_of(&release).is_some_and(|it| it.is_undoing() && it.failure.is_some()),
            "{name} is not aborted"
        );
        // Baton's own abort is taken back by two edits.
        release = hub.edit(&release, |_| true, |it| it.spec.aborted = Some(true)).await?;
    }
    hub.edit(&release, |_| true, |it| it.spec.aborted = Some(false)).await?;
    print(&format!(
        "{name} starts again, and goes as far as step {}.\n",
        plain(&release.spec.strategy.steps[release.spec.target_index()].name)
    ))
}
