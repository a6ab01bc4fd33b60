//! Leader election on a Lease. Clocks are never compared: a standby times how long it has seen
//! the Lease unchanged, and the leader stops writing well before that can run out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use baton_api::SYSTEM_NAMESPACE;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{sleep, timeout, timeout_at};

use crate::runtime::{WriteFence, deadline, explain, is_outdated, within};
use crate::server::Readiness;

const NAME: &str = "baton";
const LEASE_SECONDS: u8 = 15;
/// How long after sending a renewal the leader may write. The rest is for writes in flight.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// For each call of a renewal, with the pauses that a busy server asks for. One that is lost on the
/// way leaves half of the time to try again.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(4);
const POLL_EVERY: Duration = Duration::from_millis(500);

pub struct Election {
    leases: Api<Lease>,
    fence: Arc<WriteFence>,
    identity: String,
}

/// The Lease, as last written, is ours until then.
pub struct Acquired(Instant, Box<Lease>);

impl Election {
    pub fn new(client: Client, fence: Arc<WriteFence>) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        Self { leases: Api::namespaced(client, SYSTEM_NAMESPACE), fence, identity }
    }

    /// Stands by until the Lease is ours.
    pub async fn acquire(&self, readiness: &Readiness) -> Acquired {
        let mut last_change = (None, Instant::now());
        let mut last_message = String::new();
        loop {
            let message = match self.try_acquire(&mut last_change).await {
                Ok(Ok(acquired)) => {
                    tracing::info!("leading as {}", self.identity);
                    return acquired;
                }
                Ok(Err(holder)) => {
                    readiness.set(true);
                    format!("standing by for {holder}")
                }
                Err(error) if is_outdated(&error) => last_message.clone(),
                Err(error) => {
                    readiness.set(false);
                    format!("cannot take the Lease {SYSTEM_NAMESPACE}/{NAME}: {}", explain(&error))
                }
            };
            if message != last_message {
                tracing::info!("{message}");
                last_message = message;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// The inner error is the other holder of the Lease.
    async fn try_acquire(
        &self,
        last_change: &mut (Option<String>, Instant),
    ) -> kube::Result<Result<Acquired, String>> {
        let lease = deadline(self.leases.get_opt(NAME)).await?;
        let version = lease.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        let was_held = last_change.0.is_some();
        if version.is_some() && version != last_change.0 {
            *last_change = (version, Instant::now());
        }
        let other_holder = match &lease {
            Some(lease) => holder(lease).filter(|holder| *holder != self.identity),
            // Whoever held a Lease that was deleted has not noticed yet.
            None => was_held.then_some("the holder of the deleted Lease"),
        };
        match other_holder {
            Some(other_holder) if last_change.1.elapsed() < Duration::from_secs(LEASE_SECONDS.into()) => {
                Ok(Err(other_holder.to_owned()))
            }
            _ => self.claim(lease).await.map(Ok),
        }
    }

    /// Renews the Lease, and returns once it is no longer sure to be ours.
    pub async fn hold(&self, Acquired(mut until, lease): Acquired) {
        let (mut pause, mut last) = (RENEW_EVERY, Some(*lease));
        loop {
            let renew = async {
                sleep(pause).await;
                if let Some(last) = last.take()
                    && let Ok(acquired) = within(RENEWAL_DEADLINE, self.claim(Some(last))).await
                {
                    return Ok(Some(acquired));
                }
                match within(RENEWAL_DEADLINE, self.leases.get_opt(NAME)).await? {
                    Some(lease) if holder(&lease) != Some(&self.identity) => Ok(None),
                    lease => within(RENEWAL_DEADLINE, self.claim(lease)).await.map(Some),
                }
            };
            match timeout_at(until.into(), renew).await {
                Ok(Ok(Some(Acquired(later, lease)))) => {
                    (until, pause, last) = (later, RENEW_EVERY, Some(*lease))
                }
                Ok(Err(error)) => {
                    tracing::warn!("cannot renew the Lease: {}", explain(&error));
                    pause = POLL_EVERY;
                }
                Ok(Ok(None)) | Err(_) => return self.fence.open_until(Instant::now()),
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn resign(&self) {
        self.fence.open_until(Instant::now());
        let free = async || {
            let ours = self.leases.get_opt(NAME).await?.filter(|lease| holder(lease) == Some(&self.identity));
            if let Some(mut lease) = ours {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.leases.replace(NAME, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        // A renewal that was under way can make the first attempt conflict.
        let attempts = async { if free().await.is_ok() { Ok(()) } else { free().await } };
        if !matches!(timeout(RENEW_EVERY, attempts).await, Ok(Ok(()))) {
            tracing::warn!("cannot give up the Lease; a standby takes over when it runs out");
        }
    }

    /// Writes over exactly the version given, so that of two candidates one fails.
    async fn claim(&self, found: Option<Lease>) -> kube::Result<Acquired> {
        let (until, now) = (Instant::now() + TERM, Some(MicroTime(Timestamp::now())));
        let exists = found.is_some();
        let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
        let mut lease = found.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(LEASE_SECONDS.into()));
        let written = match exists {
            true => deadline(self.leases.replace(NAME, &PostParams::default(), &lease)).await?,
            false => deadline(self.leases.create(&PostParams::default(), &lease)).await?,
        };
        self.fence.open_until(until);
        Ok(Acquired(until, written.into()))
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
