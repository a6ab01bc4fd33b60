//! Reads views from the hub, with the caller's own rights. An object that cannot be decoded spoils no other.

use std::cmp::Reverse;
use std::fmt::Debug;
use std::time::Duration;

use baton_api::{CapacityTarget, Phase, Release, ReleaseSpec, ReleaseStatus, TargetStatus, TrafficTarget};
use baton_controller::runtime::{self, DEADLINE, Guarded, Unreadable, deadline, is_missing};
use baton_core::plan::history::Row;
use futures::TryStreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Detail, Overview, mark_corrected, record_of};

const PAGE: u32 = 250;
/// Targets are written a moment after the Release's status.
const MOST_POLLS: u32 = 10;
const POLL_EVERY: Duration = Duration::from_millis(250);

pub async fn release(client: &Client, namespace: &str, name: &str) -> kube::Result<Release> {
    deadline(Api::namespaced(client.clone(), namespace).get(name)).await.map(decoded)
}

pub fn if_missing<T>(error: kube::Error) -> kube::Result<Option<T>> {
    if is_missing(&error) { Ok(None) } else { Err(error) }
}

pub fn decoded(release: Guarded<Release>) -> Release {
    release.0.unwrap_or_else(|unreadable| placeholder(*unreadable))
}

/// Says what is wrong. If the Release were left out, a command could take an earlier one for the newest.
fn placeholder(Unreadable { error, metadata, text }: Unreadable) -> Release {
    let object: Value = serde_json::from_str(&text).unwrap_or_default();
    let application = object["spec"]["application"].as_str().unwrap_or_default();
    let spec = ReleaseSpec::empty(application);
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    let message = format!(
        "This version of Baton cannot read the Release ({error:.200}). \
         To see it: kubectl -n {namespace} get releases.baton.dev {name} -o yaml"
    );
    let status =
        ReleaseStatus { phase: Some(Phase::Blocked), message: Some(message), ..ReleaseStatus::default() };
    Release { metadata, spec, status: Some(status) }
}

/// Gives each Release to `keep` and lets go of it, as manifests are large. `None` is every namespace.
pub async fn releases<T>(
    client: &Client,
    namespace: Option<&str>,
    keep: impl Fn(Release) -> Option<T>,
) -> kube::Result<Vec<T>> {
    pages(&api(client, namespace), |it| keep(decoded(it))).await
}

/// `None` is every namespace.
pub fn api<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it))
}

/// Lists a page at a time.
pub async fn pages<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned, T>(
    api: &Api<Guarded<K>>,
    keep: impl Fn(Guarded<K>) -> Option<T>,
) -> kube::Result<Vec<T>> {
    pages_of(api, ListParams::default(), keep).await
}

async fn pages_of<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned, T>(
    api: &Api<Guarded<K>>,
    params: ListParams,
    keep: impl Fn(Guarded<K>) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let (mut pages, mut kept) = (runtime::pages(api, params.limit(PAGE), DEADLINE), Vec::new());
    while let Some(page) = pages.try_next().await? {
        kept.extend(page.items.into_iter().filter_map(&keep));
    }
    Ok(kept)
}

/// The most urgent first.
pub async fn overviews(client: &Client, namespace: Option<&str>) -> kube::Result<Vec<Overview>> {
    releases(client, namespace, |release| Some(Overview::of(&release))).await.map(in_order)
}

/// Like [`overviews`] of every namespace, without the superseded Releases, which are most of a large hub's.
pub async fn unsuperseded_overviews(client: &Client) -> kube::Result<Vec<Overview>> {
    let params = ListParams::default().fields("status.phase!=Superseded");
    pages_of(&api(client, None), params, |it| Some(Overview::of(&decoded(it)))).await.map(in_order)
}

fn in_order(mut all: Vec<Overview>) -> Vec<Overview> {
    all.sort_by(|a, b| (&a.namespace, &a.application).cmp(&(&b.namespace, &b.application)));
    mark_corrected(&mut all);
    all.sort_by_cached_key(|it| {
        (it.urgency(), it.namespace.clone(), it.application.clone(), Reverse(it.age_order()))
    });
    all
}

/// The oldest first.
pub async fn of_application(
    client: &Client,
    namespace: &str,
    application: &str,
) -> kube::Result<Vec<Release>> {
    let mut own =
        releases(client, Some(namespace), |it| (it.spec.application == application).then_some(it)).await?;
    // Creation times have whole seconds, and are all the same after a restore.
    own.sort_by_cached_key(|it| {
        (it.creation_timestamp(), record_of(it).map_or(i64::MAX, |it| it.release.sequence))
    });
    let numbered: Vec<_> =
        (0..own.len()).filter(|at| record_of(&own[*at]).is_some_and(|it| it.release.sequence > 0)).collect();
    let mut in_order: Vec<_> = numbered.iter().map(|at| own[*at].clone()).collect();
    in_order.sort_by_cached_key(|it| record_of(it).map(|it| it.release.sequence));
    numbered.into_iter().zip(in_order).for_each(|(at, release)| own[at] = release);
    Ok(own)
}

/// What these Releases still hold of their history, the oldest first.
pub fn history_of(releases: Vec<Release>) -> Vec<Row> {
    let mut rows = Vec::new();
    for release in releases {
        let (namespace, name, uid) = (release.namespace(), release.name_any(), release.uid());
        rows.extend(release.status.into_iter().flat_map(|status| status.history).map(|entry| Row {
            namespace: namespace.clone().unwrap_or_default(),
            application: release.spec.application.clone(),
            release: name.clone(),
            release_uid: uid.clone().unwrap_or_default(),
            entry,
        }));
    }
    rows.sort_by_key(|row| (row.entry.time.0, row.entry.number));
    rows
}

pub async fn detail(client: &Client, release: &Release) -> kube::Result<Detail> {
    let (namespace, name) = (release.namespace().unwrap_or_default(), release.name_any());
    let capacities = Api::<Guarded<CapacityTarget>>::namespaced(client.clone(), &namespace);
    let traffics = Api::<Guarded<TrafficTarget>>::namespaced(client.clone(), &namespace);
    let mut polls = 1;
    let (capacity, traffic) = loop {
        let (capacity, traffic) =
            tokio::try_join!(deadline(capacities.get_opt(&name)), deadline(traffics.get_opt(&name)))?;
        let (capacity, traffic) = (capacity.and_then(|it| it.0.ok()), traffic.and_then(|it| it.0.ok()));
        let is_behind = is_behind(capacity.as_ref().and_then(|it| it.status.as_ref()), release)
            || is_behind(traffic.as_ref().and_then(|it| it.status.as_ref()), release);
        if !is_behind || polls == MOST_POLLS {
            break (capacity, traffic);
        }
        polls += 1;
        tokio::time::sleep(POLL_EVERY).await;
    };
    let mut detail = Detail::of(release, capacity.as_ref(), traffic.as_ref());
    // Only the newest release that has started has targets, and they tell of the others too.
    detail.clusters.retain(|_| capacity.is_some());
    Ok(detail)
}

/// Whether a target has yet to tell of where the Release has come to rest.
fn is_behind<Found, Pods>(target: Option<&TargetStatus<Found, Pods>>, release: &Release) -> bool {
    let Some((status, record)) = release.status.as_ref().zip(record_of(release)) else { return false };
    let has_arrived = status.clusters.iter().all(|cluster| cluster.achieved);
    !status.clusters.is_empty()
        && !status.phase.is_none_or(Phase::is_moving)
        && target.is_none_or(|it| {
            it.epoch < record.epoch || (it.epoch == record.epoch && has_arrived && !it.achieved)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_that_cannot_be_decoded_is_shown_under_its_application_with_the_cause() {
        let spec = json!({"application": "shop", "strategy": {"steps": []}});
        for (spec, status, cause) in [
            (spec, json!({"phase": "Later"}), "unknown variant `Later`"),
            (json!({"application": "shop", "strategy": {}}), json!({}), "missing field `steps`"),
        ] {
            let object =
                json!({"metadata": {"namespace": "n", "name": "v1"}, "spec": spec, "status": status});
            let shown =
                Detail::of(&decoded(serde_json::from_str(&object.to_string()).unwrap()), None, None).overview;
            assert_eq!((&*shown.name, &*shown.application, shown.phase), ("v1", "shop", Phase::Blocked));
            assert!(shown.findings.contains(cause), "{}", shown.findings);
        }
    }
}
