//! Which pods of a workload that changes in place are to be the contender's.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::model::{Intent, Pod, Stage};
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

    /// Under force the incumbent may be the outage, so an overtaken pod that works does not go back to it.
    pub fn waits_for_contender(&self, target: Role, intent: &Intent) -> bool {
        intent.forced
            && intent.stage == Stage::Rolling
            && target == Role::Incumbent
            && self.has == Some(Role::Leftover)
            && !self.is_broken()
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

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::PodState;

    /// The ordinals in order. Each letter is a replica from ordinal 0: `i`ncumbent, `c`ontender or `o`vertaken, in
    /// capitals if it is not Ready, or `-` if it is missing.
    fn order(letters: &str, named: &[usize], rng: &mut fastrand::Rng) -> Vec<u32> {
        let pod = |(index, letter): (usize, char)| Pod {
            name: format!("db-{index}"),
            state: PodState {
                ready_since: letter.is_lowercase().then_some(Timestamp::UNIX_EPOCH),
                ..PodState::default()
            },
            ..Pod::default()
        };
        let pods = Vec::from_iter(letters.chars().enumerate().map(pod));
        let roles = [('i', Role::Incumbent), ('c', Role::Contender), ('o', Role::Leftover)];
        let mut replicas = Vec::from_iter((0..).zip(letters.to_lowercase().chars()).zip(&pods).map(
            |((ordinal, letter), pod)| {
                let has = roles.iter().find(|it| it.0 == letter).map(|it| it.1);
                Replica { name: &pod.name, ordinal, pod: has.map(|_| (pod, PodHealth::Healthy)), has }
            },
        ));
        rng.shuffle(&mut replicas);
        sort(&mut replicas, &named.iter().map(|it| format!("db-{it}")).collect());
        replicas.iter().map(|it| it.ordinal).collect()
    }

    #[test]
    fn named_pods_come_first_then_the_contenders_then_broken_and_overtaken_ones_then_the_highest() {
        for (letters, named, expected) in [
            ("iiii", &[][..], [3, 2, 1, 0]),
            ("iiii", &[1], [1, 3, 2, 0]),
            ("ciii", &[], [0, 3, 2, 1]),
            ("iicC", &[], [2, 3, 1, 0]),
            ("oIIi", &[], [1, 2, 0, 3]),
            ("I--c", &[], [3, 0, 1, 2]),
            ("-Icc", &[0], [0, 3, 2, 1]),
        ] {
            assert_eq!(order(letters, named, &mut fastrand::Rng::with_seed(1)), expected, "{letters}");
        }
    }

    #[test]
    fn replacing_a_chosen_pod_never_changes_the_choice() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let letters = Vec::from_iter((0..6).map(|_| char::from(b"iiiIoO-c"[rng.usize(..8)])));
            let (named, wanted) = (Vec::from_iter(rng.bool().then(|| rng.usize(..6))), rng.usize(1..=6));
            let mut chosen = |letters: &[char]| {
                BTreeSet::from_iter(
                    order(&String::from_iter(letters), &named, &mut rng).into_iter().take(wanted),
                )
            };
            let before = chosen(&letters);
            let mut next = letters.clone();
            let Some(ordinal) = before.iter().find(|it| letters[**it as usize] != 'c') else { continue };
            for stage in ['-', 'C', 'c'] {
                next[*ordinal as usize] = stage;
                let has_surplus =
                    letters.iter().enumerate().any(|(at, it)| *it == 'c' && !before.contains(&(at as u32)));
                assert!(
                    chosen(&next) == before || has_surplus,
                    "{letters:?}, {named:?}, {wanted}, then {next:?}"
                );
            }
        }
    }
}
