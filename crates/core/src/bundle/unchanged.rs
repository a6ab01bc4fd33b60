//! Whether a workload that runs before Baton is the one that the adopting Release has.

use std::collections::BTreeMap;

use baton_api::WorkloadKind;
use baton_api::keys::RESTARTED_AT;
use serde_json::Value;

use super::references::{references, walk};
use super::{Bundle, Key, WorkloadSpec};
use crate::model::ObjectId;

/// A workload as it would run without Baton, with its config under the names in the source.
pub struct Unpinned {
    pub template: Value,
    /// The keyed digest of each ConfigMap and Secret that its revision covers.
    pub config: BTreeMap<ObjectId, String>,
}

impl Bundle {
    pub fn unpinned(&self, workload: &WorkloadSpec, key: &Key) -> Option<Unpinned> {
        let manifest = self.manifest(workload.kind, &workload.name)?;
        let restarts = self.restarts_of(manifest).map(|it| (it.id.clone(), it.digest.clone()));
        let used = references(manifest.clone());
        let copies = self.pinned.iter().filter(|copy| used.iter().any(|it| it.id == copy.id));
        let pinned = copies.map(|it| (ObjectId::core(&it.id.kind, &it.name), key.digest(&it.content)));
        let template = self.unpinned_template(workload.kind, &workload.name)?;
        Some(Unpinned { template, config: restarts.chain(pinned).collect() })
    }

    pub fn unpinned_template(&self, kind: WorkloadKind, name: &str) -> Option<Value> {
        let mut manifest = self.manifest(kind, name)?.clone();
        walk(&mut manifest, &mut |reference, name| {
            if let Some(copy) = self.pinned.iter().find(|it| it.id == reference.id) {
                *name = copy.name.as_str().into();
            }
        });
        Some(manifest["spec"]["template"].take())
    }
}

/// Whether the pods of `live` are those that `wanted` would have. Both are as the member's API server gives them.
pub fn has_same_pods(kind: WorkloadKind, live: &Value, wanted: &Value) -> bool {
    let count = |field: &str| live["status"][field].as_u64().unwrap_or(0);
    // A Deployment's controller finishes its own rollout. Under Baton, that of a set does not.
    let has_older_pods = match kind {
        WorkloadKind::Deployment => false,
        WorkloadKind::StatefulSet => count("updatedReplicas") < count("replicas"),
        WorkloadKind::DaemonSet => count("updatedNumberScheduled") < count("currentNumberScheduled"),
    };
    !has_older_pods && template_of(live) == template_of(wanted)
}

fn template_of(workload: &Value) -> Value {
    let mut template = workload["spec"]["template"].clone();
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.remove(RESTARTED_AT);
    template["metadata"]["annotations"] = annotations.into();
    template
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Content;
    use super::super::tests::{bundle, with, workload};
    use super::*;

    #[test]
    fn a_workload_is_given_back_as_it_was_written_with_the_config_that_it_has_pinned() {
        let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": name}});
        let live = with(map("live"), "/metadata/annotations", json!({"baton.dev/config-mode": "Live"}));
        let reading = |kind, name, maps: &[&str]| {
            let volumes = maps.iter().map(|map| json!({"name": "v", "configMap": {"name": map}}));
            with(workload(kind, name), "/spec/template/spec/volumes", volumes.collect())
        };
        for kind in WorkloadKind::ALL {
            let written = reading(kind, "web", &["own", "live", "own", "outside"]);
            let manifests = [
                written.clone(),
                reading(kind, "other", &["others"]),
                map("own"),
                map("others"),
                live.clone(),
            ];
            let bundle = bundle(&manifests).unwrap();
            let key = Key(Vec::new());
            let Unpinned { template, config } = bundle.unpinned(&bundle.specs()[0], &key).unwrap();
            let id = ObjectId::core("ConfigMap", "own");
            assert_eq!(template, written["spec"]["template"]);
            assert_eq!(config, [(id.clone(), key.digest(&Content::read(&id, &map("own"))))].into());
        }
    }

    #[test]
    fn pods_are_the_same_despite_a_restart_and_not_while_a_set_has_older_ones() {
        use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
        let annotations = "/spec/template/metadata/annotations";
        for (kind, place, value, expected) in [
            (Deployment, annotations, json!({RESTARTED_AT: "now"}), true),
            (Deployment, annotations, json!({RESTARTED_AT: "now", "a": ""}), false),
            (Deployment, "/spec/template/spec/containers/0/image", json!("other"), false),
            (Deployment, "/spec/replicas", json!(9), true),
            (Deployment, "/status", json!({"replicas": 3, "updatedReplicas": 1}), true),
            (StatefulSet, "/status", json!({"replicas": 3, "updatedReplicas": 3}), true),
            (StatefulSet, "/status", json!({"replicas": 3}), false),
            (DaemonSet, "/status", json!({"currentNumberScheduled": 2, "updatedNumberScheduled": 2}), true),
            (DaemonSet, "/status", json!({"currentNumberScheduled": 2, "updatedNumberScheduled": 1}), false),
        ] {
            let live = with(workload(kind, "web"), place, value);
            assert_eq!(has_same_pods(kind, &live, &workload(kind, "web")), expected, "{live}");
        }
    }
}
