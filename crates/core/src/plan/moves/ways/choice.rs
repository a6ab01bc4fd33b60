//! Which pods of a workload that changes in place are to be the contender's.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::model::Pod;
use crate::plan::health::PodHealth;
use crate::plan::moves::workload::Role;

/// One of a workload's replicas: a pod, or the place of one that is missing.
#[derive(Clone, Copy, Debug)]
pub struct Replica<'a> {
    pub name: &'a str,
    /// 0 unless it is a StatefulSet's.
    pub ordinal: u32,
    pub pod: Option<(&'a Pod, PodHealth<'a>)>,
    /// Whose revision or config it has. None if it is missing.
    pub has: Option<Role>,
}

impl Replica<'_> {
    pub fn is_broken(&self) -> bool {
        self.pod.is_none_or(|(pod, health)| !pod.is_ready() || matches!(health, PodHealth::Failing(_)))
    }

    pub fn is_healthy(&self) -> bool {
        self.pod.is_some_and(|(_, health)| health == PodHealth::Healthy)
    }
}

pub fn ordinal_of(pod: &Pod) -> u32 {
    let ordinal = pod.name.rsplit('-').next().filter(|_| pod.kind == baton_api::WorkloadKind::StatefulSet);
    ordinal.and_then(|it| it.parse().ok()).unwrap_or_default()
}

/// Sorts replicas so that the contender's come first, however many it is to have: named ones, those that it has
/// already, broken ones, overtaken ones, and then from the highest ordinal.
///
/// Broken ones go from the lowest ordinal, since a StatefulSet starts no pod above one that is not Ready.
pub fn sort(replicas: &mut [Replica], named: &BTreeSet<String>) {
    replicas.sort_by_key(|it| {
        let broken = it.is_broken().then_some((it.ordinal, it.pod.is_some()));
        let is_contenders = it.has == Some(Role::Contender);
        // Of its own, it gives back the broken ones first.
        let is_later = broken.is_some() == is_contenders;
        (
            !named.contains(it.name),
            !is_contenders,
            is_later,
            broken,
            it.has != Some(Role::Leftover),
            Reverse(it.ordinal),
            it.name,
        )
    });
}
