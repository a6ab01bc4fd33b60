//! One changed Deployment of twelve, against an application that has only that one.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::meters::{report, spread};
use crate::mirror::Mirror;
use crate::objects::{self, DEPLOYMENT, NAMESPACE, RELEASE, SERVICE, STEPS};
use crate::rig::Rig;
use crate::rollouts::AFTERMATH;

const RUNS: u32 = 15;
const REPLICAS: u32 = 10;

/// Each Deployment has a Service.
fn release(version: u32, deployments: usize) -> Value {
    let mut release = objects::release(version, REPLICAS, STEPS.len());
    release["spec"]["strategy"]["mode"] = "Incremental".into();
    let unchanged = (1..deployments).map(|index| format!("other-{index}")).flat_map(|name| {
        let labels = json!({"app": name});
        [
            DEPLOYMENT.named(&name, objects::deployment(1, 2, labels.clone())),
            SERVICE.named(&name, objects::service(labels)),
        ]
    });
    let changed = release["spec"]["manifests"].as_array().into_iter().flatten().cloned();
    release["spec"]["manifests"] = changed.chain(unchanged).collect();
    release
}

pub async fn run() -> Result<()> {
    let mut rig = Rig::start(2).await?;
    let releases = Mirror::start(RELEASE.api(&rig.hub, ""), objects::progress, |_, _| {}).await?;
    let mut sides = [("alone", 1, Vec::new()), ("of-twelve", 12, Vec::new())];
    for version in 1..=RUNS + 1 {
        for (namespace, deployments, runs) in &mut sides {
            if version == 1 {
                NAMESPACE.create(&rig.hub, "", namespace, json!({})).await?;
            }
            rig.requests()?;
            let began = Instant::now();
            objects::roll(
                &rig.hub,
                &releases,
                namespace,
                &format!("v{version}"),
                release(version, *deployments),
            )
            .await?;
            let time = began.elapsed();
            sleep(AFTERMATH).await;
            // The first has no incumbent.
            runs.extend((version > 1).then_some((time, rig.requests()?)));
        }
    }
    for (name, _, runs) in &sides {
        report(&format!("{name}: time, s"), spread(runs.iter().map(|it| it.0.as_secs_f64()), 2));
        report("writes", spread(runs.iter().map(|it| it.1.writes() as f64), 0));
        report("reads", spread(runs.iter().map(|it| it.1.reads() as f64), 0));
        report("requests of the last run", &runs[runs.len() - 1].1);
    }
    let times = sides.each_ref().map(|(.., runs)| runs.iter().map(|it| it.0).sum::<Duration>());
    let writes = sides.each_ref().map(|(.., runs)| runs.iter().map(|it| it.1.writes()).sum::<usize>() as f64);
    report("times the time, over all runs", format!("{:.2}", times[1].div_duration_f64(times[0])));
    report("times the writes", format!("{:.2}", writes[1] / writes[0]));
    Ok(())
}
