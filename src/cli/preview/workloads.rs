//! Each workload of a planned Release: its way, its size, and its pods at a step.

use std::collections::BTreeSet;

use baton_api::{Step, Way, WorkloadKind};
use baton_core::bundle::{Bundle, WorkloadSpec, deployment_name};
use baton_core::plan::replicas::{in_place, percent_of};

use super::{Planned, Preview};
use crate::view::ways::{WorkloadWay, namesake};

/// Stands in for a size that only a cluster knows.
const ASSUMED_SIZE: u32 = 10;

pub struct Foreseen<'a> {
    pub spec: &'a WorkloadSpec,
    pub way: WorkloadWay,
    /// Its name in the members.
    pub object: String,
    pub size: u32,
    pub pace: Pace,
}

/// How its pods follow the steps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    SideBySide,
    /// A Deployment that the incumbent lacks.
    Alone,
    /// With the number of its pods that `baton.dev/canary-pods` names.
    InPlace {
        named: u32,
    },
    OneStep,
    /// It is kept, or it is a new StatefulSet or DaemonSet.
    Whole,
}

impl<'a> Preview<'a> {
    fn old_specs(&self) -> Vec<WorkloadSpec> {
        self.incumbent.map_or_else(|| other_revisions(self.bundle), |it| it.bundle.specs().to_vec())
    }

    pub fn ways(&self) -> Vec<WorkloadWay> {
        WorkloadWay::foresee(self.bundle.specs(), &self.old_specs(), self.is_incremental())
    }

    /// Without those that only the incumbent has.
    pub fn workloads(&self) -> Vec<Foreseen<'a>> {
        let (bundle, is_incremental, old) = (self.bundle, self.is_incremental(), self.old_specs());
        let foreseen = self.ways().into_iter().filter_map(|way| {
            let spec = bundle.spec(way.kind, &way.name)?;
            let object = match (spec.kind, way.way) {
                (WorkloadKind::Deployment, Way::Kept | Way::Reload) => self.running(spec)?,
                (WorkloadKind::Deployment, _) => deployment_name(self.name, &spec.name),
                _ => spec.name.clone(),
            };
            let pace = match (way.way, namesake(spec, &old)) {
                (Way::SideBySide, None) if is_incremental => Pace::Alone,
                (Way::SideBySide, _) => Pace::SideBySide,
                (Way::Kept, _) | (_, None) => Pace::Whole,
                (Way::InPlace, Some(old)) if spec.changes_in_one_step(old) => Pace::OneStep,
                _ => Pace::InPlace { named: self.named_pods(spec) },
            };
            Some(Foreseen { spec, way, object, size: self.size_of(spec), pace })
        });
        foreseen.collect()
    }

    fn running(&self, spec: &WorkloadSpec) -> Option<String> {
        let deployment = |it: &Planned| it.deployments.get(&spec.name).cloned();
        if spec.kind.is_deployment() { self.incumbent.and_then(deployment) } else { Some(spec.name.clone()) }
    }

    fn named_pods(&self, spec: &WorkloadSpec) -> u32 {
        self.running(spec).map_or(0, |object| pods_among(self.canary_pods, spec.kind, &object))
    }

    fn size_of(&self, spec: &WorkloadSpec) -> u32 {
        let bounds =
            self.bundle.workload(&spec.name).filter(|_| spec.kind.is_deployment()).and_then(|it| it.bounds);
        let fitted = bounds.zip(self.size).map(|(bounds, size)| bounds.fit(size));
        fitted.or(spec.replicas).or(self.size).unwrap_or(ASSUMED_SIZE)
    }
}

/// An incumbent of which nothing is known has the same workloads, each at another revision.
fn other_revisions(bundle: &Bundle) -> Vec<WorkloadSpec> {
    let mut specs = bundle.specs().to_vec();
    specs.iter_mut().for_each(|it| it.revision.clear());
    specs
}

/// A Deployment's pod is `<object>-<template>-<suffix>`, and any other is `<object>-<suffix>`.
fn pods_among(names: &BTreeSet<String>, kind: WorkloadKind, object: &str) -> u32 {
    let endings = names.iter().filter_map(|name| name.strip_prefix(object)?.strip_prefix('-'));
    endings.filter(|it| it.matches('-').count() == usize::from(kind.is_deployment())).count() as u32
}

impl Pace {
    /// The incumbent's pods and the contender's.
    pub fn pods(self, size: u32, Step { capacity, traffic, .. }: &Step) -> (u32, u32) {
        let changed = match self {
            Self::SideBySide => {
                return (percent_of(size, capacity.incumbent), percent_of(size, capacity.contender));
            }
            Self::Alone => return (0, percent_of(size, capacity.contender)),
            Self::InPlace { named } => {
                in_place(size, capacity.contender, traffic.contender, traffic.incumbent).max(named).min(size)
            }
            Self::OneStep if traffic.incumbent > 0 => 0,
            Self::OneStep | Self::Whole => size,
        };
        (size - changed, changed)
    }

    pub fn is_in_place(self) -> bool {
        matches!(self, Self::InPlace { .. } | Self::OneStep)
    }
}
