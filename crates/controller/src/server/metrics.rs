//! `/metrics`. No label holds a namespace or an application, so their number does not grow with the fleet's.

use std::fmt::Display;
use std::sync::Arc;

use baton_api::{HistoryEntry, Phase};
use parking_lot::Mutex;

/// In seconds.
const BUCKETS: [f64; 9] = [1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];

pub trait Gauges: Send + Sync {
    fn read(&self) -> Snapshot;
}

#[derive(Default)]
pub struct Snapshot {
    pub phases: Vec<(Phase, usize)>,
    pub unhealthy_incumbents: usize,
    pub queues: Vec<(&'static str, usize)>,
    pub members: Vec<(String, bool)>,
}

#[derive(Default)]
pub struct Metrics {
    /// Set while this controller leads.
    gauges: Mutex<Option<Arc<dyn Gauges>>>,
    counts: Mutex<Counts>,
}

#[derive(Clone, Default)]
struct Counts {
    forces: u64,
    steps: u64,
    step_seconds: f64,
    steps_within: [u64; BUCKETS.len()],
}

pub struct Leading<'a>(&'a Metrics);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.gauges.lock().take();
    }
}

impl Metrics {
    pub fn lead(&self, gauges: Arc<dyn Gauges>) -> Leading<'_> {
        *self.gauges.lock() = Some(gauges);
        Leading(self)
    }

    pub fn count(&self, earlier: &[HistoryEntry], news: &[HistoryEntry]) {
        let mut counts = self.counts.lock();
        counts.forces += news.iter().filter(|entry| entry.event == "Forced").count() as u64;
        // A step begins when the one before ends, or when a rollout that rested moves again.
        let mut moves = earlier.iter().rev().take_while(|it| {
            !["WaitingForCommand", "Soaking", "Queued", "Aborted"].contains(&it.event.as_str())
        });
        let began = moves.clone().find(|it| it.event == "StepAchieved").or_else(|| moves.by_ref().last());
        if let Some((began, ended)) = began.zip(news.iter().find(|entry| entry.event == "StepAchieved")) {
            let seconds = ended.time.0.duration_since(began.time.0).as_secs_f64().max(0.0);
            counts.steps += 1;
            counts.step_seconds += seconds;
            counts
                .steps_within
                .iter_mut()
                .zip(BUCKETS)
                .for_each(|(count, bound)| *count += u64::from(seconds <= bound));
        }
    }

    pub fn render(&self) -> String {
        let (gauges, counts) = (self.gauges.lock().clone(), self.counts.lock().clone());
        let Snapshot { phases, unhealthy_incumbents, queues, members } =
            gauges.as_ref().map(|it| it.read()).unwrap_or_default();
        let label = |name: &str, value: &dyn Display| format!("{{{name}=\"{value}\"}}");
        let one = |value: f64| vec![(String::new(), value)];
        let buckets = BUCKETS
            .iter()
            .zip(counts.steps_within)
            .map(|(bound, count)| (format!("_bucket{}", label("le", bound)), count as f64));
        let totals = [
            ("_bucket{le=\"+Inf\"}", counts.steps as f64),
            ("_count", counts.steps as f64),
            ("_sum", counts.step_seconds),
        ];
        let families = [
            ("leader", "gauge", "Whether this controller is at work.", one(gauges.is_some().into())),
            (
                "releases",
                "gauge",
                "Releases by phase.",
                phases.iter().map(|(it, count)| (label("phase", it), *count as f64)).collect(),
            ),
            (
                "unhealthy_incumbents",
                "gauge",
                "Rollouts whose incumbent is unhealthy.",
                one(unhealthy_incumbents as f64),
            ),
            (
                "queue_depth",
                "gauge",
                "Work that is due and not begun.",
                queues.iter().map(|(it, depth)| (label("queue", it), *depth as f64)).collect(),
            ),
            (
                "member_reachable",
                "gauge",
                "Whether a member answers.",
                members.iter().map(|(it, is_up)| (label("cluster", it), f64::from(*is_up))).collect(),
            ),
            ("forces_total", "counter", "Forces seen by this process.", one(counts.forces as f64)),
            (
                "step_duration_seconds",
                "histogram",
                "From a step's start until it is achieved.",
                buckets.chain(totals.map(|(it, value)| (it.into(), value))).collect(),
            ),
        ];
        let family = |(name, kind, help, samples): (&str, &str, &str, Vec<(String, f64)>)| {
            let samples: String =
                samples.iter().map(|(rest, value)| format!("baton_{name}{rest} {value}\n")).collect();
            format!("# HELP baton_{name} {help}\n# TYPE baton_{name} {kind}\n{samples}")
        };
        families.into_iter().map(family).collect()
    }
}
