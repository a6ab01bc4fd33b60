//! When the current Release gives up its slot, and when a cluster that fell behind makes it ask again.
//!
//! Say six rollouts each get a slot, and give it up because `us-1` is down. When `us-1` returns, each
//! finds it `Queued`, and so they reach it one slot at a time, as they would have.

use super::progress::{ClusterRollout, Progress};
use super::record::{CatchUp, Record, State};
use super::strategy::Rollout;

/// `record` is the next one, in which a move forwards has set `slot`.
pub fn update(progress: &Progress, record: &mut Record) {
    for cluster in &progress.clusters {
        set_catch_up(record, cluster, catch_up(progress, record, cluster));
    }
    let Rollout { app, release, .. } = progress.rollout;
    if record.slot || app.wait_of(release).is_none() {
        for cluster in Vec::from_iter(progress.clusters.iter().filter(|it| wants_slot(progress, record, it)))
        {
            set_catch_up(record, cluster, Some(CatchUp::Moving));
            record.slot = true;
        }
    }
    record.slot &= is_moving(progress, record)
        || progress.clusters.iter().any(|it| is_catching_up(progress, record, it));
}

fn set_catch_up(record: &mut Record, cluster: &ClusterRollout, catch_up: Option<CatchUp>) {
    record.clusters.entry(cluster.name.into()).and_modify(|recorded| recorded.catch_up = catch_up);
}

fn is_writable(progress: &Progress, cluster: &ClusterRollout) -> bool {
    cluster.member.is_reachable() && !progress.rollout.is_suspended_in(cluster.member)
}

/// Where a cluster stands, before any slot is taken for it.
fn catch_up(progress: &Progress, record: &Record, cluster: &ClusterRollout) -> Option<CatchUp> {
    let Rollout { app, roles, record: old, .. } = progress.rollout;
    let recorded = &record.clusters[cluster.name];
    // Going back never queues.
    let goes_back =
        record.is_undoing() || (record.step < old.step && !old.is_undoing()) || roles.is_uninstalling(app);
    if goes_back || !recorded.placed {
        return None;
    }
    let rollout = Rollout { record, ..progress.rollout };
    let is_sent_a_step =
        record.state == State::Completed || rollout.step_in(recorded, cluster.member).is_some();
    let is_granted_more = recorded.granted > cluster.recorded.granted;
    let has_step = cluster.awaited && record.achieved == Some(record.step);
    let misses_a_move = match is_writable(progress, cluster) {
        // A label has brought it into a step that the rollout is resting at.
        true => is_granted_more && !record.slot,
        false => {
            let is_moving = record.slot && record.state == State::Rolling && is_sent_a_step && !has_step;
            is_moving || is_granted_more || recorded.catch_up.is_some()
        }
    };
    if misses_a_move { Some(CatchUp::Queued) } else { recorded.catch_up.filter(|_| !cluster.achieved) }
}

/// Its report comes first, as it may have all that it needs.
pub fn wants_slot(progress: &Progress, record: &Record, cluster: &ClusterRollout) -> bool {
    record.clusters[cluster.name].catch_up == Some(CatchUp::Queued)
        && is_writable(progress, cluster)
        && (record.slot || cluster.report.is_some())
}

fn is_catching_up(progress: &Progress, record: &Record, cluster: &ClusterRollout) -> bool {
    let has_trouble = progress.own(cluster).is_some_and(|own| own.trouble.is_some());
    let is_held = has_trouble || cluster.is_blocked() || cluster.is_held_by_incumbent();
    // Until the cluster has heard, its report is that of one that may not write.
    let has_just_begun = cluster.recorded.catch_up != Some(CatchUp::Moving);
    record.clusters[cluster.name].catch_up == Some(CatchUp::Moving) && (has_just_begun || !is_held)
}

/// A rollout that only a person, a recovered pod or a returning cluster can move is not moving.
fn is_moving(progress: &Progress, record: &Record) -> bool {
    let lagging = || progress.awaited().filter(|cluster| !cluster.achieved);
    let is_held = progress.step_error().is_some()
        || progress.missing_evidence().is_some()
        || (lagging().next().is_some() && lagging().all(|it| it.is_lost() || it.is_blocked()))
        || progress.awaited().any(ClusterRollout::is_held_by_incumbent);
    let just_moved =
        (record.state, record.step) != (progress.rollout.record.state, progress.rollout.record.step);
    record.state == State::Rolling
        && (record.achieved != Some(record.step) || progress.is_gated(record))
        && !record.unhealthy
        && (just_moved || !is_held)
}
