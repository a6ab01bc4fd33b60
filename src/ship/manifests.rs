//! Sorts the objects of a person's files into those for the template, and those for the hub.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use baton_core::bundle::{Invalid, ParsedRelease, cleaned, references, unknown_fields};
use baton_core::model::ObjectId;
use baton_core::plan::rollout::list;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::schemars::JsonSchema;
use serde_json::Value;

use super::secrets::HubSecret;

/// One object, and the file that it is from.
pub struct Document {
    pub file: String,
    pub object: Value,
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Value>,
    pub secrets: Vec<HubSecret>,
    /// Whether the files would have had kubectl create the namespace.
    pub has_namespace: bool,
    pub notes: Vec<String>,
}

/// The namespace that kubectl would put all the objects in. `flag` is `-n`, and `default` the context's.
pub fn namespace_of(documents: &[Document], flag: Option<&str>, default: &str) -> Result<String> {
    let namespaced =
        documents.iter().filter(|it| ObjectId::of(&it.object).is_some_and(|id| !id.is_cluster_scoped()));
    let named = namespaced.map(|it| it.object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()));
    let all = BTreeSet::from_iter(named.map(|it| it.unwrap_or(default)));
    match flag {
        Some(flag) => Ok(flag.into()),
        None if all.len() > 1 => bail!(
            "the objects are for the namespaces {}, and an application has one: name it with -n",
            list(all, " and ")
        ),
        None => Ok(all.first().unwrap_or(&default).to_string()),
    }
}

impl Manifests {
    pub fn sort(documents: Vec<Document>, namespace: &str, application: &str) -> Result<Self> {
        let (mut sorted, mut files, mut written) = (Self::default(), BTreeMap::new(), Vec::new());
        let mut made_by_cluster = Vec::new();
        for Document { file, object } in documents {
            let kind = object["kind"].as_str().unwrap_or_default();
            let id = ObjectId::of(&object).with_context(|| {
                format!("{file}: a {kind:.63} lacks apiVersion or metadata.name, or has one that Kubernetes does not allow")
            })?;
            ensure!(
                id.group != "baton.dev",
                "{file}: {id} is one of Baton's own objects: give that to kubectl apply"
            );
            check_for_slips(&id, &object).with_context(|| format!("{file}: {id}"))?;
            if is_made_by_cluster(&id, &object) {
                made_by_cluster.push(id);
            } else if id.is("", "Namespace") && id.name == namespace {
                sorted.has_namespace = true;
                sorted
                    .notes
                    .push(format!("{id} is left out: Baton creates it in each cluster that lacks it."));
            } else if let Some(first) = files.insert(id.clone(), file.clone()) {
                bail!("{id} is in both {first} and {file}");
            } else {
                written.push((id, object));
            }
        }
        if !made_by_cluster.is_empty() {
            sorted.notes.push(format!("Left out, as a cluster makes them: {}.", list(made_by_cluster, ", ")));
        }
        let objects = Vec::from_iter(written.iter().map(|(_, object)| object.clone()));
        if let Err(why) = ParsedRelease::read(namespace, application, &objects, &[]) {
            let file = match &why {
                Invalid::Undecodable { id, .. } | Invalid::OtherNamespace { id, .. } => files.get(id),
                _ => None,
            };
            bail!("{}{why}", file.map(|it| format!("{it}: ")).unwrap_or_default());
        }

        let used = BTreeSet::from_iter(objects.into_iter().flat_map(references).map(|it| it.id));
        for (id, object) in written {
            let mut manifest = cleaned(&id, object);
            sorted.notes.extend(unknown_fields(&manifest));
            match HubSecret::take(&id, &mut manifest) {
                Some(secret) => {
                    // A program that no pod's spec hands it to may look for it by its labels.
                    if !used.contains(&id) && manifest["metadata"]["labels"].is_object() {
                        sorted.notes.push(format!("Warning: {id} reaches the clusters without its labels."));
                    }
                    sorted.secrets.push(secret);
                }
                None => sorted.objects.push(manifest),
            }
        }
        Ok(sorted)
    }
}

/// What `kubectl get` lists beside the objects that a person wrote.
fn is_made_by_cluster(id: &ObjectId, object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let is_exported = object["metadata"]["uid"].is_string();
    let is_built_in =
        matches!((&*id.kind, &*id.name), ("ConfigMap", "kube-root-ca.crt") | ("Service", "kubernetes"));
    is_exported && (is_built_in || owners.any(|it| it["controller"] == true))
}

/// Slips that would put a Secret's values into the template, or drop a part of an object with no word.
fn check_for_slips(id: &ObjectId, object: &Value) -> Result<()> {
    // The group of a custom kind has a dot.
    let is_meant_as_secret = id.kind.eq_ignore_ascii_case("secret") && !id.group.contains('.');
    ensure!(
        !is_meant_as_secret || (id.is_secret() && object["apiVersion"] == "v1"),
        "a Secret has apiVersion: v1 and kind: Secret"
    );
    let known = ObjectMeta::json_schema(&mut Default::default());
    let mut fields = object["metadata"].as_object().into_iter().flat_map(|it| it.keys());
    match fields.find(|it| known.as_value()["properties"].get(it).is_none()) {
        Some(field) => bail!("metadata has no field {field:.63}: is it indented too far?"),
        None => Ok(()),
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    pub fn deployment(name: &str, containers: Value) -> Value {
        let labels = json!({"app": name});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}}}})
    }

    pub fn web(image: &str) -> Value {
        deployment("web", json!([{"name": "web", "image": image}]))
    }

    fn core(kind: &str, name: &str, mut fields: Value) -> Value {
        (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) =
            ("v1".into(), kind.into(), name.into());
        fields
    }

    fn documents(objects: Vec<Value>) -> Vec<Document> {
        (1..).zip(objects).map(|(at, object)| Document { file: format!("{at}.yaml"), object }).collect()
    }

    #[test]
    fn the_namespace_is_the_one_that_kubectl_would_use() {
        let within = |namespace: &str| core("Service", "a", json!({"metadata": {"namespace": namespace}}));
        let cluster_wide = core("Namespace", "shop", json!({}));
        for (objects, flag, expected) in [
            (vec![web("a")], None, Some("context")),
            (vec![within("shop"), cluster_wide], None, Some("shop")),
            (vec![within("shop"), web("a")], None, None),
            (vec![within("shop"), web("a")], Some("shop"), Some("shop")),
            (vec![within("shop"), within("bank")], None, None),
        ] {
            assert_eq!(namespace_of(&documents(objects), flag, "context").ok().as_deref(), expected);
        }
    }

    #[test]
    fn no_secret_value_is_left_for_the_template() {
        let applied = json!({"annotations": {baton_api::keys::LAST_APPLIED: "hunter2"}});
        let token =
            json!({"type": "kubernetes.io/service-account-token", "stringData": {"token": "hunter2"}});
        let objects = vec![
            web("a"),
            core("Secret", "login", json!({"stringData": {"password": "hunter2"}})),
            core("Secret", "filled-later", json!({"metadata": applied, "data": {"tls.key": ""}})),
            core("Secret", "token", token),
            core("Namespace", "shop", json!({})),
            core(
                "Pod",
                "web-1",
                json!({"metadata": {"uid": "1", "ownerReferences": [{"controller": true}]}}),
            ),
        ];
        let sorted = Manifests::sort(documents(objects), "shop", "shop").unwrap();
        let names = Vec::from_iter(sorted.objects.iter().map(|it| it["metadata"]["name"].as_str().unwrap()));
        assert_eq!((names, sorted.has_namespace), (vec!["web", "filled-later", "token"], true));
        assert_eq!(Vec::from_iter(sorted.secrets.iter().map(|it| &*it.id.name)), ["login"]);
        assert!(!json!(sorted.objects).to_string().contains("hunter2"));
    }

    #[test]
    fn a_mistake_names_its_file_and_quotes_no_secret() {
        for (object, expected) in [
            (core("secret", "a", json!({"stringData": {"k": "hunter2"}})), "2.yaml: secret a: a Secret has"),
            (
                json!({"apiVersion": "apps/v1", "kind": "Secret", "metadata": {"name": "a"}}),
                "a Secret has apiVersion: v1",
            ),
            (
                core("Secret", "a", json!({"metadata": {"stringData": {"k": "hunter2"}}})),
                "metadata has no field stringData",
            ),
            (web("b"), "Deployment web is in both 1.yaml and 2.yaml"),
            (json!({"kind": "Config", "apiVersion": "skaffold/v3"}), "2.yaml: a Config lacks"),
            (
                core("Service", "a", json!({"metadata": {"namespace": "bank"}})),
                "2.yaml: Service a is for the namespace bank",
            ),
            (
                core("Secret", "a", json!({"data": {"password": "hunter2!"}})),
                "2.yaml: Secret a cannot be decoded",
            ),
            (
                json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Release", "metadata": {"name": "a"}}),
                "kubectl apply",
            ),
        ] {
            let error = format!(
                "{:#}",
                Manifests::sort(documents(vec![web("a"), object]), "shop", "shop").err().unwrap()
            );
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
