//! Rollouts through Baton, each timed against the floor's just before it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::floor;
use crate::meters::{Requests, report, spread};
use crate::mirror::Mirror;
use crate::objects::{self, NAMESPACE, RELEASE, SLICE, STEPS};
use crate::rig::Rig;

/// Long enough for the statuses that Baton puts off, which count towards its requests and its CPU.
pub const AFTERMATH: Duration = Duration::from_millis(2200);

struct Workload {
    applications: usize,
    replicas: u32,
    /// The pause before each run, in which Kubernetes finishes with the last.
    pause: Duration,
}

const ONE: Workload = Workload { applications: 1, replicas: 10, pause: Duration::from_secs(1) };

struct Run {
    floor: Duration,
    time: Duration,
    cpu: Duration,
    requests: Requests,
    fewest_endpoints: usize,
    /// The CPU seconds of each program, for the floor and for Baton.
    profiles: [String; 2],
}

pub async fn one(members: usize, runs: u32) -> Result<()> {
    let mut rig = Rig::start(members).await?;
    ONE.compare(&mut rig, runs).await?;
    let release = RELEASE.api(&rig.hub, "baton-0").get(&format!("v{}", runs + 1)).await?;
    report("size of the Release, bytes", serde_json::to_vec(&release)?.len());
    Ok(())
}

pub async fn hundred() -> Result<()> {
    let workload = Workload { applications: 100, replicas: 4, pause: Duration::from_secs(5) };
    workload.compare(&mut Rig::start(2).await?, 3).await
}

pub async fn far() -> Result<()> {
    let mut rig = Rig::start(1).await?;
    rig.move_away(Duration::from_millis(100)).await?;
    ONE.compare(&mut rig, 7).await
}

pub async fn fleet() -> Result<()> {
    let workload = Workload { applications: 200, replicas: 2, pause: Duration::from_secs(10) };
    workload.compare(&mut Rig::start(8).await?, 1).await
}

impl Workload {
    async fn compare(&self, rig: &mut Rig, count: u32) -> Result<()> {
        let names = self.namespaces("baton");
        objects::for_each(&names, |name| NAMESPACE.create(&rig.hub, "", name, json!({}))).await?;
        let mut runs = Vec::new();
        for version in 1..=count + 1 {
            let run = self.run(rig, version).await?;
            eprintln!("  v{version}: {:.2?} for the floor, {:.2?} for Baton", run.floor, run.time);
            runs.push(run);
        }
        // The first has no incumbent.
        let runs = &runs[1..];
        let each = |figure: fn(&Run) -> f64, decimals| spread(runs.iter().map(figure), decimals);
        report("floor, s", each(|run| run.floor.as_secs_f64(), 2));
        report("Baton, s", each(|run| run.time.as_secs_f64(), 2));
        // Kubernetes stalls either side for a second now and then, so one pair says little.
        let total = |time: fn(&Run) -> Duration| runs.iter().map(time).sum::<Duration>();
        let ratio = total(|run| run.time).div_duration_f64(total(|run| run.floor));
        report("times the floor, over all runs", format!("{ratio:.2}"));
        let quickest = |time: fn(&Run) -> Duration| runs.iter().map(time).min().unwrap_or_default();
        let ratio = quickest(|run| run.time).div_duration_f64(quickest(|run| run.floor));
        report("and of the quickest runs", format!("{ratio:.2}"));
        report("writes", each(|run| run.requests.writes() as f64, 0));
        report("of which to the hub", each(|run| run.requests.hub_writes as f64, 0));
        report("reads", each(|run| run.requests.reads() as f64, 0));
        report("of which probes", each(|run| run.requests.probes() as f64, 0));
        report("controller CPU, s", each(|run| run.cpu.as_secs_f64(), 2));
        report("fewest ready endpoints", each(|run| run.fewest_endpoints as f64, 0));
        report("controller memory, MiB", rig.memory()?);
        let last = &runs[runs.len() - 1];
        report("requests of the last run", &last.requests);
        report("its CPU seconds: the floor", &last.profiles[0]);
        report("and Baton", &last.profiles[1]);
        Ok(())
    }

    fn namespaces(&self, prefix: &str) -> Vec<String> {
        (0..self.applications).map(|index| format!("{prefix}-{index}")).collect()
    }

    async fn run(&self, rig: &mut Rig, version: u32) -> Result<Run> {
        let (floor, floors_profile) = self.floor(rig, version).await?;
        let fewest = Arc::new(AtomicUsize::new(usize::MAX));
        let _slices = try_join_all(rig.members.iter().map(|member| {
            let fewest = fewest.clone();
            Mirror::start(SLICE.api(member, ""), objects::ready_endpoints, move |namespace, slices| {
                if namespace.starts_with("baton-") {
                    fewest.fetch_min(slices.values().map(BTreeSet::len).sum(), Ordering::Relaxed);
                }
            })
        }))
        .await?;
        let releases = Mirror::start(RELEASE.api(&rig.hub, ""), objects::progress, |_, _| {}).await?;
        let (hub, name) = (rig.hub.clone(), format!("v{version}"));
        let roll = async |namespace: String| {
            let release = objects::release(version, self.replicas, STEPS.len());
            objects::roll(&hub, &releases, &namespace, &name, release).await
        };
        sleep(self.pause).await;
        rig.requests()?;
        let (profile, cpu, began) = (rig.profile()?, rig.cpu()?, Instant::now());
        try_join_all(self.namespaces("baton").into_iter().map(roll)).await?;
        let time = began.elapsed();
        sleep(AFTERMATH).await;
        let (cpu, requests) = (rig.cpu()? - cpu, rig.requests()?);
        let profiles = [floors_profile, rig.profile()?.since(&profile)];
        Ok(Run { floor, time, cpu, requests, fewest_endpoints: fewest.load(Ordering::Relaxed), profiles })
    }

    async fn floor(&self, rig: &Rig, version: u32) -> Result<(Duration, String)> {
        let members = try_join_all(rig.members.iter().map(floor::Member::watch)).await?;
        let namespaces = self.namespaces("floor");
        sleep(self.pause).await;
        let (profile, began) = (rig.profile()?, Instant::now());
        try_join_all(namespaces.iter().map(|it| floor::roll(&members, it, version, self.replicas))).await?;
        Ok((began.elapsed(), rig.profile()?.since(&profile)))
    }
}
