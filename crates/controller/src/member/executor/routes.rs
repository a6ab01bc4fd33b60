//! Writes the weights of routes, and reads whether the gateways have accepted them.

use baton_api::keys;
use baton_core::bundle::{Acceptance, acceptance, outdated_answers};
use baton_core::model::{ObjectId, Routing, annotation};
use baton_core::plan::moves::Failure;
use kube::Api;
use kube::api::{DynamicObject, Patch};
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::{apply_params, deadline, patch_params};

impl Executor<'_> {
    pub(super) async fn route(&self, id: &ObjectId, routing: &Routing) -> Result<(), MoveError> {
        let versions = || {
            self.artifacts
                .bundles
                .iter()
                .filter_map(|(release, bundle)| Some((release.as_str(), bundle.object(id)?)))
        };
        let (_, any) = versions().next().ok_or(MoveError::Stale)?;
        let api = self.api_for_shared(any).await?.api;
        let found = deadline(api.get_opt(&id.name)).await?;
        let is_weighted = !routing.shares.is_empty();
        let digest = match &found {
            Some(found) if !self.owns(&found.metadata) => {
                return self.may_take(any, &found.metadata).and(Err(MoveError::Stale));
            }
            Some(found) => annotation(&found.metadata, keys::DIGEST),
            // It sends nothing anywhere, which is all that a route without weights has to show.
            None if !is_weighted => return Ok(()),
            None => None,
        };
        let installed = self.installed_version(id, digest);
        let (release, version) = installed.or(versions().next()).ok_or(MoveError::Stale)?;
        let mut wanted = version.for_application(&self.application.name, release, None);
        routing.rewrite(&mut wanted, &self.application.namespace);

        let mut live = json!(found);
        if found.is_none() || !Routing::is_written(&live, &wanted) {
            let patched = self.patch(&api, id, apply_params(), &Patch::Apply(&wanted), &wanted).await;
            patched
                .map_err(|error| MoveError::of_manifest(id, error))?
                .cache(|stored| live = json!(stored))?;
            let shares =
                routing.shares.values().flatten().map(|share| format!("{}={}", share.release, share.weight));
            tracing::info!(
                "{} in {}: weight {id} as {:?}",
                self.application,
                self.cluster,
                Vec::from_iter(shares)
            );
        }
        if let Some(answers) = outdated_answers(&live) {
            let asked = ask_again(&api, &id.name, &live["metadata"], answers).await;
            live = json!(asked.map_err(|error| MoveError::of_manifest(id, error))?);
        }
        match acceptance(&live, routing) {
            Acceptance::Accepted => Ok(()),
            Acceptance::Awaited(parent) => Err(Failure::Unfinished(format!(
                "{parent} has not accepted {id}: see that it exists, and that its controller runs"
            ))
            .into()),
            Acceptance::Rejected(why) => Err(Failure::Refused(format!("{id} is rejected by {why}")).into()),
        }
    }
}

/// The annotation goes second: it says that each answer with no generation came after the first write.
async fn ask_again(
    api: &Api<DynamicObject>,
    name: &str,
    seen: &Value,
    answers: Value,
) -> kube::Result<DynamicObject> {
    let status =
        json!({"metadata": {"resourceVersion": seen["resourceVersion"]}, "status": {"parents": answers}});
    deadline(api.patch_status(name, &patch_params(), &Patch::Merge(status))).await?;
    let asked = json!({"metadata": {"uid": seen["uid"], "annotations": {keys::ASKED_AT: seen["generation"].to_string()}}});
    deadline(api.patch(name, &patch_params(), &Patch::Merge(asked))).await
}
