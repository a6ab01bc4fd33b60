//! Which workloads an autoscaler, a disruption budget or a Service is for.

use baton_api::{Labels, Selector};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::ObjectId;

/// Where an autoscaler names its target.
pub fn target_of(manifest: &Value) -> Option<&'static str> {
    let group = manifest["apiVersion"].as_str()?.split_once('/')?.0;
    match (group, manifest["kind"].as_str()?) {
        ("autoscaling", "HorizontalPodAutoscaler") | ("keda.sh", "ScaledObject") => {
            Some("/spec/scaleTargetRef")
        }
        ("autoscaling.k8s.io", "VerticalPodAutoscaler") => Some("/spec/targetRef"),
        _ => None,
    }
}

/// The name of the Deployment that an autoscaler is for.
pub fn scaled_deployment(manifest: &Value) -> Option<&str> {
    let target = manifest.pointer(target_of(manifest)?)?;
    target["name"].as_str().filter(|_| target["kind"].as_str().is_none_or(|kind| kind == "Deployment"))
}

pub fn scales(autoscaler: &Value, workload: &ObjectId) -> bool {
    let target = target_of(autoscaler).and_then(|place| autoscaler.pointer(place));
    target.is_some_and(|it| {
        it["kind"].as_str().unwrap_or("Deployment") == workload.kind && it["name"] == *workload.name
    })
}

/// None for a Service that selects no pods.
pub fn pod_selector(service: &Value) -> Option<&Map<String, Value>> {
    let spec = &service["spec"];
    spec["selector"].as_object().filter(|selector| spec["type"] != "ExternalName" && !selector.is_empty())
}

pub fn selects(service: &Value, workload: &Value) -> bool {
    let labels = &workload["spec"]["template"]["metadata"]["labels"];
    pod_selector(service).is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
}

/// Whether a PodDisruptionBudget covers a workload's pods.
pub fn covers(budget: &Value, workload: &Value) -> bool {
    budget["kind"] == "PodDisruptionBudget" && selects_pods(&budget["spec"]["selector"], workload)
}

pub fn selects_pods(selector: &Value, workload: &Value) -> bool {
    let Some(labels) = workload.pointer("/spec/template/metadata/labels") else { return false };
    Selector::deserialize(selector)
        .is_ok_and(|selector| selector.matches(&Labels::deserialize(labels).unwrap_or_default()))
}
