//! A model of a member: its objects, and the Kubernetes controllers that act on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_core::model::{Cause, Endpoints, ObjectId, Observed, Pod, PodState, Selects, Workload};
use jiff::Timestamp;

use crate::history::{Breakage, SERVICE};

#[derive(Default)]
pub struct Cluster {
    pub live: Observed,
    /// The digests of the shared objects.
    pub objects: BTreeMap<ObjectId, String>,
    /// The pinned copy that each release's pods read.
    pub config: BTreeMap<String, ObjectId>,
    pub broken: BTreeSet<String>,
    pods_made: u32,
}

fn is_of(pod: &Pod, workload: &Workload) -> bool {
    pod.release == workload.release && pod.workload == workload.name
}

fn failing(created: Timestamp) -> PodState {
    PodState { created, failure: Some(Cause::new("CrashLoopBackOff", "exit code 1")), ..PodState::default() }
}

impl Cluster {
    /// The ready pods that the Service selects, whether or not its endpoints show that yet.
    pub fn selected(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let selects: Option<&Selects> =
            self.live.service(SERVICE).and_then(|service| service.selects.as_ref());
        self.live.pods.iter().filter(move |pod| {
            pod.workload == super::history::WEB
                && pod.is_ready()
                && selects.is_some_and(|selects| selects.covers(pod))
        })
    }

    pub fn has_pod_using(&self, copy: &ObjectId) -> bool {
        self.live.pods.iter().any(|pod| self.config[&pod.release] == *copy)
    }

    pub fn endpoints_lag(&self) -> bool {
        let listed = self.live.endpoints.first().map(|slice| &slice.pods);
        listed.map_or(0, BTreeSet::len) != self.selected().count()
            || self.selected().any(|pod| !self.live.is_endpoint(SERVICE, pod))
    }

    pub fn update_endpoints(&mut self) {
        let pods = self.selected().map(|pod| pod.name.clone()).collect();
        self.live.endpoints = vec![Arc::new(Endpoints { service: SERVICE.into(), pods })];
    }

    /// A Deployment with too few pods.
    pub fn short(&self) -> Option<&Arc<Workload>> {
        self.live.workloads.iter().find(|it| self.pods_of(it).count() < it.replicas as usize)
    }

    fn pods_of(&self, workload: &Workload) -> impl Iterator<Item = &Arc<Pod>> {
        self.live.pods.iter().filter(|pod| is_of(pod, workload))
    }

    pub fn add_pods(&mut self, now: Timestamp) {
        let workload = self.short().unwrap().clone();
        for _ in self.pods_of(&workload).count()..workload.replicas as usize {
            self.pods_made += 1;
            self.live.pods.push(Arc::new(Pod {
                // Scrambled, as real names are, so that their order says nothing of their age.
                name: format!("{}-{}-{}", workload.release, workload.name, self.pods_made * 37 % 1009),
                release: workload.release.clone(),
                workload: workload.name.clone(),
                template: String::new(),
                on: true,
                in_release_service: true,
                state: PodState {
                    created: now,
                    waiting_for: Some(Cause::new("Pending", "")),
                    ..PodState::default()
                },
            }));
        }
    }

    /// The pod that a ReplicaSet would remove next: unready first, then cheapest, then youngest.
    pub fn surplus(&self) -> Option<&Arc<Pod>> {
        let orphan = self.live.pods.iter().find(|pod| !self.live.workloads.iter().any(|it| is_of(pod, it)));
        orphan.or_else(|| {
            let over =
                self.live.workloads.iter().find(|it| self.pods_of(it).count() > it.replicas as usize)?;
            self.pods_of(over)
                .min_by_key(|pod| (pod.is_ready(), pod.on, std::cmp::Reverse(pod.state.created)))
        })
    }

    pub fn starting(&self) -> Option<usize> {
        self.live.pods.iter().position(|pod| pod.state.waiting_for.is_some())
    }

    pub fn start_pod(&mut self, now: Timestamp) {
        let index = self.starting().unwrap();
        let pod = Arc::make_mut(&mut self.live.pods[index]);
        let created = pod.state.created;
        pod.state = match self.broken.contains(&pod.release) {
            true => failing(created),
            false => PodState { created, ready_since: Some(now), ..PodState::default() },
        };
    }

    pub fn break_pods(&mut self, release: &str, how: Breakage) {
        self.broken.insert(release.into());
        for pod in self.live.pods.iter_mut().filter(|pod| how == Breakage::EveryPod && pod.release == release)
        {
            Arc::make_mut(pod).state = failing(pod.state.created);
        }
    }

    pub fn mend(&mut self, now: Timestamp) {
        self.broken.clear();
        for pod in self.live.pods.iter_mut().filter(|pod| pod.state.failure.is_some()) {
            Arc::make_mut(pod).state =
                PodState { created: pod.state.created, ready_since: Some(now), ..PodState::default() };
        }
    }
}
