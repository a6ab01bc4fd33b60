//! Keeps one connection for each Cluster, and says in its status how that goes.

mod connections;

use std::sync::Arc;
use std::time::Duration;

use baton_api::{Cluster, ClusterStatus, SYSTEM_NAMESPACE, keys};
use baton_core::model::annotation;
use baton_core::plan::rollout::{ClusterInfo, reason_to_suspend};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

pub use self::connections::Connections;
use super::status;
use super::store::{Fleet, Stores};
use crate::member::{Access, ConnectionState, Fault};
use crate::runtime::{Cache, Cacheable, Queue};

pub struct CachedCluster {
    info: Arc<ClusterInfo>,
    generation: Option<i64>,
    status: Option<ClusterStatus>,
}

impl Cacheable for CachedCluster {
    type Object = Cluster;
    type Group = ();

    fn read(cluster: &Cluster, _: Option<&Self>) -> Option<((), Self)> {
        let info = ClusterInfo {
            labels: cluster.labels().clone(),
            spec: cluster.spec.clone(),
            suspended: annotation(&cluster.metadata, keys::SUSPEND).and_then(reason_to_suspend),
        };
        let (generation, status) = (cluster.metadata.generation, cluster.status.clone());
        Some(((), Self { info: Arc::new(info), generation, status }))
    }
}

impl CachedCluster {
    /// A cluster known to be down is not waited for again after a restart.
    fn last_connection_state(&self) -> Option<ConnectionState> {
        let status = self.status.as_ref()?;
        let reason = serde_json::from_value(status.reason.as_str().into()).ok()?;
        Some(ConnectionState::Down(Fault::new(reason, status.message.clone()?)))
    }
}

/// Of any other Secret in baton-system, only the name is kept.
pub struct StoredKubeconfig(Option<Arc<[u8]>>);

impl Cacheable for StoredKubeconfig {
    type Object = Secret;
    type Group = ();

    fn read(secret: &Secret, _: Option<&Self>) -> Option<((), Self)> {
        let found = ["kubeconfig", "value"].iter().find_map(|key| secret.data.as_ref()?.get(*key));
        Some(((), Self(found.map(|bytes| bytes.0.as_slice().into()))))
    }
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

    fn access(&self, info: &ClusterInfo) -> Access {
        let Some(name) = &info.spec.kubeconfig_secret else { return Access::Hub };
        let lacking = |what| {
            Access::MissingConfig(Fault::bad_kubeconfig(format!(
                "the Secret {name} in {SYSTEM_NAMESPACE} {what}"
            )))
        };
        match self.kubeconfigs.get(Some(SYSTEM_NAMESPACE), name).map(|secret| secret.value.0.clone()) {
            Some(Some(kubeconfig)) => Access::Kubeconfig(kubeconfig),
            Some(None) => lacking("has neither the key kubeconfig nor the key value"),
            None => lacking("does not exist"),
        }
    }

    async fn write_status(self: Arc<Self>, name: String) -> anyhow::Result<Option<Duration>> {
        let (Some(cluster), Some(connected)) = (self.cache.get(None, &name), self.fleet.get(&name)) else {
            return Ok(None);
        };
        let before = cluster.value.status.as_ref();
        let (reachable, reason, message, version) = match connected.member.connection_state() {
            // The status must not vouch for a spec that the connection was not made from.
            _ if connected.info != cluster.value.info => return Ok(None),
            ConnectionState::Connecting => return Ok(None),
            ConnectionState::Up(session) => {
                (true, "Connected".to_owned(), None, Some(session.version.lock().clone()))
            }
            ConnectionState::Down(fault) => {
                let version = before.and_then(|status| status.version.clone());
                (false, format!("{:?}", fault.reason), Some(fault.message), version)
            }
        };
        let after = ClusterStatus {
            observed_generation: cluster.value.generation,
            reachable,
            reason,
            message,
            version,
        };
        if before != Some(&after) {
            status::write(&self.api, &self.cache, &cluster, before, &after).await?;
        }
        Ok(None)
    }
}
