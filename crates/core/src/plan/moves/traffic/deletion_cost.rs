//! Turns off pods of a Deployment whose autoscaler may shrink it at the same moment.
//!
//! Say a side has four pods, and two are to serve. If Baton turns off two while the ReplicaSet removes
//! the other two, none is left. So Baton first lowers the deletion cost of its two, and both pick the same.

use jiff::SignedDuration;

use super::choice::PodChoice;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::{Move, PlanState};

/// Nothing shows that the ReplicaSet controller has seen a pod's new cost, so it gets this long.
const PROPAGATION: SignedDuration = SignedDuration::from_secs(2);

pub fn note(cluster: &ClusterState, state: &mut PlanState) {
    let lowered = cluster.observed.pods.iter().filter(|pod| pod.has_low_deletion_cost);
    let since = |name| state.low_cost_since.get(name).copied().unwrap_or(cluster.clock.now());
    state.low_cost_since = lowered.map(|pod| (pod.name.clone(), since(&pod.name))).collect();
}

/// The next moves towards having these pods off. There are none while their costs propagate.
pub fn turn_off(cluster: &ClusterState, leaving: &[&PodChoice], state: &PlanState) -> Vec<Move> {
    // A pod that is not ready, or is out of its release Services, is preferred as it is.
    let (exposed, preferred): (Vec<&PodChoice>, Vec<_>) = leaving
        .iter()
        .partition(|it| it.workload.autoscaled && it.pod.is_ready() && it.pod.in_release_service);
    let set_label = |pod: &str, on| Move::SetTrafficLabel { pod: pod.into(), on };

    let pods = cluster.deployments().flat_map(|it| &it.pods).map(|(pod, _)| pod);
    let staying =
        pods.filter(|pod| pod.has_low_deletion_cost && leaving.iter().all(|it| it.pod.name != pod.name));
    let mut moves = Vec::from_iter(staying.map(|pod| set_label(&pod.name, pod.on)));
    let unchanged = exposed.iter().filter(|it| !it.pod.has_low_deletion_cost);
    moves.extend(unchanged.map(|it| Move::LowerDeletionCost(it.pod.name.clone())));

    let newest = exposed.iter().filter_map(|it| state.low_cost_since.get(&it.pod.name)).max();
    if moves.is_empty() && newest.is_some_and(|since| cluster.clock.passed(*since, PROPAGATION)) {
        moves.extend(exposed.iter().map(|it| set_label(&it.pod.name, false)));
    }
    moves.extend(preferred.iter().map(|it| set_label(&it.pod.name, false)));
    moves
}
