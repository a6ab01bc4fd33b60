//! The three targets of an application's current Release. They show its intents, and what the
//! members report. Baton never reads a decision back from them, so they are written beside the rollout, and
//! changes that follow one another quickly share a write.

mod kinds;
mod workloads;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{CapacityTarget, ClusterFound, InstallationTarget, TargetStatus, TrafficTarget, keys};
use baton_core::model::{AppKey, Report, WorkloadReport};
use baton_core::plan::rollout::{Application, Connectivity, Goal};
use k8s_openapi::NamespaceResourceScope;
use kube::api::Patch;
use kube::core::object::{HasSpec, HasStatus};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::Instant;

use self::workloads::{Limits, lacks_only_workloads};
use super::status;
use super::store::{ReleaseStore, Stores};
use crate::runtime::{
    AFTER_A_STALE_VIEW, Cache, Cacheable, Queue, apply_params, deadline, explain, if_same, is_outdated,
};

const CLUSTERS_IN_SUMMARY: usize = 3;
/// A rollout must stand still for this part of the time between counts before its targets say so, which is
/// 0.2 s on a quiet hub. A script that advances is quicker.
const AT_REST: u32 = 10;

pub trait Target:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + HasSpec<Spec: Clone + PartialEq + Serialize + Send + Sync>
    + HasStatus<Status = TargetStatus<Self::Found, Self::Pods>>
    + DeserializeOwned
    + Clone
    + Debug
    + Send
    + Sync
    + 'static
{
    type Found: Clone + PartialEq + Serialize + Send + Sync;
    /// What it shows of one release's part in one workload.
    type Pods: Clone + PartialEq + Serialize + Send + Sync;

    fn wanted(goal: &Goal) -> Self::Spec;
    fn is_achieved(report: &Report) -> bool;
    fn found(report: &Report) -> Vec<Self::Found>;
    fn pods(workload: &WorkloadReport, report: &Report, most_names: usize) -> Vec<Self::Pods>;
    fn in_words(found: &Self::Found) -> String;
}

pub struct CachedTarget<K: Target>(Content<K>);

struct Content<K: Target> {
    spec: K::Spec,
    status: Option<TargetStatus<K::Found, K::Pods>>,
}

impl<K: Target> Cacheable for CachedTarget<K> {
    type Object = K;
    type Group = AppKey;

    fn read(target: &K, _: Option<&Self>) -> Option<(AppKey, Self)> {
        let content = Content { spec: target.spec().clone(), status: target.status().cloned() };
        Some((AppKey::labelled_on(target.meta())?, Self(content)))
    }
}

/// How far the hub's targets are behind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lag {
    None,
    Counts,
    News,
}

/// One target as it should be, with its name. `None` where the application is to have none.
struct Wanted<K: Target>(Option<(String, Content<K>)>);

type All = (Wanted<InstallationTarget>, Wanted<CapacityTarget>, Wanted<TrafficTarget>);

struct Unwritten {
    targets: Arc<All>,
    since: Instant,
    every: Duration,
    /// When the rollout came to rest, if that is news.
    resting_since: Option<Instant>,
}

impl Unwritten {
    fn due(&self) -> Instant {
        let at_the_latest = self.since + self.every;
        self.resting_since.map_or(at_the_latest, |since| at_the_latest.min(since + self.every / AT_REST))
    }
}

impl<K: Target> Wanted<K> {
    fn of(goal: Option<&Goal>, application: &Application) -> Self {
        Self(goal.map(|goal| {
            (goal.release.clone(), Content { spec: K::wanted(goal), status: found::<K>(goal, application) })
        }))
    }

    fn lag(&self, cache: &Cache<CachedTarget<K>>, key: &AppKey) -> Lag {
        match (&self.0, &cache.group(key)[..]) {
            (None, []) => Lag::None,
            (Some((name, wanted)), [cached])
                if cached.name == *name && cached.value.0.spec == wanted.spec =>
            {
                match (&cached.value.0.status, &wanted.status) {
                    (before, after) if after.is_none() || before == after => Lag::None,
                    (Some(before), Some(after)) if lacks_only_workloads(before, after) => Lag::None,
                    (Some(it), Some(after)) if it.epoch == after.epoch && !it.achieved && !after.achieved => {
                        Lag::Counts
                    }
                    _ => Lag::News,
                }
            }
            _ => Lag::News,
        }
    }

    async fn write(&self, client: &Client, cache: &Cache<CachedTarget<K>>, key: &AppKey) -> kube::Result<()> {
        let api = Api::<K>::namespaced(client.clone(), &key.namespace);
        let name = self.0.as_ref().map(|(name, _)| name);
        for old in cache.group(key).iter().filter(|cached| Some(&cached.name) != name) {
            deadline(api.delete_opt(&old.name, &if_same(&old.uid))).await?;
            cache.evict(Some(&key.namespace), old);
        }
        let Some((name, wanted)) = &self.0 else { return Ok(()) };
        if cache.group(key).first().is_none_or(|cached| cached.value.0.spec != wanted.spec) {
            let patch = Patch::Apply(json!({
                "apiVersion": K::api_version(&()),
                "kind": K::kind(&()),
                "metadata": {"name": name, "labels": {keys::APPLICATION: key.name}},
                "spec": wanted.spec,
            }));
            cache.update(&deadline(api.patch(name, &apply_params(), &patch)).await?);
        }
        match (cache.get(Some(&key.namespace), name), &wanted.status) {
            (Some(cached), Some(after)) if cached.value.0.status.as_ref() != Some(after) => {
                status::write(&api, cache, &cached, cached.value.0.status.as_ref(), after).await
            }
            _ => Ok(()),
        }
    }
}

pub struct TargetsReconciler {
    client: Client,
    pub installation: Cache<CachedTarget<InstallationTarget>>,
    pub capacity: Cache<CachedTarget<CapacityTarget>>,
    pub traffic: Cache<CachedTarget<TrafficTarget>>,
    pub queue: Queue<AppKey>,
    unwritten: Mutex<HashMap<AppKey, Unwritten>>,
    releases: Arc<ReleaseStore>,
    app_queue: Arc<Queue<AppKey>>,
}

impl TargetsReconciler {
    pub fn new(stores: &Stores) -> Self {
        Self {
            client: stores.client.clone(),
            installation: Cache::default(),
            capacity: Cache::default(),
            traffic: Cache::default(),
            queue: Queue::default(),
            unwritten: Mutex::default(),
            releases: stores.releases.clone(),
            app_queue: stores.app_queue.clone(),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.installation.is_synced() && self.capacity.is_synced() && self.traffic.is_synced()
    }

    /// The time between two writes of an application's counts, with as many moving as now.
    pub fn counts_every(&self) -> Duration {
        status::counts_every(self.unwritten.lock().len())
    }

    pub async fn run(self: &Arc<Self>) {
        tokio::join!(self.installation.synced(), self.capacity.synced(), self.traffic.synced());
        let with_targets = [self.installation.groups(), self.capacity.groups(), self.traffic.groups()];
        with_targets
            .iter()
            .flatten()
            .chain(&self.releases.applications())
            .for_each(|key| self.app_queue.add(key));
        self.queue.run(status::WORKERS, |key| self.clone().write(key)).await
    }

    /// Has the targets brought up to date soon.
    pub fn set_desired(&self, key: &AppKey, goal: Option<&Goal>, application: &Application, is_moving: bool) {
        // Every application is reconciled again once they are listed.
        if !self.is_synced() {
            return;
        }
        let all: All =
            (Wanted::of(goal, application), Wanted::of(goal, application), Wanted::of(goal, application));
        let lag = all
            .0
            .lag(&self.installation, key)
            .max(all.1.lag(&self.capacity, key))
            .max(all.2.lag(&self.traffic, key));
        let (mut unwritten, now) = (self.unwritten.lock(), Instant::now());
        let earlier = unwritten.remove(key);
        if lag != Lag::None {
            let (since, resting_since) = earlier.map_or((now, None), |it| (it.since, it.resting_since));
            let resting_since = (lag == Lag::News && !is_moving).then(|| resting_since.unwrap_or(now));
            let entry = Unwritten {
                targets: Arc::new(all),
                since,
                every: status::counts_every(unwritten.len()),
                resting_since,
            };
            self.queue.add_at(key, entry.due());
            unwritten.insert(key.clone(), entry);
        }
    }

    async fn write(self: Arc<Self>, key: AppKey) -> anyhow::Result<Option<Duration>> {
        let all = match self.unwritten.lock().get(&key) {
            None => return Ok(None),
            Some(it) if it.due() > Instant::now() => return Ok(Some(it.due() - Instant::now())),
            Some(it) => it.targets.clone(),
        };
        let (installation, capacity, traffic) = tokio::join!(
            all.0.write(&self.client, &self.installation, &key),
            all.1.write(&self.client, &self.capacity, &key),
            all.2.write(&self.client, &self.traffic, &key),
        );
        match installation.and(capacity).and(traffic) {
            Err(error) if is_outdated(&error) => return Ok(Some(AFTER_A_STALE_VIEW)),
            Err(error) => anyhow::bail!("cannot write the targets: {}", explain(&error)),
            Ok(()) => {}
        }
        // The next reconciliation compares afresh, and starts a new pause for whatever has changed meanwhile.
        self.unwritten.lock().remove(&key);
        self.app_queue.add(&key);
        Ok(None)
    }
}

/// `None` while a member that can be reached has not answered the goal, as just after a restart.
fn found<K: Target>(goal: &Goal, application: &Application) -> Option<TargetStatus<K::Found, K::Pods>> {
    let mut reports = Vec::new();
    for (name, intent) in &goal.intents {
        let report = match application.members.get(name).map(|member| &member.connectivity) {
            Some(Connectivity::Current { report, .. }) => {
                Some(report.as_ref().filter(|report| report.epoch == intent.epoch)?)
            }
            Some(Connectivity::Connecting { .. }) => return None,
            _ => None,
        };
        reports.push((name, report.map(AsRef::as_ref)));
    }
    let limits = Limits::of(&Vec::from_iter(reports.iter().filter_map(|(_, report)| *report)));
    let clusters = Vec::from_iter(reports.into_iter().map(|(name, report)| ClusterFound {
        name: name.clone(),
        achieved: report.is_some_and(K::is_achieved),
        releases: report.map(K::found),
        workloads: report.map(|report| limits.workloads::<K>(report)),
        more_workloads: report.and_then(|report| limits.left_out(report)),
    }));
    let in_words = |cluster: &ClusterFound<K::Found, K::Pods>| match &cluster.releases {
        Some(found) if found.is_empty() => format!("{}: nothing", cluster.name),
        Some(found) => {
            format!("{}: {}", cluster.name, found.iter().map(K::in_words).collect::<Vec<_>>().join(", "))
        }
        None => format!("{}: unreachable", cluster.name),
    };
    let mut words: Vec<_> = clusters.iter().take(CLUSTERS_IN_SUMMARY).map(in_words).collect();
    if clusters.len() > CLUSTERS_IN_SUMMARY {
        words.push(format!("{} more", clusters.len() - CLUSTERS_IN_SUMMARY));
    }
    let achieved = clusters.iter().all(|cluster| cluster.achieved);
    Some(TargetStatus { epoch: goal.epoch, achieved, summary: words.join("; "), clusters })
}
