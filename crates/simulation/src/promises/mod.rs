//! The promises, judged from what really is in a cluster and never from what the planner reports.

mod floors;
mod ways;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use baton_core::bundle::{Bundle, HookPhase, is_route, pause_of};
use baton_core::model::{
    ADOPTED, Intent, Observed, Pod, Selects, Stage, Workload, WorkloadRef, release_service_name,
};
use baton_core::plan::moves::{Bundles, Move};
use baton_core::plan::replicas::percent_of;
pub use floors::floors;
use jiff::{SignedDuration, Timestamp};
use ways::Rollout;

use crate::cluster::{Cluster, Job, PEERS, SERVICE, WEB};
use crate::needs::{self, Need};

/// Watches one application in one cluster.
#[derive(Default)]
pub struct Checker {
    /// The fewest pods that Baton may leave at work.
    pub floor: u32,
    /// The same for each Service, if the script has more than Deployments in Full mode.
    pub floors: Option<BTreeMap<String, u32>>,
    /// The releases that a script says must not serve.
    pub forbidden: BTreeSet<String>,
    forced: bool,
    /// There is nobody to hand over to, or the application is to leave.
    may_stop_serving: bool,
    suspended: bool,
    is_aborting: bool,
    drain: SignedDuration,
    /// The releases that have been given traffic here.
    weighted: BTreeSet<String>,
    /// Those that the gateway sends to, and whose Service has no ready pod.
    unanswered: BTreeSet<String>,
    incumbents: BTreeSet<String>,
    /// How many ready pods each Service selects.
    selected: BTreeMap<String, u32>,
    /// None in Full mode.
    rollout: Option<Rollout>,
    /// Of each release that has been a side in Incremental mode.
    incremental: Bundles,
    /// All that `baton.dev/canary-pods` has named.
    named: BTreeSet<String>,
    contender: Option<String>,
    last_served: BTreeMap<String, Timestamp>,
    /// By release and hook.
    succeeded: BTreeSet<(String, String)>,
    needs_met: BTreeSet<String>,
}

impl Checker {
    /// Takes note of what people have asked for.
    pub fn note_intent(&mut self, intent: &Arc<Intent>, bundles: &Bundles, cluster: &Cluster) {
        self.rollout = Rollout::of(intent, bundles);
        if intent.incremental {
            let labels = intent.sides().map(|side| &side.release.label);
            self.incremental.extend(labels.filter_map(|it| Some((it.clone(), bundles.get(it)?.clone()))));
            self.named.extend(intent.canary_pods.iter().cloned());
            self.contender = intent.contender.as_ref().map(|side| side.release.label.clone());
        }
        let shrinking = cluster.surplus().is_some();
        let alone =
            intent.stage == Stage::Leaving || (intent.incumbent.is_none() && intent.stage != Stage::Complete);
        self.may_stop_serving = alone || (self.may_stop_serving && shrinking);
        self.forced = intent.forced || (self.forced && (shrinking || cluster.endpoints_lag()));
        (self.suspended, self.drain) = (intent.suspended, intent.settings.drain);
        self.is_aborting = intent.stage == Stage::Aborting;
        self.incumbents.extend(intent.incumbent.iter().map(|side| side.release.label.clone()));
        let with_traffic = intent.sides().filter(|side| side.weight > 0 || intent.incumbent.is_none());
        self.weighted.extend(with_traffic.map(|side| side.release.label.clone()));
    }

    fn floor(&self) -> u32 {
        self.waived(self.floor)
    }

    fn floor_of(&self, service: &str) -> u32 {
        match &self.floors {
            Some(floors) => self.waived(floors.get(service).copied().unwrap_or_default()),
            None if service == SERVICE => self.floor(),
            None => 0,
        }
    }

    fn waived(&self, floor: u32) -> u32 {
        match self {
            Self { may_stop_serving: true, .. } => 0,
            Self { forced: true, .. } => floor.min(1),
            _ => floor,
        }
    }

    /// For `web` and the Service `shop`.
    pub fn set_floor(&mut self, pods: u32) {
        self.floor = pods;
        self.floors.iter_mut().for_each(|floors| _ = floors.insert(SERVICE.into(), pods));
    }

    /// Takes the cluster as it is, after a change that was not Baton's doing.
    pub fn reset_baseline(&mut self, cluster: &Cluster) {
        let unmanaged = cluster.unmanaged.iter().flat_map(|(_, pods)| pods).filter(|pod| pod.is_ready());
        self.selected =
            cluster.selected.iter().map(|it| (it.service.clone(), it.pods.len() as u32)).collect();
        *self.selected.entry(SERVICE.into()).or_default() += unmanaged.count() as u32;
        let has_no_pod =
            |release: &&str| cluster.selected_by(&release_service_name(SERVICE, release)).next().is_none();
        self.unanswered = cluster.routed_releases().filter(has_no_pod).map(Into::into).collect();
    }

    pub fn before_write(
        &mut self,
        write: &Move,
        cluster: &Cluster,
        planned: &Observed,
        now: Timestamp,
    ) -> Result<()> {
        ensure!(!self.suspended, "a suspension did not stop: {write}");
        let ledger = cluster.live.ledger.as_deref();
        match write {
            Move::Apply { release, id, .. } => {
                let is_listed = ledger.is_some_and(|it| it.objects.iter().any(|entry| entry.id == *id));
                ensure!(is_listed, "{id} was written before the ledger listed it");
                let is_ready = |web: &Workload| {
                    cluster.pods_named(WEB).filter(|it| it.is_ready()).count() as u32 >= web.full_size
                };
                let mut webs = cluster.live.workloads.iter().filter(|it| it.name == WEB);
                ensure!(
                    !cluster.foreign.contains_key(id) || webs.any(|it| is_ready(it)),
                    "{id} was taken before the pods for it were ready"
                );
                let has_role = cluster.objects.keys().any(|it| it.kind == "Role");
                // What fails for an incumbent holds up none of its other objects.
                let is_new = !self.incumbents.contains(release);
                ensure!(!is_new || id.kind != "RoleBinding" || has_role, "{id} came before its Role");
                ensure!(
                    !is_new || id.kind != "Widget" || !cluster.established.is_empty(),
                    "{id} came before its definition"
                );
            }
            Move::ApplyWorkload { workload, replicas } => {
                let WorkloadRef { release, owner, .. } = workload;
                ensure!(
                    ledger.is_some_and(|it| it.has(release)),
                    "{release} was run before the ledger listed it"
                );
                let found = cluster.live.workload(workload);
                let is_scaled =
                    found.is_some_and(|it| it.replicas > 0 && it.replicas != *replicas && it.name == WEB);
                ensure!(
                    !is_scaled
                        || !cluster.is_autoscaled(owner)
                        || (self.is_aborting && !cluster.refused.is_empty()),
                    "it fought the autoscaler: {write}"
                );
            }
            Move::Hook { release, hook } => {
                let is_settled = ledger.is_some_and(|it| it.settled.as_ref() == Some(release));
                ensure!(is_settled == hook.starts_with("post-"), "it was the wrong time to {write}");
            }
            // If it has only just become Ready, no floor has counted on it.
            Move::DeletePod(pod) => {
                for slice in cluster.selected.iter().filter(|it| it.pods.contains(pod)) {
                    self.selected
                        .entry(slice.service.clone())
                        .and_modify(|count| *count = count.saturating_sub(1));
                }
            }
            // The other application's pods serve from here on.
            Move::GiveBack { id, .. } => _ = self.selected.remove(&id.name),
            Move::HandBack => {
                let other = cluster.live.workloads.iter().find(|it| it.release != ADOPTED);
                ensure!(other.is_none(), "it handed back while another release was installed");
            }
            _ => {}
        }
        self.rollout.iter().try_for_each(|it| it.before_write(write, cluster, planned, now))
    }

    pub fn after_change(&mut self, cluster: &Cluster) -> Result<()> {
        self.succeeded
            .extend(cluster.jobs.iter().filter(|it| *it.1 == Job::Succeeded).map(|it| it.0.clone()));
        for workload in cluster.live.workloads.iter().filter(|it| it.replicas > 0) {
            let (release, template) = (&workload.release, cluster.template(workload));
            // Nothing may keep the pods of an incumbent from coming back.
            let is_new = !self.incumbents.contains(release);
            let bundle = cluster.bundles.get(release).unwrap_or(&template.bundle);
            let needs = bundle.needs().map(|it| &it.id).filter(|_| is_new);
            let mut config = template.pinned().chain(needs);
            ensure!(
                config.all(|id| cluster.has_config(id) || (!is_new && cluster.refused.contains(&id.name))),
                "{release} asks for pods, and its config is not there"
            );
            let mut hooks = bundle.hooks.iter().filter(|hook| hook.moment == HookPhase::Pre);
            let has_run = hooks.all(|hook| self.succeeded.contains(&(release.clone(), hook.name.clone())));
            // A release that is gone back to has had its hooks, or has had a later one's.
            let settled = cluster.live.ledger.as_ref().and_then(|it| it.settled.as_ref());
            let is_return = !is_new && settled.is_some_and(|settled| settled >= release);
            ensure!(has_run || is_return, "{release} asks for pods before its hooks have succeeded");
        }
        let needs = needs::of(cluster, &self.incremental);
        for Need { release, what, is_met } in &needs {
            // An incumbent's pods come back even if the member refuses its objects.
            let is_due = self.needs_met.contains(what)
                || release.as_ref().is_some_and(|it| !self.incumbents.contains(it));
            ensure!(*is_met || !is_due, "it is not so that {what}");
        }
        self.needs_met = needs.into_iter().filter(|it| it.is_met).map(|it| it.what).collect();
        let (before, unanswered) = (std::mem::take(&mut self.selected), std::mem::take(&mut self.unanswered));
        self.reset_baseline(cluster);
        for (service, before) in before {
            let after = self.selected.get(&service).copied().unwrap_or_default();
            ensure!(
                after >= before.min(self.floor_of(&service)),
                "the ready pods behind the Service {service} fell from {before} to {after}"
            );
        }
        // In Incremental mode, a side may have the pods of any release.
        let is_broken =
            |release: &str| cluster.broken.keys().any(|it| it == release || self.floors.is_some());
        if let Some(release) = self.unanswered.difference(&unanswered).find(|it| !is_broken(it)) {
            // A route that no release has is on its way out.
            let mut entries = cluster.live.ledger.iter().flat_map(|ledger| &ledger.objects);
            let may_fail = self.floor() == 0 || !entries.any(|it| is_route(&it.id) && !it.users.is_empty());
            ensure!(may_fail, "the gateway sends requests to {release}, which has no pod for them");
        }
        let serving =
            cluster.selected_by(SERVICE).map(|pod| pod.release.as_str()).chain(cluster.routed_releases());
        for release in serving {
            ensure!(!self.forbidden.contains(release), "{release} serves, which is forbidden");
            if !self.weighted.contains(release) && release != ADOPTED {
                ensure!(self.forced, "{release} serves, and has had no weight");
                self.weighted.insert(release.into());
            }
        }
        self.incremental_after_change(cluster)
    }

    fn incremental_after_change(&mut self, cluster: &Cluster) -> Result<()> {
        let Some(rollout) = &self.rollout else { return Ok(()) };
        for pod in &cluster.live.pods {
            let lacks = cluster.origin(pod).pinned().find(|id| !cluster.has_config(id));
            ensure!(lacks.is_none() || !cluster.refused.is_empty(), "{} lacks its pinned config", pod.name);
        }
        let Some(contender) = self.contender.as_ref().filter(|it| !self.weighted.contains(*it)) else {
            return Ok(());
        };
        if self.forced {
            // What it gets now, it may still have when the force is gone.
            if cluster.live.pods.iter().any(|pod| {
                pod.release == *contender || pod.config.as_ref().is_some_and(|it| it.release == *contender)
            }) {
                self.weighted.insert(contender.clone());
            }
            return Ok(());
        }
        for service in
            cluster.live.services.iter().filter(|it| it.name != PEERS && rollout.incumbent_serves(&it.name))
        {
            let mut pods = cluster.selected_by(&service.name).filter(|pod| pod.release == *contender);
            // In place, traffic follows the pods.
            let is_side_by_side =
                |pod: &Pod| pod.kind.is_deployment() && cluster.origin(pod).spec().exclusive.is_none();
            ensure!(
                !pods.any(|pod| is_side_by_side(pod)),
                "{contender} serves {}, and has had no weight",
                service.name
            );
        }
        rollout.only_named_pods_changed(&self.named, false, cluster)
    }

    /// `is_achieved` is what the hub has been told, and says only whether the end has to have been reached.
    pub fn at_rest(&self, intent: &Intent, is_achieved: bool, cluster: &Cluster) -> Result<()> {
        let Some(rollout) = self.rollout.as_ref().filter(|_| !intent.suspended && !cluster.has_policy())
        else {
            return Ok(());
        };
        let is_achieved = is_achieved && !intent.forced;
        if is_achieved {
            rollout.only_named_pods_changed(&intent.canary_pods, true, cluster)?;
        }
        rollout.at_rest(is_achieved && intent.stage != Stage::Rolling, cluster)
    }

    /// Whether the release has been a side here in Incremental mode, where it may have no workload of its own.
    pub fn has_seen(&self, release: &str) -> bool {
        self.incremental.contains_key(release)
    }

    pub fn before_traffic_changes(&mut self, cluster: &Cluster, now: Timestamp) {
        let serving = cluster.live.pods.iter().filter(|pod| cluster.gets_requests(pod));
        self.last_served.extend(serving.map(|pod| (pod.name.clone(), now)));
    }

    pub fn before_removal(&self, pod: &Pod, cluster: &Cluster, now: Timestamp) -> Result<()> {
        let origin = cluster.origin(pod);
        // What changes in place is judged at the move that takes the pod.
        let is_in_place =
            !pod.kind.is_deployment() || (self.floors.is_some() && origin.spec().exclusive.is_some());
        if !pod.is_ready() || is_in_place || self.floor() == 0 || cluster.is_autoscaled(&pod.release) {
            return Ok(());
        }
        let Some(service) =
            origin.services().find(|it| *it != PEERS).or((pod.workload == WEB).then_some(SERVICE))
        else {
            let at_work = cluster.pods_named(&pod.workload).filter(|it| it.is_ready());
            // A contender that has had no traffic does no work yet, and an abort stops it at once.
            let is_spare = at_work.count() as u32 > self.floor() || !self.weighted.contains(&pod.release);
            ensure!(is_spare, "{} was removed with too few to take over", pod.name);
            return Ok(());
        };
        // A release with all the traffic shrinks as any Deployment does, and so does a kept workload.
        let is_selected = cluster.selected_by(service).any(|it| it.name == pod.name);
        let selects = cluster.live.service(service).and_then(|it| it.selects.as_ref());
        let is_alone = selects.is_some_and(|it| matches!(it, Selects::Release(_) | Selects::Revisions(_)))
            || (self.rollout.is_some()
                && cluster.pods_named(&pod.workload).all(|it| it.release == pod.release));
        if is_selected && is_alone && self.selected[service] > self.floor_of(service) {
            return Ok(());
        }
        ensure!(!is_selected && !cluster.gets_requests(pod), "{} was removed while it served", pod.name);
        if self.last_served.get(&pod.name).is_some_and(|last| now.duration_since(*last) < self.drain) {
            bail!("{} was removed before it had drained", pod.name);
        }
        Ok(())
    }
}

/// Force never waives the contender's health.
pub fn on_completion(intent: &Intent, bundle: Option<&Bundle>, cluster: &Cluster) -> Result<()> {
    let Some(side) = intent.contender.as_ref().filter(|_| intent.stage == Stage::Rolling) else {
        return Ok(());
    };
    let label = &side.release.label;
    let is_listed = intent.incremental && cluster.live.ledger.as_ref().is_some_and(|it| it.has(label));
    ensure!(is_listed || cluster.bundles.contains_key(label), "{label} completed, and is not installed");
    bundle.filter(|_| intent.incremental).map_or(Ok(()), |bundle| ways::has_only_pods_of(bundle, cluster))?;
    let web =
        bundle.and_then(|it| it.workload(WEB)).filter(|_| !cluster.foreign.keys().any(|id| id.is_service()));
    let Some(web) = web.filter(|it| it.services.contains(SERVICE)) else {
        return Ok(());
    };
    let is_own = |pod: &Pod| match bundle.filter(|_| intent.incremental) {
        Some(bundle) => bundle.spec(pod.kind, &pod.workload).is_some_and(|it| cluster.origin(pod).is_at(it)),
        None => pod.release == *label,
    };
    let own = cluster.selected_by(SERVICE).filter(|pod| is_own(pod) && pod.workload == WEB).count();
    let is_paused = cluster.autoscalers().any(|(_, it)| !pause_of(&it.manifest).is_empty());
    let is_whole = is_paused || own as u32 >= percent_of(web.full_size, intent.settings.min_ready_percent);
    ensure!(
        is_whole && cluster.selected_by(SERVICE).all(|pod| is_own(pod)),
        "{label} completed with {own} pods serving"
    );
    Ok(())
}

/// At rest, config is there only for a workload, or for a side in Incremental mode.
pub fn no_stray_config(cluster: &Cluster, checker: &Checker) -> Result<()> {
    let bundles = || {
        let templates = cluster.templates.values().chain(cluster.sets.values().map(|set| &set.spec.template));
        let listed = cluster.live.ledger.iter().flat_map(|it| &it.releases);
        templates.map(|it| &it.bundle).chain(listed.filter_map(|it| checker.incremental.get(&it.label)))
    };
    for id in cluster.live.pinned.iter().chain(cluster.live.live.keys()) {
        let is_used = bundles()
            .any(|it| it.pinned.iter().any(|it| it.id == *id) || it.live.iter().any(|it| it.id == *id));
        ensure!(is_used, "at rest, no workload uses {id}");
    }
    Ok(())
}
