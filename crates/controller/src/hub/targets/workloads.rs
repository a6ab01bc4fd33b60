//! The workloads in a target's status, within limits that keep it small in any fleet.

use baton_api::{ClusterFound, TargetStatus, Way, WorkloadFound};
use baton_core::model::{Report, WorkloadReport};

use super::Target;

const MOST_WORKLOADS: usize = 1_000;
const MOST_NAMES: usize = 2_000;
const MOST_NAMES_OF_A_SIDE: usize = 20;

/// 200 clusters list 5 workloads each. If one of those changes in place, each of its sides names 5 pods.
pub struct Limits {
    /// In one cluster.
    workloads: usize,
    /// Of one release's pods in one workload.
    names: usize,
}

impl Limits {
    pub fn of(reports: &[&Report]) -> Self {
        let workloads = (MOST_WORKLOADS / reports.len().max(1)).max(1);
        let in_place = reports.iter().flat_map(|it| listed(it, workloads)).filter(|it| it.way.is_in_place());
        let sides: usize = in_place.map(|it| it.releases.len()).sum();
        Self { workloads, names: (MOST_NAMES / sides.max(1)).min(MOST_NAMES_OF_A_SIDE) }
    }

    pub fn workloads<K: Target>(&self, report: &Report) -> Vec<WorkloadFound<K::Pods>> {
        let found = listed(report, self.workloads).map(|it| WorkloadFound {
            kind: it.kind,
            name: it.name.clone(),
            way: it.way,
            why: it.why.clone(),
            releases: K::pods(it, report, self.names),
        });
        found.collect()
    }

    pub fn left_out(&self, report: &Report) -> Option<u32> {
        beyond(report.workloads.len(), self.workloads)
    }
}

fn listed(report: &Report, most: usize) -> impl Iterator<Item = &WorkloadReport> {
    let those = |kept: bool| report.workloads.iter().filter(move |it| (it.way == Way::Kept) == kept);
    those(false).chain(those(true)).take(most)
}

pub fn beyond(count: usize, most: usize) -> Option<u32> {
    Some(count.saturating_sub(most) as u32).filter(|rest| *rest > 0)
}

/// An earlier Baton listed no workloads. They wait for other news, so that an upgrade causes no writes.
pub fn lacks_only_workloads<Found: Clone + PartialEq, Pods: Clone + PartialEq>(
    before: &TargetStatus<Found, Pods>,
    after: &TargetStatus<Found, Pods>,
) -> bool {
    let bare =
        |it: &ClusterFound<Found, Pods>| ClusterFound { workloads: None, more_workloads: None, ..it.clone() };
    (before.epoch, before.achieved, &before.summary) == (after.epoch, after.achieved, &after.summary)
        && before.clusters.iter().cloned().eq(after.clusters.iter().map(bare))
}

#[cfg(test)]
mod tests {
    use baton_api::{CapacityTarget, TrafficTarget};
    use baton_core::model::{PodsReport, ReleaseReport};

    use super::*;

    fn workload(index: usize, way: Way, pods: u32) -> WorkloadReport {
        let side = |label: &str| PodsReport {
            label: label.into(),
            wanted: pods,
            healthy: pods,
            serving: pods,
            pods: (0..pods).map(|pod| format!("node-exporter-{index}-{pod:05}")).collect(),
        };
        let (name, why) = (format!("workload-{index}"), "its pod template or config changed".into());
        WorkloadReport { name, way, why, releases: vec![side("v1"), side("v2")], ..WorkloadReport::default() }
    }

    #[test]
    fn a_status_stays_small_lists_what_changes_first_and_counts_the_rest() {
        for (clusters, kept, in_place, pods, expected) in [
            (2, 11, 1, 4, (12, 4)),
            (2, 11, 1, 5_000, (12, 20)),
            (200, 11, 1, 5_000, (5, 5)),
            (200, 0, 500, 30, (5, 1)),
            (1, 0, 500, 30, (500, 2)),
        ] {
            let ways = [vec![Way::Kept; kept], vec![Way::InPlace; in_place]].concat();
            let workloads = ways.into_iter().enumerate().map(|(index, way)| workload(index, way, pods));
            let report = Report { workloads: workloads.collect(), ..Report::default() };
            let limits = Limits::of(&vec![&report; clusters]);
            let found = limits.workloads::<CapacityTarget>(&report);
            let side = &found[0].releases[1];
            assert_eq!((found[0].way, (found.len(), side.pods.len())), (Way::InPlace, expected));
            assert_eq!(side.pods.len() as u32 + side.more_pods.unwrap_or(0), pods);
            assert_eq!(found.len() + limits.left_out(&report).unwrap_or(0) as usize, kept + in_place);
            assert!(found.iter().all(|it| it.way.is_in_place() || it.releases[0].pods.is_empty()));
            assert!(serde_json::to_string(&found).unwrap().len() * clusters < 350_000);
        }
    }

    #[test]
    fn weights_decide_the_traffic_only_of_what_runs_side_by_side() {
        let release = |label: &str, weight| ReleaseReport {
            label: label.into(),
            weight: Some(weight),
            ..Default::default()
        };
        let report = Report { releases: vec![release("v1", 99), release("v2", 1)], ..Report::default() };
        for (way, pods, expected) in [(Way::SideBySide, 2, 1), (Way::SideBySide, 0, 0), (Way::InPlace, 2, 50)]
        {
            assert_eq!(
                TrafficTarget::pods(&workload(0, way, pods), &report, 0)[1].percent,
                expected,
                "{way}"
            );
        }
    }

    #[test]
    fn only_a_status_that_never_listed_workloads_may_go_without_them() {
        let status = |workloads, achieved| TargetStatus::<(), ()> {
            epoch: 1,
            achieved: false,
            summary: String::new(),
            clusters: vec![ClusterFound {
                name: "eu".into(),
                achieved,
                releases: None,
                workloads,
                more_workloads: None,
            }],
        };
        let (kind, name, why, releases) = Default::default();
        let after = status(Some(vec![WorkloadFound { kind, name, way: Way::Kept, why, releases }]), true);
        assert!(lacks_only_workloads(&status(None, true), &after));
        assert!(!lacks_only_workloads(&status(None, false), &after));
        assert!(!lacks_only_workloads(&status(Some(Vec::new()), true), &after));
    }
}
