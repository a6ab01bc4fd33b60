//! Gives each new Release its bundle, once, or stores why it is refused.

mod build_id;
mod builder;
mod generated_values;
mod installed;
mod outlines;
mod preparer;

use std::collections::BTreeSet;
use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError};
use baton_core::model::AppKey;
use baton_core::plan::rollout::{Application, Refusal, ReleaseInfo};

use self::build_id::build_id;
use self::builder::Builder;
use self::installed::Incumbents;
use self::outlines::Outlines;
pub use self::preparer::Preparer;
use self::preparer::Snapshots;
use crate::hub::store::bundles::{bundle_name, prefix};
use crate::hub::store::{BundleStore, ReleaseItem, ReleaseStore, Stores};
use crate::runtime::{explain, is_outdated};

pub struct Bundler {
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    preparer: Arc<Preparer>,
    builder: Builder,
    outlines: Outlines,
}

/// A bundle that passes every check.
struct Accepted {
    bundle: Arc<Bundle>,
    /// Its compressed form, if it has yet to be stored.
    unstored: Option<Vec<u8>>,
    snapshots: Snapshots,
}

/// The UIDs of the unstarted Releases whose ReleaseContents have been written.
pub type Outlined = BTreeSet<String>;

fn cannot_store(error: kube::Error) -> BundleError {
    BundleError::Failing(format!("Baton cannot store the bundle in the hub: {}.", explain(&error)))
}

impl Bundler {
    pub fn new(stores: &Stores, preparer: Arc<Preparer>) -> Self {
        Self {
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            preparer,
            builder: Builder::new(stores),
            outlines: Outlines::new(stores),
        }
    }

    /// Bundles the Releases that have no record, and puts each outcome in `application`, whose Releases
    /// are in the same order. Says whether a call failed, and is to be tried again.
    pub async fn bundle_unstarted(
        &self,
        key: &AppKey,
        releases: &mut [ReleaseItem],
        application: &mut Application,
        outlined: &mut Outlined,
    ) -> bool {
        let is_unstarted = |release: &ReleaseItem| matches!(release.value.info.record, Ok(None));
        let is_final = |release: &ReleaseItem| release.value.refusal.as_ref().is_some_and(|it| it.is_final());
        let may_start =
            |uid: &str| releases.iter().any(|it| it.uid == uid && is_unstarted(it) && !is_final(it));
        self.preparer.retain(key, may_start);
        outlined.retain(|uid| may_start(uid));

        let mut has_failed = false;
        for (index, release) in releases.iter_mut().enumerate() {
            if !is_unstarted(release) || release.value.info.deleting || application.terminating {
                continue;
            }
            let info = match self.judge(key, release, application, &mut has_failed).await {
                Ok(accepted) => self.store(key, release, accepted, outlined).await,
                Err(why) => Err(why),
            };
            has_failed |= matches!(info, Err(BundleError::Failing(_)));
            let without_bundle = |why| ReleaseInfo { bundle: Err(why), ..(*release.value.info).clone() };
            application.releases[index] = Arc::new(info.unwrap_or_else(without_bundle));
        }
        has_failed
    }

    /// Like [`Self::find_or_build`], but it heeds an earlier refusal and stores a new one. That comes
    /// before the status, which alone would pass for an earlier Baton's. `release` becomes the version written.
    async fn judge(
        &self,
        key: &AppKey,
        release: &mut ReleaseItem,
        application: &Application,
        has_failed: &mut bool,
    ) -> Result<Accepted, BundleError> {
        if self.bundles.get(key, &bundle_name(key, &release.uid)).is_some() {
            return self.find_or_build(key, release, application, true).await;
        }
        let earlier = release.value.refusal.clone();
        if let Some(earlier) = earlier.as_ref()
            && earlier.is_settled(build_id().await)
        {
            return Err(earlier.error());
        }
        let outcome = self.find_or_build(key, release, application, false).await;
        *has_failed |= matches!(outcome, Err(BundleError::Failing(_)));
        if earlier.is_none() && outcome.as_ref().err().and_then(Refusal::message_of).is_none() {
            return outcome;
        }
        let (outcome, refusal) =
            Refusal::decide(earlier.as_deref(), &release.value.info.identity, build_id().await, outcome);
        let Some(refusal) = refusal else { return outcome };
        match self.releases.write_refusal(key, release, &refusal).await {
            Ok(()) => {
                if let Some(written) =
                    self.releases.get(key, &release.name).filter(|it| it.uid == release.uid)
                {
                    *release = written;
                }
            }
            Err(error) => {
                *has_failed = true;
                if !is_outdated(&error) {
                    tracing::warn!(
                        "{key}: cannot store why {} is invalid: {}",
                        release.name,
                        explain(&error)
                    );
                }
            }
        }
        outcome
    }

    async fn find_or_build(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        application: &Application,
        is_cached: bool,
    ) -> Result<Accepted, BundleError> {
        let prepared = self.preparer.prepared(key, release, application, is_cached)?;
        let (bundle, unstored) =
            match self.bundles.fetch(key, &bundle_name(key, &release.uid)).await.map_err(cannot_store)? {
                Some(bundle) => (bundle, None),
                None => {
                    let (bundle, compressed) =
                        self.builder.build(key, release, application, &prepared).await?;
                    (Arc::new(bundle), Some(compressed))
                }
            };
        Ok(Accepted { bundle, unstored, snapshots: prepared.snapshots })
    }

    /// Gives the Release with what the planner has to know of its bundle.
    async fn store(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        Accepted { bundle, unstored, snapshots }: Accepted,
        outlined: &mut Outlined,
    ) -> Result<ReleaseInfo, BundleError> {
        let needs_outline = match unstored {
            Some(compressed) => {
                self.bundles
                    .put(key, &bundle_name(key, &release.uid), compressed)
                    .await
                    .map_err(cannot_store)?;
                true
            }
            // The controller that stored it may have got no further.
            None => !outlined.contains(&release.uid) && !self.outlines.exists(key, release).await,
        };
        if needs_outline {
            self.outlines.publish(key, release, &bundle).await;
        }
        outlined.insert(release.uid.clone());
        let stored = snapshots.into_iter().map(|(cluster, it)| Some((cluster, it.stored_as?)));
        let Some(snapshots) = stored.collect() else {
            self.preparer.ask(key, release);
            return Err(BundleError::Waiting("Comparing what runs with the Release.".into()));
        };
        Ok(ReleaseInfo {
            lacks_deployments: bundle.workloads.is_empty(),
            cluster_scoped: bundle.shared.iter().map(|it| &it.id).find(|id| id.is_cluster_scoped()).cloned(),
            snapshots,
            ..(*release.value.info).clone()
        })
    }

    /// Stores a bundle that is missing or damaged, if its Release can give the same one again.
    pub async fn restore(&self, key: &AppKey, releases: &[ReleaseItem], name: &str) -> kube::Result<()> {
        // The name is from a record, which whoever may force in the namespace can write.
        let lost = name.starts_with(&prefix(key)) && self.bundles.get(key, name).is_none();
        let source = releases.iter().find(|release| lost && release.value.bundle_name() == Some(name));
        let Some(release) =
            source.filter(|release| !release.value.has_chart && release.value.bundle_of.is_none())
        else {
            return Ok(());
        };
        match self.builder.build_from_manifests(key, release, &Incumbents::default()).await {
            // The hub's config may have changed since it was pinned.
            Ok((bundle, compressed)) if !bundle.has_hub_content() => {
                self.bundles.put(key, name, compressed).await
            }
            Err(BundleError::Failing(why)) => Err(kube::Error::Service(why.into())),
            _ => Ok(()),
        }
    }
}
