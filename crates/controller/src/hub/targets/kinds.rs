//! Each target's part of an intent and of a report.

use baton_api::{
    BundleWanted, CapacityFound, CapacityTarget, CapacityTargetSpec, CapacityWanted, InstallationFound,
    InstallationTarget, InstallationTargetSpec, InstallationWanted, PodsFound, SizeWanted, TrafficFound,
    TrafficTarget, TrafficTargetSpec, TrafficWanted, VersionFound, Way, WeightWanted,
};
use baton_core::model::{PodsReport, ReleaseReport, Report, Side, WorkloadReport};
use baton_core::plan::rollout::Goal;

use super::Target;
use super::workloads::beyond;

impl Target for InstallationTarget {
    type Found = InstallationFound;
    type Pods = VersionFound;

    fn wanted(goal: &Goal) -> InstallationTargetSpec {
        let bundle = |side: &Side| BundleWanted {
            name: side.release.label.clone(),
            bundle: side.release.bundle.clone(),
        };
        let clusters = goal.intents.iter().map(|(name, intent)| InstallationWanted {
            name: name.clone(),
            stage: format!("{:?}", intent.stage),
            suspended: intent.suspended,
            releases: intent.sides().filter(|side| side.install).map(bundle).collect(),
        });
        InstallationTargetSpec { epoch: goal.epoch, clusters: clusters.collect() }
    }

    fn is_achieved(report: &Report) -> bool {
        report.installed
    }

    fn found(report: &Report) -> Vec<InstallationFound> {
        let installed = report.releases.iter().filter(|release| release.deployments > 0);
        installed
            .map(|release| InstallationFound {
                name: release.label.clone(),
                deployments: release.deployments,
            })
            .collect()
    }

    fn pods(workload: &WorkloadReport, _: &Report, _: usize) -> Vec<VersionFound> {
        workload.releases.iter().map(|it| VersionFound { name: it.label.clone() }).collect()
    }

    fn in_words(found: &InstallationFound) -> String {
        found.name.clone()
    }
}

impl Target for CapacityTarget {
    type Found = CapacityFound;
    type Pods = PodsFound;

    fn wanted(goal: &Goal) -> CapacityTargetSpec {
        let size = |side: &Side| SizeWanted {
            name: side.release.label.clone(),
            percent: side.percent,
            scale_percent: side.scale,
        };
        let clusters = goal.intents.iter().map(|(name, intent)| CapacityWanted {
            name: name.clone(),
            releases: intent.sides().map(size).collect(),
        });
        let forced = goal.intents.values().any(|intent| intent.forced);
        CapacityTargetSpec { epoch: goal.epoch, forced, clusters: clusters.collect() }
    }

    fn is_achieved(report: &Report) -> bool {
        // A step can be achieved short of ready pods, by force or `minReadyPercent`.
        report.achieved() || report.sized && report.releases.iter().all(|it| it.healthy >= it.wanted)
    }

    fn found(report: &Report) -> Vec<CapacityFound> {
        let found = report.releases.iter().map(|release| CapacityFound {
            name: release.label.clone(),
            wanted: release.wanted,
            replicas: release.replicas,
            ready: release.healthy,
        });
        found.collect()
    }

    fn pods(workload: &WorkloadReport, _: &Report, most_names: usize) -> Vec<PodsFound> {
        let found = workload.releases.iter().map(|it| {
            let pods = if workload.way.is_in_place() { &it.pods[..] } else { &[] };
            PodsFound {
                name: it.label.clone(),
                wanted: it.wanted,
                ready: it.healthy,
                pods: pods.iter().take(most_names).cloned().collect(),
                more_pods: beyond(pods.len(), most_names),
            }
        });
        found.collect()
    }

    fn in_words(found: &CapacityFound) -> String {
        format!("{} {}/{}", found.name, found.ready, found.wanted)
    }
}

impl Target for TrafficTarget {
    type Found = TrafficFound;
    type Pods = TrafficFound;

    fn wanted(goal: &Goal) -> TrafficTargetSpec {
        let weight = |side: &Side| WeightWanted { name: side.release.label.clone(), weight: side.weight };
        let clusters = goal.intents.iter().map(|(name, intent)| TrafficWanted {
            name: name.clone(),
            releases: intent.sides().map(weight).collect(),
        });
        TrafficTargetSpec { epoch: goal.epoch, clusters: clusters.collect() }
    }

    fn is_achieved(report: &Report) -> bool {
        report.routed
    }

    fn found(report: &Report) -> Vec<TrafficFound> {
        let share = |release: &ReleaseReport| release.weight.unwrap_or(release.serving);
        let all: u32 = report.releases.iter().map(share).sum();
        let found = report.releases.iter().map(|release| TrafficFound {
            name: release.label.clone(),
            serving: release.serving,
            percent: percent(share(release), all),
        });
        found.collect()
    }

    fn pods(workload: &WorkloadReport, report: &Report, _: usize) -> Vec<TrafficFound> {
        // A route's weights reach only pods that each side has to itself.
        let is_weighted =
            workload.way == Way::SideBySide && workload.releases.iter().any(|it| it.serving > 0);
        let share = |pods: &PodsReport| {
            report
                .release(&pods.label)
                .and_then(|it| it.weight)
                .filter(|_| is_weighted)
                .unwrap_or(pods.serving)
        };
        let all = workload.releases.iter().map(share).sum();
        let found = workload.releases.iter().map(|it| TrafficFound {
            name: it.label.clone(),
            serving: it.serving,
            percent: percent(share(it), all),
        });
        found.collect()
    }

    fn in_words(found: &TrafficFound) -> String {
        format!("{} {}%", found.name, found.percent)
    }
}

fn percent(part: u32, all: u32) -> u32 {
    (part * 100 + all / 2).checked_div(all).unwrap_or_default()
}
