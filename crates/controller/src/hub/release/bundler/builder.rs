//! Builds a bundle from a Release's manifests, from its rendered chart, or from an earlier bundle. It stores nothing.

use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError, Invalid, ParsedRelease, Reused};
use baton_core::model::AppKey;
use baton_core::plan::rollout::Application;

use super::generated_values;
use super::installed::Incumbents;
use super::preparer::{Prepared, parsed_of, unusable};
use crate::hub::store::{
    BundleStore, ConfigSources, DigestKey, Freshness, ReleaseItem, ReleaseStore, Stores,
};

/// With its compressed form.
type Built = (Bundle, Vec<u8>);

pub struct Builder {
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    sources: Arc<ConfigSources>,
    digest_key: Arc<DigestKey>,
}

impl Builder {
    pub fn new(stores: &Stores) -> Self {
        Self {
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            sources: stores.sources.clone(),
            digest_key: stores.digest_key.clone(),
        }
    }

    pub async fn build(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        application: &Application,
        prepared: &Prepared,
    ) -> Result<Built, BundleError> {
        let adopted = prepared.snapshots.values().map(|it| it.bundle.clone());
        let incumbents = &Incumbents::of(&self.bundles, key, application, adopted);
        if let Some(earlier) = &release.value.bundle_of {
            return self.copy_earlier(key, release, earlier, incumbents);
        }
        let Some(rendered) = &prepared.rendered else {
            return self.build_from_manifests(key, release, incumbents).await;
        };
        let spec = self.releases.fetch_spec(key, release).await?;
        let mut reused = generated_values::reuse(&self.bundles, key, application, prepared, rendered)?;
        incumbents.newest.iter().for_each(|it| it.keep_filled_secrets_live(&mut reused.manifests));
        let built = async {
            let parsed = parsed_of(key, &spec, rendered, &reused.manifests)?;
            let mut bundle = self.bundle(key, release, &parsed, incumbents).await?;
            let keeps_pods = bundle.is_incremental(&spec.strategy) && !reused.places.is_empty();
            if let Some(installed) = incumbents.all().next().filter(|_| keeps_pods) {
                bundle.keep_checksums(&rendered.again, installed);
            }
            bundle.chart = Some(rendered.chart.clone());
            bundle.notes.extend(reused.notes().chain(rendered.note.map(Into::into)));
            let compressed = bundle.compress()?;
            Ok((bundle, compressed))
        };
        built.await.map_err(|why| match why {
            BundleError::Invalid(why) => unusable(why.to_string()),
            other => other,
        })
    }

    fn copy_earlier(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        earlier: &str,
        incumbents: &Incumbents,
    ) -> Result<Built, BundleError> {
        let source = self.releases.get(key, earlier).filter(|it| it.value.info.record().is_some());
        let lost = || BundleError::InvalidConfig(Invalid::NoEarlierBundle(earlier.into()));
        let stored = source.and_then(|it| self.bundles.get(key, it.value.bundle_name()?)).ok_or_else(lost)?;
        // An old migration is not to run on a newer database.
        let mut bundle = (*stored).clone();
        bundle.hooks.clear();
        incumbents.newest.iter().for_each(|it| bundle.keep_restarts_of(it));
        // Nothing is rendered, so no value is new.
        bundle.notes.retain(|note| !note.starts_with(Reused::NOTE));
        let bundle = for_release(bundle, release, incumbents)?;
        let compressed = bundle.compress()?;
        Ok((bundle, compressed))
    }

    pub async fn build_from_manifests(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        incumbents: &Incumbents,
    ) -> Result<Built, BundleError> {
        let spec = self.releases.fetch_spec(key, release).await?;
        let parsed = ParsedRelease::read(&key.namespace, &key.name, &spec.manifests, &spec.config)?;
        let bundle = self.bundle(key, release, &parsed, incumbents).await?;
        if let Some(incumbent) = &incumbents.newest {
            incumbent.check_filled_secrets(&spec.manifests, &bundle).map_err(BundleError::InvalidConfig)?;
        }
        let compressed = bundle.compress().map_err(match spec.config.is_empty() {
            true => BundleError::Invalid,
            false => BundleError::InvalidConfig,
        })?;
        Ok((bundle, compressed))
    }

    async fn bundle(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        parsed: &ParsedRelease,
        incumbents: &Incumbents,
    ) -> Result<Bundle, BundleError> {
        let sources = self.sources.read(key, parsed.sources().cloned().collect(), Freshness::Now).await;
        let digest_key = self.digest_key.get().await.map_err(BundleError::Failing)?;
        let mut bundle = parsed.bundle(&sources.map_err(BundleError::Failing)?, digest_key)?;
        incumbents.newest.iter().for_each(|it| bundle.drop_restarts_unless_changed(it));
        Ok(for_release(bundle, release, incumbents)?)
    }
}

/// All that depends on the Release's strategy and on what runs.
fn for_release(
    mut bundle: Bundle,
    release: &ReleaseItem,
    incumbents: &Incumbents,
) -> Result<Bundle, Invalid> {
    let strategy = &release.value.info.strategy;
    bundle.check_against(strategy)?;
    incumbents.all().try_for_each(|incumbent| bundle.check_change_from(incumbent, strategy))?;
    bundle.advise(strategy, incumbents.all().next());
    Ok(bundle.marked(release.value.bundle_name().unwrap_or_default()))
}
