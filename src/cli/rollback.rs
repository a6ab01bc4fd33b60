//! `baton rollback`

use anyhow::Result;
use baton_api::{Release, keys};
use baton_controller::runtime::{deadline, is_outdated};
use kube::ResourceExt;
use kube::api::PostParams;

use super::connection::Connection;
use crate::forecast::{Announcement, Rollback};

#[derive(clap::Args)]
pub struct Args {
    /// An application, or its newest Release.
    name: String,
    /// The Release to ship again [default: the one that the serving Release replaced]
    #[arg(long, value_name = "RELEASE")]
    to: Option<String>,
    /// Use that Release's placement, and not the serving Release's.
    #[arg(long)]
    old_placement: bool,
    /// Do not ask, even if that Release was unhealthy when it was last seen.
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let named = hub.shipped_release(&args.name).await?;
    let plan = async || {
        let situation = hub.situation(&named).await?;
        let rollback = situation.rollback(&named, args.to.as_deref(), args.old_placement);
        rollback.map_err(|why| hub.refusal(why))
    };
    let mut rollback = plan().await?;
    hub.warn(&rollback.warning, args.yes, &format!("Ship {} again all the same?", rollback.source))?;
    if rollback.warning.asks && !args.yes {
        // Someone may have shipped a fix while the question was open.
        rollback = plan().await?;
    }

    let Rollback { release, source, description, .. } = rollback;
    let params = PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false };
    let created = match deadline(hub.releases().create(&params, &release)).await {
        Err(error) if is_outdated(&error) => {
            let sentence =
                format!("someone has just rolled {} back, as {}.", named.name_any(), release.name_any());
            return Err(hub.refusal(Announcement::new(sentence).offer_status(&release)));
        }
        created => created.map_err(|error| hub.failed_write(error, &release))?,
    };
    // Only for the history, so it may fail.
    let sign =
        |it: &mut Release| _ = it.annotations_mut().insert(keys::ROLLED_BACK_TO.into(), source.clone());
    let signed = hub.sign(&created, sign).await.unwrap_or(created);
    hub.announce(description, &signed).await
}
