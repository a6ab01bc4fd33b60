//! Notes on workloads that are kept or change in place, where a step or an annotation does less than it seems to.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Way;
use baton_api::keys::CANARY_PODS;

use super::words::about;
use crate::model::{Stage, WorkloadReport};
use crate::plan::rollout::progress::{ClusterRollout, Progress};
use crate::plan::rollout::record::State;
use crate::plan::rollout::strategy::Rollout;
use crate::plan::rollout::text::quote;

pub fn notes(progress: &Progress) -> Vec<String> {
    let Rollout { release, record, .. } = progress.rollout;
    match record.state {
        _ if !record.incremental && !release.annotations.canary_pods.is_empty() => {
            vec![format!("{CANARY_PODS} has no effect, as strategy.mode is Full.")]
        }
        State::Rolling => [at_weight_zero(progress), in_one_step(progress), unknown_pods(progress)]
            .into_iter()
            .flatten()
            .collect(),
        _ => Vec::new(),
    }
}

fn workloads<'a>(cluster: &ClusterRollout<'a>) -> impl Iterator<Item = &'a WorkloadReport> + use<'a> {
    cluster.latest.into_iter().flat_map(|report| &report.workloads)
}

/// An abort then helps only if the cause is something else that the Release changed.
pub fn sick_and_kept(progress: &Progress) -> Option<String> {
    let of_cluster = |cluster| {
        let name = progress.own(cluster)?.trouble.as_ref()?.workload.as_ref()?;
        workloads(cluster).find(|it| it.name == *name && it.way == Way::Kept).map(|_| name)
    };
    about(BTreeSet::from_iter(progress.awaited().filter_map(of_cluster)), ", ", |list| {
        format!("This Release keeps the pods of {list}, and an abort would too.")
    })
}

fn at_weight_zero(progress: &Progress) -> Option<String> {
    let label = &progress.rollout.record.release.label;
    let has_no_weight = |cluster: &&ClusterRollout| {
        let step = progress.rollout.step_in(cluster.recorded, cluster.member);
        cluster.is_at(Stage::Rolling) && step.is_some_and(|step| step.traffic.contender == 0)
    };
    // The contender's pods of each, in the cluster that has the most.
    let mut wanted = BTreeMap::<_, u32>::new();
    for workload in
        progress.awaited().filter(has_no_weight).flat_map(workloads).filter(|it| !it.changes_in_one_step)
    {
        if let Some(own) =
            workload.releases.iter().find(|it| it.label == *label && workload.way.is_in_place())
        {
            let most = wanted.entry(format!("{} {}", workload.kind, workload.name)).or_default();
            *most = own.wanted.max(*most);
        }
    }
    about(wanted.into_iter().filter(|(_, pods)| *pods == 0).map(|(id, _)| id), ", ", |list| {
        format!(
            "At weight 0 nothing changes in place, so no pod of {list} has this Release, unless {CANARY_PODS} names it."
        )
    })
}

fn in_one_step(progress: &Progress) -> Option<String> {
    let is_early =
        |it: &&ClusterRollout| it.intent.and_then(|it| it.incumbent.as_ref()).is_some_and(|it| it.weight > 0);
    let waiting = progress
        .awaited()
        .filter(|it| it.is_at(Stage::Rolling))
        .filter(is_early)
        .flat_map(workloads)
        .filter(|it| it.changes_in_one_step);
    about(BTreeSet::from_iter(waiting.map(|it| format!("{} {}", it.kind, it.name))), ", ", |list| {
        format!("No pod of {list} changes until the step that gives this Release all the traffic.")
    })
}

fn unknown_pods(progress: &Progress) -> Option<String> {
    let has_pod = |cluster: &ClusterRollout, name: &String| {
        // Where no step has come yet, it is not known which workloads will change.
        let is_ahead = progress.rollout.step_in(cluster.recorded, cluster.member).is_none();
        let mut candidates = workloads(cluster).filter(|it| is_ahead || it.way.is_in_place());
        candidates.any(|workload| workload.releases.iter().any(|it| it.pods.contains(name)))
            // Its replacement may have another name.
            || cluster.member.ledger().is_some_and(|ledger| ledger.canary_pods.contains_key(name))
    };
    let named = progress.rollout.release.annotations.canary_pods.iter();
    let unknown = named.filter(|name| !progress.placed().any(|cluster| has_pod(cluster, name)));
    let seen = if progress.placed().all(|it| it.latest.is_some()) { "" } else { " that answers" };
    about(unknown.map(|name| quote(name)), ", ", |list| {
        format!(
            "{CANARY_PODS} names {list}, and no workload that changes in place has such a pod in any cluster{seen}."
        )
    })
}
