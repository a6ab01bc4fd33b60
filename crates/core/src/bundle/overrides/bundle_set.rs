//! The bundles of one Release: one for each variant, and one for all the variants that come to the same.
//!
//! The first has the Release's own name. It is stored last, and holds the index of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ContentSpec, Variant};
use crate::bundle::{Bundle, BundleError, Reused};
use crate::model::{VariantRef, VariantRefs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariantIndex {
    /// The clusters that the Release had when it was bundled.
    pub clusters: VariantRefs,
    /// For a cluster that comes later, when the Release itself may be gone.
    pub spec: ContentSpec,
    /// It is a rollback, so a later cluster gets no hooks either.
    pub is_without_hooks: bool,
}

#[derive(Clone, Debug, Default)]
pub struct BundleSet {
    /// Of the first bundle.
    pub name: String,
    /// Empty without overrides.
    pub clusters: VariantRefs,
    /// By name.
    pub bundles: BTreeMap<String, Arc<Bundle>>,
    /// The names of those that have yet to be stored.
    pub unstored: BTreeSet<String>,
    forgotten: Vec<VariantRef>,
}

impl BundleSet {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A stored set. `recorded` are the clusters in its Release's record. One whose bundle is lost is left out.
    pub fn load(
        name: &str,
        recorded: VariantRefs,
        get: impl Fn(&str) -> Option<Arc<Bundle>>,
    ) -> Option<Self> {
        let mut set = Self { bundles: [(name.into(), get(name)?)].into(), ..Self::new(name) };
        let indexed = set.index().map(|it| it.clusters.clone()).unwrap_or_default();
        for (cluster, variant) in indexed.into_iter().chain(recorded) {
            if let Some(bundle) = set.bundles.get(&variant.bundle).cloned().or_else(|| get(&variant.bundle)) {
                set.bundles.insert(variant.bundle.clone(), bundle);
                set.clusters.insert(cluster, variant);
            }
        }
        Some(set)
    }

    pub fn first(&self) -> Option<&Arc<Bundle>> {
        self.bundles.get(&self.name)
    }

    pub fn index(&self) -> Option<&VariantIndex> {
        self.first()?.variants.as_deref()
    }

    /// The name of the bundle that a cluster gets.
    pub fn name_in(&self, cluster: &str) -> &String {
        self.clusters.get(cluster).map_or(&self.name, |it| &it.bundle)
    }

    pub fn bundle_in(&self, cluster: &str) -> Option<&Arc<Bundle>> {
        self.bundles.get(self.name_in(cluster))
    }

    /// Has these clusters count as new. Their bundles stay known by their digests.
    pub fn forget(&mut self, clusters: &[String]) {
        self.forgotten.extend(clusters.iter().filter_map(|name| self.clusters.remove(name)));
    }

    /// The name that a variant's bundle has, unless that is equal to another.
    pub fn name_for(&self, digest: &str) -> String {
        if self.bundles.is_empty() { self.name.clone() } else { format!("{}-{digest}", self.name) }
    }

    /// Gives a variant's clusters a bundle that has been built for it before, and says whether there is one.
    pub fn reuse(&mut self, variant: &Variant, get: impl Fn(&str) -> Option<Arc<Bundle>>) -> bool {
        let known = self.clusters.values().chain(&self.forgotten).find(|it| it.digest == variant.digest);
        let name = known.map_or_else(|| self.name_for(&variant.digest), |it| it.bundle.clone());
        let Some(bundle) = self.bundles.get(&name).cloned().or_else(|| get(&name)) else { return false };
        self.bundles.insert(name.clone(), bundle);
        self.assign(variant, name);
        true
    }

    pub fn add(&mut self, variant: &Variant, bundle: Bundle) {
        let equal = self.bundles.iter().find(|(_, it)| it.installs_the_same_as(&bundle));
        let name = equal.map_or_else(|| self.name_for(&variant.digest), |(name, _)| name.clone());
        self.insert(name.clone(), bundle);
        self.assign(variant, name);
    }

    /// Keeps any that has this name already.
    pub fn insert(&mut self, name: String, bundle: Bundle) {
        if !self.bundles.contains_key(&name) {
            self.unstored.insert(name.clone());
            self.bundles.insert(name, Arc::new(bundle));
        }
    }

    fn assign(&mut self, variant: &Variant, bundle: String) {
        let own = VariantRef { bundle, digest: variant.digest.clone() };
        let clusters = variant.clusters.iter().filter(|_| variant.has_overrides());
        self.clusters.extend(clusters.map(|cluster| (cluster.clone(), own.clone())));
    }

    /// Gives the first bundle the index, and the notes of them all, for the Release's status.
    pub fn write_index(&mut self, spec: &ContentSpec, is_without_hooks: bool, note: Option<String>) {
        // The others have their made-up values from the first, and would call them installed.
        let others =
            self.bundles.values().flat_map(|it| &it.notes).filter(|it| !it.starts_with(Reused::NOTE));
        let notes = self.first().into_iter().flat_map(|it| &it.notes).chain(others);
        let notes = Vec::from_iter(notes.cloned().chain(note));
        let Some(first) = self.bundles.get_mut(&self.name).filter(|_| !spec.overrides.is_empty()) else {
            return;
        };
        let (first, mut seen) = (Arc::make_mut(first), BTreeSet::new());
        first.notes = notes.into_iter().filter(|note| seen.insert(note.clone())).collect();
        let index = VariantIndex { clusters: self.clusters.clone(), spec: spec.clone(), is_without_hooks };
        first.variants = Some(Box::new(index));
    }

    /// The index makes the first bundle larger than it was when it was built.
    pub fn check_size(&self) -> Result<(), BundleError> {
        let indexed = self.first().filter(|it| it.variants.is_some());
        indexed.map_or(Ok(()), |it| it.compress().map(drop)).map_err(BundleError::InvalidConfig)
    }

    /// The first comes last, so that it is never stored without the others.
    pub fn to_store(&self) -> impl Iterator<Item = (&String, &Arc<Bundle>)> {
        self.bundles.iter().rev().filter(|(name, _)| self.unstored.contains(*name))
    }
}

impl Bundle {
    fn installs_the_same_as(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| {
            (&it.workloads, &it.shared, &it.pinned, &it.live, &it.reloaded, &it.restarts, &it.hooks)
        });
        own == other
    }
}
