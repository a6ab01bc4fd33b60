//! `baton history`

use anyhow::{Result, ensure};
use baton_controller::history::{Database, Row};
use jiff::SignedDuration;
use serde_json::json;

use super::connection::Connection;
use super::output::{Output, Style, plain, table};
use crate::hub::{HubClient, split_kind};
use crate::view::read;

#[derive(clap::Args)]
pub struct Args {
    /// An application, or one of its Releases.
    application: String,
    /// Read the controller's database, which has deleted Releases too [default: what the Releases hold]
    #[arg(long, value_name = "URL", env = "BATON_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// Show only the latest entries.
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    limit: u32,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let rows = match (&args.database_url, &hub.namespace) {
        // It needs no hub then, as after that is lost.
        (Some(url), Some(namespace)) => from_database(url, namespace, &args).await?,
        (Some(url), None) => from_database(url, &hub.open().await?.namespace, &args).await?,
        (None, _) => from_releases(&hub.open().await?, &args).await?,
    };
    args.output.print(&json!({"items": rows}), || {
        let heads = ["TIME", "RELEASE", "EVENT", "BY", "HEALTH", "INCUMBENT", "DETAIL"]
            .map(|it| Style::Dim.paint(it))
            .to_vec();
        let word = |health: &Option<String>| {
            plain(health.as_deref().and_then(|it| it.split(' ').next()).unwrap_or("-"))
        };
        let lines = rows.iter().map(|Row { release, entry, .. }| {
            let by = plain(entry.user.as_deref().unwrap_or(if entry.commanded {
                "(cannot be proved)"
            } else {
                "(Baton)"
            }));
            let event = if entry.commanded { Style::Bold.paint(&entry.event) } else { plain(&entry.event) };
            vec![
                format!("{:.0}", entry.time.0),
                plain(release),
                event,
                by,
                word(&entry.health),
                word(&entry.incumbent_health),
                plain(&entry.detail),
            ]
        });
        table("", &Vec::from_iter([heads].into_iter().chain(lines)))
    })
}

async fn from_database(url: &str, namespace: &str, args: &Args) -> Result<Vec<Row>> {
    Database::at(url, SignedDuration::MAX)?
        .of_application(namespace, split_kind(&args.application).1, None, args.limit)
        .await
}

async fn from_releases(hub: &HubClient, args: &Args) -> Result<Vec<Row>> {
    let application =
        hub.matches(&args.application).await?.pop().map(|it| it.spec.application).unwrap_or_default();
    ensure!(
        !application.is_empty(),
        "{} --database-url finds deleted ones.",
        hub.lacks(&args.application).await
    );
    let mut rows = read::history_of(read::of_application(&hub.client, &hub.namespace, &application).await?);
    Ok(rows.split_off(rows.len().saturating_sub(args.limit as usize)))
}
