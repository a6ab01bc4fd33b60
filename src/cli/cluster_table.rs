//! The table of a rollout's clusters, which stays small however many there are.

use baton_api::BatchProgress;
use baton_core::plan::rollout::list_up_to;

use super::output::{Style, plain, table};
use crate::view::{ClusterState, ClusterView, Standing};

const BAR: u64 = 10;
const MOST_WITH_ROWS: usize = 8;
const MOST_NAMED: usize = 6;

pub fn cluster_table(clusters: &[ClusterView], batch: Option<BatchProgress>) -> String {
    let mut shown = Vec::from_iter(clusters);
    let is_cut = shown.len() > MOST_WITH_ROWS;
    if is_cut {
        shown.sort_by_key(|it| (it.sides.is_some(), it.achieved, it.state != ClusterState::Moving));
        shown.truncate(MOST_WITH_ROWS);
    }
    let mut rows = vec![
        ["CLUSTER", "RELEASE", "PODS READY", "TRAFFIC", "STATE"].map(|it| Style::Dim.paint(it)).to_vec(),
    ];
    rows.extend(shown.iter().flat_map(|it| rows_of(it)));
    let mut text = if rows.len() > 1 { table("", &rows) } else { String::new() };
    if is_cut {
        let rest = format!("And {} more: -o json has every cluster.", clusters.len() - shown.len());
        text += &(Style::Dim.paint(rest) + "\n");
    }
    match batch.filter(|_| !clusters.is_empty()) {
        Some(BatchProgress { number, count }) => {
            format!("Batch {number} of {count}\n{}\n{text}", summary(clusters))
        }
        None if is_cut => format!("Clusters\n{}\n{text}", summary(clusters)),
        None => text,
    }
}

fn summary(clusters: &[ClusterView]) -> String {
    let states =
        [("Done", ClusterState::Done), ("Moving", ClusterState::Moving), ("Waiting", ClusterState::Waiting)];
    let rows = states.map(|(word, state)| {
        let all = Vec::from_iter(clusters.iter().filter(|it| it.state == state).map(|it| plain(&it.name)));
        vec![word.into(), all.len().to_string(), list_up_to(MOST_NAMED, &all, ", ")]
    });
    table("  ", &rows)
}

fn bar(part: u32, whole: u32, style: Style) -> String {
    let filled = (u64::from(part) * BAR).div_ceil(u64::from(whole.max(1))).min(BAR) as usize;
    style.paint("█".repeat(filled)) + &Style::Dim.paint("░".repeat(BAR as usize - filled))
}

fn state_of(cluster: &ClusterView) -> String {
    let style = match cluster.standing {
        Standing::Achieved | Standing::Returned => Style::Green,
        Standing::Held | Standing::Unhealthy | Standing::NoAnswer | Standing::Skipped => Style::Yellow,
        Standing::Moving | Standing::Returning | Standing::Leaving => Style::Blue,
        Standing::Waiting | Standing::Left => Style::Dim,
    };
    let step = cluster.step.as_ref().map(|step| plain(&format!(" ({step})")));
    style.paint(cluster.standing) + &step.unwrap_or_default()
}

fn rows_of(cluster: &ClusterView) -> Vec<Vec<String>> {
    let name =
        plain(&format!("{}{}", cluster.name, if cluster.skipped.is_some() { " (skipped)" } else { "" }));
    let Some(sides) = &cluster.sides else { return vec![vec![name, Style::Yellow.paint("no answer")]] };
    if sides.is_empty() {
        return vec![vec![name, "-".into(), "-".into(), "-".into(), state_of(cluster)]];
    }
    let rows = sides.iter().enumerate().map(|(index, side)| {
        let style = Style::of_role(side.role);
        vec![
            if index == 0 { name.clone() } else { String::new() },
            format!("{} {}", style.paint(&side.release), Style::Dim.paint(side.role)),
            format!(
                "{} {}{}{}",
                bar(side.ready, side.wanted, style),
                side.ready,
                if side.ready > side.wanted { " → " } else { "/" },
                side.wanted
            ),
            format!("{} {}%", bar(side.traffic, 100, style), side.traffic),
            if index == 0 { state_of(cluster) } else { String::new() },
        ]
    });
    rows.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::SideView;

    #[test]
    fn two_hundred_clusters_take_a_few_lines_and_those_that_need_a_look_come_first() {
        let cluster = |index: u32| ClusterView {
            name: format!("eu-{index}"),
            step: None,
            achieved: index != 41,
            state: match index {
                ..40 => ClusterState::Done,
                40 | 41 => ClusterState::Moving,
                _ => ClusterState::Waiting,
            },
            standing: Standing::Achieved,
            steps: Vec::new(),
            variant: None,
            batch: Some(index / 2 + 1),
            skipped: None,
            sides: (index != 150).then(|| {
                vec![SideView { release: "v2".into(), role: "contender", ready: 1, wanted: 1, traffic: 100 }]
            }),
            workloads: Vec::new(),
            more_workloads: 0,
        };
        let text = cluster_table(
            &Vec::from_iter((0..200).map(cluster)),
            Some(BatchProgress { number: 21, count: 100 }),
        );
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.starts_with("Batch 21 of 100 Done 40 eu-0, eu-1,"), "{text}");
        assert!(words.contains("and 34 more Moving 2 eu-40, eu-41 Waiting 158 eu-42,"), "{text}");
        let first = Vec::from_iter(text.lines().skip(6).take(3).filter_map(|it| it.split(' ').next()));
        assert_eq!((first, text.lines().count()), (vec!["eu-150", "eu-41", "eu-40"], 15), "{text}");
    }
}
