//! Makes a script from a seed: what people and clusters do to an application or two, and when.

use fastrand::Rng;

use crate::CLUSTERS;

const MOST_RELEASES: usize = 4;
const SIZES: [u32; 5] = [1, 2, 3, 4, 7];
const STRATEGIES: [&str; 8] = [
    "",
    "staging,canary",
    "staging,canary",
    "blue,green",
    "tenth,most",
    "early,half",
    "staging,soak",
    "few,checked",
];
const PARTS: [&str; 7] = ["account", "autoscaler", "hooks", "route", "settings", "flags", "secret"];

/// What may happen in one history, besides releases that are steered, aborted and deleted.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    BrokenPods,
    Refusals,
    Outages,
    Blocks,
    Suspensions,
    FailingChecks,
}

struct Generator {
    rng: Rng,
    lines: Vec<String>,
    size: u32,
    has_worker: bool,
    parts: Vec<&'static str>,
    adopts: bool,
    changes_clusters: bool,
    trouble: Trouble,
    /// The steps of each release, by its version.
    steps: Vec<Vec<&'static str>>,
    /// What ends the trouble that is going on.
    remedies: Vec<String>,
}

pub fn history(seed: u64) -> String {
    use Trouble::*;
    let mut rng = Rng::with_seed(seed);
    let troubles =
        [BrokenPods, BrokenPods, BrokenPods, Refusals, Outages, Blocks, Suspensions, FailingChecks];
    let mut generator = Generator {
        lines: Vec::new(),
        size: SIZES[rng.usize(..SIZES.len())],
        has_worker: rng.u8(..4) == 0,
        parts: PARTS
            .into_iter()
            .filter(|part| rng.u8(..4) == 0 || (*part == "settings" && rng.bool()))
            .collect(),
        adopts: rng.u8(..8) == 0,
        changes_clusters: rng.u8(..5) == 0,
        trouble: troubles[rng.usize(..troubles.len())],
        steps: Vec::new(),
        remedies: Vec::new(),
        rng,
    };
    // What is adopted has no worker to take over from the contender's.
    generator.has_worker &= !generator.adopts;
    generator.write();
    generator.lines.join("\n")
}

impl Generator {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn write(&mut self) {
        let has_neighbour = self.one_in(6) && !self.adopts;
        if has_neighbour {
            self.lines.push("budget maxConcurrent=1".into());
        }
        if self.adopts {
            self.lines.push(format!(
                "run replicas={} {}",
                self.size,
                if self.rng.bool() { "in late" } else { "" }
            ));
        }
        if self.parts.contains(&"secret") && !self.adopts && self.one_in(3) {
            self.lines.push("create-secret in early".into());
            self.remedies.push("create-secret".into());
        } else {
            self.lines.push("create-secret".into());
        }
        let first = self.release(!self.adopts);
        self.lines.push(first);
        for turn in 0..self.rng.usize(2..=7) {
            if has_neighbour && self.rng.bool() {
                self.lines.push(format!("release cart-v{turn} replicas=2 targetStep=full"));
            }
            self.add_command();
        }
        self.lines.append(&mut self.remedies);
        // Where a cluster has no incumbent, an overtaken release serves on at whatever size it had
        // reached, which faults may change. So these histories end with one that takes over.
        if self.changes_clusters || self.adopts {
            let last = self.release(true);
            self.lines.push(last);
        }
    }

    fn release(&mut self, at_once: bool) -> String {
        let version = self.steps.len();
        let trouble = self.trouble;
        let strategy = match trouble {
            _ if at_once => "",
            Trouble::FailingChecks if self.rng.bool() => "few,checked",
            _ => self.pick(&STRATEGIES),
        };
        self.steps.push(strategy.split(',').filter(|step| !step.is_empty()).chain(["full"]).collect());
        let size = if self.one_in(5) && !self.adopts && !self.parts.contains(&"autoscaler") {
            self.pick(&SIZES)
        } else {
            self.size
        };
        let mut parts = self.parts.clone();
        // The first release always completes, so it must not wait for the Secret.
        parts.retain(|part| !self.one_in(8) && (version > 0 || *part != "secret"));
        parts.extend(self.has_worker.then_some("worker"));
        let target = self.steps[version][self.rng.usize(..=3).min(self.steps[version].len() - 1)];
        let mut line = format!(
            "release v{version} steps={strategy} targetStep={target} replicas={size} with={} strategy.progressDeadline=60s",
            parts.join(",")
        );
        let placement = format!(" placement.selector.matchLabels.wave={}", self.pick(&CLUSTERS));
        for (option, is_set) in [
            (" strategy.onFailure=Abort", self.one_in(6)),
            (" strategy.preview=true", self.one_in(8)),
            (" adopt=true", self.adopts),
            (&placement, self.changes_clusters && !self.one_in(3)),
            (" manifests.0.spec.paused=true", !at_once && self.one_in(30)),
        ] {
            line += if is_set { option } else { "" };
        }
        line
    }

    fn add_command(&mut self) {
        let newest = self.steps.len() - 1;
        let any = if self.rng.bool() { newest } else { self.rng.usize(..=newest) };
        let (is_troubled, has_contender) = (!self.remedies.is_empty(), newest > 0 || self.adopts);
        // How far a rollout got before its trouble decides whether it can finish, and faults may
        // delay it. So during trouble, only what starts the steps afresh comes in mid-flight.
        let (command, may_interrupt) = match if has_contender { self.rng.u8(..18) } else { 0 } {
            0..=2 if self.steps.len() < MOST_RELEASES => (self.release(false), true),
            0..=6 => (format!("target v{newest} {}", self.pick(&self.steps[newest].clone())), !is_troubled),
            7..=9 if self.one_in(4) => (format!("retry v{newest}"), !is_troubled),
            7..=9 => (format!("abort v{newest}"), true),
            10 => (format!("delete v{any}"), !is_troubled),
            11 | 12 if is_troubled => (self.waiver(newest), false),
            13 if is_troubled => return self.lines.append(&mut self.remedies),
            14 if self.parts.contains(&"autoscaler") => {
                (format!("autoscale {} in early", self.rng.u32(7..=9)), false)
            }
            15 if self.parts.contains(&"flags") => (format!("flags {}", self.lines.len()), !is_troubled),
            _ => (self.start_trouble(newest), false),
        };
        let interrupts = has_contender && may_interrupt && !self.one_in(3);
        self.lines.push(if interrupts {
            format!("after {} {command}", self.rng.u32(..120))
        } else {
            command
        });
    }

    fn start_trouble(&mut self, newest: usize) -> String {
        let (version, cluster) = (self.rng.usize(..=newest + 1), self.pick(&CLUSTERS));
        let trouble = self.trouble;
        let (command, remedy) = match trouble {
            Trouble::BrokenPods if self.parts.contains(&"hooks") && self.one_in(3) => {
                let removals =
                    (0..=MOST_RELEASES).map(|version| format!("\nat-once remove v{version}-pre-migrate"));
                (
                    format!("break pre-migrate crash in {cluster}"),
                    format!("fix{}", String::from_iter(removals)),
                )
            }
            Trouble::BrokenPods => (
                format!("break v{version} crash {} in {cluster}", self.pick(&["", "running=0"])),
                "fix".into(),
            ),
            Trouble::Refusals => {
                let name = self.pick(&["pods", "shop", "flags", &format!("v{version}-web")]).to_owned();
                (format!("refuse {name} in {cluster}"), "allow".into())
            }
            Trouble::Outages => (format!("disconnect in {cluster}"), "connect".into()),
            Trouble::Blocks => ("block".into(), "unblock".into()),
            Trouble::Suspensions if self.rng.bool() => {
                (format!("cluster suspend=why in {cluster}"), "cluster suspend=null".into())
            }
            Trouble::Suspensions => {
                (format!("annotate v{newest} suspend=why"), format!("annotate v{newest} suspend-"))
            }
            Trouble::FailingChecks => {
                let version = newest + self.rng.usize(..2);
                (
                    format!("check v{version} {} in {cluster}", self.pick(&["Failed", "NoData"])),
                    "# none".into(),
                )
            }
        };
        self.remedies.push(remedy);
        command
    }

    /// What a person does to get past the trouble.
    fn waiver(&mut self, version: usize) -> String {
        let trouble = self.trouble;
        let annotation = match trouble {
            Trouble::BrokenPods | Trouble::Refusals if self.one_in(5) => "force-continue-".into(),
            Trouble::BrokenPods | Trouble::Refusals => "force-continue=outage".into(),
            Trouble::Outages | Trouble::Suspensions => format!("skip-clusters={}", self.pick(&CLUSTERS)),
            Trouble::Blocks => "override-block=shop/holiday".into(),
            Trouble::FailingChecks => "skip-gates=urgent".to_owned(),
        };
        format!("annotate v{version} {annotation}")
    }
}
