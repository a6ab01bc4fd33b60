//! Writes and deletes an application's ledger.

use baton_api::keys;
use baton_core::model::{Ledger, label, stored};
use baton_core::plan::moves::Failure;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::{Executor, MoveError};
use crate::member::ledger::{KEY, name};
use crate::runtime::{deadline, if_same};

impl Executor<'_> {
    /// Replaces only the ledger that the plan was made from.
    pub(super) async fn write_ledger(&self, ledger: &Ledger) -> Result<(), MoveError> {
        let (api, name) = (self.api::<ConfigMap>(), name(self.application));
        let mut map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(
                    [(keys::APPLICATION, self.application.name.as_str()), (keys::LEDGER, "true")]
                        .map(|(key, value)| (key.to_owned(), value.to_owned()))
                        .into(),
                ),
                resource_version: self.ledger_version.map(|version| version.to_string()),
                ..ObjectMeta::default()
            },
            data: Some([(KEY.to_owned(), stored::write(ledger))].into()),
            ..ConfigMap::default()
        };
        if self.ledger_version.is_none()
            && let Some(found) = deadline(api.get_opt(&name)).await?
        {
            if label(&found.metadata, keys::LEDGER).is_some() {
                self.session.ledgers.update(&found);
                return Err(MoveError::Stale);
            }
            let message = format!("ConfigMap {name} exists, and is not Baton's ledger");
            return Err(Failure::Other(message).into());
        }
        let mut releases = self.observed.ledger.iter().flat_map(|it| &it.releases);
        if releases.any(|it| !ledger.has(&it.label) && self.may_leave_jobs(&it.label)) {
            self.session.remove_check_jobs(self.application, ledger).await;
        }
        let params = PostParams { field_manager: Some(keys::FIELD_MANAGER.to_owned()), dry_run: false };
        map = match self.ledger_version {
            Some(_) => deadline(api.replace(&name, &params, &map)).await?,
            None => {
                self.ensure_namespace().await?;
                deadline(api.create(&params, &map)).await?
            }
        };
        self.session.ledgers.update(&map);
        Ok(())
    }

    /// The Jobs of a release that has Deployments of its own go with those.
    fn may_leave_jobs(&self, release: &str) -> bool {
        self.incremental
            || self.observed.ledger.iter().flat_map(|it| &it.kept).any(|it| it.release == release)
            || self.artifacts.bundles.get(release).is_none_or(|it| it.workloads.is_empty())
    }

    /// The ledger is an application's first object in a member.
    async fn ensure_namespace(&self) -> kube::Result<()> {
        let (api, name) = (Api::all(self.session.client.clone()), &self.application.namespace);
        if deadline(api.get_metadata_opt(name)).await?.is_none() {
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            deadline(api.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn delete_ledger(&self) -> Result<(), MoveError> {
        for ledger in self.session.ledgers.group(self.application) {
            deadline(self.api::<ConfigMap>().delete_opt(&ledger.name, &if_same(&ledger.uid))).await?;
            self.session.ledgers.evict(self.namespace(), &ledger);
        }
        Ok(())
    }
}
