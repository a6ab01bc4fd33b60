use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Labels, Selector, history_events};

/// The endpoint that Baton calls, and the events that it sends there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, JsonSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "Webhook", category = "baton")]
#[kube(
    status = "WebhookStatus",
    doc = "An HTTP endpoint that is told of Releases' events, or is asked as a check."
)]
#[kube(
    printcolumn(name = "Format", type_ = "string", json_path = ".spec.format"),
    printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"),
    printcolumn(name = "Backlog", type_ = "integer", json_path = ".status.backlog"),
    printcolumn(name = "Dropped", type_ = "integer", json_path = ".status.dropped"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct WebhookSpec {
    /// The name of a Secret in baton-system. Its key `url` has the address to call. Its optional key
    /// `signingKey` has the key with which Baton signs each call.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub secret: String,
    /// The format of a notification. CloudEvents sends one structured CloudEvent. Slack sends a message for
    /// an incoming webhook. Only CloudEvents can be used as a check.
    #[serde(default)]
    pub format: WebhookFormat,
    /// A label selector for the hub namespaces whose events the Webhook gets, and whose Releases may use it
    /// as a check. Default: every namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    /// The events of the audit trail that the Webhook gets. Default: none, which suits a Webhook that is only
    /// a check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "events")]
    pub events: Vec<String>,
}

fn events(_: &mut SchemaGenerator) -> Schema {
    let names = Vec::from_iter(history_events());
    json_schema!({"type": "array", "maxItems": 64, "items": {"type": "string", "enum": names}})
}

impl WebhookSpec {
    /// Whether it is for a namespace with these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.namespace_selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum WebhookFormat {
    #[default]
    CloudEvents,
    Slack,
}

/// How the delivery of notifications is going. Baton writes it at most every 2 seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookStatus {
    /// The metadata.generation that this status describes.
    pub observed_generation: Option<i64>,
    /// True if the Secret can be used, no delivery is failing, and the backlog has room.
    pub ready: bool,
    /// How many events are waiting to be delivered.
    pub backlog: u32,
    /// How many events Baton has dropped because the backlog was full.
    pub dropped: u32,
    /// Why the Webhook is not ready, if it is not.
    pub message: String,
}
