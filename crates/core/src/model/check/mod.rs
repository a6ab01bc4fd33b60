//! The checks on a step: what is run, and what comes of it. `plan::rollout::gates` judges the results.

mod evidence;
mod pods;
mod query;

use std::collections::BTreeMap;

use baton_api::{Check, CheckResult};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub use self::evidence::{EXTREME_ROUNDS, Evidence, Requests, Tally};
pub use self::pods::PodPattern;
pub use self::query::{CheckedSide, Names, fill, names_pods, names_the_incumbent};

const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

/// One check that is to be run, again and again, in one cluster or over all.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckRequest {
    pub check: Check,
    /// A run takes the pods that there are when it starts. A change of them calls for no other run.
    pub names: Names,
    /// For a check over all the clusters: the names in each. `names.cluster` is then empty.
    pub clusters: Vec<Names>,
    pub position: Position,
    /// What a comparison had counted when the record was last written.
    pub evidence: Option<Evidence>,
    /// The name of the release's bundle.
    pub bundle: String,
    /// When the gate began. Nothing from before counts.
    pub began: Timestamp,
    /// When its soak ended. Only a result from after that can pass the gate.
    pub soaked_at: Option<Timestamp>,
    pub deadline: SignedDuration,
}

/// Where a rollout is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    /// The Release's name.
    pub release: String,
    pub step: String,
    /// From 1.
    pub batch: Option<usize>,
}

/// By the names of the cluster and the check.
pub type Measurements = BTreeMap<(String, String), Measurement>;

#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub result: CheckResult,
    pub message: String,
    /// When the run began.
    pub at: Timestamp,
    pub evidence: Option<Evidence>,
}

impl Measurement {
    pub fn new(result: CheckResult, message: impl AsRef<str>, at: Timestamp) -> Self {
        let message = super::short_line(message.as_ref(), 300);
        Self { result, message, at, evidence: None }
    }
}

impl CheckRequest {
    pub fn interval(&self) -> SignedDuration {
        self.check.interval.0.max(SHORTEST_INTERVAL)
    }

    /// The user's spec, with one try, a deadline, and the names in its environment.
    pub fn job_spec(&self) -> Value {
        let mut spec = self.check.job.clone().unwrap_or_default();
        let defaults = [
            ("", "backoffLimit", json!(0)),
            ("", "activeDeadlineSeconds", json!(self.deadline.as_secs().max(1))),
            ("/template/spec", "restartPolicy", json!("Never")),
        ];
        for (place, field, default) in defaults {
            spec.pointer_mut(place)
                .and_then(Value::as_object_mut)
                .map(|fields| fields.entry(field).or_insert(default));
        }
        spec.as_object_mut().and_then(|fields| fields.remove("ttlSecondsAfterFinished"));
        let containers = spec.pointer_mut("/template/spec/containers").and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter(|it| it.is_object()) {
            let own = container["env"].as_array().cloned().unwrap_or_default();
            let names = self.names.environment().map(|(name, value)| json!({"name": name, "value": value}));
            let added: Vec<_> = names.filter(|it| !own.iter().any(|own| own["name"] == it["name"])).collect();
            container["env"] = [added, own].concat().into();
        }
        spec
    }
}

/// Kubernetes' names have nothing else, and a label in a record is not sure to be one.
fn plain(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter), "_")
}
