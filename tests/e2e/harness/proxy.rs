//! A proxy on loopback between the controller and one API server, which disturbs what a test tells it to.
//!
//! It listens for plain HTTP, and passes the controller's own token on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use baton::sandbox::HUB;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use super::fleet::RUNTIME;
use super::{SYSTEM, block_on, joined_kubeconfig, member};

const DELAY: Duration = Duration::from_millis(300);
const STALL: Duration = Duration::from_millis(1500);

/// What can happen to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disturbance {
    DelayRequest,
    DelayReply,
    /// A 429 that asks for a pause of a second.
    Throttle,
    /// A 500.
    Fail,
    /// The connection closes before the server has the request.
    DropRequest,
    /// The connection closes after the request took effect.
    DropReply,
    /// The connection stays open, and the server never has the request.
    Hang,
    /// The server gets the request once the rule no longer says this of it.
    Hold,
    /// A list's page has one object.
    ShortPage,
}

/// What can happen to a watch that is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interruption {
    Cut,
    /// It gets an event that holds a 500, and ends.
    Error,
    /// Its events come late.
    Stall,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// `list`, `watch`, `get` or `write`. Only a list with a limit counts as one, as those of caches have.
    pub verb: &'static str,
    pub path: String,
    pub query: String,
}

type Rule = Box<dyn FnMut(&Call) -> Option<Disturbance> + Send>;
type Frames = BoxStream<'static, Result<Frame<Bytes>>>;

struct Shared {
    upstream: Client,
    rule: Mutex<Rule>,
    log: Mutex<Vec<(Call, Option<Disturbance>)>>,
    watches: Mutex<Vec<UnboundedSender<Interruption>>>,
}

pub struct Proxy {
    /// For Baton's account, through the proxy.
    pub kubeconfig: String,
    file: NamedTempFile,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

impl Proxy {
    pub fn start(cluster: &str) -> Self {
        let direct = match cluster {
            HUB => block_on(member(HUB).kubeconfig_as(SYSTEM, "baton")).unwrap(),
            _ => joined_kubeconfig(cluster).to_owned(),
        };
        let (upstream, listener) = block_on(async {
            let kubeconfig = Kubeconfig::from_yaml(&direct).unwrap();
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
            (config.auth_info, config.proxy_url, config.default_retry) = (Default::default(), None, false);
            (Client::try_from(config).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap())
        });
        let mut kubeconfig: Value = serde_saphyr::from_str(&direct).unwrap();
        kubeconfig["clusters"][0]["cluster"]["server"] =
            format!("http://{}", listener.local_addr().unwrap()).into();
        let (kubeconfig, file) = (kubeconfig.to_string(), NamedTempFile::new().unwrap());
        std::fs::write(&file, &kubeconfig).unwrap();
        let (rule, (log, watches)) = (Mutex::<Rule>::new(Box::new(|_| None)), Default::default());
        let shared = Arc::new(Shared { upstream, rule, log, watches });
        Self { kubeconfig, file, server: RUNTIME.spawn(serve(listener, shared.clone())), shared }
    }

    /// The flags for a controller that is to reach the hub through this proxy.
    pub fn flags(&self) -> [&str; 2] {
        ["--kubeconfig", self.file.path().to_str().unwrap()]
    }

    pub fn disturb(&self, rule: impl FnMut(&Call) -> Option<Disturbance> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Interrupts the watches that `choose` picks by index, given how many are open. Says how many that was.
    pub fn interrupt<I>(&self, interruption: Interruption, choose: impl FnOnce(usize) -> I) -> usize
    where
        I: IntoIterator<Item = usize>,
    {
        let mut watches = self.shared.watches.lock();
        watches.retain(|watch| !watch.is_closed());
        choose(watches.len()).into_iter().filter(|&at| watches[at].send(interruption).is_ok()).count()
    }

    /// How many of the requests so far were of this kind.
    pub fn count(&self, matches: impl Fn(&Call, Option<Disturbance>) -> bool) -> usize {
        self.shared.log.lock().iter().filter(|(call, disturbance)| matches(call, *disturbance)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| answer(shared.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}

/// An error closes the connection.
async fn answer(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response<StreamBody<Frames>>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let verb = match head.uri.query().unwrap_or_default() {
        _ if head.method != Method::GET => "write",
        query if query.contains("watch=true") => "watch",
        query if query.contains("limit=") => "list",
        _ => "get",
    };
    let call =
        Call { verb, path: head.uri.path().to_owned(), query: head.uri.query().unwrap_or_default().into() };
    let disturbance = shared.rule.lock()(&call);
    shared.log.lock().push((call.clone(), disturbance));

    match disturbance {
        Some(Disturbance::DelayRequest) => sleep(DELAY).await,
        Some(Disturbance::Throttle) => {
            let response = Response::builder().status(429).header(header::RETRY_AFTER, "1");
            return Ok(response.body(StreamBody::new(text("Too many requests, please try again later.")))?);
        }
        Some(Disturbance::Fail) => {
            return Ok(Response::builder().status(500).body(StreamBody::new(text(internal_error())))?);
        }
        Some(Disturbance::DropRequest) => bail!("dropped"),
        Some(Disturbance::Hang) => std::future::pending().await,
        Some(Disturbance::Hold) => {
            while shared.rule.lock()(&call) == Some(Disturbance::Hold) {
                sleep(DELAY).await;
            }
        }
        Some(Disturbance::ShortPage) => {
            head.uri = head.uri.to_string().replace("limit=100", "limit=1").parse()?
        }
        _ => {}
    }
    head.headers.remove(header::HOST);
    let response = shared.upstream.send(Request::from_parts(head, body.into())).await?;
    match disturbance {
        Some(Disturbance::DelayReply) => sleep(DELAY).await,
        Some(Disturbance::DropReply) => bail!("dropped"),
        _ => {}
    }
    Ok(response.map(|body| {
        let frames = body.into_data_stream().map_ok(Frame::data).err_into().boxed();
        if verb != "watch" {
            return StreamBody::new(frames);
        }
        let (sender, interruptions) = unbounded_channel();
        shared.watches.lock().push(sender);
        StreamBody::new(interruptible(frames, interruptions))
    }))
}

fn interruptible(frames: Frames, interruptions: UnboundedReceiver<Interruption>) -> Frames {
    // An event can span frames, and another cannot go in the middle of it.
    let start = Some((frames, interruptions, true));
    let frames = stream::unfold(start, async |open| {
        let (mut frames, mut interruptions, is_between_events) = open?;
        loop {
            tokio::select! {
                Some(interruption) = interruptions.recv(), if is_between_events => match interruption {
                    Interruption::Cut => return Some((Err(anyhow::anyhow!("cut")), None)),
                    Interruption::Error => {
                        let event = format!("{{\"type\": \"ERROR\", \"object\": {}}}\n", internal_error());
                        return Some((Ok(Frame::data(event.into())), None));
                    }
                    Interruption::Stall => sleep(STALL).await,
                },
                frame = frames.next() => {
                    let frame = frame?;
                    let data = frame.as_ref().ok().and_then(Frame::data_ref);
                    let ends_event = data.is_some_and(|data| data.ends_with(b"\n"));
                    return Some((frame, Some((frames, interruptions, ends_event))));
                }
            }
        }
    });
    frames.boxed()
}

fn text(text: impl Into<Bytes>) -> Frames {
    stream::iter([Ok(Frame::data(text.into()))]).boxed()
}

fn internal_error() -> String {
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 500,
        "reason": "InternalError", "message": "etcdserver: leader changed"});
    status.to_string()
}
