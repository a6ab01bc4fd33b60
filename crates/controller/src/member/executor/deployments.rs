//! Creates, scales, repairs and removes each release's Deployments.

use std::sync::Arc;

use baton_api::keys;
use baton_core::model::{ADOPTED, ObjectId, Workload, WorkloadRef, label};
use baton_core::plan::moves::Failure;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::templates::keep_own_keys;
use super::{Executor, MoveError};
use crate::runtime::{Cacheable, Item, ONLY_IF_ABSENT, apply_params, deadline, if_same, patch_params};

impl Executor<'_> {
    /// The name alone proves nothing: `a-b` with `c` has the same as `a` with `b-c`.
    pub(super) fn own_deployment(&self, version: &WorkloadRef) -> Option<Arc<Item<Workload>>> {
        self.session.workloads.group(self.application).into_iter().find(|it| it.value.is_object_of(version))
    }

    /// Without `replicas`, they stay as an autoscaler has them.
    pub(super) async fn apply_deployment(
        &self,
        version: &WorkloadRef,
        replicas: Option<u32>,
    ) -> Result<(), MoveError> {
        // If the size has changed since the plan, a growth could be a shrink of pods that serve.
        let observed = self.own_deployment(version);
        if self.observed.workload(version).map(|it| it.replicas)
            != observed.as_ref().map(|it| it.value.replicas)
        {
            return Err(MoveError::Stale);
        }
        // The watch is nearly always right, and each of these writes fails where it is not.
        let optimistic = match (observed, replicas) {
            (None, Some(_)) if version.owner != ADOPTED => self.write_whole(version, replicas, None).await,
            (Some(observed), Some(replicas))
                if observed.value.replicas != replicas && self.is_written_from(&observed.value, version) =>
            {
                self.scale(&observed, replicas).await
            }
            _ => Err(MoveError::Stale),
        };
        if !matches!(optimistic, Err(MoveError::Stale)) {
            return optimistic;
        }
        let found = deadline(self.api::<Deployment>().get_opt(&version.object().name)).await?;
        self.write_whole(version, replicas, found).await
    }

    /// Whether it lacks nothing of this version but its replicas.
    fn is_written_from(&self, observed: &Workload, version: &WorkloadRef) -> bool {
        let is_noted = |digest| {
            let manifest =
                self.artifacts.bundles.get(&version.release).and_then(|it| it.workload(&version.name));
            observed.digest.as_deref() == Some(digest)
                && manifest
                    .is_some_and(|it| (it.full_size, it.bounds) == (observed.full_size, observed.bounds))
        };
        !observed.edited && self.digest_of(version).is_none_or(is_noted)
    }

    /// Guarded by the generation, as the version changes with every pod.
    async fn scale(&self, observed: &Item<Workload>, replicas: u32) -> Result<(), MoveError> {
        let annotation = |key: &str| format!("/metadata/annotations/{}", key.replace('/', "~1"));
        let generation = observed.generation.unwrap_or_default();
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": observed.uid},
            {"op": "test", "path": "/metadata/generation", "value": generation},
            {"op": "add", "path": "/spec/replicas", "value": replicas},
            {"op": "add", "path": annotation(keys::SCALED_AT), "value": Timestamp::now()},
            {"op": "add", "path": annotation(keys::GENERATION), "value": (generation + 1).to_string()},
        ]);
        let patch = Patch::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let (id, expected) = (ObjectId::deployment(&observed.name), json!({"spec": {"replicas": replicas}}));
        match self.patch(&self.api::<Deployment>(), &id, patch_params(), &patch, &expected).await {
            // A failed test gives 422 and no cause. Writing the whole object tells the two apart.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 422) => Err(MoveError::Stale),
            patched => patched
                .map_err(|error| MoveError::of_manifest(&id, error))?
                .cache(|stored| self.session.workloads.update(&stored)),
        }
    }

    /// Writes over exactly what was found.
    async fn write_whole(
        &self,
        version: &WorkloadRef,
        replicas: Option<u32>,
        found: Option<Deployment>,
    ) -> Result<(), MoveError> {
        let (api, id, release) = (self.api::<Deployment>(), version.object(), version.owner.as_str());
        // Labels can be edited away, and the selector cannot.
        let is_ours = |found: &Deployment| {
            let selects = |key: &str| found.spec.as_ref()?.selector.match_labels.as_ref()?.get(key).cloned();
            (release == ADOPTED && self.owns(&found.metadata))
                || (selects(keys::APPLICATION).as_ref() == Some(&self.application.name)
                    && selects(keys::RELEASE).as_deref().or(label(&found.metadata, keys::RELEASE))
                        == Some(release))
        };
        if let Some(found) = found.as_ref().filter(|found| !is_ours(found)) {
            let taken = format!(
                "{id} already exists, and is not this Release's: apply the Release under another name"
            );
            return Err(match release {
                ADOPTED => MoveError::not_ours(&id, &found.metadata),
                _ => Failure::Refused(taken).into(),
            });
        }
        let observed = self.own_deployment(version);
        let found_replicas = found.as_ref().and_then(|found| found.spec.as_ref()?.replicas).map(i64::from);
        let is_watched =
            |found: &Deployment| Workload::read(found, None).is_some_and(|(key, _)| key == *self.application);
        if found.as_ref().is_none_or(is_watched)
            && found_replicas != observed.as_ref().map(|observed| observed.value.replicas.into())
        {
            return Err(MoveError::Stale);
        }
        let found = match found {
            None => self.refuse_duplicate(&version.name).await.map(|()| None)?,
            Some(found) if release == ADOPTED && version.release != ADOPTED => {
                Some(self.restore_pod_spec(version, found).await?)
            }
            found => found,
        };
        let is_autoscaled = replicas.is_none();
        let replicas =
            replicas.or(observed.as_ref().map(|observed| observed.value.replicas)).ok_or(MoveError::Stale)?;
        let (is_whole, mut object) = match self.object_of(version) {
            // What was adopted is never written whole, so that its pods do not restart.
            Some(object) if release == ADOPTED && found.is_some() => {
                let notes =
                    [keys::DIGEST, keys::FULL_SIZE, keys::BOUNDS].into_iter().filter(|_| self.incremental);
                let notes = notes.map(|key| (key, object["metadata"]["annotations"][key].clone()));
                (false, json!({"metadata": {"annotations": Value::from_iter(notes)}}))
            }
            Some(object) => (true, object),
            None => (false, json!({})),
        };
        let scaled_at = observed
            .filter(|observed| observed.value.replicas == replicas)
            .map_or_else(Timestamp::now, |observed| observed.value.scaled_at);
        let generation = found.as_ref().and_then(|found| found.metadata.generation).unwrap_or_default() + 1;
        object["spec"]["replicas"] = replicas.into();
        if let Some(spec) = found.as_ref().and_then(|found| found.spec.as_ref()).filter(|_| is_whole) {
            // It cannot change, and an earlier Baton may have chosen another.
            object["spec"]["selector"] = json!(spec.selector);
            let mut kept = self.observed.ledger.iter().flat_map(|it| &it.kept);
            let is_kept = kept.any(|it| it.object() == id);
            keep_own_keys(
                &mut object["spec"]["template"]["metadata"],
                &json!(spec.template.metadata),
                is_kept,
            );
        }
        // Left out while Baton is their only owner, they would fall to 1.
        if let Some(spec) = object["spec"]
            .as_object_mut()
            .filter(|_| is_autoscaled && found.as_ref().is_some_and(has_other_scaler))
        {
            spec.remove("replicas");
        }
        object["metadata"]["annotations"][keys::SCALED_AT] = scaled_at.to_string().into();
        object["metadata"]["annotations"][keys::GENERATION] = generation.to_string().into();
        object["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        if let Some(found) = &found {
            object["metadata"]["uid"] = json!(found.metadata.uid);
            object["metadata"]["resourceVersion"] = json!(found.metadata.resource_version);
        }
        let (params, patch) = match (is_whole, &found) {
            (false, _) => (patch_params(), Patch::Merge(&object)),
            (_, None) => (PatchParams::apply(keys::FIELD_MANAGER), Patch::Apply(&object)),
            (_, Some(_)) => (apply_params(), Patch::Apply(&object)),
        };
        let patched = self.patch(&api, &id, params, &patch, &object).await;
        patched
            .map_err(|error| MoveError::of_manifest(&id, error))?
            .cache(|stored| self.session.workloads.update(&stored))
    }

    /// Undoes an edit of an adopted Deployment that is kept. It was kept because this very write changed nothing.
    async fn restore_pod_spec(
        &self,
        version: &WorkloadRef,
        found: Deployment,
    ) -> Result<Deployment, MoveError> {
        let bundle = self.artifacts.bundles.get(&version.release);
        let template = bundle.and_then(|it| it.unpinned_template(version.kind, &version.name));
        let is_edited = self.own_deployment(version).is_some_and(|it| it.value.edited);
        let Some(template) = template.filter(|_| is_edited) else { return Ok(found) };
        let operations = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": found.metadata.resource_version},
            {"op": "replace", "path": "/spec/template/spec", "value": template["spec"]},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let id = version.object();
        let patched = deadline(self.api::<Deployment>().patch(&id.name, &patch_params(), &patch)).await;
        patched.map_err(|error| MoveError::of_manifest(&id, error))
    }

    pub(super) async fn delete_deployment(&self, version: &WorkloadRef) -> Result<(), MoveError> {
        let observed = self.own_deployment(version).ok_or(MoveError::Stale)?;
        deadline(self.api::<Deployment>().delete_opt(&observed.name, &if_same(&observed.uid))).await?;
        self.session.workloads.evict(self.namespace(), &observed);
        Ok(())
    }

    /// A first release would otherwise run beside the Deployment that it was meant to replace.
    async fn refuse_duplicate(&self, workload: &str) -> Result<(), MoveError> {
        let ledger = self.session.ledger(self.application).and_then(Result::ok);
        if ledger.is_some_and(|ledger| ledger.settled.is_some()) {
            return Ok(());
        }
        match deadline(self.api::<Deployment>().get_metadata_opt(workload)).await? {
            Some(found) if label(&found.metadata, keys::APPLICATION).is_none() => {
                Err(MoveError::not_ours(&ObjectId::deployment(workload), &found.metadata))
            }
            _ => Ok(()),
        }
    }
}

fn has_other_scaler(deployment: &Deployment) -> bool {
    deployment.metadata.managed_fields.iter().flatten().any(|entry| {
        entry.manager.as_deref() != Some(keys::FIELD_MANAGER)
            && entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:spec"]["f:replicas"].is_object())
    })
}
