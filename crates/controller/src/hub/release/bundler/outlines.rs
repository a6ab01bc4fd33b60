//! ReleaseContents: what a Release installs, in a form that the people of its namespace may read.

use std::collections::BTreeMap;
use std::sync::Arc;

use baton_api::{Release, ReleaseContent, ReleaseContentSpec};
use baton_core::bundle::{Bundle, BundleSet, ClusterOutlines, Outline};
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

    fn api(&self, key: &AppKey) -> Api<ReleaseContent> {
        Api::namespaced(self.client.clone(), &key.namespace)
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
        let Some(first) = set.first() else { return };
        match outlined.insert(release.uid.clone(), clusters.clone()) {
            _ if set.unstored.contains(&set.name) => {
                self.write(key, release, &release.name, first, clusters).await
            }
            Some(written) if written == clusters => {}
            // The controller that stored the bundle may have got no further.
            _ => self.publish(key, release, &release.name, first, clusters).await,
        }
    }

    /// Writes one, unless an earlier controller has.
    pub async fn publish(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        name: &str,
        bundle: &Bundle,
        clusters: ClusterOutlines,
    ) {
        let found = deadline(self.api(key).get_opt(name)).await.ok().flatten();
        let found = found.filter(|it| it.owner_references().iter().any(|owner| owner.uid == release.uid));
        let found = found.and_then(|it| Outline::expand(&it.spec.outline.0).ok());
        if found.is_none() || found != self.outline(bundle, clusters.clone()).await {
            self.write(key, release, name, bundle, clusters).await;
        }
    }

    async fn outline(&self, bundle: &Bundle, clusters: ClusterOutlines) -> Option<Outline> {
        let mut outline = bundle.outline(self.digest_key.get().await.ok()?);
        outline.clusters = clusters;
        Some(outline)
    }

    /// Only `baton diff` reads it, so a failure holds nothing up.
    async fn write(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        name: &str,
        bundle: &Bundle,
        clusters: ClusterOutlines,
    ) {
        let Some(outline) = self.outline(bundle, clusters).await else { return };
        let mut content =
            ReleaseContent::new(name, ReleaseContentSpec { outline: ByteString(outline.compress()) });
        content.metadata.owner_references = Some(vec![OwnerReference {
            api_version: Release::api_version(&()).into(),
            kind: Release::kind(&()).into(),
            name: release.name.clone(),
            uid: release.uid.clone(),
            ..OwnerReference::default()
        }]);
        if let Err(error) = deadline(self.api(key).patch(name, &apply_params(), &Patch::Apply(content))).await
        {
            tracing::warn!(
                "{key}: cannot write the ReleaseContent of {}: {}",
                release.name,
                explain_redacted(&error)
            );
        }
    }
}
