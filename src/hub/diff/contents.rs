//! Which ReleaseContents say what a cluster has before a Release, and after it.

use std::collections::BTreeMap;

use baton_api::Release;
use baton_core::bundle::ClusterOutlines;
use baton_core::model::{ADOPTED, ReleaseRef};
use baton_core::plan::rollout::{Record, State};
use kube::ResourceExt;

use crate::view::{is_follow, record_of};

/// A ReleaseContent, and the name that people know its owner by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Content {
    pub owner: String,
    pub name: String,
}

/// What a Release has in each of its clusters.
pub struct Contents<'a> {
    release: &'a Release,
    record: Option<Record>,
    /// From its own ReleaseContent. They count until it has started.
    outlines: ClusterOutlines,
}

impl<'a> Contents<'a> {
    pub fn new(release: &'a Release, outlines: ClusterOutlines) -> Self {
        Self { release, record: record_of(release).filter(|it| !it.clusters.is_empty()), outlines }
    }

    /// Empty if it has not started, and is the same everywhere.
    pub fn clusters(&self) -> Vec<String> {
        match &self.record {
            Some(record) => record.placed().map(|(name, _)| name.clone()).collect(),
            None if self.outlines.own.is_empty() => self.outlines.adopted.keys().cloned().collect(),
            None => self.outlines.own.keys().cloned().collect(),
        }
    }

    /// The clusters that it takes the application out of. They are known once it has started.
    pub fn leaves(&self) -> Vec<String> {
        let clusters = self.record.iter().flat_map(|it| &it.clusters);
        clusters.filter(|(_, it)| !it.placed).map(|(name, _)| name.clone()).collect()
    }

    /// None if it has overrides, and was never placed in that cluster.
    pub fn own(&self, cluster: Option<&str>) -> Option<Content> {
        let owner = self.release.spec.bundle_of.clone().filter(|_| is_follow(self.release));
        let owner = owner.unwrap_or_else(|| self.release.name_any());
        let names: BTreeMap<_, _> = match &self.record {
            None => self.outlines.own.clone(),
            Some(record) => record.variants().into_iter().map(|(name, it)| (name, it.bundle)).collect(),
        };
        let first = self.record.as_ref().map(|it| &it.installs().bundle);
        let name = match cluster.filter(|_| !names.is_empty()) {
            Some(cluster) => Some(names.get(cluster)?).filter(|it| Some(*it) != first),
            None => None,
        };
        Some(Content { name: name.unwrap_or(&owner).clone(), owner })
    }

    /// What it replaces, or would if it started now. `all` are the application's Releases, oldest first.
    pub fn incumbent(&self, cluster: Option<&str>, all: &[Release]) -> Option<Content> {
        let adopted = |name: &String| Content { owner: ADOPTED.into(), name: name.clone() };
        let Some(record) = &self.record else {
            let has_completed = |it: &&Release| {
                !is_follow(it) && record_of(it).is_some_and(|it| it.state == State::Completed)
            };
            let serving =
                || Contents::new(all.iter().rfind(has_completed)?, ClusterOutlines::default()).own(cluster);
            return cluster.and_then(|it| self.outlines.adopted.get(it)).map(adopted).or_else(serving);
        };
        let incumbent = record.clusters.get(cluster?)?.incumbent.as_ref()?;
        Some(if incumbent.is_adopted() { adopted(&incumbent.bundle) } else { content_of(incumbent, all) })
    }
}

fn content_of(release: &ReleaseRef, all: &[Release]) -> Content {
    let mut started = all.iter().filter_map(|it| Some((it.name_any(), record_of(it)?)));
    let (owner, first) = match started.find(|(_, record)| record.is_of(release)) {
        Some((name, record)) => (name, record.release.bundle),
        None => (release.label.clone(), release.bundle.clone()),
    };
    Content { name: if first == release.bundle { owner.clone() } else { release.bundle.clone() }, owner }
}
