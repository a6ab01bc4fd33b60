//! Who wrote what in a live object, by its `managedFields`, and which GitOps tool still tracks it.

use baton_api::keys;
use serde_json::{Map, Value, json};

use crate::model::ObjectId;

const DEPLOYING_CONTROLLERS: [&str; 3] = ["argocd", "helm-controller", "kustomize-controller"];

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

/// A person or a deploying tool, and not a controller that fills in addresses or volumes.
pub(super) fn is_author(entry: &Value) -> bool {
    let name = manager(entry);
    let is_controller =
        ["controller", "operator", "scheduler", "injector"].iter().any(|word| name.contains(word));
    entry["subresource"].is_null()
        && (!is_controller || DEPLOYING_CONTROLLERS.iter().any(|it| name.starts_with(it)))
}

/// The tool that installed the object, as against someone who patched it afterwards.
fn deployer(object: &Value) -> Option<&Value> {
    let is_known = |name: &str| {
        ["helm", "kubectl", "kubectl-client-side-apply", "kubectl-create"].contains(&name)
            || DEPLOYING_CONTROLLERS.iter().any(|it| name.starts_with(it))
    };
    entries(object)
        .filter(|entry| is_author(entry))
        .max_by_key(|it| (is_known(manager(it)), it["fieldsV1"].to_string().len()))
}

pub(super) fn add(all: &mut Value, fields: &Value) {
    for (key, inner) in fields.as_object().into_iter().flatten() {
        if all[key].is_null() {
            all[key] = json!({});
        }
        add(&mut all[key], inner);
    }
}

fn union<'a>(entries: impl Iterator<Item = &'a Value>) -> Value {
    let mut all = json!({});
    entries.for_each(|entry| add(&mut all, &entry["fieldsV1"]));
    // Whoever applies a Secret's `stringData` has written its `data`.
    if let Some(keys) = all.get("f:stringData").cloned() {
        add(&mut all, &json!({"f:data": keys}));
    }
    all
}

/// The object with only the fields that its authors set, which is close to their manifest.
pub fn authored(object: &Value) -> Value {
    let mut manifest = extract(object, &union(entries(object).filter(|entry| is_author(entry))));
    (manifest["apiVersion"], manifest["kind"]) = (object["apiVersion"].clone(), object["kind"].clone());
    manifest["metadata"]["name"] = object["metadata"]["name"].clone();
    manifest
}

fn extract(value: &Value, fields: &Value) -> Value {
    let Some(fields) = fields.as_object().filter(|fields| !fields.is_empty()) else { return value.clone() };
    let keyed = |prefix: &'static str| {
        fields.iter().filter_map(move |(key, inner)| {
            Some((serde_json::from_str::<Value>(key.strip_prefix(prefix)?).ok()?, inner))
        })
    };
    let item = |item: &Value| match keyed("k:").find(|(key, _)| holds(item, key)) {
        Some((key, inner)) => {
            let mut item = extract(item, inner);
            key.as_object().into_iter().flatten().for_each(|(field, value)| item[field] = value.clone());
            Some(item)
        }
        None => keyed("v:").any(|(own, _)| own == *item).then(|| item.clone()),
    };
    match value {
        Value::Object(all) => {
            let owned = all
                .iter()
                .filter_map(|(key, it)| Some((key.clone(), extract(it, fields.get(&format!("f:{key}"))?))));
            owned.collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.iter().filter_map(item).collect(),
        other => other.clone(),
    }
}

/// Whether `whole` has all that `part` has, and nothing where that has a null, as after a merge patch.
pub fn holds(whole: &Value, part: &Value) -> bool {
    holds_with(whole, part, Value::is_null)
}

/// Like [`holds`] for a manifest, in which a null leaves the field to the server's default.
pub fn holds_manifest(whole: &Value, part: &Value) -> bool {
    holds_with(whole, part, |_| true)
}

fn holds_with(whole: &Value, part: &Value, meets_null: fn(&Value) -> bool) -> bool {
    match (whole, part) {
        (_, Value::Null) => meets_null(whole),
        (_, Value::Object(fields)) => {
            fields.iter().all(|(key, inner)| holds_with(&whole[key], inner, meets_null))
        }
        (Value::Array(all), Value::Array(items)) => {
            items.iter().all(|item| all.iter().any(|it| holds_with(it, item, meets_null)))
        }
        _ => whole == part,
    }
}

/// The operation and the name of the deployer, as in `Update/helm`.
pub fn main_author(object: &Value) -> String {
    let main = deployer(object);
    main.map_or("Update/unknown".into(), |it| {
        format!("{}/{}", it["operation"].as_str().unwrap_or("Update"), manager(it))
    })
}

/// `managedFields` in which the deployer's fields are Baton's, so that a later version can remove them.
/// What others have added stays theirs, and so outlasts every Release, as it would a `helm upgrade`.
pub fn taken_over(object: &Value) -> Value {
    let name = deployer(object).map(manager);
    let mut all = reassign(
        object,
        |entry| is_author(entry) && Some(manager(entry)) == name,
        "Apply",
        keys::FIELD_MANAGER,
    );
    let own = all
        .as_array_mut()
        .and_then(|all| all.last_mut()?.pointer_mut("/fieldsV1/f:metadata")?.as_object_mut());
    // Baton applies neither, so owning them would remove them.
    own.into_iter()
        .for_each(|own| own.retain(|field, _| field != "f:finalizers" && field != "f:ownerReferences"));
    all
}

/// `managedFields` in which all that Baton owns is that of `author`, so that its next write meets no conflict.
pub fn handed_back(object: &Value, author: &str) -> Value {
    let (operation, name) = author.split_once('/').unwrap_or(("Update", author));
    let is_either = |entry: &Value| {
        entry["subresource"].is_null() && [keys::FIELD_MANAGER, name].contains(&manager(entry))
    };
    reassign(object, is_either, operation, name)
}

fn reassign(object: &Value, is_moved: impl Fn(&Value) -> bool, operation: &str, manager: &str) -> Value {
    let (moved, kept): (Vec<_>, Vec<_>) = entries(object).partition(|entry| is_moved(entry));
    let entry = json!({
        "manager": manager,
        "operation": operation,
        "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": union(moved.into_iter()),
    });
    kept.into_iter().cloned().chain([entry]).collect()
}

/// Argo CD or Flux, if that tracks the object.
pub fn gitops_tool(object: &Value) -> Option<&'static str> {
    marks(object).map(|(tool, ..)| tool)
}

/// The tool that tracks an object, how to stop it, and the kubectl verb and arguments that remove its marks.
fn marks(object: &Value) -> Option<(&'static str, String, &'static str, String)> {
    const ARGO: &str = "Remove them from the Argo CD Application without pruning, or delete it with: argocd app delete <name> --cascade=false";
    let label = |key: &str| object["metadata"]["labels"][key].as_str().map(str::to_owned);
    let flux = |group: &str, kind: &str, then: &str| {
        let (name, at) =
            (format!("{group}.toolkit.fluxcd.io/name"), format!("{group}.toolkit.fluxcd.io/namespace"));
        let owner = format!("{kind} {} -n {}", label(&name)?, label(&at).unwrap_or("flux-system".into()));
        Some(("Flux", format!("flux suspend {owner}, and {then}"), "label", format!("{name}- {at}-")))
    };
    let argo = |verb, key: &str| ("Argo CD", ARGO.to_owned(), verb, format!("{key}-"));
    // Helm charts set the last of these too.
    let by_argo = entries(object).any(|entry| manager(entry).starts_with("argocd"));
    let (id, own, common) =
        ("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "app.kubernetes.io/instance");
    let tracked = object["metadata"]["annotations"][id].is_string().then(|| argo("annotate", id));
    tracked
        .or_else(|| label(own).map(|_| argo("label", own)))
        .or_else(|| label(common).filter(|_| by_argo).map(|_| argo("label", common)))
        .or_else(|| flux("helm", "helmrelease", "delete it while it is suspended, which uninstalls nothing"))
        .or_else(|| flux("kustomize", "kustomization", "remove them from its source; resume it after step 2"))
}

/// What to do first, if Argo CD or Flux would undo or prune any of these objects.
pub fn hand_over_steps(namespace: &str, objects: &[Value]) -> Option<String> {
    let first = objects.iter().find_map(marks)?;
    let tracked =
        objects.iter().filter(|object| marks(object).as_ref() == Some(&first)).filter_map(ObjectId::of);
    let tracked: Vec<_> = tracked.collect();
    let names = tracked
        .iter()
        .map(|id| format!("{}.{}/{}", id.kind.to_lowercase(), id.group, id.name).replace("./", "/"));
    let (tool, step, verb, keys) = first;
    Some(format!(
        "{tool} still tracks {}. To hand over:\n1. {step}\n2. In that cluster: kubectl -n {namespace} {verb} {} {keys}",
        tracked.first()?,
        Vec::from_iter(names).join(" ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_controller_filled_in_is_neither_authored_nor_taken_over() {
        let helm = json!({"f:spec": {"f:selector": {}, "f:ports": {".": {}, r#"k:{"port":80}"#: {".": {}, "f:name": {}}}}});
        let object = json!({"apiVersion": "v1", "kind": "Service",
            "metadata": {"name": "shop", "annotations": {"address": "x"}, "managedFields": [
                {"manager": "helm", "operation": "Update", "fieldsV1": helm},
                {"manager": "cloud-controller-manager", "fieldsV1": {"f:metadata": {"f:annotations": {"f:address": {}}}}},
            ]},
            "spec": {"clusterIP": "10.0.0.1", "selector": {"app": "web"}, "ports": [{"port": 80, "name": "http", "nodePort": 1}]}});
        let expected = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"},
            "spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "name": "http"}]}});
        assert_eq!((authored(&object), main_author(&object)), (expected, "Update/helm".into()));
        let fields = taken_over(&object);
        assert_eq!(
            (manager(&fields[0]), manager(&fields[1]), &fields[1]["fieldsV1"]),
            ("cloud-controller-manager", "baton", &helm)
        );
    }

    #[test]
    fn each_way_of_tracking_is_seen_and_helms_own_label_is_not_one() {
        let instance = json!({"app.kubernetes.io/instance": "shop"});
        for (mut metadata, expected) in [
            (json!({"labels": instance}), None),
            (
                json!({"labels": instance, "managedFields": [{"manager": "argocd-controller"}]}),
                Some("label deployment.apps/web app.kubernetes.io/instance-"),
            ),
            (
                json!({"annotations": {"argocd.argoproj.io/tracking-id": "x"}}),
                Some("annotate deployment.apps/web argocd.argoproj.io/tracking-id-"),
            ),
            (
                json!({"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}),
                Some("flux suspend helmrelease shop"),
            ),
            (
                json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}),
                Some("flux suspend kustomization apps"),
            ),
        ] {
            metadata["name"] = "web".into();
            let steps = hand_over_steps(
                "shop",
                &[json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata})],
            );
            assert_eq!(steps.is_some(), expected.is_some());
            assert!(steps.unwrap_or_default().contains(expected.unwrap_or_default()), "{expected:?}");
        }
    }
}
