//! What a status says of batches, and of the clusters that an application lacks, joins and leaves.

use baton_api::{BatchProgress, ClusterChange};

use super::words::about;
use crate::model::Report;
use crate::plan::rollout::follow::{Drift, awaited_before_leaving, holds_clusters};
use crate::plan::rollout::progress::{ClusterRollout, Progress};
use crate::plan::rollout::record::{ClusterRecord, Record};
use crate::plan::rollout::strategy::Rollout;
use crate::plan::rollout::text::{list, quote};

pub fn batch(record: &Record) -> Option<BatchProgress> {
    let (number, count) = (record.batch? as u32 + 1, record.batches() as u32);
    (count > 0).then_some(BatchProgress { number, count })
}

/// Such as `Clusters: 4 done, 34 waiting, and in this batch e, f.`
pub fn batches(progress: &Progress) -> Option<String> {
    let current = progress.rollout.record.batch?;
    let batches = || progress.clusters.iter().filter_map(|it| Some((it.name, it.recorded.batch?, it)));
    let is_sound = |it: &ClusterRollout| it.latest.is_some_and(Report::achieved);
    let done = batches().filter(|it| it.1 < current && is_sound(it.2));
    let waiting = batches().filter(|it| it.1 > current);
    about(batches().filter(|it| it.1 == current).map(|it| it.0), ", ", |list| {
        format!("Clusters: {} done, {} waiting, and in this batch {list}.", done.count(), waiting.count())
    })
}

/// Such as `shop-1 joins eu-3, and leaves eu-1`.
pub fn change(serving: &str, ClusterChange { join, leave }: &ClusterChange) -> String {
    let parts =
        [about(join, ", ", |it| format!("joins {it}")), about(leave, ", ", |it| format!("leaves {it}"))];
    format!("{serving} {}", Vec::from_iter(parts.into_iter().flatten()).join(", and "))
}

/// How the clusters that the application runs in differ from those that its placement has now.
pub fn drift(progress: &Progress) -> Vec<String> {
    let Rollout { app, roles, record, .. } = progress.rollout;
    let Some(serving) = roles.at_rest().filter(|_| record.follow.is_none()) else { return Vec::new() };
    let drift = Drift::of(app, serving);
    let aborted = app.releases.iter().filter(|it| {
        holds_clusters(it, serving.release) && (it.aborted || it.record().is_some_and(Record::is_undoing))
    });
    let aborted = about(aborted.map(|it| &it.name), ", ", |list| {
        format!(" Its follow Release {list} is aborted: delete that to try again.")
    });
    let lacking = about(drift.lacking(), ", ", |list| {
        let then =
            if app.follows { aborted.unwrap_or_default() } else { " The next Release goes there.".into() };
        format!("Cluster {list} matches the placement, and lacks the application.{then}")
    });

    let draining = app.clusters(&drift.running).filter_map(|it| Some((&it.name, quote(it.spec.draining()?))));
    let (leaving, staying): (Vec<_>, Vec<_>) = draining.partition(|(name, _)| drift.is_unwanted(name));
    let name = |(name, why): &(&String, String)| format!("{name} ({why})");
    let staying = about(staying.iter().map(name), ", ", |list| {
        let why = drift.wanted.as_ref().err().map(|why| format!(", as {why}")).unwrap_or_default();
        format!("Cluster {list} is draining, and the application stays: it has nowhere else to go{why}.")
    });
    let leaving = about(leaving.iter().map(name), ", ", |clusters| {
        let when = match list(awaited_before_leaving(progress, &drift), ", ") {
            _ if !app.follows => " with its next Release".into(),
            others if others.is_empty() || !serving.record.is_of(&record.release) => String::new(),
            others => format!(" once it serves in {others}"),
        };
        format!("Cluster {clusters} is draining, and the application leaves it{when}.")
    });
    let is_unmatched = |(name, recorded): &(&String, &ClusterRecord)| {
        recorded.leaving && app.members.get(*name).is_some_and(|it| !it.info.is_draining())
    };
    let unmatched = about(record.clusters.iter().filter(is_unmatched).map(|it| it.0), ", ", |clusters| {
        format!(
            "It leaves {clusters} once it serves in {}.",
            list(awaited_before_leaving(progress, &drift), ", ")
        )
    });
    let unplaced = drift.wanted.as_ref().err().filter(|_| app.follows && staying.is_none());
    let unplaced = unplaced.map(|why| format!("It stays where it runs, as {why}."));
    [lacking, staying, leaving, unmatched, unplaced].into_iter().flatten().collect()
}
