//! The members, by the names of their Clusters. Only the Cluster reconciler changes the set.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_core::model::{AppKey, ClusterInfo, Intent};
use baton_core::plan::duplicates::{self, Server};
use baton_core::plan::rollout::Connectivity;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::member::{ConnectionState, Member};

#[derive(Clone)]
pub struct FleetMember {
    /// Its Cluster's.
    pub uid: String,
    pub member: Arc<Member>,
    pub info: Arc<ClusterInfo>,
    pub server: Server,
    /// The earlier Cluster that names the same server. This one then stays connected, and gets no intent.
    pub duplicate_of: Option<String>,
}

impl FleetMember {
    /// A duplicate has none, unless it led to a member of its own before. Releases placed there have lost that.
    pub fn connectivity(&self, application: &AppKey) -> Option<Connectivity> {
        let Some(first) = &self.duplicate_of else { return Some(self.member.connectivity(application)) };
        let why = format!("its kubeconfig now leads to {first}");
        self.server.previous_id.as_ref().map(|_| Connectivity::Unreachable { why })
    }
}

pub type Members = BTreeMap<String, FleetMember>;

#[derive(Default)]
pub struct Fleet(Mutex<Members>);

impl Fleet {
    pub fn members(&self) -> Members {
        self.0.lock().clone()
    }

    pub fn get(&self, cluster: &str) -> Option<FleetMember> {
        self.0.lock().get(cluster).cloned()
    }

    pub fn connection_state(&self, cluster: &str) -> Option<ConnectionState> {
        self.get(cluster).map(|it| it.member.connection_state())
    }

    /// Under the lock, since the intent may be from before the Cluster was found to be a duplicate.
    pub fn set_intent(&self, cluster: &str, application: &AppKey, intent: Option<&Intent>) {
        if let Some(it) = self.0.lock().get(cluster).filter(|it| it.duplicate_of.is_none()) {
            it.member.set_intent(application, intent);
        }
    }

    /// To be called when a member has connected, before it starts to work.
    pub fn find_duplicates(&self) {
        mark_duplicates(&mut self.0.lock());
    }

    /// Has a namespace listed first in each member that is still being listed.
    pub fn list_first(&self, namespace: &str) {
        self.0.lock().values().for_each(|it| it.member.list_first(namespace));
    }

    /// Has every member plan the application again.
    pub fn wake(&self, application: &AppKey) {
        self.0.lock().values().for_each(|it| it.member.wake(application));
    }

    /// Says whether that changed anything.
    pub fn replace(&self, mut members: Members) -> bool {
        let mut current = self.0.lock();
        mark_duplicates(&mut members);
        let same = |(was, is): (&FleetMember, &FleetMember)| {
            Arc::ptr_eq(&was.member, &is.member) && was.info == is.info && was.duplicate_of == is.duplicate_of
        };
        let is_same = current.len() == members.len() && current.values().zip(members.values()).all(same);
        *current = members;
        !is_same
    }
}

fn mark_duplicates(members: &mut Members) {
    for it in members.values_mut() {
        if let Some(session) = it.member.connection_state().session() {
            it.server.answered(&session.cluster_id, Timestamp::now());
        }
    }
    let mut found = duplicates::find(members.iter().map(|(name, it)| (name, &it.server)));
    for (name, it) in members {
        it.duplicate_of = found.remove(name);
        if it.duplicate_of.is_some() {
            it.member.clear_intents();
        }
    }
}
