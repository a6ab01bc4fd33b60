//! Makes a Release's bundle, once.

use std::sync::Arc;

use baton_api::ReleaseSpec;
use baton_core::bundle::{Bundle, BundleError, Invalid, ParsedRelease};
use baton_core::model::AppKey;
use baton_core::plan::rollout::{Application, ReleaseInfo};

use super::Hub;
use super::bundles::{bundle_name, prefix};
use super::preparing::{Prepared, parsed_of, unusable};
use super::releases::Known;
use super::sources::Freshness;
use crate::runtime::{deadline, explain};

impl Hub {
    /// Makes and stores the bundle of a Release that has no role yet, unless that has been done.
    /// Gives the Release with what its admission has to know of that.
    pub(super) async fn bundle_newcomer(
        &self,
        key: &AppKey,
        release: &Known,
        application: &Application,
    ) -> Result<ReleaseInfo, BundleError> {
        if let Some(invalid) = release.fact.invalid.get() {
            return Err(invalid.clone().into());
        }
        let name = bundle_name(key, &release.uid);
        let failing = |error| {
            BundleError::Failing(format!("Baton cannot store the bundle in the hub: {}.", explain(&error)))
        };
        let prepared = self.prepared(key, release, application, self.stored_bundle(key, &name).is_some())?;
        // It is never made twice, and the watch may not show it yet.
        if self.stored_bundle(key, &name).is_none()
            && let Some(found) = deadline(self.secrets().get_opt(&name)).await.map_err(failing)?
        {
            self.seen.bundles.absorb(&found);
        }
        let bundle = match self.stored_bundle(key, &name) {
            Some(bundle) => {
                // The controller that stored it may have got no further.
                let unsure = !std::mem::replace(&mut release.fact.preparation.lock().outlined, true);
                if unsure && !self.has_outline(key, release).await {
                    self.publish_outline(key, release, &bundle).await;
                }
                bundle
            }
            None => {
                let built = self.build_first(key, release, application, &prepared).await;
                if let Err(BundleError::Invalid(invalid)) = &built {
                    release.fact.invalid.get_or_init(|| invalid.clone());
                }
                let (bundle, compressed) = built?;
                self.store(key, &name, compressed).await.map_err(failing)?;
                self.publish_outline(key, release, &bundle).await;
                release.fact.preparation.lock().outlined = true;
                Arc::new(bundle)
            }
        };
        Ok(ReleaseInfo {
            cluster_scoped: bundle
                .shared
                .iter()
                .map(|object| &object.id)
                .find(|id| id.is_cluster_scoped())
                .cloned(),
            snapshots: prepared.snapshots.into_iter().map(|(cluster, (name, _))| (cluster, name)).collect(),
            ..(*release.fact.candidate).clone()
        })
    }

    /// Stores a bundle that is missing or damaged, if its Release can give the same one again.
    pub(super) async fn restore_bundle(
        &self,
        key: &AppKey,
        releases: &[Known],
        name: &str,
    ) -> kube::Result<()> {
        // The name is from a record, which the namespace's users can write.
        let lost = name.starts_with(&prefix(key)) && self.stored_bundle(key, name).is_none();
        let source = releases.iter().find(|release| lost && release.fact.bundle_name() == Some(name));
        let Some(release) =
            source.filter(|release| !release.fact.has_chart && release.fact.bundle_of.is_none())
        else {
            return Ok(());
        };
        match self.build_from_manifests(key, release).await {
            // The hub's config may have changed since it was pinned.
            Ok((bundle, compressed)) if bundle.pinned.iter().all(|copy| copy.source.is_none()) => {
                self.store(key, name, compressed).await
            }
            Err(BundleError::Failing(why)) => Err(kube::Error::Service(why.into())),
            _ => Ok(()),
        }
    }

    pub(super) async fn spec_of(&self, key: &AppKey, release: &Known) -> Result<ReleaseSpec, BundleError> {
        let found = deadline(self.release_api(key).get(&release.name)).await.map_err(|error| explain(&error));
        let found = found.and_then(|found| match found.metadata.uid.as_ref() == Some(&release.uid) {
            true => Ok(found.spec),
            false => Err("it has been replaced".to_owned()),
        });
        found.map_err(|why| BundleError::Failing(format!("Baton cannot read the Release: {why}.")))
    }

    async fn build_first(
        &self,
        key: &AppKey,
        release: &Known,
        application: &Application,
        prepared: &Prepared,
    ) -> Result<(Bundle, Vec<u8>), BundleError> {
        if let Some(earlier) = &release.fact.bundle_of {
            return self.build_again(key, release, earlier);
        }
        let Some(rendered) = &prepared.rendered else { return self.build_from_manifests(key, release).await };
        let spec = self.spec_of(key, release).await?;
        let reused = self.reuse_generated_values(key, application, prepared, rendered)?;
        let built = async {
            let mut bundle =
                self.bundle(key, release, &parsed_of(key, &spec, rendered, &reused.manifests)?).await?;
            bundle.chart = Some(rendered.chart.clone());
            bundle.notes.extend(reused.notes());
            let compressed = bundle.compress()?;
            Ok((bundle, compressed))
        };
        built.await.map_err(|why| match why {
            BundleError::Invalid(why) => unusable(why.to_string()),
            other => other,
        })
    }

    fn build_again(
        &self,
        key: &AppKey,
        release: &Known,
        earlier: &str,
    ) -> Result<(Bundle, Vec<u8>), BundleError> {
        let source = self
            .seen
            .releases
            .get(Some(&key.namespace), earlier)
            .filter(|it| it.fact.candidate.record().is_some());
        let lost = || BundleError::InvalidConfig(Invalid::NoEarlierBundle(earlier.into()));
        let stored =
            source.and_then(|it| self.stored_bundle(key, it.fact.bundle_name()?)).ok_or_else(lost)?;
        // An old migration is not to run on a newer database.
        let bundle = Bundle { hooks: Vec::new(), ..(*stored).clone() }
            .marked(release.fact.bundle_name().unwrap_or_default());
        bundle.check_against(&release.fact.candidate.strategy)?;
        let compressed = bundle.compress()?;
        Ok((bundle, compressed))
    }

    async fn build_from_manifests(
        &self,
        key: &AppKey,
        release: &Known,
    ) -> Result<(Bundle, Vec<u8>), BundleError> {
        let spec = self.spec_of(key, release).await?;
        let bundle = self
            .bundle(
                key,
                release,
                &ParsedRelease::read(&key.namespace, &key.name, &spec.manifests, &spec.config)?,
            )
            .await?;
        let compressed = bundle.compress().map_err(match spec.config.is_empty() {
            true => BundleError::Invalid,
            false => BundleError::InvalidConfig,
        })?;
        Ok((bundle, compressed))
    }

    async fn bundle(
        &self,
        key: &AppKey,
        release: &Known,
        parsed: &ParsedRelease,
    ) -> Result<Bundle, BundleError> {
        let sources = self.read_sources(key, parsed.sources().cloned().collect(), Freshness::Now).await;
        let digest_key = self.key().await.map_err(BundleError::Failing)?;
        let bundle = parsed.bundle(&sources.map_err(BundleError::Failing)?, digest_key)?;
        bundle.check_against(&release.fact.candidate.strategy)?;
        Ok(bundle.marked(release.fact.bundle_name().unwrap_or_default()))
    }
}
