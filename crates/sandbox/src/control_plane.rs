//! One cluster: its API server, controller manager and stand-in kubelet.

use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use parking_lot::Mutex;
use rustix::process::Signal;

use crate::credentials::Access;
use crate::kubelet::Kubelet;
use crate::{AuditLog, Fault, Host, Process, audit, credentials, egress, etcd};

const PORT_ATTEMPTS: usize = 5;
const CONTROLLERS: &str = "deployment,replicaset,endpointslice,endpoint,garbagecollector,\
                           serviceaccount,namespace,job,disruption,resourcequota,horizontalpodautoscaling,\
                           serviceaccount-token,clusterrole-aggregation,statefulset,daemonset,\
                           pvc-protection,podgc,root-ca-cert-publisher";
/// What real pods need besides: an untainted node, and bound claims.
const REAL_NODE_CONTROLLERS: &str = "nodelifecycle,persistentvolume-binder";

/// A running cluster of the sandbox.
pub struct ControlPlane {
    access: Access,
    client: Client,
    kubelet: Option<Kubelet>,
    controller_manager: Mutex<Process>,
    api_server: Mutex<Process>,
    host: Arc<Host>,
}

impl ControlPlane {
    pub(super) async fn start(host: &Arc<Host>, name: String) -> Result<Self> {
        let mut attempt = 1;
        let (access, client, api_server) = loop {
            let dir = host.folder.scratch().join(&name);
            let address = SocketAddrV4::new(host.real_node.unwrap_or(Ipv4Addr::LOCALHOST), free_port()?);
            let access = Access::generate(name.clone(), address, &dir)?;
            let client = access.client().await?;
            match start_api_server(host, &access, &client).await {
                Ok(api_server) => break (access, client, api_server),
                Err(error) if lost_its_port(&error) && attempt < PORT_ATTEMPTS => attempt += 1,
                Err(error) => return Err(error.context(format!("starting {name}"))),
            }
        };
        let controller_manager = Mutex::new(start_controller_manager(host, &name, &client).await?);
        let kubelet = match host.real_node {
            Some(_) => None,
            None => Some(Kubelet::start(client.clone()).await.context("starting the kubelet")?),
        };
        let (api_server, host) = (Mutex::new(api_server), host.clone());
        Ok(Self { access, client, kubelet, controller_manager, api_server, host })
    }

    /// The cluster's name, which is also its kubeconfig context.
    pub fn name(&self) -> &str {
        &self.access.name
    }

    /// A client with every permission.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A kubeconfig for this cluster alone, with inline credentials.
    pub fn kubeconfig(&self) -> Result<String> {
        credentials::kubeconfig([&self.access])
    }

    /// A kubeconfig for this cluster as one of its service accounts.
    pub async fn kubeconfig_as(&self, namespace: &str, account: &str) -> Result<String> {
        let request = serde_json::json!({"spec": {"expirationSeconds": 365 * 24 * 3600}});
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let issued: serde_json::Value =
            accounts.create_subresource("token", account, &Default::default(), &request).await?;
        credentials::kubeconfig([&self
            .access
            .with_token(issued["status"]["token"].as_str().context("no token was issued")?)])
    }

    /// The requests of Baton's accounts, from now on.
    pub fn audit_log(&self) -> Result<AuditLog> {
        AuditLog::at_end(&self.host.folder.scratch().join(self.name()).join("audit.log"))
    }

    /// The Unix socket to which the API server sends HTTP CONNECT, in place of dialling a Service.
    /// A listener there can stand in for Services. Beside a real node the API server dials them, and this is `None`.
    pub fn egress_socket(&self) -> Option<PathBuf> {
        self.host.real_node.is_none().then(|| self.host.folder.scratch().join(egress::socket(self.name())))
    }

    pub(super) fn access(&self) -> &Access {
        &self.access
    }

    /// Breaks the present and future pods of an image, the one pod of that name, or, for `config=TEXT`,
    /// each pod while its Reload config has that text.
    pub async fn break_pods(&self, subject: &str, fault: Fault) -> Result<()> {
        self.stand_in()?.set_fault(subject, Some(fault)).await
    }

    /// Undoes [`Self::break_pods`].
    pub async fn mend_pods(&self, subject: &str) -> Result<()> {
        self.stand_in()?.set_fault(subject, None).await
    }

    fn stand_in(&self) -> Result<&Kubelet> {
        self.kubelet.as_ref().context("this cluster has no stand-in kubelet")
    }

    /// Kills the API server, so that connections to it are refused.
    pub fn kill(&self) {
        self.api_server.lock().kill();
    }

    /// Starts the API server again, on the same port and with the same contents.
    pub async fn restart(&self) -> Result<()> {
        self.kill();
        // A fresh controller manager works at once. The old one would be backing off for 30 s.
        self.controller_manager.lock().kill();
        let api_server = start_api_server(&self.host, &self.access, &self.client).await?;
        *self.api_server.lock() = api_server;
        let manager = start_controller_manager(&self.host, self.name(), &self.client).await?;
        *self.controller_manager.lock() = manager;
        Ok(())
    }

    /// Stops the API server with SIGSTOP, so that connections to it stay open and silent.
    pub fn freeze(&self) -> Result<()> {
        self.api_server.lock().signal(Signal::STOP)
    }

    /// Undoes [`Self::freeze`].
    pub fn thaw(&self) -> Result<()> {
        self.api_server.lock().signal(Signal::CONT)
    }
}

/// A loopback port that is free now. It is below the range that outgoing connections use, so none
/// of those takes it while its server is down.
pub fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000))
        .take(1000)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("found no free port on 127.0.0.1")
}

fn lost_its_port(error: &anyhow::Error) -> bool {
    error.to_string().contains("address already in use")
}

async fn start_api_server(host: &Host, access: &Access, client: &Client) -> Result<Process> {
    let name = &access.name;
    std::fs::write(host.folder.scratch().join(name).join("audit.yaml"), audit::POLICY)?;
    // An endpoint cannot be on loopback.
    let reconciler = if host.real_node.is_some() { "lease" } else { "none" };
    let mut command = Command::new(&host.tools.api_server);
    command.args([
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--audit-log-maxsize=1000",
        "--audit-log-maxbackup=1",
        // So that a write can be altered with no webhook to run.
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        &format!("--audit-log-path={name}/audit.log"),
        &format!("--audit-policy-file={name}/audit.yaml"),
        &format!("--bind-address={}", access.address.ip()),
        &format!("--advertise-address={}", access.address.ip()),
        &format!("--secure-port={}", access.address.port()),
        &format!("--endpoint-reconciler-type={reconciler}"),
        &format!("--etcd-servers={}", etcd::URL),
        &format!("--etcd-prefix=/{name}"),
        &format!("--tls-cert-file={name}/serving.crt"),
        &format!("--tls-private-key-file={name}/serving.key"),
        &format!("--token-auth-file={name}/tokens.csv"),
        &format!("--service-account-key-file={name}/service-accounts.pub"),
        &format!("--service-account-signing-key-file={name}/service-accounts.key"),
    ]);
    // A real node has a network of its own, where the API server has to reach the kubelet.
    if host.real_node.is_none() {
        std::fs::write(host.folder.scratch().join(name).join("egress.yaml"), egress::config(name))?;
        command.arg(format!("--egress-selector-config-file={name}/egress.yaml"));
        // No kubelet reports on the stand-in's nodes, so nothing would lift a new node's taint `not-ready`.
        command.arg("--disable-admission-plugins=TaintNodesByCondition");
    }
    let server = host.spawn(&format!("{name}-apiserver"), &mut command)?;
    let readyz = http::Request::get("/readyz").body(Vec::new())?;
    server.wait_until_ready(async || client.request_text(readyz.clone()).await.is_ok()).await?;
    Ok(server)
}

async fn start_controller_manager(host: &Host, name: &str, client: &Client) -> Result<Process> {
    let mut command = Command::new(&host.tools.controller_manager);
    command.args([
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=2000",
        "--kube-api-burst=4000",
        // By default an autoscaler looks every 15 s, and waits for 5 minutes before it shrinks anything.
        "--horizontal-pod-autoscaler-sync-period=1s",
        "--horizontal-pod-autoscaler-downscale-stabilization=3s",
        &format!("--controllers={CONTROLLERS}"),
        &format!("--kubeconfig={name}/kubeconfig"),
        &format!("--service-account-private-key-file={name}/service-accounts.key"),
    ]);
    if host.real_node.is_some() {
        command.arg(format!("--controllers={REAL_NODE_CONTROLLERS}"));
    }
    let manager = host.spawn(&format!("{name}-controller-manager"), &mut command)?;
    // It serves no probe, but this account is the first thing that it makes.
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
    manager.wait_until_ready(async || accounts.get("default").await.is_ok()).await?;
    Ok(manager)
}
