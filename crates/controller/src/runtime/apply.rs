//! A server-side apply of a manifest, which takes all that a create or an update would.

use baton_core::bundle::applicable::{applicable, restore};
use baton_core::bundle::ownership::emptied;
use kube::api::{GetParams, Patch, PatchParams, PostParams};
use kube::core::{Request, request};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::{ONLY_IF_ABSENT, deadline};

pub async fn apply<K: Resource + Clone + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    params: &PatchParams,
    object: &Value,
) -> kube::Result<K> {
    let (client, requests) = (api.clone().into_client(), Request::new(api.resource_url()));
    let write = Write { client, requests, name, params };
    let written = write.apply(object).await;
    // An apply that removes a map's last entry leaves a null, which a custom kind refuses.
    if matches!(&written, Err(kube::Error::Api(status)) if status.message.contains(r#"Invalid value: "null""#))
    {
        let live = write.send(write.requests.get(name, &GetParams::default())).await.unwrap_or_default();
        if let Some(emptied) = emptied(&live, &applicable(object)) {
            write.replace::<Value>(emptied).await?;
            return write.apply(object).await;
        }
    }
    written
}

/// In plain JSON, as the types would drop the fields of a later Kubernetes.
struct Write<'a> {
    client: Client,
    requests: Request,
    name: &'a str,
    params: &'a PatchParams,
}

impl Write<'_> {
    /// Where an apply would refuse a part of `object`, a dry run merges the rest with what is there, and
    /// the result is written whole with that part put back.
    async fn apply<K: DeserializeOwned>(&self, object: &Value) -> kube::Result<K> {
        let part = applicable(object);
        if part == *object {
            return self.send(self.requests.patch(self.name, self.params, &Patch::Apply(object))).await;
        }
        let dry_run = self.requests.patch(self.name, &self.params.clone().dry_run(), &Patch::Apply(part));
        let mut merged: Value = self.send(dry_run).await?;
        if merged["metadata"]["resourceVersion"].as_str().is_none_or(|version| version == ONLY_IF_ABSENT) {
            return self.create(object.clone()).await;
        }
        restore(&mut merged, object);
        self.replace(merged).await
    }

    async fn create<K: DeserializeOwned>(&self, mut object: Value) -> kube::Result<K> {
        object["metadata"]["resourceVersion"] = Value::Null;
        let params =
            PostParams { dry_run: self.params.dry_run, field_manager: self.params.field_manager.clone() };
        self.send(self.requests.create(&params, object.to_string().into())).await
    }

    /// Fails if the object has changed since it was read. It is a patch, so it needs no right that an apply does not.
    async fn replace<K: DeserializeOwned>(&self, object: Value) -> kube::Result<K> {
        let whole = json!([{"op": "replace", "path": "", "value": object}]);
        let whole = Patch::<()>::Json(serde_json::from_value(whole).map_err(kube::Error::SerdeError)?);
        self.send(self.requests.patch(
            self.name,
            &PatchParams { force: false, ..self.params.clone() },
            &whole,
        ))
        .await
    }

    async fn send<K: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> kube::Result<K> {
        deadline(self.client.request(request.map_err(kube::Error::BuildRequest)?)).await
    }
}
