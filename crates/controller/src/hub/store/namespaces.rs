//! The hub's namespaces.

use baton_api::Labels;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::runtime::{Cache, Cacheable, KUBE_SYSTEM};

pub struct CachedNamespace {
    labels: Labels,
    terminating: bool,
}

impl Cacheable for CachedNamespace {
    type Object = Namespace;
    type Group = String;

    fn read(namespace: &Namespace, _: Option<&Self>) -> Option<(String, Self)> {
        let (labels, terminating) =
            (namespace.labels().clone(), namespace.metadata.deletion_timestamp.is_some());
        Some((namespace.name_any(), Self { labels, terminating }))
    }
}

#[derive(Default)]
pub struct Namespaces {
    pub cache: Cache<CachedNamespace>,
}

impl Namespaces {
    pub fn labels(&self, name: &str) -> Option<Labels> {
        self.cache.get(None, name).map(|namespace| namespace.value.labels.clone())
    }

    pub fn is_terminating(&self, name: &str) -> bool {
        self.cache.get(None, name).is_some_and(|namespace| namespace.value.terminating)
    }

    /// Whether this is the UID of the hub's own `kube-system` namespace.
    pub fn is_hub_id(&self, cluster_id: &str) -> bool {
        self.cache.get(None, KUBE_SYSTEM).is_some_and(|namespace| namespace.uid == cluster_id)
    }
}
