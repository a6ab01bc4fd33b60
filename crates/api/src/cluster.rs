use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// How to reach the member, and what may be placed on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "Cluster", category = "baton")]
#[kube(status = "ClusterStatus", doc = "A member cluster, which Baton installs applications in.")]
#[kube(
    printcolumn(name = "Region", type_ = "string", json_path = ".spec.region"),
    printcolumn(name = "Reachable", type_ = "boolean", json_path = ".status.reachable"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Skipped", type_ = "string", json_path = ".spec.skipped"),
    printcolumn(name = "Draining", type_ = "string", json_path = ".spec.draining"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The region, for placement.
    #[schemars(length(max = 63))]
    pub region: Option<String>,
    /// What the cluster offers, such as gpu, for placement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub capabilities: Vec<String>,
    /// A Secret in baton-system with a kubeconfig under the key `kubeconfig` or `value`.
    /// Leave it out for the hub itself.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub kubeconfig_secret: Option<String>,
    /// True takes no new applications. Those that run here stay, and get their releases.
    #[serde(default)]
    pub unschedulable: bool,
    /// A reason to empty the cluster. Each application leaves it with its next Release, or at once with placement.follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub draining: Option<String>,
    /// What ${cluster.vars.KEY} stands for in overrides. Anyone who may read the Cluster can see these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "vars")]
    pub vars: BTreeMap<String, String>,
    /// A reason for which no rollout waits for this cluster. It catches up when it can.
    #[schemars(length(max = 1024))]
    pub skipped: Option<String>,
    /// The namespaces that may deploy here, or `*`. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 10_000))]
    pub namespaces: Option<Vec<String>>,
    /// The namespaces whose Releases may install cluster-scoped objects here, or `*`. That can make
    /// them admins of the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000))]
    pub cluster_scoped_namespaces: Vec<String>,
    /// Where checks send their queries about this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// The URL before /api/v1/query, as the controller can reach it.
    #[schemars(length(max = 2048), pattern(r"^https?://[^@?#\s]+$"))]
    pub address: String,
    /// A Secret in baton-system with a bearer token under the key `token`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub token_secret: Option<String>,
    /// A Secret in baton-system with any of the keys `token`, `username` and `password`, `ca.crt`,
    /// `tls.crt` and `tls.key`, and `header.NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub secret: Option<String>,
}

fn vars(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 256,
        "additionalProperties": {"type": "string", "maxLength": 16_384},
    })
}

impl ClusterSpec {
    /// Why it is draining, if it is.
    pub fn draining(&self) -> Option<&str> {
        self.draining.as_deref().filter(|why| !why.trim().is_empty())
    }

    pub fn takes(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|names| lists(names, namespace))
    }

    pub fn takes_cluster_scoped(&self, namespace: &str) -> bool {
        lists(&self.cluster_scoped_namespaces, namespace)
    }
}

fn lists(names: &[String], namespace: &str) -> bool {
    names.iter().any(|name| name == "*" || name == namespace)
}

/// Whether Baton can work with the member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Whether the member answers, Baton's view of it is current, and the Cluster is no duplicate.
    pub reachable: bool,
    /// Connected, or what is wrong: Unreachable, Timeout, Unauthorized, Forbidden, BadKubeconfig or Duplicate.
    pub reason: String,
    /// More about the reason.
    pub message: Option<String>,
    /// The member's Kubernetes version, when it was last reached.
    pub version: Option<String>,
    /// The UID of the member's kube-system namespace, when it was last reached.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    /// The clusterID that it had before its kubeconfig was pointed at another member.
    #[serde(rename = "previousClusterID")]
    pub previous_cluster_id: Option<String>,
    /// Since when the Cluster has named this member. Of two Clusters with one member, the later is the duplicate.
    pub joined_at: Option<MicroTime>,
    /// What Baton has installed in the member, when it was last reached. Absent if that is nothing.
    pub applications: Option<InstalledApplications>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstalledApplications {
    /// How many applications there are.
    pub count: u32,
    /// The first 20, as <namespace>/<name>.
    pub names: Vec<String>,
}

impl ClusterStatus {
    pub const DUPLICATE: &str = "Duplicate";

    pub fn is_duplicate(&self) -> bool {
        self.reason == Self::DUPLICATE
    }
}
