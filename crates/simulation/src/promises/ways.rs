//! The promises of Incremental mode: what is kept stays, and what changes in place does so a few pods at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use baton_api::WorkloadKind;
use baton_core::bundle::{Bundle, Exclusive, WorkloadSpec};
use baton_core::model::{Intent, Observed, Pod, Side, Stage, WorkloadRef};
use baton_core::plan::moves::{Bundles, Move};
use baton_core::plan::replicas::percent_of;
use jiff::Timestamp;

use crate::cluster::{Cluster, is_pending, is_watched};

/// An incremental intent, with the manifests of its sides.
pub struct Rollout {
    intent: Arc<Intent>,
    incumbent: Option<Arc<Bundle>>,
    contender: Option<Arc<Bundle>>,
}

/// A workload that both sides have.
struct Pair<'a> {
    old: &'a WorkloadSpec,
    new: &'a WorkloadSpec,
    /// The incumbent's size, and the contender's.
    sizes: [u32; 2],
}

impl Pair<'_> {
    fn has_one_revision(&self) -> bool {
        self.old.revision == self.new.revision
    }

    fn is_exclusive(&self) -> bool {
        !self.has_one_revision() && (self.old.exclusive.is_some() || self.new.exclusive.is_some())
    }

    fn recreates(&self) -> bool {
        [self.old, self.new].iter().any(|it| it.exclusive == Some(Exclusive::Recreate))
    }

    fn smallest(&self) -> u32 {
        self.sizes[0].min(self.sizes[1])
    }

    fn largest(&self) -> u32 {
        self.sizes[0].max(self.sizes[1])
    }

    fn max_unavailable(&self) -> u32 {
        self.old.max_unavailable(self.largest()).max(self.new.max_unavailable(self.largest()))
    }
}

fn ready_pods(observed: &Observed, owner: &str, name: &str) -> u32 {
    observed.pods.iter().filter(|it| it.release == owner && it.workload == name && it.is_ready()).count()
        as u32
}

impl Rollout {
    pub fn of(intent: &Arc<Intent>, bundles: &Bundles) -> Option<Self> {
        let bundle = |side: &Option<Side>| bundles.get(&side.as_ref()?.release.label).cloned();
        (intent.incremental && intent.stage != Stage::Leaving).then(|| Self {
            intent: intent.clone(),
            incumbent: bundle(&intent.incumbent),
            contender: bundle(&intent.contender),
        })
    }

    fn pair(&self, kind: WorkloadKind, name: &str, cluster: &Cluster) -> Option<Pair<'_>> {
        let (old, new) =
            (self.incumbent.as_ref()?.spec(kind, name)?, self.contender.as_ref()?.spec(kind, name)?);
        let sizes = [(old, &self.intent.incumbent), (new, &self.intent.contender)].map(|(spec, side)| {
            let scale = side.as_ref().filter(|_| kind.is_deployment()).map_or(100, |it| it.scale);
            spec.replicas.map_or(cluster.nodes, |replicas| percent_of(replicas, scale))
        });
        Some(Pair { old, new, sizes })
    }

    /// Whether the incumbent has pods behind the Service.
    pub fn incumbent_serves(&self, service: &str) -> bool {
        self.incumbent.iter().flat_map(|it| it.specs()).any(|it| it.services.contains(service))
    }

    /// The release that brought the incumbent's revision.
    fn incumbents_owner(&self, kind: WorkloadKind, name: &str, cluster: &Cluster) -> Option<String> {
        let incumbent = &self.intent.incumbent.as_ref()?.release.label;
        Some(cluster.live.ledger.as_ref()?.workload(kind, name, incumbent).owner)
    }

    /// The workload, if both sides have it at one revision and `owner` brought that.
    fn kept(&self, kind: WorkloadKind, name: &str, owner: &str, cluster: &Cluster) -> Option<Pair<'_>> {
        let is_incumbents = self.incumbents_owner(kind, name, cluster)? == owner;
        self.pair(kind, name, cluster).filter(|it| it.has_one_revision() && is_incumbents)
    }

    /// `planned` is the view that the move was made on.
    pub fn before_write(
        &self,
        write: &Move,
        cluster: &Cluster,
        planned: &Observed,
        now: Timestamp,
    ) -> Result<()> {
        match write {
            Move::ApplyWorkload { workload, replicas } => {
                self.before_scaling(workload, *replicas, cluster, planned)
            }
            Move::DeleteWorkload(workload) => self.before_scaling(workload, 0, cluster, planned),
            Move::Remove(id) => {
                let pair = WorkloadKind::parse(&id.kind).and_then(|kind| self.pair(kind, &id.name, cluster));
                ensure!(pair.is_none(), "{id} was removed, and both sides have it");
                Ok(())
            }
            Move::EvictPod { pod, .. } => {
                cluster.pod(pod).map_or(Ok(()), |it| self.before_eviction(it, cluster))
            }
            Move::DeletePod(name) => cluster.pod(name).map_or(Ok(()), |pod| {
                // Nothing can spare a pod that has become Ready since Baton last saw it.
                let was_ready = planned.pods.iter().any(|it| it.uid == pod.uid && it.is_ready());
                ensure!(!(was_ready && pod.is_ready()), "{name} was Ready, and was deleted without eviction");
                self.before_replacing(pod, cluster)
            }),
            Move::SetPodConfig { pod, workload, .. } => {
                let was_ready = planned.pods.iter().any(|it| it.name == *pod && it.is_ready());
                let ready = cluster.pod(pod).filter(|it| was_ready && it.is_ready());
                ready.map_or(Ok(()), |pod| self.before_reload(pod, workload, cluster, now))
            }
            _ => Ok(()),
        }
    }

    fn before_scaling(
        &self,
        version: &WorkloadRef,
        to: u32,
        cluster: &Cluster,
        planned: &Observed,
    ) -> Result<()> {
        let WorkloadRef { kind, name, owner, .. } = version;
        let found = cluster.live.workload(version);
        let from = found.map_or(0, |it| it.replicas);
        if found.is_some_and(|it| it.bounds.is_some()) || *kind == WorkloadKind::DaemonSet && to > 0 {
            return Ok(());
        }
        if let Some(pair) = self.kept(*kind, name, owner, cluster).filter(|_| to < from) {
            let least = if self.intent.stage == Stage::Rolling { pair.sizes[0] } else { pair.smallest() };
            ensure!(to >= least, "{version} is kept, and went from {from} to {to} replicas");
        }
        let Some(pair) = self.pair(*kind, name, cluster).filter(Pair::is_exclusive) else { return Ok(()) };
        let others = || cluster.live.workloads.iter().filter(|it| it.name == *name && it.release != *owner);
        if to > from {
            let stopping = cluster.live.stopping_pods.iter().filter(|pod| pod.workload == *name);
            let running = cluster.pods_named(name).filter(|pod| pod.release != *owner);
            let running = (running.count() as u32).max(others().map(|it| it.replicas).sum());
            let theirs = running + stopping.clone().filter(|pod| pod.release != *owner).count() as u32;
            let all = to + running + stopping.count() as u32;
            ensure!(theirs == 0 || !pair.recreates(), "{version} started beside another revision");
            ensure!(
                theirs == 0 || all <= pair.largest(),
                "{name} is to have {all} pods, with those that stop"
            );
        }
        // A ReplicaSet cannot be told to spare a pod that has only just become Ready.
        let ready = ready_pods(&cluster.live, owner, name).min(ready_pods(planned, owner, name));
        if to < ready.min(from) && !pair.recreates() {
            let left = to
                + others()
                    .map(|it| ready_pods(&cluster.live, &it.release, name).min(it.replicas))
                    .sum::<u32>();
            ensure!(
                left + pair.max_unavailable() >= pair.smallest(),
                "{name} is left with {left} Ready pods"
            );
        }
        Ok(())
    }

    fn before_replacing(&self, pod: &Pod, cluster: &Cluster) -> Result<()> {
        let revision = &cluster.origin(pod).spec().revision;
        let kept = self.kept(pod.kind, &pod.workload, &pod.release, cluster);
        ensure!(
            kept.is_none_or(|it| it.old.revision != *revision),
            "{} was replaced, and both sides have its revision",
            pod.name
        );
        Ok(())
    }

    fn before_eviction(&self, pod: &Pod, cluster: &Cluster) -> Result<()> {
        self.before_replacing(pod, cluster)?;
        let is_incumbents =
            self.incumbents_owner(pod.kind, &pod.workload, cluster).as_ref() == Some(&pod.release);
        let has_no_weight = self.intent.contender.as_ref().is_some_and(|it| it.weight == 0);
        ensure!(
            !(pod.kind == WorkloadKind::StatefulSet && is_incumbents && has_no_weight)
                || self.intent.canary_pods.contains(&pod.name),
            "{} is not named, and was taken for a contender that has no weight",
            pod.name
        );
        if let Some(pair) = self.pair(pod.kind, &pod.workload, cluster).filter(|_| pod.is_ready()) {
            let ready = cluster.pods_named(&pod.workload).filter(|it| it.is_ready()).count() as u32;
            let down = pair.smallest().saturating_sub(ready);
            ensure!(down < pair.max_unavailable(), "{} was taken while {down} pods were down", pod.name);
        }
        Ok(())
    }

    fn before_reload(
        &self,
        pod: &Pod,
        version: &WorkloadRef,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Result<()> {
        let is_forwards = self.intent.stage == Stage::Rolling
            && self.intent.contender.as_ref().is_some_and(|it| it.release.label == version.config_owner);
        let pair = self.pair(pod.kind, &pod.workload, cluster);
        let Some(pair) = pair.filter(|_| is_forwards) else { return Ok(()) };
        let others = cluster.pods_named(&pod.workload).filter(|it| it.name != pod.name);
        let on_trial = others
            .filter_map(|it| it.config.as_ref().filter(|it| it.release == version.config_owner)?.changed_at)
            .filter(|at| now.duration_since(*at) < pair.new.config_trial)
            .count() as u32;
        let most = pair
            .max_unavailable()
            .max(pair.new.max_unavailable(cluster.pods_named(&pod.workload).count() as u32));
        ensure!(on_trial < most, "{} got new config while {on_trial} pods were on trial", pod.name);
        Ok(())
    }

    /// While the contender has no weight, only the pods that are `named` have changed in place.
    ///
    /// A StatefulSet makes any missing pod from the template that a named one needs. That is undone before it is `at_rest`.
    pub fn only_named_pods_changed(
        &self,
        named: &BTreeSet<String>,
        at_rest: bool,
        cluster: &Cluster,
    ) -> Result<()> {
        let Some(Side { release, weight: 0, .. }) = &self.intent.contender else { return Ok(()) };
        let is_changed = |pod: &&Arc<Pod>| {
            let has_revision = pod.release == release.label;
            (has_revision || pod.config.as_ref().is_some_and(|it| it.release == release.label))
                && self
                    .pair(pod.kind, &pod.workload, cluster)
                    .is_some_and(|pair| !has_revision || !pod.kind.is_deployment() || pair.is_exclusive())
        };
        for pod in cluster.live.pods.iter().filter(is_changed).filter(|pod| !named.contains(&pod.name)) {
            let names = named.iter().filter(|name| name.contains(&format!("{}-", pod.workload))).count();
            let is_replacement = pod.release == release.label
                && match pod.kind {
                    WorkloadKind::StatefulSet => names > 0 && !at_rest,
                    // Their replacements have other names.
                    _ => cluster.pods_named(&pod.workload).filter(is_changed).count() <= names,
                };
            ensure!(is_replacement, "{} has changed to {}, which has no weight", pod.name, release.label);
        }
        Ok(())
    }

    /// `is_over` says that the cluster has reached the end of a rollout or of an abort.
    pub fn at_rest(&self, is_over: bool, cluster: &Cluster) -> Result<()> {
        let is_complete = self.intent.stage == Stage::Complete;
        let Some(bundle) = (if is_complete { &self.contender } else { &self.incumbent }) else {
            return Ok(());
        };
        let is_replacing = !cluster.live.stopping_pods.is_empty()
            || cluster.live.pods.iter().any(|pod| is_pending(pod))
            || cluster
                .sets
                .iter()
                .any(|(id, set)| cluster.pods_named(&id.name).count() < cluster.size_of(&set.spec) as usize);
        if is_over {
            has_only_pods_of(bundle, cluster)?;
        } else if is_replacing || self.intent.stage != Stage::Rolling {
            return Ok(());
        }
        for workload in cluster.live.workloads.iter().filter(|it| it.replicas > 0) {
            let (template, spec) = (cluster.template(workload), bundle.spec(workload.kind, &workload.name));
            // A Deployment has one revision for life, and a new workload has no other version.
            let is_exempt = !is_over
                && spec.is_none_or(|it| {
                    workload.kind.is_deployment() && it.revision != template.spec().revision
                });
            ensure!(
                is_exempt || spec.is_some_and(|it| template.is_at(it)),
                "at rest, {} has the template of {}, with the config of {}",
                workload.name,
                workload.release,
                template.version.config_owner
            );
        }
        Ok(())
    }
}

/// Each pod has this bundle's revision and config, unless its workload is on its way out.
pub fn has_only_pods_of(bundle: &Bundle, cluster: &Cluster) -> Result<()> {
    for pod in cluster.live.pods.iter().filter(|pod| is_watched(pod)) {
        let origin = cluster.origin(pod);
        let stays = cluster.live.workload(&origin.version).is_some_and(|it| it.replicas > 0);
        ensure!(
            !stays || bundle.spec(pod.kind, &pod.workload).is_none_or(|spec| origin.is_at(spec)),
            "{} is left with the revision of {} and the config of {}",
            pod.name,
            pod.release,
            origin.version.config_owner
        );
    }
    Ok(())
}
