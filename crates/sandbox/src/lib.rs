//! A local fleet for the demo and the tests: real control planes on loopback.
//!
//! One etcd serves every cluster. Each cluster has a real kube-apiserver and
//! kube-controller-manager, and a stand-in kubelet whose pods run no containers.

mod audit;
mod control_plane;
mod credentials;
mod egress;
mod etcd;
mod folder;
mod hub;
mod kubelet;
mod process;
mod tools;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
pub use audit::{AuditLog, Request};
pub use control_plane::{ControlPlane, free_port};
use folder::Folder;
use futures::future::try_join_all;
pub use kubelet::Fault;
use process::Group;
pub use process::Process;
pub use tools::{Tools, find_or_install};

/// The hub's name, which is also its kubeconfig context.
pub const HUB: &str = "hub";

const CONTROLLER_KUBECONFIG: &str = "controller.kubeconfig";

/// A running fleet. Dropping it ends every process that it started.
pub struct Sandbox {
    // Fields drop in this order: the clusters before their store, and the folder last.
    hub: ControlPlane,
    members: Vec<ControlPlane>,
    etcd: Process,
    host: Arc<Host>,
}

/// What every process of one sandbox is started with.
struct Host {
    tools: Tools,
    group: Group,
    folder: Folder,
    /// The address of a node that runs real containers, in place of the stand-in kubelet.
    real_node: Option<Ipv4Addr>,
}

impl Host {
    /// Starts a process in the sandbox's folder, with its output in the log called `name`.
    fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        command.current_dir(self.folder.scratch());
        self.group.spawn_logged(command, self.folder.log(name))
    }
}

impl Sandbox {
    /// Starts a hub with Baton's kinds and `members` registered members, but no controller.
    ///
    /// The kubeconfig and the logs go to `dir`, or else to a temporary folder.
    pub async fn start(members: usize, dir: Option<&Path>) -> Result<Self> {
        let sandbox = Self::start_clusters(members, dir, None).await?;
        hub::set_up(&sandbox.hub, &sandbox.members).await.context("setting up the hub")?;
        let own = sandbox.hub.kubeconfig_as(baton_api::SYSTEM_NAMESPACE, "baton").await?;
        std::fs::write(sandbox.scratch().join(CONTROLLER_KUBECONFIG), own)?;
        Ok(sandbox)
    }

    /// Starts a hub alone, with no node and nothing of Baton, for a real kubelet to join.
    ///
    /// Its API server listens at `node`, an address of this machine that pods can reach.
    pub async fn start_for_real_node(node: Ipv4Addr, dir: Option<&Path>) -> Result<Self> {
        Self::start_clusters(0, dir, Some(node)).await
    }

    async fn start_clusters(members: usize, dir: Option<&Path>, real_node: Option<Ipv4Addr>) -> Result<Self> {
        let folder = Folder::create(dir)?;
        let tools = Tools::find_or_install().await?;
        let group = Group::new(Some(folder.scratch()))?;
        let host = Arc::new(Host { tools, group, folder, real_node });

        let etcd = etcd::start(&host).await?;
        let (hub, members) = tokio::try_join!(
            ControlPlane::start(&host, HUB.to_owned()),
            try_join_all((1..=members).map(|n| ControlPlane::start(&host, format!("member-{n}")))),
        )?;
        let sandbox = Self { hub, members, etcd, host };

        let kubeconfig = credentials::kubeconfig(sandbox.clusters().map(ControlPlane::access))?;
        sandbox.host.folder.write_kubeconfig(&kubeconfig)?;
        Ok(sandbox)
    }

    /// The hub, then the members.
    pub fn clusters(&self) -> impl Iterator<Item = &ControlPlane> {
        std::iter::once(&self.hub).chain(&self.members)
    }

    /// The cluster called `hub`, `member-1`, `member-2` and so on.
    pub fn cluster(&self, name: &str) -> Option<&ControlPlane> {
        self.clusters().find(|cluster| cluster.name() == name)
    }

    /// A kubeconfig with a context for each cluster. The hub's is the current one.
    pub fn kubeconfig(&self) -> PathBuf {
        self.host.folder.kubeconfig()
    }

    /// The folder with a log for each process.
    pub fn logs(&self) -> PathBuf {
        self.host.folder.logs()
    }

    /// A private folder that is removed with the sandbox.
    pub fn scratch(&self) -> &Path {
        self.host.folder.scratch()
    }

    /// The programs that the sandbox runs.
    pub fn tools(&self) -> &Tools {
        &self.host.tools
    }

    /// A `kubectl` that knows only this sandbox, and leaves the user's `~/.kube` alone.
    pub fn kubectl(&self) -> Command {
        let mut command = self.client_command(&self.host.tools.kubectl);
        command.env("KUBECACHEDIR", self.scratch().join("kubectl-cache")).env("KUBERC", "off");
        command
    }

    /// Runs `<baton> controller <flags>` against the hub under the shipped roles, with its output in the log called `name`.
    pub fn spawn_controller(&self, baton: &Path, name: &str, flags: &[&str]) -> Result<Process> {
        let mut command = self.client_command(baton);
        command
            .arg("controller")
            .args(flags)
            .env("KUBECONFIG", self.scratch().join(CONTROLLER_KUBECONFIG))
            .env_remove("BATON_DATABASE_URL");
        if !flags.contains(&"--helm") {
            command.arg("--helm").arg(&self.host.tools.helm);
        }
        if !flags.contains(&"--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        self.host.spawn(name, &mut command)
    }

    /// Runs a further program until the result or the sandbox is dropped, with its output in the log called `name`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        self.host.spawn(name, command)
    }

    /// Runs this program as the controller, and waits until it has reached every member.
    pub async fn start_own_controller(&self) -> Result<Process> {
        let baton = std::env::current_exe().context("finding the baton program")?;
        let controller = self.spawn_controller(&baton, "controller", &[])?;
        controller.wait_until_ready(async || hub::reaches_every_member(&self.hub).await).await?;
        Ok(controller)
    }

    /// Resolves, with the reason, once etcd is gone and the fleet is of no more use.
    pub async fn failure(&self) -> anyhow::Error {
        self.etcd.failure().await
    }

    fn client_command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig());
        // A proxy could not reach this machine's loopback.
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }
}

/// Runs `work` until it ends, or gives `None` on Ctrl-C, SIGTERM or SIGHUP, having dropped it.
pub async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        _ = hangup.recv() => Ok(None),
        result = work => result.map(Some),
    }
}
