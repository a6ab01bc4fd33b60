//! The controllers of StatefulSets and DaemonSets.

use std::sync::Arc;

use baton_api::WorkloadKind;
use baton_core::model::{ObjectId, Pod};
use jiff::Timestamp;

use super::{Cluster, Template};

#[derive(Clone)]
pub struct Set {
    pub spec: SetSpec,
    /// What its controller has last seen, and acts on.
    seen: Option<SetSpec>,
    pub is_unobserved: bool,
}

#[derive(Clone)]
pub struct SetSpec {
    pub template: Arc<Template>,
    /// A DaemonSet ignores it.
    pub replicas: u32,
}

impl Set {
    pub fn new(spec: SetSpec) -> Self {
        Self { spec, seen: None, is_unobserved: true }
    }

    pub fn write(&mut self, spec: SetSpec) {
        self.is_unobserved |=
            spec.replicas != self.spec.replicas || !spec.template.is_same_as(&self.spec.template);
        self.spec = spec;
        if !self.is_unobserved {
            self.seen = Some(self.spec.clone());
        }
    }
}

pub fn is_in_set(pod: &Pod, id: &ObjectId) -> bool {
    !pod.kind.is_deployment() && pod.workload == id.name
}

impl Cluster {
    /// How many pods it is to have.
    pub fn size_of(&self, spec: &SetSpec) -> u32 {
        if spec.template.version.kind == WorkloadKind::DaemonSet { self.nodes } else { spec.replicas }
    }

    pub fn has_unobserved_set(&self) -> bool {
        self.sets.values().any(|set| set.is_unobserved)
    }

    pub fn observe_set(&mut self) {
        if let Some(set) = self.sets.values_mut().find(|set| set.is_unobserved) {
            (set.seen, set.is_unobserved) = (Some(set.spec.clone()), false);
        }
        self.show_sets();
    }

    /// Brings the status of each set in `live.workloads` up to date.
    pub(super) fn show_sets(&mut self) {
        for (id, set) in &self.sets {
            let status = (self.size_of(&set.spec), set.is_unobserved);
            let own =
                self.live.workloads.iter_mut().filter(|it| !it.kind.is_deployment() && it.name == id.name);
            for workload in own.filter(|it| (it.replicas, it.is_unobserved) != status).map(Arc::make_mut) {
                (workload.replicas, workload.is_unobserved) = status;
            }
        }
    }

    fn in_slot<'a>(&self, pods: &'a [Arc<Pod>], id: &ObjectId, slot: u32) -> Option<&'a Arc<Pod>> {
        pods.iter().find(|pod| is_in_set(pod, id) && self.slots[&pod.uid] == slot)
    }

    fn is_ready_below(&self, id: &ObjectId, end: u32) -> bool {
        (0..end).all(|slot| self.in_slot(&self.live.pods, id, slot).is_some_and(|pod| pod.is_ready()))
    }

    fn seen_sets(&self) -> impl Iterator<Item = (&ObjectId, &SetSpec)> {
        self.sets.iter().filter_map(|(id, set)| Some((id, set.seen.as_ref()?)))
    }

    /// The ordinal or node that gets a pod next. Its last pod has to have stopped.
    pub fn vacant_slot(&self) -> Option<(&Arc<Template>, u32)> {
        self.seen_sets().find_map(|(id, seen)| {
            let is_vacant = |slot: &u32| {
                [&self.live.pods, &self.live.stopping_pods]
                    .iter()
                    .all(|it| self.in_slot(it, id, *slot).is_none())
            };
            let slot = (0..self.size_of(seen)).find(is_vacant)?;
            (!seen.template.spec().is_ordered || self.is_ready_below(id, slot))
                .then_some((&seen.template, slot))
        })
    }

    pub fn fill_slot(&mut self, now: Timestamp) {
        let Some((template, slot)) = self.vacant_slot().map(|(it, slot)| (it.clone(), slot)) else { return };
        let mut pod = self.new_pod(&template, now);
        let number = if pod.kind == WorkloadKind::StatefulSet { slot } else { self.created[&pod.workload] };
        pod.name = format!("{}-{number}", pod.workload);
        self.slots.insert(pod.uid.clone(), slot);
        self.live.pods.push(Arc::new(pod));
    }

    /// The pod that a set's controller would remove next, from the top. Only a shared set has `RollingUpdate`.
    pub(super) fn surplus_of_sets(&self) -> Option<&Arc<Pod>> {
        self.seen_sets().find_map(|(id, seen)| {
            let size = self.size_of(seen);
            let is_steady = || {
                self.is_ready_below(id, size) && !self.live.stopping_pods.iter().any(|pod| is_in_set(pod, id))
            };
            let is_outdated = |pod: &Pod| {
                // The labels that a takeover adds do not change a pod's controller-revision-hash.
                self.sets[id].spec.template.is_shared
                    && seen.template.is_shared
                    && !self.origin(pod).is_same_as(&seen.template)
            };
            let pods = self.live.pods.iter().filter(|pod| is_in_set(pod, id));
            let last = pods
                .filter(|pod| self.slots[&pod.uid] >= size || is_outdated(pod))
                .max_by_key(|pod| self.slots[&pod.uid])?;
            let goes_at_once = self.slots[&last.uid] >= size && !seen.template.spec().is_ordered;
            (goes_at_once || is_steady()).then_some(last)
        })
    }
}
