//! One release's copy of one Deployment: what is there, and what the step wants of it.

use std::collections::BTreeSet;

use crate::model::{Bounds, Pod, Settings, Workload};
use crate::plan::health::{PodHealth, WorkloadHealth};
use crate::plan::replicas::percent_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Incumbent,
    Contender,
    /// Overtaken, or older than the incumbent.
    Leftover,
}

pub struct WorkloadState<'a> {
    pub release: &'a str,
    pub name: &'a str,
    pub role: Role,
    pub services: &'a BTreeSet<String>,
    pub live: Option<&'a Workload>,
    pub full_size: u32,
    pub wanted: u32,
    pub bounds: Option<Bounds>,
    /// Its autoscaler is in charge, and whatever that asks for is wanted.
    pub autoscaled: bool,
    pub pods: Vec<(&'a Pod, PodHealth<'a>)>,
    pub health: WorkloadHealth,
}

impl WorkloadState<'_> {
    pub fn replicas(&self) -> u32 {
        self.live.map_or(0, |live| live.replicas)
    }

    pub fn runs(&self) -> bool {
        self.replicas() > 0 || !self.pods.is_empty()
    }

    /// Whether its ReplicaSet has yet to remove some pods. Nothing may count on those.
    pub fn is_shrinking(&self) -> bool {
        let one_template = self.pods.windows(2).all(|pair| pair[0].0.template == pair[1].0.template);
        one_template && self.pods.len() as u32 > self.replicas()
    }

    /// Whether it has the healthy pods that the step wants.
    pub fn is_satisfied(&self, settings: Settings) -> bool {
        self.wanted == 0
            || (self.replicas() >= self.wanted
                && self.health.healthy >= percent_of(self.wanted, settings.min_ready_percent)
                && !self.is_shrinking())
    }
}
