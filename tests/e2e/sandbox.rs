//! `baton sandbox` and `baton demo`, run as a user runs them.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use baton::sandbox::{HUB, Sandbox, Tools};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::tempdir;

use crate::harness::*;

/// A `PATH` on which a sandbox finds all its programs.
pub fn path_of_tools() -> OsString {
    let tools = tools();
    let programs = [&tools.kubectl, &tools.helm, &tools.etcd, &tools.api_server, &tools.controller_manager];
    let folders = programs.map(|program| program.parent().unwrap()).into_iter().chain([Path::new("/bin")]);
    std::env::join_paths(folders).unwrap()
}

/// `baton`, with its home, cache and temporary folder all in `home`.
fn baton_at(home: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(baton());
    command.args(args).env_clear().env("HOME", home).env("TMPDIR", home);
    command.env("PATH", path_of_tools());
    command
}

/// A running `baton sandbox`, killed when dropped.
pub struct Running(pub Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut running = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(running.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("export KUBECONFIG=")), "the sandbox did not start");
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The id and parent id of every live process.
fn processes() -> Vec<(u32, u32)> {
    let output =
        Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="]).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| !row[2].starts_with('Z'))
        .map(|row| (row[0].parse().unwrap(), row[1].parse().unwrap()))
        .collect()
}

fn assert_leaves_nothing_after(signal: Signal) {
    let home = tempdir().unwrap();
    let mut sandbox = Running::start(&mut baton_at(home.path(), &["sandbox", "--members", "0"]));
    let mut children = processes();
    children.retain(|&(_, parent)| parent == sandbox.0.id());
    assert!(children.len() >= 4, "etcd, an API server, a controller manager and the controller");

    kill_process(Pid::from_child(&sandbox.0), signal).unwrap();
    assert_eq!(sandbox.0.wait().unwrap().success(), signal == Signal::INT);
    wait_until("its processes are gone", || {
        processes().iter().all(|(id, _)| children.iter().all(|(child, _)| child != id))
    });
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0, "it left files, or touched ~/.kube");
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    assert_leaves_nothing_after(Signal::INT);
}

#[test]
fn a_kill_leaves_no_process_and_no_file() {
    assert_leaves_nothing_after(Signal::KILL);
}

#[test]
fn with_no_programs_and_no_installer_it_says_what_to_install() {
    let home = tempdir().unwrap();
    let output = baton_at(home.path(), &["sandbox"]).env("PATH", home.path()).output().unwrap();
    assert!(!output.status.success());
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["etcd", "kube-apiserver", "micromamba"]);
}

#[test]
fn missing_programs_are_installed_once_into_the_cache() {
    let home = tempdir().unwrap();
    let Tools { etcd, api_server, controller_manager, kubectl, helm } = tools();
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> \"$HOME/calls\"\n\
         while [ \"$1\" != --prefix ]; do shift; done\n\
         /bin/mkdir -p \"$2/bin\"\n\
         /bin/ln -s {etcd:?} {api_server:?} {controller_manager:?} {kubectl:?} {helm:?} \"$2/bin\"\n"
    );
    let installer = home.path().join("micromamba");
    fs::write(&installer, script).unwrap();
    fs::set_permissions(&installer, Permissions::from_mode(0o700)).unwrap();

    for _ in 0..2 {
        let args = ["sandbox", "--members", "0", "--no-controller"];
        Running::start(baton_at(home.path(), &args).env("PATH", home.path()));
    }
    let calls = fs::read_to_string(home.path().join("calls")).unwrap();
    assert_eq!(calls.lines().count(), 1);
    assert_mentions(&calls, &["conda-forge", "/.cache/baton/", "kubernetes-server=1.", "etcd=3."]);
}

#[test]
fn it_will_not_overwrite_a_kubeconfig_that_it_did_not_write() {
    let home = tempdir().unwrap();
    let kubeconfig = home.path().join("kubeconfig");
    fs::write(&kubeconfig, "mine").unwrap();
    let output = baton_at(home.path(), &["sandbox", "--dir"]).arg(home.path()).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["another --dir"]);
    assert_eq!(fs::read_to_string(kubeconfig).unwrap(), "mine");
}

#[test]
fn the_demo_tells_the_whole_story() {
    let home = tempdir().unwrap();
    let output = baton_at(home.path(), &["demo"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let story = [
        "$ kubectl apply -f examples/shop-v1.yaml",
        "Incumbent shop-v2 is unhealthy in member-1",
        "█",
        "Forced",
        "Deployment cart kept",
        "Deployment web in place, with no restart",
        "- freeShippingFrom: 50 + freeShippingFrom: 30",
        "Done",
    ];
    let text = Vec::from_iter(String::from_utf8_lossy(&output.stdout).split_whitespace()).join(" ");
    assert_mentions(&text, &story);
    let (_, pods) = text.split_once("CONFIG-RELEASE").unwrap();
    assert_eq!(
        ["shop-v3-web-", "shop-v4", "shop-v1-cart-"].map(|it| pods.matches(it).count()),
        [4, 4, 1],
        "{pods}"
    );
}

/// On the hub, where Baton runs nothing, and a further node disturbs no other test.
fn create_on_the_hub(app: &App, object: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, object.to_string()).unwrap();
    kubectl(&["-n", &app.namespace, "create", "-f", file.path().to_str().unwrap()]);
}

/// One field of each Ready pod, in order.
fn of_ready_pods(cluster: &Cluster, field: &str) -> Vec<String> {
    let mut pods = cluster.list(Kind::Pod);
    pods.retain(|pod| pod["status"]["containerStatuses"][0]["ready"] == true);
    let mut values =
        Vec::from_iter(pods.iter().map(|it| it.pointer(field).unwrap().as_str().unwrap().to_owned()));
    values.sort();
    values
}

#[test]
fn a_daemon_set_has_a_pod_on_each_node_and_on_a_new_one() {
    let app = App::new();
    let mut set = deployment("agent", "agent:v1", 0);
    set["kind"] = "DaemonSet".into();
    set["spec"].as_object_mut().unwrap().remove("replicas");
    create_on_the_hub(&app, &set);
    let nodes = || of_ready_pods(&app.hub(), "/spec/nodeName").join(" ");
    wait_until("each node has a pod", || nodes() == "sandbox sandbox-2 sandbox-3 sandbox-4");

    create_on_the_hub(&app, &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "extra"}}));
    wait_until("the new node has one", || nodes() == "extra sandbox sandbox-2 sandbox-3 sandbox-4");
    kubectl(&["delete", "node", "extra"]);
}

#[test]
fn a_stateful_sets_budget_allows_one_eviction_after_another() {
    let app = App::new();
    let hub = app.hub();
    let mut set = deployment("db", "db:v1", 2);
    set["kind"] = "StatefulSet".into();
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
    create_on_the_hub(&app, &set);
    let budget = json!({"maxUnavailable": 1, "selector": set["spec"]["selector"]});
    hub.create(Kind::PodDisruptionBudget, json!({"metadata": {"name": "db"}, "spec": budget}));

    for pod in ["db-1", "db-0", "db-1", "db-0"] {
        wait_until("both pods are Ready", || of_ready_pods(&hub, "/metadata/name") == ["db-0", "db-1"]);
        let uid = hub.get(Kind::Pod, pod)["metadata"]["uid"].take();
        wait_until("the budget lets it go", || hub.evict(pod));
        wait_until("it is replaced", || {
            hub.find(Kind::Pod, pod).is_some_and(|it| it["metadata"]["uid"] != uid)
        });
    }
    assert_eq!(hub.names(Kind::PersistentVolumeClaim), ["data-db-0", "data-db-1"]);
}

#[test]
fn a_running_pod_is_broken_for_as_long_as_its_config_is_bad() {
    let app = App::new();
    let (hub, typo) = (app.hub(), format!("typo-{}", app.namespace));
    block_on(member(HUB).break_pods(&format!("config={typo}"), Fault::NeverReady)).unwrap();
    let item =
        json!({"path": "rules", "fieldRef": {"fieldPath": "metadata.annotations['config.baton.dev/a']"}});
    let mut web = deployment("web", "web:v1", 1);
    let pod = &mut web["spec"]["template"]["spec"];
    pod["volumes"] =
        json!([{"name": "config", "projected": {"sources": [{"downwardAPI": {"items": [item]}}]}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
    hub.create(Kind::Deployment, web);
    let ready = || of_ready_pods(&hub, "/metadata/name");
    let pod = eventually("the pod is Ready", || ready().pop());

    for (rules, is_ready) in [(format!("allow: {typo}"), false), ("allow: all".into(), true)] {
        hub.patch(Kind::Pod, &pod, json!({"metadata": {"annotations": {"config.baton.dev/a": rules}}}));
        wait_until(&format!("the pod follows {rules:?}"), || ready().contains(&pod) == is_ready);
    }
}

#[test]
fn its_api_servers_dial_no_service_for_a_webhook_or_an_api_service() {
    const ADDRESS: &str = "10.96.0.80";
    netns::run_isolated(|| {
        let listener = TcpListener::bind((ADDRESS, 443)).unwrap();
        let (accepted, callers) = mpsc::channel();
        thread::spawn(move || {
            listener.incoming().try_for_each(|it| accepted.send(it.unwrap().peer_addr().ok()))
        });

        let sandbox = block_on(Sandbox::start(0, None)).unwrap();
        let kubectl = |args: &[&str], input: Value| {
            let mut command = sandbox.kubectl();
            command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = command.spawn().unwrap();
            let _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes());
            let output = child.wait_with_output().unwrap();
            (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
        };
        let (is_created, why) = kubectl(&["create", "-f", "-"], callers_of_a_service(ADDRESS));
        assert!(is_created, "{why}");

        let refusal = eventually("the webhook is called", || {
            let (is_created, why) = kubectl(&["create", "--dry-run=server", "-f", "-"], config_map("a", "b"));
            (!is_created).then_some(why)
        });
        let condition = eventually("the APIService is called", || {
            let args = ["get", "apiservice", "v1.example.com", "-o", "jsonpath={.status.conditions}"];
            Some(kubectl(&args, Value::Null).1).filter(|it| it.contains("FailedDiscoveryCheck"))
        });

        // Connections are accepted in order, so any of the API server's would come before this one.
        let own = TcpStream::connect((ADDRESS, 443)).unwrap();
        assert_eq!(callers.recv().unwrap(), own.local_addr().ok(), "the API server dialled the Service");
        assert_mentions(&refusal, &["failed calling webhook", "sandbox-blocks-cluster-egress"]);
        assert_mentions(&condition, &["sandbox-blocks-cluster-egress"]);
    });
}

/// A Service at that address, with a webhook and an APIService that name it. Only for a private network.
fn callers_of_a_service(address: &str) -> Value {
    let service = json!({"namespace": "default", "name": "callee"});
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Service", "metadata": service,
            "spec": {"clusterIP": address, "ports": [{"port": 443}]}},
        // An APIService is called only if its Service has an endpoint.
        {"apiVersion": "v1", "kind": "Endpoints", "metadata": service,
            "subsets": [{"addresses": [{"ip": "10.244.0.80"}], "ports": [{"port": 443}]}]},
        {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": "callee", "labels": {"kubernetes.io/service-name": "callee"}},
            "endpoints": [{"addresses": ["10.244.0.80"], "conditions": {"ready": true}}], "ports": [{"port": 443}]},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "callee"},
            "webhooks": [{"name": "callee.example.com", "clientConfig": {"service": service},
                "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}]}]},
        {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.example.com"},
            "spec": {"group": "example.com", "version": "v1", "service": service, "insecureSkipTLSVerify": true,
                "groupPriorityMinimum": 1000, "versionPriority": 1}},
    ]})
}
