//! A Webhook for one test's namespace, and the server that it names.

use std::sync::Arc;

use axum::extract::State;
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{App, Kind, eventually, hub};

pub struct Receiver {
    pub name: String,
    state: Arc<Mutex<Calls>>,
    server: JoinHandle<std::io::Result<()>>,
}

struct Calls {
    /// `None` never answers.
    reply: Option<(StatusCode, String)>,
    all: Vec<Call>,
}

struct Call {
    headers: HeaderMap,
    body: String,
    is_accepted: bool,
}

async fn answer(
    State(state): State<Arc<Mutex<Calls>>>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let reply = state.lock().reply.clone();
    state.lock().all.push(Call {
        headers,
        body,
        is_accepted: reply.as_ref().is_some_and(|it| it.0.is_success()),
    });
    match reply {
        Some(reply) => reply,
        None => std::future::pending().await,
    }
}

impl Receiver {
    pub const PATH: &str = "T0SECRET/b0tok3nhunter2";
    pub const KEY: &str = "whsec_c2lnbmluZy1rZXktb2YtdGhlLXRlc3Rz";

    /// Returns once the Webhook is ready. It accepts every call.
    pub fn start(app: &App, name: &str, mut spec: Value) -> Self {
        let state =
            Arc::new(Mutex::new(Calls { reply: Some((StatusCode::OK, String::new())), all: Vec::new() }));
        let router = axum::Router::new().route(&format!("/{}", Self::PATH), axum::routing::post(answer));
        let (address, server) = super::serve(router.with_state(state.clone()));
        let url = format!("http://{address}/{}\n", Self::PATH);

        let name = format!("{name}-{}", app.namespace);
        spec["secret"] = name.as_str().into();
        spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": app.namespace}});
        hub().create(Kind::Webhook, json!({"metadata": {"name": name}, "spec": spec}));
        let receiver = Self { name, state, server };
        receiver
            .wait_status("lacks its Secret", |it| it["message"].to_string().contains("it does not exist"));
        let data = json!({"url": url, "signingKey": Self::KEY});
        hub().create(Kind::Secret, json!({"metadata": {"name": receiver.name}, "stringData": data}));
        receiver.wait_status("is ready", |it| it["ready"] == true);
        receiver
    }

    pub fn answers(&self, status: u16, body: &str) {
        self.state.lock().reply = Some((StatusCode::from_u16(status).unwrap(), body.into()));
    }

    pub fn hangs(&self) {
        self.state.lock().reply = None;
    }

    #[track_caller]
    pub fn wait_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("Webhook {} {what}", self.name), || {
            Some(hub().get(Kind::Webhook, &self.name)["status"].take()).filter(&holds)
        })
    }

    /// The id and the body of each call that was accepted, or was not. Each has a signature that is checked here.
    pub fn calls(&self, is_accepted: bool) -> Vec<(String, Value)> {
        let (state, verifier) = (self.state.lock(), standardwebhooks::Webhook::new(Self::KEY).unwrap());
        let each = state.all.iter().filter(|it| it.is_accepted == is_accepted).map(
            |Call { headers, body, .. }| {
                verifier.verify(body.as_bytes(), headers).unwrap();
                let body: Value = serde_json::from_str(body).unwrap();
                let media = if body["text"].is_string() {
                    "application/json"
                } else {
                    "application/cloudevents+json"
                };
                assert_eq!(headers["content-type"], media);
                (headers["webhook-id"].to_str().unwrap().to_owned(), body)
            },
        );
        each.collect()
    }

    /// The type and the data of each CloudEvent that it accepted, once each.
    pub fn events(&self) -> Vec<(String, Value)> {
        use cloudevents::{AttributesReader, Data, Event};
        let mut ids = std::collections::BTreeSet::new();
        let each = self.calls(true).into_iter().filter(|(id, _)| ids.insert(id.clone())).map(|(id, body)| {
            let event: Event = serde_json::from_value(body).unwrap();
            assert_eq!(
                (event.id(), event.subject(), event.time().is_some()),
                (id.as_str(), Some("shop"), true)
            );
            let Some(Data::Json(data)) = event.data() else { panic!("{event} has no JSON") };
            (event.ty().strip_prefix("dev.baton.release.").unwrap().to_owned(), data.clone())
        });
        each.collect()
    }

    #[track_caller]
    pub fn wait_event(&self, release: &str, kind: &str) -> Value {
        eventually(&format!("{} has {kind} of {release}", self.name), || {
            self.events().into_iter().find(|it| it.0 == kind && it.1["release"] == release).map(|it| it.1)
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        for kind in [Kind::Webhook, Kind::Secret] {
            let _ = hub().call(Method::DELETE, kind, &self.name, &Value::Null);
        }
        self.server.abort();
    }
}
