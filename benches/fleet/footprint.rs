//! What must not make the controller grow: other people's pods, and the passing of releases.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::meters::report;
use crate::mirror::Mirror;
use crate::objects::{self, POD, RELEASE};
use crate::rig::Rig;

/// For a controller to have listed a member and planned what is in it.
const SETTLING: Duration = Duration::from_secs(5);

async fn ship(rig: &Rig, releases: &Mirror<objects::Progress>, version: u32) -> Result<()> {
    objects::ship(&rig.hub, releases, "shop", version, objects::template(version, 1, 1)).await
}

pub async fn releases() -> Result<()> {
    let rig = Rig::start(2).await?;
    let releases = Mirror::start(RELEASE.api(&rig.hub, ""), objects::progress, |_, _| {}).await?;
    for version in 1..=500 {
        ship(&rig, &releases, version).await?;
        if version == 50 || version % 100 == 0 {
            report(&format!("memory after {version} releases, MiB"), rig.memory()?);
        }
    }
    Ok(())
}

pub async fn strangers() -> Result<()> {
    let mut rig = Rig::start(1).await?;
    ship(&rig, &Mirror::start(RELEASE.api(&rig.hub, ""), objects::progress, |_, _| {}).await?, 1).await?;
    let (member, mut made) = (rig.members[0].clone(), 0);
    let spec = json!({"nodeName": "sandbox", "containers": [{"name": "other", "image": "other:v1"}]});
    let pod = json!({"metadata": {"labels": {"app": "other"}}, "spec": spec});
    for pods in [0, 1000, 10_000] {
        let names: Vec<_> = (made..pods).map(|index| format!("other-{index}")).collect();
        objects::for_each(&names, |name| POD.create(&member, "shop", name, pod.clone())).await?;
        made = pods;
        report(&format!("memory beside {pods} pods, MiB"), rig.memory()?);
        rig.stop_controller().await?;
        rig.start_controller().await?;
        tokio::time::sleep(SETTLING).await;
        report("and after a restart", rig.memory()?);
    }
    Ok(())
}
