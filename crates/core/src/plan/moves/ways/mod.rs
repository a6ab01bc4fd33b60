//! The ways in which a workload goes from one revision to the next.
//!
//! Each way answers two questions: [`size`] says how many pods of each side are wanted, and [`next`] what is safe to do
//! now. Health, holds and reports go by the parts alone, and so are the same for every way.

mod choice;
mod exclusive;
mod kept;
mod on_delete;
mod reload;
mod side_by_side;
mod sizes;

use std::collections::BTreeMap;

use baton_api::{Way, WorkloadKind};
pub use on_delete::count_missing_pods;
pub use sizes::{canary_pods, changes_in_one_step, size};

use super::cluster::ClusterState;
use super::config::Config;
use super::desired::DesiredState;
use super::traffic::Traffic;
use super::workload::{Role, WorkloadState};
use super::{Move, PlanState, WATCH_TIMEOUT, budgets, versions};
use crate::bundle::Shared;
use crate::model::{Hold, Pod, Stage};
use crate::plan::health::PodHealth;

/// What the rest of the plan has found.
#[derive(Clone, Copy)]
pub struct Context<'p, 'a> {
    pub cluster: &'p ClusterState<'a>,
    pub desired: &'p DesiredState<'a>,
    pub traffic: &'p Traffic<'a>,
    /// The shared objects that are due.
    pub applies: &'p [Move],
    pub config: &'p Config<'a>,
    pub state: &'p PlanState,
}

pub struct Capacity {
    pub moves: Vec<Move>,
    /// Every workload that is wanted exists, and no other.
    pub installed: bool,
    pub sized: bool,
    pub holds: Vec<Hold>,
}

/// All the parts of one workload.
type Parts<'p, 'a> = [&'p WorkloadState<'a>];

fn workloads<'p, 'a>(cluster: &'p ClusterState<'a>) -> impl Iterator<Item = Vec<&'p WorkloadState<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    cluster.workloads.iter().for_each(|part| all.entry((part.kind, part.name)).or_default().push(part));
    all.into_values()
}

fn part_of<'p, 'a>(parts: &Parts<'p, 'a>, role: Role) -> Option<&'p WorkloadState<'a>> {
    parts.iter().copied().find(|it| it.role == role)
}

pub fn next(context: Context) -> Capacity {
    let cluster = context.cluster;
    let mut capacity = side_by_side::resize(context);
    for parts in workloads(cluster) {
        let earlier_moves = capacity.moves.len();
        if !parts[0].kind.is_deployment() {
            on_delete::replace(context, &parts, &mut capacity);
        } else if parts.iter().any(|it| it.way == Way::InPlace) {
            exclusive::replace(context, &parts, &mut capacity);
        } else {
            kept::resize(context, &parts, &mut capacity);
        }
        reload::configure(context, &parts, &mut capacity);
        if capacity.moves.len() == earlier_moves && holds_forced_abort(cluster, &parts) {
            capacity.holds.push(Hold::Incumbent { sick: true });
        }
    }
    // An abort that has removed the contender's last pod is not over until the incumbent's has started.
    let is_starting = |it: &WorkloadState| {
        matches!(it.way, Way::InPlace | Way::Reload)
            && !it.is_satisfied(cluster.intent.settings)
            && it.health.cause.is_none()
    };
    capacity.sized &= cluster.intent.stage != Stage::Aborting || !cluster.workloads.iter().any(is_starting);
    capacity
}

pub fn notes(cluster: &ClusterState) -> Vec<String> {
    let has_no_node = |it: &&WorkloadState| {
        it.kind == WorkloadKind::DaemonSet && it.live.is_some_and(|it| it.replicas == 0 && !it.is_unobserved)
    };
    let note = |it: &WorkloadState| {
        format!("Warning: {} matches no node in some cluster, and has no pods there.", it.title())
    };
    cluster.of(Role::Contender).filter(has_no_node).map(note).collect()
}

/// Force does not waive `maxUnavailable`. So while the incumbent's pods are down, other releases' pods may have to stay.
fn holds_forced_abort(cluster: &ClusterState, parts: &Parts) -> bool {
    let intent = cluster.intent;
    let is_sick = |it: &WorkloadState| it.way.is_in_place() && it.is_sick(intent.settings);

    intent.forced
        && intent.stage == Stage::Aborting
        && part_of(parts, Role::Incumbent).is_some_and(is_sick)
        && parts.iter().any(|it| it.role != Role::Incumbent && !it.pods.is_empty())
}

/// Whether the pod at this place in the order of `choice::sort` is to be the second part's. Pods beyond the full
/// size are, once the first part wants none.
fn is_of_last(rank: usize, first: &WorkloadState, last: &WorkloadState) -> bool {
    rank < last.wanted as usize || (first.wanted == 0 && last.wanted > 0)
}

fn is_scaled_by_others(part: &WorkloadState) -> bool {
    part.autoscaled || part.spec.is_some_and(|it| it.replicas.is_none())
}

fn apply(part: &WorkloadState, replicas: u32) -> Move {
    match is_scaled_by_others(part) {
        true => Move::RepairWorkload(part.version()),
        false => Move::ApplyWorkload { workload: part.version(), replicas },
    }
}

impl<'a> Context<'_, 'a> {
    /// Whether a part's new pods would have their objects and config. An object that cannot be installed stops
    /// the contender, but not the incumbent's return.
    fn is_equipped(&self, part: &WorkloadState) -> bool {
        let is_incumbents = self.cluster.role_of(part.author) == Role::Incumbent;
        self.applies.iter().all(|apply| is_incumbents && self.state.failures.has_failed(apply))
            && !self.config.unready.contains(part.author)
    }

    /// Whether pods that serve may make way for a part's.
    fn may_take_over(&self, part: &WorkloadState) -> bool {
        let is_held =
            part.role == Role::Contender && (!self.desired.may_replace || part.health.cause.is_some());
        self.is_equipped(part) && !is_held
    }

    /// Whether a pod can stand in for one that is to stop: it is healthy, and has served for the overlap.
    fn is_available(&self, part: &WorkloadState, pod: &Pod, health: PodHealth) -> bool {
        let cluster = self.cluster;
        let is_balanced =
            part.services.iter().any(|name| cluster.service(name).is_some_and(|it| !it.is_headless()));
        let has_overlapped = |since| cluster.clock.passed(since, cluster.intent.settings.overlap);
        health == PodHealth::Healthy
            && pod.state.ready_since.is_some_and(|since| !is_balanced || has_overlapped(since))
            && !self.state.unanswered.may_have_evicted(pod)
    }

    /// The disruption budget over a part's pods, as the member has it.
    fn budget(&self, part: &WorkloadState) -> Option<&'a Shared> {
        let own = budgets::covering(self.cluster, part)?;
        Some(versions::installed(self.cluster, &own.id, self.state).map_or(own, |it| it.object))
    }

    /// Pods that were only just asked for may run, whether or not the watch shows them yet.
    fn may_have_unseen_pods(&self, part: &WorkloadState) -> bool {
        (part.pods.len() as u32) < part.replicas
            && part.live.is_some_and(|live| {
                live.creation_failure.is_none() && !self.cluster.clock.passed(live.scaled_at, WATCH_TIMEOUT)
            })
    }

    /// The write that makes a part's object as its manifest has it, at these replicas. An absent one is created
    /// only if `may_create`.
    fn write(&self, part: &WorkloadState, replicas: u32, may_create: bool) -> Option<Move> {
        let cluster = self.cluster;
        if part.kind.is_deployment() && part.role == Role::Leftover && !part.runs() {
            // The ledger lists the release, and so what its pods need, for as long as its Deployment is there.
            return cluster
                .stopping(part.release)
                .next()
                .is_none()
                .then(|| Move::DeleteWorkload(part.version()));
        }

        let is_due = part.live.map_or(may_create, |live| {
            let is_compared = cluster.intent.incremental && cluster.installs(part.role);
            let has_other_manifest = part.spec.filter(|_| is_compared).is_some_and(|spec| {
                live.digest.as_ref().map_or(part.author != part.owner, |digest| *digest != spec.digest)
            });
            ((live.edited || has_other_manifest) && !live.is_updating)
                || (live.replicas != replicas && !is_scaled_by_others(part))
        });
        is_due.then(|| apply(part, replicas))
    }

    /// Whether force passes over a part that the member will not have.
    fn is_waived(&self, part: &WorkloadState) -> bool {
        part.role == Role::Incumbent
            && self.cluster.intent.forced
            && part.wanted >= part.replicas
            && self.state.failures.refusal(part.release).is_some()
    }
}

impl Capacity {
    /// Takes note of a Deployment, and of the write that it is due.
    fn add(&mut self, context: Context, part: &WorkloadState, write: Option<Move>, is_sized: bool) {
        if !context.is_waived(part) {
            self.installed &= part.live.is_some() && !matches!(write, Some(Move::DeleteWorkload(_)));
            self.sized &= is_sized && !part.is_shrinking();
        }
        self.moves.extend(write);
    }
}
