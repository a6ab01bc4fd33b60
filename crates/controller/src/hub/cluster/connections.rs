//! The task that runs each member. It is replaced when the way to reach its Cluster changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::{AbortHandle, JoinSet};

use super::ClusterReconciler;
use crate::hub::store::fleet::{FleetMember, Members};
use crate::member::{Access, ConnectionState, Connector, Hub, Member};

pub struct Connections {
    connector: Connector,
    hub: Arc<dyn Hub>,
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
    pub fn new(connector: Connector, hub: Arc<dyn Hub>) -> Self {
        Self { connector, hub, tasks: JoinSet::new(), open: BTreeMap::new() }
    }

    /// Makes the connections, and the fleet, match the Clusters.
    pub fn sync(&mut self, clusters: &ClusterReconciler) {
        while self.tasks.try_join_next().is_some() {}
        let mut before = std::mem::take(&mut self.open);
        let mut members = Members::new();
        for cluster in clusters.cache.group(&()) {
            let (access, address) = clusters.access(&cluster.value.info);
            let known = clusters.fleet.get(&cluster.name).filter(|it| it.uid == cluster.uid);
            let mut server = known.map_or_else(|| cluster.value.last_server(address.clone()), |it| it.server);
            server.set_address(address, Timestamp::now());
            let kept =
                before.remove(&cluster.name).filter(|open| open.uid == cluster.uid && open.access == access);
            let connection = kept.unwrap_or_else(|| {
                let member = Member::new(
                    &cluster.name,
                    cluster.value.last_connection_state().unwrap_or(ConnectionState::Connecting),
                );
                let run = member.clone().run(self.hub.clone(), self.connector.clone(), access.clone());
                Connection { uid: cluster.uid.clone(), access, member, task: self.tasks.spawn(run) }
            });
            let member = FleetMember {
                uid: cluster.uid.clone(),
                member: connection.member.clone(),
                info: cluster.value.info.clone(),
                server,
                duplicate_of: None,
            };
            members.insert(cluster.name.clone(), member);
            self.open.insert(cluster.name.clone(), connection);
        }
        if clusters.fleet.replace(members) {
            self.hub.connection_changed();
        } else {
            self.open.keys().for_each(|name| clusters.status_queue.add(name));
        }
    }
}
