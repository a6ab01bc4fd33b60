//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

pub(super) const POLL: Duration = Duration::from_millis(150);
/// Only a failing test waits this long, so it is generous enough for a loaded machine.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// Longer than a drain and the pause between two status writes together.
const OBSERVATION: Duration = Duration::from_secs(4);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(POLL);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Checks that something does not change, where Baton gives no sign of having decided against it.
/// A slow machine can make this miss a fault, but cannot make it fail.
#[track_caller]
pub fn remains(what: &str, holds: impl FnMut() -> bool) {
    assert!(held(holds), "it stopped being true that {what}");
}

/// Waits until `probe` has given the same value for as long as [`remains`] watches.
#[track_caller]
pub fn wait_until_steady<T: PartialEq>(what: &str, mut probe: impl FnMut() -> T) {
    wait_until(&format!("{what} stays the same"), || {
        let first = probe();
        held(|| probe() == first)
    });
}

pub(super) fn held(mut holds: impl FnMut() -> bool) -> bool {
    let end = Instant::now() + OBSERVATION;
    while holds() {
        if Instant::now() > end {
            return true;
        }
        sleep(POLL);
    }
    false
}

#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from: {text}");
    }
}

/// With one space between its words, so that the width of a table's columns does not matter.
pub fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
