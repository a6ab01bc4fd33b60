//! What several reconcilers read or write. Nothing here knows of a reconciler.

pub mod annotations;
pub mod blocks;
pub mod bundles;
pub mod digest_key;
pub mod fleet;
pub mod namespaces;
pub mod releases;
pub mod sources;

use std::sync::Arc;

use baton_core::model::AppKey;
use kube::Client;

pub use self::blocks::Blocks;
pub use self::bundles::BundleStore;
pub use self::digest_key::DigestKey;
pub use self::fleet::Fleet;
pub use self::namespaces::Namespaces;
pub use self::releases::{ReleaseItem, ReleaseStore};
pub use self::sources::{ConfigSources, Freshness};
use crate::runtime::Queue;

/// For wiring only: a reconciler's constructor takes what it needs, and keeps nothing else.
pub struct Stores {
    pub client: Client,
    /// The applications whose Releases are to be reconciled.
    pub app_queue: Arc<Queue<AppKey>>,
    pub blocks: Arc<Blocks>,
    pub bundles: Arc<BundleStore>,
    pub digest_key: Arc<DigestKey>,
    pub fleet: Arc<Fleet>,
    pub namespaces: Arc<Namespaces>,
    pub releases: Arc<ReleaseStore>,
    pub sources: Arc<ConfigSources>,
}

impl Stores {
    pub fn new(client: Client) -> Self {
        Self {
            app_queue: Arc::default(),
            blocks: Arc::default(),
            bundles: BundleStore::new(client.clone()).into(),
            digest_key: DigestKey::new(client.clone()).into(),
            fleet: Arc::default(),
            namespaces: Arc::default(),
            releases: ReleaseStore::new(client.clone()).into(),
            sources: ConfigSources::new(client.clone()).into(),
            client,
        }
    }
}
