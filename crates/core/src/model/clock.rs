use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};

/// The time that a plan is made for. It remembers the first moment at which one of its answers
/// would change, so that the caller knows when to plan again.
#[derive(Debug)]
pub struct Clock {
    now: Timestamp,
    next_change: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, next_change: Cell::new(None) }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether `wait` has passed since `start`.
    pub fn passed(&self, start: Timestamp, wait: SignedDuration) -> bool {
        // The start may come from a node whose clock is ahead. No wait is still no wait.
        if wait.is_zero() {
            return true;
        }
        let end = start.checked_add(wait).unwrap_or(Timestamp::MAX);
        if end > self.now {
            self.next_change.set(Some(self.next_change.get().map_or(end, |next| next.min(end))));
        }
        end <= self.now
    }

    pub fn time_to_next_change(&self) -> Option<std::time::Duration> {
        self.next_change().map(|when| self.now.duration_until(when).unsigned_abs())
    }

    pub fn next_change(&self) -> Option<Timestamp> {
        self.next_change.get()
    }
}
