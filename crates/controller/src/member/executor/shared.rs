//! Writes and removes the objects that an application's releases share, of whatever kind.

use baton_api::{WorkloadKind, keys};
use baton_core::bundle::ownership::{Replaces, without_string_data};
use baton_core::bundle::{Shared, is_route, keep_claim_size, overlapping_selector, pause_of};
use baton_core::model::{ADOPTED, ObjectId, Selects, annotation, label};
use baton_core::plan::moves::{Failure, is_never_deleted};
use kube::Api;
use kube::api::{
    DeleteParams, DynamicObject, ObjectMeta, PartialObjectMeta, Patch, PatchParams, Preconditions,
};
use serde_json::Value;

use super::removal::prepare_removal;
use super::sets::is_driven;
use super::{Executor, MoveError, is_kept_by_helm};
use crate::member::cached::AnyService;
use crate::member::discovery::KindApi;
use crate::runtime::{Cacheable, apply, apply_params, deadline, if_same};

impl Executor<'_> {
    pub(super) async fn apply(
        &self,
        release: &str,
        shared: &Shared,
        selects: Option<&Selects>,
    ) -> Result<(), MoveError> {
        self.apply_over(release, shared, selects, |found| self.may_take(shared, found)).await
    }

    /// `may_take` is asked about an object that is not this application's.
    pub(super) async fn apply_over(
        &self,
        release: &str,
        shared: &Shared,
        selects: Option<&Selects>,
        may_take: impl Fn(&ObjectMeta) -> Result<(), MoveError>,
    ) -> Result<(), MoveError> {
        let (id, (api, mut object)) = (&shared.id, self.prepare(release, shared, selects).await?);
        let found =
            deadline(api.get_opt(&id.name)).await.map_err(|error| MoveError::of_manifest(id, error))?;
        let last = found.as_ref().map(|it| self.last_manifest(id, &it.metadata)).unwrap_or_default();
        let found = match found {
            Some(found) if self.owns(&found.metadata) => Some(self.let_go(id, found).await?),
            other => other,
        };
        let params = match &found {
            None => PatchParams::apply(keys::FIELD_MANAGER),
            // As with Helm, a definition that someone else has installed is used as it is.
            Some(found) if !self.owns(&found.metadata) && id.is_definition() => {
                return ensure_established(id, found);
            }
            Some(found) if !self.owns(&found.metadata) => {
                may_take(&found.metadata)?;
                object["metadata"]["resourceVersion"] = serde_json::json!(found.metadata.resource_version);
                keep_claim_size(&mut object, &serde_json::json!(found));
                if id.is_service() && shared.can_serve_pods_of(&found.data) {
                    object["spec"]["selector"] = serde_json::json!(overlapping_selector(&id.name));
                    object["metadata"]["annotations"][keys::SELECTS] = Selects::Split.encode().into();
                }
                prepare_removal(&api, id, found, &mut object, Replaces::Manifest(&last)).await?;
                apply_params()
            }
            Some(found) if found.metadata.deletion_timestamp.is_some() => {
                return Err(MoveError::still_deleting(id));
            }
            // The reply to an earlier write was lost.
            Some(found) if is_as_wanted(found, shared, selects) => {
                self.cache_if_service(id, found.clone());
                return ensure_established(id, found);
            }
            Some(found) => {
                object["metadata"]["uid"] = serde_json::json!(found.metadata.uid);
                if let Some(version) = version_if_offered(&found.metadata) {
                    object["metadata"]["resourceVersion"] = version.into();
                }
                keep_claim_size(&mut object, &serde_json::json!(found));
                prepare_removal(&api, id, found, &mut object, Replaces::Manifest(&last)).await?;
                if self.incremental && is_unchanged_by(&api, id, found, &object).await {
                    self.cache_if_service(id, found.clone());
                    return ensure_established(id, found);
                }
                apply_params()
            }
        };
        // Of an object that Baton does not steer, admission may change what it likes.
        let expected = if selects.is_some() { &object } else { &Value::Null };
        let written = self.patch(&api, id, params, &Patch::Apply(&object), expected).await;
        if let (Some(job), Err(kube::Error::Api(status))) =
            (found.filter(|_| id.is("batch", "Job")), &written)
            && status.code == 422
        {
            return delete_finished_job(&api, id, &job).await;
        }
        let mut established = Ok(());
        written.map_err(|error| MoveError::of_manifest(id, error))?.cache(|stored| {
            established = ensure_established(id, &stored);
            self.cache_if_service(id, stored);
        })?;
        established
    }

    pub(super) async fn dry_run(&self, release: &str, id: &ObjectId) -> Result<(), MoveError> {
        let shared = self
            .artifacts
            .bundles
            .get(release)
            .and_then(|bundle| bundle.object(id))
            .ok_or(MoveError::Stale)?;
        let (api, mut object) = self.prepare(release, shared, None).await?;
        let failed = |error| MoveError::of_manifest(id, error);
        let found = deadline(api.get_opt(&id.name)).await.map_err(failed)?;
        keep_claim_size(&mut object, &serde_json::json!(found));
        // The manifest's `rollingUpdate` would clash with Baton's `OnDelete`.
        if let Some(set) = found.as_ref().filter(|it| is_driven(id, it)) {
            object["spec"]["updateStrategy"] = set.data["spec"]["updateStrategy"].clone();
        }
        match found {
            Some(found) if !self.owns(&found.metadata) && id.is_definition() => Ok(()),
            Some(found) if !self.owns(&found.metadata) => self.may_take(shared, &found.metadata),
            _ => apply(&api, &id.name, &apply_params().dry_run(), &object).await.map(drop).map_err(failed),
        }
    }

    /// Where an object goes, and what is sent there.
    async fn prepare(
        &self,
        release: &str,
        shared: &Shared,
        selects: Option<&Selects>,
    ) -> Result<(Api<DynamicObject>, Value), MoveError> {
        let target = shared.scales.as_ref().map(|name| self.version(WorkloadKind::Deployment, name, release));
        let release = target.as_ref().map_or(release, |it| &it.owner);
        let mut object = shared.for_application(&self.application.name, release, selects);
        let KindApi { api, is_cluster_scoped } = self.api_for_shared(shared).await?;
        if let Some(Ok(ledger)) = self.session.ledger(self.application).filter(|_| is_route(&shared.id)) {
            ledger.routes.routing.rewrite(&mut object, &self.application.namespace);
        }
        if is_cluster_scoped {
            object["metadata"]["labels"][keys::NAMESPACE] = self.application.namespace.as_str().into();
        }
        Ok((api, without_string_data(object)))
    }

    /// The pause that a person has put on a ScaledObject must be in the ledger before the object goes.
    fn ensure_pause_is_recorded(&self, id: &ObjectId, found: &ObjectMeta) -> Result<(), MoveError> {
        let pause = pause_of(&serde_json::json!({"metadata": found}));
        let manifests = self
            .artifacts
            .bundles
            .iter()
            .filter(|(release, _)| *release != ADOPTED)
            .filter_map(|(_, it)| it.object(id));
        let is_known = manifests.map(|it| pause_of(&it.manifest)).any(|written| written == pause)
            || self
                .observed
                .ledger
                .as_ref()
                .is_some_and(|ledger| ledger.pauses.get(&id.name) == Some(&pause));
        if pause.is_empty() || is_known { Ok(()) } else { Err(Failure::Paused(pause).into()) }
    }

    pub(super) fn cache_if_service(&self, id: &ObjectId, object: DynamicObject) {
        if id.is_service()
            && let Ok(service) = object.try_parse()
        {
            self.session.services.update(&service);
        }
    }

    pub(super) async fn remove(&self, id: &ObjectId) -> Result<(), MoveError> {
        if is_never_deleted(id) || self.is_source(id)? {
            return Ok(());
        }
        let kind_api = self.session.api_in_any_version(&self.application.namespace, id).await?;
        let Some(KindApi { api, .. }) = kind_api else { return Ok(()) };
        let found = deadline(api.get_metadata_opt(&id.name)).await?;
        // A later release has it as live config.
        let is_live = |found: &PartialObjectMeta<_>| label(&found.metadata, keys::CONFIG).is_some();
        let is_autoscaler = id.is_autoscaler();
        let is_kept = |found: &PartialObjectMeta<_>| is_kept_by_helm(&found.metadata) && !is_autoscaler;
        if let Some(found) =
            found.filter(|found| self.owns(&found.metadata) && !is_live(found) && !is_kept(found))
        {
            if found.metadata.deletion_timestamp.is_none() {
                if id.is_scaled_object() {
                    self.ensure_pause_is_recorded(id, &found.metadata)?;
                }
                self.ensure_nobody_waits_for(id, &found.metadata)?;
                let resource_version = version_if_offered(&found.metadata);
                let params = DeleteParams::background()
                    .preconditions(Preconditions { uid: found.metadata.uid, resource_version });
                let deleted = deadline(api.delete_opt(&id.name, &params)).await;
                deleted.map_err(|error| MoveError::about(id, error))?;
            }
            // It goes on scaling until its finalizer has run.
            if is_autoscaler && deadline(api.get_metadata_opt(&id.name)).await?.is_some() {
                return Err(Failure::Unfinished(format!(
                    "{id} is still being deleted: see that its controller runs, or force an abort"
                ))
                .into());
            }
        }
        if let Some(service) = self.own_service(&id.name).filter(|_| id.is_service()) {
            self.session.services.evict(self.namespace(), &service);
        }
        Ok(())
    }

    /// Where an object goes, unless the member does not serve its kind or the Release may not reach it.
    pub(super) async fn api_for_shared(&self, shared: &Shared) -> Result<KindApi, MoveError> {
        let (id, namespace) = (&shared.id, &self.application.namespace);
        let api_version = shared.manifest["apiVersion"].as_str().unwrap_or_default();
        let why = match self.session.api_for(namespace, id, api_version).await? {
            None if is_route(id) => {
                format!("{id}: the cluster does not serve {api_version}: install the Gateway API CRDs")
            }
            None => format!("{id}: the cluster does not serve {} in {api_version}", id.kind),
            Some(kind_api)
                if kind_api.is_cluster_scoped && !self.hub.takes_cluster_scoped(self.cluster, namespace) =>
            {
                format!(
                    "{id} is cluster-scoped, and {namespace} is not in the Cluster's spec.clusterScopedNamespaces"
                )
            }
            Some(kind_api) => return Ok(kind_api),
        };
        Err(Failure::Refused(why).into())
    }
}

/// The other application may take an offered object at any moment, and the write must then fail.
fn version_if_offered(found: &ObjectMeta) -> Option<String> {
    annotation(found, keys::HAND_TO).and(found.resource_version.clone())
}

/// Whether an apply would change only the digest, which differs from one release to the next.
async fn is_unchanged_by(
    api: &Api<DynamicObject>,
    id: &ObjectId,
    found: &DynamicObject,
    object: &Value,
) -> bool {
    let content = |object: &DynamicObject| {
        let mut content = serde_json::json!(object);
        for field in ["managedFields", "resourceVersion", "generation"] {
            content["metadata"][field] = Value::Null;
        }
        content["metadata"]["annotations"][keys::DIGEST] = Value::Null;
        content["status"] = Value::Null;
        content
    };
    apply(api, &id.name, &apply_params().dry_run(), object)
        .await
        .is_ok_and(|it| content(&it) == content(found))
}

/// The member serves a custom kind only a moment after it has taken the definition.
fn ensure_established(id: &ObjectId, object: &DynamicObject) -> Result<(), MoveError> {
    let conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
    let condition =
        |kind: &str, status: &str| conditions.clone().find(|it| it["type"] == kind && it["status"] == status);
    if !id.is_definition() || condition("Established", "True").is_some() {
        return Ok(());
    }
    Err(match condition("NamesAccepted", "False") {
        Some(conflict) => {
            Failure::Refused(format!("{id}: {}", conflict["message"].as_str().unwrap_or_default()))
        }
        None => Failure::Unfinished(format!("{id} is not Established")),
    }
    .into())
}

/// A Job cannot be changed, so it is deleted once it has ended, and the next plan creates the new one.
async fn delete_finished_job(
    api: &Api<DynamicObject>,
    id: &ObjectId,
    job: &DynamicObject,
) -> Result<(), MoveError> {
    if job.data["status"]["active"].as_u64().is_some_and(|pods| pods > 0) {
        return Err(Failure::Other(format!("{id} is to be replaced, and is still running")).into());
    }
    deadline(api.delete_opt(&id.name, &if_same(job.metadata.uid.as_deref().unwrap_or_default()))).await?;
    Err(MoveError::Stale)
}

fn is_as_wanted(found: &DynamicObject, wanted: &Shared, selects: Option<&Selects>) -> bool {
    let serves_as_wanted = || {
        let observed = found.clone().try_parse().ok().and_then(|service| AnyService::read(&service, None));
        observed.is_some_and(|(_, observed)| {
            matches!(observed, AnyService::Shared(it) if it.intact && it.selects.as_ref() == selects && it.provides.includes(&wanted.provides))
        })
    };
    annotation(&found.metadata, keys::DIGEST) == Some(&wanted.digest)
        && (!wanted.id.is_service() || serves_as_wanted())
}
