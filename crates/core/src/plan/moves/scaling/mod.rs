//! Who writes replicas: an autoscaler wherever it can, and Baton while it moves from one step to the next.
//!
//! The change of hands has an order. The autoscalers go, then the sizes that they left are written
//! to the ledger, and only then is anything scaled. So a rollout's extra pods never count in its size.

mod keda;
pub mod sides;

use std::collections::BTreeSet;

pub use keda::{pause_by_hand, pauses};

use super::cluster::{ClusterState, Scaling};
use super::workload::{Role, WorkloadState};
use super::{Move, PlanState, adoption};
use crate::model::{Entry, ObjectId, Sizes, Stage};
use crate::plan::replicas::percent_of;

/// Whether both sides keep a Deployment's pods, and its autoscaler stays in charge of them throughout.
///
/// It does not while a person has set a size, nor until the Deployment is back from a rollout that was overtaken.
pub fn is_left_alone<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> bool {
    may_be_left_alone(cluster, workload) && recorded(cluster).is_none_or(|it| !it.contains_key(workload.name))
}

fn may_be_left_alone<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> bool {
    let mut others =
        cluster.workloads.iter().filter(|it| it.is_part_of_same_workload(workload) && !it.keeps_pods());
    workload.keeps_pods()
        && workload.kind.is_deployment()
        && cluster.intent.sides().all(|side| !side.install || side.scale == 100)
        && !others.any(WorkloadState::runs)
}

/// The autoscalers that any release has for a Deployment.
fn autoscalers_of<'a>(
    cluster: &ClusterState<'a>,
    workload: &'a str,
) -> impl Iterator<Item = &'a ObjectId> + use<'a> {
    cluster.bundles.values().filter_map(move |it| Some(&it.autoscaler_of(workload)?.id))
}

/// Those that a rollout takes over from.
fn autoscalers<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = &'a Entry> + use<'a> {
    let kept = cluster.workloads.iter().filter(|it| is_left_alone(cluster, it));
    let left_alone = Vec::from_iter(kept.flat_map(|it| autoscalers_of(cluster, it.name)));
    let entries = cluster.ledger().into_iter().flat_map(|ledger| &ledger.objects);
    entries.filter(move |entry| entry.scales && entry.id.is_autoscaler() && !left_alone.contains(&&entry.id))
}

fn recorded<'a>(cluster: &ClusterState<'a>) -> Option<&'a Sizes> {
    cluster.ledger()?.sizes.as_ref()
}

/// The release that is to run alone, at a size that no person has set, and does.
fn sole_release<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    let side = cluster.intent.sides().find(|side| side.install && side.percent == 100)?;
    let label = side.release.label.as_str();
    let is_pinned =
        side.scale != 100 && cluster.workloads.iter().any(|it| it.is_of(label) && it.bounds.is_some());
    (!is_pinned && cluster.is_alone(label) && cluster.settled().is_none_or(|it| it == label)).then_some(label)
}

/// What the serving release runs now.
fn running_sizes(cluster: &ClusterState) -> Sizes {
    let serving = cluster.settled().or(cluster.label(Role::Incumbent)).or(cluster.label(Role::Contender));
    let workloads = cluster
        .deployments()
        .filter(|it| serving.is_some_and(|release| it.is_of(release)) && !is_left_alone(cluster, it));
    workloads.filter_map(|it| Some((it.name.to_owned(), it.live?.replicas))).collect()
}

/// The name that a Deployment's size is under. One that was renamed has that of the one behind the same Service.
fn size_name<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>, sizes: &Sizes) -> &'a str {
    let own: BTreeSet<_> =
        cluster.workloads.iter().filter(|it| it.release == workload.release).map(|it| it.name).collect();
    let renamed = cluster
        .workloads
        .iter()
        .filter(|it| !own.contains(it.name) && !it.services.is_disjoint(workload.services));
    let renamed = renamed.filter_map(|it| Some((sizes.get(it.name)?, it.name))).max();
    renamed.filter(|_| !sizes.contains_key(workload.name)).map_or(workload.name, |(_, name)| name)
}

/// None leaves it as its manifest has it.
fn full_size<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>, sizes: &Sizes) -> Option<u32> {
    let bounds = workload.bounds?;
    if cluster.scaling == Scaling::Automatic(workload.release) {
        // An HPA does not come back from zero. KEDA does, unless a person has paused it.
        let may_be_zero = bounds.least == 0 || keda::scales(cluster, workload);
        let running = workload.live.map(|live| live.replicas).filter(|replicas| *replicas > 0 || may_be_zero);
        return running.or(keda::paused_size(cluster, workload, None));
    }
    let size = sizes.get(size_name(cluster, workload, sizes)).copied();
    let size = keda::paused_size(cluster, workload, size).or(size.map(|size| bounds.fit(size)))?;
    Some(percent_of(size, cluster.side(workload.role).map_or(100, |side| side.scale)))
}

/// Leaves each kept Deployment that has an autoscaler, or still has one, at the size that it has.
fn follow_kept(cluster: &mut ClusterState) {
    let is_autoscaled = |it: &WorkloadState| {
        let mut sides = cluster
            .intent
            .sides()
            .filter(|side| side.install)
            .filter_map(|side| cluster.bundles.get(&side.release.label));
        sides.any(|bundle| bundle.autoscaler_of(it.name).is_some())
            || autoscalers_of(cluster, it.name)
                .any(|id| cluster.ledger().is_some_and(|it| it.entry(id).is_some()))
    };
    let all = Vec::from_iter(
        cluster.workloads.iter().map(|it| is_left_alone(cluster, it).then(|| is_autoscaled(it))),
    );
    for (workload, is_autoscaled) in
        cluster.workloads.iter_mut().zip(all).filter_map(|(it, own)| Some((it, own?)))
    {
        let may_be_zero = workload.bounds.take().is_some_and(|it| it.least == 0);
        if let Some(live) = workload.live.filter(|it| is_autoscaled && (it.replicas > 0 || may_be_zero)) {
            (workload.autoscaled, workload.full_size) = (true, live.replicas);
        }
    }
}

/// Settles who writes replicas, and the full size of each autoscaled Deployment. `want` works out what is wanted
/// of each part from its full size.
pub fn size(cluster: &mut ClusterState, want: fn(&mut ClusterState)) {
    follow_kept(cluster);
    want(cluster);
    if cluster.workloads.iter().all(|workload| workload.bounds.is_none())
        && autoscalers(cluster).next().is_none()
    {
        return;
    }
    let sole = sole_release(cluster);
    cluster.scaling = match (recorded(cluster), cluster.ledger().and_then(|it| it.autoscalers.as_ref())) {
        (Some(_), Some(own)) if sole.is_none() && sides::are_for_step(cluster, own) => Scaling::EachSide(own),
        (Some(_), Some(_)) => Scaling::Pausing,
        (Some(_), None) => Scaling::Paused { sole },
        (None, _) => sole.map_or(Scaling::Pausing, Scaling::Automatic),
    };
    let sizes = recorded(cluster).cloned().unwrap_or_else(|| running_sizes(cluster));
    let full_sizes = Vec::from_iter(cluster.workloads.iter().map(|it| full_size(cluster, it, &sizes)));
    for (workload, size) in cluster.workloads.iter_mut().zip(full_sizes) {
        if let Some(size) = size {
            workload.full_size = size;
            workload.autoscaled =
                cluster.scaling == Scaling::Automatic(workload.release) && workload.live.is_some();
        }
    }
    want(cluster);
    sides::follow(cluster, &sizes);
}

/// The autoscalers that have to go before anything else is done.
pub fn removals(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    let adopted = adoption::unlisted(cluster, state).iter().filter(|it| it.id.is_autoscaler()).filter(|it| {
        it.scales.as_ref().is_some_and(|name| {
            !cluster.workloads.iter().any(|it| it.name == name && is_left_alone(cluster, it))
        })
    });
    let present = autoscalers(cluster).map(|entry| &entry.id).chain(adopted.map(|object| &object.id));
    present.filter(|id| !state.removed.contains(id)).cloned().map(Move::Remove).collect()
}

/// Whether Baton may scale. An abort does not wait for KEDA to let go of the contender, nor, if forced, of anything.
pub fn are_gone(cluster: &ClusterState, state: &PlanState) -> bool {
    let is_contenders = |id: &ObjectId| {
        cluster.of(Role::Contender).any(|it| {
            let autoscaler = cluster.bundles.get(it.release).and_then(|bundle| bundle.autoscaler_of(it.name));
            autoscaler.is_some_and(|own| {
                own.autoscaler_name_for(it.release) == id.name
                    || (own.id == *id && cluster.settled() == Some(it.release))
            })
        })
    };
    removals(cluster, state).iter().all(|write| {
        cluster.intent.stage == Stage::Aborting
            && state.failures.is_unfinished(write)
            && (cluster.intent.forced || matches!(write, Move::Remove(id) if is_contenders(id)))
    })
}

/// What the ledger is to say.
pub fn sizes(cluster: &ClusterState, state: &PlanState) -> Option<Sizes> {
    let is_at_size = |release: &str| {
        let mut workloads = cluster.deployments().filter(|workload| workload.is_of(release));
        cluster.settled() == Some(release)
            && workloads.all(|workload| workload.live.is_some() && workload.replicas == workload.wanted)
    };
    match cluster.scaling {
        Scaling::Fixed | Scaling::Automatic(_) => None,
        Scaling::Pausing if are_gone(cluster, state) => Some(
            recorded(cluster).map_or_else(|| running_sizes(cluster), |sizes| sides::grown(cluster, sizes)),
        ),
        Scaling::Paused { sole: Some(release) } if is_at_size(release) => None,
        Scaling::Pausing => recorded(cluster).cloned(),
        Scaling::Paused { .. } | Scaling::EachSide(_) => {
            // A kept Deployment that is whole again goes back to its own autoscaler.
            let is_back = |name: &str| {
                cluster.workloads.iter().any(|it| {
                    it.name == name
                        && may_be_left_alone(cluster, it)
                        && it.live.is_some_and(|live| live.replicas == it.full_size)
                })
            };
            recorded(cluster)
                .map(|sizes| sizes.clone().into_iter().filter(|(name, _)| !is_back(name)).collect())
        }
    }
}

/// Warns of a contender that drops an autoscaler, and so pods.
pub fn notes(cluster: &ClusterState) -> Vec<String> {
    let is_smaller = |workload: &&WorkloadState| {
        cluster.of(Role::Incumbent).any(|old| {
            old.name == workload.name && old.bounds.is_some() && old.full_size > workload.full_size
        })
    };
    let dropped = cluster
        .of(Role::Contender)
        .filter(|it| recorded(cluster).is_some() && it.bounds.is_none() && it.wanted > 0 && !it.keeps_pods());
    let warning = |it: &WorkloadState| {
        format!(
            "Warning: {} has no autoscaler for {}, and its {} replicas are fewer than run now.",
            it.release, it.name, it.full_size
        )
    };
    let in_place = cluster
        .of(Role::Contender)
        .filter(|it| it.way == baton_api::Way::InPlace && it.bounds.is_some() && !it.autoscaled);
    let paused = in_place
        .filter(|it| !cluster.is_alone(it.release) && cluster.installs(it.role))
        .map(|it| format!("Autoscaling of {} is paused while it changes in place.", it.title()));
    dropped.filter(is_smaller).map(warning).chain(paused).collect()
}
