//! Hook Jobs, one at a time: before the contender's first pod, and once it is complete.

use std::collections::BTreeMap;

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, PlanState};
use crate::bundle::HookPhase;
use crate::model::{Hooks, Stage};

fn recorded<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = (&'a String, &'a Hooks)> + use<'a> {
    cluster.observed.ledger.iter().flat_map(|ledger| &ledger.hooks)
}

fn is_settled(cluster: &ClusterState, release: &str) -> bool {
    cluster.observed.ledger.as_ref().is_some_and(|ledger| ledger.settled.as_deref() == Some(release))
}

/// What the ledger is to say.
pub fn progress(cluster: &ClusterState, state: &PlanState) -> BTreeMap<String, Hooks> {
    let kept = recorded(cluster).filter(|(release, _)| !state.deleted_hooks.contains(*release));
    let mut all: BTreeMap<_, _> = kept.map(|(release, hooks)| (release.clone(), hooks.clone())).collect();
    // A release that comes back to serve, in a rollback, does not begin its hooks again.
    if let Some(label) = contender(cluster).filter(|label| !is_settled(cluster, label))
        && cluster.bundles.get(label).is_some_and(|bundle| !bundle.hooks.is_empty())
    {
        all.entry(label.into()).or_insert(Hooks { upgrade: cluster.has(Role::Incumbent), done: [].into() });
    }
    for (release, hook) in &state.finished_hooks {
        all.entry(release.clone()).and_modify(|hooks| _ = hooks.done.insert(hook.clone()));
    }
    all
}

fn contender<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    cluster.side(Role::Contender).filter(|side| side.install).map(|side| side.release.label.as_str())
}

/// The contender's next hook, if its moment has come.
pub fn next(cluster: &ClusterState, state: &PlanState) -> Option<(HookPhase, Move)> {
    let release = contender(cluster)?;
    let progress = progress(cluster, state).remove(release)?;
    let moment = match is_settled(cluster, release) {
        false => HookPhase::Pre,
        true if cluster.intent.stage == Stage::Complete => HookPhase::Post,
        true => return None,
    };
    let hook = cluster.bundles.get(release)?.hooks.iter().find(|hook| {
        let applies = if progress.upgrade { hook.on_upgrade } else { hook.on_install };
        hook.moment == moment && applies && !progress.done.contains(&hook.name)
    })?;
    Some((moment, Move::Hook { release: release.into(), hook: hook.name.clone() }))
}

/// Jobs stay, with their logs, for as long as their release is one of the two sides.
pub fn unused(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    let releases = recorded(cluster).map(|(release, _)| release);
    let unused =
        releases.filter(|it| cluster.role_of(it) == Role::Leftover && !state.deleted_hooks.contains(*it));
    unused
        .map(|release| Move::DeleteHooks {
            release: release.clone(),
            gently: cluster.intent.stage == Stage::Aborting,
        })
        .collect()
}
