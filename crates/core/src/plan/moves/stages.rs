//! Shared objects go in by stages, since a member refuses an object whose definition or role it lacks.

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, PlanState};
use crate::model::ObjectId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ApplyStage {
    /// What other objects are of, or name.
    Definitions,
    Objects,
    /// What the API server calls. It could turn away the release's own objects before its pods answer.
    Admission,
}

/// A Service and a route have no stage: they refer to nothing that must exist, and traffic must not wait.
fn stage_of(id: &ObjectId) -> Option<ApplyStage> {
    Some(match (id.group.as_str(), id.kind.as_str()) {
        _ if id.is_service() || crate::bundle::is_route(id) => return None,
        ("apiextensions.k8s.io", "CustomResourceDefinition")
        | ("", "Namespace" | "ServiceAccount")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => ApplyStage::Definitions,
        (group, kind) if group.ends_with(".k8s.io") && kind.ends_with("Class") => ApplyStage::Definitions,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => ApplyStage::Admission,
        _ => ApplyStage::Objects,
    })
}

fn staged(write: &Move) -> Option<(&String, ApplyStage)> {
    let Move::Apply { release, id, .. } = write else { return None };
    Some((release, stage_of(id)?))
}

/// Leaves out each apply that has to wait for another of its release.
pub fn defer(moves: &mut Vec<Move>, cluster: &ClusterState, state: &PlanState) {
    // One object that cannot be put back must not keep the incumbent from the others.
    let is_awaited = |write: &&Move| {
        let is_incumbents =
            staged(write).is_some_and(|(release, _)| cluster.role_of(release) == Role::Incumbent);
        !(is_incumbents && state.failures.has_failed(write))
    };
    let awaited = moves.iter().filter(is_awaited).filter_map(staged);
    let awaited = Vec::from_iter(awaited.map(|(release, stage)| (release.clone(), stage)));
    moves.retain(|write| {
        staged(write).is_none_or(|(own, stage)| {
            !awaited.iter().any(|(release, other)| release == own && *other < stage)
        })
    });
}

#[cfg(test)]
mod tests {
    use super::ApplyStage::{Admission, Definitions, Objects};
    use super::*;

    #[test]
    fn what_is_named_comes_before_what_names_it() {
        for (group, kind, expected) in [
            ("apiextensions.k8s.io", "CustomResourceDefinition", Some(Definitions)),
            ("rbac.authorization.k8s.io", "ClusterRole", Some(Definitions)),
            ("scheduling.k8s.io", "PriorityClass", Some(Definitions)),
            ("", "ServiceAccount", Some(Definitions)),
            ("rbac.authorization.k8s.io", "RoleBinding", Some(Objects)),
            ("example.com", "Role", Some(Objects)),
            ("example.com", "WidgetClass", Some(Objects)),
            ("", "Pod", Some(Objects)),
            ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", Some(Admission)),
            ("", "Service", None),
        ] {
            let id = ObjectId { group: group.into(), kind: kind.into(), name: "it".into() };
            assert_eq!(stage_of(&id), expected, "{kind}");
        }
    }
}
