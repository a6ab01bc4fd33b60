//! The members, by the names of their Clusters. Only the Cluster reconciler changes the set.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_core::model::AppKey;
use baton_core::plan::rollout::ClusterInfo;
use parking_lot::Mutex;

use crate::member::{ConnectionState, Member};

#[derive(Clone)]
pub struct FleetMember {
    pub member: Arc<Member>,
    pub info: Arc<ClusterInfo>,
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

    /// Has every member plan the application again.
    pub fn wake(&self, application: &AppKey) {
        self.0.lock().values().for_each(|it| it.member.wake(application));
    }

    /// Says whether that changed anything.
    pub fn replace(&self, members: Members) -> bool {
        let mut current = self.0.lock();
        let same = |(was, is): (&FleetMember, &FleetMember)| {
            Arc::ptr_eq(&was.member, &is.member) && was.info == is.info
        };
        let is_same = current.len() == members.len() && current.values().zip(members.values()).all(same);
        *current = members;
        !is_same
    }
}
