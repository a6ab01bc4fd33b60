//! What pods are made from. A workload and its pods may outlive the Release that brought it.

use std::collections::BTreeSet;
use std::sync::Arc;

use baton_api::keys;
use baton_core::bundle::{Bundle, WorkloadSpec, references};
use baton_core::model::{FileDigests, ObjectId, WorkloadRef};
use serde_json::Value;

/// A workload's pod template, or what one pod has of it.
#[derive(Clone)]
pub struct Template {
    /// Its `config_owner` changes with `config`.
    pub version: WorkloadRef,
    pub bundle: Arc<Bundle>,
    /// Its Reload config.
    pub config: Option<FileDigests>,
    pub memberships: BTreeSet<String>,
    /// Its pinned and live config.
    pub reads: Vec<ObjectId>,
    /// It is of a shared object, so its pods lack Baton's labels.
    pub is_shared: bool,
    /// The same when it was made. A set's controller goes by that, whatever labels a pod has later.
    pub began_shared: bool,
}

pub fn spec_of<'a>(version: &WorkloadRef, bundle: &'a Bundle) -> &'a WorkloadSpec {
    bundle.spec(version.kind, &version.name).expect("a release has the workload that it runs")
}

impl Template {
    pub fn new(version: &WorkloadRef, bundle: &Arc<Bundle>) -> Self {
        let spec = spec_of(version, bundle);
        let mut template = Self {
            version: version.clone(),
            bundle: bundle.clone(),
            config: spec.config.clone(),
            memberships: spec.memberships.clone(),
            reads: Vec::new(),
            is_shared: false,
            began_shared: false,
        };
        if !(bundle.pinned.is_empty() && bundle.live.is_empty()) {
            template.reads = references(template.manifest().clone()).into_iter().map(|it| it.id).collect();
        }
        template
    }

    pub fn spec(&self) -> &WorkloadSpec {
        spec_of(&self.version, &self.bundle)
    }

    pub fn manifest(&self) -> &Value {
        self.bundle.manifest(self.version.kind, &self.version.name).expect("each spec has a manifest")
    }

    pub fn pinned(&self) -> impl Iterator<Item = &ObjectId> {
        self.reads.iter().filter(|id| self.bundle.pinned.iter().any(|it| it.id == **id))
    }

    /// Whether it has that revision and that config.
    pub fn is_at(&self, spec: &WorkloadSpec) -> bool {
        self.spec().revision == spec.revision && self.config == spec.config
    }

    /// Whether Kubernetes would see no difference.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.spec().revision == other.spec().revision
            && self.config == other.config
            && self.labels() == other.labels()
            && self.began_shared == other.began_shared
    }

    /// The values of `baton.dev/release` and `baton.dev/config-release`.
    pub fn labels(&self) -> (Option<&String>, Option<&String>) {
        let release = Some(&self.version.owner).filter(|_| !self.is_shared);
        (release, release.and(self.config.as_ref()).map(|_| &self.version.config_owner))
    }

    pub fn set_config(&mut self, version: &WorkloadRef, bundle: &Bundle) {
        self.config.clone_from(&spec_of(version, bundle).config);
        self.version.config_owner.clone_from(&version.config_owner);
    }

    fn members_of(&self, prefix: &'static str) -> impl Iterator<Item = &str> {
        self.memberships.iter().filter_map(move |label| label.strip_prefix(prefix))
    }

    /// The Services whose labels it has. A StatefulSet or DaemonSet has none, as its Services keep their selectors.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        self.members_of(keys::SERVICE_PREFIX)
    }

    pub fn selected_as(&self) -> BTreeSet<String> {
        self.members_of(keys::RELEASE_PREFIX).map(Into::into).collect()
    }
}
