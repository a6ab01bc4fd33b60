//! `baton uninstall`

use std::time::Duration;

use anyhow::{Result, bail};
use baton_api::{Release, SYSTEM_NAMESPACE, keys};
use baton_controller::install;
use baton_controller::runtime::{deadline, patch_params};
use baton_core::plan::rollout::{State, list};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{DeleteParams, ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::connection::Connection;
use super::output::{confirm, print};
use crate::view::{read, record_of};

/// Longer than the pause between two renewals of the Lease.
const QUIET: Duration = Duration::from_secs(5);
const POLLS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let (server, client) = (hub.config().await?.cluster_url, hub.open().await?.client);
    // The role is removed after the kinds, so this holds for a second run too.
    let has_role = deadline(Api::<ClusterRole>::all(client.clone()).get_metadata_opt("baton-controller"))
        .await?
        .is_some();
    if !has_role {
        deadline(Api::<Release>::all(client.clone()).list_metadata(&ListParams::default().limit(1))).await?;
    }
    let is_moving = |it: &Release| {
        record_of(it).is_some_and(|it| !it.retired && matches!(it.state, State::Rolling | State::Aborting))
    };
    let all = releases(&client, |it| {
        Some((format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any()), is_moving(&it)))
    })
    .await?;
    print(&format!(
        "This removes Baton, its Releases ({}) and its other objects from {server}. Every workload keeps serving.\n",
        all.len()
    ))?;
    let moving = list(all.iter().filter(|(_, is_moving)| *is_moving).map(|(name, _)| name), ", ");
    if !moving.is_empty() {
        print(&format!(
            "Warning: these stay halfway, with the sizes and the traffic of their step: {moving}. Better to finish or abort them first.\n"
        ))?;
    }
    if !args.yes {
        confirm("Uninstall?")?;
    }

    // A controller that saw its Releases being deleted would abort them.
    deadline(
        Api::<Deployment>::namespaced(client.clone(), SYSTEM_NAMESPACE)
            .delete_opt("baton", &DeleteParams::background()),
    )
    .await?;
    wait_for_no_controller(&client).await?;
    let held =
        releases(&client, |it| it.finalizers().iter().any(|it| it == keys::FINALIZER).then_some(it.metadata))
            .await?;
    for metadata in held {
        let others = Vec::from_iter(metadata.finalizers.iter().flatten().filter(|it| *it != keys::FINALIZER));
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": metadata.resource_version, "finalizers": others}}),
        );
        let api =
            Api::<Release>::namespaced(client.clone(), metadata.namespace.as_deref().unwrap_or_default());
        deadline(api.patch(metadata.name.as_deref().unwrap_or_default(), &patch_params(), &patch)).await?;
    }
    install::remove_from_hub(&client).await?;
    print(&format!(
        "Baton is removed. Still there: the namespace {SYSTEM_NAMESPACE}, with its bundles, kubeconfigs and history, and Baton's account in each member.\n"
    ))
}

/// None, if an earlier run got as far as the kinds.
async fn releases<T>(client: &Client, keep: impl Fn(Release) -> Option<T>) -> Result<Vec<T>> {
    match read::releases(client, None, keep).await {
        Err(error) if baton_controller::runtime::is_missing(&error) => Ok(Vec::new()),
        listed => Ok(listed?),
    }
}

async fn wait_for_no_controller(client: &Client) -> Result<()> {
    let api = Api::<Lease>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let mut last = deadline(api.get_opt("baton")).await?;
    for _ in 0..POLLS {
        tokio::time::sleep(QUIET).await;
        if std::mem::replace(&mut last, deadline(api.get_opt("baton")).await?) == last {
            return Ok(());
        }
    }
    bail!("a controller still holds the Lease {SYSTEM_NAMESPACE}/baton: stop it, and run this again")
}
