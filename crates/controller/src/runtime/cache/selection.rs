//! Which objects a cache lists, and which of them first.

use std::collections::BTreeMap;
use std::time::Instant;

use tokio::sync::watch::Sender;

/// Which objects a cache has. A string is a label selector.
#[derive(Default)]
pub struct Selection {
    pub labels: String,
    pub fields: String,
    pub urgent: Option<UrgentNamespaces>,
}

impl From<&str> for Selection {
    fn from(labels: &str) -> Self {
        Self { labels: labels.into(), ..Self::default() }
    }
}

/// Each with the time since which it has been urgent. Clones share them.
#[derive(Clone, Default)]
pub struct UrgentNamespaces(pub(super) Sender<BTreeMap<String, Instant>>);

impl UrgentNamespaces {
    pub fn add(&self, namespace: &str) {
        self.0.send_if_modified(|all| {
            !all.contains_key(namespace) && all.insert(namespace.into(), Instant::now()).is_none()
        });
    }

    pub fn since(&self, namespace: &str) -> Option<Instant> {
        self.0.borrow().get(namespace).copied()
    }

    pub fn clear(&self) {
        self.0.send_replace(BTreeMap::new());
    }

    /// The objects with these labels, of which those in urgent namespaces are listed first.
    pub fn first_of(&self, labels: &str) -> Selection {
        Selection { urgent: Some(self.clone()), ..labels.into() }
    }
}
