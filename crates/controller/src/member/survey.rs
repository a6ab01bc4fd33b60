//! Reads what a Release could adopt. It changes nothing.

use baton_api::keys;
use baton_core::bundle::{Bundle, Key, ParsedRelease, SourceId};
use baton_core::model::AppKey;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::Hub;
use super::session::Session;
use crate::runtime::{deadline, explain, explain_about};

impl Session {
    /// An error says what is in the way.
    pub async fn survey(
        &self,
        hub: &dyn Hub,
        cluster: &str,
        application: &AppKey,
        parsed: &ParsedRelease,
        key: &Key,
    ) -> Result<Option<Bundle>, String> {
        let (namespace, mut found) = (&application.namespace, Vec::new());
        for (id, api_version) in parsed.names() {
            let failed = |error| format!("{id} cannot be read: {}.", explain_about(&id, &error));
            let is_source = hub.is_hub(&self.cluster_id)
                && hub.is_source(&SourceId { namespace: namespace.clone(), id: id.clone() });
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
        parsed.snapshot(found, &neighbours, key)
    }
}
