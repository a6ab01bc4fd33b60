use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Duration;

/// Why rollouts are frozen, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "baton.dev", version = "v1alpha1", kind = "RolloutBlock", namespaced, category = "baton")]
#[kube(doc = "A freeze on the rollouts of its namespace, or of every namespace if it is in baton-system.")]
#[kube(
    printcolumn(name = "Start", type_ = "string", json_path = ".spec.start"),
    printcolumn(name = "End", type_ = "string", json_path = ".spec.end"),
    printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule.cron"),
    printcolumn(name = "Message", type_ = "string", json_path = ".spec.message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("!has(self.start) || !has(self.end) || self.start < self.end").message("must be after start").field_path(".end"))]
pub struct RolloutBlockSpec {
    /// The reason for the freeze. Each Release that the block holds shows it in its status.
    #[schemars(length(min = 1, max = 1024))]
    pub message: String,
    /// When the block begins, as an RFC 3339 time such as 2030-12-24T00:00:00Z. Default: now.
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    /// When the block ends, as an RFC 3339 time. It must be after start. Default: when the block is deleted.
    #[serde(default, deserialize_with = "time", skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,
    /// Makes the freeze recur. Between start and end, the block holds rollouts only at these times. Default:
    /// all the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
}

/// A freeze that comes back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("self.duration.matches('[1-9]')").message("must be longer than zero").field_path(".duration"),
    validation = Rule::new(r"self.cron.matches('^ *(@[a-z]+|([^ ]+ +){4}[^ ]+) *$')")
        .message("must have five fields: minute, hour, day of the month, month and day of the week").field_path(".cron"),
)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// When each freeze begins, in the five fields of cron. For example, `0 16 * * FRI` is every Friday at
    /// 16:00.
    #[schemars(length(max = 256))]
    pub cron: String,
    /// How long each freeze lasts, such as 64h. It must be longer than zero. It is elapsed time, so a change
    /// of the clocks moves the time of day at which the freeze ends.
    pub duration: Duration,
    /// The IANA time zone in which cron is read, such as Europe/Berlin. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

/// The API server accepts times that jiff does not, such as the last day of 9999. A block must hold all the
/// same, so any other such time counts as left out.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let read = |text: String| text.parse().ok().or(text.starts_with("9999-").then_some(Timestamp::MAX));
    Ok(Option::deserialize(deserializer)?.and_then(read).map(Time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_that_the_api_server_accepts_is_read() {
        for (end, expected) in [
            ("1970-01-01T01:00:00+01:00", Some(Timestamp::UNIX_EPOCH)),
            ("9999-12-31T23:59:59Z", Some(Timestamp::MAX)),
            ("2030-01-01T00:00:00+99:00", None),
        ] {
            let spec = serde_json::json!({"message": "No", "end": end});
            assert_eq!(RolloutBlockSpec::deserialize(spec).unwrap().end, expected.map(Time), "{end}");
        }
    }
}
