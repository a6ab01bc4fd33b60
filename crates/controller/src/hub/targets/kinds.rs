//! Each target's part of an intent and of a report.

use baton_api::{
    BundleWanted, CapacityFound, CapacityTarget, CapacityTargetSpec, CapacityWanted, InstallationFound,
    InstallationTarget, InstallationTargetSpec, InstallationWanted, SizeWanted, TrafficFound, TrafficTarget,
    TrafficTargetSpec, TrafficWanted, WeightWanted,
};
use baton_core::model::{ReleaseReport, Report, Side};
use baton_core::plan::rollout::Goal;

use super::Target;

impl Target for InstallationTarget {
    type Found = InstallationFound;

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

    fn in_words(found: &InstallationFound) -> String {
        found.name.clone()
    }
}

impl Target for CapacityTarget {
    type Found = CapacityFound;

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

    fn in_words(found: &CapacityFound) -> String {
        format!("{} {}/{}", found.name, found.ready, found.wanted)
    }
}

impl Target for TrafficTarget {
    type Found = TrafficFound;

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
            percent: (share(release) * 100 + all / 2).checked_div(all).unwrap_or_default(),
        });
        found.collect()
    }

    fn in_words(found: &TrafficFound) -> String {
        format!("{} {}%", found.name, found.percent)
    }
}
