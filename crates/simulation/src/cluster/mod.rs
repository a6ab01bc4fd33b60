//! A model of one application's objects in a member, and of the Kubernetes controllers that act on them.

mod changes;
mod moves;
mod sets;
mod template;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use baton_core::bundle::{Bundle, Shared};
use baton_core::model::{
    Cause, Deletion, Endpoints, NOT_READY, ObjectId, Observed, Pod, PodConfig, PodState, Routing, Selects,
    Workload, WorkloadRef, release_service_name,
};
use baton_core::plan::moves::{Artifacts, Failure, Move};
use jiff::{SignedDuration, Timestamp};
use sets::{Set, SetSpec, is_in_set};
pub use template::Template;
use template::spec_of;

use crate::script::{GatewayAnswer, PodFault};

/// The Deployment and the Service that the promises are about.
pub const WEB: &str = "web";
pub const SERVICE: &str = "shop";
pub const PEERS: &str = "peers";
/// How many nodes a member starts with.
pub const NODES: u32 = 3;
pub const OUTSIDE: &str = "it is not behind its Service";
const PENDING: &str = "Pending";

#[derive(Clone, Default)]
pub struct Cluster {
    /// Its pods include those that Baton does not watch.
    pub live: Observed,
    /// The shared objects, each with the release that it was written for.
    pub objects: BTreeMap<ObjectId, (String, Arc<Shared>)>,
    /// Of each release that a workload was written from.
    pub bundles: BTreeMap<String, Arc<Bundle>>,
    /// Of the Deployments.
    pub templates: BTreeMap<ObjectId, Arc<Template>>,
    /// The StatefulSets and DaemonSets, shared or not.
    pub sets: BTreeMap<ObjectId, Set>,
    pub nodes: u32,
    /// How many pods each workload has ever had, by its name in the manifests.
    pub created: BTreeMap<String, u32>,
    /// When a program reads config that makes it fail or recover, and the uid of its pod.
    pub reloads: VecDeque<(Timestamp, String)>,
    /// By the uid of the pod.
    origins: BTreeMap<String, Arc<Template>>,
    /// The ordinal or the node of each pod of a set, by its uid.
    slots: BTreeMap<String, u32>,
    /// What the Services select, whether or not `live.endpoints` show that yet.
    pub selected: Vec<Arc<Endpoints>>,

    /// By release and hook.
    pub jobs: BTreeMap<(String, String), Job>,
    pub route: Route,
    /// What runs without Baton, and its pods.
    pub unmanaged: Option<(Arc<Bundle>, Vec<Arc<Pod>>)>,
    /// The objects that the application `other` has, and whether it offers each.
    pub foreign: BTreeMap<ObjectId, bool>,
    /// By what `break` has named.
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

/// A move, with what its worker knows.
pub struct Request<'a> {
    pub write: &'a Move,
    pub artifacts: &'a Artifacts,
    pub view: &'a Observed,
    /// What admission makes of it.
    pub alteration: Option<Alteration>,
    pub is_incremental: bool,
    pub now: Timestamp,
}

impl Request<'_> {
    fn is_repair(&self) -> bool {
        matches!(self.write, Move::RepairWorkload(_))
    }
}

#[derive(Clone, Copy)]
pub enum Alteration {
    Replicas(u32),
    Selector,
}

impl Alteration {
    pub fn failure(self) -> Failure {
        Failure::Altered(match self {
            Self::Replicas(to) => format!("admission changed the replicas to {to}"),
            Self::Selector => "admission changed the selector".into(),
        })
    }
}

fn put<T>(items: &mut Vec<Arc<T>>, item: T, is_it: impl Fn(&T) -> bool) {
    match items.iter_mut().find(|it| is_it(it)) {
        Some(found) => *found = Arc::new(item),
        None => items.push(Arc::new(item)),
    }
}

fn is_of(pod: &Pod, workload: &Workload) -> bool {
    pod.workload == workload.name && (pod.release == workload.release || !pod.kind.is_deployment())
}

fn object_of(workload: &Workload) -> ObjectId {
    WorkloadRef::own(workload.kind, &workload.name, &workload.release).object()
}

/// Whether it has Baton's labels.
pub fn is_watched(pod: &Pod) -> bool {
    !pod.release.is_empty()
}

fn label(pod: &mut Pod, origin: &Template) {
    let (release, config) = origin.labels();
    (pod.release, pod.selected_as) = (release.cloned().unwrap_or_default(), origin.selected_as());
    let had = pod.config.take().unwrap_or_default();
    let files = origin.config.clone().unwrap_or_default();
    pod.config = config.map(|release| PodConfig { release: release.clone(), files, ..had });
}

/// Whether a script's `v1`, `v1-web` or `v1-config` means this pod.
fn is_called(pod: &Pod, name: &str) -> bool {
    let rest = |release: &str| name.strip_prefix(release)?.strip_prefix('-');
    name == pod.release
        || rest(&pod.release) == Some(&pod.workload)
        || pod.config.as_ref().is_some_and(|it| rest(&it.release) == Some("config"))
}

/// The Service that has to select a pod before it becomes ready.
fn awaited_service(origin: &Template) -> Option<&'static str> {
    let has_gate = origin.manifest()["spec"]["template"]["spec"]["readinessGates"].is_array();
    has_gate.then_some(SERVICE).or(origin.services().any(|it| it == PEERS).then_some(PEERS))
}

fn state_after_start(pod: &Pod, fault: Option<PodFault>, origin: &Template, now: Timestamp) -> PodState {
    let state = PodState { created: pod.state.created, ..PodState::default() };
    match fault {
        None if let Some(service) = awaited_service(origin) => PodState {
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

pub fn is_pending(pod: &Pod) -> bool {
    pod.state.waiting_for.as_ref().is_some_and(|cause| cause.reason == PENDING)
}

impl Cluster {
    pub fn origin(&self, pod: &Pod) -> &Template {
        &self.origins[&pod.uid]
    }

    pub fn template(&self, workload: &Workload) -> &Arc<Template> {
        let id = object_of(workload);
        self.templates.get(&id).unwrap_or_else(|| &self.sets[&id].spec.template)
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.live.pods.iter().find(|pod| pod.name == name)
    }

    /// The pods of a workload, of every revision.
    pub fn pods_named(&self, workload: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.live.pods.iter().filter(move |pod| pod.workload == workload)
    }

    fn fault_of(&self, pod: &Pod) -> Option<PodFault> {
        self.broken.iter().find(|(name, _)| is_called(pod, name)).map(|(_, fault)| *fault)
    }

    /// Starts the containers of the first `count` such pods, with this fault or else with their own.
    fn restart_pods(
        &mut self,
        is_it: impl Fn(&Self, &Pod) -> bool,
        count: usize,
        fault: Option<PodFault>,
        now: Timestamp,
    ) {
        let chosen = (0..self.live.pods.len()).filter(|index| is_it(self, &self.live.pods[*index]));
        for index in Vec::from_iter(chosen.take(count)) {
            let pod = &self.live.pods[index];
            let state = state_after_start(pod, fault.or(self.fault_of(pod)), self.origin(pod), now);
            Arc::make_mut(&mut self.live.pods[index]).state = state;
        }
    }

    fn label(&mut self, name: &str, change: impl FnMut(&mut Pod)) {
        self.live.pods.iter_mut().filter(|pod| pod.name == name).map(Arc::make_mut).for_each(change);
    }

    /// Brings `selected` up to date, after any change of a pod or a Service.
    pub fn reselect(&mut self) {
        let endpoints = |name: &str, selects: &dyn Fn(&Pod) -> bool| {
            let pods = self.live.pods.iter().filter(|pod| pod.is_ready() && selects(pod));
            Arc::new(Endpoints { service: name.into(), pods: pods.map(|pod| pod.name.clone()).collect() })
        };
        let is_member = |pod: &Pod, service: &str, selects: &Selects| {
            selects.covers(pod) && self.origin(pod).services().any(|it| it == service)
        };
        let shared = self.live.services.iter().map(|it| {
            endpoints(&it.name, &|pod| match &it.selects {
                Some(selects) => is_member(pod, &it.name, selects),
                None => !pod.kind.is_deployment() && self.origin(pod).spec().services.contains(&it.name),
            })
        });
        let of_releases = self.live.release_services.iter().map(|it| {
            endpoints(&it.name, &|pod| pod.in_release_service && is_member(pod, &it.service, &it.selects))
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
        let is_routed = |release| self.live.is_endpoint(&release_service_name(SERVICE, release), pod);
        self.live.services.iter().any(|it| it.name != PEERS && self.live.is_endpoint(&it.name, pod))
            || self.routed_releases().any(is_routed)
    }

    pub fn gateway_lags(&self) -> bool {
        self.route.answer == GatewayAnswer::Accept && self.route.accepted != self.route.written
    }

    fn pods_of(&self, workload: &Workload) -> impl Iterator<Item = &Arc<Pod>> {
        self.live.pods.iter().filter(|pod| is_of(pod, workload))
    }

    /// A Deployment with too few pods, unless it has been refused them already.
    pub fn short(&self) -> Option<usize> {
        let is_short =
            |it: &Arc<Workload>| it.kind.is_deployment() && self.pods_of(it).count() < it.replicas as usize;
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
            let pod = self.new_pod(&self.template(&workload).clone(), now);
            self.live.pods.push(Arc::new(pod));
        }
    }

    fn new_pod(&mut self, template: &Arc<Template>, now: Timestamp) -> Pod {
        let WorkloadRef { kind, name, owner, .. } = &template.version;
        self.pods_made += u32::from(kind.is_deployment());
        *self.created.entry(name.clone()).or_default() += 1;
        let mut pod = Pod {
            // Scrambled, as real names are, so that their order says nothing of their age.
            name: format!("{owner}-{name}-{}", self.pods_made * 37 % 1009),
            uid: self.origins.len().to_string(),
            kind: *kind,
            workload: name.clone(),
            on: kind.is_deployment(),
            in_release_service: kind.is_deployment(),
            state: PodState {
                created: now,
                waiting_for: Some(Cause::new(PENDING, "")),
                ..PodState::default()
            },
            ..Pod::default()
        };
        label(&mut pod, template);
        self.origins.insert(pod.uid.clone(), template.clone());
        pod
    }

    /// The pod that Kubernetes would remove next. A ReplicaSet takes unready ones first, then the cheapest, then the youngest.
    pub fn surplus(&self) -> Option<&Arc<Pod>> {
        let has_owner = |pod: &Pod| {
            self.live.workloads.iter().any(|it| is_of(pod, it))
                || self.sets.keys().any(|id| is_in_set(pod, id))
        };
        let of_deployments = || {
            let mut deployments = self.live.workloads.iter().filter(|it| it.kind.is_deployment());
            let over = deployments.find(|it| self.pods_of(it).count() > it.replicas as usize)?;
            let cost = |pod: &Pod| {
                (pod.in_release_service, pod.in_release_service && pod.on, !pod.has_low_deletion_cost)
            };
            // Among equals it goes by nodes and UIDs, so here it takes the pod that Baton would keep longest.
            self.pods_of(over).min_by_key(|pod| (pod.is_ready(), cost(pod), &pod.name))
        };
        self.live
            .pods
            .iter()
            .find(|pod| !has_owner(pod))
            .or_else(of_deployments)
            .or_else(|| self.surplus_of_sets())
    }

    pub fn next_pod_start(&self) -> Option<Timestamp> {
        self.live.pods.iter().find(|pod| is_pending(pod)).map(|pod| pod.state.created + self.start)
    }

    pub fn start_pod(&mut self, now: Timestamp) {
        self.restart_pods(|_, pod| is_pending(pod), 1, None, now);
    }

    /// A pod that has been waiting for a Service, which now selects it or is no longer one of its own.
    pub fn admitted_pod(&self) -> Option<usize> {
        self.live.pods.iter().position(|pod| {
            let is_selected = |name| self.live.service(name)?.selects.as_ref().map(|it| it.covers(pod));
            pod.state.waiting_for.as_ref().is_some_and(|it| it.detail == OUTSIDE)
                && awaited_service(self.origin(pod)).is_none_or(|name| is_selected(name) == Some(true))
        })
    }

    pub fn admit_pod(&mut self, now: Timestamp) {
        if let Some(pod) = self.admitted_pod().map(|index| Arc::make_mut(&mut self.live.pods[index])) {
            pod.state =
                PodState { created: pod.state.created, ready_since: Some(now), ..PodState::default() };
        }
    }

    pub fn delete_pod(&mut self, pod: &Pod, now: Timestamp) {
        self.live.pods.retain(|it| it.uid != pod.uid);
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
