//! Which bundles hold what an application has installed.

use std::sync::Arc;

use baton_core::bundle::Bundle;
use baton_core::model::{AppKey, ReleaseRef};
use baton_core::plan::rollout::{Application, Record};

use crate::hub::store::BundleStore;

/// What a new Release would take over from.
#[derive(Default)]
pub struct Incumbents {
    /// The newest that serves anywhere. A member that has an older one judges the change for itself.
    pub newest: Option<Arc<Bundle>>,
    pub adopted: Vec<Arc<Bundle>>,
}

impl Incumbents {
    pub fn of(
        bundles: &BundleStore,
        key: &AppKey,
        application: &Application,
        adopted: impl Iterator<Item = Arc<Bundle>>,
    ) -> Self {
        let stored = serving(application).filter_map(|it| Some((it.sequence, bundles.get(key, &it.bundle)?)));
        Self {
            newest: stored.max_by_key(|(sequence, _)| *sequence).map(|it| it.1),
            adopted: adopted.collect(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Bundle> {
        self.newest.iter().chain(&self.adopted).map(AsRef::as_ref)
    }
}

fn started(application: &Application) -> impl Iterator<Item = &Record> {
    application.releases.iter().rev().filter_map(|release| release.record()).filter(|it| !it.retired)
}

pub fn serving(application: &Application) -> impl Iterator<Item = &ReleaseRef> {
    let ledgers = application.members.values().filter_map(|member| member.ledger());
    let incumbents =
        started(application).take(1).flat_map(|it| it.incumbents()).filter(|it| !it.is_adopted());
    ledgers.filter_map(|ledger| ledger.settled_release()).chain(incumbents)
}

/// The bundles of what serves, and then, `with_others`, of whatever else may have pods, the newest first.
pub fn earlier(
    bundles: &BundleStore,
    key: &AppKey,
    application: &Application,
    with_others: bool,
) -> Vec<Arc<Bundle>> {
    let not_started = application
        .releases
        .iter()
        .rev()
        .filter(|it| it.record().is_none())
        .filter_map(|it| it.bundle.as_deref().ok());
    let others = started(application).map(|record| record.release.bundle.as_str()).chain(not_started);
    let names = serving(application).map(|it| it.bundle.as_str()).chain(others.filter(|_| with_others));
    names.filter_map(|name| bundles.get(key, name)).collect()
}
