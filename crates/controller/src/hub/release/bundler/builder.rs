//! Builds one variant's bundle: from manifests, from a rendered chart, or from an earlier bundle. It stores nothing.

use std::sync::Arc;

use baton_api::Strategy;
use baton_core::bundle::{Bundle, BundleError, BundleSet, Invalid, ParsedRelease, Reused, Sources, Variant};

use super::generated_values;
use super::installed::{Incumbents, Installs};
use super::preparer::Prepared;
use super::renderer::unusable;
use crate::chart::Rendered;
use crate::hub::store::{ConfigSources, DigestKey, Freshness, Stores};

pub struct Builder {
    sources: Arc<ConfigSources>,
    digest_key: Arc<DigestKey>,
}

/// What a bundle is built for.
pub struct Context<'a> {
    pub installs: Installs<'a>,
    pub strategy: &'a Strategy,
    /// The Release's other bundles so far, whose pinned config and made-up values this one has too.
    pub set: &'a BundleSet,
    pub incumbents: Incumbents,
}

impl Builder {
    pub fn new(stores: &Stores) -> Self {
        Self { sources: stores.sources.clone(), digest_key: stores.digest_key.clone() }
    }

    pub async fn build(
        &self,
        context: &Context<'_>,
        variant: &Variant,
        prepared: &Prepared,
    ) -> Result<Bundle, BundleError> {
        let built = match prepared.rendered(variant) {
            None => self.build_from_manifests(context, variant).await,
            Some(rendered) => match self.build_from_chart(context, variant, prepared, rendered).await {
                Err(BundleError::Invalid(why)) => Err(unusable(why.to_string())),
                other => other,
            },
        };
        built.map_err(|why| variant.blame(why))
    }

    async fn build_from_chart(
        &self,
        context: &Context<'_>,
        variant: &Variant,
        prepared: &Prepared,
        rendered: &Rendered,
    ) -> Result<Bundle, BundleError> {
        let Context { installs, incumbents, .. } = context;
        let patch =
            |manifests| variant.patch(&installs.key.namespace, manifests).map_err(|why| rendered.scrub(why));
        let renders = [patch(&rendered.manifests)?, patch(&rendered.again)?];
        let mut reused =
            generated_values::reuse(*installs, context.set, variant, &prepared.snapshots, &renders)?;
        incumbents.newest.iter().for_each(|it| it.keep_filled_secrets_live(&mut reused.manifests));
        let parsed = variant
            .parse(&installs.key.namespace, &installs.key.name, &reused.manifests)
            .map_err(|why| rendered.scrub(why))?;
        let mut bundle = self.bundle(context, &parsed).await?;
        let keeps_pods = bundle.is_incremental(context.strategy) && !reused.places.is_empty();
        if let Some(installed) = incumbents.all().next().filter(|_| keeps_pods) {
            bundle.keep_checksums(&renders[1], installed);
        }
        bundle.chart = Some(rendered.chart.clone());
        bundle.generated = variant.has_overrides().then(|| reused.places.keys().cloned().collect());
        bundle.notes.extend(reused.notes().chain(rendered.note.map(Into::into)));
        bundle.compress()?;
        Ok(bundle)
    }

    async fn build_from_manifests(
        &self,
        context: &Context<'_>,
        variant: &Variant,
    ) -> Result<Bundle, BundleError> {
        let key = context.installs.key;
        let manifests = variant.patch(&key.namespace, &variant.spec.manifests)?;
        let mut bundle = self.bundle(context, &variant.parse(&key.namespace, &key.name, &manifests)?).await?;
        for incumbent in &context.incumbents.newest {
            incumbent.check_filled_secrets(&manifests, &bundle).map_err(BundleError::InvalidConfig)?;
        }
        bundle.generated = variant.has_overrides().then(Default::default);
        bundle.compress().map_err(match variant.spec.config.is_empty() {
            true => BundleError::Invalid,
            false => BundleError::InvalidConfig,
        })?;
        Ok(bundle)
    }

    async fn bundle(&self, context: &Context<'_>, parsed: &ParsedRelease) -> Result<Bundle, BundleError> {
        let mut sources = Sources::from_iter(context.set.bundles.values().flat_map(|it| it.pinned_sources()));
        let unread = parsed.sources().filter(|id| !sources.contains_key(id)).cloned().collect();
        let read = self.sources.read(context.installs.key, unread, Freshness::Now).await;
        sources.extend(read.map_err(BundleError::Failing)?);
        let digest_key = self.digest_key.get().await.map_err(BundleError::Failing)?;
        let mut bundle = parsed.bundle(&sources, digest_key)?;
        context.incumbents.newest.first().inspect(|it| bundle.drop_restarts_unless_changed(it));
        Ok(context.finish(bundle)?)
    }
}

impl Context<'_> {
    /// An earlier bundle, to be shipped again.
    pub fn copy(&self, earlier: &Bundle) -> Result<Bundle, Invalid> {
        // An old migration is not to run on a newer database.
        let mut bundle = Bundle { hooks: Vec::new(), variants: None, ..earlier.clone() };
        self.incumbents.newest.first().inspect(|it| bundle.keep_restarts_of(it));
        // Nothing is rendered, so no value is new.
        bundle.notes.retain(|note| !note.starts_with(Reused::NOTE));
        self.finish(bundle)
    }

    /// All that depends on the Release's strategy and on what runs.
    fn finish(&self, mut bundle: Bundle) -> Result<Bundle, Invalid> {
        let Self { strategy, incumbents, set, .. } = self;
        bundle.check_against(strategy)?;
        set.first().map_or(Ok(()), |first| bundle.check_same_mode(first, strategy))?;
        incumbents.all().try_for_each(|incumbent| bundle.check_change_from(incumbent, strategy))?;
        bundle.advise(strategy, incumbents.all().next());
        Ok(bundle.marked(&set.name))
    }
}
