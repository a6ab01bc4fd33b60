//! ReleaseContents: what a Release installs, in a form that the people of its namespace may read.

use std::sync::Arc;

use baton_api::{Release, ReleaseContent, ReleaseContentSpec};
use baton_core::bundle::Bundle;
use baton_core::model::AppKey;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Patch;
use kube::{Api, Client, Resource, ResourceExt};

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

    pub async fn exists(&self, key: &AppKey, release: &ReleaseItem) -> bool {
        let api = Api::<ReleaseContent>::namespaced(self.client.clone(), &key.namespace);
        let found = deadline(api.get_opt(&release.name)).await.ok().flatten();
        found.is_some_and(|it| it.owner_references().iter().any(|owner| owner.uid == release.uid))
    }

    /// Only `baton diff` reads it, so a failure holds nothing up.
    pub async fn publish(&self, key: &AppKey, release: &ReleaseItem, bundle: &Bundle) {
        let Ok(digest_key) = self.digest_key.get().await else { return };
        let mut content = ReleaseContent::new(
            &release.name,
            ReleaseContentSpec { outline: ByteString(bundle.outline(digest_key).compress()) },
        );
        content.metadata.owner_references = Some(vec![OwnerReference {
            api_version: Release::api_version(&()).into(),
            kind: Release::kind(&()).into(),
            name: release.name.clone(),
            uid: release.uid.clone(),
            ..OwnerReference::default()
        }]);
        let api = Api::<ReleaseContent>::namespaced(self.client.clone(), &key.namespace);
        if let Err(error) = deadline(api.patch(&release.name, &apply_params(), &Patch::Apply(content))).await
        {
            tracing::warn!(
                "{key}: cannot write the ReleaseContent of {}: {}",
                release.name,
                explain_redacted(&error)
            );
        }
    }
}
