//! The controller: it reads the hub and the members, asks `baton-core` what to do, and writes that.

pub mod chart;
pub mod checks;
pub mod history;
pub mod hub;
pub mod install;
pub mod member;
pub mod runtime;
pub mod server;
