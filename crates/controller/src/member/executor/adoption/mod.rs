//! Takes over what ran before Baton, and hands it back. Each call goes on from wherever the last stopped.

mod helm_record;

use baton_api::keys;
use baton_core::bundle;
use baton_core::bundle::authorship::{handed_back, holds, taken_over};
use baton_core::bundle::ownership::with_source_taken_over;
use baton_core::bundle::{Bundle, Shared, Workload};
use baton_core::model::{ADOPTED, ObjectId, Selects, annotation};
use baton_core::plan::moves::Failure;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::{Value, json};

use super::relabel::Relabelling;
use super::sets::{RETENTION, set_kind};
use super::{Executor, MoveError};
use crate::member::discovery::KindApi;
use crate::member::sets::ON_DELETE;
use crate::runtime::{deadline, patch_params};

/// What a snapshot has and the member still has too, each with its live object.
struct Present<'a> {
    deployments: Vec<(&'a Workload, Deployment)>,
    objects: Vec<(&'a Shared, KindApi, DynamicObject)>,
}

fn has_changed(id: &ObjectId) -> MoveError {
    Failure::Refused(format!(
        "{id} has changed since this Release started, and is not adopted: apply a Release with a new name"
    ))
    .into()
}

/// A merge patch that takes Baton's own keys out of labels or annotations, but for those in `original`.
fn without_batons(present: &Value, original: &Value) -> Value {
    let added = present
        .as_object()
        .into_iter()
        .flat_map(|entries| entries.keys())
        .filter(|key| original[key].is_null());
    added.filter(|key| key.contains("baton.dev/")).map(|key| (key.clone(), Value::Null)).collect()
}

fn restored_metadata(live: &Value, original: &Value) -> Value {
    let restore = |field| without_batons(&live["metadata"][field], &original["metadata"][field]);
    json!({"labels": restore("labels"), "annotations": restore("annotations")})
}

fn mark_of(workload: &Workload) -> Value {
    json!({keys::ADOPTED_FROM: workload.manifest["metadata"]["annotations"][keys::ADOPTED_FROM]})
}

/// Undoes what made a StatefulSet or DaemonSet wait for Baton. A null gives the server's default.
fn restore_set(spec: &mut Value, original: &Value) {
    if spec["updateStrategy"]["type"] == ON_DELETE {
        spec["updateStrategy"] = original["updateStrategy"].clone();
    }
    if original[RETENTION].is_object() {
        spec[RETENTION] = original[RETENTION].clone();
    }
}

impl<'a> Executor<'a> {
    fn snapshot(&self) -> Result<&'a Bundle, MoveError> {
        let lost = || Failure::Other("the snapshot of what was adopted is missing from the hub".into());
        Ok(self.artifacts.bundles.get(ADOPTED).ok_or_else(lost)?)
    }

    async fn present(&self) -> Result<Present<'a>, MoveError> {
        let (snapshot, mut present) =
            (self.snapshot()?, Present { deployments: Vec::new(), objects: Vec::new() });
        for workload in &snapshot.workloads {
            present
                .deployments
                .extend(deadline(self.api().get_opt(&workload.name)).await?.map(|found| (workload, found)));
        }
        for shared in &snapshot.shared {
            let kind_api = self.api_for_shared(shared).await?;
            let found = deadline(kind_api.api.get_opt(&shared.id.name))
                .await
                .map_err(|error| MoveError::about(&shared.id, error))?;
            present.objects.extend(found.map(|found| (shared, kind_api, found)));
        }
        Ok(present)
    }

    pub(super) async fn adopt(&self) -> Result<(), MoveError> {
        let (Present { mut deployments, mut objects }, application) =
            (self.present().await?, &self.application.name);
        deployments.retain(|(_, found)| {
            !self.owns(&found.metadata) || found.spec.as_ref().is_some_and(|it| it.paused == Some(true))
        });
        objects.retain(|(_, _, found)| !self.owns(&found.metadata));
        // An abort puts the snapshot back, so it must still be true.
        for (workload, found) in &deployments {
            let (live, expected) = (&json!(found)["spec"], &workload.manifest["spec"]);
            let is_resized = workload.bounds.is_none() && live["replicas"] != expected["replicas"];
            if is_resized || live["template"]["spec"] != expected["template"]["spec"] {
                return Err(has_changed(&ObjectId::deployment(&workload.name)));
            }
        }
        for (shared, _, found) in &objects {
            let mut expected = shared.manifest.clone();
            expected["metadata"] = json!({});
            if !holds(&json!(found), &expected) {
                return Err(has_changed(&shared.id));
            }
        }

        let recorded_by_helm = self.hide_from_helm().await?;
        let relabelled = deployments.iter().map(|(workload, found)| async move {
            let change = Relabelling {
                mark: mark_of(workload),
                labels: &|_| json!(workload.pod_labels(application, ADOPTED)),
                template: json!({}),
                resumed: json!({"labels": workload.identity(application, ADOPTED), "annotations": workload.annotations()}),
            };
            self.relabel(found, change).await
        });
        futures::future::join_all(relabelled).await.into_iter().collect::<Result<(), _>>()?;

        for (shared, KindApi { api, is_cluster_scoped }, found) in objects {
            let mut object = json!(found);
            object["metadata"]["managedFields"] = taken_over(&object);
            object["metadata"]["managedFields"] = with_source_taken_over(&object, &recorded_by_helm);
            let metadata = &mut object["metadata"];
            metadata["labels"][keys::APPLICATION] = application.as_str().into();
            metadata["annotations"][keys::ADOPTED_FROM] =
                shared.manifest["metadata"]["annotations"][keys::ADOPTED_FROM].clone();
            if is_cluster_scoped {
                metadata["labels"][keys::NAMESPACE] = self.application.namespace.as_str().into();
            }
            // The new selector gives the same pods, as they all have Baton's labels by now.
            if shared.provides.is_routed() {
                let selects = Selects::Release(ADOPTED.into());
                metadata["annotations"][keys::SELECTS] = selects.encode().into();
                object["spec"]["selector"] = json!(bundle::selector(application, &shared.id.name, &selects));
            }
            self.cache_if_service(&shared.id, replace(&api, &shared.id, object).await?);
        }
        Ok(())
    }

    pub(super) async fn hand_back(&self) -> Result<(), MoveError> {
        let Present { deployments, objects } = self.present().await?;
        for (shared, KindApi { api, .. }, mut found) in objects {
            if self.owns(&found.metadata) {
                let mut object = json!(self.let_go(&shared.id, found).await?);
                if set_kind(&shared.id).is_some() {
                    restore_set(&mut object["spec"], &shared.manifest["spec"]);
                }
                for field in ["labels", "annotations"] {
                    let added =
                        without_batons(&object["metadata"][field], &shared.manifest["metadata"][field]);
                    object["metadata"][field]
                        .as_object_mut()
                        .into_iter()
                        .for_each(|all| all.retain(|key, _| added.get(key).is_none()));
                }
                if shared.provides.is_routed() {
                    object["spec"]["selector"] = shared.manifest["spec"]["selector"].clone();
                }
                object["metadata"]["annotations"][keys::ADOPTED_FROM] =
                    shared.manifest["metadata"]["annotations"][keys::ADOPTED_FROM].clone();
                found = replace(&api, &shared.id, object).await?;
            }
            disown(&api, &shared.id, &json!(found)).await?;
        }
        // A slice has its Service's labels, so one that has lost Baton's was made with the old selector.
        if !self.session.endpoints.values(self.application).is_empty() {
            return Err(Failure::Unfinished(
                "the EndpointSlices do not show the Services' own selectors".into(),
            )
            .into());
        }
        for (workload, found) in deployments {
            let live = json!(found);
            let is_marked = annotation(&found.metadata, keys::ADOPTED_FROM).is_some();
            if self.owns(&found.metadata) || (is_marked && live["spec"]["paused"] == true) {
                let original = &workload.manifest["spec"]["template"]["metadata"]["labels"];
                let change = Relabelling {
                    mark: mark_of(workload),
                    labels: &|present| without_batons(present, original),
                    template: json!({}),
                    resumed: restored_metadata(&live, &workload.manifest),
                };
                self.relabel(&found, change).await?;
            }
            let (api, id) = (self.api::<Deployment>(), ObjectId::deployment(&workload.name));
            disown(&api, &id, &json!(deadline(api.get(&id.name)).await?)).await?;
        }
        self.show_to_helm().await
    }
}

/// Fails if the object has changed since it was read.
async fn replace(api: &Api<DynamicObject>, id: &ObjectId, object: Value) -> Result<DynamicObject, MoveError> {
    let params = kube::api::PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false };
    let object = serde_json::from_value(object).map_err(|_| MoveError::Stale)?;
    deadline(api.replace(&id.name, &params, &object)).await.map_err(|error| MoveError::of_manifest(id, error))
}

/// The last write to an object: Baton's fields go to the one that it was adopted from.
async fn disown<K>(api: &Api<K>, id: &ObjectId, live: &Value) -> Result<(), MoveError>
where
    K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    let Some(author) = live["metadata"]["annotations"][keys::ADOPTED_FROM].as_str() else { return Ok(()) };
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "managedFields": handed_back(live, author),
        "annotations": {keys::ADOPTED_FROM: null},
    }}));
    deadline(api.patch(&id.name, &patch_params(), &patch))
        .await
        .map(drop)
        .map_err(|error| MoveError::about(id, error))
}
