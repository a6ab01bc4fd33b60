//! What a history in Incremental mode has besides. It has its own generator, so it changes no other history.

use fastrand::Rng;

use crate::CLUSTERS;

const MOST_WORKLOADS: usize = 3;
const WORKLOADS: [&str; 6] = ["api", "admin", "db", "agent", "cache", "queue"];
/// What a release may change, besides those.
const ALWAYS_THERE: [&str; 5] = ["web", "worker", "settings", "rules", "db-rules"];

pub struct Incremental {
    rng: Rng,
    workloads: Vec<&'static str>,
    /// The parts that change a workload, or add to it.
    additions: Vec<&'static str>,
    switches_mode: bool,
}

impl Incremental {
    /// For a third of the seeds. What is adopted has only `web`.
    pub fn of(seed: u64, adopts: bool) -> Option<Self> {
        let mut rng = Rng::with_seed(seed.rotate_left(32) ^ 0x9e37_79b9_7f4a_7c15);
        if rng.u8(..3) > 0 {
            return None;
        }
        let mut workloads = Vec::from_iter(
            WORKLOADS.into_iter().filter(|it| !adopts && rng.u8(..6) < if *it == "db" { 3 } else { 2 }),
        );
        rng.shuffle(&mut workloads);
        workloads.truncate(MOST_WORKLOADS);
        let additions = ["rules", "db-rules", "db-budget", "db-parallel"].into_iter();
        let additions =
            additions.filter(|it| (*it == "rules" || workloads.contains(&"db")) && rng.bool()).collect();
        Some(Self { switches_mode: rng.u8(..4) == 0, workloads, additions, rng })
    }

    /// Adds a release's parts, and gives its other options.
    pub fn release(&mut self, parts: &mut Vec<&'static str>) -> String {
        let is_full = self.switches_mode && self.rng.u8(..5) < 2;
        parts.extend(self.workloads.iter().filter(|_| self.rng.u8(..16) > 0));
        let has_db = parts.contains(&"db");
        let is_possible =
            |part: &&&str| (has_db || **part == "rules") && !(is_full && part.ends_with("rules"));
        parts.extend(self.additions.iter().filter(is_possible));
        let changes = self.workloads.iter().copied().chain(ALWAYS_THERE);
        let changes =
            Vec::from_iter(changes.filter(|it| self.rng.u8(..6) < if *it == "settings" { 1 } else { 3 }));
        format!(
            " strategy.mode={} changes={}",
            if is_full { "Full" } else { "Incremental" },
            changes.join(",")
        )
    }

    /// A line to follow a release at once.
    pub fn canary_pods(&mut self, version: usize) -> Option<String> {
        let pods = ["db-0", "db-1", "db-0,db-2"][self.rng.usize(..3)];
        (self.workloads.contains(&"db") && self.rng.u8(..3) == 0)
            .then(|| format!("at-once annotate v{version} canary-pods={pods}"))
    }

    /// What `break` is to name: a release, or only its config.
    pub fn broken(&mut self, version: usize) -> String {
        let has_config = self.additions.iter().any(|it| it.ends_with("rules"));
        format!("v{version}{}", if has_config && self.rng.bool() { "-config" } else { "" })
    }

    /// Something that happens to the nodes.
    pub fn node_change(&mut self) -> Option<String> {
        let (workload, command) = [("db", "drain db-0"), ("agent", "add-node")][self.rng.usize(..2)];
        (self.workloads.contains(&workload) && self.rng.u8(..3) == 0)
            .then(|| format!("{command} in {}", CLUSTERS[self.rng.usize(..CLUSTERS.len())]))
    }
}
