//! `baton dashboard`

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};
use baton_api::Release;
use baton_controller::history::Database;
use baton_controller::runtime::deadline;
use jiff::SignedDuration;
use kube::Api;
use kube::api::ListParams;
use tokio::net::TcpListener;

use super::connection::Connection;
use super::output::print;
use crate::dashboard::{AllowedActions, PublicUrl, Settings, routes};
use crate::http_api::Credentials;
use crate::hub::check_name;

#[derive(clap::Args)]
pub struct Args {
    /// The port, or 0 for any that is free.
    #[arg(long, short, default_value_t = 7070)]
    port: u16,
    /// Let the page advance, approve, go back, abort and force.
    #[arg(long)]
    allow_actions: bool,
    /// Use each visitor's bearer token on the hub, and none of the kubeconfig's credentials.
    #[arg(long, requires = "public_url")]
    shared: bool,
    /// With --shared, the URL at which visitors reach the proxy.
    #[arg(long, value_name = "URL", requires = "shared")]
    public_url: Option<PublicUrl>,
    /// The address to listen on. Any but a loopback one needs --shared.
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    listen: IpAddr,
    /// Also read the controller's database, which has the history of deleted Releases.
    #[arg(long, value_name = "URL", env = "BATON_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    ensure!(
        args.shared || args.listen.is_loopback(),
        "whoever reaches {} would have your rights on the hub: add --shared, or leave out --listen",
        args.listen
    );
    let config = hub.config().await?;
    let address = config.cluster_url.to_string();
    let default_namespace = hub.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
    check_name(&default_namespace)?;
    let (credentials, namespace, flags) = match args.shared {
        // The server's kubeconfig and context mean nothing on a visitor's machine.
        true => (Credentials::of_visitors(config)?, hub.namespace.clone(), String::new()),
        false => {
            let (opened, one) = (hub.open().await?, ListParams::default().limit(1));
            let sees_all = hub.namespace.is_none()
                && deadline(Api::<Release>::all(opened.client.clone()).list_metadata(&one)).await.is_ok();
            deadline(opened.releases().list_metadata(&one)).await?;
            (Credentials::Own(opened.client), Some(opened.namespace).filter(|_| !sees_all), opened.flags)
        }
    };
    let database = args.database_url.map(|url| Database::at(&url, SignedDuration::MAX)).transpose()?;
    let listener = TcpListener::bind((args.listen, args.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; give another with --port", args.port))?;
    let scope = namespace.as_deref().unwrap_or("every namespace");
    let visitors = args.public_url.as_ref().map(|it| format!(" Visitors reach it at {}.", it.origin));
    let (local, visitors) = (listener.local_addr()?, visitors.unwrap_or_default());
    print(&format!("The dashboard for {scope} is at http://{local}/ until Ctrl-C.{visitors}\n"))?;
    let actions = match args.allow_actions {
        true => hub.namespace.clone().map_or(AllowedActions::Anywhere, AllowedActions::In),
        false => AllowedActions::Nowhere,
    };
    let settings = Settings {
        credentials,
        hub: address,
        namespace,
        default_namespace,
        flags,
        actions,
        public_url: args.public_url,
        database,
    };
    Ok(axum::serve(listener, routes(settings)).await?)
}
