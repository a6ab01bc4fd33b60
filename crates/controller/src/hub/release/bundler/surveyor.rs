//! Takes a snapshot of what a Release would adopt in each cluster, and stores that.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError, ParsedRelease, Variant};
use baton_core::model::AppKey;
use baton_core::plan::rollout::ExpectedPlacement;

use super::outlines::Outlines;
use crate::chart::Rendered;
use crate::hub::store::bundles::bundle_name;
use crate::hub::store::{BundleStore, DigestKey, Fleet, ReleaseItem, ReleaseStore, Stores};
use crate::member::{Adopter, ConnectionState, Hub};
use crate::runtime::explain;

/// By cluster.
pub type Snapshots = BTreeMap<String, Snapshot>;

#[derive(Clone)]
pub struct Snapshot {
    pub bundle: Arc<Bundle>,
    /// In Incremental mode it is stored only once it has been compared with the Release's bundle, whose
    /// made-up values come from the snapshot.
    pub stored_as: Option<String>,
}

pub struct Surveyor {
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    digest_key: Arc<DigestKey>,
    fleet: Arc<Fleet>,
    outlines: Outlines,
    hub: Arc<dyn Hub>,
}

impl Surveyor {
    pub fn new(stores: &Stores, hub: Arc<dyn Hub>) -> Self {
        Self {
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            digest_key: stores.digest_key.clone(),
            fleet: stores.fleet.clone(),
            outlines: Outlines::new(stores),
            hub,
        }
    }

    /// `rendered` is these variants' chart, if they have one.
    pub async fn survey(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        placement: &ExpectedPlacement,
        variants: Vec<&Variant>,
        rendered: Option<&Rendered>,
    ) -> Result<Snapshots, BundleError> {
        let mut snapshots = Snapshots::new();
        for variant in variants.into_iter().filter(|_| release.value.adopts) {
            let manifests = rendered.map_or(&variant.spec.manifests, |it| &it.manifests);
            let parsed = (variant.patch(&key.namespace, manifests))
                .and_then(|patched| variant.parse(&key.namespace, &key.name, &patched))
                .map_err(|why| rendered.into_iter().fold(why, |why, it| it.scrub(why)))?;
            for cluster in variant.clusters.iter().filter(|it| placement.vacant.contains(*it)) {
                let snapshot = self.snapshot(key, release, cluster, &parsed).await?;
                snapshots.extend(snapshot.map(|it| (cluster.clone(), it)));
            }
        }
        Ok(snapshots)
    }

    async fn snapshot(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        cluster: &str,
        parsed: &ParsedRelease,
    ) -> Result<Option<Snapshot>, BundleError> {
        let waiting = |why: String| {
            BundleError::Waiting(format!("Nothing was changed, and adoption waits in {cluster}: {why}"))
        };
        let Some(ConnectionState::Up(session)) = self.fleet.connection_state(cluster) else {
            return Err(waiting("it cannot be reached. Skip it to go on without it.".into()));
        };
        let strategy = &*release.value.info.strategy;
        let compares = parsed.is_incremental(strategy);
        let set = self.bundles.set(key, &bundle_name(key, &release.uid), None).filter(|_| compares);
        let bundle = set.as_ref().and_then(|it| it.bundle_in(cluster)).map(AsRef::as_ref);
        let adopter = Adopter { application: key, parsed, strategy, bundle };
        let digest_key = self.digest_key.get().await.map_err(BundleError::Failing)?;
        let Some(snapshot) =
            session.survey(&*self.hub, cluster, &adopter, digest_key).await.map_err(waiting)?
        else {
            return Ok(None);
        };
        let stored_as =
            (!compares || bundle.is_some()).then(|| bundle_name(key, &format!("{}/{cluster}", release.uid)));
        // Once it has a record, what was read may already have been changed by Baton.
        if let Some(name) = &stored_as
            && self.bundles.get(key, name).as_deref() != Some(&snapshot)
            && self
                .releases
                .get(key, &release.name)
                .is_some_and(|it| matches!(it.value.info.record, Ok(None)))
        {
            let compressed = snapshot.compress().map_err(|why| waiting(format!("{why}.")))?;
            self.outlines.publish(key, release, name, &snapshot).await;
            self.bundles.put(key, name, compressed).await.map_err(|error| {
                BundleError::Failing(format!(
                    "Baton cannot store a snapshot in the hub: {}.",
                    explain(&error)
                ))
            })?;
        }
        Ok(Some(Snapshot { bundle: Arc::new(snapshot), stored_as }))
    }
}
