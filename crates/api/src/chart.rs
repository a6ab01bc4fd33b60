use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A Helm chart, rendered once with the application's name as the Helm release name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    /// The chart's repository, as an https://, http:// or oci:// URL. Leave out the chart's name and any
    /// credentials.
    #[schemars(length(max = 2048), pattern(r"^(https?|oci)://[^@?#\s]+$"))]
    pub repository: String,
    /// The name of the chart in its repository.
    #[schemars(length(max = 253), pattern(r"^[a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub name: String,
    /// The chart's version, or a range of versions as Helm reads it. Default: the latest version that is not
    /// a pre-release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub version: Option<String>,
    /// The name of a Secret with the repository's credentials, under the keys `username` and `password`. It
    /// is on the hub, in this object's namespace. Default: no credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub credentials_secret: Option<String>,
    /// If true, Baton reaches an oci:// repository without TLS. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
    /// If true, Baton leaves out the chart's crds folder. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_crds: bool,
}

/// The archive that was rendered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResolvedChart {
    /// The version of the chart that Helm chose.
    pub version: String,
    /// The SHA-256 digest of the chart's archive.
    pub digest: String,
}

pub(super) const ONE_SOURCE: &str =
    "has(self.chart) ? !has(self.manifests) || size(self.manifests) == 0 : has(self.manifests)";
pub(super) const NOT_ONE_SOURCE: &str = "give either manifests or chart";
pub(super) const VALUES_HAVE_CHART: &str = "!has(self.values) || has(self.chart)";
pub(super) const VALUES_LACK_CHART: &str = "values are for a chart, and there is none";

pub(super) fn values(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
