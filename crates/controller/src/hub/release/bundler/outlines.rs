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
        let is_new = set.unstored.contains(&set.name);
        let is_written = outlined.insert(release.uid.clone(), clusters.clone()).as_ref() == Some(&clusters);
        let Some(first) = set.first().filter(|_| is_new || !is_written) else { return };
        let Some(mut outline) = self.outline(first).await else { return };
        outline.clusters = clusters;
        // The controller that stored the bundle may have got no further.
        if is_new || !self.has(key, release, &release.name, &outline).await {
            self.write(key, release, &release.name, &outline).await;
        }
    }

    /// Writes that of a further bundle or a snapshot, unless an earlier controller has.
    pub async fn publish(&self, key: &AppKey, release: &ReleaseItem, name: &str, bundle: &Bundle) {
        if let Some(outline) = self.outline(bundle).await
            && !self.has(key, release, name, &outline).await
        {
            self.write(key, release, name, &outline).await;
        }
    }

    async fn outline(&self, bundle: &Bundle) -> Option<Outline> {
        Some(bundle.outline(self.digest_key.get().await.ok()?))
    }

    async fn has(&self, key: &AppKey, release: &ReleaseItem, name: &str, outline: &Outline) -> bool {
        deadline(self.api(key).get_opt(name)).await.ok().flatten().is_some_and(|it| {
            it.owner_references().iter().any(|owner| owner.uid == release.uid)
                && Outline::expand(&it.spec.outline.0).is_ok_and(|found| found == *outline)
        })
    }

    /// Only `baton diff` reads it, so a failure holds nothing up.
    async fn write(&self, key: &AppKey, release: &ReleaseItem, name: &str, outline: &Outline) {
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
