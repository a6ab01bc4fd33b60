//! Keeps one connection for each Cluster, and says in its status how that goes.

mod connections;

use std::sync::Arc;
use std::time::Duration;

use baton_api::{Cluster, ClusterStatus, InstalledApplications, SYSTEM_NAMESPACE, keys};
use baton_core::model::{AppKey, ClusterInfo, annotation};
use baton_core::plan::duplicates::Server;
use baton_core::plan::rollout::reason_to_suspend;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::config::Kubeconfig;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

pub use self::connections::Connections;
use super::status;
use super::store::{Fleet, Stores};
use crate::member::{Access, ConnectionState, Fault};
use crate::runtime::{Cache, Cacheable, Queue};

const MOST_APPLICATIONS: usize = 20;

pub struct CachedCluster {
    info: Arc<ClusterInfo>,
    generation: Option<i64>,
    status: Option<ClusterStatus>,
    created: Timestamp,
    /// Whether it was not in use when it was first seen, and its version then.
    order: (bool, u64),
}

impl Cacheable for CachedCluster {
    type Object = Cluster;
    type Group = ();

    fn read(cluster: &Cluster, previous: Option<&Self>) -> Option<((), Self)> {
        let info = ClusterInfo {
            suspended: annotation(&cluster.metadata, keys::SUSPEND).and_then(reason_to_suspend),
            ..ClusterInfo::of(cluster)
        };
        let (generation, status) = (cluster.metadata.generation, cluster.status.clone());
        let version = cluster.resource_version()?.parse().unwrap_or_default();
        let order = previous
            .map_or((status.as_ref().is_none_or(ClusterStatus::is_duplicate), version), |it| it.order);
        let created = cluster.creation_timestamp()?.0;
        Some(((), Self { info: Arc::new(info), generation, status, created, order }))
    }
}

impl CachedCluster {
    /// As the status has it, so that a duplicate is known after a restart, while its server is down too.
    fn last_server(&self, address: Option<String>) -> Server {
        let status = self.status.as_ref();
        let since = status.and_then(|it| it.joined_at.as_ref()).map_or(self.created, |time| time.0);
        let (id, previous_id) =
            status.map(|it| (it.cluster_id.clone(), it.previous_cluster_id.clone())).unwrap_or_default();
        Server { id, previous_id, address, since, order: self.order }
    }

    /// A cluster known to be down is not waited for again after a restart.
    fn last_connection_state(&self) -> Option<ConnectionState> {
        let status = self.status.as_ref()?;
        let reason = serde_json::from_value(status.reason.as_str().into()).ok()?;
        Some(ConnectionState::Down(Fault::new(reason, status.message.clone()?)))
    }
}

/// Of any other Secret in baton-system, only the name is kept.
pub struct StoredKubeconfig {
    bytes: Option<Arc<[u8]>>,
    address: Option<String>,
}

impl Cacheable for StoredKubeconfig {
    type Object = Secret;
    type Group = ();

    fn read(secret: &Secret, _: Option<&Self>) -> Option<((), Self)> {
        let found = ["kubeconfig", "value"].iter().find_map(|key| secret.data.as_ref()?.get(*key));
        let bytes = found.map(|bytes| bytes.0.as_slice());
        Some(((), Self { address: bytes.and_then(address_in), bytes: bytes.map(Into::into) }))
    }
}

/// One URL can lead to several servers, by a proxy or by the name in the TLS handshake.
fn address_in(kubeconfig: &[u8]) -> Option<String> {
    let Kubeconfig { current_context, contexts, clusters, .. } =
        Kubeconfig::from_yaml(str::from_utf8(kubeconfig).ok()?).ok()?;
    let context = contexts.into_iter().find(|it| Some(&it.name) == current_context.as_ref())?.context?;
    let cluster = clusters.into_iter().find(|it| it.name == context.cluster)?.cluster?;
    Some(format!("{:?}", (cluster.server?.trim_end_matches('/'), cluster.tls_server_name, cluster.proxy_url)))
}

pub struct ClusterReconciler {
    api: Api<Cluster>,
    pub cache: Cache<CachedCluster>,
    pub kubeconfigs: Cache<StoredKubeconfig>,
    /// A Cluster or a kubeconfig has changed.
    pub changed: Notify,
    pub status_queue: Arc<Queue<String>>,
    fleet: Arc<Fleet>,
}

impl ClusterReconciler {
    pub fn new(stores: &Stores) -> Self {
        Self {
            api: Api::all(stores.client.clone()),
            cache: Cache::default(),
            kubeconfigs: Cache::default(),
            changed: Notify::new(),
            status_queue: Arc::default(),
            fleet: stores.fleet.clone(),
        }
    }

    /// The connections end when this is dropped.
    pub async fn run(self: &Arc<Self>, mut connections: Connections) {
        let reconnect = async {
            loop {
                self.changed.notified().await;
                connections.sync(self);
            }
        };
        tokio::select! {
            () = reconnect => {}
            _ = self.status_queue.run(status::WORKERS, |name| self.clone().write_status(name)) => {}
        }
    }

    /// With the server's address, if a kubeconfig has one.
    fn access(&self, info: &ClusterInfo) -> (Access, Option<String>) {
        let Some(name) = &info.spec.kubeconfig_secret else { return (Access::Hub, None) };
        let lacking = |what| {
            let fault = Fault::bad_kubeconfig(format!("the Secret {name} in {SYSTEM_NAMESPACE} {what}"));
            (Access::MissingConfig(fault), None)
        };
        let Some(secret) = self.kubeconfigs.get(Some(SYSTEM_NAMESPACE), name) else {
            return lacking("does not exist");
        };
        match &secret.value.bytes {
            Some(bytes) => (Access::Kubeconfig(bytes.clone()), secret.value.address.clone()),
            None => lacking("has neither the key kubeconfig nor the key value"),
        }
    }

    async fn write_status(self: Arc<Self>, name: String) -> anyhow::Result<Option<Duration>> {
        let (Some(cluster), Some(connected)) = (self.cache.get(None, &name), self.fleet.get(&name)) else {
            return Ok(None);
        };
        // The status must not vouch for a spec that the connection was not made from.
        if connected.uid != cluster.uid || connected.info != cluster.value.info {
            return Ok(None);
        }
        let (before, state) = (cluster.value.status.as_ref(), connected.member.connection_state());
        let version = match &state {
            // It has only just connected, and this is queued again once it has been compared with the others.
            ConnectionState::Up(session) if connected.server.id.as_ref() != Some(&session.cluster_id) => {
                return Ok(None);
            }
            ConnectionState::Up(session) => Some(session.version.lock().clone()),
            _ => before.and_then(|status| status.version.clone()),
        };
        let applications = match &state {
            _ if connected.duplicate_of.is_some() => None,
            ConnectionState::Up(session) => installed(session.applications()),
            _ => before.and_then(|status| status.applications.clone()),
        };
        let (reachable, reason, message) = match (&connected.duplicate_of, state) {
            (Some(first), state) => {
                (false, ClusterStatus::DUPLICATE.to_owned(), Some(duplicate_message(&name, first, &state)))
            }
            (None, ConnectionState::Connecting | ConnectionState::Listing(_)) => return Ok(None),
            (None, ConnectionState::Up(_)) => (true, "Connected".to_owned(), None),
            (None, ConnectionState::Down(fault)) => {
                (false, format!("{:?}", fault.reason), Some(fault.message))
            }
        };
        let after = ClusterStatus {
            observed_generation: cluster.value.generation,
            reachable,
            reason,
            message,
            version,
            applications,
            cluster_id: connected.server.id,
            previous_cluster_id: connected.server.previous_id,
            // The server keeps microseconds, and a status is written only when it differs.
            joined_at: Timestamp::from_microsecond(connected.server.since.as_microsecond())
                .ok()
                .map(MicroTime),
        };
        if before != Some(&after) {
            status::write(&self.api, &self.cache, &cluster, before, &after).await?;
        }
        Ok(None)
    }
}

fn installed(mut applications: Vec<AppKey>) -> Option<InstalledApplications> {
    applications.sort();
    let names = applications.iter().take(MOST_APPLICATIONS).map(ToString::to_string).collect();
    (!applications.is_empty()).then_some(InstalledApplications { count: applications.len() as u32, names })
}

fn duplicate_message(name: &str, first: &str, state: &ConnectionState) -> String {
    // A corrected kubeconfig counts only once its server answers.
    let outage = match state {
        ConnectionState::Down(fault) => format!(" It cannot be reached now ({}).", fault.message),
        _ => String::new(),
    };
    format!(
        "Cluster {name} is a duplicate of {first}, which named the same API server first, so Baton does not use it.\
         {outage} Correct its kubeconfig, or remove it: kubectl delete clusters.baton.dev {name}"
    )
}
