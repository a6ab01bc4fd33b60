//! What a person waits for on a large hub: `baton status`, `baton list -A` and the dashboard.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use baton::sandbox::free_port;

use crate::meters::{Memory, report, spread};
use crate::rig::{Rig, client_of, program};

fn baton(rig: &Rig, words: &str) -> Command {
    let mut command = Command::new(program());
    command.args(words.split(' ')).env("KUBECONFIG", rig.sandbox.kubeconfig());
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
    command
}

async fn time(runs: usize, work: impl AsyncFn() -> Result<()>) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        work().await?;
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(spread(times, 3))
}

pub async fn run(rig: &Rig) -> Result<()> {
    for (words, runs) in [("status shop -n team-7", 9), ("list -A", 1)] {
        let run = async || {
            let status =
                tokio::process::Command::from(baton(rig, words)).stdout(Stdio::null()).status().await?;
            ensure!(status.success(), "baton {words} failed");
            Ok(())
        };
        report(&format!("baton {words}, s"), time(runs, run).await?);
    }

    let port = free_port()?;
    let dashboard = rig.sandbox.spawn("dashboard", &mut baton(rig, &format!("dashboard --port {port}")))?;
    let client = client_of(&format!("127.0.0.1:{port}"))?;
    let get = async |path: &str| {
        anyhow::Ok(client.request_text(http::Request::get(path).body(Vec::new())?).await.map(drop)?)
    };
    dashboard.wait_until_ready(async || get("/").await.is_ok()).await?;
    // Until it has read the Releases, it answers 503 after a while, and the page asks again.
    let began = Instant::now();
    while let Err(error) = get("/api/v1/fleet").await {
        ensure!(began.elapsed() < Duration::from_mins(5), "the dashboard has no fleet: {error}");
    }
    report("the dashboard's first fleet page, s", format!("{:.1}", began.elapsed().as_secs_f64()));
    for (what, path) in [
        ("a poll of the fleet, s", "/api/v1/fleet"),
        ("a poll of an application, s", "/api/v1/namespaces/team-7/applications/shop"),
    ] {
        report(what, time(9, async || get(path).await).await?);
    }
    report("the dashboard's memory, MiB", Memory::of(&dashboard)?);
    Ok(())
}
