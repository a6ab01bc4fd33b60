//! ConfigMaps and Secrets, handled alike, and without ever repeating a Secret's value.

use std::fmt::Debug;

use baton_core::model::ObjectId;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};

use super::explain;

pub trait ConfigObject: Resource<DynamicType = ()> + Clone + Debug + Send + Sync + 'static {}

impl ConfigObject for ConfigMap {}
impl ConfigObject for Secret {}

pub fn config_api(client: &Client, namespace: &str, id: &ObjectId) -> Api<DynamicObject> {
    let kind =
        if id.is_secret() { ApiResource::erase::<Secret>(&()) } else { ApiResource::erase::<ConfigMap>(&()) };
    Api::namespaced_with(client.clone(), namespace, &kind)
}

/// For a call about this object. The words of a server, a webhook or a decoder can quote a Secret's values.
pub fn explain_about(id: &ObjectId, error: &kube::Error) -> String {
    if id.is_secret() { explain_redacted(error) } else { explain(error) }
}

pub fn explain_redacted(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            let reason =
                http::StatusCode::from_u16(status.code).ok().and_then(|code| code.canonical_reason());
            // A cause's field and type hold no value.
            let causes = status.details.iter().flat_map(|details| &details.causes).take(3);
            let causes =
                causes.filter(|it| !it.field.is_empty()).map(|it| format!(", {} at {}", it.reason, it.field));
            format!(
                "the API server answers {} {}{}",
                status.code,
                reason.unwrap_or_default(),
                causes.collect::<String>()
            )
        }
        kube::Error::SerdeError(_) => "the API server's answer cannot be decoded".into(),
        other => explain(other),
    }
}
