//! One release's part of one workload: what is there, and what the step wants of it.

use std::collections::BTreeSet;

use baton_api::{Way, WorkloadKind, keys};

use crate::bundle::WorkloadSpec;
use crate::model::{Bounds, Pod, Selects, Settings, Workload, WorkloadRef, deployment_name};
use crate::plan::health::{PodHealth, WorkloadHealth};
use crate::plan::replicas::percent_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Incumbent,
    Contender,
    /// Overtaken, or older than the incumbent.
    Leftover,
}

/// Side by side, a part is a Deployment. In place, it is the pods that have the release's revision or config.
/// A kept workload is one part for both sides.
pub struct WorkloadState<'a> {
    pub kind: WorkloadKind,
    pub name: &'a str,
    pub way: Way,
    /// The release that answers for its health.
    pub release: &'a str,
    pub role: Role,
    /// The other side, if both keep it.
    pub shared_with: Option<&'a str>,
    /// The release whose manifest it is written from.
    pub author: &'a str,
    /// As in [`WorkloadRef`].
    pub owner: &'a str,
    pub config_owner: &'a str,
    /// None if the hub no longer has the author's bundle.
    pub spec: Option<&'a WorkloadSpec>,
    pub services: &'a BTreeSet<String>,
    pub live: Option<&'a Workload>,
    pub full_size: u32,
    pub wanted: u32,
    /// The pods that it asks for now.
    pub replicas: u32,
    /// Set if it has an autoscaler that a rollout takes over from.
    pub bounds: Option<Bounds>,
    /// Its autoscaler is in charge, and whatever that asks for is wanted.
    pub autoscaled: bool,
    pub pods: Vec<(&'a Pod, PodHealth<'a>)>,
    pub health: WorkloadHealth,
}

pub fn release_label(release: &str) -> String {
    format!("{}{release}", keys::RELEASE_PREFIX)
}

impl<'a> WorkloadState<'a> {
    pub fn version(&self) -> WorkloadRef {
        let [name, release, owner, config_owner] =
            [self.name, self.author, self.owner, self.config_owner].map(String::from);
        WorkloadRef { kind: self.kind, name, release, owner, config_owner }
    }

    /// What the ledger and the worker remember it by.
    pub fn key(&self) -> String {
        let name = deployment_name(if self.way == Way::Kept { self.owner } else { self.release }, self.name);
        if self.kind.is_deployment() { name } else { format!("{} {name}", self.kind) }
    }

    /// The same for all parts of a workload.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    pub fn releases(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        [self.release].into_iter().chain(self.shared_with)
    }

    pub fn is_of(&self, release: &str) -> bool {
        self.releases().any(|it| it == release)
    }

    pub fn is_part_of_same_workload(&self, other: &Self) -> bool {
        (self.kind, self.name) == (other.kind, other.name)
    }

    /// Whether traffic is moved to and from its pods. Any other pods have traffic whenever they are Ready.
    pub fn is_side_by_side(&self) -> bool {
        self.way == Way::SideBySide
    }

    /// Whether both sides have its revision, so that no pod is replaced.
    pub fn keeps_pods(&self) -> bool {
        matches!(self.way, Way::Kept | Way::Reload)
    }

    /// Whether a selector for one release selects it.
    pub fn is_chosen_by(&self, selects: &Selects) -> bool {
        match selects {
            Selects::Release(label) => label == self.owner,
            Selects::Revisions(label) => {
                self.live.is_some_and(|it| it.memberships.contains(&release_label(label)))
            }
            Selects::Split | Selects::All => false,
        }
    }

    /// Whether the pod has its revision.
    pub fn made(&self, pod: &Pod) -> bool {
        pod.kind == self.kind && pod.workload == self.name && pod.release == self.owner
    }

    pub fn has_config_of(&self, pod: &Pod) -> bool {
        pod.config.as_ref().is_some_and(|it| it.release == self.config_owner)
    }

    pub fn runs(&self) -> bool {
        self.replicas > 0 || !self.pods.is_empty()
    }

    /// Whether it has pods, or is to get some.
    pub fn is_in_use(&self) -> bool {
        self.runs() || self.wanted > 0
    }

    /// Whether a StatefulSet or DaemonSet could make a pod of its revision at any moment.
    pub fn has_template(&self) -> bool {
        !self.kind.is_deployment()
            && self.way == Way::InPlace
            && self.live.is_some_and(|it| it.release == self.owner)
    }

    /// Whether its controller has yet to remove some pods. Nothing may count on those.
    pub fn is_shrinking(&self) -> bool {
        let one_template = self.pods.windows(2).all(|pair| pair[0].0.template == pair[1].0.template);
        one_template && self.pods.len() as u32 > self.replicas
    }

    /// Whether it has the healthy pods that the step wants.
    pub fn is_satisfied(&self, settings: Settings) -> bool {
        self.wanted == 0
            || (self.replicas >= self.wanted
                && self.health.healthy >= percent_of(self.wanted, settings.min_ready_percent)
                && !self.is_shrinking())
    }

    /// Whether it lacks them, and waiting will not help.
    pub fn is_sick(&self, settings: Settings) -> bool {
        self.health.cause.is_some() && !self.is_satisfied(settings)
    }
}
