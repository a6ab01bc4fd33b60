//! Sends a member's probes, and tells [`Liveness`] how they end.

use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use http::{Request, StatusCode};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use serde_json::Value;
use tokio::time::error::Elapsed;
use tokio::time::{sleep, sleep_until, timeout};

use super::Fault;
use super::liveness::{ANSWER_DEADLINE, Liveness, Outcome, Verdict};
use crate::runtime::{Gap, KUBE_SYSTEM, SendOnce, retry_after};

/// Time alone can change a verdict.
const JUDGE_EVERY: Duration = Duration::from_millis(500);

/// What a probe asks for.
#[derive(Clone, Copy)]
pub enum Question {
    /// The UID of `kube-system`. To read it takes the credentials and the server's storage.
    ClusterId,
    Version,
}

type Reply = Result<String, Outcome>;

pub struct Prober {
    client: Client,
    question: Question,
    liveness: Liveness,
    in_flight: FuturesUnordered<BoxFuture<'static, Result<Reply, Elapsed>>>,
}

impl Prober {
    pub fn new(client: &Client, question: Question) -> Self {
        let liveness = Liveness::new(Instant::now());
        Self { client: client.clone(), question, liveness, in_flight: FuturesUnordered::new() }
    }

    /// Probes until there is an answer, or a verdict against the member.
    pub async fn first_answer(mut self) -> Result<String, Fault> {
        loop {
            if let Some(answer) = self.advance().await {
                return Ok(answer);
            }
            if let Verdict::Stale(fault) | Verdict::Lost(fault) = self.verdict(&[]) {
                return Err(fault);
            }
        }
    }

    /// Returns whenever the verdict may have changed, with the answer if a probe has just succeeded.
    pub async fn advance(&mut self) -> Option<String> {
        tokio::select! {
            biased;
            Some(reply) = self.in_flight.next() => {
                let reply = reply.ok()?;
                self.liveness.record(reply.clone().err().unwrap_or(Outcome::Success), Instant::now());
                return reply.ok();
            }
            () = sleep_until(self.liveness.next_probe().into()) => {
                self.liveness.sent(Instant::now());
                self.in_flight.push(timeout(ANSWER_DEADLINE, ask(self.client.clone(), self.question)).boxed());
            }
            () = sleep(JUDGE_EVERY) => {}
        }
        None
    }

    pub fn verdict(&self, gaps: &[(&str, Gap)]) -> Verdict {
        self.liveness.verdict(gaps, Instant::now())
    }
}

async fn ask(client: Client, question: Question) -> Reply {
    let (path, field) = match question {
        Question::ClusterId => (format!("/api/v1/namespaces/{KUBE_SYSTEM}"), "/metadata/uid"),
        Question::Version => ("/version".to_owned(), "/gitVersion"),
    };
    let unconnected = |error| Outcome::NoConnection(Fault::of_call(&error));
    let request = Request::get(path).extension(SendOnce).body(Body::empty());
    let response = client.send(request.map_err(kube::Error::HttpError).map_err(unconnected)?).await;
    let response = response.map_err(unconnected)?;
    let (code, retry_after) = (response.status(), retry_after(&response).unwrap_or_default());
    let body = response.into_body().collect_bytes().await.map_err(unconnected)?;
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    match json.pointer(field).and_then(Value::as_str) {
        Some(answer) if code.is_success() => Ok(answer.to_owned()),
        _ if code == StatusCode::TOO_MANY_REQUESTS => Err(Outcome::Throttled { retry_after }),
        _ => {
            let text = String::from_utf8_lossy(&body);
            let status = Status::failure(json["message"].as_str().unwrap_or(text.trim()), "");
            let fault = Fault::of_call(&kube::Error::Api(status.with_code(code.as_u16()).boxed()));
            Err(Outcome::Error { fault, retry_after })
        }
    }
}
