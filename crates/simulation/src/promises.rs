//! The promises, judged from what really is in a cluster and never from what the planner reports.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use baton_core::bundle::{HookPhase, is_route, pause_of};
use baton_core::model::{ADOPTED, Intent, Pod, Stage, WorkloadRef, release_service_name};
use baton_core::plan::moves::Move;
use baton_core::plan::replicas::percent_of;
use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Cluster, Job, SERVICE, WEB};
use crate::needs::{self, Need};

/// Watches one application in one cluster.
#[derive(Default)]
pub struct Checker {
    /// The fewest pods that Baton may leave at work.
    pub floor: u32,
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
    selected: u32,
    last_served: BTreeMap<String, Timestamp>,
    /// By release and hook.
    succeeded: BTreeSet<(String, String)>,
    needs_met: BTreeSet<String>,
}

impl Checker {
    /// Takes note of what people have asked for.
    pub fn note_intent(&mut self, intent: &Intent, cluster: &Cluster) {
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
        match self {
            Self { may_stop_serving: true, .. } => 0,
            Self { forced: true, floor, .. } => 1.min(*floor),
            Self { floor, .. } => *floor,
        }
    }

    /// Takes the cluster as it is, after a change that was not Baton's doing.
    pub fn reset_baseline(&mut self, cluster: &Cluster) {
        let unmanaged = cluster.unmanaged.iter().flat_map(|(_, pods)| pods).filter(|pod| pod.is_ready());
        self.selected = cluster.selected_by(SERVICE).chain(unmanaged).count() as u32;
        let has_no_pod =
            |release: &&str| cluster.selected_by(&release_service_name(SERVICE, release)).next().is_none();
        self.unanswered = cluster.routed_releases().filter(has_no_pod).map(Into::into).collect();
    }

    pub fn before_write(&mut self, write: &Move, cluster: &Cluster) -> Result<()> {
        ensure!(!self.suspended, "a suspension did not stop: {write}");
        let ledger = cluster.live.ledger.as_deref();
        match write {
            Move::Apply { release, id, .. } => {
                let is_listed = ledger.is_some_and(|it| it.objects.iter().any(|entry| entry.id == *id));
                ensure!(is_listed, "{id} was written before the ledger listed it");
                let has_role = cluster.objects.keys().any(|it| it.kind == "Role");
                // What fails for an incumbent holds up none of its other objects.
                let is_new = !self.incumbents.contains(release);
                ensure!(!is_new || id.kind != "RoleBinding" || has_role, "{id} came before its Role");
                ensure!(
                    !is_new || id.kind != "Widget" || !cluster.established.is_empty(),
                    "{id} came before its definition"
                );
            }
            Move::ApplyWorkload { workload: WorkloadRef { release, name: workload, .. }, replicas } => {
                ensure!(
                    ledger.is_some_and(|it| it.has(release)),
                    "{release} was run before the ledger listed it"
                );
                let found =
                    cluster.live.workloads.iter().find(|it| it.release == *release && it.name == *workload);
                let is_scaled =
                    found.is_some_and(|it| it.replicas > 0 && it.replicas != *replicas && it.name == WEB);
                ensure!(
                    !is_scaled
                        || !cluster.is_autoscaled(release)
                        || (self.is_aborting && !cluster.refused.is_empty()),
                    "it fought the autoscaler: {write}"
                );
            }
            Move::Hook { release, hook } => {
                let is_settled = ledger.is_some_and(|it| it.settled.as_ref() == Some(release));
                ensure!(is_settled == hook.starts_with("post-"), "it was the wrong time to {write}");
            }
            Move::HandBack => {
                let other = cluster.live.workloads.iter().find(|it| it.release != ADOPTED);
                ensure!(other.is_none(), "it handed back while another release was installed");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn after_change(&mut self, cluster: &Cluster) -> Result<()> {
        self.succeeded
            .extend(cluster.jobs.iter().filter(|it| *it.1 == Job::Succeeded).map(|it| it.0.clone()));
        for release in cluster.live.workloads.iter().filter(|it| it.replicas > 0).map(|it| &it.release) {
            // Nothing may keep the pods of an incumbent from coming back.
            let is_new = !self.incumbents.contains(release);
            let bundle = &cluster.bundles[release];
            let needs = bundle.needs().map(|it| &it.id).filter(|_| is_new);
            let mut config = bundle.pinned.iter().map(|it| &it.id).chain(needs);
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
        let needs = needs::of(cluster);
        for Need { release, what, is_met } in &needs {
            // An incumbent's pods come back even if the member refuses its objects.
            let is_due = self.needs_met.contains(what)
                || release.as_ref().is_some_and(|it| !self.incumbents.contains(it));
            ensure!(*is_met || !is_due, "it is not so that {what}");
        }
        self.needs_met = needs.into_iter().filter(|it| it.is_met).map(|it| it.what).collect();
        let (before, unanswered) = (self.selected, std::mem::take(&mut self.unanswered));
        self.reset_baseline(cluster);
        let after = self.selected;
        ensure!(
            after >= before.min(self.floor()),
            "the ready pods behind the Service fell from {before} to {after}"
        );
        if let Some(release) =
            self.unanswered.difference(&unanswered).find(|it| !cluster.broken.contains_key(*it))
        {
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
        Ok(())
    }

    pub fn before_traffic_changes(&mut self, cluster: &Cluster, now: Timestamp) {
        let serving = cluster.live.pods.iter().filter(|pod| cluster.gets_requests(pod));
        self.last_served.extend(serving.map(|pod| (pod.name.clone(), now)));
    }

    pub fn before_removal(&self, pod: &Pod, cluster: &Cluster, now: Timestamp) -> Result<()> {
        if !pod.is_ready() || self.floor() == 0 || cluster.is_autoscaled(&pod.release) {
            return Ok(());
        }
        if pod.workload != WEB {
            let at_work = cluster.live.pods.iter().filter(|it| it.workload == pod.workload && it.is_ready());
            // A contender that has had no traffic does no work yet, and an abort stops it at once.
            let is_spare = at_work.count() as u32 > self.floor() || !self.weighted.contains(&pod.release);
            ensure!(is_spare, "{} was removed with too few to take over", pod.name);
            return Ok(());
        }
        // A release with all the traffic shrinks as any Deployment does.
        let is_selected = cluster.selected_by(SERVICE).any(|it| it.name == pod.name);
        let selects = cluster.live.service(SERVICE).and_then(|it| it.selects.as_ref());
        if is_selected
            && selects.is_some_and(|it| it.is_release(&pod.release))
            && self.selected > self.floor()
        {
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
pub fn on_completion(intent: &Intent, cluster: &Cluster) -> Result<()> {
    let Some(side) = intent.contender.as_ref().filter(|_| intent.stage == Stage::Rolling) else {
        return Ok(());
    };
    let label = &side.release.label;
    let bundle = cluster.bundles.get(label);
    ensure!(bundle.is_some(), "{label} completed, and is not installed");
    let Some(web) = bundle.and_then(|it| it.workload(WEB)).filter(|it| it.services.contains(SERVICE)) else {
        return Ok(());
    };
    let own = cluster.selected_by(SERVICE).filter(|pod| pod.release == *label).count();
    let is_paused = cluster.autoscalers().any(|(_, it)| !pause_of(&it.manifest).is_empty());
    let is_whole = is_paused || own as u32 >= percent_of(web.full_size, intent.settings.min_ready_percent);
    ensure!(
        is_whole && own == cluster.selected_by(SERVICE).count(),
        "{label} completed with {own} pods serving"
    );
    Ok(())
}

/// At rest, config is there only for a Deployment.
pub fn no_stray_config(cluster: &Cluster) -> Result<()> {
    let bundles = || cluster.live.workloads.iter().map(|it| &cluster.bundles[&it.release]);
    for id in cluster.live.pinned.iter().chain(cluster.live.live.keys()) {
        let is_used = bundles()
            .any(|it| it.pinned.iter().any(|it| it.id == *id) || it.live.iter().any(|it| it.id == *id));
        ensure!(is_used, "at rest, no Deployment uses {id}");
    }
    Ok(())
}
