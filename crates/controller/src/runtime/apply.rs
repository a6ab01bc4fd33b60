//! A server-side apply of a manifest, which takes all that a create would.

use baton_core::bundle::applicable::{applicable, restore};
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{ONLY_IF_ABSENT, deadline};

/// Where an apply would refuse a part of `object`, a dry run merges the rest with what is there, and the
/// result is written whole with that part put back. The write fails if the object changes in between.
pub async fn apply<K: Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    params: &PatchParams,
    object: &Value,
) -> kube::Result<K> {
    // Plain JSON, as the types would drop the fields of a later Kubernetes.
    let (client, requests) = (api.clone().into_client(), Request::new(api.resource_url()));
    let patch = |params, object| {
        requests.patch(name, params, &Patch::Apply(object)).map_err(kube::Error::BuildRequest)
    };
    let part = applicable(object);
    if part == *object {
        return deadline(client.request(patch(params, object)?)).await;
    }
    let dry_run = params.clone().dry_run();
    let mut merged: Value = deadline(client.request(patch(&dry_run, &part)?)).await?;
    let request = match merged["metadata"]["resourceVersion"].as_str() {
        None | Some(ONLY_IF_ABSENT) => {
            let mut new = object.clone();
            new["metadata"]["resourceVersion"] = Value::Null;
            let params = PostParams { dry_run: params.dry_run, field_manager: params.field_manager.clone() };
            requests.create(&params, new.to_string().into())
        }
        Some(_) => {
            restore(&mut merged, object);
            // As an update would, with no other right than an apply needs.
            let whole = json!([{"op": "replace", "path": "", "value": merged}]);
            let whole = Patch::<()>::Json(serde_json::from_value(whole).map_err(kube::Error::SerdeError)?);
            requests.patch(name, &PatchParams { force: false, ..params.clone() }, &whole)
        }
    };
    deadline(client.request(request.map_err(kube::Error::BuildRequest)?)).await
}
