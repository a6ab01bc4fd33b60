//! `baton controller`

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use baton_controller::chart::Charts;
use baton_controller::history::Database;
use baton_controller::hub::{Dependencies, Election};
use baton_controller::member::Connector;
use baton_controller::runtime::{Repeat, WriteFence};
use baton_controller::server::Readiness;
use baton_controller::server::metrics::Metrics;
use baton_controller::{chart, hub, server};
use clap::ArgAction;
use jiff::SignedDuration;
use kube::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::connection::Connection;
use crate::http_api;
use crate::http_api::Reader;

#[derive(clap::Args)]
pub struct Args {
    /// The address on which to serve /healthz, /readyz, /metrics and the HTTP API.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Work only while holding the leader's Lease. Turn this off only if a second controller can never run.
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    leader_elect: bool,
    /// Let a member's kubeconfig run a command to get its credentials. Anyone who can write Secrets in
    /// baton-system can then run commands as the controller.
    #[arg(long)]
    allow_exec_credentials: bool,
    /// The database that keeps the audit trail, as a sqlite: or postgres:// URL.
    #[arg(
        long,
        value_name = "URL",
        env = "BATON_DATABASE_URL",
        hide_env_values = true,
        default_value = "sqlite:baton-history.db?mode=rwc"
    )]
    database_url: String,
    /// How long the database keeps each entry of the audit trail, such as 400d or 12h.
    #[arg(long, value_name = "DURATION", default_value = "400d", value_parser = super::duration)]
    history_retention: SignedDuration,
    /// Add up to three series for each application to /metrics: its phase, its time in that phase, and its
    /// step.
    #[arg(long)]
    application_metrics: bool,
    #[command(flatten)]
    charts: chart::Options,
    /// For the crash tests: abort as the reply to this write arrives.
    #[arg(long, hide = true)]
    exit_after_writes: Option<u64>,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let config = hub.config().await?;
    let listener =
        TcpListener::bind(args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    tracing::info!("listening on {}; the hub is {}", listener.local_addr()?, config.cluster_url);

    let fence = WriteFence::closed(args.exit_after_writes);
    let election = Election::new(Client::try_from(config.clone())?, fence.clone());
    let client = fence.client(config.clone(), Repeat::ReadsAndWrites)?;
    let connector = Connector { hub: config, fence: fence.clone(), allow_exec: args.allow_exec_credentials };
    let readiness = Readiness::default();
    let database = Arc::new(Database::at(&args.database_url, args.history_retention)?);
    // Not behind the write fence: a review is a POST, and a standby answers too.
    let api = http_api::routes(Reader::Controller(
        baton_controller::runtime::client(connector.hub.clone())?,
        database.clone(),
    ));
    let dependencies = Dependencies {
        charts: Arc::new(Charts::new(args.charts)),
        database,
        metrics: Arc::new(Metrics::new(args.application_metrics)),
    };
    let term = || hub::run(client.clone(), connector.clone(), dependencies.clone(), &readiness);
    let work = async {
        if !args.leader_elect {
            fence.open();
            term().await;
        }
        loop {
            let lease = election.acquire(&readiness).await;
            tokio::select! {
                () = election.hold(lease) => tracing::warn!("lost the Lease; standing by"),
                () = term() => {}
            }
        }
    };
    tokio::select! {
        () = work => {}
        ended = server::serve(listener, readiness.clone(), dependencies.metrics.clone(), api) => ended?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    if args.leader_elect {
        election.resign().await;
    }
    Ok(())
}
