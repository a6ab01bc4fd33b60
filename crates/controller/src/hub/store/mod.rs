//! What several reconcilers read or write. Nothing here knows of a reconciler.

pub mod annotations;
pub mod blocks;
pub mod bundles;
pub mod digest_key;
pub mod fleet;
pub mod listing;
pub mod namespaces;
pub mod releases;
pub mod sources;
pub mod strategies;
pub mod webhooks;

use std::sync::Arc;

use baton_core::model::AppKey;
use kube::Client;

pub use self::blocks::Blocks;
pub use self::bundles::BundleStore;
pub use self::digest_key::DigestKey;
pub use self::fleet::Fleet;
pub use self::listing::Listing;
pub use self::namespaces::Namespaces;
pub use self::releases::{ReleaseItem, ReleaseStore};
pub use self::sources::{ConfigSources, Freshness};
pub use self::strategies::Strategies;
pub use self::webhooks::Webhooks;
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
    pub listing: Arc<Listing>,
    pub namespaces: Arc<Namespaces>,
    pub releases: Arc<ReleaseStore>,
    pub sources: Arc<ConfigSources>,
    pub strategies: Arc<Strategies>,
    pub webhooks: Arc<Webhooks>,
}

impl Stores {
    pub fn new(client: Client) -> Self {
        let namespaces = Arc::<Namespaces>::default();
        let app_queue = Arc::<Queue<AppKey>>::default();
        Self {
            listing: Listing::new(app_queue.clone()).into(),
            app_queue,
            blocks: Arc::default(),
            bundles: BundleStore::new(client.clone()).into(),
            digest_key: DigestKey::new(client.clone()).into(),
            fleet: Arc::default(),
            releases: ReleaseStore::new(client.clone()).into(),
            sources: ConfigSources::new(client.clone()).into(),
            strategies: Strategies::new(namespaces.clone()).into(),
            webhooks: Webhooks::new(client.clone(), namespaces.clone()).into(),
            namespaces,
            client,
        }
    }
}
