//! Makes the planner's moves. Each is one write, made only to the object that was seen.

mod adoption;
mod config;
mod deployments;
mod handover;
mod hooks;
mod ledger;
mod live_config;
mod patch;
mod pods;
mod relabel;
mod release_services;
mod removal;
mod routes;
mod sets;
mod shared;
mod templates;

use std::sync::Arc;

use baton_api::{WorkloadKind, keys};
use baton_core::bundle;
use baton_core::bundle::{Shared, SourceId};
use baton_core::model::{AppKey, ObjectId, Observed, Selects, WorkloadRef, annotation, label};
use baton_core::plan::moves::{Artifacts, Failure, Move};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Service;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Resource};
use serde_json::{Value, json};

use crate::member::Hub;
use crate::member::cached::AnyService;
use crate::member::session::Session;
use crate::runtime::{Item, explain, explain_about, is_outdated, patch_params};

fn is_kept_by_helm(metadata: &ObjectMeta) -> bool {
    annotation(metadata, "helm.sh/resource-policy") == Some("keep")
}

#[derive(Clone, Copy)]
pub struct Executor<'a> {
    pub cluster: &'a str,
    pub session: &'a Session,
    pub hub: &'a dyn Hub,
    pub application: &'a AppKey,
    pub artifacts: &'a Artifacts,
    /// What the plan was made from.
    pub observed: &'a Observed,
    pub ledger_version: Option<u64>,
    pub incremental: bool,
    /// Admission changed the last write to this object, so a dry run has to show that it would not change this one.
    pub dry_run_first: bool,
}

pub enum MoveError {
    /// The object has changed since it was seen. The watch is about to tell how.
    Stale,
    Failed(Failure),
}

impl From<Failure> for MoveError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<kube::Error> for MoveError {
    fn from(error: kube::Error) -> Self {
        if is_outdated(&error) { Self::Stale } else { Failure::Other(explain(&error)).into() }
    }
}

impl MoveError {
    fn still_deleting(id: &ObjectId) -> Self {
        Failure::Other(format!("{id} is still being deleted")).into()
    }

    /// For a write of the user's own manifest, which the member may never accept.
    pub fn of_manifest(id: &ObjectId, error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else { return Self::about(id, error) };
        // Server-side apply answers 500 to a field that the kind does not have.
        let misshapen = status.message.starts_with("failed to create typed patch object");
        if !misshapen && !matches!(status.code, 400 | 403 | 404 | 405 | 413 | 415 | 422) {
            return Self::about(id, error);
        }
        Failure::Refused(format!("{id}: {}", explain_about(id, &error))).into()
    }

    pub fn about(id: &ObjectId, error: kube::Error) -> Self {
        // A patch that names the UID of an earlier object fails validation.
        let is_replaced = matches!(&error, kube::Error::Api(status) if status.code == 422 && status.message.contains("metadata.uid"));
        match is_outdated(&error) || is_replaced {
            true => Self::Stale,
            false => Failure::Other(format!("{id}: {}", explain_about(id, &error))).into(),
        }
    }

    fn no_manifest(version: &WorkloadRef) -> Self {
        Failure::Other(format!("the hub has lost the manifest of {version}")).into()
    }

    pub fn not_ours(id: &ObjectId, metadata: &ObjectMeta) -> Self {
        let whose = match label(metadata, keys::APPLICATION) {
            Some(application) => format!("belongs to the application {application}, which can give it away with {}", keys::HAND_TO),
            None => "Baton did not create it: to take over what runs, give the application's first Release spec.adopt: true".to_owned(),
        };
        Failure::Refused(format!("{id} already exists, and {whose}")).into()
    }
}

impl Executor<'_> {
    pub async fn execute(&self, action: &Move) -> Result<(), MoveError> {
        match action {
            Move::Config(action) => self.configure(action).await,
            Move::WriteLedger(ledger) => self.write_ledger(ledger).await,
            Move::DeleteLedger => self.delete_ledger().await,
            Move::Apply { release, object, selects, .. } => {
                self.apply(release, object, selects.as_ref()).await
            }
            Move::DryRun { release, id } => self.dry_run(release, id).await,
            Move::Remove(id) => self.remove(id).await,
            Move::ApplyWorkload { workload, replicas } => {
                self.apply_workload(workload, Some(*replicas)).await
            }
            Move::RepairWorkload(workload) => self.apply_workload(workload, None).await,
            Move::UpdateTemplate { workload, memberships } => {
                self.update_template(workload, memberships).await
            }
            Move::SetPodConfig { pod, workload, was_unhealthy } => {
                self.set_pod_config(pod, workload, *was_unhealthy).await
            }
            Move::EvictPod { pod, dry_run } => self.evict_pod(pod, *dry_run).await,
            Move::DeletePod(pod) => self.delete_pod(pod).await,
            Move::Hook { release, hook } => self.run_hook(release, hook).await,
            Move::DeleteHooks { release, gently } => self.remove_hooks(release, *gently).await,
            Move::GiveBack { id, forced } => self.give_back(id, *forced).await,
            Move::Adopt => self.adopt().await,
            Move::HandBack => self.hand_back().await,
            Move::DeleteWorkload(workload) if workload.kind.is_deployment() => {
                self.delete_deployment(workload).await
            }
            Move::DeleteWorkload(workload) => self.delete_set(workload).await,
            Move::Select { service, selects } => self.select(service, selects).await,
            Move::SetTrafficLabel { pod, on } => self.set_traffic_label(pod, *on).await,
            Move::LowerDeletionCost(pod) => self.lower_deletion_cost(pod).await,
            Move::SetReleaseServiceLabel { pod, included } => self.mark(pod, None, Some(*included)).await,
            Move::ApplyReleaseService { name, service, release, selects } => {
                self.apply_release_service(name, service, release, selects).await
            }
            Move::Route(id, routing) => self.route(id, routing).await,
        }
    }

    async fn apply_workload(&self, version: &WorkloadRef, replicas: Option<u32>) -> Result<(), MoveError> {
        match version.kind {
            WorkloadKind::Deployment => self.apply_deployment(version, replicas).await,
            _ => self.apply_set(version, replicas).await,
        }
    }

    /// A release's version of a workload, as the ledger has it.
    fn version(&self, kind: WorkloadKind, name: &str, release: &str) -> WorkloadRef {
        let ledger = self.observed.ledger.as_ref();
        ledger.map_or_else(|| WorkloadRef::own(kind, name, release), |it| it.workload(kind, name, release))
    }

    /// What a workload's object notes of the manifest that it was written from.
    fn digest_of(&self, version: &WorkloadRef) -> Option<&str> {
        let spec = self.artifacts.bundles.get(&version.release)?.spec(version.kind, &version.name)?;
        self.incremental.then_some(&spec.digest)
    }

    fn object_of(&self, version: &WorkloadRef) -> Option<Value> {
        let bundle = self.artifacts.bundles.get(&version.release)?;
        let mut object = bundle.workload_object(&self.application.name, version)?;
        if let Some(digest) = self.digest_of(version) {
            object["metadata"]["annotations"][keys::DIGEST] = digest.into();
        }
        Some(object)
    }

    /// The release and the version of a shared object. One that later releases left as it was keeps the
    /// `digest` of a release that may be gone, and then only the ledger can tell.
    fn installed_version(&self, id: &ObjectId, digest: Option<&str>) -> Option<(&str, &Shared)> {
        let entry = self.observed.ledger.as_ref().and_then(|it| it.entry(id));
        let listed = entry.into_iter().flat_map(|it| [&it.digest, &it.base]).flatten().map(String::as_str);
        digest.into_iter().chain(listed).find_map(|digest| {
            let mut bundles = self.artifacts.bundles.iter();
            bundles.find_map(|(release, it)| {
                Some((release.as_str(), it.object(id).filter(|it| it.digest == digest)?))
            })
        })
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.application.namespace)
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.session.client.clone(), &self.application.namespace)
    }

    fn owns(&self, metadata: &ObjectMeta) -> bool {
        // Applications in two namespaces can have one name.
        let namespace = metadata.namespace.as_deref().or(label(metadata, keys::NAMESPACE));
        label(metadata, keys::APPLICATION) == Some(&self.application.name) && namespace == self.namespace()
    }

    /// Where the member is the hub, a user's own object may have kept Baton's labels from an earlier life.
    fn is_source(&self, id: &ObjectId) -> Result<bool, MoveError> {
        let source = SourceId { namespace: self.application.namespace.clone(), id: id.clone() };
        Ok(self.hub.is_hub(&self.session.cluster_id)
            && self.hub.is_source(&source).ok_or(MoveError::Stale)?)
    }

    /// It may have passed to another application since the plan was made.
    fn own_service(&self, name: &str) -> Option<Arc<Item<AnyService>>> {
        self.session.services.group(self.application).into_iter().find(|it| it.name == name)
    }

    async fn select(&self, service: &str, selects: &Selects) -> Result<(), MoveError> {
        let observed = self.own_service(service).ok_or(MoveError::Stale)?;
        let expected = json!({
            "metadata": {"resourceVersion": observed.version.to_string(), "annotations": {keys::SELECTS: selects.encode()}},
            "spec": {"selector": bundle::selector(&self.application.name, service, selects)},
        });
        let mut patch = expected.clone();
        patch["spec"]["selector"]["$patch"] = "replace".into();
        let (api, id) = (self.api::<Service>(), ObjectId::service(service));
        let patched = self.patch(&api, &id, patch_params(), &Patch::Strategic(&patch), &expected).await;
        patched
            .map_err(|error| MoveError::about(&id, error))?
            .cache(|stored| self.session.services.update(&stored))
    }
}
