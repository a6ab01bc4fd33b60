//! Installs Baton's kinds, roles, policy and Strategies on the hub, and joins the members as `baton cluster join` does.

use anyhow::Result;
use baton_controller::install;
use futures::future::try_join_all;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::json;

use crate::ControlPlane;

pub async fn set_up(hub: &ControlPlane, members: &[ControlPlane]) -> Result<()> {
    let client = hub.client();
    let installation = install::Installation::new(false);
    installation.apply_kinds(&client).await?;
    install::apply_all(&client, &[installation.access, installation.strategies].concat()).await?;
    try_join_all(members.iter().enumerate().map(|(index, member)| register(&client, index, member))).await?;
    Ok(())
}

pub async fn reaches_every_member(hub: &ControlPlane) -> bool {
    let list = clusters(hub.client()).list(&Default::default()).await;
    list.is_ok_and(|list| list.iter().all(|cluster| cluster.data["status"]["reachable"] == true))
}

fn clusters(client: Client) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk("baton.dev", "v1alpha1", "Cluster");
    Api::all_with(client, &ApiResource::from_gvk(&kind))
}

/// The first member is the early wave. Regions alternate.
async fn register(client: &Client, index: usize, member: &ControlPlane) -> Result<()> {
    let wave = if index == 0 { "early" } else { "late" };
    let region = if index.is_multiple_of(2) { "eu" } else { "us" };
    let spec = json!({"region": region, "kubeconfigSecret": member.name()});
    let cluster = json!({"metadata": {"name": member.name(), "labels": {"wave": wave}}, "spec": spec});
    install::join(client, &member.client(), member.access().endpoint(), cluster).await
}
