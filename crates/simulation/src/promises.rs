//! The promises, judged from what really is in a cluster and never from what the planner reports.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::Phase;
use baton_core::model::{Intent, ObjectId, Pod, Stage};
use baton_core::plan::rollout::{Application, describe};
use jiff::{SignedDuration, Timestamp};

use crate::cluster::Cluster;
use crate::history::{DRAIN_SECONDS, SERVICE, WEB};

/// Watches one cluster.
#[derive(Default)]
pub struct Referee {
    /// The fewest pods that Baton may leave at work.
    floor: u32,
    forced: bool,
    /// There is nobody to hand over to, or the application is to leave.
    may_go_dark: bool,
    /// The releases that have been given traffic here.
    started: BTreeSet<String>,
    selected: u32,
    last_served: BTreeMap<String, Timestamp>,
}

impl Referee {
    pub fn new(floor: u32) -> Self {
        Self { floor, ..Self::default() }
    }

    /// Takes note of what people have asked for.
    pub fn heed(&mut self, intent: &Intent, cluster: &Cluster) {
        let shrinking = cluster.surplus().is_some();
        let alone =
            intent.stage == Stage::Leaving || (intent.incumbent.is_none() && intent.stage != Stage::Complete);
        self.may_go_dark = alone || (self.may_go_dark && shrinking);
        self.forced = intent.forced || (self.forced && (shrinking || cluster.endpoints_lag()));
        let with_traffic = intent.sides().filter(|side| side.weight > 0 || intent.incumbent.is_none());
        self.started.extend(with_traffic.map(|side| side.release.label.clone()));
    }

    fn floor(&self) -> u32 {
        match self {
            Self { may_go_dark: true, .. } => 0,
            Self { forced: true, .. } => 1,
            Self { floor, .. } => *floor,
        }
    }

    /// Pods that break are not Baton's doing.
    pub fn excuse(&mut self, cluster: &Cluster) {
        self.selected = cluster.selected().count() as u32;
    }

    pub fn after_change(&mut self, cluster: &Cluster) -> Result<(), String> {
        let mut asking = cluster.live.workloads.iter().filter(|it| it.replicas > 0).map(|it| &it.release);
        if let Some(release) = asking.find(|it| !cluster.live.pinned.contains(&cluster.config[*it])) {
            return Err(format!("{release} asks for pods, and its config is not there"));
        }
        let before = self.selected;
        self.excuse(cluster);
        if self.selected < before.min(self.floor()) {
            return Err(format!("the ready pods behind the Service fell from {before} to {}", self.selected));
        }
        match cluster.selected().find(|pod| !self.started.contains(&pod.release)) {
            Some(pod) if !self.forced => {
                Err(format!("{} serves, and its release has had no weight", pod.name))
            }
            Some(pod) => {
                self.started.insert(pod.release.clone());
                Ok(())
            }
            None => Ok(()),
        }
    }

    pub fn before_endpoints_change(&mut self, cluster: &Cluster, now: Timestamp) {
        let serving = cluster.live.pods.iter().filter(|pod| cluster.live.is_endpoint(SERVICE, pod));
        self.last_served.extend(serving.map(|pod| (pod.name.clone(), now)));
    }

    pub fn before_removal(&self, pod: &Pod, cluster: &Cluster, now: Timestamp) -> Result<(), String> {
        if !pod.is_ready() || self.may_go_dark {
            return Ok(());
        }
        if pod.workload != WEB {
            let at_work =
                cluster.live.pods.iter().filter(|it| it.workload == pod.workload && it.is_ready()).count()
                    as u32;
            // A contender that has had no traffic is only on trial, and an abort stops it at once.
            return if at_work > self.floor() || !self.started.contains(&pod.release) {
                Ok(())
            } else {
                Err(format!("{} was removed with too few to take over", pod.name))
            };
        }
        // A release with all the traffic shrinks as any Deployment does.
        let is_selected = cluster.selected().any(|it| it.name == pod.name);
        let narrow = cluster
            .live
            .service(SERVICE)
            .and_then(|it| it.selects.as_ref())
            .is_some_and(|it| it.is_release(&pod.release));
        if is_selected && narrow && self.selected > self.floor() {
            return Ok(());
        }
        if is_selected || cluster.live.is_endpoint(SERVICE, pod) {
            return Err(format!("{} was removed while it served", pod.name));
        }
        match self.last_served.get(&pod.name) {
            Some(last) if now.duration_since(*last) < SignedDuration::from_secs(DRAIN_SECONDS) => {
                Err(format!("{} was removed before it had drained", pod.name))
            }
            _ => Ok(()),
        }
    }
}

/// Force never waives the contender's health.
pub fn on_completion(intent: &Intent, cluster: &Cluster) -> Result<(), String> {
    let Some(side) = intent.contender.as_ref().filter(|_| intent.stage == Stage::Rolling) else {
        return Ok(());
    };
    let web = cluster.live.workloads.iter().find(|it| it.release == side.release.label && it.name == WEB);
    let own = cluster.selected().filter(|pod| pod.release == side.release.label).count();
    if web.is_some_and(|web| web.full_size as usize == own) && own == cluster.selected().count() {
        Ok(())
    } else {
        Err(format!("{} completed with {own} pods serving", side.release.label))
    }
}

/// At rest, nothing claims to be under way, and a hold names a cluster where pods are broken.
pub fn at_rest(application: &Application, troubled: &[&str]) -> Result<(), String> {
    for summary in describe(application).into_iter().flatten() {
        let honest = match summary.phase {
            Phase::Complete
            | Phase::WaitingForCommand
            | Phase::Aborted
            | Phase::Superseded
            | Phase::Pending => true,
            Phase::IncumbentUnhealthy | Phase::ContenderUnhealthy | Phase::Degraded => {
                troubled.iter().any(|cluster| summary.message.contains(cluster))
                    && summary.message.contains("CrashLoopBackOff")
            }
            // A wave that matches none of the Release's clusters.
            Phase::Blocked => summary.message.contains("wave"),
            _ => false,
        };
        if !honest {
            return Err(format!("at rest, a Release is {}: {}", summary.phase, summary.message));
        }
    }
    Ok(())
}

pub fn no_stray_config(cluster: &Cluster) -> Result<(), String> {
    let is_used =
        |copy: &ObjectId| cluster.live.workloads.iter().any(|it| cluster.config[&it.release] == *copy);
    let stray = cluster.live.pinned.iter().find(|copy| !is_used(copy));
    stray.map_or(Ok(()), |copy| Err(format!("at rest, no Deployment uses {copy}")))
}
