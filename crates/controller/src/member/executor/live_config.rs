//! Live config in a member. Applications that take an object from the hub can share it.

use baton_api::keys;
use baton_core::bundle::ownership::Replaces;
use baton_core::bundle::{Content, Origin};
use baton_core::model::{ObjectId, annotation, label};
use baton_core::plan::moves::Failure;
use kube::api::{DeleteParams, DynamicObject, Patch, Preconditions};
use serde_json::json;

use super::config::in_use;
use super::{Executor, MoveError};
use crate::member::copies::{LIVE, users};
use crate::runtime::{deadline, patch_params};

const FROM_MANIFESTS: &str = "manifests";

fn user_key(application: &str) -> String {
    format!("{}{application}", keys::USER_PREFIX)
}

impl Executor<'_> {
    pub(super) async fn follow(&self, release: &str, id: &ObjectId, sequence: i64) -> Result<(), MoveError> {
        let mut all = self.artifacts.bundles.get(release).into_iter().flat_map(|bundle| &bundle.live);
        let (content, mut metadata, source, digest) =
            match &all.find(|it| it.id == *id).ok_or(MoveError::Stale)?.origin {
                Origin::Manifests { content, metadata } => {
                    (self.with_needed_keys(id, content), metadata.clone(), FROM_MANIFESTS.to_owned(), "")
                }
                Origin::Hub(source) => {
                    let live_source = self.artifacts.live_sources.get(source).ok_or(MoveError::Stale)?;
                    (
                        live_source.source.content.clone(),
                        json!({"name": id.name}),
                        source.path(),
                        live_source.digest.as_str(),
                    )
                }
            };
        let (own, found) = (&self.application.name, self.find(id).await?);
        let mut others = found.as_ref().map(|found| users(&found.metadata)).unwrap_or_default();
        let is_user = others.remove(own).is_some();
        if let Some(found) = &found {
            if label(&found.metadata, keys::CONFIG) != Some(LIVE) && !self.owns(&found.metadata) {
                return Err(MoveError::not_ours(id, &found.metadata));
            }
            // Both applications use what is handed over, until the one that gave it no longer does.
            let handed_to = annotation(&found.metadata, keys::HAND_TO);
            let is_handed = handed_to.is_some_and(|it| it == own || (is_user && others.contains_key(it)));
            if is_handed && !others.is_empty() {
                metadata["annotations"][keys::HAND_TO] = handed_to.into();
            }
            for (user, sequence) in &others {
                // A user may move it to another source, but nobody may join by replacing it.
                let followed = annotation(&found.metadata, &user_key(user)).unwrap_or_default();
                if !is_handed && (source == FROM_MANIFESTS || (!is_user && followed != source)) {
                    let why = format!(
                        "the application {user} has {id} too: to share it, name one source in the config of both"
                    );
                    return Err(Failure::Refused(why).into());
                }
                metadata["labels"][user_key(user)] = sequence.to_string().into();
                metadata["annotations"][user_key(user)] = followed.into();
            }
            // Neither of these can be written over.
            if found.data["type"].as_str() != content.secret_type() || found.data["immutable"] == true {
                self.delete_live(id, found).await?;
                return Err(MoveError::Stale);
            }
        }
        metadata["labels"][keys::CONFIG] = LIVE.into();
        metadata["labels"][keys::APPLICATION] = json!(others.keys().chain([own]).min());
        metadata["labels"][user_key(own)] = sequence.to_string().into();
        for (key, value) in [(&*user_key(own), &*source), (keys::SOURCE, &source), (keys::DIGEST, digest)] {
            metadata["annotations"][key] = value.into();
        }
        let last = found.as_ref().map(|found| self.last_manifest(id, &found.metadata)).unwrap_or_default();
        let replaces = if source == FROM_MANIFESTS { Replaces::Manifest(&last) } else { Replaces::AllData };
        self.put(id, content.manifest(metadata), found.as_ref(), replaces).await
    }

    /// The release that is kept for a rollback counts too, as an abort does not write live config.
    fn with_needed_keys(&self, id: &ObjectId, content: &Content) -> Content {
        let mut releases = Vec::from_iter(self.observed.ledger.iter().flat_map(|ledger| &ledger.releases));
        releases.sort_by_key(|release| release.sequence);
        let mut content = content.clone();
        for bundle in releases.iter().rev().filter_map(|it| self.artifacts.bundles.get(&it.label)) {
            bundle.keep_needed_keys(id, &mut content);
        }
        content
    }

    pub(super) async fn unfollow(&self, id: &ObjectId) -> Result<(), MoveError> {
        let found = self.find(id).await?.ok_or(MoveError::Stale)?;
        let mut others = users(&found.metadata);
        others.remove(&self.application.name).ok_or(MoveError::Stale)?;
        let is_source = self.is_source(id)?;
        if others.is_empty() && !is_source {
            match self.pod_that_uses(id).await? {
                None => return self.delete_live(id, &found).await,
                Some(pod) if self.owns(&pod) => return Err(in_use(id, pod)),
                // It stays for whoever else has come to rely on it.
                Some(_) => {}
            }
        }
        let (own, next_owner) = (user_key(&self.application.name), others.keys().next());
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": found.metadata.resource_version,
            "labels": {&own: null, keys::APPLICATION: next_owner, keys::CONFIG: (next_owner.is_some() || !is_source).then_some(LIVE)},
            "annotations": {&own: null, keys::SOURCE: null},
        }}));
        let written = deadline(self.config_api(id).patch(&id.name, &patch_params(), &patch)).await;
        self.session.copies.update(id, written.map_err(|error| MoveError::about(id, error))?);
        Ok(())
    }

    /// Fails if another application has joined since it was found.
    async fn delete_live(&self, id: &ObjectId, found: &DynamicObject) -> Result<(), MoveError> {
        let (uid, resource_version) = (found.metadata.uid.clone(), found.metadata.resource_version.clone());
        let params = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
        deadline(self.config_api(id).delete_opt(&id.name, &params))
            .await
            .map_err(|error| MoveError::about(id, error))?;
        self.session.copies.evict(&self.application.namespace, id);
        Ok(())
    }
}
