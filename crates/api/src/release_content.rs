use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Release's objects and config, without Secret values. Baton writes it under the Release's name, and it is
/// deleted with the Release. Each further bundle of the Release has one under the bundle's name, and so does
/// what the Release adopts in each cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "ReleaseContent", namespaced)]
#[kube(
    doc = "What a Release installs, or adopts, in some of its clusters. Baton writes it for `baton diff`, and never reads it."
)]
pub struct ReleaseContentSpec {
    /// The objects and config, as gzipped JSON with a version field. Reload config appears as a ConfigMap.
    /// `baton diff` reads this.
    #[schemars(with = "String")]
    pub outline: ByteString,
}
