//! The intent, the bundles and the watches, joined into one view of each workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use baton_api::{Way, WorkloadKind};
use jiff::SignedDuration;

use super::workload::{Role, WorkloadState};
use super::{Artifacts, Bundles, LiveSources};
use crate::bundle::{Shared, WorkloadSpec};
use crate::model::{
    Clock, Deletion, Intent, Ledger, ObjectId, Observed, Pod, Routes, Selects, Side, SideAutoscalers,
    fit_label,
};

/// How long a kubelet may take to kill what is left at the end of a grace period.
const KILL_TIME: SignedDuration = SignedDuration::from_secs(5);

/// Who writes replicas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling<'a> {
    /// No release has an autoscaler.
    Fixed,
    /// This release's autoscalers are in charge.
    Automatic(&'a str),
    /// They are being removed, and the ledger has yet to get the sizes that they leave.
    Pausing,
    /// Baton is in charge. `sole` gets its autoscalers back once it is at size.
    Paused { sole: Option<&'a str> },
    /// Each side that has traffic has its own.
    EachSide(&'a SideAutoscalers),
}

pub struct ClusterState<'a> {
    pub intent: &'a Intent,
    pub observed: &'a Observed,
    pub bundles: &'a Bundles,
    pub live_sources: &'a LiveSources,
    pub clock: &'a Clock,
    pub workloads: Vec<WorkloadState<'a>>,
    pub scaling: Scaling<'a>,
    /// The objects that a release has to itself for now.
    pub copies: Vec<(&'a str, Shared)>,
    /// The Services whose traffic is to be shared or handed over, with what they select now.
    /// `DesiredState` fills this in, as it depends on the weights.
    pub contested: BTreeMap<&'a str, &'a Selects>,
    /// The kept workloads that were short of healthy pods before the contender could affect them.
    pub unhealthy: BTreeSet<String>,
}

impl<'a> ClusterState<'a> {
    pub fn new(
        intent: &'a Intent,
        observed: &'a Observed,
        Artifacts { bundles, live_sources }: &'a Artifacts,
        clock: &'a Clock,
    ) -> Self {
        Self {
            intent,
            observed,
            bundles,
            live_sources,
            clock,
            workloads: Vec::new(),
            scaling: Scaling::Fixed,
            copies: Vec::new(),
            contested: BTreeMap::new(),
            unhealthy: BTreeSet::new(),
        }
    }

    pub fn ledger(&self) -> Option<&'a Ledger> {
        self.observed.ledger.as_deref()
    }

    /// The release that last had all the traffic at full size.
    pub fn settled(&self) -> Option<&'a str> {
        self.ledger()?.settled.as_deref()
    }

    pub fn spec(&self, release: &str, kind: WorkloadKind, name: &str) -> Option<&'a WorkloadSpec> {
        self.bundles.get(release)?.spec(kind, name)
    }

    pub fn routes(&self) -> &'a Routes {
        static NONE: LazyLock<Routes> = LazyLock::new(Routes::default);
        self.observed.ledger.as_ref().map_or(&NONE, |ledger| &ledger.routes)
    }

    pub fn side(&self, role: Role) -> Option<&'a Side> {
        match role {
            Role::Incumbent => self.intent.incumbent.as_ref(),
            Role::Contender => self.intent.contender.as_ref(),
            Role::Leftover => None,
        }
    }

    pub fn label(&self, role: Role) -> Option<&'a str> {
        self.side(role).map(|side| side.release.label.as_str())
    }

    pub fn installs(&self, role: Role) -> bool {
        self.side(role).is_some_and(|side| side.install)
    }

    /// The side whose manifests count for what is kept: the contender, once it is to have all the traffic.
    pub fn lead(&self) -> Role {
        let has_weight = |role| self.side(role).is_some_and(|side| side.weight > 0);
        if has_weight(Role::Contender) && !has_weight(Role::Incumbent) {
            Role::Contender
        } else {
            Role::Incumbent
        }
    }

    /// The side whose config a new pod starts with.
    pub fn template_role(&self) -> Role {
        if self.installs(Role::Incumbent) { Role::Incumbent } else { Role::Contender }
    }

    pub fn role_of(&self, release: &str) -> Role {
        let role =
            [Role::Incumbent, Role::Contender].into_iter().find(|role| self.label(*role) == Some(release));
        role.unwrap_or(Role::Leftover)
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &WorkloadState<'a>> + Clone {
        self.workloads.iter().filter(move |workload| workload.role == role)
    }

    /// A side's parts, with the kept workloads that the other side answers for.
    pub fn all_of(&self, role: Role) -> impl Iterator<Item = &WorkloadState<'a>> + Clone {
        let label = self.label(role);
        self.workloads.iter().filter(move |it| it.role == role || label.is_some_and(|label| it.is_of(label)))
    }

    pub fn deployments(&self) -> impl Iterator<Item = &WorkloadState<'a>> + Clone {
        self.workloads.iter().filter(|it| it.kind.is_deployment())
    }

    pub fn side_by_side(&self) -> impl Iterator<Item = &WorkloadState<'a>> + Clone {
        self.workloads.iter().filter(|it| it.is_side_by_side())
    }

    pub fn has(&self, role: Role) -> bool {
        self.all_of(role).next().is_some()
    }

    /// Whether this is a StatefulSet or DaemonSet that is rolled out as a workload, and so is no shared object.
    pub fn takes_steps(&self, id: &ObjectId) -> bool {
        id.group == "apps"
            && self.workloads.iter().any(|it| {
                !it.kind.is_deployment()
                    && fit_label(&id.name) == it.name
                    && WorkloadKind::parse(&id.kind) == Some(it.kind)
            })
    }

    pub fn is_here(&self, release: &str) -> bool {
        self.workloads.iter().any(|it| it.is_of(release))
    }

    /// The releases that have pods, or are to get some. Kept pods count for each side that has capacity.
    fn releases_in_use(&self) -> impl Iterator<Item = &'a str> {
        let has_capacity =
            |release| self.side(self.role_of(release)).is_some_and(|side| side.install && side.percent > 0);
        self.workloads.iter().flat_map(move |it| {
            it.releases().filter(move |release| {
                if it.way == Way::Kept { has_capacity(release) } else { it.is_in_use() || it.has_template() }
            })
        })
    }

    pub fn is_satisfied(&self, role: Role) -> bool {
        self.of(role).all(|workload| workload.is_satisfied(self.intent.settings))
    }

    /// Whether no other release has pods here, or is to get any.
    pub fn is_alone(&self, release: &str) -> bool {
        self.releases_in_use().all(|it| it == release)
    }

    /// A pod whose node is lost stays listed long after its grace period.
    pub fn is_stopping(&self, pod: &Pod) -> bool {
        pod.deletion.is_some_and(|it| !self.clock.passed(it.end, KILL_TIME))
    }

    /// The pods of a release that are stopping, but for those of a workload that the other side goes on with.
    pub fn stopping(&self, release: &str) -> impl Iterator<Item = Deletion> {
        let is_own = move |pod: &Pod| match self.workloads.iter().find(|it| it.made(pod)) {
            Some(workload) => workload.release == release && !workload.keeps_pods(),
            None => pod.release == release,
        };
        self.observed
            .stopping_pods
            .iter()
            .filter(move |pod| is_own(pod) && self.is_stopping(pod))
            .filter_map(|pod| pod.deletion)
    }

    /// Whether a release has pods, stopping ones too, or is to get some.
    pub fn is_active(&self, release: &str) -> bool {
        self.releases_in_use().any(|it| it == release) || self.stopping(release).next().is_some()
    }

    /// A Service that does not select a pod whose readiness gate is shut. A load balancer opens it only for an endpoint.
    pub fn service_awaited_by<'s>(&self, pod: &Pod, services: &'s BTreeSet<String>) -> Option<&'s String> {
        let leaves_out = |name: &&String| {
            self.observed.service(name).and_then(|it| it.selects.as_ref()).is_some_and(|it| !it.covers(pod))
        };
        pod.state.gated_since.and_then(|_| services.iter().find(leaves_out))
    }

    /// A Service as a side has it, and the contender first.
    pub fn service(&self, name: &str) -> Option<&'a Shared> {
        [Role::Contender, Role::Incumbent]
            .into_iter()
            .find_map(|role| self.bundles.get(self.label(role)?)?.service(name))
    }

    /// Whether pods find their peers by this Service, and have another for their traffic.
    pub fn is_only_for_peers(&self, service: &str) -> bool {
        let is_for_peers = |name: &str| self.service(name).is_some_and(Shared::is_for_peers);
        let mut behind = self.workloads.iter().filter(|it| it.services.contains(service));
        is_for_peers(service) && behind.all(|it| it.services.iter().any(|name| !is_for_peers(name)))
    }

    /// Whether requests are sent to it now. With no Service to share, that goes by its weight.
    pub fn has_traffic(&self, workload: &WorkloadState<'a>) -> bool {
        if !workload.is_side_by_side() {
            return true;
        }
        let Some(_) = self.contested_services(workload).next() else {
            return self.side(workload.role).is_some_and(|side| side.weight > 0)
                || !self.has(Role::Incumbent);
        };
        self.routes().routing.releases().contains(workload.release)
            || self.contested_services(workload).any(|(_, selects)| {
                workload.is_chosen_by(selects) || workload.pods.iter().any(|(pod, _)| selects.covers(pod))
            })
    }

    /// Whether a Service that is to reach a release has to select these pods.
    pub fn serves_for(&self, workload: &WorkloadState, release: &str) -> bool {
        workload.release == release
            || (!workload.is_side_by_side() && self.role_of(release) != Role::Leftover)
    }

    /// The releases that this Service has to choose between, as they have pods for it or are to get some.
    pub fn releases_behind(&self, service: &str) -> BTreeSet<&'a str> {
        let behind = self.deployments().filter(|it| it.services.contains(service) && it.is_in_use());
        let mut releases =
            BTreeSet::from_iter(behind.clone().filter(|it| it.is_side_by_side()).map(|it| it.release));
        // What is not side by side serves for either side, and so leaves nothing to choose if it is all there is.
        if behind.clone().any(|it| !it.is_side_by_side()) {
            let sides = self.intent.sides().filter(|side| side.install && side.percent > 0);
            let sides =
                sides.map(|side| side.release.label.as_str()).take(if releases.is_empty() { 1 } else { 2 });
            releases.extend(sides);
        }
        releases
    }

    /// The contested Services that a workload belongs behind.
    pub fn contested_services(
        &self,
        workload: &WorkloadState<'a>,
    ) -> impl Iterator<Item = (&'a str, &'a Selects)> + Clone {
        let services = workload.services;
        let contested_services =
            self.contested.iter().filter(move |(service, _)| services.contains(**service));
        contested_services.map(|(service, selects)| (*service, *selects))
    }

    pub fn is_selected(&self, workload: &WorkloadState<'a>, pod: &Pod) -> bool {
        self.contested_services(workload).any(|(_, selects)| selects.covers(pod))
    }

    /// Whether a contested Service sends the pod traffic, or is about to.
    pub fn serves(&self, workload: &WorkloadState<'a>, pod: &Pod) -> bool {
        self.contested_services(workload).any(|(service, selects)| {
            (selects.covers(pod) && pod.is_ready()) || self.observed.is_endpoint(service, pod)
        })
    }

    /// Whether the EndpointSlices still list a pod that the Service has stopped selecting.
    pub fn has_stale_endpoints(&self, service: &str, selects: &Selects) -> bool {
        self.observed.pods.iter().any(|pod| !selects.covers(pod) && self.observed.is_endpoint(service, pod))
    }
}
