//! Hook Jobs, one at a time: before a release's first pod, and once it is complete.

use std::collections::BTreeMap;

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, PlanState};
use crate::bundle::{HookPhase, job_name};
use crate::model::{Hold, Hooks, Stage};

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
    if let Some(label) = new_incumbent(cluster)
        && cluster.bundles.get(label).is_some_and(|bundle| !bundle.hooks.is_empty())
    {
        all.entry(label.into()).or_insert(Hooks { upgrade: cluster.has(Role::Leftover), done: [].into() });
    }
    for (release, hook) in &state.finished_hooks {
        all.entry(release.clone()).and_modify(|hooks| _ = hooks.done.insert(hook.clone()));
    }
    all
}

fn contender<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    cluster.side(Role::Contender).filter(|side| side.install).map(|side| side.release.label.as_str())
}

/// An incumbent that completed while this cluster was skipped, and is now to get its first pods here.
fn new_incumbent<'a>(cluster: &ClusterState<'a>) -> Option<&'a str> {
    let release = &cluster.side(Role::Incumbent)?.release;
    let settled = cluster.observed.ledger.as_ref().and_then(|ledger| ledger.settled_release());
    let is_new = settled.is_none_or(|settled| settled.sequence < release.sequence)
        && !cluster.of(Role::Incumbent).any(|it| it.runs() && !it.keeps_pods())
        && cluster.of(Role::Incumbent).any(|workload| workload.wanted > 0);
    is_new.then_some(&release.label)
}

/// The hooks whose moment has come.
#[derive(Default)]
pub struct Due<'a> {
    pub moves: Vec<Move>,
    pub hold: Option<Hold>,
    /// The releases that get no pod yet.
    pub before_pods: Vec<&'a str>,
}

pub fn due<'a>(cluster: &ClusterState<'a>, state: &PlanState) -> Due<'a> {
    let incumbent = new_incumbent(cluster).map(|release| (release, HookPhase::Pre));
    let contender = contender(cluster).and_then(|release| match is_settled(cluster, release) {
        false => Some((release, HookPhase::Pre)),
        true => (cluster.intent.stage == Stage::Complete).then_some((release, HookPhase::Post)),
    });
    let mut due = Due::default();
    for (release, moment) in incumbent.into_iter().chain(contender) {
        let Some(hook) = next(cluster, state, release, moment) else { continue };
        due.before_pods.extend((moment == HookPhase::Pre).then_some(release));
        if due.hold.is_none() {
            let is_waived = cluster.intent.forced
                && cluster.role_of(release) == Role::Incumbent
                && state.failures.refusal(release).is_some();
            due.hold = (!is_waived).then(|| Hold::Hook { job: job_name(release, hook) });
            due.moves.push(Move::Hook { release: release.into(), hook: hook.into() });
        }
    }
    due
}

fn next<'a>(
    cluster: &ClusterState<'a>,
    state: &PlanState,
    release: &str,
    moment: HookPhase,
) -> Option<&'a str> {
    let progress = progress(cluster, state).remove(release)?;
    let hook = cluster.bundles.get(release)?.hooks.iter().find(|hook| {
        let applies = if progress.upgrade { hook.on_upgrade } else { hook.on_install };
        hook.moment == moment && applies && !progress.done.contains(&hook.name)
    })?;
    Some(&hook.name)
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
