//! The tables on workloads: the way that each goes, and which pod has which release.

use baton_core::plan::rollout::list;

use super::output::{Style, plain, table};
use crate::view::ClusterView;
use crate::view::ways::WayGroup;

/// A list of names goes on in the next row beyond this many letters.
const WIDEST_LIST: usize = 56;
const MOST_CLUSTERS: usize = 4;
const MOST_PODS: usize = 6;

pub fn ways_table(indent: &str, groups: &[WayGroup]) -> String {
    let mut rows = vec![["WORKLOAD", "WAY", "WHY"].map(|it| Style::Dim.paint(it)).to_vec()];
    for WayGroup { kind, names, way, why, clusters } in groups {
        let place =
            if clusters.is_empty() { String::new() } else { format!("in {}, ", list(clusters, ", ")) };
        let mut lines = wrap(names).into_iter();
        let first = format!("{kind} {}", lines.next().unwrap_or_default());
        rows.push(vec![first, way.to_string(), plain(&format!("{place}{why}"))]);
        rows.extend(lines.map(|line| vec![format!("  {line}")]));
    }
    if groups.is_empty() { String::new() } else { table(indent, &rows) }
}

/// Clusters that have yet to achieve the step come first.
pub fn pods_table(clusters: &[ClusterView]) -> String {
    let mut all =
        Vec::from_iter(clusters.iter().map(|it| (it.achieved, pod_rows(it))).filter(|it| !it.1.is_empty()));
    all.sort_by_key(|(achieved, _)| *achieved);
    let rest = all.len().saturating_sub(MOST_CLUSTERS);
    let mut rows = vec![["CLUSTER", "IN PLACE", "RELEASE", "PODS"].map(|it| Style::Dim.paint(it)).to_vec()];
    rows.extend(all.into_iter().take(MOST_CLUSTERS).flat_map(|(_, rows)| rows));
    let rest =
        (rest > 0).then(|| Style::Dim.paint(format!("And {rest} more: -o json has every cluster.")) + "\n");
    if rows.len() == 1 { String::new() } else { table("", &rows) + &rest.unwrap_or_default() }
}

fn pod_rows(cluster: &ClusterView) -> Vec<Vec<String>> {
    let (mut rows, mut place) = (Vec::new(), plain(&cluster.name));
    for workload in &cluster.workloads {
        let mut id = plain(&format!("{} {}", workload.way.kind, workload.way.name));
        for side in workload.sides.iter().filter(|it| !it.pods.is_empty() || it.more_pods > 0) {
            let mut names = Vec::from_iter(side.pods.iter().take(MOST_PODS).cloned());
            let rest = side.pods.len() - names.len() + side.more_pods as usize;
            names.extend((rest > 0).then(|| format!("and {rest} more")));
            let mut release = Style::of_role(side.role).paint(&side.release);
            for line in wrap(&names) {
                let heads = [&mut place, &mut id, &mut release].map(std::mem::take);
                rows.push(heads.into_iter().chain([line]).collect());
            }
        }
    }
    rows
}

fn wrap(names: &[String]) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for name in names.iter().map(|it| plain(it)) {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() < WIDEST_LIST => *line += &format!(", {name}"),
            last => {
                last.into_iter().for_each(|line| line.push(','));
                lines.push(name);
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use baton_api::{Way, WorkloadKind};

    use super::*;
    use crate::view::ways::{WorkloadWay, group};
    use crate::view::{ClusterState, PodsView, Standing, WorkloadView};

    fn way(name: &str, way: Way) -> WorkloadWay {
        WorkloadWay { kind: WorkloadKind::Deployment, name: name.into(), way, why: format!("it is {way:?}") }
    }

    fn squeezed(text: &str) -> String {
        Vec::from_iter(text.split_whitespace()).join(" ")
    }

    #[test]
    fn twelve_deployments_in_many_clusters_take_a_few_lines_and_each_is_named() {
        let kept = Vec::from_iter((10..21).map(|index| way(&format!("some-service-{index}"), Way::Kept)));
        let (changed, unchanged) = (way("web", Way::SideBySide), way("web", Way::Kept));
        let clusters = Vec::from_iter((100..300).map(|index| format!("eu-{index}")));
        let text = |odd: &str| {
            let all = clusters.iter().flat_map(|name| {
                kept.iter()
                    .chain([if name == odd { &unchanged } else { &changed }])
                    .map(|it| (name.as_str(), it))
            });
            ways_table("", &group(all))
        };
        let alike = text("");
        assert!(
            squeezed(&alike)
                .starts_with("WORKLOAD WAY WHY Deployment web side by side it is SideBySide Deployment some")
        );
        assert!(alike.lines().count() <= 6 && kept.iter().all(|it| alike.contains(&it.name)), "{alike}");
        let differing = squeezed(&text("eu-101"));
        assert!(
            differing.contains("web side by side in eu-100, eu-102, eu-103, and 196 more, it is"),
            "{differing}"
        );
        assert!(differing.ends_with("Deployment web kept in eu-101, it is Kept"), "{differing}");
    }

    #[test]
    fn pods_are_named_for_a_few_clusters_and_first_for_one_that_lags() {
        let side = |release: &str, count, more_pods| {
            let pods = (0..count).map(|pod| format!("{release}{pod}")).collect();
            PodsView { release: release.into(), role: "contender", ready: 0, wanted: 0, pods, more_pods }
        };
        let clusters = Vec::from_iter((0..200).map(|index| ClusterView {
            name: format!("eu-{index}"),
            step: None,
            achieved: index != 77,
            state: ClusterState::Done,
            standing: Standing::Achieved,
            steps: Vec::new(),
            variant: None,
            batch: None,
            skipped: None,
            sides: None,
            workloads: vec![WorkloadView {
                way: way("web", Way::Reload),
                sides: vec![side("a", 20, 980), side("b", 1, 0)],
            }],
            more_workloads: 0,
        }));
        let text = pods_table(&clusters);
        let expected = "PODS eu-77 Deployment web a a0, a1, a2, a3, a4, a5, and 994 more b b0 eu-0";
        assert!(squeezed(&text).contains(expected) && text.contains("And 196 more"), "{text}");
        assert_eq!(text.lines().count(), 10);
    }
}
