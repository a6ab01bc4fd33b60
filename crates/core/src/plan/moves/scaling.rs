//! Who writes replicas: an autoscaler while one release has everything, and Baton at any other time.
//!
//! The change of hands has an order. The autoscalers go, then the sizes that they left are written
//! to the ledger, and only then is anything scaled. So a rollout's extra pods never count in its size.

use std::collections::BTreeSet;

use super::cluster::{ClusterState, Scaling};
use super::workload::{Role, WorkloadState};
use super::{Move, PlanState, adoption};
use crate::model::{Entry, Sizes};
use crate::plan::replicas::percent_of;

fn autoscalers<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = &'a Entry> + use<'a> {
    cluster.observed.ledger.iter().flat_map(|ledger| &ledger.objects).filter(|entry| entry.scales)
}

fn settled<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    cluster.observed.ledger.as_ref()?.settled.as_deref()
}

fn recorded<'a>(cluster: &ClusterState<'a>) -> Option<&'a Sizes> {
    cluster.observed.ledger.as_ref()?.sizes.as_ref()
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

/// Settles who writes replicas, and the full size of each autoscaled Deployment.
pub fn size(cluster: &mut ClusterState) {
    let bundles = cluster.intent.sides().filter_map(|side| cluster.bundles.get(&side.release.label));
    let has_autoscaler = cluster.workloads.iter().any(|workload| workload.bounds.is_some())
        || autoscalers(cluster).next().is_some()
        || bundles.flat_map(|bundle| &bundle.shared).any(|object| object.scales.is_some());
    cluster.scaling = match (recorded(cluster), sole_release(cluster)) {
        _ if !has_autoscaler => return,
        (Some(_), _) => Scaling::Paused,
        (None, Some(release)) => Scaling::Automatic(release),
        (None, None) => Scaling::Pausing,
    };
    let sizes = recorded(cluster).cloned().unwrap_or_else(|| running_sizes(cluster));
    let full_size = |workload: &WorkloadState| {
        let bounds = workload.bounds?;
        if cluster.scaling == Scaling::Automatic(workload.release) {
            // An autoscaler that may not go to zero also does not come back from it.
            return workload
                .live
                .map(|live| live.replicas)
                .filter(|replicas| *replicas > 0 || bounds.least == 0);
        }
        let own: BTreeSet<_> =
            cluster.workloads.iter().filter(|it| it.release == workload.release).map(|it| it.name).collect();
        let renamed = cluster
            .workloads
            .iter()
            .filter(|it| !own.contains(it.name) && !it.services.is_disjoint(workload.services));
        let size = sizes.get(workload.name).or_else(|| renamed.filter_map(|it| sizes.get(it.name)).max())?;
        Some(percent_of(bounds.fit(*size), cluster.side(workload.role).map_or(100, |side| side.scale)))
    };
    let full_sizes: Vec<_> =
        cluster.workloads.iter().map(|workload| (full_size(workload), cluster.side(workload.role))).collect();
    for (workload, (size, side)) in cluster.workloads.iter_mut().zip(full_sizes) {
        if let Some(size) = size {
            (workload.full_size, workload.wanted) =
                (size, side.map_or(0, |side| percent_of(size, side.percent)));
            workload.autoscaled = cluster.scaling == Scaling::Automatic(workload.release);
        }
    }
}

/// The autoscalers that have to go before anything else is done.
pub fn removals(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    let adopted = adoption::unlisted(cluster, state).iter().filter(|object| object.scales.is_some());
    let present = autoscalers(cluster).map(|entry| &entry.id).chain(adopted.map(|object| &object.id));
    present.filter(|id| !state.removed.contains(id)).cloned().map(Move::Remove).collect()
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
        Scaling::Pausing => removals(cluster, state).is_empty().then(|| running_sizes(cluster)),
        Scaling::Paused => {
            recorded(cluster).filter(|_| !sole_release(cluster).is_some_and(is_at_size)).cloned()
        }
    }
}

pub fn notes(cluster: &ClusterState) -> Vec<String> {
    if recorded(cluster).is_none_or(Sizes::is_empty) {
        return Vec::new();
    }
    let dropped = cluster
        .of(Role::Contender)
        .filter(|workload| workload.bounds.is_none() && workload.wanted > 0)
        .filter(|workload| {
            cluster.of(Role::Incumbent).any(|old| {
                old.name == workload.name && old.bounds.is_some() && old.full_size > workload.full_size
            })
        });
    let dropped = dropped.map(|workload| {
        format!(
            "Warning: {} has no autoscaler for {}, and its {} replicas are fewer than run now.",
            workload.release, workload.name, workload.full_size
        )
    });
    let is_scaled = cluster.intent.sides().any(|side| side.install && side.scale != 100);
    let until = if is_scaled { "while baton.dev/scale is set" } else { "until one release has everything" };
    dropped.chain([format!("Autoscaling is paused {until}.")]).collect()
}
