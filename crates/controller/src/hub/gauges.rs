//! What the leader's caches and queues say, for `/metrics`.

use baton_api::Phase;

use super::Reconcilers;
use crate::member::ConnectionState;
use crate::server::metrics::{GaugeValues, Gauges};

impl Gauges for Reconcilers {
    fn read(&self) -> GaugeValues {
        let releases: Vec<_> = self.release.releases.all().collect();
        let statuses = || releases.iter().filter_map(|release| release.status.as_ref());
        let members = self.release.fleet.members().into_iter();
        GaugeValues {
            phases: Phase::ALL
                .map(|phase| (phase, statuses().filter(|it| it.phase == Some(phase)).count()))
                .into(),
            unhealthy_incumbents: statuses()
                .filter(|it| it.condition("IncumbentHealthy").is_some_and(|it| it.status == "False"))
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
        }
    }
}
