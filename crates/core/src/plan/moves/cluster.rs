//! The intent, the bundles and the watches, joined into one view of each workload.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::workload::{Role, WorkloadState};
use super::{Artifacts, Bundles, LiveSources};
use crate::bundle::deployment_name;
use crate::model::{Clock, Intent, Observed, Pod, Routes, Selects, Side};
use crate::plan::health::{Shortfall, WorkloadHealth, judge_pod, judge_workload, settings_in_service};
use crate::plan::replicas::percent_of;

/// Who writes replicas.
#[derive(Debug, PartialEq)]
pub enum Scaling<'a> {
    /// No release has an autoscaler.
    Fixed,
    /// This release's autoscalers are in charge.
    Automatic(&'a str),
    /// They are being removed, and the ledger has no sizes yet.
    Pausing,
    Paused,
}

pub struct ClusterState<'a> {
    pub intent: &'a Intent,
    pub observed: &'a Observed,
    pub bundles: &'a Bundles,
    pub live_sources: &'a LiveSources,
    pub clock: &'a Clock,
    pub workloads: Vec<WorkloadState<'a>>,
    pub scaling: Scaling<'a>,
    /// The Services whose traffic is to be shared or handed over, with what they select now.
    /// `DesiredState` fills this in, as it depends on the weights.
    pub contested: BTreeMap<&'a str, &'a Selects>,
}

impl<'a> ClusterState<'a> {
    pub fn new(
        intent: &'a Intent,
        observed: &'a Observed,
        Artifacts { bundles, live_sources }: &'a Artifacts,
        shortfalls: &mut BTreeMap<(String, String), Shortfall>,
        clock: &'a Clock,
    ) -> Self {
        let mut cluster = Self {
            intent,
            observed,
            bundles,
            live_sources,
            clock,
            workloads: Vec::new(),
            scaling: Scaling::Fixed,
            contested: BTreeMap::new(),
        };
        let mut shapes = BTreeMap::new();
        for live in &observed.workloads {
            shapes.insert(
                (&live.release, &live.name),
                (&live.services, live.full_size, Some(&**live), live.bounds),
            );
        }
        for side in intent.sides().filter(|side| side.install) {
            let label = &side.release.label;
            for source in bundles.get(label).into_iter().flat_map(|bundle| &bundle.workloads) {
                let live = shapes.get(&(label, &source.name)).and_then(|shape| shape.2);
                shapes
                    .insert((label, &source.name), (&source.services, source.full_size, live, source.bounds));
            }
        }

        let earlier = std::mem::take(shortfalls);
        for ((release, name), (services, size, live, bounds)) in shapes {
            let role = cluster.role_of(release);
            let side = cluster.side(role);
            let full_size = percent_of(size, side.map_or(100, |side| side.scale));
            let wanted = side.map_or(0, |side| percent_of(full_size, side.percent));

            let min_ready = live.map(|live| live.min_ready).unwrap_or_default();
            let pods = observed.pods.iter().filter(|pod| pod.release == *release && pod.workload == *name);
            let pods: Vec<_> =
                pods.map(|pod| (&**pod, judge_pod(&pod.state, min_ready, intent.settings, clock))).collect();
            let key = (release.clone(), name.clone());

            let health = live.map_or_else(WorkloadHealth::default, |live| {
                let serves = observed.ledger.as_ref().is_some_and(|it| it.settled.as_ref() == Some(release));
                let settings =
                    if serves { settings_in_service(&pods, intent.settings) } else { intent.settings };
                let overdue =
                    observed.ledger.as_ref().and_then(|it| it.overdue.get(&deployment_name(release, name)));
                judge_workload(
                    live,
                    &pods,
                    earlier.get(&key).copied().or(overdue.map(|it| (*it).into())),
                    settings,
                    clock,
                )
            });
            shortfalls.extend(health.shortfall.map(|shortfall| (key, shortfall)));
            cluster.workloads.push(WorkloadState {
                release,
                name,
                role,
                services,
                live,
                full_size,
                wanted,
                bounds,
                autoscaled: false,
                pods,
                health,
            });
        }

        cluster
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

    pub fn role_of(&self, release: &str) -> Role {
        let role =
            [Role::Incumbent, Role::Contender].into_iter().find(|role| self.label(*role) == Some(release));
        role.unwrap_or(Role::Leftover)
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &WorkloadState<'a>> + Clone {
        self.workloads.iter().filter(move |workload| workload.role == role)
    }

    pub fn has(&self, role: Role) -> bool {
        self.of(role).next().is_some()
    }

    pub fn is_satisfied(&self, role: Role) -> bool {
        self.of(role).all(|workload| workload.is_satisfied(self.intent.settings))
    }

    /// Whether no other release has pods here, or is to get any.
    pub fn is_alone(&self, release: &str) -> bool {
        self.workloads
            .iter()
            .all(|workload| workload.release == release || !(workload.runs() || workload.wanted > 0))
    }

    /// The releases that have pods for this Service, or are to get some.
    pub fn releases_behind(&self, service: &str) -> BTreeSet<&'a str> {
        let backs = |workload: &&WorkloadState| {
            workload.services.contains(service) && (workload.runs() || workload.wanted > 0)
        };
        self.workloads.iter().filter(backs).map(|workload| workload.release).collect()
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
