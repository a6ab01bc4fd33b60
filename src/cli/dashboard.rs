//! `baton dashboard`

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use baton_api::Release;
use baton_controller::runtime::deadline;
use kube::Api;
use kube::api::ListParams;
use tokio::net::TcpListener;

use super::connection::Connection;
use super::output::print;
use crate::http_api::Reader;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1, or 0 for any that is free.
    #[arg(long, short, default_value_t = 7070)]
    port: u16,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let (opened, address) = (hub.open().await?, hub.config().await?.cluster_url.to_string());
    let one = ListParams::default().limit(1);
    let sees_all = hub.namespace.is_none()
        && deadline(Api::<Release>::all(opened.client.clone()).list_metadata(&one)).await.is_ok();
    deadline(opened.releases().list_metadata(&one)).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; give another with --port", args.port))?;
    let scope = if sees_all { "every namespace" } else { &opened.namespace };
    print(&format!("The dashboard for {scope} is at http://{}/ until Ctrl-C.\n", listener.local_addr()?))?;
    let namespace = Some(opened.namespace).filter(|_| !sees_all);
    let reader = Reader::Dashboard { client: opened.client, namespace, flags: opened.flags };
    Ok(axum::serve(listener, crate::dashboard::routes(reader, address)).await?)
}
