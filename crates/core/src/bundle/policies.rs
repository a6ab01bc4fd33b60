//! Policies that name a Service. Each release Service needs its own copy, as requests reach it by another name.

use baton_api::keys;
use serde_json::{Value, json};

use super::routes::{items, service_of};
use super::{Bundle, Shared};
use crate::model::{ObjectId, fit_label};

pub struct PolicyCopy<'a> {
    pub original: &'a Shared,
    pub id: ObjectId,
    /// It has no owner yet.
    pub manifest: Value,
}

impl Bundle {
    /// This release's policies for `service`, each made to name the release Service `name` and nothing else.
    pub fn policy_copies(&self, release: &str, service: &str, name: &str) -> Vec<PolicyCopy<'_>> {
        let copies = self.shared.iter().filter_map(|original| {
            let (field, target) = retarget(original, &self.namespace, service, name)?;
            let id =
                ObjectId { name: fit_label(&format!("{}-{name}", original.id.name)), ..original.id.clone() };
            let mut manifest = original.manifest.clone();
            manifest["spec"][field] = target;
            let metadata = &mut manifest["metadata"];
            metadata["name"] = id.name.as_str().into();
            metadata["labels"][keys::APPLICATION] = self.application.as_str().into();
            metadata["labels"][keys::RELEASE] = release.into();
            metadata["labels"][keys::COPY_OF] = fit_label(&original.id.name).into();
            // `resource-policy: keep` is about the original.
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.retain(|key, _| !key.contains("helm.sh/"));
            }
            Some(PolicyCopy { original, id, manifest })
        });
        copies.collect()
    }
}

/// The field of the spec that names the Service, and its value for `name`.
fn retarget(policy: &Shared, namespace: &str, service: &str, name: &str) -> Option<(&'static str, Value)> {
    let spec = &policy.manifest["spec"];
    let renamed = |target: &Value| {
        let mut target = Some(target)
            .filter(|it| it["kind"] == "Service" && service_of(it, namespace) == Some(service))?
            .clone();
        target["name"] = name.into();
        Some(target)
    };
    if policy.id.is("networking.istio.io", "DestinationRule") {
        let domain = spec["host"].as_str()?.strip_prefix(service)?;
        let is_own = domain.is_empty() || domain.starts_with(&format!(".{namespace}.svc."));
        return is_own.then(|| ("host", json!(format!("{name}{domain}"))));
    }
    let targets = Vec::from_iter(items(&spec["targetRefs"]).filter_map(renamed));
    if !targets.is_empty() {
        return Some(("targetRefs", targets.into()));
    }
    // Other kinds have a `targetRef` too, such as Flagger's Canary, which would take the Service over.
    Some(("targetRef", renamed(&spec["targetRef"]).filter(|_| policy.id.kind.ends_with("Policy"))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(api_version: &str, kind: &str, name: &str, spec: &Value) -> Bundle {
        let labels = json!({"app": "web"});
        let pods = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "shop"}]}});
        let metadata = json!({"name": name, "labels": {"istio.io/rev": "a"}, "annotations": {"helm.sh/resource-policy": "keep", "a": "b"}});
        let manifests = [
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
                "spec": {"selector": {"matchLabels": labels}, "template": pods}}),
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        ];
        Bundle::from_manifests("prod", "shop", &manifests).unwrap()
    }

    #[test]
    fn a_copy_names_the_release_service_alone_and_only_a_policy_for_the_service_has_one() {
        let service = |name: &str| json!({"group": "", "kind": "Service", "name": name});
        let with = |name: &str, field: &str, value: &str| {
            let mut target = service(name);
            target[field] = value.into();
            target
        };
        let (one, many) =
            (|it: Value| json!({"targetRef": it, "default": 1}), |it: &[Value]| json!({"targetRefs": it}));
        let host = |it: &str| json!({"host": it});
        let (tls, gke) = (
            ("gateway.networking.k8s.io/v1", "BackendTLSPolicy"),
            ("networking.gke.io/v1", "HealthCheckPolicy"),
        );
        let istio = ("networking.istio.io/v1", "DestinationRule");
        for ((api_version, kind), spec, expected) in [
            (gke, one(service("shop")), Some(one(service("shop-v2")))),
            (gke, one(with("shop", "namespace", "prod")), Some(one(with("shop-v2", "namespace", "prod")))),
            (gke, one(with("shop", "group", "core")), Some(one(with("shop-v2", "group", "core")))),
            (gke, one(with("shop", "namespace", "bank")), None),
            (gke, one(with("shop", "kind", "HTTPRoute")), None),
            (gke, one(with("shop", "group", "serving.knative.dev")), None),
            (gke, one(json!({"name": "shop"})), None),
            (gke, one(json!("shop")), None),
            (gke, json!("shop"), None),
            (
                tls,
                many(&[service("cart"), with("shop", "sectionName", "https")]),
                Some(many(&[with("shop-v2", "sectionName", "https")])),
            ),
            (tls, many(&[service("cart")]), None),
            (
                ("security.istio.io/v1", "RequestAuthentication"),
                many(&[service("shop")]),
                Some(many(&[service("shop-v2")])),
            ),
            (("flagger.app/v1beta1", "Canary"), one(service("shop")), None),
            (istio, host("shop"), Some(host("shop-v2"))),
            (istio, host("shop.prod.svc.cluster.local"), Some(host("shop-v2.prod.svc.cluster.local"))),
            (istio, host("shop.bank.svc.cluster.local"), None),
            (istio, host("shopping"), None),
        ] {
            let bundle = bundle(api_version, kind, "it", &spec);
            let copy = bundle.policy_copies("v2", "shop", "shop-v2").pop();
            assert_eq!(copy.map(|mut it| it.manifest["spec"].take()), expected, "{kind} {spec}");
        }
    }

    #[test]
    fn a_copy_has_a_name_of_its_own_and_is_not_kept() {
        let spec = json!({"targetRefs": [{"kind": "Service", "name": "shop"}]});
        let metadata = |policy: &str, service: &str| {
            let bundle = bundle("example.com/v1", "RetryPolicy", policy, &spec);
            bundle.policy_copies("v2", "shop", service).remove(0).manifest["metadata"].take()
        };
        let short = metadata("retry", "shop-v2");
        assert_eq!(
            (&short["name"], &short["annotations"], &short["labels"]["istio.io/rev"]),
            (&json!("retry-shop-v2"), &json!({"a": "b"}), &json!("a"))
        );
        let [own, preview] =
            ["shop-v2", "shop-preview"].map(|it| metadata(&"a".repeat(253), it)["name"].take());
        assert!(own != preview && own.as_str().unwrap().len() <= 63);
    }
}
