//! Labels, reconfigures, evicts and deletes single pods.

use baton_api::keys;
use baton_core::model::{self, ObjectId, WorkloadRef};
use baton_core::plan::moves::Failure;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{EvictParams, ListParams, Patch, PostParams};
use kube::core::{Request, Status};
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::{SendOnce, deadline, if_same, is_missing, patch_params};

/// A ReplicaSet that shrinks takes its cheapest pods first.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

impl Executor<'_> {
    pub(super) async fn set_traffic_label(&self, pod: &str, on: bool) -> Result<(), MoveError> {
        let planned = self.planned_pod(pod)?;
        // The ReplicaSet may have picked other pods before this one's cost was lowered, unseen by the watches.
        if planned.has_low_deletion_cost && !on {
            let version = WorkloadRef::own(planned.kind, &planned.workload, &planned.release);
            let deployment = self.own_deployment(&version).ok_or(MoveError::Stale)?;
            let found = deadline(self.api::<Deployment>().get_opt(&deployment.name)).await?;
            let replicas = found.and_then(|it| it.spec?.replicas).map(i64::from);
            if replicas != self.observed.workload(&version).map(|it| it.replicas.into()) {
                return Err(MoveError::Stale);
            }
        }
        self.mark(pod, Some(on), None).await
    }

    pub(super) async fn lower_deletion_cost(&self, pod: &str) -> Result<(), MoveError> {
        // A pod that is off already costs less still.
        let annotations = json!({DELETION_COST: "-500", keys::TURNING_OFF: "true"});
        self.patch_pod(self.planned_pod(pod)?, json!({"annotations": annotations})).await
    }

    pub(super) async fn mark(
        &self,
        pod: &str,
        on: Option<bool>,
        included: Option<bool>,
    ) -> Result<(), MoveError> {
        let observed = &self.session.pods.get(self.namespace(), pod).ok_or(MoveError::Stale)?.value;
        let (on, included) = (on.unwrap_or(observed.on), included.unwrap_or(observed.in_release_service));
        let cost = if included { (!on).then_some("-1000") } else { Some("-2000") };
        let labels = json!({keys::TRAFFIC: if on { "on" } else { "off" }, keys::IN_RELEASE_SERVICE: included.to_string()});
        let annotations = json!({DELETION_COST: cost, keys::TURNING_OFF: null});
        self.patch_pod(observed, json!({"labels": labels, "annotations": annotations})).await
    }

    pub(super) async fn set_pod_config(
        &self,
        pod: &str,
        version: &WorkloadRef,
        was_unhealthy: bool,
    ) -> Result<(), MoveError> {
        let mut metadata = self.reload_config(version).ok_or_else(|| MoveError::no_manifest(version))?;
        metadata["annotations"][keys::CONFIG_CHANGED_AT] = Timestamp::now().to_string().into();
        metadata["annotations"][keys::WAS_UNHEALTHY] = was_unhealthy.then_some("true").into();
        self.patch_pod(self.planned_pod(pod)?, metadata).await
    }

    pub(super) async fn patch_pod(&self, pod: &model::Pod, mut metadata: Value) -> Result<(), MoveError> {
        metadata["uid"] = pod.uid.as_str().into();
        let (id, patch) = (ObjectId::core("Pod", &pod.name), json!({"metadata": metadata}));
        match self.patch(&self.api::<Pod>(), &id, patch_params(), &Patch::Merge(&patch), &patch).await {
            Ok(patched) => patched.cache(|stored| self.session.pods.update(&stored)),
            Err(error) if is_missing(&error) => {
                self.forget(pod);
                Ok(())
            }
            Err(error) => Err(MoveError::about(&id, error)),
        }
    }

    pub(super) async fn delete_pod(&self, pod: &str) -> Result<(), MoveError> {
        let pod = self.pod_to_stop(pod)?;
        // One that has just become Ready has to be evicted.
        let cached = self.session.pods.get(self.namespace(), &pod.name).filter(|it| !it.value.is_ready());
        let mut params = if_same(&pod.uid);
        params.preconditions.get_or_insert_default().resource_version =
            Some(cached.ok_or(MoveError::Stale)?.version.to_string());
        let deleted = deadline(self.api::<Pod>().delete_opt(&pod.name, &params)).await;
        deleted.map_err(|error| MoveError::of_manifest(&ObjectId::core("Pod", &pod.name), error))?;
        self.read_back(pod).await;
        Ok(())
    }

    pub(super) async fn evict_pod(&self, pod: &str, dry_run: bool) -> Result<(), MoveError> {
        let (pod, api) = (self.pod_to_stop(pod)?, self.api::<Pod>());
        let params = EvictParams {
            delete_options: Some(if_same(&pod.uid)),
            post_options: PostParams { dry_run, field_manager: None },
        };
        let request = Request::new(api.resource_url()).evict(&pod.name, &params);
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        // A budget that has only just changed asks for a pause of 10 s, and is ready in a moment.
        request.extensions_mut().insert(SendOnce);
        match deadline(self.session.client.request::<Value>(request)).await {
            Ok(_) if dry_run => {}
            Ok(_) => self.read_back(pod).await,
            Err(error) if is_missing(&error) => self.forget(pod),
            Err(error) => return Err(self.not_evicted(pod, error).await),
        }
        Ok(())
    }

    async fn not_evicted(&self, pod: &model::Pod, error: kube::Error) -> MoveError {
        let id = ObjectId::core("Pod", &pod.name);
        let kube::Error::Api(status) = &error else { return MoveError::about(&id, error) };
        if status.message.contains("more than one PodDisruptionBudget") {
            return Failure::Refused(format!("{id}: {}", status.message)).into();
        }
        let Some(name) = budget_named_in(status) else { return MoveError::of_manifest(&id, error) };
        let budget = deadline(self.api::<PodDisruptionBudget>().get(name)).await;
        let own = self.observed.workloads.iter().filter(|it| it.kind == pod.kind && it.name == pod.workload);
        match budget.ok().and_then(|it| needs_every_pod(&it, own.map(|it| it.replicas).sum())) {
            Some(pods) => Failure::Refused(format!(
                "PodDisruptionBudget {name} needs {pods} healthy pods, and so can never allow the eviction of {}: \
                 apply a Release with more replicas, or with a budget that spares a pod",
                pod.name
            )),
            None => Failure::Unfinished(format!(
                "PodDisruptionBudget {name} does not allow the eviction of {} yet",
                pod.name
            )),
        }
        .into()
    }

    /// The cache may have moved on to a replacement of the same name.
    fn planned_pod(&self, name: &str) -> Result<&model::Pod, MoveError> {
        self.observed.pods.iter().map(AsRef::as_ref).find(|it| it.name == name).ok_or(MoveError::Stale)
    }

    fn pod_to_stop(&self, name: &str) -> Result<&model::Pod, MoveError> {
        let pod = self.planned_pod(name)?;
        self.ensure_watched(pod.kind).map(|()| pod)
    }

    /// So that the next plan does not count on a pod that was told to stop. It is a list, as Baton may not get pods.
    async fn read_back(&self, pod: &model::Pod) {
        let params = ListParams::default().fields(&format!("metadata.name={}", pod.name));
        let listed = deadline(self.api::<Pod>().list(&params)).await;
        match listed.iter().flatten().find(|it| it.metadata.uid.as_ref() == Some(&pod.uid)) {
            Some(found) => self.session.pods.update(found),
            None => self.forget(pod),
        }
    }

    fn forget(&self, pod: &model::Pod) {
        if let Some(cached) =
            self.session.pods.get(self.namespace(), &pod.name).filter(|it| it.uid == pod.uid)
        {
            self.session.pods.evict(self.namespace(), &cached);
        }
    }
}

fn budget_named_in(status: &Status) -> Option<&str> {
    let cause = status.details.as_ref()?.causes.iter().find(|it| it.reason == "DisruptionBudget")?;
    cause.message.strip_prefix("The disruption budget ")?.split(' ').next()
}

/// The healthy pods that a budget needs, if that is all that it can have. With a whole-number `minAvailable` it
/// expects only the pods that exist, which are fewer than `replicas` during a replacement.
fn needs_every_pod(budget: &PodDisruptionBudget, replicas: u32) -> Option<u32> {
    let status = budget.status.as_ref().filter(|it| it.observed_generation >= budget.metadata.generation)?;
    let count = |pods: Option<i32>| u32::try_from(pods.unwrap_or_default()).unwrap_or_default();
    Some(count(status.desired_healthy.into()))
        .filter(|needed| *needed >= count(status.expected_pods.into()).max(replicas).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_hopeless_only_if_it_needs_every_pod_that_there_can_be() {
        for (case, seen, needed, expected, hopeless) in [
            ("it spares one", 2, 3, 4, None),
            ("a pod is being replaced", 2, 3, 3, None),
            ("it needs all", 2, 4, 4, Some(4)),
            ("it needs more than all", 2, 5, 4, Some(5)),
            ("it covers other pods too", 2, 5, 6, None),
            ("it has just been changed", 1, 4, 4, None),
        ] {
            let status =
                json!({"observedGeneration": seen, "desiredHealthy": needed, "expectedPods": expected});
            let budget =
                serde_json::from_value(json!({"metadata": {"generation": 2}, "status": status})).unwrap();
            assert_eq!(needs_every_pod(&budget, 4), hopeless, "{case}");
        }
    }
}
