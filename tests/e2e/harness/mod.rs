//! What the tests are written with. Everything here blocks, and fails by panicking.

mod api;
mod app;
mod browser;
mod draft;
mod fleet;
pub mod frontend;
pub mod gateway;
mod guard;
mod metrics_api;
pub mod netns;
pub mod network;
pub mod node;
mod person;
mod prometheus;
mod proxy;
mod receiver;
mod release;
pub mod released;
mod repository;
mod strategy;
mod tunnel;
mod wait;

pub use api::{Cluster, Kind, name_of};
pub use app::App;
pub use baton::sandbox::Fault;
pub use browser::Browser;
pub use draft::{
    Draft, autoscaler, budget, config_map, daemon_set, deployment, secret, service, stateful_set, step,
};
pub use fleet::{
    Exclusive, baton, block_on, controller_log, hub, joined_kubeconfig, kubectl, member, sandbox,
    search_path, serve, tools, try_kubectl,
};
pub use person::{Person, Served, http_call, http_get};
pub use prometheus::Prometheus;
pub use proxy::{Call, Disturbance, Interruption, Proxy};
pub use receiver::Receiver;
pub use release::{Release, Status};
pub use repository::{Chart, Repository, helm};
pub use serde_json::{Value, json};
pub use strategy::Strategy;
pub use tunnel::Tunnel;
pub use wait::{assert_mentions, eventually, remains, squeezed, wait_until, wait_until_steady};

/// The member in wave `early` and region `eu`.
pub const EARLY: &str = "member-1";
/// The member in wave `late` and region `us`.
pub const LATE: &str = "member-2";
pub const BOTH: [&str; 2] = [EARLY, LATE];

pub const SYSTEM: &str = "baton-system";
