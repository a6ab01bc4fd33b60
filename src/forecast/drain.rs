//! What becomes of each application in a cluster that drains.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_api::{Phase, Release};
use baton_core::model::{AppKey, ClusterInfo};
use baton_core::plan::rollout::{Application, ClusterRecord, State, follow, list};
use kube::ResourceExt;

use super::{Situation, is_aborted};
use crate::view::{Overview, is_follow, record_of};

/// The hub, as a command found it.
pub struct Fleet {
    /// Each with whether it is reachable.
    pub clusters: Vec<(Arc<ClusterInfo>, bool)>,
    pub releases: BTreeMap<AppKey, Situation>,
    /// The Applications that have `placement.follow`.
    pub following: BTreeSet<AppKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    /// With what it waits for.
    Moves(String),
    /// With why.
    Stays(String),
}

impl Fleet {
    /// For each application that runs there.
    pub fn outlooks(&self, cluster: &str) -> BTreeMap<AppKey, Outlook> {
        self.releases
            .iter()
            .filter_map(|(key, it)| Some((key.clone(), self.outlook(key, it, cluster)?)))
            .collect()
    }

    fn outlook(&self, key: &AppKey, situation: &Situation, cluster: &str) -> Option<Outlook> {
        let (current, record) = situation.current()?;
        let is_kept =
            |it: &ClusterRecord| if record.is_undoing() { it.incumbent.is_some() } else { it.placed };
        let is_there = |it: &&ClusterRecord| !it.left && (is_kept(it) || record.state != State::Aborted);
        let under_way = situation.follow_release_under_way();
        let Some(recorded) = record.clusters.get(cluster).filter(is_there) else {
            let joining = under_way
                .filter(|it| record_of(it).is_some_and(|it| it.placed().any(|(name, _)| name == cluster)));
            return joining
                .map(|it| Outlook::Moves(format!("it was only joining, and goes again; {}", phase_of(it))));
        };
        let is_at_rest = matches!(record.state, State::Completed | State::Aborted);
        if !is_kept(recorded) {
            let after = format!("it goes when its rollout ends; {}", phase_of(current));
            return Some(Outlook::Moves(if is_at_rest { "it is being removed".into() } else { after }));
        }

        let app = Application::among(&key.namespace, &key.name, &self.clusters);
        let running =
            record.clusters.iter().filter(|(name, it)| is_kept(it) && app.members.contains_key(*name));
        let running = BTreeSet::from_iter(running.map(|(name, _)| name.clone()));
        let staying = situation.serving().filter(|_| record.is_undoing()).map_or(current, |(it, _)| it);
        let placement = staying.spec.placement.clone().unwrap_or_default();
        let wanted = match follow::next_placement(&app, &placement, &running, |_| true).1 {
            Err(why) => return Some(Outlook::Stays(format!("it has nowhere else to go, as {why}"))),
            Ok(wanted) if wanted.contains(cluster) => {
                return Some(Outlook::Stays("it has nowhere else to go".into()));
            }
            Ok(wanted) => wanted,
        };
        if !self.following.contains(key) {
            return Some(Outlook::Stays(
                "it has no placement.follow, so it leaves with its next Release".into(),
            ));
        }
        let missing = Vec::from_iter(wanted.difference(&running));
        let holds = |it: &&Release| {
            let joins = |name: &&String| it.spec.follow.as_ref().is_some_and(|it| it.join.contains(name));
            is_aborted(it) && it.spec.bundle_of == staying.metadata.name && missing.iter().any(joins)
        };
        if let Some(aborted) = situation.releases.iter().filter(|it| is_follow(it)).rfind(holds) {
            return Some(Outlook::Stays(format!(
                "its follow Release {} is aborted: delete that to try again",
                aborted.name_any()
            )));
        }
        let name = |it: &&String| match app.members[*it].is_reachable() {
            true => (*it).clone(),
            false => format!("{it} (unreachable)"),
        };
        let way = match missing.is_empty() {
            true => format!("it stays in {}", list(wanted.iter().map(|it| name(&it)), ", ")),
            false => format!("it first has to serve in {}", list(missing.iter().map(name), ", ")),
        };
        let is_sick = Overview::of(staying).phase == Phase::Degraded;
        let first = Some(current).filter(|_| !is_at_rest).or(under_way).or(Some(staying).filter(|_| is_sick));
        Some(Outlook::Moves(first.map_or(way.clone(), |it| format!("{way}; {}", phase_of(it)))))
    }
}

fn phase_of(release: &Release) -> String {
    let Overview { name, phase, .. } = Overview::of(release);
    format!("{name} is {phase}")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::forecast::tests::situation;

    #[test]
    fn an_application_moves_only_if_it_follows_and_has_another_cluster() {
        // The Releases run in eu and us. `moved` has left us, and wants the region eu.
        for (releases, follows, clusters, drained, expected) in [
            ("v1 Complete", true, "eu us", "us", "Moves(it stays in eu)"),
            ("v1 Complete", true, "eu us new", "us", "Moves(it first has to serve in new)"),
            ("v1 Complete", true, "eu us down", "us", "Moves(it first has to serve in down (unreachable))"),
            (
                "v1 Complete",
                false,
                "eu us",
                "us",
                "Stays(it has no placement.follow, so it leaves with its next Release)",
            ),
            ("v1 Complete", true, "us", "us", "Stays(it has nowhere else to go)"),
            ("v1 Complete", true, "eu us new", "new", ""),
            ("v1 Complete moved", true, "eu us", "us", ""),
            ("v1 Complete moved", true, "eu us", "eu", "Stays(it has nowhere else to go)"),
            (
                "v1 Complete; v2 WaitingForCommand",
                true,
                "eu us",
                "us",
                "Moves(it stays in eu; v2 is WaitingForCommand)",
            ),
            ("v1 Complete; v2 Aborted", true, "eu us", "us", "Moves(it stays in eu)"),
            ("v1 Aborted", true, "eu us", "us", ""),
        ] {
            let cluster = |name: &str| {
                let spec =
                    from_value(json!({"region": name, "draining": (name == drained).then_some("closing")}));
                (Arc::new(ClusterInfo::new(name, Default::default(), spec.unwrap())), name != "down")
            };
            let key = AppKey { namespace: "ns".into(), name: "shop".into() };
            let fleet = Fleet {
                clusters: clusters.split(' ').map(cluster).collect(),
                following: follows.then(|| key.clone()).into_iter().collect(),
                releases: [(key, situation(releases))].into(),
            };
            let found = String::from_iter(
                fleet.outlooks(drained).values().map(|it| format!("{it:?}").replace('"', "")),
            );
            assert_eq!(found, expected, "{releases} in {clusters}");
        }
    }
}
