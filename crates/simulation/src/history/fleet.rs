//! A history on four clusters that differ, and that join and drain. One in four takes its Service from another application.

use fastrand::Rng;

const CLUSTERS: [&str; 4] = ["early", "late", "third", "fourth"];
const STRATEGIES: [&str; 7] =
    ["", "pairs", "singles", "staging,pairs", "nowhere,checked-halves", "singles,pairs", "nowhere,canary"];
const PARTS: [&str; 6] = ["big-eu", "changed-in-us", "own-name", "settings", "hooks", "account"];
const CLUSTER_CHANGES: [&str; 5] = [
    "spec.draining=closing",
    "spec.draining=null",
    "spec.unschedulable=false",
    "labels.env=test",
    "labels.env=prod",
];

pub fn history(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut lines =
        Vec::from(["clusters third fourth", "cluster labels.env=prod", "follow 5s"].map(String::from));
    lines.extend(
        CLUSTERS[1..]
            .iter()
            .filter(|_| rng.u8(..3) == 0)
            .map(|it| format!("cluster spec.unschedulable=true in {it}")),
    );
    lines.extend((rng.u8(..4) == 0).then(|| "budget maxConcurrent=1".into()));
    let parts = Vec::from_iter(PARTS.into_iter().filter(|_| rng.bool()));
    let release = |rng: &mut Rng, version: usize, steps: &str, target: &str| {
        // The other overrides come and go.
        let parts =
            Vec::from_iter(parts.iter().copied().filter(|it| *it == "big-eu" || rng.u8(..6) > 0)).join(",");
        let changes = if rng.u8(..3) == 0 { "" } else { "web" };
        format!(
            "release v{version} steps={steps} targetStep={target} replicas=2 with={parts} changes={changes} \
             strategy.mode=Incremental strategy.progressDeadline=60s placement.selector.matchLabels.env=prod"
        )
    };
    if rng.u8(..4) == 0 {
        lines.push("offer shop".into());
        lines.push(release(&mut rng, 0, "staging,alone", "alone"));
        lines.push(["target v0 staging", "abort v0\nretry v0"][rng.usize(..2)].into());
        lines.push("target v0 full".into());
    } else {
        let steps = STRATEGIES[rng.usize(..STRATEGIES.len())];
        lines.push(release(&mut rng, 0, steps, "full"));
    }

    let mut newest = 0;
    for _ in 0..rng.usize(3..=7) {
        let cluster = CLUSTERS[rng.usize(..CLUSTERS.len())];
        match rng.u8(..10) {
            0..=2 if newest < 3 => {
                newest += 1;
                let steps = STRATEGIES[rng.usize(..STRATEGIES.len())];
                let target =
                    steps.split(',').next().filter(|it| !it.is_empty() && rng.bool()).unwrap_or("full");
                let line = release(&mut rng, newest, steps, target);
                lines.push(format!("after {} {line}", rng.u32(..200)));
            }
            3 if newest > 0 => lines.push(format!("after {} abort v{newest}", rng.u32(..300))),
            4 => lines.push(format!("target v{newest} full")),
            // The application always has `early` to go to.
            _ if cluster == CLUSTERS[0] => {}
            _ => lines.push(format!(
                "cluster {} in {cluster}",
                CLUSTER_CHANGES[rng.usize(..CLUSTER_CHANGES.len())]
            )),
        }
    }
    // Which clusters an unfinished rollout has depends on whether it began before a change of them had settled.
    lines.push(release(&mut rng, newest + 1, "", "full"));
    lines.join("\n")
}
