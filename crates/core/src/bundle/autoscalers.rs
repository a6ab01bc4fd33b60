//! Autoscalers: their bounds, their pauses, and their copies for each side of a rollout.

use baton_api::Labels;
use serde_json::Value;

use super::revisions::count;
use super::targeting::scales;
use super::{Bundle, Shared};
use crate::model::{Bounds, ObjectId, digest};

const KEDA_DEFAULT_MOST: u32 = 100;
/// KEDA names its HPA `keda-hpa-<name>`, and refuses a name that makes that longer than 63.
const KEDA_LONGEST_NAME: usize = 54;
const KEDA_PAUSED: &str = "autoscaling.keda.sh/paused";
const KEDA_PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

impl ObjectId {
    pub fn is_scaled_object(&self) -> bool {
        self.is("keda.sh", "ScaledObject")
    }

    /// Whether it writes replicas.
    pub fn is_autoscaler(&self) -> bool {
        self.is("autoscaling", "HorizontalPodAutoscaler") || self.is_scaled_object()
    }
}

impl Bounds {
    pub(super) fn of(id: &ObjectId, manifest: &Value) -> Option<Self> {
        let count = |field: &str| manifest["spec"][field].as_u64().map(|it| it.min(i32::MAX as u64) as u32);
        match id.kind.as_str() {
            "HorizontalPodAutoscaler" => {
                Some(Self { least: count("minReplicas").unwrap_or(1), most: count("maxReplicas")? })
            }
            "ScaledObject" => Some(Self {
                least: count("idleReplicaCount").or(count("minReplicaCount")).unwrap_or(0),
                most: count("maxReplicaCount").unwrap_or(KEDA_DEFAULT_MOST),
            }),
            _ => None,
        }
    }
}

/// The annotations that pause a ScaledObject.
pub fn pause_of(object: &Value) -> Labels {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let pauses = annotations.filter(|(key, value)| key.starts_with(KEDA_PAUSED) && *value != "false");
    pauses.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect()
}

/// Whether a pause is of both directions, unlike `paused-scale-in` and `paused-scale-out`.
pub fn stops_scaling(pause: &Labels) -> bool {
    pause.contains_key(KEDA_PAUSED) || pause.contains_key(KEDA_PAUSED_REPLICAS)
}

pub fn paused_replicas(pause: &Labels) -> Option<u32> {
    pause.get(KEDA_PAUSED_REPLICAS)?.parse::<i32>().ok()?.try_into().ok()
}

impl Bundle {
    pub fn autoscaler_of(&self, workload: &str) -> Option<&Shared> {
        self.shared.iter().find(|it| it.id.is_autoscaler() && it.scales.as_deref() == Some(workload))
    }

    pub(super) fn autoscalers_of_set(&self, set: &ObjectId) -> impl Iterator<Item = &Shared> {
        self.shared.iter().filter(|it| it.id.is_autoscaler() && scales(&it.manifest, set))
    }

    /// What a StatefulSet with an autoscaler is created at, so that it takes no traffic below the minimum.
    pub(super) fn initial_replicas(&self, set: &ObjectId) -> Option<u32> {
        let bounds = self.autoscalers_of_set(set).find_map(|it| Bounds::of(&it.id, &it.manifest))?;
        Some(bounds.fit(count(&self.object(set)?.manifest["spec"]["replicas"], 1)))
    }
}

impl Shared {
    pub fn autoscaler_name_for(&self, release: &str) -> String {
        let name = format!("{release}-{}", self.id.name);
        match name.len() <= KEDA_LONGEST_NAME {
            true => name,
            false => format!("{}-{:.8}", format!("{name:.45}").trim_end_matches(['.', '-']), digest(&name)),
        }
    }

    /// A copy of an autoscaler, for one side of a rollout.
    pub fn as_autoscaler_of(&self, release: &str, bounds: Bounds) -> Self {
        let mut manifest = self.manifest.clone();
        let (least, most) = match self.id.is_scaled_object() {
            true => ("minReplicaCount", "maxReplicaCount"),
            false => ("minReplicas", "maxReplicas"),
        };
        if let Some(spec) = manifest["spec"].as_object_mut() {
            spec.extend([(least.into(), bounds.least.into()), (most.into(), bounds.most.into())]);
            spec.remove("idleReplicaCount");
        }
        // Both sides would claim one HPA.
        let config = manifest.pointer_mut("/spec/advanced/horizontalPodAutoscalerConfig");
        config.and_then(Value::as_object_mut).map(|it| it.remove("name"));
        self.copied(self.autoscaler_name_for(release), manifest)
    }

    /// The digest stays, so that nothing is written when the person ends the pause.
    pub fn with_pause(&self, pause: &Labels) -> Self {
        let mut paused = self.clone();
        for (key, value) in pause {
            paused.manifest["metadata"]["annotations"][key] = value.as_str().into();
        }
        paused
    }
}
