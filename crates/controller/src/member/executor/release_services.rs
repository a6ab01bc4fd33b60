//! Writes a release Service, and its copies of the policies that name the original.
//!
//! The Service owns the copies, so they go when it does. It selects no pod until they are there, and
//! the planner asks for this move until it selects the release's. So no request gets past a policy,
//! wherever the move is cut off.

use std::collections::BTreeSet;

use baton_api::keys;
use baton_core::bundle::PolicyCopy;
use baton_core::model::{ObjectId, Selects, annotation, label};
use baton_core::plan::moves::Failure;
use k8s_openapi::api::core::v1::Service;
use kube::api::{ObjectMeta, Patch};
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::{apply_params, deadline};

impl Executor<'_> {
    pub(super) async fn apply_release_service(
        &self,
        name: &str,
        service: &str,
        release: &str,
        selects: &Selects,
    ) -> Result<(), MoveError> {
        let bundle = self.artifacts.bundles.get(release).ok_or(MoveError::Stale)?;
        let original = bundle.service(service).ok_or(MoveError::Stale)?;
        let mut wanted = original.as_release_service(&self.application.name, release, name, selects);
        let id = ObjectId::service(name);
        let found = deadline(self.api::<Service>().get_metadata_opt(name)).await?.map(|it| it.metadata);
        self.keep_identity(&id, &original.id, found.as_ref(), &mut wanted)?;

        let policies = bundle.policy_copies(release, service, name);
        let own = BTreeSet::from_iter(policies.iter().map(|it| it.id.clone()));
        // A preview passes from one release to the next, with the copies that it has.
        let listed = found.as_ref().and_then(|it| serde_json::from_str(annotation(it, keys::POLICIES)?).ok());
        let all: BTreeSet<ObjectId> = &own | &listed.unwrap_or_default();
        // One that has this release's name on it may be serving, and is only being repaired.
        if !all.is_empty() && found.as_ref().and_then(|it| label(it, keys::RELEASE)) != Some(release) {
            let mut closed = listing(&wanted, &all);
            closed["spec"]["selector"][keys::IN_RELEASE_SERVICE] = "after-its-policies".into();
            wanted["metadata"]["uid"] = json!(self.write_release_service(&id, &closed).await?);
        }
        for earlier in all.difference(&own) {
            self.remove(earlier).await?;
        }
        let owner =
            json!({"apiVersion": "v1", "kind": "Service", "name": name, "uid": wanted["metadata"]["uid"]});
        for policy in policies {
            self.write_policy(policy, &owner).await?;
        }
        self.write_release_service(&id, &listing(&wanted, &own)).await.map(drop)
    }

    /// Gives its UID.
    async fn write_release_service(
        &self,
        id: &ObjectId,
        service: &Value,
    ) -> Result<Option<String>, MoveError> {
        let patched =
            self.patch(&self.api::<Service>(), id, apply_params(), &Patch::Apply(service), service).await;
        let mut uid = None;
        patched.map_err(|error| MoveError::of_manifest(id, error))?.cache(|stored| {
            self.session.services.update(&stored);
            uid = stored.metadata.uid;
        })?;
        Ok(uid)
    }

    async fn write_policy(&self, policy: PolicyCopy<'_>, owner: &Value) -> Result<(), MoveError> {
        let PolicyCopy { original, id, mut manifest } = policy;
        let kind = self.api_for_shared(original).await?;
        // A Service cannot own it, so a copy would never go.
        if kind.is_cluster_scoped {
            return Ok(());
        }
        let refused = |error| MoveError::of_manifest(&id, error);
        let found =
            deadline(kind.api.get_metadata_opt(&id.name)).await.map_err(refused)?.map(|it| it.metadata);
        self.keep_identity(&id, &original.id, found.as_ref(), &mut manifest)?;
        if found.is_some_and(|it| it.deletion_timestamp.is_some()) {
            return Err(MoveError::still_deleting(&id));
        }
        manifest["metadata"]["ownerReferences"] = json!([owner]);
        let patched = self.patch(&kind.api, &id, apply_params(), &Patch::Apply(&manifest), &manifest).await;
        patched.map_err(refused)?.cache(drop)
    }

    /// Makes `copy` replace only the object that was found, and only if that is a copy of the same original.
    fn keep_identity(
        &self,
        id: &ObjectId,
        original: &ObjectId,
        found: Option<&ObjectMeta>,
        copy: &mut Value,
    ) -> Result<(), MoveError> {
        let Some(found) = found else { return Ok(()) };
        if !self.owns(found)
            || label(found, keys::COPY_OF) != copy["metadata"]["labels"][keys::COPY_OF].as_str()
        {
            let why = format!("{id} already exists, and Baton needs that name for a copy of {original}");
            return Err(Failure::Refused(why).into());
        }
        copy["metadata"]["uid"] = json!(found.uid);
        Ok(())
    }
}

fn listing(service: &Value, policies: &BTreeSet<ObjectId>) -> Value {
    let mut service = service.clone();
    if !policies.is_empty() {
        service["metadata"]["annotations"][keys::POLICIES] = json!(policies).to_string().into();
    }
    service
}
