//! The state that this cluster can move to right now, given who is healthy and who is forced.

use std::collections::BTreeSet;

use Role::{Contender, Incumbent, Leftover};
use baton_api::Way;
use jiff::SignedDuration;

use super::cluster::{ClusterState, Scaling};
use super::workload::{Role, WorkloadState};
use super::{PlanState, selectors};
use crate::model::{Hold, Selects, Stage};
use crate::plan::replicas::with_shortfall;

/// How long force still waits for an incumbent that is only slow, where not waiting costs traffic.
pub const FORCED_WAIT: SignedDuration = SignedDuration::from_secs(30);

/// A readiness gate that needs no Service may take this long to open.
const GATE_WAIT: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone)]
pub struct DesiredState<'a> {
    pub incumbent_weight: u32,
    pub contender_weight: u32,
    /// The incumbent first takes all the traffic back, so that the contender's new pods get none.
    pub interim: bool,
    /// Whether those that are to get the traffic can take it.
    pub may_move: bool,
    /// Whether pods that serve may be replaced in place by the contender's.
    pub may_replace: bool,
    /// Nobody can take over from the releases that should go, so they stay, and the step counts.
    pub old_pods_stay: bool,
    /// The release that is to have all the traffic at full size.
    pub sole_server: Option<&'a str>,
    pub holds: Vec<Hold>,
}

impl<'a> DesiredState<'a> {
    /// Also settles what each workload is wanted at, and which Services are contested.
    pub fn compute(cluster: &mut ClusterState<'a>, state: &PlanState) -> Self {
        let intent = cluster.intent;
        let weight = |role| cluster.side(role).filter(|_| cluster.has(role)).map_or(0, |side| side.weight);
        let (mut incumbent_weight, mut contender_weight) = (weight(Incumbent), weight(Contender));
        let given_up = intent.forced && incumbent_has_failed(cluster, state);

        let follows_autoscalers = matches!(cluster.scaling, Scaling::EachSide(it) if !it.is_waiting);
        if !follows_autoscalers {
            keep_unshared_services(cluster);
        }
        let interim = !given_up && new_pods_would_serve(cluster, contender_weight);
        if interim {
            (incumbent_weight, contender_weight) = (1, 0);
            for workload in cluster.workloads.iter_mut().filter(|it| it.is_side_by_side()) {
                workload.wanted = if workload.role == Incumbent {
                    workload.full_size
                } else {
                    workload.wanted.min(workload.replicas)
                };
            }
        } else if intent.forced && contender_weight > 0 && !follows_autoscalers {
            make_up_shortfall(cluster);
        }

        let mut desired = Self {
            incumbent_weight,
            contender_weight,
            interim,
            may_move: false,
            may_replace: false,
            old_pods_stay: false,
            sole_server: None,
            holds: Vec::new(),
        };
        desired.find_contested(cluster);
        desired.judge(cluster, state, given_up);
        desired
    }

    pub fn weight(&self, role: Role) -> u32 {
        match role {
            Incumbent => self.incumbent_weight,
            Contender => self.contender_weight,
            Leftover => 0,
        }
    }

    pub fn contender_takes_all(&self) -> bool {
        self.contender_weight > 0 && self.incumbent_weight == 0 && !self.old_pods_stay
    }

    /// The release that is to have all the traffic, if one is.
    pub fn taker<'c>(&self, cluster: &ClusterState<'c>) -> Option<&'c str> {
        if self.contender_takes_all() {
            cluster.label(Contender)
        } else {
            cluster.label(Incumbent).filter(|_| self.incumbent_weight > 0 && self.contender_weight == 0)
        }
    }

    /// What a contested Service is to select.
    pub fn selector(&self, cluster: &ClusterState, service: &str) -> Selects {
        self.taker(cluster).map_or(Selects::Split, |release| selectors::of_release(cluster, service, release))
    }

    fn find_contested(&self, cluster: &mut ClusterState<'a>) {
        for service in &cluster.observed.services {
            let releases_behind = cluster.releases_behind(&service.name);
            let weighted = releases_behind.iter().any(|release| self.weight(cluster.role_of(release)) > 0);
            if let Some(selects) = &service.selects
                && releases_behind.len() > 1
                && !cluster.is_only_for_peers(&service.name)
                && (weighted || !cluster.has(Incumbent))
            {
                cluster.contested.insert(&service.name, selects);
            }
        }
    }

    fn judge(&mut self, cluster: &ClusterState<'a>, state: &PlanState, given_up: bool) {
        let intent = cluster.intent;
        let takers = || cluster.of(Incumbent).filter(|it| takes_traffic_back(cluster, it));
        let incumbent_ready = takers().all(|it| it.is_satisfied(intent.settings));
        let contender_ready = cluster.is_satisfied(Contender);
        let aborting = intent.stage == Stage::Aborting;
        // Waiting would protect no pod, and what is being taken back may be what makes it sick.
        let is_passed_over = |it: &WorkloadState<'a>| {
            aborting && it.way == Way::Kept && it.is_sick(intent.settings) && !takes_traffic_back(cluster, it)
        };
        let is_sick = cluster.of(Incumbent).any(|it| it.is_sick(intent.settings) && !is_passed_over(it));
        let incumbent_alone = cluster.label(Incumbent).is_some_and(|label| cluster.is_alone(label));
        let waived = if aborting {
            let has_a_pod = |workload: &WorkloadState| {
                workload.wanted == 0 || (workload.health.healthy > 0 && !workload.is_shrinking())
            };
            incumbent_alone || (given_up && takers().all(has_a_pod))
        } else {
            intent.forced && !self.interim
        };

        self.old_pods_stay = if cluster.has(Incumbent) {
            waived && !aborting && !incumbent_ready && self.contender_weight == 0 && old_pods_work(cluster)
        } else {
            let whole = cluster.side(Contender).is_some_and(|side| side.percent == 100);
            !(whole && self.contender_weight > 0) && cluster.of(Leftover).any(WorkloadState::runs)
        };
        // Force does not wait for the incumbent, but it cannot count on pods that are being removed.
        let incumbent_steady = !takers().any(|workload| workload.wanted > 0 && workload.is_shrinking());
        self.may_move = (incumbent_ready || (waived && incumbent_steady))
            && match self.contender_weight {
                0 => self.incumbent_weight > 0 && !self.old_pods_stay,
                _ => contender_ready && (waived || !is_sick),
            };

        let is_satisfied =
            |role| cluster.of(role).all(|it| it.is_satisfied(intent.settings) || is_passed_over(it));
        if !is_satisfied(Incumbent) && !waived {
            self.holds.push(Hold::Incumbent { sick: is_sick || is_refused(cluster, state) });
        } else if aborting && !intent.forced && is_refused(cluster, state) {
            self.holds.push(Hold::Incumbent { sick: true });
        }
        if !contender_ready {
            self.holds.push(Hold::Contender);
        }
        self.holds.extend(shut_gate(cluster));
        if let Some(service) = self.unsplittable(cluster) {
            self.may_move = false;
            self.holds.push(Hold::Unsplittable { service: service.into() });
        }
        if let Some(service) = self.gap(cluster) {
            self.may_move = false;
            self.holds.push(Hold::Gap { service: service.into() });
        }
        self.may_replace = !self.holds.contains(&Hold::Incumbent { sick: true });
        if let Some(service) = unsplittable_in_place(cluster) {
            self.may_replace = false;
            self.holds.push(Hold::Unsplittable { service: service.into() });
        }
        if let Some(label) = self.taker(cluster) {
            let role = cluster.role_of(label);
            let whole = cluster.of(role).all(|workload| workload.wanted == workload.full_size);
            self.sole_server = cluster.label(role).filter(|_| whole && is_satisfied(role));
        }
    }

    fn unsplittable(&self, cluster: &ClusterState<'a>) -> Option<&'a str> {
        Self::with_other_ports(cluster).filter(|_| self.contender_weight > 0 && !self.contender_takes_all())
    }

    /// A Service that cannot be split changes over at once, so pods that are not Ready outside it leave a gap.
    fn gap(&self, cluster: &ClusterState<'a>) -> Option<&'a str> {
        let taker = self.taker(cluster)?;
        let pods = || cluster.side_by_side().flat_map(|it| it.pods.iter().map(move |(pod, _)| (it, *pod)));
        let is_gated = pods()
            .any(|(it, pod)| it.release == taker && cluster.service_awaited_by(pod, it.services).is_some());
        let others_serve = pods().any(|(it, pod)| it.release != taker && cluster.serves(it, pod));
        let is_accepted = cluster.intent.forced && cluster.intent.stage == Stage::Aborting;
        Self::with_other_ports(cluster).filter(|_| is_gated && others_serve && !is_accepted)
    }

    /// A contested Service that the sides send to different target ports.
    pub fn with_other_ports(cluster: &ClusterState<'a>) -> Option<&'a str> {
        cluster.contested.keys().copied().find(|service| has_other_ports(cluster, service))
    }
}

fn has_other_ports(cluster: &ClusterState, service: &str) -> bool {
    let provides = |role| Some(&cluster.bundles.get(cluster.label(role)?)?.service(service)?.provides);
    let other = provides(Incumbent).or(cluster.observed.service(service).map(|live| &live.provides));
    provides(Contender).zip(other).is_some_and(|(own, other)| own.contradicts(other))
}

/// A Service that could reach only one side of a step at which both have pods.
fn unsplittable_in_place<'a>(cluster: &ClusterState<'a>) -> Option<&'a String> {
    let split =
        cluster.of(Contender).filter(|it| it.way == Way::InPlace && (1..it.full_size).contains(&it.wanted));
    split.flat_map(|it| it.services).find(|service| has_other_ports(cluster, service))
}

/// Whether traffic that leaves another release goes to this part. A StatefulSet that is being put back must not
/// keep an abort from taking the traffic off the contender's Deployments, and nor must what is kept beside them.
fn takes_traffic_back<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> bool {
    let has_other_taker = |service: &str| {
        workload.way == Way::Kept
            && cluster
                .of(Incumbent)
                .any(|it| it.is_side_by_side() && it.wanted > 0 && it.services.contains(service))
    };
    workload.is_side_by_side()
        || cluster.contested_services(workload).any(|(service, _)| !has_other_taker(service))
        || cluster.side_by_side().any(|it| it.runs() && it.is_part_of_same_workload(workload))
}

/// At weight 0, a readiness gate that opens only behind a Service never opens.
fn shut_gate(cluster: &ClusterState) -> Option<Hold> {
    let is_kept_out = cluster.side(Contender).is_some_and(|side| side.weight == 0);
    let pods = cluster
        .of(Contender)
        .filter(|it| is_kept_out && it.wanted > 0 && it.is_side_by_side())
        .flat_map(|it| it.pods.iter().map(|(pod, _)| (pod, it.services)));
    let (since, service) = pods
        .filter_map(|(pod, services)| pod.state.gated_since.zip(cluster.service_awaited_by(pod, services)))
        .min()?;
    Some(if cluster.clock.passed(since, GATE_WAIT) {
        Hold::Gated { service: service.clone() }
    } else {
        Hold::Contender
    })
}

fn is_refused(cluster: &ClusterState, state: &PlanState) -> bool {
    cluster.label(Incumbent).is_some_and(|label| state.failures.refusal(label).is_some())
}

fn incumbent_has_failed(cluster: &ClusterState, state: &PlanState) -> bool {
    let stalled = |since| cluster.clock.passed(since, FORCED_WAIT);
    is_refused(cluster, state)
        || cluster.of(Incumbent).any(|workload| {
            workload.health.cause.is_some() || workload.health.short_since.is_some_and(stalled)
        })
}

/// A new pod is on, so it serves in any split, and in the one that a handover passes through.
fn new_pods_would_serve(cluster: &ClusterState, contender_weight: u32) -> bool {
    let own = || cluster.side_by_side().filter(|it| it.role == Contender);
    let has_no_pods_yet = !own().any(WorkloadState::runs);
    let growing = own().filter(|workload| workload.wanted > workload.replicas);
    let mut services = growing.flat_map(|workload| workload.services);
    (has_no_pods_yet || contender_weight == 0)
        && services.any(|name| {
            let Some(selects) = cluster.observed.service(name).and_then(|service| service.selects.as_ref())
            else {
                return false;
            };
            let narrow = cluster
                .intent
                .sides()
                .any(|side| *selects == selectors::of_release(cluster, name, &side.release.label));
            cluster
                .all_of(Incumbent)
                .any(|workload| workload.services.contains(name) && workload.full_size > 0)
                && (!narrow || cluster.has_stale_endpoints(name, selects))
        })
}

/// The contender takes none of the load of a Service that it has no pods behind, so the incumbent
/// stays whole there for as long as it stays at all.
fn keep_unshared_services(cluster: &mut ClusterState) {
    let shared: BTreeSet<_> = cluster.all_of(Contender).flat_map(|workload| workload.services).collect();
    for workload in
        cluster.workloads.iter_mut().filter(|workload| workload.role == Incumbent && workload.wanted > 0)
    {
        if workload.is_side_by_side() && workload.services.iter().any(|service| !shared.contains(service)) {
            workload.wanted = workload.full_size;
        }
    }
}

/// Each of the contender's Deployments stands in for those of the same name or Service.
fn make_up_shortfall(cluster: &mut ClusterState) {
    let settings = cluster.intent.settings;
    let grown = |workload: &WorkloadState| {
        let peers = cluster
            .of(Incumbent)
            .filter(|peer| peer.name == workload.name || !peer.services.is_disjoint(workload.services));
        let sizes = peers
            .filter(|peer| {
                workload.role == Contender
                    && workload.is_side_by_side()
                    && peer.is_side_by_side()
                    && !peer.is_satisfied(settings)
            })
            .map(|peer| {
                with_shortfall(
                    workload.wanted,
                    workload.full_size,
                    peer.wanted.saturating_sub(peer.health.healthy),
                    peer.full_size,
                )
            });
        sizes.max().unwrap_or(workload.wanted)
    };
    let sizes: Vec<_> = cluster.workloads.iter().map(grown).collect();
    cluster.workloads.iter_mut().zip(sizes).for_each(|(workload, size)| workload.wanted = size);
}

/// Whether a release that is to give up its work is still doing some.
fn old_pods_work(cluster: &ClusterState) -> bool {
    let had_work = |role| role == Leftover || (role == Contender && cluster.intent.contender_had_traffic);
    cluster.side_by_side().filter(|workload| had_work(workload.role)).any(|workload| {
        let is_worker =
            cluster.contested_services(workload).next().is_none() && workload.replicas > workload.wanted;
        workload.pods.iter().any(|(pod, _)| cluster.serves(workload, pod) || (is_worker && pod.is_ready()))
    })
}
