use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chart::values;
use crate::{ConfigKind, Selector};

/// A change that applies only in some clusters. Baton replaces `${cluster.name}`, `${cluster.region}`,
/// `${cluster.labels.KEY}` and `${cluster.vars.KEY}` in its strings. Write `$${` for the characters `${`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// A label selector for the Clusters that get this entry. It also sees the labels baton.dev/cluster and
    /// baton.dev/region. Default: every cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Selector>,
    /// More values for the chart. They go on top of the others, as one more `helm -f` would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "values")]
    pub values: Option<Value>,
    /// Changes to the manifests, or to what the chart rendered. Baton applies them in order. Each has either
    /// merge or json.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub patches: Vec<Patch>,
    /// ConfigMaps and Secrets whose content these clusters take from another object on the hub.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub config: Vec<ConfigOverride>,
}

/// A change to the objects that match a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.merge) != has(self.json)").message("give either merge or json"))]
pub struct Patch {
    /// The objects to patch. If it matches none, the Release is Invalid.
    pub target: PatchTarget,
    /// A JSON merge patch, in which null removes a field. A list whose items all have a name is merged by
    /// that name, and any other list is replaced. Give either merge or json.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "values")]
    pub merge: Option<Value>,
    /// The operations of a JSON patch, as in RFC 6902. They may grow an object to at most 3 MiB. Give either
    /// merge or json.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "operations")]
    pub json: Option<Vec<Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatchTarget {
    /// The kind of the objects to patch, such as Deployment.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// The name of the object to patch. Default: every object of the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub name: Option<String>,
}

/// Gives the pods another object of the hub, under the name that they know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigOverride {
    /// The kind of the object whose content is replaced.
    pub kind: ConfigKind,
    /// The name by which the manifests refer to the object. The pods keep using this name.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// The name of the hub object to take the content from. Baton looks for it in the namespace that the
    /// matching entry of config names, or else in the Release's own.
    #[schemars(length(min = 1, max = 512))]
    pub from: String,
}

pub(super) const OVERRIDDEN_VALUES_HAVE_CHART: &str =
    "has(self.chart) || !has(self.overrides) || self.overrides.all(o, !has(o.values))";

fn operations(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 100,
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}
