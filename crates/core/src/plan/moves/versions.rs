//! Which version of each shared object is installed, and the form that a version takes beside other releases.

use std::borrow::Cow;

use super::cluster::{ClusterState, Scaling};
use super::workload::Role;
use super::{PlanState, budgets, scaling};
use crate::bundle::{
    Bundle, Form, Shared, Timing, covers_same_pods, is_network_policy, is_route, newly_isolates,
};
use crate::model::{ADOPTED, ObjectId};

/// A shared object, as one release has it.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub release: &'a str,
    pub object: &'a Shared,
}

pub fn of_side<'a>(cluster: &ClusterState<'a>, role: Role) -> Vec<Version<'a>> {
    let Some(side) = cluster.side(role).filter(|side| side.install) else { return Vec::new() };
    let release = side.release.label.as_str();
    // KEDA refuses a ScaledObject whose Deployment is absent.
    let may_scale = |workload: &str| {
        cluster
            .all_of(role)
            .filter(|it| it.kind.is_deployment() && it.name == workload && it.live.is_some())
            .any(|it| match scaling::is_left_alone(cluster, it) {
                true => role == cluster.lead(),
                false => cluster.scaling == Scaling::Automatic(release),
            })
    };
    let objects = cluster.bundles.get(release).into_iter().flat_map(|bundle| &bundle.shared);
    let objects = objects.filter(|it| !it.id.is_autoscaler() || it.scales.as_deref().is_none_or(may_scale));
    objects.filter(|it| !cluster.takes_steps(&it.id)).map(|object| Version { release, object }).collect()
}

/// The version that the member has, or that it had before a write that is unconfirmed.
pub fn installed<'a>(cluster: &ClusterState<'a>, id: &ObjectId, state: &PlanState) -> Option<Version<'a>> {
    let ledger = cluster.observed.ledger.as_deref()?;
    let entry = ledger.entry(id).filter(|_| !state.removed.contains(id))?;
    let digest = match state.applied.get(id).map(|it| (&it.form, &it.digest)) {
        Some((Form::Adapted { base }, _) | (_, base)) => Some(base),
        None => entry.base.as_ref().or(entry.digest.as_ref()),
    };
    let mut versions = cluster
        .bundles
        .iter()
        .filter_map(|(release, bundle)| Some(Version { release, object: bundle.object(id)? }));
    let serving = ledger.settled.as_deref().or(cluster.label(Role::Incumbent));
    versions.find(|it| digest.map_or(Some(it.release) == serving, |digest| it.object.digest == *digest))
}

/// The bundles of the other releases that have pods, or are to get some.
pub fn others<'a>(cluster: &ClusterState<'a>, release: &str) -> Vec<&'a Bundle> {
    let others = cluster.bundles.iter().filter(|(other, _)| *other != release && cluster.is_active(other));
    others.map(|(_, bundle)| &**bundle).collect()
}

/// The Ingresses and routes that are installed as this bundle has them.
fn installed_routes<'b>(
    cluster: &ClusterState,
    bundle: &'b Bundle,
    state: &PlanState,
) -> impl Iterator<Item = &'b Shared> {
    let routes = bundle.shared.iter().filter(|it| it.id.kind == "Ingress" || is_route(&it.id));
    routes.filter(|route| {
        installed(cluster, &route.id, state).is_some_and(|it| it.object.digest == route.digest)
    })
}

/// Whether requests still come by an Ingress or route that only this release has, though it has no pods.
///
/// A release that only kept pods loses them at once. The ports that it names have to last until its route has gone.
pub fn has_left_a_route(cluster: &ClusterState, release: &str, state: &PlanState) -> bool {
    let is_in_use = |route: &Shared| {
        let mut active = cluster.bundles.iter().filter(|(other, _)| cluster.is_active(other));
        active.any(|(_, it)| it.object(&route.id).is_some_and(|it| it.digest == route.digest))
    };
    let bundle = cluster.bundles.get(release).filter(|_| cluster.intent.incremental);
    bundle.is_some_and(|it| installed_routes(cluster, it, state).any(|route| !is_in_use(route)))
}

/// What is written for a version.
pub fn adapt<'a>(
    cluster: &ClusterState<'a>,
    Version { release, object }: Version<'a>,
    state: &PlanState,
) -> Cow<'a, Shared> {
    let mut others = others(cluster, release);
    let last_routed = cluster.bundles.iter().filter(|(other, _)| {
        object.id.is_service() && *other != release && has_left_a_route(cluster, other, state)
    });
    others.extend(last_routed.map(|(_, bundle)| &**bundle));
    let is_routed_by = |bundle: &Bundle| installed_routes(cluster, bundle, state).next().is_some();
    let adapted = match &object.scales {
        Some(workload) if object.id.is_scaled_object() => {
            scaling::pause_by_hand(cluster, workload).map(|pause| object.with_pause(pause))
        }
        // Two releases of one bundle have one version of a VerticalPodAutoscaler, and each needs its own target.
        Some(_)
            if !object.id.is_autoscaler()
                && cluster.bundles.values().filter(|it| it.object(&object.id) == Some(object)).count()
                    > 1 =>
        {
            let mut manifest = object.manifest.clone();
            manifest["metadata"]["annotations"][baton_api::keys::RELEASE] = release.into();
            Some(object.adapted(manifest))
        }
        _ if others.is_empty() => None,
        _ if object.is_pods_budget => budgets::for_serving_pods(cluster, object),
        _ => object.widened(&cluster.bundles[release], &others, is_routed_by),
    };
    let adapted = adapted.map_or(Cow::Borrowed(object), Cow::Owned);
    // Only a release that is alone gives anything away, so an abort never finds it gone.
    let is_offered_too_soon = adapted.handed_to().is_some() && !cluster.is_alone(release);
    let adapted = if is_offered_too_soon { Cow::Owned(adapted.without_hand_to()) } else { adapted };
    // The label `Adopted` is not this application's alone.
    let shut_out = cluster.bundles.iter().filter(|(other, bundle)| {
        *other != release
            && *other != ADOPTED
            && is_network_policy(&object.id)
            && cluster.is_active(other)
            && newly_isolates(object, bundle)
    });
    match Vec::from_iter(shut_out.flat_map(|(other, _)| owners(cluster, other)).filter(|it| *it != ADOPTED))[..]
    {
        [] => adapted,
        ref releases => Cow::Owned(adapted.as_policy_without(releases)),
    }
}

/// A copy of each NetworkPolicy whose installed version would leave out the pods of a release.
pub fn policy_copies<'a>(cluster: &ClusterState<'a>, state: &PlanState) -> Vec<(&'a str, Shared)> {
    let mut copies = Vec::new();
    for (release, bundle) in cluster.bundles.iter().filter(|(release, _)| cluster.is_active(release)) {
        for object in bundle.shared.iter().filter(|it| is_network_policy(&it.id)) {
            let (current, others) = (installed(cluster, &object.id, state), others(cluster, release));
            let entry = |id: &ObjectId| cluster.observed.ledger.as_ref().and_then(|it| it.entry(id));
            let is_confirmed = entry(&object.id).is_some_and(|it| it.digest.is_some() || it.base.is_some());
            if is_confirmed && current.is_some_and(|it| covers_same_pods(it.object, object)) {
                continue;
            }
            let copy = adapt(cluster, Version { release, object }, state).as_policy_of(
                &bundle.application,
                release,
                &owners(cluster, release),
            );
            let verdict = current
                .map_or_else(|| object.judge_as_new(bundle, &others), |it| object.judge_against(it.object));
            // One that exists stays until the policy itself has taken over.
            let exists = entry(&copy.id).is_some();
            if exists || (verdict.timing != Timing::First && verdict.unjudged.is_none() && !others.is_empty())
            {
                copies.push((release.as_str(), copy));
            }
        }
    }
    copies
}

/// What the pods of a release have in `baton.dev/release`. Kept pods are the incumbent's until the contender is alone.
fn owners<'a>(cluster: &ClusterState<'a>, release: &'a str) -> Vec<&'a str> {
    let is_contender = cluster.role_of(release) == Role::Contender;
    let own = cluster.workloads.iter().filter(|it| it.is_of(release) && !(is_contender && it.keeps_pods()));
    Vec::from_iter(std::collections::BTreeSet::from_iter(own.map(|it| it.owner).chain([release])))
}
