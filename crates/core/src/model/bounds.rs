use std::fmt;

use serde::{Deserialize, Serialize};

/// The replicas that an autoscaler allows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub least: u32,
    pub most: u32,
}

impl Bounds {
    /// A rollout needs a pod to judge, even where the autoscaler would run none.
    pub fn fit(self, replicas: u32) -> u32 {
        replicas.min(self.most).max(self.least).max(1)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (least, most) = text.split_once('-')?;
        Some(Self { least: least.parse().ok()?, most: most.parse().ok()? })
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.least, self.most)
    }
}
