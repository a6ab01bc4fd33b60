//! Which of a step's clusters take it together.
//!
//! Say a step has `batch: 2` and selects `a` to `e`. Its batches are `a b`, `c d` and `e`. They are written down
//! on entering the step, so a label that changes later moves no other cluster to another batch.

use super::application::{Application, ReleaseInfo};
use super::record::Record;
use super::strategy::selects;

/// Sends the clusters forwards to a step, or its first batch.
pub fn enter(app: &Application, release: &ReleaseInfo, record: &mut Record, step: usize) {
    clear(record);
    record.step = step;
    record.batch = release.strategy.steps.get(step).and_then(|step| step.batch.as_ref()).map(|_| 0);
    assign(app, release, record);
}

/// Has all of the step's clusters move at once.
pub fn clear(record: &mut Record) {
    record.batch = None;
    record.clusters.values_mut().for_each(|recorded| recorded.batch = None);
}

/// Gives each cluster that the step selects a batch. One that comes to match later goes after all the others.
pub fn assign(app: &Application, release: &ReleaseInfo, record: &mut Record) {
    let Some(step) = release.strategy.steps.get(record.step).filter(|_| record.batch.is_some()) else {
        return;
    };
    let first = record.batches();
    let selected = record.clusters.iter_mut().filter(|(name, recorded)| {
        recorded.placed && app.members.get(*name).is_some_and(|it| selects(step, &it.info.labels))
    });
    let selected = Vec::from_iter(selected.map(|(_, recorded)| recorded));
    let size = step.batch_size(selected.len()).unwrap_or(usize::MAX);
    for (index, recorded) in selected.into_iter().filter(|it| it.batch.is_none()).enumerate() {
        recorded.batch = Some(first + index / size);
    }
}

/// Goes on to the next batch, which has a gate of its own.
pub fn advance(record: &mut Record) {
    record.batch = record.batch.map(|batch| batch + 1);
    record.achieved = record.step.checked_sub(1);
}
