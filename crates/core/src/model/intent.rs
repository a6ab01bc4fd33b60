//! What the hub wants of one application in one cluster: the three targets, as one value.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Header;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The label of what ran before Baton. No Release can have a capital in its name.
pub const ADOPTED: &str = "Adopted";

/// By the name of the cluster.
pub type Intents = BTreeMap<String, Intent>;

/// Its JSON is the input of [`digest_of_intents`]. Leave a new field out of that while it has its
/// default, or an upgrade raises the epoch of every Release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Intent {
    #[serde(skip)]
    pub epoch: i64,
    /// The highest sequence number that the hub knows to have been given.
    pub latest: i64,
    pub stage: Stage,
    pub incumbent: Option<Side>,
    pub contender: Option<Side>,
    /// Whether the step gives the contender all the traffic, even where there is no incumbent to share it with.
    #[serde(skip)]
    pub contender_has_all_traffic: bool,
    /// Whether some step has given the contender traffic here. If not, it has none to keep.
    pub contender_had_traffic: bool,
    pub forced: bool,
    pub suspended: bool,
    pub settings: Settings,
    pub traffic: TrafficOptions,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incremental: bool,
    /// The pods that go first where a workload changes in place.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub canary_pods: BTreeSet<String>,
}

/// How requests may reach a release, besides through its Services.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TrafficOptions {
    pub gateway: bool,
    pub header: Option<Header>,
    pub preview: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stage {
    Rolling,
    /// The incumbent is kept only for a fast rollback.
    Complete,
    Aborting,
    /// The application is removed from the cluster.
    Leaving,
}

/// What is asked of one release. A release that is neither side is wound down and removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Side {
    pub release: ReleaseRef,
    /// If false, what is there is kept, and nothing is added.
    pub install: bool,
    pub percent: u32,
    pub weight: u32,
    /// Its full size, in percent of the replicas in its manifests.
    pub scale: u32,
}

/// A release as members know it. Stored in records and ledgers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReleaseRef {
    /// The value of its `baton.dev/release` label.
    pub label: String,
    pub sequence: i64,
    /// The name of its bundle on the hub.
    pub bundle: String,
}

/// What a Release with overrides has for one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VariantRef {
    /// The name of its bundle on the hub.
    pub bundle: String,
    /// A digest of the overrides that apply there, with their variables filled in.
    pub digest: String,
}

/// By the name of the cluster.
pub type VariantRefs = BTreeMap<String, VariantRef>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Settings {
    pub drain: SignedDuration,
    #[serde(skip_serializing_if = "SignedDuration::is_zero")]
    pub overlap: SignedDuration,
    pub deadline: SignedDuration,
    pub min_ready_percent: u32,
}

impl ReleaseRef {
    /// What ran in one cluster before Baton. Its bundle is a snapshot of that.
    pub fn adopted(bundle: String) -> Self {
        Self { label: ADOPTED.into(), sequence: 0, bundle }
    }

    /// With the bundle that it has for one cluster.
    pub fn with_variant(&self, variant: Option<&VariantRef>) -> Self {
        Self { bundle: variant.map_or(&self.bundle, |it| &it.bundle).clone(), ..self.clone() }
    }

    pub fn is_adopted(&self) -> bool {
        self.label == ADOPTED
    }
}

impl Intent {
    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        self.incumbent.iter().chain(&self.contender)
    }
}

/// The first 64 bits, big-endian, of the SHA-256 of the intents as compact JSON.
pub fn digest_of_intents(intents: &Intents) -> u64 {
    let json = serde_json::to_vec(intents).expect("intents have only string keys");
    Sha256::digest(json).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_that_of_a_fixed_text_without_the_epoch() {
        let release = ReleaseRef { label: "v2".into(), sequence: 2, bundle: "b".into() };
        let header = Some(Header { name: "x".into(), value: "y".into() });
        let (drain, deadline) = (SignedDuration::from_secs(5), SignedDuration::from_mins(10));
        let intent = Intent {
            epoch: 7,
            latest: 2,
            stage: Stage::Rolling,
            incumbent: None,
            contender: Some(Side { release, install: true, percent: 10, weight: 5, scale: 100 }),
            contender_has_all_traffic: false,
            contender_had_traffic: true,
            forced: false,
            suspended: false,
            incremental: false,
            canary_pods: [].into(),
            settings: Settings { drain, overlap: SignedDuration::ZERO, deadline, min_ready_percent: 100 },
            traffic: TrafficOptions { gateway: true, header, preview: false },
        };
        let intents = Intents::from([("eu".into(), intent)]);
        let text = concat!(
            r#"{"eu":{"latest":2,"stage":"Rolling","incumbent":null,"contender":{"release":"#,
            r#"{"label":"v2","sequence":2,"bundle":"b"},"install":true,"percent":10,"weight":5,"scale":100},"#,
            r#""contender_had_traffic":true,"forced":false,"suspended":false,"#,
            r#""settings":{"drain":"PT5S","deadline":"PT10M","min_ready_percent":100},"#,
            r#""traffic":{"gateway":true,"header":{"name":"x","value":"y"},"preview":false}}}"#,
        );
        assert_eq!(serde_json::to_string(&intents).unwrap(), text);
        // As `sha256sum` gives it for that text.
        assert_eq!(digest_of_intents(&intents), 0x91ad_d61b_ba31_c56f);
    }
}
