//! Finds the installed values of what a chart makes up anew on every render.

use baton_core::bundle::{BundleError, Reused, reuse_generated};
use baton_core::model::{AppKey, ObjectId};
use baton_core::plan::rollout::Application;
use tokio::task::block_in_place;

use super::installed::{earlier, serving};
use super::preparer::{Prepared, unusable};
use crate::chart::Rendered;
use crate::hub::store::BundleStore;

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
        let adopted = prepared.snapshots.values().filter_map(|it| it.bundle.original(id));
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
