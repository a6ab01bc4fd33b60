//! Changes the labels of a running Deployment's pods without a restart.
//!
//! While it is paused, its template, its ReplicaSets' templates and its pods all get the same change.
//! On resuming, it finds a ReplicaSet that matches, and so rolls nothing.

use std::fmt::Debug;

use baton_api::keys;
use baton_core::bundle::Workload;
use baton_core::bundle::authorship::holds;
use baton_core::plan::moves::Failure;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectMeta, Patch};
use kube::core::Selector;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::member::executor::{Executor, MoveError};
use crate::runtime::{deadline, is_missing, patch_params};

fn is_child_of(child: &ObjectMeta, parent: &ObjectMeta) -> bool {
    child.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == parent.uid.as_ref())
}

/// The ReplicaSet counts its pods from the cache that EndpointSlices are made from.
fn has_caught_up(set: &ReplicaSet) -> bool {
    set.status.as_ref().is_some_and(|status| {
        status.observed_generation >= set.metadata.generation
            && status.fully_labeled_replicas.unwrap_or(0) == status.replicas
    })
}

impl Executor<'_> {
    /// `labels` is a merge patch for the pods. `metadata` is one for the Deployment, made as it resumes.
    pub(super) async fn relabel(
        &self,
        workload: &Workload,
        found: &Deployment,
        labels: Value,
        metadata: Value,
    ) -> Result<(), MoveError> {
        let unfinished = || {
            Err(Failure::Unfinished(format!(
                "the pods of Deployment {} have yet to show their new labels",
                workload.name
            ))
            .into())
        };
        let Some(spec) = &found.spec else { return Err(MoveError::Stale) };
        if spec.paused != Some(true) {
            let mark = &workload.manifest["metadata"]["annotations"][keys::ADOPTED_FROM];
            self.merge(
                found,
                &json!({"metadata": {"annotations": {keys::ADOPTED_FROM: mark}}, "spec": {"paused": true}}),
            )
            .await?;
            return unfinished();
        }
        if found.status.as_ref().is_none_or(|status| status.observed_generation < found.metadata.generation) {
            return unfinished();
        }

        let selector =
            Selector::try_from(spec.selector.clone()).map_err(|error| Failure::Refused(error.to_string()))?;
        let params = ListParams::default().labels_from(&selector);
        let mut sets = deadline(self.api::<ReplicaSet>().list(&params)).await?.items;
        sets.retain(|set| is_child_of(&set.metadata, &found.metadata));
        let mut pods = deadline(self.api::<Pod>().list(&params)).await?.items;
        pods.retain(|pod| sets.iter().any(|set| is_child_of(&pod.metadata, &set.metadata)));

        let own = json!({"metadata": {"labels": labels}});
        let template = json!({"spec": {"template": own}});
        let mut changed = self.merge(found, &template).await?;
        for set in &sets {
            changed |= self.merge(set, &template).await?;
        }
        for pod in &pods {
            changed |= self.merge(pod, &own).await?;
        }
        if changed || !sets.iter().all(has_caught_up) {
            return unfinished();
        }
        let resume = Patch::Merge(json!({"metadata": metadata, "spec": {"paused": null}}));
        self.session
            .workloads
            .update(&deadline(self.api().patch(&workload.name, &patch_params(), &resume)).await?);
        Ok(())
    }

    /// Says whether there was anything to change.
    async fn merge<K>(&self, object: &K, patch: &Value) -> Result<bool, MoveError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + DeserializeOwned
            + serde::Serialize,
    {
        if holds(&json!(object), patch) {
            return Ok(false);
        }
        match deadline(self.api::<K>().patch(&object.name_any(), &patch_params(), &Patch::Merge(patch))).await
        {
            Err(error) if !is_missing(&error) => Err(error.into()),
            _ => Ok(true),
        }
    }
}
