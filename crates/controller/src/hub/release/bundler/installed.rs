//! Which bundles hold what an application has installed.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use baton_core::bundle::Bundle;
use baton_core::model::{AppKey, ReleaseRef};
use baton_core::plan::rollout::{Application, Record};

use crate::hub::store::BundleStore;

/// What a new Release would take over from, in the clusters of one variant.
#[derive(Default)]
pub struct Incumbents {
    /// The bundles of the newest release that serves there. A member that has an older one judges the change for itself.
    pub newest: Vec<Arc<Bundle>>,
    pub adopted: Vec<Arc<Bundle>>,
}

impl Incumbents {
    pub fn all(&self) -> impl Iterator<Item = &Bundle> {
        self.newest.iter().chain(&self.adopted).map(AsRef::as_ref)
    }
}

/// What an application has installed.
#[derive(Clone, Copy)]
pub struct Installs<'a> {
    pub bundles: &'a BundleStore,
    pub key: &'a AppKey,
    pub application: &'a Application,
}

impl<'a> Installs<'a> {
    fn started(self) -> impl Iterator<Item = &'a Record> {
        let records = self.application.releases.iter().rev().filter_map(|release| release.record());
        records.filter(|it| !it.retired && it.follow.is_none())
    }

    /// Each with its cluster.
    pub fn serving(self) -> impl Iterator<Item = (&'a String, &'a ReleaseRef)> {
        let members = self.application.members.iter();
        let settled = members.filter_map(|(name, it)| Some((name, it.ledger()?.settled_release()?)));
        let recorded = self.started().take(1).flat_map(|it| &it.clusters);
        let incumbents = recorded.filter_map(|(name, it)| Some((name, it.incumbent.as_ref()?)));
        settled.chain(incumbents.filter(|(_, it)| !it.is_adopted()))
    }

    fn stored(self, names: impl IntoIterator<Item = &'a str>) -> Vec<Arc<Bundle>> {
        let mut seen = BTreeSet::new();
        names
            .into_iter()
            .filter(|name| seen.insert(*name))
            .filter_map(|it| self.bundles.get(self.key, it))
            .collect()
    }

    /// The bundles of the newest release that serves in these clusters. Failing that, one from anywhere.
    pub fn newest(self, clusters: &[String]) -> Vec<Arc<Bundle>> {
        let mut serving =
            Vec::from_iter(self.serving().filter(|(_, it)| self.bundles.get(self.key, &it.bundle).is_some()));
        serving.sort_by_key(|(name, it)| (Reverse(it.sequence), !clusters.contains(name)));
        let Some((_, first)) = serving.first() else { return Vec::new() };
        let own =
            serving.iter().filter(|(name, it)| it.sequence == first.sequence && clusters.contains(name));
        self.stored([first.bundle.as_str()].into_iter().chain(own.map(|(_, it)| it.bundle.as_str())))
    }

    /// The bundles of what serves in these clusters.
    pub fn serving_in(self, clusters: &[String]) -> Vec<Arc<Bundle>> {
        self.stored(
            self.serving().filter(|(name, _)| clusters.contains(name)).map(|(_, it)| it.bundle.as_str()),
        )
    }

    /// The bundles of what serves anywhere, and then, `with_others`, of whatever else may have pods, the newest first.
    pub fn earlier(self, with_others: bool) -> Vec<Arc<Bundle>> {
        let started = self
            .started()
            .flat_map(|it| [it.release.bundle.as_str()].into_iter().chain(it.variant_bundles()));
        let unstarted = self.application.releases.iter().rev().filter(|it| it.record().is_none());
        let others = started.chain(unstarted.filter_map(|it| it.bundle.as_deref().ok()));
        self.stored(self.serving().map(|(_, it)| it.bundle.as_str()).chain(others.filter(|_| with_others)))
    }
}
