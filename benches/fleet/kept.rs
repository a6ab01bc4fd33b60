//! Many Applications with ten kept Releases each: what those cost in memory, in a restart, and to look at.

use std::time::Duration;

use anyhow::{Result, ensure};
use baton::sandbox::HUB;
use serde_json::json;

use crate::meters::report;
use crate::mirror::Mirror;
use crate::objects::{self, NAMESPACE, RELEASE};
use crate::restart::{self, URGENT};
use crate::rig::Rig;
use crate::seed::{ORIGINAL, Original};
use crate::viewing;

const KEPT: u32 = 10;
/// Those that are seeded first: the one that serves, and its incumbent.
const NEWEST: usize = 2;

pub async fn run(size: usize) -> Result<()> {
    let mut rig = Rig::start(1).await?;
    let releases = Mirror::start(RELEASE.api(&rig.hub, ORIGINAL), objects::progress, |_, _| {}).await?;
    for version in 1..=KEPT {
        // Three steps that run by themselves, for a history of the usual length.
        let mut template = objects::template(version, 0, 3);
        template["targetStep"] = 2.into();
        objects::ship(&rig.hub, &releases, ORIGINAL, version, template).await?;
    }
    NAMESPACE.create(&rig.hub, "", URGENT, json!({})).await?;
    restart::force(&rig, 1).await?.await?;
    rig.requests_until_quiet().await?;
    rig.stop_controller().await?;

    let original = Original::read(&rig).await?;
    ensure!(original.releases.len() == KEPT as usize, "the Application has not kept {KEPT} Releases");
    let (older, newest) = original.releases.split_at(original.releases.len() - NEWEST);
    report(
        "bytes of a kept Release, and of its bundle",
        format!("{:?}", older[1].each_ref().map(|it| it.to_string().len())),
    );
    original.copy(&rig, "member-1", &original.member, size)?;
    original.copy(&rig, HUB, &[&original.hub, newest.as_flattened()].concat(), size)?;
    until_calm(&rig).await?;
    // This controller writes the targets, and brings each record up to date with its bundles' new names.
    rig.start_controller().await?;
    rig.until_idle().await?;
    rig.stop_controller().await?;

    println!("  with {NEWEST} Releases each");
    restart::run(&mut rig, 2).await?;
    let before = rig.memory()?.anonymous;
    rig.stop_controller().await?;

    println!("  with {KEPT} Releases each");
    original.copy(&rig, HUB, older.as_flattened(), size)?;
    until_calm(&rig).await?;
    restart::run(&mut rig, 3).await?;
    let each = (rig.memory()?.anonymous - before) * 1024.0 / (older.len() * size) as f64;
    report("memory for each further Release, KiB", format!("{each:.1}"));
    viewing::run(&rig).await
}

/// Waits until Kubernetes has taken in what was seeded.
async fn until_calm(rig: &Rig) -> Result<()> {
    const PERIOD: Duration = Duration::from_secs(2);
    loop {
        let before = rig.profile()?.total();
        tokio::time::sleep(PERIOD).await;
        if rig.profile()?.total() < before + PERIOD / 4 {
            return Ok(());
        }
    }
}
