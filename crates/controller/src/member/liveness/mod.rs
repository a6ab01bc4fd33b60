//! Whether a member still counts as reachable, judged from its probes and the gaps in its watches.
//!
//! Nothing here reads a clock. A member that dies is lost at most 13 s later: the next probe goes
//! out within 5 s, and has 8 s for its answer.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::{Fault, Reason};
use crate::runtime::Gap;

const PROBE_EVERY: Duration = Duration::from_secs(3);
/// The bounds of the pause after a probe that failed, whatever its `Retry-After`.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// For a success or a 429. A 5xx does not count, since a load balancer gives those for a dead server.
pub const ANSWER_DEADLINE: Duration = Duration::from_secs(8);
const FAILED_CONNECTIONS: u32 = 4;
const LONGEST_THROTTLING: Duration = Duration::from_secs(30);
const LONGEST_GAP: Duration = Duration::from_secs(15);
const LONGEST_LIST: Duration = Duration::from_secs(60);

/// How a probe ended. One that is never answered has no outcome.
#[derive(Clone, Debug)]
pub enum Outcome {
    Success,
    Throttled { retry_after: Duration },
    Error { fault: Fault, retry_after: Duration },
    NoConnection(Fault),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Reachable,
    /// The server is there, and Baton cannot vouch for what it knows of it. The caches are kept,
    /// since to list everything again would add to the server's trouble.
    Stale(Fault),
    /// What comes back may be another server, or a restored one, so the caches are dropped.
    Lost(Fault),
}

pub struct Liveness {
    next_probe: Instant,
    /// The first probe or failure after the last success or 429.
    unanswered_since: Option<Instant>,
    /// The latest failure in that time.
    failure: Option<Fault>,
    /// In a row.
    failed_connections: u32,
    /// The first 429 after the last success.
    throttled_since: Option<Instant>,
}

impl Liveness {
    pub fn new(now: Instant) -> Self {
        Self {
            next_probe: now,
            unanswered_since: None,
            failure: None,
            failed_connections: 0,
            throttled_since: None,
        }
    }

    /// A probe does not wait for the one before it, so one that is lost on the way decides nothing.
    pub fn next_probe(&self) -> Instant {
        self.next_probe
    }

    pub fn sent(&mut self, now: Instant) {
        self.next_probe = now + PROBE_EVERY;
        self.unanswered_since.get_or_insert(now);
    }

    pub fn record(&mut self, outcome: Outcome, now: Instant) {
        let after = |asked: Duration| now + asked.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let failed = |next_probe, fault, failed_connections| Self {
            next_probe,
            unanswered_since: self.unanswered_since.or(Some(now)),
            failure: Some(fault),
            failed_connections,
            throttled_since: self.throttled_since,
        };
        *self = match outcome {
            Outcome::Success => Self::new(self.next_probe),
            Outcome::Throttled { retry_after } => {
                Self { throttled_since: self.throttled_since.or(Some(now)), ..Self::new(after(retry_after)) }
            }
            Outcome::Error { fault, retry_after } => failed(after(retry_after), fault, 0),
            Outcome::NoConnection(fault) => {
                failed(after(SHORTEST_PAUSE), fault, self.failed_connections.saturating_add(1))
            }
        };
    }

    /// Each gap comes with the name of what is watched.
    pub fn verdict(&self, gaps: &[(&str, Gap)], now: Instant) -> Verdict {
        let has_lasted = |since: Instant, limit| now.saturating_duration_since(since) >= limit;
        let is_unanswered = self.unanswered_since.is_some_and(|since| has_lasted(since, ANSWER_DEADLINE));
        match &self.failure {
            Some(it) if it.is_refusal() || is_unanswered || self.failed_connections >= FAILED_CONNECTIONS => {
                return Verdict::Lost(it.clone());
            }
            None if is_unanswered => {
                let silent = format!("the API server has not answered for {} s", ANSWER_DEADLINE.as_secs());
                return Verdict::Lost(Fault::new(Reason::Timeout, silent));
            }
            _ => {}
        }

        let mut stale =
            self.throttled_since.filter(|since| has_lasted(*since, LONGEST_THROTTLING)).map(|_| {
                let seconds = LONGEST_THROTTLING.as_secs();
                let message =
                    format!("the API server answers 429, and no probe has succeeded for {seconds} s");
                Fault::new(Reason::Unreachable, message)
            });
        for (what, gap) in gaps {
            stale = stale.or(match gap.error.as_deref().map(Fault::of_call) {
                Some(fault) if fault.is_refusal() => return Verdict::Lost(fault),
                Some(Fault { reason, message }) => has_lasted(gap.since, LONGEST_GAP)
                    .then(|| Fault::new(reason, format!("Baton cannot watch {what}: {message}"))),
                None => has_lasted(gap.since, LONGEST_LIST).then(|| {
                    Fault::new(Reason::Timeout, format!("the API server has not listed {what} in a minute"))
                }),
            });
        }
        stale.map_or(Verdict::Reachable, Verdict::Stale)
    }
}
