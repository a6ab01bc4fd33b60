//! Keeps one connection for each Cluster, and says in its status how that goes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{Cluster, ClusterStatus, SYSTEM_NAMESPACE, keys};
use baton_core::model::annotation;
use baton_core::plan::rollout::{ClusterInfo, reason};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::task::{AbortHandle, JoinSet};

use super::{Hub, status};
use crate::member::{Access, Connector, Fault, Hub as _, Link, Member};
use crate::runtime::Fact;

pub struct KnownCluster {
    info: Arc<ClusterInfo>,
    generation: Option<i64>,
    status: Option<ClusterStatus>,
}

impl Fact for KnownCluster {
    type Object = Cluster;
    type Group = ();

    fn read(cluster: &Cluster, _: Option<&Self>) -> Option<((), Self)> {
        let info = ClusterInfo {
            labels: cluster.labels().clone(),
            spec: cluster.spec.clone(),
            suspended: annotation(&cluster.metadata, keys::SUSPEND).and_then(reason),
        };
        let (generation, status) = (cluster.metadata.generation, cluster.status.clone());
        Some(((), Self { info: Arc::new(info), generation, status }))
    }
}

impl KnownCluster {
    /// A cluster known to be down is not waited for again after a restart.
    fn last_link(&self) -> Option<Link> {
        let status = self.status.as_ref()?;
        let reason = serde_json::from_value(status.reason.as_str().into()).ok()?;
        Some(Link::Down(Fault::new(reason, status.message.clone()?)))
    }
}

/// Of any other Secret in baton-system, only the name is kept.
pub struct StoredKubeconfig(Option<Arc<[u8]>>);

impl Fact for StoredKubeconfig {
    type Object = Secret;
    type Group = ();

    fn read(secret: &Secret, _: Option<&Self>) -> Option<((), Self)> {
        let found = ["kubeconfig", "value"].iter().find_map(|key| secret.data.as_ref()?.get(*key));
        Some(((), Self(found.map(|bytes| bytes.0.as_slice().into()))))
    }
}

#[derive(Clone)]
pub struct Joined {
    pub member: Arc<Member>,
    pub info: Arc<ClusterInfo>,
}

pub struct Connections {
    connector: Connector,
    tasks: JoinSet<()>,
    open: BTreeMap<String, Connection>,
}

struct Connection {
    uid: String,
    access: Access,
    member: Arc<Member>,
    task: AbortHandle,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connections {
    pub fn new(connector: Connector) -> Self {
        Self { connector, tasks: JoinSet::new(), open: BTreeMap::new() }
    }

    pub fn follow_clusters(&mut self, hub: &Arc<Hub>) {
        while self.tasks.try_join_next().is_some() {}
        let mut before = std::mem::take(&mut self.open);
        let mut fleet = BTreeMap::new();
        for cluster in hub.seen.clusters.group(&()) {
            let access = access(hub, &cluster.fact.info);
            let kept =
                before.remove(&cluster.name).filter(|open| open.uid == cluster.uid && open.access == access);
            let connection = kept.unwrap_or_else(|| {
                let member = Member::new(&cluster.name, cluster.fact.last_link().unwrap_or(Link::Connecting));
                let task =
                    self.tasks.spawn(member.clone().run(hub.clone(), self.connector.clone(), access.clone()));
                Connection { uid: cluster.uid.clone(), access, member, task }
            });
            let joined = Joined { member: connection.member.clone(), info: cluster.fact.info.clone() };
            fleet.insert(cluster.name.clone(), joined);
            self.open.insert(cluster.name.clone(), connection);
        }
        let before = std::mem::replace(&mut *hub.fleet.lock(), fleet.clone());
        let same =
            |(was, is): (&Joined, &Joined)| Arc::ptr_eq(&was.member, &is.member) && was.info == is.info;
        if before.len() == fleet.len() && before.values().zip(fleet.values()).all(same) {
            fleet.keys().for_each(|name| hub.clusters.add(name));
        } else {
            hub.link_changed();
        }
    }
}

fn access(hub: &Hub, info: &ClusterInfo) -> Access {
    let Some(name) = &info.spec.kubeconfig_secret else { return Access::Hub };
    let lacking = |what| {
        Access::MissingConfig(Fault::bad_kubeconfig(format!(
            "the Secret {name} in {SYSTEM_NAMESPACE} {what}"
        )))
    };
    match hub.seen.kubeconfigs.get(Some(SYSTEM_NAMESPACE), name).map(|secret| secret.fact.0.clone()) {
        Some(Some(kubeconfig)) => Access::Kubeconfig(kubeconfig),
        Some(None) => lacking("has neither the key kubeconfig nor the key value"),
        None => lacking("does not exist"),
    }
}

pub async fn write_status(hub: Arc<Hub>, name: String) -> anyhow::Result<Option<Duration>> {
    let joined = hub.fleet.lock().get(&name).cloned();
    let (Some(cluster), Some(joined)) = (hub.seen.clusters.get(None, &name), joined) else { return Ok(None) };
    let before = cluster.fact.status.as_ref();
    let (reachable, reason, message, version) = match joined.member.link() {
        // The status must not vouch for a spec that the connection was not made from.
        _ if joined.info != cluster.fact.info => return Ok(None),
        Link::Connecting => return Ok(None),
        Link::Up(session) => (true, "Connected".to_owned(), None, Some(session.version.lock().clone())),
        Link::Down(fault) => {
            let version = before.and_then(|status| status.version.clone());
            (false, format!("{:?}", fault.reason), Some(fault.message), version)
        }
    };
    let after =
        ClusterStatus { observed_generation: cluster.fact.generation, reachable, reason, message, version };
    if before != Some(&after) {
        let api = Api::<Cluster>::all(hub.client.clone());
        status::write(&api, &hub.seen.clusters, &cluster, before, &after).await?;
    }
    Ok(None)
}
