//! Finds the installed values of what a chart makes up anew on every render.

use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError, BundleSet, Reused, Variant, reuse_generated};
use baton_core::model::ObjectId;
use serde_json::Value;
use tokio::task::block_in_place;

use super::installed::Installs;
use super::renderer::unusable;
use super::surveyor::Snapshots;

/// Puts the installed values where the chart makes its own up, in the first of two renders.
///
/// Where the variant's clusters have none, it takes that of another cluster, or of another variant in `set`.
/// But a value that an override gave to other clusters stays theirs.
pub fn reuse(
    installs: Installs,
    set: &BundleSet,
    variant: &Variant,
    snapshots: &Snapshots,
    [first, second]: &[Vec<Value>; 2],
) -> Result<Reused, BundleError> {
    let own = installs.serving_in(&variant.clusters);
    let others = Vec::from_iter(set.bundles.values().cloned().chain(installs.earlier(snapshots.is_empty())));
    let (adopted, adopted_elsewhere): (Vec<_>, Vec<_>) =
        snapshots.iter().partition(|(cluster, _)| variant.clusters.contains(cluster));
    let installed = |id: &ObjectId, place: &str| {
        let is_for_all =
            |it: &&Arc<Bundle>| it.generated.as_ref().is_none_or(|places| places.contains(place));
        let mut found = Vec::from_iter(adopted.iter().filter_map(|(_, it)| it.bundle.original(id)));
        let others =
            others.iter().filter(is_for_all).filter(|_| found.is_empty() || !variant.has_overrides());
        let earlier = own.iter().chain(others).find_map(|bundle| bundle.original(id));
        found.extend(earlier);
        if found.is_empty() {
            found.extend(adopted_elsewhere.iter().filter_map(|(_, it)| it.bundle.original(id)));
        }
        found
    };

    let is_dropped = |id: &ObjectId| !first.iter().any(|it| ObjectId::of(it).as_ref() == Some(id));
    let latest = own.iter().chain(others.iter().filter(|it| it.generated.is_none())).take(1);
    let dropped = Vec::from_iter(
        latest.flat_map(|it| it.own_secrets().filter(is_dropped).filter_map(|id| it.original(&id))),
    );

    let refused = |why: String| unusable(format!("{why}, so give that value in spec.values"));
    let reused = block_in_place(|| reuse_generated(first, second, installed, &dropped)).map_err(refused)?;
    let lost =
        installs.serving().next().filter(|(_, it)| installs.bundles.get(installs.key, &it.bundle).is_none());
    match reused.places.keys().next().zip(lost) {
        Some((place, (_, lost))) => Err(refused(format!(
            "the chart makes up {place}, and the hub has lost the bundle of {}",
            lost.label
        ))),
        None => Ok(reused),
    }
}
