//! Which pods are to be broken, and how.
//!
//! Each ConfigMap in a cluster's `faults` namespace maps faults to images or pod names, so that
//! plain `kubectl` can break and fix pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

pub const NAMESPACE: &str = "faults";

/// A way for a pod to be broken, as recorded from a real kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The runtime cannot start the container's command.
    BadCommand,
    /// The container is Ready for three seconds, crashes, and starts again.
    #[serde(rename = "crash-after-3s-no-probe")]
    CrashAfterStart,
    /// The container exits as soon as it starts.
    CrashAtOnce,
    /// The environment names a ConfigMap that does not exist.
    EnvConfigMissing,
    /// The image cannot be pulled.
    ImageMissing,
    /// An init container crashes.
    InitCrash,
    /// The container runs and its readiness probe fails.
    NeverReady,
    /// No node has room for the pod.
    Unschedulable,
    /// A volume names a ConfigMap that does not exist.
    VolumeConfigMissing,
}

impl Fault {
    /// The reason and message of the Event, for the faults whose cause shows nowhere else.
    pub(super) fn event(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::NeverReady => {
                Some(("Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"))
            }
            Self::VolumeConfigMissing => Some((
                "FailedMount",
                r#"MountVolume.SetUp failed for volume "config" : configmap "absent" not found"#,
            )),
            _ => None,
        }
    }
}

/// Faults by image or pod name.
#[derive(Default)]
pub struct Faults(BTreeMap<String, Fault>);

impl Faults {
    pub fn read<'a>(config_maps: impl IntoIterator<Item = &'a ConfigMap>) -> Self {
        let mut faults = BTreeMap::new();
        for (name, subjects) in config_maps.into_iter().flat_map(|map| map.data.iter().flatten()) {
            match serde_json::from_value::<Fault>(name.as_str().into()) {
                Ok(fault) => faults.extend(subjects.split_whitespace().map(|s| (s.to_owned(), fault))),
                Err(error) => tracing::warn!("ignoring a fault: {error}"),
            }
        }
        Self(faults)
    }

    pub fn get(&self, image_or_pod: &str) -> Option<Fault> {
        self.0.get(image_or_pod).copied()
    }

    /// The pod's fault, and the index of the container that has it.
    pub fn of(&self, pod: &Pod) -> Option<(Fault, usize)> {
        let by_name = self.get(&pod.name_any()).map(|fault| (fault, 0));
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate();
        by_name.or_else(|| containers.find_map(|(i, c)| Some((self.get(c.image.as_ref()?)?, i))))
    }
}
