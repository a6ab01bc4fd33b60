//! Baton's decisions, as pure functions. This crate has no client, no async runtime and no clock.
//!
//! `plan` builds on `bundle`, and both build on `model`.

pub mod bundle;
pub mod model;
pub mod plan;
