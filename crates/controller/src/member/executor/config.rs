//! Makes the planner's moves on ConfigMaps and Secrets.

use baton_api::keys;
use baton_core::bundle::ownership::Replaces;
use baton_core::bundle::{Content, Need, references};
use baton_core::model::ObjectId;
use baton_core::plan::moves::{ConfigMove, Failure};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DynamicObject, ListParams, ObjectMeta, Patch};
use serde_json::{Value, json};

use super::removal::prepare_removal;
use super::{Executor, MoveError};
use crate::member::copies::PINNED;
use crate::runtime::{
    DEADLINE, Guarded, ONLY_IF_ABSENT, apply_params, config_api, deadline, explain_about, if_same, pages,
};

const PODS_PER_PAGE: u32 = 500;

pub fn in_use(id: &ObjectId, pod: ObjectMeta) -> MoveError {
    Failure::InUse(format!("pod {} still uses {id}", pod.name.unwrap_or_default())).into()
}

impl Executor<'_> {
    pub(super) async fn configure(&self, action: &ConfigMove) -> Result<(), MoveError> {
        match action {
            ConfigMove::Pin { release, id } => self.pin(release, id).await,
            ConfigMove::Unpin(id) => self.unpin(id).await,
            ConfigMove::Follow { release, id, sequence } => self.follow(release, id, *sequence).await,
            ConfigMove::Unfollow(id) => self.unfollow(id).await,
            ConfigMove::Check(need) => self.check(need).await,
        }
    }

    pub(super) fn config_api(&self, id: &ObjectId) -> Api<DynamicObject> {
        config_api(&self.session.client, &self.application.namespace, id)
    }

    /// Only a 404 means absent.
    pub(super) async fn find(&self, id: &ObjectId) -> Result<Option<DynamicObject>, MoveError> {
        let found = deadline(self.config_api(id).get_opt(&id.name)).await;
        Ok(found
            .map_err(|error| Failure::Other(format!("{id} cannot be read: {}", explain_about(id, &error))))?)
    }

    /// Writes over exactly what was found.
    pub(super) async fn put(
        &self,
        id: &ObjectId,
        mut object: Value,
        found: Option<&DynamicObject>,
        replaces: Replaces<'_>,
    ) -> Result<(), MoveError> {
        if found.is_some_and(|found| found.metadata.deletion_timestamp.is_some()) {
            return Err(MoveError::still_deleting(id));
        }
        let version = found.and_then(|found| found.metadata.resource_version.as_deref());
        object["metadata"]["resourceVersion"] = version.unwrap_or(ONLY_IF_ABSENT).into();
        let api = self.config_api(id);
        if let Some(found) = found {
            prepare_removal(&api, id, found, &mut object, replaces).await?;
        }
        let patched = self.patch(&api, id, apply_params(), &Patch::Apply(&object), &object).await;
        patched
            .map_err(|error| MoveError::of_manifest(id, error))?
            .cache(|stored| self.session.copies.update(id, stored))
    }

    async fn pin(&self, release: &str, id: &ObjectId) -> Result<(), MoveError> {
        let mut copies = self.artifacts.bundles.get(release).into_iter().flat_map(|bundle| &bundle.pinned);
        let copy = copies.find(|copy| copy.id == *id).ok_or(MoveError::Stale)?;
        let found = self.find(id).await?;
        if let Some(found) = found.as_ref().filter(|found| !self.owns(&found.metadata)) {
            return Err(MoveError::not_ours(id, &found.metadata));
        }
        let labels = json!({keys::APPLICATION: self.application.name, keys::CONFIG: PINNED});
        let mut object = copy.content.manifest(json!({"name": id.name, "labels": labels}));
        object["immutable"] = true.into();
        self.put(id, object, found.as_ref(), Replaces::AllData).await
    }

    async fn unpin(&self, id: &ObjectId) -> Result<(), MoveError> {
        if let Some(pod) = self.pod_that_uses(id).await? {
            return Err(in_use(id, pod));
        }
        let found = self.find(id).await?.map(|found| found.metadata);
        if let Some(uid) = found.filter(|found| self.owns(found)).and_then(|found| found.uid) {
            let deleted = deadline(self.config_api(id).delete_opt(&id.name, &if_same(&uid))).await;
            deleted.map_err(|error| MoveError::about(id, error))?;
        }
        self.session.copies.evict(&self.application.namespace, id);
        Ok(())
    }

    /// The watch has neither the pods of shared workloads nor those that are shutting down.
    pub(super) async fn pod_that_uses(&self, id: &ObjectId) -> kube::Result<Option<ObjectMeta>> {
        let params =
            ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed").limit(PODS_PER_PAGE);
        let api = self.api::<Guarded<Pod>>();
        let uses = |pod: &Pod| references(json!({"spec": pod.spec})).iter().any(|it| it.id == *id);
        let mut pages = pages(&api, params, DEADLINE);
        while let Some(page) = pages.try_next().await? {
            if let Some(user) = page.items.into_iter().filter_map(|pod| pod.0.ok()).find(uses) {
                return Ok(Some(user.metadata));
            }
        }
        Ok(None)
    }

    async fn check(&self, Need { id, keys }: &Need) -> Result<(), MoveError> {
        let found = self.find(id).await?.and_then(|found| Content::read(id, &json!(found)));
        let content = found.ok_or_else(|| Failure::Missing(format!("{id} is missing")))?;
        match keys.iter().find(|key| !content.has(key)) {
            Some(key) => Err(Failure::Missing(format!("{id} has no key {key:.253}")).into()),
            None => Ok(()),
        }
    }
}
