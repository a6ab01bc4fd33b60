//! The one place that every write passes, so that a controller that lost the Lease writes nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use http::{Method, Request, Response, StatusCode};
use kube::client::{Body, ClientBuilder};
use kube::{Client, Config};
use parking_lot::Mutex;
use tower::util::BoxService;
use tower::{BoxError, Service};

use super::retry::{Repeat, retrying};

#[derive(Clone, Copy)]
enum Permission {
    Always,
    Until(Instant),
}

pub struct WriteFence {
    permission: Mutex<Permission>,
    writes: AtomicU64,
    /// For the crash tests: abort when the reply to this write arrives.
    last_write: Option<u64>,
}

impl WriteFence {
    pub fn closed(last_write: Option<u64>) -> Arc<Self> {
        let permission = Mutex::new(Permission::Until(Instant::now()));
        Arc::new(Self { permission, writes: AtomicU64::new(0), last_write })
    }

    pub fn open(&self) {
        *self.permission.lock() = Permission::Always;
    }

    pub fn open_until(&self, end: Instant) {
        *self.permission.lock() = Permission::Until(end);
    }

    fn is_open(&self) -> bool {
        match *self.permission.lock() {
            Permission::Always => true,
            Permission::Until(end) => Instant::now() < end,
        }
    }

    fn count_write(&self) {
        if Some(self.writes.fetch_add(1, Ordering::SeqCst) + 1) == self.last_write {
            std::process::abort();
        }
    }

    /// A client whose writes pass this fence, at each attempt.
    pub fn client(self: &Arc<Self>, mut config: Config, repeat: Repeat) -> kube::Result<Client> {
        config.default_retry = false;
        let layer = tower::layer::layer_fn(|inner| BoxService::new(Fenced { inner, fence: self.clone() }));
        let truncate = tower::util::MapResponseLayer::new(super::client::truncate);
        let escape = tower::util::MapRequestLayer::new(super::client::escape);
        let fenced = ClientBuilder::try_from(config)?.with_layer(&(escape, truncate, layer)).build();
        Ok(retrying(fenced, repeat))
    }
}

struct Fenced<S> {
    inner: S,
    fence: Arc<WriteFence>,
}

impl<S, B> Service<Request<Body>> for Fenced<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError>,
    S::Future: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = futures::future::BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if request.method() == Method::GET {
            return Box::pin(self.inner.call(request));
        }
        let (fence, creates) = (self.fence.clone(), request.method() == Method::POST);
        // The inner future sends nothing until it is polled, so this is the last moment to ask.
        let write = self.inner.call(request);
        Box::pin(async move {
            if !fence.is_open() {
                return Err("this controller does not hold the Lease".into());
            }
            let reply = write.await;
            // To create what exists is a way to ask whether it does.
            if !(creates && reply.as_ref().is_ok_and(|reply| reply.status() == StatusCode::CONFLICT)) {
                fence.count_write();
            }
            reply
        })
    }
}
