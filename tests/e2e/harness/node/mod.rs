//! A cluster of one real node: containerd, the kubelet, the scheduler and kube-proxy, with Baton
//! installed from `deploy/`. All of it runs in namespaces that the test makes, and that lead nowhere else.

mod image;
mod isolation;
mod requests;

use std::net::Ipv4Addr;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use baton::sandbox::{HUB, Process, Sandbox, Tools, find_or_install};
pub use requests::{get, pod_address, service_address};
use serde_json::{Value, json};

use super::{Cluster, Draft, Kind, Release, SYSTEM, block_on, http_get, search_path, wait_until};

/// An image with `busybox` and nothing else.
pub const BUSYBOX: &str = "busybox:local";
/// The folder behind the controller's volume.
pub const HISTORY: &str = "/var/lib/baton-history";

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 243, 0, 1);
const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/harness/node");
const BATON: &str = env!("CARGO_BIN_EXE_baton");

/// Runs `test` on a node of its own. Fails if the controller's pod restarts, or anything is left behind.
pub fn on_a_real_node(test: impl FnOnce(&Node)) {
    if isolation::is_inside() {
        let mut node = Node::start();
        node.join();
        node.install_baton();
        let controller = node.controller();
        test(&node);
        let now = node.controller();
        assert_eq!(now["metadata"]["uid"], controller["metadata"]["uid"], "the controller was replaced");
        assert_eq!(now["status"]["containerStatuses"][0]["restartCount"], 0, "the controller restarted");
    } else {
        // Nothing can be installed in there.
        for name in ["containerd", "ctr", "runc", "busybox", "nft", "ip"] {
            system_program(name);
        }
        assert!(
            Path::new("/usr/lib/cni/ptp").exists(),
            "containernetworking-plugins is missing: run make test-node"
        );
        block_on(Tools::find_or_install()).unwrap();
        kubernetes_programs();
        isolation::run_this_test_inside();
    }
}

pub struct Node {
    processes: Vec<Process>,
    sandbox: Sandbox,
}

impl Node {
    fn start() -> Self {
        let test = thread::current().name().unwrap().replace("::", "/");
        let dir = env::var_os("BATON_E2E_DIR").map(|dir| PathBuf::from(dir).join(test));
        let sandbox = block_on(Sandbox::start_for_real_node(ADDRESS, dir.as_deref())).unwrap();
        Self { processes: Vec::new(), sandbox }
    }

    fn spawn(&mut self, program: &Path, flags: &[&str]) -> &Process {
        let mut command = Command::new(program);
        command.args(flags).env_clear().env("PATH", search_path());
        let name = program.file_name().unwrap().to_str().unwrap();
        self.processes.push(self.sandbox.spawn(name, &mut command).unwrap());
        self.processes.last().unwrap()
    }

    fn join(&mut self) {
        fs::create_dir("/run/cni-config").unwrap();
        fs::write("/run/cni-config/pods.conflist", include_str!("pods.conflist")).unwrap();
        let containerd =
            self.spawn(&system_program("containerd"), &[&format!("--config={FILES}/containerd.toml")]);
        block_on(containerd.wait_until_ready(async || Path::new("/run/containerd/containerd.sock").exists()))
            .unwrap();
        self.import_busybox(BUSYBOX);

        let [kubelet, scheduler, proxy] = kubernetes_programs();
        let kubeconfig = &format!("--kubeconfig={}", self.sandbox.kubeconfig().display());
        let name = "--hostname-override=real";
        self.spawn(
            &kubelet,
            &[kubeconfig, name, &format!("--node-ip={ADDRESS}"), &format!("--config={FILES}/kubelet.yaml")],
        );
        self.spawn(&scheduler, &[kubeconfig, "--secure-port=0", "--leader-elect=false"]);
        self.spawn(
            &proxy,
            &[
                kubeconfig,
                name,
                "--proxy-mode=nftables",
                "--oom-score-adj=0",
                "--conntrack-max-per-core=0",
                "--conntrack-tcp-timeout-established=0",
                "--conntrack-tcp-timeout-close-wait=0",
            ],
        );
        wait_until("kube-proxy leads to the API server", || {
            for process in &self.processes {
                assert!(
                    process.exit_status().is_none(),
                    "a program of the node ended:\n{}",
                    process.log_tail()
                );
            }
            output_of(Command::new("nft").args(["list", "ruleset"])).contains("default/kubernetes/tcp/https")
        });
    }

    /// As docs/guides/install-baton.md says. Only the image and a volume for the claim are supplied.
    fn install_baton(&self) {
        self.add_volume("history", HISTORY);
        // The kubelet does not apply `fsGroup` to a hostPath, as it does to a provisioned volume.
        chown(HISTORY, Some(65532), None).unwrap();
        image::import(
            "baton:0.1.0",
            &[Path::new(BATON), &self.sandbox.tools().helm],
            image::config_in_dockerfile(),
        );

        self.kubectl(&[
            "apply",
            "-k",
            concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/overlays/single-cluster"),
        ]);
        self.kubectl(&["-n", SYSTEM, "rollout", "status", "deployment/baton", "--timeout=90s"]);
        self.apply(json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "local"}, "spec": {}}));
        wait_until("the controller reaches its own cluster", || {
            self.within(SYSTEM).get(Kind::Cluster, "local")["status"]["reachable"] == true
        });
    }

    fn controller(&self) -> Value {
        self.within(SYSTEM).list(Kind::Pod).pop().expect("the controller has a pod")
    }

    fn within(&self, namespace: &str) -> Cluster {
        Cluster { client: self.sandbox.cluster(HUB).unwrap().client(), namespace: namespace.into() }
    }

    fn apply(&self, object: Value) {
        let file = self.sandbox.scratch().join("object.json");
        fs::write(&file, object.to_string()).unwrap();
        self.kubectl(&["apply", "-f", file.to_str().unwrap()]);
    }

    #[track_caller]
    fn kubectl(&self, args: &[&str]) -> String {
        output_of(self.sandbox.kubectl().args(args))
    }

    /// Runs a command of `baton` as the cluster's administrator.
    #[track_caller]
    pub fn baton(&self, args: &[&str]) -> String {
        output_of(Command::new(BATON).args(args).env_clear().env("KUBECONFIG", self.sandbox.kubeconfig()))
    }

    /// With no arguments the image idles, as each pod's sandbox must.
    pub fn import_busybox(&self, image: &str) {
        let config = json!({"Entrypoint": ["busybox"], "Cmd": ["sleep", "1d"]});
        image::import(image, &[&system_program("busybox")], config);
    }

    /// An image that runs a program of this machine.
    pub fn import_program(&self, image: &str, program: &Path) {
        let name = program.file_name().unwrap().to_str().unwrap();
        // `ldd` names no loader for a program that needs no library, so `true` brings that along.
        image::import(image, &[program, &system_program("true")], json!({"Entrypoint": [name]}));
    }

    /// Makes a folder, and a PersistentVolume of it that any claim of 1Gi may take.
    pub fn add_volume(&self, name: &str, folder: &str) {
        fs::create_dir(folder).unwrap();
        self.apply(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": folder}}}));
    }

    /// Deletes the pods with that label, and waits until they are gone.
    pub fn delete_pods(&self, namespace: &str, label: &str) {
        self.kubectl(&["-n", namespace, "delete", "pods", "--selector", label, "--timeout=1m"]);
    }

    /// Serves version 1.0.0 of a chart called `shop` where pods can reach it, and gives the repository's URL.
    pub fn serve_chart(&self, templates: &[Value]) -> (String, Process) {
        let folder = self.sandbox.scratch().join("charts");
        fs::create_dir_all(folder.join("shop/templates")).unwrap();
        fs::write(folder.join("shop/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
        for (index, template) in templates.iter().enumerate() {
            fs::write(folder.join(format!("shop/templates/{index}.yaml")), template.to_string()).unwrap();
        }
        for args in [&["package", "shop"][..], &["repo", "index", "."]] {
            let mut helm = Command::new(&self.sandbox.tools().helm);
            output_of(helm.args(args).current_dir(&folder).env_clear().env("HOME", &folder));
        }
        let address = format!("{ADDRESS}:8879");
        let mut server = Command::new(system_program("busybox"));
        let server =
            self.sandbox.spawn("charts", server.args(["httpd", "-f", "-p", &address, "-h"]).arg(folder));
        wait_until("the chart is served", || http_get(&address, "/index.yaml", &[]).0 == 200);
        (format!("http://{address}"), server.unwrap())
    }

    pub fn create_namespace(&self, name: &str) -> Cluster {
        self.within(name).create(Kind::Namespace, json!({"metadata": {"name": name}}));
        self.within(name)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if thread::panicking() {
            let mut state = self.sandbox.kubectl();
            let _ =
                state.args(["get", "nodes,pods,events,releases", "--all-namespaces", "-o", "wide"]).status();
            let _ = Command::new("sh").args(["-c", "tail -n 30 /var/log/pods/baton-system_*/*/*"]).status();
            self.processes.iter().for_each(|process| eprintln!("A log ends:\n{}", process.log_tail()));
        }
    }
}

/// Like [`super::App::release`], for a namespace of the node.
pub fn release(namespace: &Cluster, name: &str) -> Draft {
    Draft::new(namespace.clone(), name)
}

/// Like [`super::App::stamped`].
#[track_caller]
pub fn stamped(namespace: &Cluster, name: &str) -> Release {
    wait_until(&format!("{name} exists"), || namespace.find(Kind::Release, name).is_some());
    Release { hub: namespace.clone(), name: name.into() }
}

fn kubernetes_programs() -> [PathBuf; 3] {
    let packages = ["kubernetes-node=1.34.3", "kubernetes-server=1.34.3"];
    block_on(find_or_install(["kubelet", "kube-scheduler", "kube-proxy"], &packages)).unwrap()
}

fn system_program(name: &str) -> PathBuf {
    let found = env::split_paths(&search_path()).map(|folder| folder.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH: make test-node installs it"))
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
