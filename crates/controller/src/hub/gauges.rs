//! What the leader's caches and queues say, for `/metrics`.

use baton_api::Phase;
use baton_core::plan::conditions::INCUMBENT_HEALTHY;
use jiff::Timestamp;

use super::Reconcilers;
use crate::member::ConnectionState;
use crate::server::metrics::{ApplicationGauges, GaugeValues, Gauges};

impl Gauges for Reconcilers {
    fn read(&self) -> GaugeValues {
        let store = &self.release.releases;
        let releases = Vec::from_iter(store.applications().iter().flat_map(|key| store.cache.values(key)));
        let members = self.release.fleet.members().into_iter();
        GaugeValues {
            phases: Phase::ALL
                .map(|phase| (phase, releases.iter().filter(|it| it.phase == Some(phase)).count()))
                .into(),
            unhealthy_incumbents: (releases.iter().filter_map(|it| it.plain()?.status.as_ref()))
                .filter(|it| it.condition(INCUMBENT_HEALTHY).is_some_and(|it| it.status == "False"))
                .count(),
            queues: vec![
                ("applications", self.release.queue.depth()),
                ("charts", self.preparer.queue.depth()),
                ("checks", self.checks.queue.depth()),
                ("targets", self.targets.queue.depth()),
                ("history", self.history.outbox.waiting()),
            ],
            members: members
                .map(|(name, it)| (name, matches!(it.member.connection_state(), ConnectionState::Up(_))))
                .collect(),
            backlogs: self.notifier.backlogs(),
        }
    }

    fn applications(&self) -> Vec<ApplicationGauges> {
        let now = Timestamp::now();
        let each = self.release.releases.applications().into_iter().filter_map(|key| {
            let releases = self.release.releases.present(&key);
            let live =
                releases.iter().rev().filter(|it| !it.info.record().is_some_and(|record| record.retired));
            let statuses = live.filter_map(|it| Some((it.status.as_ref()?, it.status.as_ref()?.phase?)));
            let (status, phase) = statuses.enumerate().min_by_key(|(age, it)| rank(*age, it.1))?.1;
            let entered = status.history.iter().rfind(|it| it.event == phase.to_string());
            let seconds_in_phase = entered.map_or(0, |it| now.duration_since(it.time.0).as_secs().max(0));
            Some(ApplicationGauges { key, phase, seconds_in_phase, step: status.achieved_step.clone() })
        });
        each.collect()
    }
}

/// The newest Release speaks for its application, but a refused or aborted one is not to hide that pods are failing.
fn rank(age: usize, phase: Phase) -> (bool, usize) {
    (!matches!(phase, Phase::IncumbentUnhealthy | Phase::ContenderUnhealthy | Phase::Degraded), age)
}
