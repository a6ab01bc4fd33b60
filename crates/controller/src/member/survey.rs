//! Reads what a Release could adopt. It changes nothing.

use baton_api::{Strategy, keys};
use baton_core::bundle::{Bundle, Content, Key, ParsedRelease, SourceId, WorkloadSpec, has_same_pods};
use baton_core::model::{AppKey, ObjectId};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{ListParams, Patch};
use serde_json::{Value, json};

use super::Hub;
use super::session::Session;
use crate::runtime::{deadline, explain, explain_about, patch_params};

/// The Release that would adopt.
pub struct Adopter<'a> {
    pub application: &'a AppKey,
    pub parsed: &'a ParsedRelease,
    pub strategy: &'a Strategy,
    /// Its bundle, if what runs is to be compared with that.
    pub bundle: Option<&'a Bundle>,
}

impl Session {
    /// An error says what is in the way.
    pub async fn survey(
        &self,
        hub: &dyn Hub,
        cluster: &str,
        &Adopter { application, parsed, strategy, bundle }: &Adopter<'_>,
        key: &Key,
    ) -> Result<Option<Bundle>, String> {
        let (namespace, mut found) = (&application.namespace, Vec::new());
        for (id, api_version) in parsed.names() {
            let failed = |error| format!("{id} cannot be read: {}.", explain_about(&id, &error));
            let source = SourceId { namespace: namespace.clone(), id: id.clone() };
            let is_source = hub.is_hub(&self.cluster_id)
                && hub.is_source(&source).ok_or("Baton is still listing the Releases.")?;
            let kind_api = self.api_for(namespace, &id, &api_version).await.map_err(failed)?;
            let may_reach =
                |is_cluster_scoped: bool| !is_cluster_scoped || hub.takes_cluster_scoped(cluster, namespace);
            if let Some(kind_api) =
                kind_api.filter(|kind_api| !is_source && may_reach(kind_api.is_cluster_scoped))
            {
                found.extend(
                    deadline(kind_api.api.get_opt(&id.name))
                        .await
                        .map_err(failed)?
                        .map(|object| json!(object)),
                );
            }
        }
        // An earlier Release is part of the way through, and its snapshot stands.
        let is_marked = |object: &Value| object["metadata"]["annotations"][keys::ADOPTED_FROM].is_string();
        if self.ledger(application).is_some() && found.iter().any(is_marked) {
            return Ok(None);
        }

        let (all, failed) = (ListParams::default(), |error| format!("{}.", explain(&error)));
        let scalers = Api::<HorizontalPodAutoscaler>::namespaced(self.client.clone(), namespace);
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), namespace);
        let (scalers, budgets) =
            tokio::try_join!(deadline(scalers.list(&all)), deadline(budgets.list(&all))).map_err(failed)?;
        let neighbours: Vec<_> =
            scalers.iter().map(|it| json!(it)).chain(budgets.iter().map(|it| json!(it))).collect();
        let Some(mut snapshot) = parsed.snapshot(found.clone(), &neighbours, strategy, key)? else {
            return Ok(None);
        };
        let Some(bundle) = bundle else { return Ok(Some(snapshot)) };
        for workload in bundle.specs() {
            let id = ObjectId::workload(workload.kind, &workload.name);
            let is_adopted = snapshot.manifest(workload.kind, &workload.name).is_some();
            if let Some(live) = found.iter().find(|it| is_adopted && ObjectId::of(it).as_ref() == Some(&id))
                && self.runs_unchanged(bundle, workload, live, key).await?
            {
                snapshot.revisions.insert(id.to_string(), workload.revision.clone());
            }
        }
        Ok(Some(snapshot))
    }

    /// Only the member knows its defaults, so it is asked what it would make of the Release's pod template.
    async fn runs_unchanged(
        &self,
        bundle: &Bundle,
        workload: &WorkloadSpec,
        live: &Value,
        key: &Key,
    ) -> Result<bool, String> {
        let Some(wanted) = bundle.unpinned(workload, key) else { return Ok(false) };
        let failed = |id: &ObjectId, error| {
            format!("{id} cannot be compared with the Release's: {}.", explain_about(id, &error))
        };
        for (id, digest) in &wanted.config {
            let found = self.read(&bundle.namespace, id).await.map_err(|error| failed(id, error))?;
            if found.and_then(|it| Content::read(id, &it)).is_none_or(|it| key.digest(&it) != *digest) {
                return Ok(false);
            }
        }
        let id = ObjectId::workload(workload.kind, &workload.name);
        match self.try_template(&bundle.namespace, &id, wanted.template).await {
            Ok(tried) => Ok(tried.is_some_and(|it| has_same_pods(workload.kind, live, &it))),
            // The template that runs was accepted, so this is another. The rollout says what is wrong with it.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Ok(false),
            Err(error) => Err(failed(&id, error)),
        }
    }

    async fn read(&self, namespace: &str, id: &ObjectId) -> kube::Result<Option<Value>> {
        let Some(kind_api) = self.api_for(namespace, id, "v1").await? else { return Ok(None) };
        Ok(deadline(kind_api.api.get_opt(&id.name)).await?.map(|object| json!(object)))
    }

    /// Gives the workload as it would be with this pod template.
    async fn try_template(
        &self,
        namespace: &str,
        id: &ObjectId,
        template: Value,
    ) -> kube::Result<Option<Value>> {
        let Some(kind_api) = self.api_for(namespace, id, "v1").await? else { return Ok(None) };
        let patch = json!([{"op": "replace", "path": "/spec/template", "value": template}]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
        Ok(Some(json!(deadline(kind_api.api.patch(&id.name, &patch_params().dry_run(), &patch)).await?)))
    }
}
