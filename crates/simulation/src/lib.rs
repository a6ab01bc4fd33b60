//! Drives the real planners against a model of a hub and its members, on simulated time.
//!
//! A script says what people and clusters do. Scenarios are scripts written by hand, and run in a
//! fixed order. Histories are scripts made from a seed, and run in a random order with faults.
//! `docs/testing.md` describes both.

mod cluster;
mod coverage;
mod faults;
mod history;
mod hub;
mod needs;
mod promises;
mod script;
mod transcript;
mod worker;
mod world;

pub use coverage::Coverage;
pub use faults::Faults;
pub use history::history;
pub use script::Script;
pub use world::{Order, Planner, World};

/// The members of every scenario and history.
pub const CLUSTERS: [&str; 2] = ["early", "late"];
