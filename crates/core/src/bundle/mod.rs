//! A release's source, turned once into the objects that members get.

mod acceptance;
mod adopted_outline;
mod advice;
pub mod applicable;
pub mod authorship;
mod autoscalers;
mod checksums;
mod claims;
mod classify;
mod codec;
mod compatibility;
mod config;
#[cfg(test)]
mod config_tests;
mod content;
mod decode;
mod filled;
mod generated;
mod handover;
mod hooks;
mod immutable;
mod invalid;
mod mode;
#[cfg(test)]
mod mode_tests;
pub mod nesting;
mod nulls;
mod outline;
mod overrides;
pub mod ownership;
mod parsed;
mod policies;
mod references;
mod release_services;
mod reload;
#[cfg(test)]
mod reload_tests;
mod restarts;
mod revisions;
#[cfg(test)]
mod revisions_tests;
mod rewrite;
mod routes;
mod snapshot;
mod source_versions;
mod strategy;
mod targeting;
#[cfg(test)]
mod tests;
mod unchanged;
mod unknown;

use std::collections::{BTreeMap, BTreeSet};

pub use acceptance::{Acceptance, acceptance, outdated_answers};
pub use autoscalers::{pause_of, paused_replicas, stops_scaling};
use baton_api::ResolvedChart;
pub use claims::{is_smaller_claim, keep_claim_size};
pub use codec::gzip;
pub use compatibility::{Timing, Verdict, covers_same_pods, is_network_policy, newly_isolates};
pub use config::{Live, Need, Needs, Origin, Pinned};
pub use content::{Content, Key, Source, SourceId, Sources};
pub use decode::{cleaned, workload_kind};
pub use generated::{Reused, reuse_generated};
pub use hooks::{Hook, HookPhase, job_name};
pub use immutable::immutable_change;
pub use invalid::Invalid;
pub use outline::{ClusterOutlines, Outline};
pub use overrides::{BundleSet, ContentSpec, Selected, Variant, VariantIndex, merge_values, restore_nulls};
pub use parsed::{BundleError, ParsedRelease, RefusalKind};
pub use policies::PolicyCopy;
pub use references::{containers, references};
pub use release_services::release_service_selector;
pub use reload::Reloaded;
pub use restarts::Restart;
pub use revisions::{Exclusive, SpecCache, WorkloadSpec};
pub use rewrite::{overlapping_selector, selector};
pub use routes::is_route;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use source_versions::SourceVersion;
pub use strategy::check_strategy;
pub use targeting::{covers, scaled_deployment};
pub use unchanged::{Unpinned, has_same_pods};
pub use unknown::unknown_fields;

pub use crate::model::deployment_name;
use crate::model::{Bounds, ObjectId, Provides, digest, fit_label};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub namespace: String,
    pub application: String,
    pub workloads: Vec<Workload>,
    pub shared: Vec<Shared>,
    pub pinned: Vec<Pinned>,
    pub live: Vec<Live>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reloaded: Vec<Reloaded>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<Restart>,
    /// Of the hub's config as it was bundled. See [`ParsedRelease::fingerprint`].
    pub fingerprint: String,
    pub live_by_use: BTreeSet<ObjectId>,
    /// In the order in which they run.
    pub hooks: Vec<Hook>,
    pub chart: Option<ResolvedChart>,
    /// Sentences for the Release's status.
    pub notes: Vec<String>,
    /// In a snapshot, by kind and name: the revision of each workload that runs as the adopting Release has it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub revisions: BTreeMap<String, String>,
    /// In the first bundle of a Release with overrides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variants: Option<Box<VariantIndex>>,
    /// With overrides, these stand in for the fingerprint.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub source_versions: BTreeSet<SourceVersion>,
    /// With overrides: the places of the values that its chart made up, and that so are for every cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<BTreeSet<String>>,
    #[serde(skip)]
    pub specs: SpecCache,
}

/// A Deployment, of which each release has its own copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    /// Its name in the manifests, shortened to fit a label.
    pub name: String,
    pub full_size: u32,
    /// Set if it has an autoscaler.
    pub bounds: Option<Bounds>,
    /// The PodDisruptionBudget that covers its pods.
    pub budget: Option<String>,
    /// Its selector names no release, since a VerticalPodAutoscaler keeps its history by that selector.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_stable_selector: bool,
    /// The Services that select its pods.
    pub services: BTreeSet<String>,
    pub needs: Needs,
    pub manifest: Value,
}

/// An object of which the application has one, under its own name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shared {
    pub id: ObjectId,
    pub digest: String,
    #[serde(rename = "reach")]
    pub provides: Provides,
    /// A Service with a selector, and no pod of this release to match it.
    pub selects_nothing: bool,
    /// The workload that it is an autoscaler for.
    pub scales: Option<String>,
    /// A PodDisruptionBudget for the pods of every release.
    pub is_pods_budget: bool,
    /// None unless it makes pods.
    pub needs: Option<Needs>,
    pub manifest: Value,
    #[serde(skip)]
    pub form: Form,
}

/// What a rollout has made of a shared object. A bundle has each as it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    #[default]
    AsWritten,
    /// Made from the version with this digest, to suit more than one release.
    Adapted { base: String },
    /// For one release, under another name.
    Copy,
}

impl Shared {
    pub fn adapted(&self, manifest: Value) -> Self {
        let provides = match self.id.is_service() {
            true => Provides::of(&self.id, &manifest, self.provides.is_routed()),
            false => self.provides.clone(),
        };
        let form = if self.form == Form::AsWritten {
            Form::Adapted { base: self.digest.clone() }
        } else {
            self.form.clone()
        };
        Self {
            digest: digest(format!("{}/{manifest}", self.digest)),
            provides,
            manifest,
            form,
            ..self.clone()
        }
    }

    fn copied(&self, name: String, mut manifest: Value) -> Self {
        manifest["metadata"]["name"] = name.as_str().into();
        Self { id: ObjectId { name, ..self.id.clone() }, form: Form::Copy, ..self.adapted(manifest) }
    }

    pub fn is_headless(&self) -> bool {
        self.id.is_service() && self.manifest["spec"]["clusterIP"] == "None"
    }

    /// Whether it is a Service by which pods find each other before they are ready.
    pub fn is_for_peers(&self) -> bool {
        self.is_headless() && self.manifest["spec"]["publishNotReadyAddresses"] == true
    }
}

impl Bundle {
    /// For manifests that need nothing from the hub.
    pub fn from_manifests(
        namespace: &str,
        application: &str,
        manifests: &[Value],
    ) -> Result<Self, BundleError> {
        ParsedRelease::read(namespace, application, manifests, &[])?.bundle(&Sources::new(), &Key(Vec::new()))
    }

    /// Gives its shared objects versions of their own, so that each release writes them once, and so
    /// repairs any that were edited or deleted by hand.
    pub fn marked(mut self, mark: &str) -> Self {
        self.shared.iter_mut().for_each(|it| it.digest = digest(format!("{mark}/{}", it.digest)));
        self
    }

    /// What its pods need besides its pinned copies.
    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        let shared = self.shared.iter().flat_map(|it| &it.needs);
        self.workloads.iter().map(|it| &it.needs).chain(shared).flat_map(|needs| &needs.0)
    }

    /// An object under its name in the source, with its references to pinned config rewritten.
    pub fn original(&self, id: &ObjectId) -> Option<Value> {
        let config = |content: &Content| content.manifest(serde_json::json!({"name": id.name}));
        let workload = self.workload(&fit_label(&id.name)).filter(|_| id.is("apps", "Deployment"));
        let pinned = self.pinned.iter().find(|it| it.id.kind == id.kind && it.name == id.name);
        let live = self.live.iter().find_map(|live| match &live.origin {
            Origin::Manifests { content, .. } if live.id == *id => Some(content),
            _ => None,
        });
        let manifest = workload.map(|it| &it.manifest).or(self.object(id).map(|it| &it.manifest));
        let reloaded = self.reloaded.iter().find(|it| it.id == *id).map(Reloaded::content);
        manifest.cloned().or_else(|| pinned.map(|it| &it.content).or(live).or(reloaded.as_ref()).map(config))
    }

    /// The images of its workloads.
    pub fn images(&self) -> impl Iterator<Item = &str> {
        let containers = self.workload_manifests().flat_map(|(_, manifest)| containers(manifest));
        containers.filter_map(|(_, container)| container["image"].as_str())
    }

    /// Whether it holds config as the hub had it at the time.
    pub fn has_hub_content(&self) -> bool {
        self.pinned.iter().any(|it| it.source.is_some()) || self.reloaded.iter().any(|it| it.source.is_some())
    }

    /// The Secrets from its source, under their names there.
    pub fn own_secrets(&self) -> impl Iterator<Item = ObjectId> {
        let pinned = self
            .pinned
            .iter()
            .filter(|it| it.source.is_none())
            .map(|it| ObjectId::core(&it.id.kind, &it.name));
        let others = self.live.iter().map(|it| &it.id).chain(self.shared.iter().map(|it| &it.id));
        pinned.chain(others.cloned()).filter(ObjectId::is_secret)
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.name == name)
    }

    pub fn object(&self, id: &ObjectId) -> Option<&Shared> {
        self.shared.iter().find(|object| object.id == *id)
    }

    pub fn service(&self, name: &str) -> Option<&Shared> {
        self.shared.iter().find(|object| object.id.is_service() && object.id.name == name)
    }
}
