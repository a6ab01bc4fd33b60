//! Real requests: Traefik, kube-proxy and Prometheus in front of one member's pods, which answer HTTP.
//! All of it runs in a network namespace that the tests make, and that leads nowhere else.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::{env, fs, thread};

use baton::sandbox::{Process, find_or_install, free_port};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::fleet::RUNTIME;
use super::frontend::Frontend;
use super::{App, Draft, EARLY, Kind, block_on, fleet, gateway, hub, kubectl, member, sandbox, wait_until};

const INSIDE: &str = "BATON_E2E_PRIVATE_NETWORK";
/// With no other interface, every pod's address is this machine's, and no packet can leave.
const SET_UP: &str = "ip link set lo up && ip address add 10.244.0.1/32 dev lo \
    && ip route add local 10.244.0.0/16 dev lo && ip route add 10.96.0.0/16 dev lo src 10.244.0.1 && exec \"$@\"";

pub static NETWORK: LazyLock<Network> = LazyLock::new(Network::start);

pub fn programs() -> [PathBuf; 3] {
    let packages = ["traefik=3.7.1", "prometheus=2.34", "kubernetes-server=1.34.3"];
    block_on(find_or_install(["traefik", "prometheus", "kube-proxy"], &packages)).unwrap()
}

/// Runs the ignored tests that match, in a network namespace and on a fleet of their own.
pub fn run_inside(filter: &str) {
    // Nothing can be installed in there.
    programs();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", SET_UP, "sh"]).arg(env::current_exe().unwrap());
    command
        .args(["--ignored", "--test-threads=5", "--show-output", filter])
        .env(INSIDE, "1")
        .env("PATH", super::search_path());
    if let Some(dir) = env::var_os("BATON_E2E_DIR") {
        command.env("BATON_E2E_DIR", PathBuf::from(dir).join("network"));
    }
    let output = command.output().expect("unshare, from util-linux, is on PATH");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{text}");
    assert!(output.status.success() && !text.contains(" 0 passed"));
}

struct Server {
    release: String,
    is_stopping: bool,
    /// Its release's name ends in `bad`.
    fails: bool,
    answered: u64,
}

type Servers = Arc<Mutex<HashMap<IpAddr, Server>>>;

pub struct Network {
    traefik: SocketAddr,
    _processes: [Process; 3],
}

impl Network {
    fn start() -> Self {
        assert!(env::var_os(INSIDE).is_some(), "this test is run by the one that makes its network");
        let servers = Servers::default();
        RUNTIME.spawn(follow_pods(servers.clone()));
        let listener = TcpListener::bind("0.0.0.0:8080").unwrap();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let servers = servers.clone();
                thread::spawn(move || serve(stream, &servers));
            }
        });

        let [traefik, prometheus, kube_proxy] = programs();
        let kubeconfig = sandbox().scratch().join(EARLY).join("kubeconfig");
        let spawn = |name, program: PathBuf, args: &[&str]| {
            sandbox()
                .spawn(
                    name,
                    Command::new(program)
                        .args(args)
                        .env_clear()
                        .env("PATH", env::var("PATH").unwrap())
                        .env("KUBECONFIG", &kubeconfig),
                )
                .unwrap()
        };
        let [port, prometheus_port] = [(); 2].map(|()| free_port().unwrap());
        add_gateway(port);
        // kube-proxy waits for its node to have an address.
        let address = r#"{"status":{"addresses":[{"type":"InternalIP","address":"10.244.0.1"}]}}"#;
        kubectl(&["--context", EARLY, "patch", "node", "sandbox", "--subresource=status", "-p", address]);
        let relabel = json!([
            {"source_labels": ["__meta_kubernetes_pod_label_baton_dev_release"], "target_label": "release"},
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            {"source_labels": ["__meta_kubernetes_pod_ip"], "target_label": "__address__", "replacement": "$1:8080"},
        ]);
        // It does not start unless the shipped alerts are valid.
        let job = json!({"job_name": "pods", "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": kubeconfig}], "relabel_configs": relabel});
        fs::write(
            sandbox().scratch().join("prometheus.yml"),
            json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job], "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yaml")]}).to_string(),
        )
        .unwrap();
        hub().patch(
            Kind::Cluster,
            EARLY,
            json!({"spec": {"prometheus": {"address": format!("http://127.0.0.1:{prometheus_port}")}}}),
        );
        let processes = [
            spawn(
                "traefik",
                traefik,
                &[
                    "--global.checkNewVersion=false",
                    "--global.sendAnonymousUsage=false",
                    "--providers.kubernetesgateway=true",
                    "--providers.providersThrottleDuration=100ms",
                    &format!("--entryPoints.web.address=127.0.0.1:{port}"),
                ],
            ),
            spawn("prometheus", prometheus, &[&format!("--web.listen-address=127.0.0.1:{prometheus_port}")]),
            spawn(
                "kube-proxy",
                kube_proxy,
                &[
                    "--proxy-mode=nftables",
                    "--hostname-override=sandbox",
                    "--conntrack-max-per-core=0",
                    "--conntrack-tcp-timeout-established=0",
                    "--conntrack-tcp-timeout-close-wait=0",
                    "--oom-score-adj=0",
                    &format!("--kubeconfig={}", kubeconfig.display()),
                ],
            ),
        ];
        Self { traefik: SocketAddr::from(([127, 0, 0, 1], port)), _processes: processes }
    }

    /// A Release for the one member whose pods answer.
    pub fn release(&self, app: &App, name: &str) -> Draft {
        app.release(name).placement(json!({"regions": [{"name": "eu"}]})).strategy("drain", "3s")
    }

    pub fn gateway(&self, app: &App) -> Frontend {
        Frontend::open(self.traefik, format!("{}.test", app.namespace))
    }

    pub fn cluster_ip(&self, app: &App, service: &str) -> Frontend {
        let address = app.member(EARLY).get(Kind::Service, service)["spec"]["clusterIP"]
            .as_str()
            .unwrap()
            .parse::<IpAddr>()
            .unwrap();
        Frontend::open((address, 80).into(), service.into())
    }
}

fn add_gateway(port: u16) {
    gateway::install_kinds(EARLY);
    let class = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": {"name": "traefik"},
        "spec": {"controllerName": "traefik.io/gateway-controller"}});
    let file = sandbox().scratch().join("class.json");
    fs::write(&file, class.to_string()).unwrap();
    kubectl(&["--context", EARLY, "apply", "-f", file.to_str().unwrap()]);
    let listener = json!({"name": "web", "protocol": "HTTP", "port": port, "allowedRoutes": {"namespaces": {"from": "All"}}});
    let gateway = json!({"metadata": {"name": "edge"}, "spec": {"gatewayClassName": "traefik", "listeners": [listener]}});
    fleet::cluster(EARLY).within("default").create(Kind::Gateway, gateway);
}

async fn follow_pods(servers: Servers) {
    let mut events =
        watcher::watcher(Api::<Pod>::all(member(EARLY).client()), watcher::Config::default()).boxed();
    while let Some(event) = events.next().await {
        let (pod, is_gone) = match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => (pod, false),
            Ok(Event::Delete(pod)) => (pod, true),
            _ => continue,
        };
        let Some(address) = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok())
        else {
            continue;
        };
        let release = pod.labels().get("baton.dev/release").cloned().unwrap_or_default();
        let mut servers = servers.lock();
        let server = servers.entry(address).or_insert(Server {
            fails: release.ends_with("bad"),
            release,
            is_stopping: false,
            answered: 0,
        });
        server.is_stopping = is_gone || pod.metadata.deletion_timestamp.is_some();
    }
}

/// Answers as the pod that was dialled, with its release's name.
fn serve(mut stream: TcpStream, servers: &Servers) {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let address = stream.local_addr().unwrap().ip();
    // Others may have heard of a new pod first.
    wait_until("the pod is known", || servers.lock().contains_key(&address));
    let (code, body) = {
        let mut servers = servers.lock();
        let server = servers.get_mut(&address).unwrap();
        let (all, failed) = (server.answered, if server.fails { server.answered } else { 0 });
        if server.is_stopping {
            return;
        } else if head.first().is_some_and(|line| line.contains("/metrics")) {
            (200, format!("requests_total {all}\nerrors_total {failed}\n"))
        } else {
            server.answered += 1;
            (if server.fails { 500 } else { 200 }, server.release.clone())
        }
    };
    let _ = stream.write_all(
        format!("HTTP/1.1 {code} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .as_bytes(),
    );
}
