//! `baton rollback`

use anyhow::{Context, Result, ensure};
use baton_api::{Release, ReleaseSpec, keys};
use baton_controller::runtime::{deadline, is_outdated};
use baton_core::model::digest;
use baton_core::plan::rollout::State;
use kube::ResourceExt;
use kube::api::PostParams;

use super::connection::Connection;
use super::output::print;
use super::steer::set_target;
use crate::view::{read, record_of};

#[derive(clap::Args)]
pub struct Args {
    /// An application, or its newest Release.
    name: String,
    /// The Release to ship again [default: the one that the serving Release replaced]
    #[arg(long, value_name = "RELEASE")]
    to: Option<String>,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    // It may be invalid, or aborted for good: those are the days on which a rollback is needed.
    let named = hub.release(&args.name).await?;
    let (name, application) = (named.name_any(), &named.spec.application);
    let all = read::of_application(&hub.client, &hub.namespace, application).await?;
    let newest = all.last().map(ResourceExt::name_any).unwrap_or_default();
    ensure!(newest == name, "{newest} is newer than {name}, so nothing was done: look at that first");

    let to = match args.to {
        Some(to) => to,
        None => {
            ensure!(
                record_of(&named).is_some_and(|it| it.state == State::Completed),
                "{name} is not complete: baton abort undoes a rollout, and --to names a Release to ship again"
            );
            ensure!(
                named.spec.bundle_of.is_none(),
                "{name} is a rollback itself, and this would undo it: name a Release with --to"
            );
            let was_forced = named.status.as_ref().is_some_and(|it| it.message_of("Forced").is_some());
            ensure!(
                !was_forced,
                "{name} was forced past the Release before it, which may still be broken: name one with --to"
            );
            named
                .status
                .as_ref()
                .and_then(|it| it.incumbent.clone())
                .with_context(|| format!("{name} replaced no Release"))?
        }
    };
    ensure!(to != name, "{name} is the newest Release already");
    let started = || all.iter().filter(|it| record_of(it).is_some_and(|record| record.release.sequence > 0));
    let source = started().find(|it| it.name_any() == to).with_context(|| {
        format!(
            "{application} has no Release {to} that has started; it has {}",
            Vec::from_iter(started().map(ResourceExt::name_any)).join(", ")
        )
    })?;

    let (manifests, config, chart, values, target_step, aborted) = Default::default();
    let spec = ReleaseSpec {
        bundle_of: Some(to.clone()),
        manifests,
        config,
        chart,
        values,
        target_step,
        aborted,
        adopt: false,
        ..source.spec.clone()
    };
    // Named after what it replaces, so that two people who do this at once make one Release.
    let mut release =
        Release::new(&format!("{application}-rollback-{:.5}", digest(named.uid().unwrap_or_default())), spec);
    set_target(&mut release, source.spec.strategy.steps.len() - 1);
    let created =
        deadline(hub.releases().create(
            &PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false },
            &release,
        ))
        .await;
    ensure!(
        !created.as_ref().is_err_and(is_outdated),
        "someone has just rolled {name} back, as {}",
        release.name_any()
    );
    let created = created?;
    // Only for the history, so it may fail.
    let _ = hub
        .edit(
            &created,
            |_| true,
            |it| _ = it.annotations_mut().insert(keys::ROLLED_BACK_TO.into(), to.clone()),
        )
        .await;
    print(&format!("{} ships {to} again, through all of its steps.\n", created.name_any()))
}
