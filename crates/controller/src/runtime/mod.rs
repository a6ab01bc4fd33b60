//! What the hub and the members both need to talk to an API server.

mod apply;
mod cache;
mod call;
mod client;
mod config;
pub mod proxy;
mod queue;
mod retry;
mod write_fence;

pub use apply::apply;
pub use cache::{Cache, Cacheable, Gap, Guarded, Item, Selection, Unreadable, Update, UrgentNamespaces};
pub use call::{
    AFTER_A_FAILURE, AFTER_A_STALE_VIEW, DEADLINE, ONLY_IF_ABSENT, apply_params, deadline, explain, if_same,
    is_missing, is_outdated, pages, patch_params, retries, root_cause, until, within,
};
pub use client::client;
pub use config::{ConfigObject, config_api, explain_about, explain_redacted};
pub use queue::{Priority, Queue};
pub use retry::{Repeat, SendOnce, retry_after};
pub use write_fence::WriteFence;

/// Every cluster has this namespace for life, so its UID tells clusters apart.
pub const KUBE_SYSTEM: &str = "kube-system";
