//! The one sandbox that all tests share, and the lock for those that disturb it.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, io};

use baton::sandbox::{ControlPlane, HUB, Process, Sandbox, Tools};
use k8s_openapi::ByteString;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{App, BOTH, Cluster, Kind, SYSTEM, name_of, wait_until};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
/// Never dropped: the sandbox's watchdog ends its processes when this one exits.
static FLEET: LazyLock<Fleet> = LazyLock::new(Fleet::start);
static TURN: RwLock<()> = RwLock::new(());

struct Fleet {
    sandbox: Sandbox,
    baton: PathBuf,
    /// As each member joined, so with Baton's own account.
    kubeconfigs: [String; 2],
    controller: Mutex<Option<Process>>,
}

impl Fleet {
    fn start() -> Self {
        // A copy, so that a build during the run does not change the program under test.
        let mut built = File::open(env!("CARGO_BIN_EXE_baton")).unwrap();
        let dir = env::var_os("BATON_E2E_DIR").map(PathBuf::from);
        let sandbox = block_on(Sandbox::start(BOTH.len(), dir.as_deref())).unwrap();
        let baton = sandbox.scratch().join("baton");
        let mut copy = File::options().create_new(true).write(true).mode(0o700).open(&baton).unwrap();
        io::copy(&mut built, &mut copy).unwrap();
        drop(copy);

        let controller = sandbox.spawn_controller(&baton, "controller", &[]).unwrap();
        let hub = Cluster { client: sandbox.cluster(HUB).unwrap().client(), namespace: SYSTEM.into() };
        let kubeconfigs = BOTH.map(|name| {
            let bytes: ByteString =
                serde_json::from_value(hub.get(Kind::Secret, name)["data"]["kubeconfig"].take()).unwrap();
            String::from_utf8(bytes.0).unwrap()
        });
        Self { sandbox, baton, kubeconfigs, controller: Mutex::new(Some(controller)) }
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// The program under test.
pub fn baton() -> &'static Path {
    &FLEET.baton
}

/// Serves on a free port of loopback.
pub fn serve(router: axum::Router) -> (std::net::SocketAddr, tokio::task::JoinHandle<std::io::Result<()>>) {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    (listener.local_addr().unwrap(), RUNTIME.spawn(axum::serve(listener, router).into_future()))
}

/// `PATH`, with the folders that have the tools for networks.
pub fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap())
}

pub fn joined_kubeconfig(member: &str) -> &'static str {
    &FLEET.kubeconfigs[BOTH.iter().position(|it| *it == member).unwrap()]
}

pub fn sandbox() -> &'static Sandbox {
    &FLEET.sandbox
}

pub fn tools() -> &'static Tools {
    FLEET.sandbox.tools()
}

pub fn member(name: &str) -> &'static ControlPlane {
    FLEET.sandbox.cluster(name).expect("a cluster of the sandbox")
}

pub(super) fn cluster(name: &str) -> Cluster {
    Cluster { client: member(name).client(), namespace: SYSTEM.to_owned() }
}

/// The hub, in Baton's own namespace.
pub fn hub() -> Cluster {
    cluster(HUB)
}

/// Gives what `kubectl` printed, or its error message.
pub fn try_kubectl(args: &[&str]) -> Result<String, String> {
    let output = FLEET.sandbox.kubectl().args(args).output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[track_caller]
pub fn kubectl(args: &[&str]) -> String {
    try_kubectl(args).unwrap()
}

pub fn controller_log() -> String {
    fs::read_to_string(FLEET.sandbox.logs().join("controller.log")).unwrap_or_default()
}

/// Waits until no test has the fleet to itself, and keeps it so.
pub(super) fn share() -> RwLockReadGuard<'static, ()> {
    let turn = TURN.read();
    wait_for_members();
    turn
}

/// The fleet, for one test alone. Dropping it puts the members and the controller back.
pub struct Exclusive {
    clusters: Vec<Value>,
    _turn: RwLockWriteGuard<'static, ()>,
}

impl Exclusive {
    pub fn take() -> Self {
        let turn = TURN.write();
        wait_for_members();
        Self { clusters: hub().list(Kind::Cluster), _turn: turn }
    }

    /// Like [`App::new`], which would wait for ever for this lock.
    pub fn app(&self) -> App {
        App::create(None)
    }

    /// Kills the controller, and frees its Lease so that the next need not wait.
    pub fn stop_controller(&self) {
        drop(FLEET.controller.lock().take());
        hub().delete(Kind::Lease, "baton");
    }

    /// Replaces the controller.
    pub fn start_controller(&self, flags: &[&str]) {
        self.stop_controller();
        *FLEET.controller.lock() = Some(self.spawn_controller(flags));
    }

    /// Starts a further controller, which runs until it is dropped.
    pub fn spawn_controller(&self, flags: &[&str]) -> Process {
        FLEET.sandbox.spawn_controller(baton(), "controller", flags).unwrap()
    }

    /// Replaces the controller with one that has found nothing to write, and aborts if it ever does.
    #[track_caller]
    pub fn start_idle_controller(&self) -> Process {
        // A Cluster's status lists the ledgers in its member, so each that goes causes a write.
        wait_until("the ledgers of earlier tests are gone", || !BOTH.into_iter().any(has_a_ledger_to_lose));
        // Each one that aborts has made one of the writes that were still due.
        super::eventually("a controller has nothing to write", || {
            self.stop_controller();
            let controller = self.spawn_controller(&["--exit-after-writes", "1"]);
            super::wait::held(|| controller.exit_status().is_none()).then_some(controller)
        })
    }

    /// Gives the controller a member's rights on the hub, as `deploy/` can.
    pub fn allow_hub_as_member(&self) {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/components/hub-as-member");
        kubectl(&["apply", "--server-side", "-k", folder]);
        let can_deploy =
            ["auth", "can-i", "create", "deployments", "--as=system:serviceaccount:baton-system:baton"];
        wait_until("the role is aggregated", || try_kubectl(&can_deploy).is_ok());
    }

    pub fn set_kubeconfig(&self, member: &str, kubeconfig: &str) {
        hub().patch(Kind::Secret, member, json!({"stringData": {"kubeconfig": kubeconfig}}));
    }

    /// Waits for a member's reachability to be reported, and gives its status.
    #[track_caller]
    pub fn wait_reachable(&self, member: &str, reachable: bool) -> Value {
        super::eventually(&format!("{member} has reachable={reachable}"), || {
            let status = hub().get(Kind::Cluster, member)["status"].take();
            (status["reachable"] == reachable).then_some(status)
        })
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        self.stop_controller();
        hub().purge(Kind::Cluster).unwrap();
        hub().purge(Kind::RolloutBudget).unwrap();
        hub().purge(Kind::RolloutBlock).unwrap();
        hub().delete(Kind::ClusterRoleBinding, "baton-hub-as-member");
        for saved in &self.clusters {
            let name = name_of(saved);
            member(name).thaw().unwrap();
            if cluster(name).try_list(Kind::Namespace).is_err() {
                block_on(member(name).restart()).unwrap();
            }
            hub().delete(Kind::Secret, name);
            let data = json!({"kubeconfig": joined_kubeconfig(name)});
            hub().create(Kind::Secret, json!({"metadata": {"name": name}, "stringData": data}));
            let metadata = json!({"name": name, "labels": saved["metadata"]["labels"]});
            hub().create(Kind::Cluster, json!({"metadata": metadata, "spec": saved["spec"]}));
        }
        self.start_controller(&[]);
    }
}

fn has_a_ledger_to_lose(member: &str) -> bool {
    let namespaces = cluster(member).list(Kind::Namespace);
    let terminating = namespaces.iter().filter(|it| it["status"]["phase"] == "Terminating");
    terminating
        .flat_map(|it| cluster(member).within(name_of(it)).names(Kind::ConfigMap))
        .any(|name| name.starts_with("baton-ledger-"))
}

fn wait_for_members() {
    // Starting the sandbox has a deadline of its own.
    LazyLock::force(&FLEET);
    wait_until("the controller reaches every member", || {
        if let Some(controller) = &*FLEET.controller.lock() {
            assert!(controller.exit_status().is_none(), "the controller ended:\n{}", controller.log_tail());
        }
        hub().list(Kind::Cluster).iter().all(|cluster| cluster["status"]["reachable"] == true)
    });
}
