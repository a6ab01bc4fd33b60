use std::collections::{BTreeMap, BTreeSet};

use baton_api::Header;
use serde::{Deserialize, Serialize};

/// Where routes send the traffic of each Service. One that is not listed stays their backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    #[serde(rename = "legs")]
    pub shares: BTreeMap<String, Vec<RouteShare>>,
}

/// One release's part of a Service's traffic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteShare {
    pub release: String,
    pub weight: u32,
    /// Its own port for each that a route may name. It gets nothing of any other.
    pub ports: BTreeMap<u64, u64>,
    /// It has no ready pod, and gets nothing until it has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_down: bool,
    /// It gets the requests that have this, too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<Header>,
}

impl Routing {
    pub fn releases(&self) -> BTreeSet<String> {
        self.shares
            .values()
            .flatten()
            .filter(|share| !share.is_down)
            .map(|share| share.release.clone())
            .collect()
    }
}
