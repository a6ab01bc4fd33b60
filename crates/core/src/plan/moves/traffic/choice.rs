//! Which pods are to be on, behind the contested Services.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::headless;
use crate::model::Pod;
use crate::plan::health::PodHealth;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::workload::{Role, WorkloadState};
use crate::plan::split::{SplitSide, split};

#[derive(Clone, Copy)]
pub struct PodChoice<'p, 'a> {
    pub workload: &'p WorkloadState<'a>,
    pub pod: &'a Pod,
    pub healthy: bool,
    pub on: bool,
}

/// The workloads that stand behind one set of contested Services. A pod has one label for them all.
struct Group<'p, 'a> {
    workloads: Vec<&'p WorkloadState<'a>>,
}

fn groups<'p, 'a>(cluster: &'p ClusterState<'a>) -> impl Iterator<Item = Group<'p, 'a>> {
    let mut groups = BTreeMap::<Vec<&str>, Vec<_>>::new();
    for workload in cluster.side_by_side() {
        groups
            .entry(cluster.contested_services(workload).map(|(service, _)| service).collect())
            .or_default()
            .push(workload);
    }
    groups.into_iter().filter(|(services, _)| !services.is_empty()).map(|(_, workloads)| Group { workloads })
}

impl Group<'_, '_> {
    fn total(&self, role: Role, size: impl Fn(&WorkloadState) -> u32) -> u32 {
        self.workloads
            .iter()
            .filter(|workload| workload.role == role)
            .map(|workload| size(workload))
            .fold(0, u32::saturating_add)
    }

    /// The smaller of the sides' full sizes.
    fn floor(&self) -> u32 {
        let sizes =
            [Role::Incumbent, Role::Contender].map(|role| self.total(role, |workload| workload.full_size));
        sizes.into_iter().filter(|size| *size > 0).min().unwrap_or(0)
    }

    fn split(&self, desired: &DesiredState, pods: impl Fn(Role) -> u32) -> (u32, u32) {
        let side = |role| SplitSide { pods: pods(role), weight: desired.weight(role) };
        split(side(Role::Incumbent), side(Role::Contender), self.floor())
    }
}

/// A workload's pods as they are labelled now, those most worth keeping first.
fn choices<'p, 'a>(cluster: &ClusterState<'a>, workload: &'p WorkloadState<'a>) -> Vec<PodChoice<'p, 'a>> {
    let choice = |&(pod, health): &(&'a Pod, PodHealth)| PodChoice {
        workload,
        pod,
        // Its gate is about to open, and no pod leaves until it is listed.
        healthy: health == PodHealth::Healthy
            || (health == PodHealth::Starting && pod.state.gated_since.is_some()),
        on: pod.on,
    };
    let mut choices: Vec<_> = workload.pods.iter().map(choice).collect();
    choices.sort_by_cached_key(|&PodChoice { pod, healthy, .. }| {
        (Reverse((healthy, pod.is_ready(), cluster.is_selected(workload, pod), pod.on)), &pod.name)
    });
    choices
}

/// The pods that serve for either side are on in any split.
fn of_both_sides<'p, 'a>(cluster: &'p ClusterState<'a>) -> Vec<PodChoice<'p, 'a>> {
    let workloads = cluster
        .deployments()
        .filter(|it| !it.is_side_by_side() && cluster.contested_services(it).next().is_some());
    workloads.flat_map(|it| choices(cluster, it)).map(|choice| PodChoice { on: true, ..choice }).collect()
}

/// The step's split, made from the healthy pods that the step will keep.
pub fn at_goal<'p, 'a>(cluster: &'p ClusterState<'a>, desired: &DesiredState) -> Vec<PodChoice<'p, 'a>> {
    let mut all = of_both_sides(cluster);
    for group in groups(cluster) {
        let mut kept = Vec::new();
        for workload in &group.workloads {
            let mut choices = choices(cluster, workload);
            let stays = |pod| {
                desired.old_pods_stay && workload.role == Role::Leftover && cluster.is_selected(workload, pod)
            };
            let surplus =
                choices.split_off(choices.len().min(workload.wanted.min(workload.replicas) as usize));
            all.extend(surplus.into_iter().map(|choice| PodChoice { on: stays(choice.pod), ..choice }));
            kept.extend(choices);
        }
        kept.sort_by_key(|choice| {
            Reverse((choice.healthy, cluster.is_selected(choice.workload, choice.pod), choice.on))
        });
        let offered =
            |role| kept.iter().filter(|choice| choice.workload.role == role && choice.healthy).count() as u32;
        let (incumbent, contender) = group.split(desired, offered);
        for (role, count) in [(Role::Incumbent, incumbent), (Role::Contender, contender)] {
            // Where every healthy pod is needed, the others stay on, to serve as soon as they can.
            let all_needed = desired.weight(role) > 0 && count == offered(role);
            let covered = role == Role::Incumbent && cluster.intent.forced && desired.contender_weight > 0;
            for (rank, choice) in kept.iter().filter(|choice| choice.workload.role == role).enumerate() {
                let on = (rank as u32) < count || (all_needed && !(covered && is_failing(choice)));
                all.push(PodChoice { on, ..*choice });
            }
        }
    }
    all
}

fn is_failing(choice: &PodChoice) -> bool {
    choice
        .workload
        .pods
        .iter()
        .any(|(pod, health)| pod.name == choice.pod.name && matches!(health, PodHealth::Failing(_)))
}

/// While traffic may not move: what is on stays on, spare pods fill any gap, and the contender's
/// new pods are kept from taking more than the step gives them.
pub fn while_held<'p, 'a>(cluster: &'p ClusterState<'a>, desired: &DesiredState) -> Vec<PodChoice<'p, 'a>> {
    let disallowed = desired.contender_weight == 0 && !cluster.intent.contender_had_traffic;
    let mut all = of_both_sides(cluster);
    for group in groups(cluster) {
        let mut choices: Vec<_> =
            group.workloads.iter().flat_map(|workload| choices(cluster, workload)).collect();
        choices.sort_by_key(|choice| (choice.workload.role != Role::Incumbent, !choice.healthy));
        for choice in
            choices.iter_mut().filter(|choice| disallowed && choice.workload.role == Role::Contender)
        {
            choice.on = false;
        }

        for choice in &mut choices {
            choice.on |= headless::awaited_by(cluster, desired, choice.workload, choice.pod).is_some();
        }

        let counts = |choice: &PodChoice| choice.on && choice.healthy;
        let serving = choices.iter().filter(|choice| counts(choice)).count() as u32;
        let may_fill = |role| role == Role::Incumbent || (role == Role::Contender && !disallowed);
        let spare = choices.iter_mut().filter(|choice| {
            !choice.on && choice.healthy && may_fill(choice.workload.role) && !choice.workload.is_shrinking()
        });
        spare.take(group.floor().saturating_sub(serving) as usize).for_each(|choice| choice.on = true);

        let steady = !group.workloads.iter().any(|workload| workload.is_shrinking());
        if desired.contender_weight > 0 && steady && serving >= group.floor() {
            let (_, share) = group.split(desired, |role| group.total(role, |workload| workload.wanted));
            let others = choices
                .iter()
                .filter(|choice| counts(choice) && choice.workload.role != Role::Contender)
                .count() as u32;
            let allowed = share.max(group.floor().saturating_sub(others));
            let own =
                choices.iter_mut().filter(|choice| choice.on && choice.workload.role == Role::Contender);
            own.skip(allowed as usize).for_each(|choice| choice.on = false);
        }
        all.extend(choices);
    }
    all
}
