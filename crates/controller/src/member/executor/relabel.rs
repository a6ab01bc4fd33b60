//! Changes the metadata of a running Deployment's pod template, and the labels of its pods, with no restart.
//!
//! While it is paused, its template and its ReplicaSets' templates all get the same change.
//! On resuming, it finds a ReplicaSet that matches, and so rolls nothing.

use std::fmt::Debug;

use baton_api::keys;
use baton_core::bundle::authorship::holds;
use baton_core::model::{ObjectId, annotation};
use baton_core::plan::moves::Failure;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ListParams, ObjectMeta, Patch};
use kube::core::Selector;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::{deadline, is_missing, patch_params};

/// All of these are merge patches.
pub struct Relabelling<'a> {
    /// For the Deployment's annotations, as it pauses. They show that Baton paused it.
    pub mark: Value,
    /// For the labels of each template and pod, given those that it has.
    pub labels: &'a (dyn Fn(&Value) -> Value + Sync),
    /// For the metadata of the templates alone.
    pub template: Value,
    /// For the Deployment's metadata, as it resumes.
    pub resumed: Value,
}

impl Relabelling<'_> {
    fn of_template(&self, owner: &impl Serialize) -> Value {
        let mut metadata = self.template.clone();
        let labels = (self.labels)(&json!(owner)["spec"]["template"]["metadata"]["labels"]);
        for (key, value) in labels.as_object().into_iter().flatten() {
            metadata["labels"][key] = value.clone();
        }
        json!({"spec": {"template": {"metadata": metadata}}})
    }
}

fn is_child_of(child: &ObjectMeta, parent: &ObjectMeta) -> bool {
    child.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == parent.uid.as_ref())
}

/// The ReplicaSet counts its pods from the cache that EndpointSlices are made from.
/// Some lack a label of the template for good reason: those that are off, and those with other config.
fn has_caught_up(set: &ReplicaSet, pods: &[Pod]) -> bool {
    let labels = json!(set)["spec"]["template"]["metadata"]["labels"].take();
    let counts = |pod: &&Pod| {
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        let is_active =
            pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Failed" | "Succeeded"));
        is_active && is_child_of(&pod.metadata, &set.metadata) && holds(&json!(pod.labels()), &labels)
    };
    set.status.as_ref().is_some_and(|status| {
        status.observed_generation >= set.metadata.generation
            && status.fully_labeled_replicas.unwrap_or(0) as usize >= pods.iter().filter(counts).count()
    })
}

pub trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Serialize
{
}

impl Namespaced for Deployment {}
impl Namespaced for ReplicaSet {}
impl Namespaced for Pod {}

impl Executor<'_> {
    /// Goes on from wherever the last call stopped.
    pub(super) async fn relabel(&self, found: &Deployment, change: Relabelling<'_>) -> Result<(), MoveError> {
        let unfinished = || {
            let name = found.name_any();
            Err(Failure::Unfinished(format!(
                "the pods of Deployment {name} have yet to show their new labels"
            ))
            .into())
        };
        let Some(spec) = &found.spec else { return Err(MoveError::Stale) };
        let pause = json!({"metadata": {"annotations": change.mark}, "spec": {"paused": true}});
        if self.merge_deployment(found, pause).await?
            || found
                .status
                .as_ref()
                .is_none_or(|status| status.observed_generation < found.metadata.generation)
        {
            return unfinished();
        }

        let sets: Vec<ReplicaSet> = self.children(&spec.selector, &[&found.metadata]).await?;
        let pods: Vec<Pod> =
            self.children(&spec.selector, &Vec::from_iter(sets.iter().map(|it| &it.metadata))).await?;
        let mut changed = self.merge_deployment(found, change.of_template(found)).await?;
        for set in &sets {
            changed |= self.merge(set, &change.of_template(set), drop).await?;
        }
        for pod in &pods {
            changed |= self.label_pod(pod, (change.labels)(&json!(pod.labels()))).await?;
        }
        if changed || !sets.iter().all(|set| has_caught_up(set, &pods)) {
            return unfinished();
        }
        let resume = json!({"metadata": change.resumed, "spec": {"paused": null}});
        self.merge_deployment(found, resume).await.map(drop)
    }

    pub(super) async fn children<K: Namespaced>(
        &self,
        selector: &LabelSelector,
        parents: &[&ObjectMeta],
    ) -> Result<Vec<K>, MoveError> {
        let selector =
            Selector::try_from(selector.clone()).map_err(|error| Failure::Refused(error.to_string()))?;
        let mut all =
            deadline(self.api::<K>().list(&ListParams::default().labels_from(&selector))).await?.items;
        all.retain(|child| parents.iter().any(|parent| is_child_of(child.meta(), parent)));
        Ok(all)
    }

    pub(super) async fn label_pod(&self, pod: &Pod, labels: Value) -> Result<bool, MoveError> {
        let patch = json!({"metadata": {"uid": pod.metadata.uid, "labels": labels}});
        self.merge(pod, &patch, |stored| self.session.pods.update(&stored)).await
    }

    /// Baton's own change is not to pass for an edit.
    async fn merge_deployment(&self, found: &Deployment, mut patch: Value) -> Result<bool, MoveError> {
        let generation = found.metadata.generation.unwrap_or_default();
        if !holds(&json!(found), &patch)
            && annotation(&found.metadata, keys::GENERATION) == Some(&generation.to_string())
            && patch["metadata"]["annotations"].get(keys::GENERATION).is_none()
        {
            patch["metadata"]["annotations"][keys::GENERATION] = (generation + 1).to_string().into();
        }
        self.merge(found, &patch, |stored| self.session.workloads.update(&stored)).await
    }

    /// Says whether there was anything to change.
    async fn merge<K: Namespaced>(
        &self,
        object: &K,
        patch: &Value,
        cache: impl FnOnce(K),
    ) -> Result<bool, MoveError> {
        if holds(&json!(object), patch) {
            return Ok(false);
        }
        let id = ObjectId { group: K::group(&()).into(), kind: K::kind(&()).into(), name: object.name_any() };
        match self.patch(&self.api::<K>(), &id, patch_params(), &Patch::Merge(patch), patch).await {
            Ok(patched) => patched.cache(cache).map(|()| true),
            Err(error) if is_missing(&error) => Ok(true),
            Err(error) => Err(MoveError::about(&id, error)),
        }
    }
}
