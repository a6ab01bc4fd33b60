//! A restart, with a forced Release that was applied while no controller ran.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::meters::report;
use crate::mirror::Mirror;
use crate::objects::{self, DEPLOYMENT, LEASE, RELEASE};
use crate::rig::Rig;

/// It sorts after the other namespaces, so a list comes to it last.
pub const URGENT: &str = "urgent";
const REST: Duration = Duration::from_secs(20);

/// Applies a forced Release, and gives the times at which its Deployment exists and at which it is complete.
pub async fn force(rig: &Rig, version: u32) -> Result<impl Future<Output = Result<[Timestamp; 2]>> + use<>> {
    let deployments = Mirror::start(DEPLOYMENT.api(&rig.members[0], URGENT), |_| Some(()), |_, _| {}).await?;
    let releases = Mirror::start(RELEASE.api(&rig.hub, URGENT), objects::progress, |_, _| {}).await?;
    let name = format!("v{version}");
    RELEASE.create(&rig.hub, URGENT, &name, objects::forced_release(version)).await?;
    Ok(async move {
        deployments.until_true(URGENT, |all| all.keys().any(|it| it.contains(&name))).await?;
        let started = Timestamp::now();
        releases.until_complete(URGENT, &name).await?;
        Ok([started, Timestamp::now()])
    })
}

pub fn seconds_since(began: Timestamp, times: [Timestamp; 2]) -> String {
    let [started, complete] = times.map(|it| it.duration_since(began).as_secs_f64());
    format!("{started:.2}, and is complete after {complete:.2}")
}

/// The controller must have been stopped.
pub async fn run(rig: &mut Rig, version: u32) -> Result<()> {
    let (forced, before) = (force(rig, version).await?, rig.profile()?);
    let start = async { anyhow::Ok((rig.start_controller().await?, rig.profile()?)) };
    let ((ready, when_ready), forced) = tokio::try_join!(start, forced)?;
    let lease = LEASE.api(&rig.hub, "baton-system").get("baton").await?;
    let held = lease.data["spec"]["acquireTime"].as_str().context("nobody holds the Lease")?.parse()?;
    report("from the Lease, a forced Release starts, s", seconds_since(held, forced));
    report("ready after the restart, s", format!("{:.1}", ready.as_secs_f64()));
    report("CPU seconds until then", when_ready.since(&before));
    report("idle after it, s", format!("{:.0}", (ready + rig.until_idle().await?).as_secs_f64()));
    report("CPU seconds from ready until then", rig.profile()?.since(&when_ready));
    let cpu = rig.cpu()?;
    sleep(REST).await;
    report("at rest, percent of a core", format!("{:.2}", (rig.cpu()? - cpu).div_duration_f64(REST) * 100.0));
    let mut requests = rig.requests()?;
    requests.all.retain(|it| it.namespace != URGENT && it.namespace != "baton-system");
    report("writes for the other applications", requests.writes());
    report("memory, MiB", rig.memory()?);
    Ok(())
}
