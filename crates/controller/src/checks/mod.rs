//! Runs the checks that need no member.

pub mod prometheus;
