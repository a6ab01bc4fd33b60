//! Which pods are to be broken, and how.
//!
//! Each ConfigMap in a cluster's `faults` namespace maps faults to images, pod names or config, so
//! that plain `kubectl` can break and fix pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Container, Pod};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

pub const NAMESPACE: &str = "faults";
/// Starts a subject that is some text in a pod's config, as in `config=typo`.
const CONFIG: &str = "config=";
/// Kubernetes puts this ConfigMap into every namespace.
const ROOT_CA: &str = "kube-root-ca.crt";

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

/// Faults by subject: an image, a pod's name, or `config=TEXT`.
#[derive(Default)]
pub struct Faults(BTreeMap<String, Fault>);

impl Faults {
    pub fn read<'a>(config_maps: impl IntoIterator<Item = &'a ConfigMap>) -> Self {
        let mut faults = BTreeMap::new();
        let config_maps = config_maps.into_iter().filter(|map| map.name_any() != ROOT_CA);
        for (name, subjects) in config_maps.flat_map(|map| map.data.iter().flatten()) {
            match serde_json::from_value::<Fault>(name.as_str().into()) {
                Ok(fault) => faults.extend(subjects.split_whitespace().map(|s| (s.to_owned(), fault))),
                Err(error) => tracing::warn!("ignoring a fault: {error}"),
            }
        }
        Self(faults)
    }

    pub fn get(&self, subject: &str) -> Option<Fault> {
        self.0.get(subject).copied()
    }

    /// The pod's fault, and the index of the container that has it.
    pub fn of(&self, pod: &Pod) -> Option<(Fault, usize)> {
        let by_name = self.get(&pod.name_any()).map(|fault| (fault, 0));
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate();
        by_name.or_else(|| containers.find_map(|(index, it)| Some((self.of_container(pod, it)?, index))))
    }

    fn of_container(&self, pod: &Pod, container: &Container) -> Option<Fault> {
        let by_image = container.image.as_ref().and_then(|image| self.get(image));
        by_image.or_else(|| mounted_annotations(pod, container).find_map(|file| self.of_file(file)))
    }

    fn of_file(&self, file: &str) -> Option<Fault> {
        let is_in_file = |subject: &str| subject.strip_prefix(CONFIG).is_some_and(|text| file.contains(text));
        self.0.iter().find(|(subject, _)| is_in_file(subject)).map(|(_, fault)| *fault)
    }
}

/// The text of each annotation that a projected volume gives the container as a file.
fn mounted_annotations<'a>(pod: &'a Pod, container: &'a Container) -> impl Iterator<Item = &'a String> {
    let volumes = pod.spec.iter().flat_map(|spec| &spec.volumes).flatten();
    volumes
        .filter(|volume| container.volume_mounts.iter().flatten().any(|mount| mount.name == volume.name))
        .filter_map(|volume| volume.projected.as_ref()?.sources.as_ref())
        .flatten()
        .filter_map(|source| source.downward_api.as_ref()?.items.as_ref())
        .flatten()
        .filter_map(|item| {
            let path = &item.field_ref.as_ref()?.field_path;
            pod.annotations().get(path.strip_prefix("metadata.annotations['")?.strip_suffix("']")?)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn bad_config_breaks_only_a_container_that_mounts_it() {
        let listed = from_value(json!({"data": {"never-ready": "config=typo shop:v2"}})).unwrap();
        let faults = Faults::read([&listed]);
        let item = json!({"path": "rules", "fieldRef": {"fieldPath": "metadata.annotations['mounted']"}});
        let volume =
            json!({"name": "config", "projected": {"sources": [{"downwardAPI": {"items": [item]}}]}});
        for (annotations, mount, expected) in [
            (json!({"mounted": "a: typo\n"}), "config", Some((Fault::NeverReady, 1))),
            (json!({"mounted": "a: typo\n"}), "other", None),
            (json!({"mounted": "image: shop:v2", "other": "typo"}), "config", None),
            (json!({}), "config", None),
        ] {
            let containers = json!([{"name": "proxy"}, {"name": "app", "volumeMounts": [{"name": mount, "mountPath": "/config"}]}]);
            let spec = json!({"containers": containers, "volumes": [volume]});
            let pod = from_value(json!({"metadata": {"annotations": annotations}, "spec": spec})).unwrap();
            assert_eq!(faults.of(&pod), expected, "{annotations} with {mount}");
        }
    }
}
