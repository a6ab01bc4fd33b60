//! Taking over what ran before Baton, and handing it back after an abort.
//!
//! The ledger exists from before the first change until after the last, and lists the adopted
//! release only while it is wholly Baton's. Both moves can be made again from any point.

use super::cluster::ClusterState;
use super::{Move, Plan, PlanState};
use crate::bundle::Shared;
use crate::model::{ADOPTED, Hold, Ledger, Report, Stage};

fn is_adopting(cluster: &ClusterState) -> bool {
    cluster.intent.incumbent.as_ref().is_some_and(|side| side.release.is_adopted())
}

fn hands_back(cluster: &ClusterState) -> bool {
    is_adopting(cluster) && cluster.intent.stage == Stage::Aborting && cluster.intent.contender.is_none()
}

fn only(write: Move) -> Plan {
    Plan { moves: vec![write], report: Report { holds: vec![Hold::Adoption], ..Report::default() } }
}

fn empty_ledger(cluster: &ClusterState) -> Move {
    Move::WriteLedger(Ledger { epoch: cluster.intent.epoch, ..Ledger::default() }.into())
}

/// A plan for as long as the incumbent is not Baton's.
pub fn outside(cluster: &ClusterState, state: &PlanState) -> Option<Plan> {
    let ledger = cluster.observed.ledger.as_deref();
    if !is_adopting(cluster) || ledger.is_some_and(|ledger| ledger.has(ADOPTED) || ledger.settled.is_some()) {
        return None;
    }
    let others_are_here = cluster.observed.workloads.iter().any(|workload| workload.release != ADOPTED);
    if cluster.intent.stage != Stage::Aborting || others_are_here {
        return match ledger {
            None => Some(only(empty_ledger(cluster))),
            Some(_) => (state.adoption != Some(Move::Adopt)).then(|| only(Move::Adopt)),
        };
    }
    Some(match ledger.filter(|_| hands_back(cluster)) {
        Some(_) if state.adoption == Some(Move::HandBack) => only(Move::DeleteLedger),
        Some(_) => only(Move::HandBack),
        None => Plan {
            moves: Vec::new(),
            report: Report { installed: true, sized: true, routed: true, ..Report::default() },
        },
    })
}

/// The shared objects that have been taken over, and that the ledger does not list yet.
pub fn unlisted<'a>(cluster: &ClusterState<'a>, state: &PlanState) -> &'a [Shared] {
    let snapshot = cluster.bundles.get(ADOPTED).filter(|_| state.adoption == Some(Move::Adopt));
    snapshot.map_or(&[], |snapshot| &snapshot.shared)
}

/// Begins the handing back, once `plan` shows that nothing else of the rollout is left.
pub fn after(plan: Plan, cluster: &ClusterState) -> Plan {
    match hands_back(cluster) && plan.report.achieved() {
        true if plan.moves.is_empty() => only(empty_ledger(cluster)),
        true => Plan { report: Report { installed: false, ..plan.report }, ..plan },
        false => plan,
    }
}
