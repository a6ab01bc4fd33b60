use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// How Baton reaches the member cluster, and what may be placed on it.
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
    /// The cluster's region. Placement matches it, and selectors see it as the label baton.dev/region.
    #[schemars(length(max = 63))]
    pub region: Option<String>,
    /// What the cluster offers, such as gpu. A Release can ask for these in placement.capabilities.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub capabilities: Vec<String>,
    /// The name of a Secret in baton-system that has the member's kubeconfig, under the key `kubeconfig` or
    /// `value`. Leave it out if the member is the hub itself.
    #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub kubeconfig_secret: Option<String>,
    /// If true, the cluster takes no new applications. Those that already run here stay, and still get their
    /// releases.
    #[serde(default)]
    pub unschedulable: bool,
    /// Set this to a reason to empty the cluster. Each application leaves the cluster with its next Release,
    /// or at once if it has placement.follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub draining: Option<String>,
    /// Variables for overrides, where `${cluster.vars.KEY}` stands for the value of KEY. There may be 256 of
    /// them, each of at most 16,384 characters. Anyone who may read the Cluster or deploy to it can see them,
    /// so put no password here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "vars")]
    pub vars: BTreeMap<String, String>,
    /// Set this to a reason to stop every rollout from waiting for this cluster. Baton still writes to the
    /// cluster, which catches up when it can.
    #[schemars(length(max = 1024))]
    pub skipped: Option<String>,
    /// The namespaces whose Releases may deploy to this cluster. `*` stands for every namespace. Default:
    /// every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 10_000))]
    pub namespaces: Option<Vec<String>>,
    /// The namespaces whose Releases may install cluster-scoped objects in this cluster. `*` stands for every
    /// namespace. Their deployers may be able to make themselves admins of the cluster. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10_000))]
    pub cluster_scoped_namespaces: Vec<String>,
    /// The Prometheus to which checks send their queries about this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// The URL of the Prometheus as the controller can reach it, without /api/v1/query.
    #[schemars(length(max = 2048), pattern(r"^https?://[^@?#\s]+$"))]
    pub address: String,
    /// The name of a Secret in baton-system that has a bearer token under the key `token`. Baton reads no
    /// other key of it. If the field secret also gives a token, Baton uses that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub token_secret: Option<String>,
    /// The name of a Secret in baton-system with credentials for the Prometheus. Each key is optional:
    /// `token` for a bearer token, `username` and `password` for basic authentication, `ca.crt` for the
    /// authorities to trust, `tls.crt` and `tls.key` for a client certificate, and `header.NAME` for the
    /// value of a header.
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

/// Whether Baton can work with the member cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The metadata.generation that this status describes.
    pub observed_generation: Option<i64>,
    /// True if the member answers, Baton's view of it is current, and this Cluster is not a duplicate of
    /// another.
    pub reachable: bool,
    /// The state of the connection. It is Connected, or else what is wrong: Unreachable, Timeout,
    /// Unauthorized, Forbidden, BadKubeconfig or Duplicate.
    pub reason: String,
    /// More detail about the state of the connection.
    pub message: Option<String>,
    /// The member's Kubernetes version, as of the last time that Baton reached it.
    pub version: Option<String>,
    /// The UID of the member's kube-system namespace, as of the last time that Baton reached it. Baton uses
    /// it to notice two Clusters that name the same member.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    /// The clusterID that this Cluster had before its kubeconfig was pointed at another member.
    #[serde(rename = "previousClusterID")]
    pub previous_cluster_id: Option<String>,
    /// The time since which this Cluster has named this member. If two Clusters name one member, the one with
    /// the later time is the duplicate.
    pub joined_at: Option<MicroTime>,
    /// The applications that Baton has installed in the member, as of the last time that it reached it. It is
    /// absent if there are none.
    pub applications: Option<InstalledApplications>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstalledApplications {
    /// How many applications are installed in the member.
    pub count: u32,
    /// The first 20 applications, each as `NAMESPACE/NAME`.
    pub names: Vec<String>,
}

impl ClusterStatus {
    pub const DUPLICATE: &str = "Duplicate";

    pub fn is_duplicate(&self) -> bool {
        self.reason == Self::DUPLICATE
    }
}
