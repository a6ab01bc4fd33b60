//! Makes the outline of what was adopted comparable with a Release's.
//!
//! The one was read from an API server, which fills in defaults. The other names pinned copies of its config.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Outline;
use super::claims::quantity;
use super::references::walk;

/// Annotations that tools write, by their first letters.
const BOOKKEEPING: [&str; 3] = ["baton.dev/", "deployment.kubernetes.io/", "kubectl.kubernetes.io/"];

impl Outline {
    /// Has its pods name their config as the manifests do.
    pub fn unpin(&mut self) {
        let ids = BTreeSet::from_iter(self.objects.keys().cloned());
        for manifest in self.objects.values_mut() {
            walk(manifest, &mut |reference, name| {
                let has = |name: &str| ids.contains(&format!("{} {name}", reference.id.kind));
                let written = reference.id.name.rsplit_once('-').map(|(written, _digest)| written);
                if let Some(written) = written.filter(|it| has(it) && !has(&reference.id.name)) {
                    *name = written.into();
                }
            });
        }
    }

    /// Leaves only the differences from `release` that people have made.
    pub fn align_adopted(&mut self, release: &mut Self) {
        release.unpin();
        let pairs = self.objects.iter_mut().filter(|(_, it)| it["kind"].is_string());
        for (id, adopted) in pairs {
            if let Some(written) = release.objects.get_mut(id) {
                drop_bookkeeping(adopted);
                drop_bookkeeping(written);
                align(adopted, written, false);
            }
        }
    }
}

fn drop_bookkeeping(manifest: &mut Value) {
    for place in ["/metadata", "/spec/template/metadata"] {
        let Some(metadata) = manifest.pointer_mut(place).and_then(Value::as_object_mut) else { continue };
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| !BOOKKEEPING.iter().any(|it| key.starts_with(it)));
        }
        metadata.retain(|key, value| key != "namespace" && !is_empty(value));
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(Map::is_empty)
}

/// Drops each default that `written` leaves out, and spells equal quantities alike.
fn align(live: &mut Value, written: &Value, has_quantities: bool) {
    match live {
        Value::Object(fields) => {
            let defaults = Vec::from_iter(fields.keys().filter(|key| is_default(key, fields)).cloned());
            fields.retain(|key, value| {
                align(value, &written[key], matches!(key.as_str(), "requests" | "limits") || has_quantities);
                // An empty volume source says which kind of volume it is.
                written.get(key).is_some()
                    || !(defaults.contains(key) || (is_empty(value) && key != "emptyDir"))
            });
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let is_namesake = |it: &&Value| it["name"].is_string() && it["name"] == item["name"];
                let namesake = written.as_array().and_then(|all| all.iter().find(is_namesake));
                align(item, namesake.unwrap_or(&written[index]), false);
            }
        }
        _ if has_quantities && quantity(live).is_some() && quantity(live) == quantity(written) => {
            live.clone_from(written);
        }
        _ => {}
    }
}

/// Whether a field has the value that the API server gives it.
fn is_default(key: &str, fields: &Map<String, Value>) -> bool {
    let default = match key {
        "allocateLoadBalancerNodePorts" => json!(true),
        "apiVersion" if fields.contains_key("fieldPath") => json!("v1"),
        "defaultMode" => json!(0o644),
        "divisor" => json!("0"),
        "dnsPolicy" => json!("ClusterFirst"),
        "externalTrafficPolicy" | "internalTrafficPolicy" => json!("Cluster"),
        "failureThreshold" => json!(3),
        "imagePullPolicy" => {
            let image = fields.get("image").and_then(Value::as_str).unwrap_or_default();
            let has_tag = image.rsplit('/').next().is_some_and(|it| it.contains(':'));
            json!(if has_tag && !image.ends_with(":latest") { "IfNotPresent" } else { "Always" })
        }
        "maxSurge" | "maxUnavailable" => json!("25%"),
        "metrics" => {
            let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}});
            json!([{"type": "Resource", "resource": cpu}])
        }
        "minReplicas" | "replicas" | "successThreshold" | "timeoutSeconds" => json!(1),
        "partition" => json!(0),
        "periodSeconds" | "revisionHistoryLimit" => json!(10),
        "podManagementPolicy" => json!("OrderedReady"),
        "progressDeadlineSeconds" => json!(600),
        "protocol" => json!("TCP"),
        "restartPolicy" if fields.contains_key("containers") => json!("Always"),
        "schedulerName" => json!("default-scheduler"),
        "scheme" => json!("HTTP"),
        "serviceAccount" => json!(fields.get("serviceAccountName")),
        "sessionAffinity" => json!("None"),
        "targetPort" => json!(fields.get("port")),
        "terminationGracePeriodSeconds" => json!(30),
        "terminationMessagePath" => json!("/dev/termination-log"),
        "terminationMessagePolicy" => json!("File"),
        "type" if fields.contains_key("ports") => json!("ClusterIP"),
        "type" => json!("RollingUpdate"),
        "updateStrategy" => {
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}})
        }
        "volumeMode" => json!("Filesystem"),
        "whenDeleted" | "whenScaled" => json!("Retain"),
        _ => return false,
    };
    fields[key] == default
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::tests::with;

    #[test]
    fn only_what_people_wrote_differs_from_what_was_adopted() {
        let deployment = |container: Value, config: &str| {
            let pod =
                json!({"containers": [container], "volumes": [{"name": "v", "configMap": {"name": config}}]});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": pod}}})
        };
        let outline = |web| {
            let objects = json!({"Deployment web": web, "ConfigMap app-rules": {"data": {}}});
            serde_json::from_value::<Outline>(json!({"objects": objects})).unwrap()
        };
        let written = json!({"name": "a", "image": "a:1", "resources": {"limits": {"cpu": 0.5}}});
        let container = "/spec/template/spec/containers/0";
        for (place, value, differs) in [
            ("/metadata/annotations".into(), json!({"deployment.kubernetes.io/revision": "3"}), false),
            ("/metadata/annotations".into(), json!({"team": "a"}), true),
            (
                "/spec/strategy".into(),
                json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}),
                false,
            ),
            ("/spec/strategy".into(), json!({"type": "Recreate"}), true),
            ("/spec/template/spec/securityContext".into(), json!({}), false),
            ("/spec/template/spec/terminationGracePeriodSeconds".into(), json!(30), false),
            ("/spec/template/spec/terminationGracePeriodSeconds".into(), json!(90), true),
            (format!("{container}/imagePullPolicy"), json!("IfNotPresent"), false),
            (format!("{container}/imagePullPolicy"), json!("Always"), true),
            (format!("{container}/resources/limits/cpu"), json!("500m"), false),
            (format!("{container}/resources/limits/cpu"), json!("5"), true),
            (format!("{container}/env"), json!([{"name": "A", "value": "1"}]), true),
        ] {
            let mut adopted = outline(with(deployment(written.clone(), "app-rules"), &place, value.clone()));
            let mut release = outline(deployment(written.clone(), "app-rules-0123456789"));
            adopted.align_adopted(&mut release);
            assert_eq!(adopted != release, differs, "{place}: {value}");
        }
    }
}
