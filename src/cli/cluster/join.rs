//! `baton cluster join`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use baton_api::{Cluster, Labels, SYSTEM_NAMESPACE};
use baton_controller::install;
use baton_controller::runtime::{KUBE_SYSTEM, deadline, proxy};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::config::Kubeconfig;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::cli::connection::Connection;
use crate::cli::output::print;
use crate::cli::wait::POLL;
use crate::hub::check_name;

const CONNECT_DEADLINE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Args {
    /// The Cluster's name [default: the context's]
    #[arg(long)]
    name: Option<String>,
    /// The hub's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// The member's API server, as the controller reaches it [default: as in the kubeconfig]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The proxy that the controller reaches it through, or "" for none [default: as in the kubeconfig]
    #[arg(long, value_name = "URL")]
    proxy_url: Option<String>,
    /// Its region, for placement.
    #[arg(long)]
    region: Option<String>,
    /// A label for the Cluster. Give it once for each.
    #[arg(long, short, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// A variable for overrides. Give it once for each.
    #[arg(long, value_name = "KEY=VALUE")]
    var: Vec<String>,
    /// Let a Cluster that exists be pointed at another server.
    #[arg(long)]
    overwrite: bool,
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let context = connection.context.as_ref().context("name the member's context with --context")?;
    let name = args.name.as_ref().unwrap_or(context);
    check_name(name).context("give the Cluster another name with --name")?;
    let (mut labels, mut vars) = (pairs("--label", &args.label)?, pairs("--var", &args.var)?);
    let hub = Connection { context: args.hub_context.clone(), ..connection.clone() }.open().await?;
    let member = connection.open().await?.client;

    let mut endpoint = endpoint(connection.kubeconfig()?, context)?;
    endpoint.server = args.server.clone().or(endpoint.server);
    endpoint.proxy_url = proxy_url(args.proxy_url.clone(), endpoint.proxy_url)?;
    // Also shows that this is a hub, before anything is made in the member.
    let mut spec = json!({"kubeconfigSecret": name});
    let others = hub.all_clusters().await?;
    let id = deadline(Api::<Namespace>::all(member.clone()).get_metadata(KUBE_SYSTEM)).await?.metadata.uid;
    for other in others {
        // Through two proxies, one address can be two servers.
        let is_same_server = endpoint_of(&hub.client, &other)
            .await?
            .is_some_and(|it| it.server == endpoint.server && it.proxy_url == endpoint.proxy_url);
        if other.name_any() != *name {
            let status = other.status.as_ref();
            let is_same_member = is_same_server || status.is_some_and(|it| it.cluster_id == id);
            ensure!(
                !is_same_member || status.is_some_and(|it| it.is_duplicate()),
                "that server has already joined, as the Cluster {}",
                other.name_any()
            );
            continue;
        }
        ensure!(
            is_same_server || args.overwrite,
            "Cluster {name} exists, and is for another server: give another --name, or --overwrite"
        );
        // Placement rests on these, and the next Release would leave a cluster that lost them.
        labels = other.labels().clone().into_iter().chain(labels).collect();
        vars = other.spec.vars.into_iter().chain(vars).collect();
        other.spec.region.iter().for_each(|region| spec["region"] = region.as_str().into());
    }
    args.region.iter().for_each(|region| spec["region"] = region.as_str().into());
    if !vars.is_empty() {
        spec["vars"] = json!(vars);
    }
    install::join(
        &hub.client,
        &member,
        json!(endpoint),
        json!({"metadata": {"name": name, "labels": labels}, "spec": spec}),
    )
    .await?;

    let (mut last, mut is_duplicate) = ("no controller has answered".to_owned(), false);
    let reached = async {
        loop {
            tokio::time::sleep(POLL).await;
            match deadline(hub.clusters().get(name)).await?.status {
                // After --overwrite, the status is at first that of the other server.
                Some(status)
                    if status.reachable && status.cluster_id.is_some() && status.cluster_id != id => {}
                Some(status) if status.reachable => return anyhow::Ok(()),
                Some(status) => {
                    (is_duplicate, last) = (status.is_duplicate(), status.message.unwrap_or(status.reason))
                }
                None => {}
            }
        }
    };
    match tokio::time::timeout(CONNECT_DEADLINE, reached).await {
        Ok(reached) => {
            reached.and_then(|()| print(&format!("{name} has joined, and the controller reaches it.\n")))
        }
        Err(_) if is_duplicate => bail!("{last}"),
        Err(_) => bail!(
            "{name} is registered, but {last}. If the controller needs another address or proxy, run this again with --server or --proxy-url, and --overwrite. \
             To watch it: kubectl get clusters.baton.dev {name} -o wide --watch"
        ),
    }
}

fn pairs(flag: &str, given: &[String]) -> Result<Labels> {
    let pair = |it: &String| {
        let (key, value) = it.split_once('=').with_context(|| format!("{flag} {it:?} is not KEY=VALUE"))?;
        Ok((key.to_owned(), value.to_owned()))
    };
    given.iter().map(pair).collect()
}

/// With its certificate authority inline, as the controller reads no files.
fn endpoint(mut kubeconfig: Kubeconfig, context: &str) -> Result<kube::config::Cluster> {
    let endpoint = proxy::cluster_of(&mut kubeconfig, Some(context)).cloned();
    let mut endpoint = endpoint.with_context(|| format!("the context {context} has no cluster"))?;
    if let Some(path) = endpoint.certificate_authority.take() {
        let bytes = std::fs::read(&path).with_context(|| format!("reading {path}"))?;
        endpoint.certificate_authority_data = json!(ByteString(bytes)).as_str().map(Into::into);
    }
    Ok(kube::config::Cluster { extensions: None, ..endpoint })
}

fn proxy_url(given: Option<String>, in_kubeconfig: Option<String>) -> Result<Option<String>> {
    ensure!(
        given.is_some() || !in_kubeconfig.as_ref().is_some_and(|url| url.contains('@')),
        "the kubeconfig's proxy-url has your credentials, which are not copied to the hub: give the controller's with --proxy-url"
    );
    let url = given.or(in_kubeconfig).filter(|url| !url.is_empty());
    url.as_deref().map(|url| proxy::parse("--proxy-url", url)).transpose()?;
    Ok(url)
}

async fn endpoint_of(hub: &Client, cluster: &Cluster) -> Result<Option<kube::config::Cluster>> {
    let Some(name) = &cluster.spec.kubeconfig_secret else { return Ok(None) };
    let secret = deadline(Api::<Secret>::namespaced(hub.clone(), SYSTEM_NAMESPACE).get_opt(name)).await?;
    let text = secret.and_then(|it| String::from_utf8(it.data?.remove("kubeconfig")?.0).ok());
    Ok(text.and_then(|text| Kubeconfig::from_yaml(&text).ok()?.clusters.pop()?.cluster))
}
