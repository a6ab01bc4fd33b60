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
use crate::model::{Entry, Ledger, ObjectId, Sizes, Stage};
use crate::plan::replicas::percent_of;

fn ledger<'a>(cluster: &ClusterState<'a>) -> Option<&'a Ledger> {
    cluster.observed.ledger.as_deref()
}

fn autoscalers<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = &'a Entry> + use<'a> {
    ledger(cluster)
        .into_iter()
        .flat_map(|ledger| &ledger.objects)
        .filter(|entry| entry.scales && entry.id.is_autoscaler())
}

fn settled<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    ledger(cluster)?.settled.as_deref()
}

fn recorded<'a>(cluster: &ClusterState<'a>) -> Option<&'a Sizes> {
    ledger(cluster)?.sizes.as_ref()
}

/// The release that is to run alone, at a size that no person has set, and does.
fn sole_release<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    let side = cluster.intent.sides().find(|side| side.install && side.percent == 100)?;
    let label = side.release.label.as_str();
    let is_pinned =
        side.scale != 100 && cluster.workloads.iter().any(|it| it.release == label && it.bounds.is_some());
    (!is_pinned && cluster.is_alone(label) && settled(cluster).is_none_or(|it| it == label)).then_some(label)
}

/// What the serving release runs now.
fn running_sizes(cluster: &ClusterState) -> Sizes {
    let serving = settled(cluster).or(cluster.label(Role::Incumbent)).or(cluster.label(Role::Contender));
    let workloads = cluster
        .workloads
        .iter()
        .filter(|workload| Some(workload.release) == serving && workload.live.is_some());
    workloads.map(|workload| (workload.name.to_owned(), workload.replicas())).collect()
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

/// Settles who writes replicas, and the full size of each autoscaled Deployment.
pub fn size(cluster: &mut ClusterState) {
    if cluster.workloads.iter().all(|workload| workload.bounds.is_none())
        && autoscalers(cluster).next().is_none()
    {
        return;
    }
    let sole = sole_release(cluster);
    cluster.scaling = match (recorded(cluster), ledger(cluster).and_then(|it| it.autoscalers.as_ref())) {
        (Some(_), Some(own)) if sole.is_none() && sides::are_for_step(cluster, own) => Scaling::EachSide(own),
        (Some(_), Some(_)) => Scaling::Pausing,
        (Some(_), None) => Scaling::Paused { sole },
        (None, _) => sole.map_or(Scaling::Pausing, Scaling::Automatic),
    };
    let sizes = recorded(cluster).cloned().unwrap_or_else(|| running_sizes(cluster));
    let full_sizes: Vec<_> =
        cluster.workloads.iter().map(|it| (full_size(cluster, it, &sizes), cluster.side(it.role))).collect();
    for (workload, (size, side)) in cluster.workloads.iter_mut().zip(full_sizes) {
        if let Some(size) = size {
            (workload.full_size, workload.wanted) =
                (size, side.map_or(0, |side| percent_of(size, side.percent)));
            workload.autoscaled =
                cluster.scaling == Scaling::Automatic(workload.release) && workload.live.is_some();
        }
    }
    sides::follow(cluster, &sizes);
}

/// The autoscalers that have to go before anything else is done.
pub fn removals(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    let adopted =
        adoption::unlisted(cluster, state).iter().filter(|it| it.scales.is_some() && it.id.is_autoscaler());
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
                    || (own.id == *id && settled(cluster) == Some(it.release))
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
        let mut workloads = cluster.workloads.iter().filter(|workload| workload.release == release);
        settled(cluster) == Some(release)
            && workloads.all(|workload| workload.live.is_some() && workload.replicas() == workload.wanted)
    };
    match cluster.scaling {
        Scaling::Fixed | Scaling::Automatic(_) => None,
        Scaling::Pausing if are_gone(cluster, state) => Some(
            recorded(cluster).map_or_else(|| running_sizes(cluster), |sizes| sides::grown(cluster, sizes)),
        ),
        Scaling::Paused { sole: Some(release) } if is_at_size(release) => None,
        Scaling::Pausing | Scaling::Paused { .. } | Scaling::EachSide(_) => recorded(cluster).cloned(),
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
        .filter(|it| recorded(cluster).is_some() && it.bounds.is_none() && it.wanted > 0);
    let warning = |it: &WorkloadState| {
        format!(
            "Warning: {} has no autoscaler for {}, and its {} replicas are fewer than run now.",
            it.release, it.name, it.full_size
        )
    };
    dropped.filter(is_smaller).map(warning).collect()
}
