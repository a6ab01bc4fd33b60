//! Writes and deletes the StatefulSets and DaemonSets whose pods Baton replaces, takes them over, and lets them go.
//!
//! A set is watched while it has the release label. It gets that label after its pods do, and loses it before them.

use baton_api::{WorkloadKind, keys};
use baton_core::bundle::authorship::holds;
use baton_core::bundle::ownership::Replaces;
use baton_core::model::{ADOPTED, ObjectId, WorkloadRef, annotation, fit_label, label};
use baton_core::plan::moves::Failure;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use super::removal::prepare_removal;
use super::{Executor, MoveError, is_kept_by_helm};
use crate::member::sets::ON_DELETE;
use crate::runtime::{ONLY_IF_ABSENT, apply, apply_params, deadline, if_same, patch_params};

pub const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";

pub fn set_kind(id: &ObjectId) -> Option<WorkloadKind> {
    WorkloadKind::parse(&id.kind).filter(|kind| id.group == "apps" && !kind.is_deployment())
}

fn template_labels(set: &DynamicObject) -> &Value {
    &set.data["spec"]["template"]["metadata"]["labels"]
}

fn is_unobserved(set: &DynamicObject) -> bool {
    set.data["status"]["observedGeneration"].as_i64() < set.metadata.generation
}

/// Whether Baton last wrote it as a workload, and not as a shared object.
pub fn is_driven(id: &ObjectId, set: &DynamicObject) -> bool {
    set_kind(id).is_some() && annotation(&set.metadata, keys::GENERATION).is_some()
}

impl Executor<'_> {
    pub(super) fn ensure_watched(&self, kind: WorkloadKind) -> Result<(), MoveError> {
        if kind.is_deployment() || self.session.sets.may_watch(kind) {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "Baton's account may not watch {kind}s, which Incremental mode needs: apply this version's deploy/member"
        ))
        .into())
    }

    fn set_api(&self, kind: WorkloadKind) -> Api<DynamicObject> {
        let resource = match kind {
            WorkloadKind::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            _ => ApiResource::erase::<StatefulSet>(&()),
        };
        Api::namespaced_with(self.session.client.clone(), &self.application.namespace, &resource)
    }

    /// Without `replicas`, they stay as an autoscaler has them.
    pub(super) async fn apply_set(
        &self,
        version: &WorkloadRef,
        replicas: Option<u32>,
    ) -> Result<(), MoveError> {
        self.ensure_watched(version.kind)?;
        let mut object = self.object_of(version).ok_or_else(|| MoveError::no_manifest(version))?;
        let id = &ObjectId::workload(version.kind, object["metadata"]["name"].as_str().unwrap_or_default());
        let found = deadline(self.set_api(version.kind).get_opt(&id.name)).await;
        let found = found.map_err(|error| MoveError::of_manifest(id, error))?;
        let running = found.as_ref().and_then(|it| it.data["spec"]["replicas"].as_u64());
        if let Some(replicas) =
            replicas.map(u64::from).or(running).filter(|_| version.kind == WorkloadKind::StatefulSet)
        {
            object["spec"]["replicas"] = replicas.into();
        }
        let Some(found) = found else {
            object["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
            let params = PatchParams::apply(keys::FIELD_MANAGER);
            return self.send_set(version.kind, id, params, object, 1, Timestamp::now().to_string()).await;
        };
        let has_our_pods = template_labels(&found)[keys::APPLICATION] == *self.application.name;
        if !self.owns(&found.metadata)
            && (label(&found.metadata, keys::APPLICATION).is_some() || !has_our_pods)
        {
            return Err(MoveError::not_ours(id, &found.metadata));
        } else if found.metadata.deletion_timestamp.is_some() {
            return Err(MoveError::still_deleting(id));
        } else if label(&found.metadata, keys::RELEASE).is_some() {
            return self.rewrite_set(version.kind, id, found, object).await;
        }

        let unfinished =
            Failure::Unfinished(format!("the controller of {id} has yet to see its new template"));
        match template_labels(&found)[keys::RELEASE].as_str() {
            None => {
                self.label_pods_of(id, &found, &self.owner_of_running(id, &found, version)).await?;
                object["metadata"]["labels"].as_object_mut().map(|labels| labels.remove(keys::RELEASE));
                self.rewrite_set(version.kind, id, found, object).await?;
                Err(unfinished.into())
            }
            Some(_) if is_unobserved(&found) => Err(unfinished.into()),
            // The old template may have made more pods, and now can make none.
            Some(owner) => {
                self.label_pods_of(id, &found, owner).await?;
                self.rewrite_set(version.kind, id, found, object).await
            }
        }
    }

    /// Whose revision a shared set runs. That of an overtaken release must not pass for this version's.
    fn owner_of_running(&self, id: &ObjectId, found: &DynamicObject, version: &WorkloadRef) -> String {
        let bundles = &self.artifacts.bundles;
        let template = |release: &str| Some(&bundles.get(release)?.object(id)?.manifest["spec"]["template"]);
        let installed = self.installed_version(id, annotation(&found.metadata, keys::DIGEST));
        let release = installed.map_or(ADOPTED, |(release, _)| release);
        match template(release).is_some_and(|it| Some(it) != template(&version.release)) {
            true => self.version(version.kind, &version.name, release).owner,
            false => version.owner.clone(),
        }
    }

    /// Those that have no release yet.
    async fn label_pods_of(&self, id: &ObjectId, set: &DynamicObject, owner: &str) -> Result<(), MoveError> {
        let selector =
            serde_json::from_value(set.data["spec"]["selector"].clone()).map_err(kube::Error::SerdeError)?;
        let labels = json!({keys::APPLICATION: self.application.name, keys::RELEASE: owner, keys::WORKLOAD: fit_label(&id.name)});
        let pods: Vec<Pod> = self.children(&selector, &[&set.metadata]).await?;
        for pod in pods.iter().filter(|it| label(&it.metadata, keys::RELEASE).is_none()) {
            self.label_pod(pod, labels.clone()).await?;
        }
        Ok(())
    }

    /// Writes over exactly what was found.
    async fn rewrite_set(
        &self,
        kind: WorkloadKind,
        id: &ObjectId,
        mut found: DynamicObject,
        mut object: Value,
    ) -> Result<(), MoveError> {
        let (api, last) = (self.set_api(kind), self.last_manifest(id, &found.metadata));
        // An apply would leave the `rollingUpdate` that the server has filled in. It is now no release's version.
        let strategy = json!({"updateStrategy": {"type": ON_DELETE, "rollingUpdate": null}});
        if !holds(&found.data["spec"], &strategy) {
            let patch = json!({"metadata": {"annotations": {keys::DIGEST: null}}, "spec": strategy});
            found = self.merge_set(kind, id, &found, patch).await?;
        }
        object["metadata"]["uid"] = json!(found.metadata.uid);
        object["metadata"]["resourceVersion"] = json!(found.metadata.resource_version);
        prepare_removal(&api, id, &found, &mut object, Replaces::Manifest(&last)).await?;
        // Only a change of its spec raises the generation, and only the server can tell whether this is one.
        let tried = apply(&api, &id.name, &apply_params().dry_run(), &object).await;
        let tried = tried.map_err(|error| MoveError::of_manifest(id, error))?;
        let is_same =
            ["template", "replicas"].iter().all(|it| tried.data["spec"][it] == found.data["spec"][it]);
        let scaled_at = annotation(&found.metadata, keys::SCALED_AT).filter(|_| is_same);
        let scaled_at = scaled_at.map_or_else(|| Timestamp::now().to_string(), Into::into);
        self.send_set(
            kind,
            id,
            apply_params(),
            object,
            tried.metadata.generation.unwrap_or_default(),
            scaled_at,
        )
        .await
    }

    async fn send_set(
        &self,
        kind: WorkloadKind,
        id: &ObjectId,
        params: PatchParams,
        mut object: Value,
        generation: i64,
        scaled_at: String,
    ) -> Result<(), MoveError> {
        object["metadata"]["annotations"][keys::GENERATION] = generation.to_string().into();
        object["metadata"]["annotations"][keys::SCALED_AT] = scaled_at.into();
        let patched = self.patch(&self.set_api(kind), id, params, &Patch::Apply(&object), &object).await;
        patched
            .map_err(|error| MoveError::of_manifest(id, error))?
            .cache(|stored| self.session.sets.update(kind, &stored))
    }

    /// Fails if the set has changed since it was read.
    async fn merge_set(
        &self,
        kind: WorkloadKind,
        id: &ObjectId,
        found: &DynamicObject,
        mut patch: Value,
    ) -> Result<DynamicObject, MoveError> {
        patch["metadata"]["resourceVersion"] = json!(found.metadata.resource_version);
        let patched =
            deadline(self.set_api(kind).patch(&id.name, &patch_params(), &Patch::Merge(patch))).await;
        let stored = patched.map_err(|error| MoveError::of_manifest(id, error))?;
        self.session.sets.update(kind, &stored);
        Ok(stored)
    }

    /// Takes a workload's labels off a set and its pods, whichever manager has them. It stays `OnDelete`, so
    /// no pod restarts. Any other object stays as it is.
    pub(super) async fn let_go(
        &self,
        id: &ObjectId,
        mut found: DynamicObject,
    ) -> Result<DynamicObject, MoveError> {
        let Some(kind) = set_kind(id) else { return Ok(found) };
        let without = |keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, Value::Null)));
        let of_pods = json!({"labels": without(&[keys::APPLICATION, keys::RELEASE, keys::WORKLOAD, keys::CONFIG_RELEASE])});
        if is_driven(id, &found)
            || self.session.sets.find(self.application, kind, &fit_label(&id.name)).is_some()
        {
            let metadata = json!({
                "labels": without(&[keys::RELEASE, keys::WORKLOAD]),
                "annotations": without(&[keys::DIGEST, keys::GENERATION, keys::SCALED_AT]),
            });
            let patch = json!({"metadata": metadata, "spec": {"template": {"metadata": of_pods}}});
            found = self.merge_set(kind, id, &found, patch).await?;
        }
        let pods = self.session.pods.values(self.application);
        for pod in pods.iter().filter(|it| it.kind == kind && it.workload == fit_label(&id.name)) {
            self.patch_pod(pod, of_pods.clone()).await?;
        }
        Ok(found)
    }

    pub(super) async fn delete_set(&self, version: &WorkloadRef) -> Result<(), MoveError> {
        let (kind, api) = (version.kind, self.set_api(version.kind));
        let (name, uid) =
            self.session.sets.find(self.application, kind, &version.name).ok_or(MoveError::Stale)?;
        let id = ObjectId::workload(kind, &name);
        match deadline(api.get_opt(&name)).await? {
            Some(found) if found.metadata.uid.as_ref() != Some(&uid) => return Err(MoveError::Stale),
            Some(found) if is_kept_by_helm(&found.metadata) => {
                return self.let_go(&id, found).await.map(drop);
            }
            // Someone has made the claims go with it. Its controller has to disown them first.
            Some(found) if found.data["spec"][RETENTION]["whenDeleted"] == "Delete" => {
                self.merge_set(kind, &id, &found, json!({"spec": {RETENTION: {"whenDeleted": "Retain"}}}))
                    .await?;
                return Err(MoveError::Stale);
            }
            Some(found) if kind == WorkloadKind::StatefulSet && is_unobserved(&found) => {
                return Err(
                    Failure::Unfinished(format!("the controller of {id} has yet to see its spec")).into()
                );
            }
            _ => _ = deadline(api.delete_opt(&name, &if_same(&uid))).await?,
        }
        self.session.sets.evict(kind, &self.application.namespace, &name);
        Ok(())
    }
}
