use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Release's objects and config, without Secret values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "ReleaseContent", namespaced)]
#[kube(
    doc = "What a Release installs, or adopts, in some of its clusters. Baton writes it for `baton diff`, and never reads it."
)]
pub struct ReleaseContentSpec {
    /// Gzipped, versioned JSON.
    #[schemars(with = "String")]
    pub outline: ByteString,
}
