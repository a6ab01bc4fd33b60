//! What must hold whenever a history has come to rest.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use baton_api::{CheckResult, Phase};
use baton_core::plan::rollout::{Summary, follow, place};

use super::{Instance, Order, World};
use crate::hub::App;
use crate::promises;

impl Instance {
    fn is_achieved(&self) -> bool {
        self.worker.as_ref().and_then(|it| it.report.as_ref()).is_some_and(|it| it.achieved())
    }
}

impl World {
    pub(super) fn at_rest(&mut self) -> Result<()> {
        let state = self.transcript.is_some().then(|| self.state(true));
        self.transcript.iter_mut().zip(state).for_each(|(transcript, state)| transcript.state(state));
        for instance in &self.instances {
            if let Some(intent) = instance.intent.as_ref().filter(|_| instance.worker.is_some()) {
                let outcome = instance.checker.at_rest(intent, instance.is_achieved(), &instance.cluster);
                outcome.with_context(|| format!("in {}", instance.title))?;
            }
        }
        // A scenario may rest within a drain, a soak or a deadline. In histories these are all short.
        if self.order == Order::Fixed {
            return Ok(());
        }
        for (index, app) in self.apps.iter().enumerate() {
            let instances = Vec::from_iter(self.instances.iter().filter(|instance| instance.app == index));
            let is_undisturbed = app.application.blocks.is_empty()
                && instances.iter().all(|it| it.cluster.broken.is_empty() && !it.is_disconnected);
            if let Some(serving) =
                follow::serving(&app.application).filter(|_| app.settle.is_some() && is_undisturbed)
            {
                let runs = instances.iter().filter(|it| it.cluster.live.ledger.is_some());
                let runs = BTreeSet::from_iter(runs.map(|it| it.cluster_name.clone()));
                let wanted = place(&app.application, &serving.placement, |it| runs.contains(it))
                    .unwrap_or(runs.clone());
                ensure!(
                    runs == wanted,
                    "at rest, {} is in {runs:?}, and is to follow {wanted:?}",
                    serving.name
                );
            }
            for (name, status) in
                app.objects.iter().filter_map(|(name, it)| Some((name, it.status.as_ref()?)))
            {
                ensure!(
                    self.has_cause(app, &instances, status),
                    "at rest, {name} is {}: {}",
                    status.phase,
                    status.message
                );
            }
            for instance in instances.iter().filter(|instance| {
                instance.is_achieved()
                    && !instance.cluster.has_policy()
                    && instance.intent.as_ref().is_some_and(|it| !it.suspended)
            }) {
                promises::no_stray_config(&instance.cluster, &instance.checker)
                    .with_context(|| format!("in {}", instance.title))?;
                let is_current = instance.cluster.live.live.values().all(|copy| copy.digest == self.flags);
                let is_idle = instance.cluster.live.workloads.iter().all(|it| {
                    it.replicas == 0
                        || !instance
                            .cluster
                            .template(it)
                            .reads
                            .iter()
                            .any(|id| instance.cluster.live.live.contains_key(id))
                });
                ensure!(
                    is_current || is_idle || !app.application.blocks.is_empty(),
                    "at rest, {} has old live config",
                    instance.title
                );
            }
        }
        Ok(())
    }

    /// Nothing claims to be under way, and each hold names a cause that is real.
    fn has_cause(&self, app: &App, instances: &[&Instance], status: &Summary) -> bool {
        let says = |text: &str| status.message.contains(text);
        let names = |has_fault: &dyn Fn(&Instance) -> bool| {
            instances.iter().any(|instance| says(&instance.cluster_name) && has_fault(instance))
        };
        let is_suspended = says("is suspended")
            && (app.application.releases.iter().any(|it| it.annotations.suspend.is_some())
                || app.application.members.values().any(|it| it.info.suspended.is_some()));
        let fails_checks = |instance: &Instance| {
            self.check_results
                .iter()
                .any(|((_, cluster), it)| *cluster == instance.cluster_name && *it != CheckResult::Passed)
        };
        match status.phase {
            Phase::Complete | Phase::WaitingForCommand | Phase::Aborted | Phase::Superseded => true,
            Phase::Invalid => app.application.releases.iter().any(|it| it.bundle.is_err()),
            Phase::Pending => {
                names(&|instance| instance.is_disconnected) || says("place to run") || says("to finish")
            }
            Phase::IncumbentUnhealthy | Phase::ContenderUnhealthy | Phase::Degraded => {
                (says("CrashLoopBackOff") && names(&|instance| !instance.cluster.broken.is_empty()))
                    || (says("HookFailed")
                        && names(&|instance| {
                            instance.cluster.jobs.values().any(|it| *it == crate::cluster::Job::Failed)
                        }))
                    || ((says("Refused") || says("quota"))
                        && names(&|instance| !instance.cluster.refused.is_empty()))
                    // A policy that changes selectors can keep pods from the Service that they wait for.
                    || (says(crate::cluster::OUTSIDE) && names(&|instance| instance.cluster.has_policy()))
                    || (says("MissingConfig") && names(&|instance| !instance.cluster.has_secret))
                    || (says("gate has failed") && names(&fails_checks))
            }
            Phase::ClusterUnreachable => names(&|instance| instance.is_disconnected),
            Phase::Blocked => {
                is_suspended
                    || (says("RolloutBlock") && !app.application.blocks.is_empty())
                    || (says("refused") && names(&|instance| !instance.cluster.refused.is_empty()))
                    || (says("admission changed") && names(&|instance| instance.cluster.has_policy()))
                    || (says("has no evidence") && names(&|instance| instance.is_disconnected))
                    || (says("later than the hub knows") && app.has_forgotten)
                    || says("selects no cluster")
                    || says("of this Release is skipped")
            }
            // A rollout keeps its slot, up to its deadline, while a member fails its writes.
            Phase::Queued => self.instances.iter().any(|instance| instance.cluster.has_policy()),
            // The status of the aborted Release has the cause.
            Phase::Progressing => is_suspended || says("is taking everything back"),
            Phase::Aborting | Phase::Soaking => is_suspended,
        }
    }
}
