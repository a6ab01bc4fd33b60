//! A step's gate: its soak and its checks, from when the step is achieved until the rollout leaves it.

use baton_api::{Check, CheckResult, Step};
use jiff::{SignedDuration, Timestamp};

use super::progress::{ClusterRollout, Progress};
use super::record::{Gate, Record};
use crate::model::{
    CheckRequest, Hold, Measurement, Names, PodPattern, Report, names_pods, names_the_incumbent,
};

/// A soak is written down in about this many parts, and a restart loses at most one.
const PARTS: i32 = 20;
const SHORTEST_PART: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_PART: SignedDuration = SignedDuration::from_secs(30);

/// One check in one cluster.
pub struct ClusterCheck<'a> {
    pub cluster: &'a str,
    pub check: &'a Check,
    pub latest: Option<&'a Measurement>,
    /// The name of the release's bundle there.
    bundle: String,
    /// Without the pods, which only a run needs.
    names: Names,
    report: Option<&'a Report>,
    is_suspended: bool,
}

impl ClusterCheck<'_> {
    pub fn key(&self) -> String {
        format!("{}/{}", self.cluster, self.check.name)
    }

    /// None while its pods are unknown: a run against no pod could pass, or fail, for no reason.
    fn names_to_run(&self) -> Option<Names> {
        let names = self.names.clone();
        if self.check.prometheus.as_ref().is_some_and(|it| !names_pods(&it.query)) {
            return Some(names);
        }
        let [pods, incumbent_pods] = PodPattern::of_sides(self.report?, &names.release, &names.incumbent);
        Some(Names { pods, incumbent_pods, ..names })
    }

    /// A pass from before the soak's end says nothing of its last minutes.
    pub fn passes(&self, gate: &Gate) -> bool {
        self.latest.is_some_and(|it| {
            it.result == CheckResult::Passed && gate.soaked_at.is_some_and(|end| it.at >= end)
        })
    }
}

fn soak_of(step: &Step) -> SignedDuration {
    step.soak.unwrap_or_default().0
}

fn part_of(step: &Step) -> SignedDuration {
    (soak_of(step) / PARTS).clamp(SHORTEST_PART, LONGEST_PART)
}

pub fn cluster_checks<'a>(progress: &Progress<'a>, step: &'a Step, gate: &Gate) -> Vec<ClusterCheck<'a>> {
    let (app, release) = (progress.rollout.app, &progress.rollout.record.installs().label);
    let has_pods = |it: &&ClusterRollout| {
        progress.rollout.step_in(it.recorded, it.member).is_some_and(|step| step.capacity.contender > 0)
    };

    let mut cluster_checks = Vec::new();
    for cluster in progress.awaited().filter(has_pods) {
        let names = Names {
            release: release.clone(),
            incumbent: cluster.recorded.incumbent.as_ref().map(|it| it.label.clone()).unwrap_or_default(),
            application: app.name.clone(),
            namespace: app.namespace.clone(),
            cluster: cluster.name.into(),
            ..Names::default()
        };
        // A comparison with the incumbent has no meaning where there is none.
        let applies = |check: &&Check| {
            !names.incumbent.is_empty()
                || check.prometheus.as_ref().is_none_or(|it| !names_the_incumbent(&it.query))
        };
        cluster_checks.extend(step.checks.iter().filter(applies).map(|check| {
            ClusterCheck {
                cluster: cluster.name,
                check,
                latest: app
                    .measurements
                    .get(&(cluster.name.into(), check.name.clone()))
                    .filter(|it| it.at >= gate.began),
                bundle: progress.rollout.record.release_in(cluster.recorded).bundle,
                names: names.clone(),
                report: cluster.latest,
                is_suspended: cluster.intent.is_some_and(|intent| intent.suspended)
                    || cluster.recorded.is_waiting_to_catch_up(),
            }
        }));
    }
    cluster_checks
}

fn is_healthy(progress: &Progress) -> bool {
    progress.missing_evidence().is_none()
        && progress.awaited().all(|cluster| {
            let only_the_incumbent_lags = matches!(cluster.holds(), [Hold::Incumbent { .. }]);
            (cluster.achieved || only_the_incumbent_lags)
                && progress.own(cluster).is_none_or(|own| own.trouble.is_none())
        })
}

/// Why nothing that could happen at a step would show whether the contender is sound.
#[derive(Clone, Copy, PartialEq)]
pub enum NoEvidence {
    /// Each cluster that the step selects is skipped, and does not answer.
    Skipped,
    /// A check compares with the incumbent, which runs only in clusters that later steps reach.
    NoIncumbent,
}

impl Progress<'_> {
    pub fn missing_evidence(&self) -> Option<NoEvidence> {
        let step = self.gated_step().filter(|_| self.step_error().is_none())?;
        let gate = self.rollout.record.gate.as_ref();
        if !self.in_step().any(|cluster| cluster.awaited) {
            let has_passed = step.checks.is_empty() && gate.is_some_and(|gate| gate.soaked_at.is_some());
            return (!has_passed).then_some(NoEvidence::Skipped);
        }
        let has_incumbent = self.placed().any(|cluster| cluster.recorded.incumbent.is_some());
        (has_incumbent && self.checks_left_out(step).next().is_some()).then_some(NoEvidence::NoIncumbent)
    }

    /// The checks that run in no cluster, as each would compare with an incumbent that is not there.
    pub fn checks_left_out<'s>(&self, step: &'s Step) -> impl Iterator<Item = &'s Check> {
        let run = Vec::from_iter(
            cluster_checks(self, step, &Gate::default()).iter().map(|it| it.check.name.clone()),
        );
        step.checks.iter().filter(move |check| !run.contains(&check.name))
    }

    /// Whether the gate lets a first release through though none of its checks could run.
    pub fn passes_unchecked(&self, record: &Record) -> bool {
        self.gated_step().is_some_and(|step| {
            !step.checks.is_empty() && self.checks_left_out(step).count() == step.checks.len()
        }) && self.missing_evidence().is_none()
            && !self.is_gated(record)
    }

    /// Whether a soak or a check has yet to let the rollout go on.
    pub fn is_gated(&self, record: &Record) -> bool {
        record
            .gate
            .as_ref()
            .zip(self.step())
            .is_some_and(|(gate, step)| !gate.passes(&cluster_checks(self, step, gate)))
    }
}

impl Gate {
    pub fn begin(now: Timestamp) -> Self {
        Self { began: now, ..Self::default() }
    }

    pub fn passes(&self, cluster_checks: &[ClusterCheck]) -> bool {
        self.failed.is_none()
            && self.soaked_at.is_some()
            && cluster_checks.iter().all(|check| check.passes(self))
    }

    /// Takes in the time that has gone by, and the results that have come.
    pub fn watch(&mut self, progress: &Progress, step: &Step) {
        let (now, is_healthy) = (progress.rollout.app.now, is_healthy(progress));
        self.soak(step, is_healthy && self.failed.is_none(), now);
        let cluster_checks = cluster_checks(progress, step, self);
        self.judge(&cluster_checks, is_healthy, progress.rollout.release.strategy.progress_deadline.0, now);
    }

    fn soak(&mut self, step: &Step, is_healthy: bool, now: Timestamp) {
        if let Some(since) = self.healthy_since.filter(|_| is_healthy) {
            // A longer gap is time in which nobody was looking.
            let observed = now.duration_since(since).clamp(SignedDuration::ZERO, part_of(step) * 2);
            if observed >= part_of(step).min(soak_of(step) - self.soaked) || now < since {
                (self.soaked, self.healthy_since) = (self.soaked + observed, Some(now));
            }
        }
        if self.soaked >= soak_of(step) {
            self.soaked_at.get_or_insert(now);
        }
        self.healthy_since =
            self.healthy_since.or(Some(now)).filter(|_| is_healthy && self.soaked_at.is_none());
    }

    fn judge(
        &mut self,
        cluster_checks: &[ClusterCheck],
        is_healthy: bool,
        deadline: SignedDuration,
        now: Timestamp,
    ) {
        for (check, latest) in cluster_checks.iter().filter_map(|check| Some((check, check.latest?))) {
            let (count, last) = self.failures.get(&check.key()).copied().unwrap_or_default();
            if latest.result == CheckResult::Failed && latest.at > last && self.failed.is_none() {
                self.failures.insert(check.key(), (count + 1, latest.at));
                let cause = format!("check {} failed ({})", check.check.name, latest.message);
                self.failed = (count >= check.check.failure_limit).then(|| (check.cluster.into(), cause));
            } else if check.passes(self) && self.failed.is_none() {
                // Or a long wait for a command would add up stray failures without end.
                self.failures.remove(&check.key());
            }
        }
        let is_judged = is_healthy && self.soaked_at.is_some() && self.failed.is_none();
        let not_passing =
            cluster_checks.iter().find(|check| is_judged && !check.passes(self) && !check.is_suspended);
        self.not_passing_since = not_passing.and(self.not_passing_since.or(Some(now)));
        // A run that began before the deadline may still be under way.
        let is_overdue = |it: &Measurement| {
            self.not_passing_since.is_some_and(|since| it.at.duration_since(since) >= deadline)
        };
        let overdue = cluster_checks.iter().find_map(|check| {
            Some((check, check.latest.filter(|it| it.result != CheckResult::Passed && is_overdue(it))?))
        });
        if let Some((check, latest)) = overdue {
            let cause = format!(
                "check {} has not passed within the progress deadline ({:?}: {})",
                check.check.name, latest.result, latest.message
            );
            self.failed = Some((check.cluster.into(), cause));
        }
    }

    /// When the soak has to be looked at again.
    pub fn requeue_at(&self, step: &Step) -> Option<Timestamp> {
        self.healthy_since?.checked_add(part_of(step).min(soak_of(step) - self.soaked)).ok()
    }

    pub fn check_requests(&self, progress: &Progress, step: &Step) -> Vec<CheckRequest> {
        // A failed Job stays, for its logs. And a Job is a write, which a suspension forbids.
        let is_run = |check: &ClusterCheck| {
            self.failed.is_none() && !(check.is_suspended && check.check.job.is_some())
        };
        let request = |check: ClusterCheck| {
            Some(CheckRequest {
                names: check.names_to_run()?,
                check: check.check.clone(),
                bundle: check.bundle,
                began: self.began,
                soaked_at: self.soaked_at,
                deadline: progress.rollout.release.strategy.progress_deadline.0,
            })
        };
        cluster_checks(progress, step, self).into_iter().filter(is_run).filter_map(request).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn step() -> Step {
        let sides = json!({"incumbent": 1, "contender": 1});
        let checks = json!([{"name": "errors", "failureLimit": 1, "job": {}}]);
        serde_json::from_value(
            json!({"name": "a", "capacity": sides, "traffic": sides, "soak": "100s", "checks": checks}),
        )
        .unwrap()
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_soak_never_ends_before_enough_healthy_time_and_loses_little_of_it() {
        for seed in 0..2000 {
            let (mut random, mut gate) = (fastrand::Rng::with_seed(seed), Gate::begin(at(0)));
            let (mut healthy_seconds, mut breaks, mut is_healthy) = (0, 0, true);
            for second in 0.. {
                gate.soak(&step(), is_healthy, at(second));
                if gate.soaked_at.is_some() {
                    break;
                }
                healthy_seconds += i64::from(is_healthy);
                if random.u8(..20) == 0 {
                    (is_healthy, breaks) = (!is_healthy, breaks + i64::from(is_healthy));
                }
            }
            assert!((100..=100 + 5 * breaks).contains(&healthy_seconds), "seed {seed}: {healthy_seconds} s");
        }
    }

    #[test]
    fn a_check_that_is_told_the_pods_runs_only_once_they_are_known() {
        let query = |query| json!({"name": "a", "prometheus": {"query": query, "max": 1}});
        let job = json!({"name": "a", "job": {}});
        for (check, runs_blind) in [(query("up"), true), (query("up{a=~{{pods}}}"), false), (job, false)] {
            let check = serde_json::from_value(check).unwrap();
            let runs = |report| {
                let names = Names::default();
                let it = ClusterCheck {
                    cluster: "eu",
                    check: &check,
                    latest: None,
                    bundle: String::new(),
                    names,
                    report,
                    is_suspended: false,
                };
                it.names_to_run().is_some()
            };
            assert_eq!([None, Some(&Report::default())].map(runs), [runs_blind, true], "{check:?}");
        }
    }

    #[test]
    fn time_in_which_nobody_looked_is_not_soaked() {
        let mut gate = Gate::begin(at(0));
        [0, 5000].into_iter().for_each(|second| gate.soak(&step(), true, at(second)));
        assert_eq!((gate.soaked.as_secs(), gate.soaked_at), (10, None));
    }

    #[test]
    fn failures_count_once_each_and_only_a_pass_after_the_soak_opens_the_gate() {
        use CheckResult::{Error, Failed, NaN, NoData, Passed};
        // The soak ends at 100, and the deadline is 50 s later.
        for (results, expected) in [
            (&[(Passed, 99)][..], "waits"),
            (&[(Passed, 100)], "passes"),
            (&[(NoData, 100), (NaN, 110), (Error, 149)], "waits"),
            (&[(NoData, 100), (NoData, 150)], "fails"),
            (&[(Failed, 10), (Failed, 10), (Passed, 100)], "passes"),
            (&[(Failed, 10), (Passed, 20), (Failed, 30), (Passed, 100)], "fails"),
            (&[(Failed, 100), (Passed, 110), (Failed, 120)], "waits"),
        ] {
            let (step, mut gate, mut passes) =
                (step(), Gate { soaked_at: Some(at(100)), ..Gate::begin(at(0)) }, false);
            for (result, second) in results {
                let latest = Measurement { result: *result, message: String::new(), at: at(*second) };
                let cluster_checks = [ClusterCheck {
                    cluster: "eu",
                    check: &step.checks[0],
                    latest: Some(&latest),
                    bundle: String::new(),
                    names: Names::default(),
                    report: None,
                    is_suspended: false,
                }];
                gate.judge(&cluster_checks, true, SignedDuration::from_secs(50), at(100.max(*second)));
                passes = gate.passes(&cluster_checks);
            }
            let health = if passes {
                "passes"
            } else if gate.failed.is_some() {
                "fails"
            } else {
                "waits"
            };
            assert_eq!(health, expected, "{results:?}");
        }
    }
}
