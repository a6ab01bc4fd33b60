//! A sandbox with a controller.

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use baton::sandbox::{AuditLog, ControlPlane, Process, Sandbox, free_port};
use k8s_openapi::ByteString;
use kube::Client;
use kube::config::Kubeconfig;
use rustix::process::Signal;
use serde_json::json;

use crate::delay;
use crate::meters::{Memory, Profile, Requests, cpu_of};
use crate::objects::{CLUSTER, SECRET};

/// Longer than Baton puts any write off.
pub const QUIET: Duration = Duration::from_secs(5);

pub struct Rig {
    controller: Process,
    pub hub: Client,
    pub members: Vec<Client>,
    logs: Vec<AuditLog>,
    pub sandbox: Sandbox,
}

/// `BATON_BENCH_PROGRAM` names another build to measure.
pub fn program() -> PathBuf {
    env::var_os("BATON_BENCH_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_baton").into()).into()
}

impl Rig {
    pub async fn start(members: usize) -> Result<Self> {
        let dir = env::var_os("BATON_BENCH_DIR");
        let sandbox = Sandbox::start(members, dir.as_deref().map(Path::new)).await?;
        let logs = sandbox.clusters().map(ControlPlane::audit_log).collect::<Result<_>>()?;
        let mut members: Vec<_> = sandbox.clusters().map(ControlPlane::client).collect();
        let (hub, controller) = (members.remove(0), start_controller(&sandbox).await?);
        let reaches_all = async || {
            let clusters = CLUSTER.api(&hub, "").list(&Default::default()).await;
            clusters.is_ok_and(|all| all.iter().all(|it| it.data["status"]["reachable"] == true))
        };
        controller.wait_until_ready(reaches_all).await?;
        Ok(Self { controller, hub, members, logs, sandbox })
    }

    /// Puts the first member this far away, for the controller and for the benchmark's own client.
    pub async fn move_away(&mut self, round_trip: Duration) -> Result<()> {
        let secret = SECRET.api(&self.hub, "baton-system").get("member-1").await?;
        let batons = String::from_utf8(
            serde_json::from_value::<ByteString>(secret.data["data"]["kubeconfig"].clone())?.0,
        )?;
        let own = self.sandbox.cluster("member-1").context("there is no member")?.kubeconfig()?;
        let config = async |text: &str| {
            anyhow::Ok(
                kube::Config::from_custom_kubeconfig(Kubeconfig::from_yaml(text)?, &Default::default())
                    .await?,
            )
        };
        let near = config(&own).await?.cluster_url.authority().context("it has no address")?.to_string();
        let far = delay::start(near.parse()?, round_trip).await?.to_string();
        self.members[0] = config(&own.replace(&near, &far)).await?.try_into()?;
        let patch = json!({"stringData": {"kubeconfig": batons.replace(&near, &far)}});
        SECRET.patch(&self.hub, "baton-system", "member-1", patch).await
    }

    pub async fn stop_controller(&mut self) -> Result<()> {
        self.controller.signal(Signal::TERM)?;
        self.controller.exited().await;
        self.requests().map(drop)
    }

    /// Gives the time that the new controller takes to answer `/readyz`.
    pub async fn start_controller(&mut self) -> Result<Duration> {
        let began = Instant::now();
        self.controller = start_controller(&self.sandbox).await?;
        Ok(began.elapsed())
    }

    /// The controller's requests to every cluster since the last call.
    pub fn requests(&mut self) -> Result<Requests> {
        let each = self.logs.iter_mut().map(AuditLog::take).collect::<Result<Vec<_>>>()?;
        let hub_writes = each[0].iter().filter(|it| it.is_write()).count();
        Ok(Requests { all: each.into_iter().flatten().collect(), hub_writes })
    }

    /// Like [`Self::requests`], once the controller has written nothing but its Lease for [`QUIET`].
    pub async fn requests_until_quiet(&mut self) -> Result<Requests> {
        let mut requests = self.requests()?;
        loop {
            tokio::time::sleep(QUIET).await;
            let more = self.requests()?;
            if more.writes_but_the_lease() == 0 {
                return Ok(requests);
            }
            requests.hub_writes += more.hub_writes;
            requests.all.extend(more.all);
        }
    }

    /// Waits until the controller is idle. Gives the time that this took.
    pub async fn until_idle(&self) -> Result<Duration> {
        let began = Instant::now();
        loop {
            let (elapsed, cpu) = (began.elapsed(), self.cpu()?);
            tokio::time::sleep(QUIET).await;
            if self.cpu()? - cpu < QUIET / 100 {
                return Ok(elapsed);
            }
        }
    }

    /// The controller's user and system time so far.
    pub fn cpu(&self) -> Result<Duration> {
        cpu_of(self.controller.id())
    }

    pub fn profile(&self) -> Result<Profile> {
        Profile::of(&self.sandbox)
    }

    pub fn memory(&self) -> Result<Memory> {
        Memory::of(&self.controller)
    }
}

async fn start_controller(sandbox: &Sandbox) -> Result<Process> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let controller = sandbox.spawn_controller(&program(), "controller", &["--listen", &address])?;
    let probe = client_of(&address)?;
    let readyz = http::Request::get("/readyz").body(Vec::new())?;
    // A standby is ready too, so the Lease must be free.
    controller.wait_until_ready(async || probe.request_text(readyz.clone()).await.is_ok()).await?;
    Ok(controller)
}

/// For a plain HTTP server.
pub fn client_of(address: &str) -> Result<Client> {
    let mut config = kube::Config::new(format!("http://{address}").parse()?);
    config.default_retry = false;
    Ok(config.try_into()?)
}
