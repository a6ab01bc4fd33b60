//! Baton, a release orchestrator for Kubernetes.
//!
//! The product is the `baton` program and its kinds. This library exists so that the program and
//! its tests share code, and promises no stable Rust interface.

mod cli;
mod dashboard;
mod forecast;
mod http_api;
mod hub;
mod ship;
mod shipper;
mod text;
mod view;

#[cfg(feature = "sandbox")]
pub use baton_sandbox as sandbox;
pub use cli::run;
