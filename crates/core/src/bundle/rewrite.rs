//! A bundle's objects as a member gets them. `decode` has checked every shape indexed here.

use baton_api::{Labels, WorkloadKind, keys};
use serde_json::{Value, json};

use super::targeting::target_of;
use super::{Bundle, Shared, Workload};
use crate::model::{ADOPTED, ObjectId, Selects, WorkloadRef, deployment_name, fit_label};

pub(super) fn budget_label(budget: &str) -> String {
    format!("{}{}", keys::BUDGET_PREFIX, fit_label(budget))
}

/// The selector of a Service whose pods Baton chooses.
pub fn selector(application: &str, service: &str, selects: &Selects) -> Labels {
    let membership = format!("{}{service}", keys::SERVICE_PREFIX);
    let narrowing = match selects {
        Selects::Release(label) => Some((keys::RELEASE.into(), label.as_str())),
        Selects::Revisions(label) => Some((format!("{}{label}", keys::RELEASE_PREFIX), "true")),
        Selects::Split => Some((keys::TRAFFIC.into(), "on")),
        Selects::All => None,
    };
    let labels = [(keys::APPLICATION.into(), application), (membership, "true")].into_iter().chain(narrowing);
    labels.map(|(key, value)| (key, value.into())).collect()
}

/// The selector of a Service that has just changed application. It reaches the pods of both.
pub fn overlapping_selector(service: &str) -> Labels {
    let mut labels = selector("", service, &Selects::Split);
    labels.remove(keys::APPLICATION);
    labels
}

fn identity(application: &str, release: &str, workload: &str) -> Labels {
    let labels = [(keys::APPLICATION, application), (keys::RELEASE, release), (keys::WORKLOAD, workload)];
    labels.map(|(key, value)| (key.into(), value.into())).into()
}

impl Bundle {
    /// The object that runs this bundle's version of a workload.
    pub fn workload_object(&self, application: &str, version: &WorkloadRef) -> Option<Value> {
        let mut object = match version.kind {
            WorkloadKind::Deployment => {
                self.workload(&version.name)?.for_release(application, &version.owner)
            }
            kind => {
                let mut set = self.manifest(kind, &version.name)?.clone();
                if let Some(replicas) = self.initial_replicas(&ObjectId::workload(kind, &version.name)) {
                    set["spec"]["replicas"] = replicas.into();
                }
                as_driven_set(set, application, version)
            }
        };
        if self.spec(version.kind, &version.name)?.config.is_some() {
            object["spec"]["template"]["metadata"]["labels"][keys::CONFIG_RELEASE] =
                version.config_owner.as_str().into();
        }
        Some(object)
    }

    /// The metadata that gives a pod, or a template, this version's Reload config. None if it has no such config.
    pub fn reload_config(&self, version: &WorkloadRef) -> Option<Value> {
        let template = &self.manifest(version.kind, &version.name)?["spec"]["template"];
        let mut files = template["metadata"]["annotations"].as_object()?.clone();
        files.retain(|key, _| key.starts_with(keys::CONFIG_PREFIX));
        (!files.is_empty())
            .then(|| json!({"labels": {keys::CONFIG_RELEASE: version.config_owner}, "annotations": files}))
    }
}

/// A StatefulSet or DaemonSet that replaces no pod and deletes no claim by itself. Its selector stays as written.
fn as_driven_set(mut set: Value, application: &str, version: &WorkloadRef) -> Value {
    for (key, value) in identity(application, &version.owner, &version.name) {
        set["metadata"]["labels"][&key] = value.as_str().into();
        set["spec"]["template"]["metadata"]["labels"][key] = value.into();
    }
    set["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    if version.kind == WorkloadKind::StatefulSet {
        set["spec"]["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
    }
    set
}

impl Workload {
    /// What says whose copy a Deployment or a pod is.
    pub fn identity(&self, application: &str, release: &str) -> Labels {
        identity(application, release, &self.name)
    }

    /// The labels that Baton adds to its pods.
    pub fn pod_labels(&self, application: &str, release: &str) -> Labels {
        let services = self.services.iter().map(|service| format!("{}{service}", keys::SERVICE_PREFIX));
        let memberships =
            services.chain(self.budget.as_deref().map(budget_label)).map(|key| (key, "true".into()));
        let serving = [(keys::TRAFFIC.into(), "on".into()), (keys::IN_RELEASE_SERVICE.into(), "true".into())];
        self.identity(application, release).into_iter().chain(memberships).chain(serving).collect()
    }

    /// What lets a member be read without the hub.
    pub fn annotations(&self) -> Labels {
        let bounds = self.bounds.map(|bounds| (keys::BOUNDS.into(), bounds.to_string()));
        bounds.into_iter().chain([(keys::FULL_SIZE.into(), self.full_size.to_string())]).collect()
    }

    /// The release's own copy, without its replicas.
    pub fn for_release(&self, application: &str, release: &str) -> Value {
        let mut deployment = self.manifest.clone();
        deployment["metadata"]["name"] = deployment_name(release, &self.name).into();
        for (key, value) in self.annotations() {
            deployment["metadata"]["annotations"][key] = value.into();
        }
        if self.has_stable_selector && release != ADOPTED {
            deployment["spec"]["selector"] = json!({});
        }
        for (key, value) in self.identity(application, release) {
            deployment["metadata"]["labels"][&key] = value.as_str().into();
            // A selector cannot be changed, and an adopted Deployment may be handed back.
            if release != ADOPTED && !(self.has_stable_selector && key == keys::RELEASE) {
                deployment["spec"]["selector"]["matchLabels"][key] = value.into();
            }
        }
        for (key, value) in self.pod_labels(application, release) {
            deployment["spec"]["template"]["metadata"]["labels"][key] = value.into();
        }
        deployment
    }
}

impl Shared {
    fn budget_selector(&self, application: &str) -> Value {
        json!({"matchLabels": {keys::APPLICATION: application, budget_label(&self.id.name): "true"}})
    }

    /// A PodDisruptionBudget for only the pods of these releases, and with `only_on` for those that are on.
    pub fn for_serving_pods(
        &self,
        application: &str,
        releases: &[&str],
        only_on: bool,
        min_available: u32,
    ) -> Self {
        let (mut manifest, mut selector) = (self.manifest.clone(), self.budget_selector(application));
        selector["matchExpressions"] = json!([{"key": keys::RELEASE, "operator": "In", "values": releases}]);
        if only_on {
            selector["matchLabels"][keys::TRAFFIC] = "on".into();
        }
        if let Some(spec) = manifest["spec"].as_object_mut() {
            spec.extend([("selector".into(), selector), ("minAvailable".into(), min_available.into())]);
            spec.remove("maxUnavailable");
        }
        Self { is_pods_budget: false, ..self.adapted(manifest) }
    }

    /// For an autoscaler, `release` is the one whose Deployment it scales.
    pub fn for_application(&self, application: &str, release: &str, selects: Option<&Selects>) -> Value {
        let mut object = self.manifest.clone();
        if let Some(workload) = &self.scales {
            if let Some(target) = target_of(&object).and_then(|place| object.pointer_mut(place)) {
                target["name"] = deployment_name(release, workload).into();
            }
            // KEDA would otherwise shrink the Deployment when a rollout pauses it.
            if let Some(restores) = object.pointer_mut("/spec/advanced/restoreToOriginalReplicaCount") {
                *restores = false.into();
            }
        }
        // A selector on a version would leave one side uncovered.
        if self.is_pods_budget && release != ADOPTED {
            object["spec"]["selector"] = self.budget_selector(application);
        }
        object["metadata"]["labels"][keys::APPLICATION] = application.into();
        object["metadata"]["annotations"][keys::DIGEST] = self.digest.as_str().into();
        if self.id.is_service() {
            object["metadata"]["annotations"][keys::SELECTS] =
                selects.map(Selects::encode).unwrap_or_default().into();
        }
        if let Some(selects) = selects {
            object["spec"]["selector"] = json!(selector(application, &self.id.name, selects));
        }
        object
    }
}
