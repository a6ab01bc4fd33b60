//! A model of the hub: the Releases, as people and the controller edit them.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::keys;
use baton_core::bundle::Bundle;
use baton_core::plan::rollout::{
    Application, ClusterInfo, Connectivity, Member, Record, ReleaseInfo, State, UserAnnotations,
};

use crate::history::{Draft, PLACEMENTS, STRATEGIES};

pub struct Hub {
    pub application: Application,
    pub bundles: BTreeMap<&'static str, Arc<Bundle>>,
}

pub fn name(version: usize) -> String {
    format!("v{version}")
}

impl Hub {
    pub fn new<'a>(clusters: impl IntoIterator<Item = &'a str>) -> Self {
        let member = |name: &str| {
            let info =
                ClusterInfo { labels: [("name".into(), name.into())].into(), ..ClusterInfo::default() };
            (
                name.to_owned(),
                Member { info: Arc::new(info), connectivity: Connectivity::Connecting { slow: false } },
            )
        };
        let (namespace, name, members) =
            ("shop".into(), "shop".into(), clusters.into_iter().map(member).collect());
        Self {
            application: Application { namespace, name, members, ..Application::default() },
            bundles: BTreeMap::new(),
        }
    }

    pub fn create(&mut self, draft: &Draft) {
        let (bundle_name, bundle) = draft.bundle();
        self.bundles.insert(bundle_name, bundle.clone());
        self.application.releases.push(Arc::new(ReleaseInfo {
            name: name(draft.version),
            generation: 1,
            identity: name(draft.version),
            bundle: Ok(bundle_name.clone()),
            cluster_scoped: None,
            snapshots: [].into(),
            placement: PLACEMENTS[draft.placement].clone(),
            strategy: STRATEGIES[draft.strategy].clone(),
            target_step: draft.target_step,
            aborted: false,
            deleting: false,
            annotations: annotations(false),
            record: Ok(None),
            intact: false,
            has_finalizer: false,
            shows_slot: false,
            from_flux: false,
        }));
    }

    /// Changes a Release, if it still exists.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut ReleaseInfo)) {
        if let Some(release) = self.application.releases.iter_mut().find(|release| release.name == name) {
            change(Arc::make_mut(release));
        }
        self.application.releases.retain(|release| release.has_finalizer || !release.deleting);
    }

    /// Changes what a person can, who leaves a deleted Release alone.
    pub fn edit_spec(&mut self, version: usize, change: impl FnOnce(&mut ReleaseInfo)) {
        self.edit(&name(version), |release| {
            if !release.deleting {
                change(release);
                release.generation += 1;
            }
        });
    }

    pub fn write_record(&mut self, name: &str, record: Record) {
        self.edit(name, |release| {
            (release.record, release.intact, release.has_finalizer) = (Ok(Some(record)), true, true)
        });
    }

    /// Whether the record says for the first time that the Release completed, failed, or has no heir.
    pub fn is_outcome(&self, name: &str, record: &Record) -> bool {
        let outcome = |record: &Record| {
            let is_over = record.retired && record.state != State::Rolling;
            [record.state == State::Completed, record.failure.is_some(), is_over]
        };
        let before =
            self.application.releases.iter().find(|release| release.name == name).and_then(|it| it.record());
        let (was, is) = (before.map(outcome).unwrap_or_default(), outcome(record));
        was.into_iter().zip(is).any(|(was, is)| is && !was)
    }
}

pub fn annotations(forced: bool) -> UserAnnotations {
    UserAnnotations::read(
        &forced.then(|| (keys::FORCE.to_owned(), "outage".to_owned())).into_iter().collect(),
    )
}
