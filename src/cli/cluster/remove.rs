//! `baton cluster remove`

use anyhow::{Result, bail};
use baton_api::{Cluster, SYSTEM_NAMESPACE};
use baton_controller::install;
use baton_controller::runtime::{deadline, is_outdated};
use baton_core::plan::rollout::list;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};

use super::installed::installed;
use super::selection::Selection;
use crate::cli::output::{plain, print};
use crate::hub::HubClient;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    clusters: Selection,
    /// Remove a member that still runs applications. They keep serving, and get no more Releases.
    #[arg(long)]
    leave_running: bool,
}

pub async fn run(args: Args, hub: &HubClient) -> Result<()> {
    let mut all = hub.all_clusters().await?;
    let selected = args.clusters.among(&all, &hub.flags)?;
    let fleet = hub.fleet(&all).await?;
    let running_in = |cluster| plain(&list(installed(&fleet, cluster).into_keys(), ", "));
    if let Some(cluster) = selected.iter().find(|it| !args.leave_running && !running_in(it).is_empty()) {
        let (name, flags) = (cluster.name_any(), &hub.flags);
        bail!(
            "{name} still runs {}, so nothing was removed.\n\
             To move that out: baton cluster drain {name} --reason \"<why>\"{flags}\n\
             To leave it running without Baton: baton cluster remove {name} --leave-running{flags}",
            running_in(cluster)
        );
    }
    for cluster in &selected {
        let name = cluster.name_any();
        // Its status changes when an application arrives.
        let resource_version = cluster.resource_version().filter(|_| !args.leave_running);
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: cluster.uid(), resource_version });
        match deadline(hub.clusters().delete(&name, &params)).await {
            Err(error) if is_outdated(&error) => {
                bail!("{name} has changed since it was read, so it was not removed")
            }
            deleted => deleted?,
        };
        all.retain(|it| it.name_any() != name);
        let left =
            Some(running_in(cluster)).filter(|it| !it.is_empty()).map(|it| format!(", and still runs {it}"));
        print(&format!("cluster/{name} removed{}\n", left.unwrap_or_default()))?;
        delete_kubeconfig(hub, cluster, &all).await?;
    }
    if selected.iter().any(|it| it.spec.kubeconfig_secret.is_some()) {
        print(&format!(
            "Baton's account is still in the namespace {SYSTEM_NAMESPACE} of each removed member.\n"
        ))?;
    }
    Ok(())
}

/// Only one that `baton cluster join` wrote, and that no other Cluster names.
async fn delete_kubeconfig(hub: &HubClient, cluster: &Cluster, others: &[Cluster]) -> Result<()> {
    let is_unused = |name: &&String| others.iter().all(|it| it.spec.kubeconfig_secret.as_ref() != Some(name));
    let Some(name) = cluster.spec.kubeconfig_secret.as_ref().filter(is_unused) else { return Ok(()) };
    let secrets = Api::<Secret>::namespaced(hub.client.clone(), SYSTEM_NAMESPACE);
    let secret = deadline(secrets.get_metadata_opt(name)).await?;
    let managers = secret.iter().flat_map(ResourceExt::managed_fields);
    if managers.filter_map(|it| it.manager.as_deref()).any(|it| it == install::FIELD_MANAGER) {
        deadline(secrets.delete_opt(name, &DeleteParams::default())).await?;
        print(&format!("secret/{name} deleted\n"))?;
    }
    Ok(())
}
