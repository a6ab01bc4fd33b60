//! What the leader's caches say, for `/metrics`.

use baton_api::Phase;

use super::Hub;
use crate::member::Link;
use crate::server::metrics::{Gauges, Snapshot};

impl Gauges for Hub {
    fn read(&self) -> Snapshot {
        let releases: Vec<_> =
            self.seen.releases.groups().iter().flat_map(|key| self.seen.releases.facts(key)).collect();
        let statuses = || releases.iter().filter_map(|release| release.status.as_ref());
        Snapshot {
            phases: Phase::ALL
                .map(|phase| (phase, statuses().filter(|it| it.phase == Some(phase)).count()))
                .into(),
            unhealthy_incumbents: statuses()
                .filter(|it| it.condition("IncumbentHealthy").is_some_and(|it| it.status == "False"))
                .count(),
            queues: vec![
                ("applications", self.applications.depth()),
                ("charts", self.newcomers.depth()),
                ("checks", self.checks.queue.depth()),
                ("targets", self.targets.queue.depth()),
                ("history", self.archive.outbox.waiting()),
            ],
            members: self
                .fleet
                .lock()
                .iter()
                .map(|(name, it)| (name.clone(), matches!(it.member.link(), Link::Up(_))))
                .collect(),
        }
    }
}
