use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Phase;

/// The events that are not a phase.
const EVENTS: [&str; 23] = [
    "Advanced",
    "AllowedUninstall",
    "Annotated",
    "ApprovalRequested",
    "Approved",
    "AskedToAbort",
    "BatchStarted",
    "Created",
    "Deleted",
    "Forced",
    "NamedPods",
    "OverrodeBlock",
    "Retried",
    "RolledBack",
    "Scaled",
    "Shipped",
    "SkippedClusters",
    "SkippedGates",
    "StepAchieved",
    "StepPassedOver",
    "Suspended",
    "WentBack",
    "Withdrew",
];

/// Every name that an entry's `event` can have.
pub fn history_events() -> impl Iterator<Item = String> {
    Phase::ALL.iter().map(Phase::to_string).chain(EVENTS.map(String::from))
}

/// One thing that happened to a Release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Rises by one with each entry of this Release.
    pub number: u32,
    /// When Baton saw it.
    pub time: MicroTime,
    /// A phase, StepAchieved or Deleted; or a command, such as Advanced or Forced.
    pub event: String,
    /// The message, the step, or the reason that a person gave.
    pub detail: String,
    /// Whether a person or a tool asked for it. Otherwise Baton did it.
    pub commanded: bool,
    /// Who asked for it, where that can be proved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// This release's health at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<String>,
    /// Its incumbent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incumbent_health: Option<String>,
}
