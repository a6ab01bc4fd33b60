//! What runs in members, by the hub's Releases and by the members' own word.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use baton_api::{Application, Cluster, Release, SharedStrategy};
use baton_controller::runtime::Guarded;
use baton_core::model::{AppKey, ClusterInfo};
use baton_core::plan::stamp::{needs_incremental, why_not_follow};
use kube::{Api, ResourceExt};

use crate::forecast::Situation;
use crate::forecast::drain::{Fleet, Outlook};
use crate::hub::HubClient;
use crate::view::{is_follow, read, record_of};

impl HubClient {
    pub async fn fleet(&self, clusters: &[Cluster]) -> kube::Result<Fleet> {
        let key = |namespace: Option<String>, name| AppKey { namespace: namespace.unwrap_or_default(), name };
        let named = |it: Guarded<SharedStrategy>| it.0.ok().map(|it| (it.name_any(), it.spec.strategy));
        let strategies = BTreeMap::from_iter(read::pages(&Api::all(self.client.clone()), named).await?);
        let follows = |it: Application| {
            let template = &it.spec.template;
            let strategy =
                template.strategy.as_ref().or_else(|| strategies.get(&template.strategy_ref.as_ref()?.name));
            let is_refused = needs_incremental(template) && strategy.and_then(why_not_follow).is_some();
            let follows = template.placement.as_ref()?.follow && !is_refused;
            follows.then(|| key(it.namespace(), it.name_any()))
        };
        let in_use = |mut it: Release| {
            it.spec.manifests.clear();
            (is_follow(&it) || record_of(&it).is_some_and(|record| !record.retired)).then_some(it)
        };
        let applications = Api::all(self.client.clone());
        let (following, releases) = tokio::try_join!(
            read::pages(&applications, |it| follows(it.0.ok()?)),
            read::releases(&self.client, None, in_use)
        )?;
        let mut situations = BTreeMap::<_, Situation>::new();
        for release in releases {
            situations
                .entry(key(release.namespace(), release.spec.application.clone()))
                .or_default()
                .releases
                .push(release);
        }
        let distinct = clusters.iter().filter(|it| !it.status.as_ref().is_some_and(|it| it.is_duplicate()));
        let clusters = distinct
            .map(|it| (Arc::new(ClusterInfo::of(it)), it.status.as_ref().is_some_and(|it| it.reachable)));
        Ok(Fleet {
            clusters: clusters.collect(),
            releases: situations,
            following: BTreeSet::from_iter(following),
        })
    }
}

/// By `<namespace>/<name>`: each application that is in a member, and what a drain does to it.
pub fn installed(fleet: &Fleet, cluster: &Cluster) -> BTreeMap<String, Outlook> {
    let status = cluster.status.as_ref();
    if status.is_some_and(|it| it.is_duplicate()) {
        return BTreeMap::new();
    }
    let mut all = BTreeMap::from_iter(
        fleet.outlooks(&cluster.name_any()).into_iter().map(|(key, it)| (key.to_string(), it)),
    );
    let known = BTreeSet::from_iter(fleet.releases.keys().map(ToString::to_string));
    for name in status.iter().flat_map(|it| &it.applications).flat_map(|it| &it.names) {
        all.entry(name.clone()).or_insert_with(|| match known.contains(name) {
            true => Outlook::Moves("it is being removed".into()),
            false => Outlook::Stays("the hub has no Release of it, so Baton leaves it alone".into()),
        });
    }
    all
}
