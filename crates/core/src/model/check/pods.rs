//! The pods of one side, as a regular expression.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use baton_api::Way;

use crate::model::{Report, WorkloadReport};

/// No pod can have this name. An empty expression would match each series that has no such label.
const NO_POD: &str = "NO_POD";
/// What Kubernetes adds to a generated name.
const RANDOM_LETTERS: usize = 5;

/// It has no quote, backslash or `$`, so it means the same in any PromQL string, in `grep -E` and in a pod's `env`.
#[derive(Clone, Debug, PartialEq)]
pub struct PodPattern(String);

impl PodPattern {
    /// Names share their starts, as in `(db-(0|1)|web-7d4b-(x2k9p|zq8rt))`. So a pod adds at most 6 bytes.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut endings = BTreeMap::<_, BTreeSet<_>>::new();
        for name in names.into_iter().map(super::plain) {
            let cut =
                name.rfind('-').map_or(0, |dash| dash + 1).max(name.len().saturating_sub(RANDOM_LETTERS));
            let (start, ending) = name.split_at(cut);
            endings.entry(start.to_owned()).or_default().insert(ending.to_owned());
        }
        let groups =
            endings.into_iter().map(|(start, all)| format!("{start}({})", Vec::from_iter(all).join("|")));
        match Vec::from_iter(groups).join("|").replace('.', "[.]") {
            groups if groups.is_empty() => Self::default(),
            groups => Self(format!("({groups})")),
        }
    }

    /// The contender's pods and the incumbent's, in the workloads that change.
    ///
    /// If the contender brings no workload of its own, the kept ones count, and their pods are both sides'.
    pub fn of_sides(report: &Report, contender: &str, incumbent: &str) -> [Self; 2] {
        let is_kept = |workload: &WorkloadReport| workload.way == Way::Kept;
        let mut changed = report.workloads.iter().filter(|it| !is_kept(it)).flat_map(|it| &it.releases);
        let counts_kept = !changed.any(|it| it.label == contender);
        [contender, incumbent].map(|label| {
            let own = report.workloads.iter().flat_map(|workload| {
                workload
                    .releases
                    .iter()
                    .filter(move |it| if is_kept(workload) { counts_kept } else { it.label == label })
            });
            Self::of(own.flat_map(|it| &it.pods).map(String::as_str))
        })
    }
}

impl Default for PodPattern {
    fn default() -> Self {
        Self(NO_POD.into())
    }
}

impl fmt::Display for PodPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;
    use crate::model::PodsReport;

    fn anchored(pattern: &PodPattern) -> Regex {
        Regex::new(&format!("^{pattern}$")).unwrap()
    }

    #[test]
    fn a_pattern_matches_its_pods_and_no_other() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(..20);
            let mut name = || {
                String::from_iter(
                    (0..random.usize(1..9)).map(|_| random.choice(['a', '0', '-', '.']).unwrap()),
                )
            };
            let pods = BTreeSet::from_iter((0..count).map(|_| name()));
            let pattern = anchored(&PodPattern::of(pods.iter().map(String::as_str)));
            for name in pods.iter().cloned().chain([String::new()]).chain((0..200).map(|_| name())) {
                assert_eq!(pattern.is_match(&name), pods.contains(&name), "seed {seed}: {name} by {pattern}");
            }
        }
        assert_eq!(PodPattern::of(["é\"`\\$(a)|.*"]).to_string(), "(______(a__[.]_))");
    }

    #[test]
    fn a_thousand_pods_take_about_six_kilobytes_however_long_their_names() {
        for start in ["shop-v2-web-7d4b9c8f6d-".to_owned(), format!("a-{}", "b".repeat(56))] {
            let pods = Vec::from_iter((0..1000).map(|pod| format!("{start}{pod:05}")));
            assert!(PodPattern::of(pods.iter().map(String::as_str)).to_string().len() < 6_100);
        }
    }

    #[test]
    fn a_side_has_its_pods_in_what_changes_or_else_the_kept_ones() {
        let workload = |way, name: &str, labels: &[&str]| {
            let side = |label: &&str| PodsReport {
                label: label.to_string(),
                pods: vec![format!("{name}-{label}")],
                ..Default::default()
            };
            WorkloadReport { way, releases: labels.iter().map(side).collect(), ..Default::default() }
        };
        let cart = workload(Way::Kept, "cart", &["v1"]);
        for (others, expected) in [
            (vec![], ["(cart-(v1))", "(cart-(v1))"]),
            (vec![workload(Way::Reload, "db", &["v2", "v3", "v4"])], ["(db-(v4))", "(db-(v2))"]),
            (
                vec![workload(Way::InPlace, "db", &["v2", "v4"]), workload(Way::SideBySide, "new", &["v4"])],
                ["(db-(v4)|new-(v4))", "(db-(v2))"],
            ),
            (vec![workload(Way::SideBySide, "new", &["v4"])], ["(new-(v4))", NO_POD]),
            (vec![workload(Way::SideBySide, "old", &["v2"])], ["(cart-(v1))", "(cart-(v1)|old-(v2))"]),
        ] {
            let report = Report { workloads: [vec![cart.clone()], others].concat(), ..Report::default() };
            assert_eq!(PodPattern::of_sides(&report, "v4", "v2").map(|it| it.to_string()), expected);
        }
    }
}
