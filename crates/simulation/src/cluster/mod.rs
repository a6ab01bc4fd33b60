//! A model of one application's objects in a member, and of the Kubernetes controllers that act on them.

mod changes;
mod moves;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_core::bundle::{Bundle, Shared};
use baton_core::model::{
    Cause, Deletion, Endpoints, NOT_READY, ObjectId, Observed, Pod, PodState, Routing, Workload,
    release_service_name,
};
use baton_core::plan::moves::Bundles;
use jiff::{SignedDuration, Timestamp};
pub use moves::{Alteration, Request};

use crate::script::{GatewayAnswer, PodFault};

/// The Deployment and the Service that the promises are about.
pub const WEB: &str = "web";
pub const SERVICE: &str = "shop";
pub const PEERS: &str = "peers";
const OUTSIDE: &str = "it is not behind its Service";
const PENDING: &str = "Pending";

#[derive(Clone, Default)]
pub struct Cluster {
    pub live: Observed,
    /// The shared objects, each with the release that it was written for.
    pub objects: BTreeMap<ObjectId, (String, Arc<Shared>)>,
    /// What each release's pods are made from.
    pub bundles: BTreeMap<String, Arc<Bundle>>,
    /// What the Services select, whether or not `live.endpoints` show that yet.
    pub selected: Vec<Arc<Endpoints>>,

    /// By release and hook.
    pub jobs: BTreeMap<(String, String), Job>,
    pub route: Route,
    /// What runs without Baton, and its pods.
    pub unmanaged: Option<(Arc<Bundle>, Vec<Arc<Pod>>)>,
    pub broken: BTreeMap<String, PodFault>,
    pub refused: BTreeSet<String>,
    /// The replicas that a policy raises by one.
    pub raised_replicas: Option<u32>,
    pub alters_selectors: bool,
    /// The definitions that have been `Established`.
    pub established: BTreeSet<ObjectId>,
    pub has_secret: bool,
    /// How long a pod or a Job takes.
    pub start: SignedDuration,
    /// How long a pod takes to stop.
    pub stop: SignedDuration,
    pods_made: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Running(Timestamp),
    Succeeded,
    Failed,
}

#[derive(Clone, Default)]
pub struct Route {
    /// None while there is no route.
    pub written: Option<Routing>,
    /// What the gateway last accepted, and sends requests by.
    pub accepted: Option<Routing>,
    pub answer: GatewayAnswer,
}

fn is_of(pod: &Pod, workload: &Workload) -> bool {
    pod.release == workload.release && pod.workload == workload.name
}

/// The Service that has to select a pod before it becomes ready.
fn awaited_service(pod: &Pod, bundles: &Bundles) -> Option<&'static str> {
    let workload = bundles.get(&pod.release)?.workload(&pod.workload)?;
    let has_gate = workload.manifest["spec"]["template"]["spec"]["readinessGates"].is_array();
    has_gate.then_some(SERVICE).or(workload.services.contains(PEERS).then_some(PEERS))
}

fn state_after_start(pod: &Pod, fault: Option<PodFault>, bundles: &Bundles, now: Timestamp) -> PodState {
    let state = PodState { created: pod.state.created, ..PodState::default() };
    match fault {
        None if let Some(service) = awaited_service(pod, bundles) => PodState {
            gated_since: (service == SERVICE).then_some(now),
            waiting_for: Some(Cause::new(NOT_READY, OUTSIDE)),
            ..state
        },
        None => PodState { ready_since: Some(now), ..state },
        Some(PodFault::Crash) => {
            PodState { failure: Some(Cause::new("CrashLoopBackOff", "exit code 1")), ..state }
        }
        Some(PodFault::NoImage) => PodState { failure: Some(Cause::new("ImagePullBackOff", "")), ..state },
        Some(PodFault::NeverReady) => PodState {
            waiting_for: Some(Cause::new(NOT_READY, "")),
            lost_readiness: pod.is_ready().then_some(now),
            ..state
        },
    }
}

fn is_pending(pod: &Pod) -> bool {
    pod.state.waiting_for.as_ref().is_some_and(|cause| cause.reason == PENDING)
}

impl Cluster {
    /// Brings `selected` up to date, after any change of a pod or a Service.
    pub fn reselect(&mut self) {
        let endpoints = |name: &str, original: &str, selects: &dyn Fn(&Pod) -> bool| {
            let is_behind = |pod: &Pod| {
                self.bundles[&pod.release]
                    .workload(&pod.workload)
                    .is_some_and(|it| it.services.contains(original))
            };
            let pods = self.live.pods.iter().filter(|pod| pod.is_ready() && selects(pod) && is_behind(pod));
            Arc::new(Endpoints { service: name.into(), pods: pods.map(|pod| pod.name.clone()).collect() })
        };
        let shared = self.live.services.iter().map(|it| {
            endpoints(&it.name, &it.name, &|pod| {
                it.selects.as_ref().is_some_and(|selects| selects.covers(pod))
            })
        });
        let of_releases = self.live.release_services.iter().map(|it| {
            endpoints(&it.name, &it.service, &|pod| pod.release == it.release && pod.in_release_service)
        });
        self.selected = shared.chain(of_releases).collect();
    }

    /// The ready pods that a Service selects.
    pub fn selected_by(&self, service: &str) -> impl Iterator<Item = &Arc<Pod>> {
        let names = self.selected.iter().find(|it| it.service == service).map(|it| &it.pods);
        self.live.pods.iter().filter(move |pod| names.is_some_and(|names| names.contains(&pod.name)))
    }

    pub fn has_policy(&self) -> bool {
        !self.refused.is_empty() || self.raised_replicas.is_some() || self.alters_selectors
    }

    pub fn endpoints_lag(&self) -> bool {
        self.selected != self.live.endpoints
    }

    /// The releases that the gateway sends requests to by their own Services.
    pub fn routed_releases(&self) -> impl Iterator<Item = &str> {
        let shares = self.route.accepted.iter().flat_map(|routing| routing.shares.values().flatten());
        shares.filter(|share| share.weight > 0 && !share.is_down).map(|share| share.release.as_str())
    }

    pub fn gets_requests(&self, pod: &Pod) -> bool {
        let is_routed = self.routed_releases().any(|release| release == pod.release);
        self.live.is_endpoint(SERVICE, pod)
            || (is_routed && self.live.is_endpoint(&release_service_name(SERVICE, &pod.release), pod))
    }

    pub fn gateway_lags(&self) -> bool {
        self.route.answer == GatewayAnswer::Accept && self.route.accepted != self.route.written
    }

    fn pods_of(&self, workload: &Workload) -> impl Iterator<Item = &Arc<Pod>> {
        self.live.pods.iter().filter(|pod| is_of(pod, workload))
    }

    /// A Deployment with too few pods, unless it has been refused them already.
    pub fn short(&self) -> Option<usize> {
        let is_short = |it: &Arc<Workload>| self.pods_of(it).count() < it.replicas as usize;
        self.live.workloads.iter().position(|it| it.creation_failure.is_none() && is_short(it))
    }

    pub fn add_pods(&mut self, now: Timestamp) {
        let Some(index) = self.short() else { return };
        let workload = self.live.workloads[index].clone();
        if self.refused.contains("pods") {
            let cause = Cause::new("FailedCreate", "exceeded quota");
            Arc::make_mut(&mut self.live.workloads[index]).creation_failure = Some(cause);
            return;
        }
        for _ in self.pods_of(&workload).count()..workload.replicas as usize {
            let pod = self.new_pod(&workload.release, &workload.name, now);
            self.live.pods.push(Arc::new(pod));
        }
    }

    fn new_pod(&mut self, release: &str, workload: &str, now: Timestamp) -> Pod {
        self.pods_made += 1;
        Pod {
            // Scrambled, as real names are, so that their order says nothing of their age.
            name: format!("{release}-{workload}-{}", self.pods_made * 37 % 1009),
            release: release.into(),
            workload: workload.into(),
            template: String::new(),
            on: true,
            in_release_service: true,
            state: PodState {
                created: now,
                waiting_for: Some(Cause::new(PENDING, "")),
                ..PodState::default()
            },
            ..Pod::default()
        }
    }

    /// The pod that a ReplicaSet would remove next: unready first, then cheapest, then youngest.
    pub fn surplus(&self) -> Option<&Arc<Pod>> {
        let orphan = self.live.pods.iter().find(|pod| !self.live.workloads.iter().any(|it| is_of(pod, it)));
        orphan.or_else(|| {
            let over =
                self.live.workloads.iter().find(|it| self.pods_of(it).count() > it.replicas as usize)?;
            let cost = |pod: &Pod| (pod.in_release_service, pod.in_release_service && pod.on);
            self.pods_of(over).min_by_key(|pod| (pod.is_ready(), cost(pod), Reverse(pod.state.created)))
        })
    }

    pub fn next_pod_start(&self) -> Option<Timestamp> {
        self.live.pods.iter().find(|pod| is_pending(pod)).map(|pod| pod.state.created + self.start)
    }

    pub fn start_pod(&mut self, now: Timestamp) {
        if let Some(pod) = self.live.pods.iter_mut().find(|pod| is_pending(pod)) {
            Arc::make_mut(pod).state =
                state_after_start(pod, self.broken.get(&pod.release).copied(), &self.bundles, now);
        }
    }

    /// A pod that has been waiting for a Service, which now selects it.
    pub fn admitted_pod(&self) -> Option<usize> {
        self.live.pods.iter().position(|pod| {
            let selects = || self.live.service(awaited_service(pod, &self.bundles)?)?.selects.as_ref();
            pod.state.waiting_for.as_ref().is_some_and(|it| it.detail == OUTSIDE)
                && selects().is_some_and(|it| it.covers(pod))
        })
    }

    pub fn admit_pod(&mut self, now: Timestamp) {
        if let Some(pod) = self.admitted_pod().map(|index| Arc::make_mut(&mut self.live.pods[index])) {
            pod.state =
                PodState { created: pod.state.created, ready_since: Some(now), ..PodState::default() };
        }
    }

    pub fn delete_pod(&mut self, pod: &Pod, now: Timestamp) {
        self.live.pods.retain(|it| it.name != pod.name);
        let deletion = Some(Deletion { grace: self.stop, end: now + self.stop });
        self.live
            .stopping_pods
            .extend((!self.stop.is_zero()).then(|| Arc::new(Pod { deletion, ..pod.clone() })));
    }

    /// Each with the release that it is for.
    pub fn autoscalers(&self) -> impl Iterator<Item = &(String, Arc<Shared>)> {
        self.objects.values().filter(|(_, object)| object.id.is_autoscaler())
    }

    pub fn is_autoscaled(&self, release: &str) -> bool {
        self.autoscalers().any(|(own, _)| own == release)
    }

    /// The next Job to end, when, and how.
    pub fn next_job_end(&self) -> Option<(&(String, String), Timestamp, Job)> {
        self.jobs.iter().find_map(|(key, job)| match (job, self.broken.get(&key.1)) {
            (Job::Running(since), None) => Some((key, *since + self.start, Job::Succeeded)),
            (Job::Running(since), Some(PodFault::Crash)) => Some((key, *since + self.start, Job::Failed)),
            _ => None,
        })
    }

    pub fn end_job(&mut self) {
        if let Some((key, _, job)) = self.next_job_end() {
            self.jobs.insert(key.clone(), job);
        }
    }
}
