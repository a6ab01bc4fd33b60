//! What a member serves, by its discovery.

use std::collections::HashSet;

use baton_core::bundle::Shared;
use baton_core::model::ObjectId;
use baton_core::plan::rights::{Resource, Resources};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::discovery::Scope;
use kube::{Api, discovery};

use super::session::Session;
use crate::chart::Capabilities;
use crate::runtime::{deadline, is_missing};

/// Where the objects of one kind are.
pub struct KindApi {
    pub api: Api<DynamicObject>,
    pub is_cluster_scoped: bool,
}

fn kind_of(id: &ObjectId, api_version: &str) -> GroupVersionKind {
    GroupVersionKind::gvk(&id.group, api_version.rsplit('/').next().unwrap_or_default(), &id.kind)
}

impl Session {
    /// `None` if the member does not serve the kind in this version.
    pub(super) async fn api_for(
        &self,
        namespace: &str,
        id: &ObjectId,
        api_version: &str,
    ) -> kube::Result<Option<KindApi>> {
        let (client, kind) = (self.client.clone(), kind_of(id, api_version));
        Ok(self.discover(kind).await?.map(|(resource, scope)| match scope {
            Scope::Namespaced => {
                KindApi { api: Api::namespaced_with(client, namespace, &resource), is_cluster_scoped: false }
            }
            Scope::Cluster => KindApi { api: Api::all_with(client, &resource), is_cluster_scoped: true },
        }))
    }

    /// Of those kinds that the member serves.
    pub(super) async fn resources_of(&self, objects: &[Shared]) -> kube::Result<Resources> {
        let kinds =
            objects.iter().map(|it| kind_of(&it.id, it.manifest["apiVersion"].as_str().unwrap_or_default()));
        let mut resources = Resources::new();
        for kind in HashSet::<_>::from_iter(kinds) {
            if let Some((ApiResource { group, kind, plural, .. }, scope)) = self.discover(kind).await? {
                resources
                    .insert((group, kind), Resource { plural, is_cluster_scoped: scope == Scope::Cluster });
            }
        }
        Ok(resources)
    }

    async fn discover(&self, kind: GroupVersionKind) -> kube::Result<Option<(ApiResource, Scope)>> {
        if let Some(cached) = self.built_in.lock().get(&kind) {
            return Ok(Some(cached.clone()));
        }
        let found = match deadline(discovery::pinned_kind(&self.client, &kind)).await {
            Ok((resource, found)) => (resource, found.scope),
            Err(kube::Error::Discovery(_)) => return Ok(None),
            Err(error) if is_missing(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        // The group of a custom kind must have a dot.
        if !kind.group.contains('.') {
            self.built_in.lock().insert(kind, found.clone());
        }
        Ok(Some(found))
    }

    /// The version that an object was written in may no longer be served.
    pub(super) async fn api_in_any_version(
        &self,
        namespace: &str,
        id: &ObjectId,
    ) -> kube::Result<Option<KindApi>> {
        let versions = if id.group.is_empty() {
            vec!["v1".to_owned()]
        } else {
            let groups = deadline(self.client.list_api_groups()).await?.groups;
            let group = groups.into_iter().filter(|group| group.name == id.group);
            group.flat_map(|group| group.versions).map(|served| served.version).collect()
        };
        for version in versions {
            if let Some(kind_api) = self.api_for(namespace, id, &version).await? {
                return Ok(Some(kind_api));
            }
        }
        Ok(None)
    }

    pub async fn capabilities(&self) -> kube::Result<Capabilities> {
        let core = deadline(self.client.list_core_api_versions_aggregated()).await?;
        let others = deadline(self.client.list_api_groups_aggregated()).await?;
        let mut capabilities = Capabilities { version: self.version.lock().clone(), apis: [].into() };
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for served in group.versions {
                let api = format!("{name}/{}", served.version.unwrap_or_default())
                    .trim_start_matches('/')
                    .to_owned();
                let kinds = served.resources.into_iter().filter_map(|resource| resource.response_kind?.kind);
                capabilities.apis.extend(kinds.map(|kind| format!("{api}/{kind}")).chain([api.clone()]));
            }
        }
        Ok(capabilities)
    }
}
