//! Finds the installed values of what a chart makes up anew on every render.

use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError, Reused, reuse_generated};
use baton_core::model::{AppKey, ObjectId, ReleaseRef};
use baton_core::plan::rollout::{Application, Record};
use tokio::task::block_in_place;

use super::preparer::{Prepared, unusable};
use crate::chart::Rendered;
use crate::hub::store::BundleStore;

fn started(application: &Application) -> impl Iterator<Item = &Record> {
    application.releases.iter().rev().filter_map(|release| release.record()).filter(|it| !it.retired)
}

fn serving(application: &Application) -> impl Iterator<Item = &ReleaseRef> {
    let ledgers = application.members.values().filter_map(|member| member.ledger());
    let incumbents =
        started(application).take(1).flat_map(|it| it.incumbents()).filter(|it| !it.is_adopted());
    ledgers.filter_map(|ledger| ledger.settled_release()).chain(incumbents)
}

/// The bundles of what serves, and then, `with_others`, of whatever else may have pods, the newest first.
pub fn earlier(
    bundles: &BundleStore,
    key: &AppKey,
    application: &Application,
    with_others: bool,
) -> Vec<Arc<Bundle>> {
    let not_started = application
        .releases
        .iter()
        .rev()
        .filter(|it| it.record().is_none())
        .filter_map(|it| it.bundle.as_deref().ok());
    let others = started(application).map(|record| record.release.bundle.as_str()).chain(not_started);
    let names = serving(application).map(|it| it.bundle.as_str()).chain(others.filter(|_| with_others));
    names.filter_map(|name| bundles.get(key, name)).collect()
}

/// Puts the installed values where the chart makes its own up.
pub fn reuse(
    bundles: &BundleStore,
    key: &AppKey,
    application: &Application,
    prepared: &Prepared,
    rendered: &Rendered,
) -> Result<Reused, BundleError> {
    let earlier = earlier(bundles, key, application, prepared.snapshots.is_empty());
    let installed = |id: &ObjectId| {
        let adopted = prepared.snapshots.values().filter_map(|(_, snapshot)| snapshot.original(id));
        adopted.chain(earlier.iter().find_map(|bundle| bundle.original(id))).collect()
    };

    let is_dropped =
        |id: &ObjectId| !rendered.manifests.iter().any(|it| ObjectId::of(it).as_ref() == Some(id));
    let dropped = earlier
        .iter()
        .take(1)
        .flat_map(|it| it.own_secrets().filter(is_dropped).filter_map(|id| it.original(&id)));
    let dropped: Vec<_> = dropped.collect();

    let refused = |why: String| unusable(format!("{why}, so give that value in spec.values"));
    let reused =
        block_in_place(|| reuse_generated(&rendered.manifests, &rendered.again, installed, &dropped))
            .map_err(refused)?;
    match (
        reused.places.keys().next(),
        serving(application).next().filter(|it| bundles.get(key, &it.bundle).is_none()),
    ) {
        (Some(place), Some(lost)) => Err(refused(format!(
            "the chart makes up {place}, and the hub has lost the bundle of {}",
            lost.label
        ))),
        _ => Ok(reused),
    }
}
