//! What moves traffic. A provider says what to write, when traffic has moved, and what has yet to drain.

mod choice;
mod deletion_cost;
mod gateway;
mod headless;
mod notes;
mod pods;
pub mod release_services;

use std::collections::BTreeSet;

pub use notes::notes;

use super::changes::Changes;
use super::cluster::ClusterState;
use super::desired::DesiredState;
use super::{Move, PlanState};
use crate::model::{Hold, Routes};

pub trait Provider {
    fn route<'a>(
        &self,
        cluster: &ClusterState<'a>,
        desired: &DesiredState,
        changes: &Changes,
        state: &mut PlanState,
    ) -> Traffic<'a>;
}

#[derive(Default)]
pub struct Traffic<'a> {
    pub moves: Vec<Move>,
    /// The traffic is where the weights say, and that is confirmed.
    pub moved: bool,
    /// The traffic is as the step requires: moved, or staying where nobody can take it over.
    pub routed: bool,
    /// The side that takes over may put in its own version of a route, though `moved` is not yet true.
    pub routes_may_change: bool,
    pub hold: Option<Hold>,
    /// The Deployments, by release and name, whose surplus pods may get requests by another way than their Service.
    pub undrained: BTreeSet<(&'a str, &'a str)>,
    /// What the ledger must say before the moves are made.
    pub routes: Routes,
}

/// After a change of provider, Gateway API stays in charge until it has put the routes back.
pub fn provider(cluster: &ClusterState) -> &'static dyn Provider {
    let has_remains = !cluster.routes().is_empty()
        || cluster.observed.release_services.iter().any(|copy| !copy.is_preview());
    if cluster.intent.traffic.gateway || has_remains { &gateway::Gateway } else { &pods::Pods }
}
