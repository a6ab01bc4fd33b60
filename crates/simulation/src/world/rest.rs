//! What must hold whenever a history has come to rest.

use anyhow::{Context, Result, ensure};
use baton_api::{CheckResult, Phase};
use baton_core::plan::rollout::Summary;

use super::{Order, Site, World};
use crate::hub::App;
use crate::promises;

impl World {
    pub(super) fn at_rest(&mut self) -> Result<()> {
        let state = self.transcript.is_some().then(|| self.state());
        self.transcript.iter_mut().zip(state).for_each(|(transcript, state)| transcript.state(state));
        // A scenario may rest within a drain, a soak or a deadline. In histories these are all short.
        if self.order == Order::Fixed {
            return Ok(());
        }
        for (index, app) in self.apps.iter().enumerate() {
            let sites = Vec::from_iter(self.sites.iter().filter(|site| site.app == index));
            for (name, status) in
                app.objects.iter().filter_map(|(name, it)| Some((name, it.status.as_ref()?)))
            {
                ensure!(
                    self.has_cause(app, &sites, status),
                    "at rest, {name} is {}: {}",
                    status.phase,
                    status.message
                );
            }
            let is_achieved = |site: &Site| {
                site.worker.as_ref().and_then(|it| it.report.as_ref()).is_some_and(|it| it.achieved())
            };
            for site in sites
                .iter()
                .filter(|site| is_achieved(site) && site.intent.as_ref().is_some_and(|it| !it.suspended))
            {
                promises::no_stray_config(&site.cluster).with_context(|| format!("in {}", site.title))?;
                let is_current = site.cluster.live.live.values().all(|copy| copy.digest == self.flags);
                let is_idle = site
                    .cluster
                    .live
                    .workloads
                    .iter()
                    .all(|it| it.replicas == 0 || site.cluster.bundles[&it.release].live.is_empty());
                ensure!(
                    is_current || is_idle || !app.application.blocks.is_empty(),
                    "at rest, {} has old live config",
                    site.title
                );
            }
        }
        Ok(())
    }

    /// Nothing claims to be under way, and each hold names a cause that is real.
    fn has_cause(&self, app: &App, sites: &[&Site], status: &Summary) -> bool {
        let says = |text: &str| status.message.contains(text);
        let names = |has_fault: &dyn Fn(&Site) -> bool| {
            sites.iter().any(|site| says(&site.cluster_name) && has_fault(site))
        };
        let is_suspended = says("is suspended")
            && (app.application.releases.iter().any(|it| it.annotations.suspend.is_some())
                || app.application.members.values().any(|it| it.info.suspended.is_some()));
        let fails_checks = |site: &Site| {
            self.check_results
                .iter()
                .any(|((_, cluster), it)| *cluster == site.cluster_name && *it != CheckResult::Passed)
        };
        match status.phase {
            Phase::Complete | Phase::WaitingForCommand | Phase::Aborted | Phase::Superseded => true,
            Phase::Invalid => app.objects.values().any(|it| it.draft.bundle.is_err()),
            Phase::Pending => names(&|site| site.is_disconnected) || says("place to run"),
            Phase::IncumbentUnhealthy | Phase::ContenderUnhealthy | Phase::Degraded => {
                (says("CrashLoopBackOff") && names(&|site| !site.cluster.broken.is_empty()))
                    || (says("HookFailed")
                        && names(&|site| {
                            site.cluster.jobs.values().any(|it| *it == crate::cluster::Job::Failed)
                        }))
                    || ((says("Refused") || says("quota")) && names(&|site| !site.cluster.refused.is_empty()))
                    || (says("MissingConfig") && names(&|site| !site.cluster.has_secret))
                    || (says("gate has failed") && names(&fails_checks))
            }
            Phase::ClusterUnreachable => names(&|site| site.is_disconnected),
            Phase::Blocked => {
                is_suspended
                    || (says("RolloutBlock") && !app.application.blocks.is_empty())
                    || says("selects no cluster")
                    || says("is skipped or deleted")
            }
            Phase::Queued => self.queue.budgets.values().any(|it| self.queue.tally(it).halted),
            Phase::Progressing | Phase::Aborting | Phase::Soaking => is_suspended,
        }
    }
}
