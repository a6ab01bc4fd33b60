//! ReleaseContents: what a Release installs, in a form that the people of its namespace may read.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::{Release, ReleaseContent, ReleaseContentSpec};
use baton_core::bundle::{Bundle, BundleSet, ClusterOutlines};
use baton_core::model::AppKey;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Patch;
use kube::{Api, Client, Resource, ResourceExt};

use super::Outlined;
use crate::hub::store::{DigestKey, ReleaseItem, Stores};
use crate::runtime::{apply_params, deadline, explain_redacted};

pub struct Outlines {
    client: Client,
    digest_key: Arc<DigestKey>,
}

impl Outlines {
    pub fn new(stores: &Stores) -> Self {
        Self { client: stores.client.clone(), digest_key: stores.digest_key.clone() }
    }

    async fn exists(&self, key: &AppKey, release: &ReleaseItem) -> bool {
        let api = Api::<ReleaseContent>::namespaced(self.client.clone(), &key.namespace);
        let found = deadline(api.get_opt(&release.name)).await.ok().flatten();
        found.is_some_and(|it| it.owner_references().iter().any(|owner| owner.uid == release.uid))
    }

    /// Writes the one that has the Release's name, and that lists the others. `adopted` are its snapshots.
    pub async fn keep_current(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        set: &BundleSet,
        adopted: &BTreeMap<String, String>,
        outlined: &mut Outlined,
    ) {
        let content_of =
            |cluster| Some(set.name_in(cluster)).filter(|it| **it != set.name).unwrap_or(&release.name);
        let own = set.clusters.keys().map(|cluster| (cluster.clone(), content_of(cluster).clone()));
        let clusters = ClusterOutlines { own: own.collect(), adopted: adopted.clone() };
        let is_current = match outlined.insert(release.uid.clone(), clusters.clone()) {
            _ if set.unstored.contains(&set.name) => false,
            Some(written) => written == clusters,
            // The controller that stored the bundle may have got no further.
            None => clusters.is_empty() && self.exists(key, release).await,
        };
        if let Some(first) = set.first().filter(|_| !is_current) {
            self.publish(key, release, &release.name, first, clusters).await;
        }
    }

    /// Only `baton diff` reads it, so a failure holds nothing up.
    pub async fn publish(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        name: &str,
        bundle: &Bundle,
        clusters: ClusterOutlines,
    ) {
        let Ok(digest_key) = self.digest_key.get().await else { return };
        let mut outline = bundle.outline(digest_key);
        outline.clusters = clusters;
        let mut content =
            ReleaseContent::new(name, ReleaseContentSpec { outline: ByteString(outline.compress()) });
        content.metadata.owner_references = Some(vec![OwnerReference {
            api_version: Release::api_version(&()).into(),
            kind: Release::kind(&()).into(),
            name: release.name.clone(),
            uid: release.uid.clone(),
            ..OwnerReference::default()
        }]);
        let api = Api::<ReleaseContent>::namespaced(self.client.clone(), &key.namespace);
        if let Err(error) = deadline(api.patch(name, &apply_params(), &Patch::Apply(content))).await {
            tracing::warn!(
                "{key}: cannot write the ReleaseContent of {}: {}",
                release.name,
                explain_redacted(&error)
            );
        }
    }
}
