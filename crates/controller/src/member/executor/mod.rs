//! Makes the planner's moves. Each is one write, made only to the object that was seen.

mod adoption;
mod config;
mod deployments;
mod hooks;
mod ledger;
mod live_config;
mod patch;
mod release_services;
mod removal;
mod routes;
mod shared;

use baton_api::keys;
use baton_core::bundle;
use baton_core::bundle::SourceId;
use baton_core::model::{AppKey, ObjectId, Observed, Selects, label};
use baton_core::plan::moves::{Artifacts, Failure, Move};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Resource};
use serde_json::json;

use crate::member::Hub;
use crate::member::session::Session;
use crate::runtime::{explain, explain_about, is_missing, is_outdated, patch_params};

/// A ReplicaSet that shrinks takes its cheapest pods first.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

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
        match is_outdated(&error) {
            true => Self::Stale,
            false => Failure::Other(format!("{id}: {}", explain_about(id, &error))).into(),
        }
    }

    pub fn not_ours(id: &ObjectId, metadata: &ObjectMeta) -> Self {
        let whose = match label(metadata, keys::APPLICATION) {
            Some(application) => format!("belongs to the application {application}"),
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
                self.apply_workload(&workload.release, &workload.name, Some(*replicas)).await
            }
            Move::RepairWorkload(workload) => {
                self.apply_workload(&workload.release, &workload.name, None).await
            }
            Move::UpdateTemplate { .. }
            | Move::SetPodConfig { .. }
            | Move::EvictPod { .. }
            | Move::DeletePod(_) => Err(MoveError::Stale),
            Move::Hook { release, hook } => self.run_hook(release, hook).await,
            Move::DeleteHooks { release, gently } => self.remove_hooks(release, *gently).await,
            Move::Adopt => self.adopt().await,
            Move::HandBack => self.hand_back().await,
            Move::DeleteWorkload(workload) => self.delete_workload(&workload.owner, &workload.name).await,
            Move::Select { service, selects } => self.select(service, selects).await,
            Move::SetTrafficLabel { pod, on } => self.mark(pod, Some(*on), None).await,
            Move::SetReleaseServiceLabel { pod, included } => self.mark(pod, None, Some(*included)).await,
            Move::ApplyReleaseService { name, service, release, .. } => {
                self.apply_release_service(name, service, release).await
            }
            Move::Route(id, routing) => self.route(id, routing).await,
        }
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
    fn is_source(&self, id: &ObjectId) -> bool {
        let source = SourceId { namespace: self.application.namespace.clone(), id: id.clone() };
        self.hub.is_hub(&self.session.cluster_id) && self.hub.is_source(&source)
    }

    async fn select(&self, service: &str, selects: &Selects) -> Result<(), MoveError> {
        let observed = self.session.services.get(self.namespace(), service).ok_or(MoveError::Stale)?;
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

    async fn mark(&self, pod: &str, on: Option<bool>, included: Option<bool>) -> Result<(), MoveError> {
        let observed = self.session.pods.get(self.namespace(), pod).ok_or(MoveError::Stale)?;
        let (on, included) =
            (on.unwrap_or(observed.value.on), included.unwrap_or(observed.value.in_release_service));
        let cost = if included { (!on).then_some("-1000") } else { Some("-2000") };
        let labels = json!({keys::TRAFFIC: if on { "on" } else { "off" }, keys::IN_RELEASE_SERVICE: included.to_string()});
        let patch = json!({"metadata": {"uid": observed.uid, "labels": labels, "annotations": {DELETION_COST: cost}}});
        let (api, id) = (self.api::<Pod>(), ObjectId::core("Pod", pod));
        match self.patch(&api, &id, patch_params(), &Patch::Merge(&patch), &patch).await {
            Ok(patched) => patched.cache(|stored| self.session.pods.update(&stored)),
            Err(error) if is_missing(&error) => {
                self.session.pods.evict(self.namespace(), &observed);
                Ok(())
            }
            Err(error) => Err(MoveError::about(&id, error)),
        }
    }
}
