//! What a Release gets before it starts: snapshots, and a bundle for each variant. It follows the controller's `bundler`.

use std::sync::Arc;

use baton_core::bundle::{Bundle, BundleError, BundleSet};
use baton_core::model::ClusterInfo;
use baton_core::plan::rollout::{self, Bundled, Record, ReleaseInfo, follow};

use super::World;
use crate::script::Draft;

/// What a cluster would get of a Release.
pub fn bundle_in(draft: &Draft, cluster: &ClusterInfo) -> Option<Arc<Bundle>> {
    let mut set = BundleSet::default();
    match draft.spec.overrides.is_empty() {
        true => draft.bundle.clone().ok(),
        false => draft.extend(&mut set, [cluster]).ok().and(set.first().cloned()),
    }
}

impl World {
    /// A Release that adopts starts only once it has seen what runs in its clusters.
    pub(super) fn take_snapshots(&mut self, index: usize) {
        let app = &mut self.apps[index];
        let adopting = app
            .application
            .releases
            .iter()
            .filter(|it| it.record().is_none() && app.objects[&it.name].draft.spec.adopt);
        for release in Vec::from_iter(adopting.cloned()) {
            let object = &app.objects[&release.name];
            let mut bundle = object.draft.bundle.clone().map(|_| object.bundles.name.clone());
            let vacant = rollout::expected_placement(&app.application, &release)
                .map(|it| it.vacant)
                .unwrap_or_default();
            let mut snapshots = release.bundled.incumbents.clone();
            for instance in self
                .instances
                .iter()
                .filter(|instance| instance.app == index && vacant.contains(&instance.cluster_name))
            {
                match &instance.cluster.unmanaged {
                    _ if instance.worker.is_none() => {
                        bundle = Err(BundleError::Waiting(format!("Waiting for {}.", instance.cluster_name)))
                    }
                    Some((snapshot, _)) => {
                        self.bundles.insert("snapshot".into(), snapshot.clone());
                        snapshots.insert(instance.cluster_name.clone(), "snapshot".into());
                    }
                    None => {}
                }
            }
            app.update(&release.name, |release| {
                (release.bundle, release.bundled.incumbents) = (bundle, snapshots)
            });
        }
    }

    pub(super) fn bundle_variants(&mut self, index: usize) {
        let app = &self.apps[index];
        let needs_more =
            |it: &&ReleaseInfo| it.follow.is_some() || !app.objects[&it.name].draft.spec.overrides.is_empty();
        for release in Vec::from_iter(app.application.unstarted().filter(needs_more).cloned()) {
            let (bundle, bundled) = match self.bundle(index, &release) {
                Ok((name, bundled)) => (Ok(name), bundled),
                Err(why) => (Err(why), Bundled::default()),
            };
            self.apps[index].update(&release.name, |it| (it.bundle, it.bundled) = (bundle, bundled));
        }
    }

    fn bundle(&mut self, index: usize, release: &ReleaseInfo) -> Result<(String, Bundled), BundleError> {
        let application = &self.apps[index].application;
        let clusters = Vec::from_iter(rollout::expected_placement(application, release)?.clusters);
        let Some((serving, incumbent)) = follow::sources(application).filter(|_| release.follow.is_some())
        else {
            let set = self.extend(index, &release.name, &clusters, false)?;
            return Ok((set.name.clone(), Bundled::of(&set)));
        };
        let name_of = |record: &Record| {
            let own = application.releases.iter().find(|it| it.record() == Some(record));
            own.expect("a record is of a Release").name.clone()
        };
        let (serving, incumbent) = (name_of(serving), incumbent.map(name_of));
        let set = self.extend(index, &serving, &clusters, true)?;
        let mut bundled = Bundled::of(&set);
        if let Some(earlier) = incumbent.and_then(|it| self.extend(index, &it, &clusters, true).ok()) {
            bundled.incumbents.extend(clusters.iter().map(|it| (it.clone(), earlier.name_in(it).clone())));
        }
        Ok((set.name, bundled))
    }

    fn extend(
        &mut self,
        index: usize,
        name: &str,
        clusters: &[String],
        joins: bool,
    ) -> Result<BundleSet, BundleError> {
        let app = &mut self.apps[index];
        let object = app.objects.get_mut(name).expect("each Release has an object");
        let mut set = object.bundles.clone();
        if !object.draft.spec.overrides.is_empty() {
            set.forget(if joins { clusters } else { &[] });
            object.draft.extend(&mut set, app.application.clusters(clusters))?;
            self.bundles.extend(set.bundles.clone());
            object.bundles = set.clone();
        }
        Ok(set)
    }
}
