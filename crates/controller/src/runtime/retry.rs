//! Sends a request again when the API server is busy, or fails it.
//!
//! kube's `RetryPolicy` sits inside the write fence, obeys any `Retry-After` however long, and
//! repeats neither a 500 nor a broken connection.

use std::time::{Duration, Instant};

use http::header::RETRY_AFTER;
use http::{Method, Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;

const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// No attempt starts later, so that the last one fits in the call's deadline.
const LAST_ATTEMPT: Duration = Duration::from_secs(9);
/// After the first, second and third failure that names no pause of its own.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(200), Duration::from_millis(400)];

/// Which requests a client repeats.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    /// For a member, where a repeated write would act on what the planner saw before the pause.
    /// A throttled write waits out the pause and then fails, so the next plan comes no sooner.
    Reads,
    /// For the hub, where each write names the version that it replaces, or is idempotent.
    ReadsAndWrites,
}

/// Marks a request whose sender wants the first answer, at once.
#[derive(Clone)]
pub struct SendOnce;

#[derive(Clone, Copy, Debug)]
enum Setback {
    RetryAfter(Duration),
    Failure,
}

#[derive(Debug, PartialEq)]
enum Next {
    Repeat(Duration),
    GiveUp(Duration),
}

/// The pause that an answer asks for. A 429 that names none asks for a second.
pub fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let named = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    named.or((response.status() == StatusCode::TOO_MANY_REQUESTS).then_some(1)).map(Duration::from_secs)
}

/// Every attempt goes through all of `client`'s layers.
pub(super) fn retrying(client: Client, repeat: Repeat) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| send(client.clone(), repeat, request)), namespace)
}

async fn send(client: Client, repeat: Repeat, request: Request<Body>) -> kube::Result<Response<Body>> {
    if request.extensions().get::<SendOnce>().is_some() {
        return client.send(request).await;
    }
    let may_repeat = request.method() == Method::GET || repeat == Repeat::ReadsAndWrites;
    let (head, body) = request.into_parts();
    let (body, began, mut failures) = (body.collect_bytes().await?, Instant::now(), 0);
    loop {
        let reply = client.send(Request::from_parts(head.clone(), body.clone().into())).await;
        let Some(setback) = setback(&reply) else { return reply };
        match next(setback, may_repeat, failures, began.elapsed()) {
            // The jitter keeps requests that were turned away together from returning together.
            Next::Repeat(pause) => tokio::time::sleep(pause.mul_f32(1.0 + fastrand::f32() / 10.0)).await,
            Next::GiveUp(pause) => {
                tokio::time::sleep(pause).await;
                return reply;
            }
        }
        failures += usize::from(matches!(setback, Setback::Failure));
    }
}

fn setback(reply: &kube::Result<Response<Body>>) -> Option<Setback> {
    match reply {
        Ok(it) if it.status() == StatusCode::TOO_MANY_REQUESTS || it.status().is_server_error() => {
            Some(retry_after(it).map_or(Setback::Failure, Setback::RetryAfter))
        }
        Err(kube::Error::HyperError(_) | kube::Error::Service(_)) => Some(Setback::Failure),
        _ => None,
    }
}

fn next(setback: Setback, may_repeat: bool, earlier_failures: usize, elapsed: Duration) -> Next {
    let left = LAST_ATTEMPT.saturating_sub(elapsed);
    match setback {
        Setback::RetryAfter(asked) => match asked.clamp(PAUSES[0], LONGEST_PAUSE) {
            pause if may_repeat && pause <= left => Next::Repeat(pause),
            pause => Next::GiveUp(pause.min(left)),
        },
        Setback::Failure => match PAUSES.get(earlier_failures) {
            Some(&pause) if may_repeat && pause <= left => Next::Repeat(pause),
            _ => Next::GiveUp(Duration::ZERO),
        },
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::runtime::{WriteFence, explain};

    #[test]
    fn a_pause_is_what_the_server_asks_within_bounds() {
        use Next::{GiveUp, Repeat};
        let (ms, failure) = (Duration::from_millis, Setback::Failure);
        let asks = |seconds| Setback::RetryAfter(Duration::from_secs(seconds));
        for (case, setback, may_repeat, failures, elapsed, expected) in [
            ("as asked", asks(2), true, 3, 0, Repeat(ms(2000))),
            ("no pause asked", asks(0), true, 0, 0, Repeat(ms(100))),
            ("too long a pause", asks(u64::MAX), true, 0, 50, Repeat(ms(8000))),
            ("no time for another attempt", asks(4), true, 0, 8000, GiveUp(ms(1000))),
            ("a late answer", asks(4), true, 0, 11_000, GiveUp(ms(0))),
            ("a throttled write to a member", asks(2), false, 0, 0, GiveUp(ms(2000))),
            ("a first failure", failure, true, 0, 0, Repeat(ms(100))),
            ("a fourth failure", failure, true, 3, 700, GiveUp(ms(0))),
            ("a webhook's timeout", failure, true, 0, 10_000, GiveUp(ms(0))),
            ("a failed write to a member", failure, false, 0, 0, GiveUp(ms(0))),
        ] {
            assert_eq!(next(setback, may_repeat, failures, ms(elapsed)), expected, "{case}");
        }
    }

    #[test]
    fn a_429_asks_for_a_pause_whatever_its_header_holds() {
        for (code, header, expected) in
            [(429, "7", Some(7)), (429, "soon", Some(1)), (503, "2", Some(2)), (503, "-1", None)]
        {
            let response = Response::builder().status(code).header(RETRY_AFTER, header).body(()).unwrap();
            assert_eq!(retry_after(&response), expected.map(Duration::from_secs), "{code} {header}");
        }
    }

    /// Sends one request to a server on loopback that answers `code` once, and 200 from then on.
    /// Gives the outcome, and how many requests arrived.
    async fn call(
        method: Method,
        repeat: Repeat,
        code: u16,
        loses_lease: bool,
    ) -> (Result<(), String>, usize) {
        let (fence, arrived) = (WriteFence::closed(None), Arc::new(AtomicUsize::new(0)));
        fence.open();
        let (its_fence, count) = (fence.clone(), arrived.clone());
        let server = axum::Router::new().fallback(async move |body: String| {
            if loses_lease {
                its_fence.open_until(Instant::now());
            }
            let code = if count.fetch_add(1, Ordering::SeqCst) == 0 { code } else { 200 };
            (StatusCode::from_u16(code).unwrap(), [(RETRY_AFTER, "0")], body)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());
        let request = Request::builder().method(method).uri("/").body(b"echo".to_vec()).unwrap();
        let reply = fence.client(config, repeat).unwrap().request_text(request).await;
        let outcome = reply.map(|body| assert_eq!(body, "echo")).map_err(|error| explain(&error));
        (outcome, arrived.load(Ordering::SeqCst))
    }

    #[tokio::test]
    async fn only_what_is_safe_is_repeated_and_each_attempt_passes_the_fence() {
        let (get, put, refused) = (|| Method::GET, || Method::PUT, Err("echo".to_owned()));
        assert_eq!(call(get(), Repeat::Reads, 429, false).await, (Ok(()), 2));
        assert_eq!(call(get(), Repeat::Reads, 500, false).await, (Ok(()), 2));
        assert_eq!(call(get(), Repeat::Reads, 403, false).await, (refused.clone(), 1));
        assert_eq!(call(put(), Repeat::Reads, 429, false).await, (refused, 1));
        assert_eq!(call(put(), Repeat::ReadsAndWrites, 429, false).await, (Ok(()), 2));
        let fenced = Err("this controller does not hold the Lease".to_owned());
        assert_eq!(call(put(), Repeat::ReadsAndWrites, 429, true).await, (fenced, 1));
    }
}
