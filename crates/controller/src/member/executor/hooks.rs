//! Runs hook Jobs. They are few and short, so they are polled and not watched.

use baton_api::keys;
use baton_core::bundle::job_name;
use baton_core::model::{ObjectId, label};
use baton_core::plan::moves::Failure;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use serde_json::json;

use super::{Executor, MoveError};
use crate::member::jobs::job_result;
use crate::runtime::{apply, deadline, patch_params};

impl Executor<'_> {
    pub(super) async fn run_hook(&self, release: &str, hook: &str) -> Result<(), MoveError> {
        let mut hooks = self.artifacts.bundles.get(release).into_iter().flat_map(|bundle| &bundle.hooks);
        let hook = hooks.find(|it| it.name == hook).ok_or(MoveError::Stale)?;
        let id = ObjectId { group: "batch".into(), kind: "Job".into(), name: job_name(release, &hook.name) };
        let job = match deadline(self.api::<Job>().get_opt(&id.name)).await? {
            Some(job) if self.owns(&job.metadata) && label(&job.metadata, keys::RELEASE) == Some(release) => {
                job
            }
            Some(job) => return Err(MoveError::not_ours(&id, &job.metadata)),
            None => {
                let job = hook.for_release(&self.application.name, release);
                let created =
                    apply(&self.api(), &id.name, &PatchParams::apply(keys::FIELD_MANAGER), &job).await;
                created.map_err(|error| MoveError::of_manifest(&id, error))?
            }
        };
        match job_result(&job) {
            Some(Ok(())) => Ok(()),
            Some(Err(reason)) => Err(Failure::HookFailed(format!(
                "{id} ended with {reason}: read its logs, and delete it to run it again"
            ))
            .into()),
            None => Err(Failure::Unfinished(format!("{id} has not ended")).into()),
        }
    }

    pub(super) async fn remove_hooks(&self, release: &str, gently: bool) -> Result<(), MoveError> {
        let own = format!(
            "{},{}={},{}={release}",
            keys::HOOK,
            keys::APPLICATION,
            self.application.name,
            keys::RELEASE
        );
        let (api, expire) =
            (self.api::<Job>(), Patch::Merge(json!({"spec": {"ttlSecondsAfterFinished": 0}})));
        for job in deadline(api.list(&ListParams::default().labels(&own))).await? {
            match gently && job_result(&job).is_none() {
                true => _ = deadline(api.patch(&job.name_any(), &patch_params(), &expire)).await?,
                false => _ = deadline(api.delete_opt(&job.name_any(), &DeleteParams::background())).await?,
            }
        }
        Ok(())
    }
}
