use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chart::values;
use crate::{ConfigKind, Selector};

/// What some clusters get differently. Its strings may hold ${cluster.name}, ${cluster.region},
/// ${cluster.labels.KEY} and ${cluster.vars.KEY}. $${ stands for ${.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// The clusters that it is for. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Selector>,
    /// Values for the chart, as one more `helm -f`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "values")]
    pub values: Option<Value>,
    /// Changes to the manifests, or to what the chart rendered, in order; at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub patches: Vec<Patch>,
    /// ConfigMaps and Secrets that come from another object on the hub; at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub config: Vec<ConfigOverride>,
}

/// A change to the objects that match a target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.merge) != has(self.json)").message("give either merge or json"))]
pub struct Patch {
    /// The objects to change. It must match at least one.
    pub target: PatchTarget,
    /// A JSON merge patch, in which lists whose items all have a name merge by that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "values")]
    pub merge: Option<Value>,
    /// The operations of a JSON patch, as in RFC 6902; at most 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "operations")]
    pub json: Option<Vec<Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PatchTarget {
    /// The objects' kind.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// The object's name. Default: every object of the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub name: Option<String>,
}

/// Gives the pods another object of the hub, under the name that they know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigOverride {
    /// ConfigMap or Secret.
    pub kind: ConfigKind,
    /// The name that the manifests refer to.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// The object to take the content from. It is in the namespace of the entry in config, or else in this one.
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
