//! What a shared object gives to the release that runs behind it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ObjectId, digest};

/// A Service's ports, or the whole spec of a route or a shared workload. A version that includes
/// all of this can go in at any time; any other would cut off the release that serves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provides(BTreeMap<String, String>);

const SELECTOR: &str = "selector";
const ROUTED: &str = "baton";

impl Provides {
    /// `routed` says that Baton chooses the Service's selector.
    pub fn of(id: &ObjectId, manifest: &Value, routed: bool) -> Self {
        let spec = &manifest["spec"];
        match (id.group.as_str(), id.kind.as_str()) {
            ("", "Service") => Self::of_service(spec, routed),
            // Any change to a route can send requests elsewhere: a parent, a host, a match or a new rule.
            (group, kind)
                if matches!(group, "apps" | "batch")
                    || kind.ends_with("Route")
                    || matches!(kind, "Ingress" | "VirtualService") =>
            {
                Self([("spec".into(), digest(spec.to_string()))].into())
            }
            _ => Self::default(),
        }
    }

    pub fn of_service(spec: &Value, routed: bool) -> Self {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let ports = spec["ports"].as_array().into_iter().flatten().map(|port| {
            let target =
                Some(&port["targetPort"]).filter(|t| !t.is_null() && **t != 0).unwrap_or(&port["port"]);
            (format!("{}/{}", port["port"], port["protocol"].as_str().unwrap_or("TCP")), text(target))
        });
        let own_selector = spec["selector"].as_object().filter(|selector| !selector.is_empty());
        let selector = if routed {
            ROUTED.into()
        } else {
            own_selector.map_or_else(String::new, |_| text(&spec["selector"]))
        };
        Self(ports.chain([(SELECTOR.into(), selector)]).collect())
    }

    /// For an object that may be at either of two versions. No version includes it.
    pub fn unknown() -> Self {
        Self([("unknown".into(), String::new())].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this is a Service whose selector Baton chooses.
    pub fn is_routed(&self) -> bool {
        self.0.get(SELECTOR).is_some_and(|selector| selector == ROUTED)
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(key, value)| self.0.get(key) == Some(value))
    }

    /// Whether the two send the same thing to different places.
    pub fn contradicts(&self, other: &Self) -> bool {
        other.0.iter().any(|(key, value)| self.0.get(key).is_some_and(|own| own != value))
    }
}
