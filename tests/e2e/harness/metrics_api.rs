//! A stand-in for metrics-server, so that Kubernetes' own autoscaler scales by the load that a test sets.
//!
//! It listens on a member's egress socket, answers the API server's HTTP CONNECT itself, and dials nothing.
//! It starts with the first load in that member, and never stops: an APIService that has no server
//! would break discovery and the deletion of namespaces for every other test.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use http::{Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;

use super::fleet::{self, RUNTIME};
use super::guard::{SERVICE, SERVICE_LABEL, ready_pods};
use super::{Kind, block_on, wait_until};

const VERSION: &str = "metrics.k8s.io/v1beta1";
/// The Service's `externalName`. With one, it needs no endpoints.
const HOST: &str = "localhost";
/// The autoscalers look once a second.
const FIRST_SAMPLE_LASTS: Duration = Duration::from_secs(3);

struct MetricsApi {
    member: Client,
    /// By namespace.
    loads: Mutex<HashMap<String, Load>>,
}

struct Load {
    millicores: u64,
    /// When it was first asked for, and the pods that served then.
    first_sample: Option<(Instant, BTreeSet<String>)>,
}

impl Load {
    /// The pods that share it. As with metrics-server, two autoscalers get the same first sample. Otherwise the
    /// new pods of one could take load before the other has looked, and leave that one a pod short for good.
    fn shared_by(&mut self, serving: BTreeSet<String>) -> BTreeSet<String> {
        let (taken, first) = self.first_sample.get_or_insert_with(|| (Instant::now(), serving.clone()));
        if taken.elapsed() < FIRST_SAMPLE_LASTS { first.clone() } else { serving }
    }
}

pub fn set_load(member: &str, namespace: &str, millicores: u64) {
    static RUNNING: Mutex<BTreeMap<String, Arc<MetricsApi>>> = Mutex::new(BTreeMap::new());
    let mut running = RUNNING.lock();
    let api = running.entry(member.into()).or_insert_with(|| start(member));
    api.loads.lock().insert(namespace.into(), Load { millicores, first_sample: None });
}

fn start(member: &str) -> Arc<MetricsApi> {
    let socket = fleet::member(member).egress_socket().expect("the API server dials no Service");
    let listener = block_on(async { UnixListener::bind(socket) }).unwrap();
    let identity = rcgen::generate_simple_self_signed([HOST.into()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    #[expect(deprecated, reason = "its successor needs a provider, and that of ring is deprecated too")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![identity.cert.into()], key).unwrap()));
    let cluster = fleet::cluster(member).within("kube-system");
    let api = Arc::new(MetricsApi { member: cluster.client.clone(), loads: Mutex::default() });
    let served = api.clone();
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(served.clone().serve(stream, tls.clone()));
        }
    });

    let (name, service) = ("v1beta1.metrics.k8s.io", json!({"namespace": "kube-system", "name": "metrics"}));
    let spec = json!({"type": "ExternalName", "externalName": HOST});
    cluster.create(Kind::Service, json!({"metadata": service, "spec": spec}));
    let spec = json!({"group": "metrics.k8s.io", "version": "v1beta1", "service": service,
        "insecureSkipTLSVerify": true, "groupPriorityMinimum": 100, "versionPriority": 100});
    cluster.create(Kind::APIService, json!({"metadata": {"name": name}, "spec": spec}));
    wait_until("the metrics API is available", || {
        cluster.get(Kind::APIService, name)["status"]["conditions"][0]["status"] == "True"
    });
    api
}

impl MetricsApi {
    async fn serve(self: Arc<Self>, stream: UnixStream, tls: TlsAcceptor) -> Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
        if !head.starts_with(&format!("CONNECT {HOST}:443 ")) {
            stream.write_all(b"HTTP/1.1 403 sandbox-blocks-cluster-egress\r\n\r\n").await?;
            bail!("a call to another Service");
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        let service = hyper::service::service_fn(|request| self.answer(request));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>> {
        let path = request.uri().path().strip_prefix(&format!("/apis/{VERSION}"));
        let body = match path.map(|it| Vec::from_iter(it.split_terminator('/').skip(1))).as_deref() {
            Some([]) => {
                json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": VERSION, "resources": [
                    {"name": "pods", "singularName": "", "kind": "PodMetrics", "namespaced": true, "verbs": ["list"]},
                ]})
            }
            Some(["namespaces", namespace, "pods"]) => {
                let mut query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
                let selector = query.find(|(key, _)| key == "labelSelector").unwrap_or_default().1;
                let items = self.pod_metrics(namespace, &selector).await?;
                json!({"apiVersion": VERSION, "kind": "PodMetricsList", "metadata": {}, "items": items})
            }
            _ => return Ok(Response::builder().status(StatusCode::NOT_FOUND).body(String::new())?),
        };
        Ok(Response::builder().header(header::CONTENT_TYPE, "application/json").body(body.to_string())?)
    }

    /// A namespace whose test has set no load has no metrics.
    async fn pod_metrics(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        let pods = Api::<Pod>::namespaced(self.member.clone(), namespace);
        let pods = pods.list(&ListParams::default().labels(selector).fields("status.phase=Running")).await?;
        let slices = Api::<EndpointSlice>::namespaced(self.member.clone(), namespace);
        let slices =
            slices.list(&ListParams::default().labels(&format!("{SERVICE_LABEL}={SERVICE}"))).await?;
        let serving = slices.iter().flat_map(ready_pods).collect();
        let sample = self.loads.lock().get_mut(namespace).map(|it| (it.millicores, it.shared_by(serving)));
        let Some((load, serving)) = sample else { return Ok(Vec::new()) };
        let metrics = |pod: &Pod| {
            // The autoscaler rounds each pod up to a millicore, which could add up to one more pod.
            let share = if serving.contains(&pod.name_any()) { load / serving.len() as u64 } else { 0 };
            let containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate();
            let containers = containers.map(|(at, container)| {
                json!({"name": container.name, "usage": {"cpu": format!("{}m", if at == 0 { share } else { 0 })}})
            });
            json!({
                "metadata": {"name": pod.name_any(), "namespace": namespace, "labels": pod.labels()},
                "timestamp": jiff::Timestamp::now(),
                // The autoscaler leaves out a pod that has been Ready for less than this.
                "window": "0s",
                "containers": Value::from_iter(containers),
            })
        };
        Ok(pods.iter().map(metrics).collect())
    }
}
