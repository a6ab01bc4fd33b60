//! The scheduler: of all that could happen next, a seeded choice does.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use baton_core::model::{Clock, Intent, Observed};
use baton_core::plan::moves::{Artifacts, Plan, PlanState};
use baton_core::plan::rollout::describe;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use crate::cluster::Cluster;
use crate::faults::Faults;
use crate::history::{Act, CLUSTERS, History, When};
use crate::hub::Hub;
use crate::promises::Referee;
use crate::worker::{WATCHES, Watch, Worker};
use crate::{hub, promises};

pub type Planner = fn(&Intent, &Observed, &Artifacts, &mut PlanState, &Clock) -> Plan;

const MOST_EVENTS: u32 = 20_000;

#[derive(Clone, Copy)]
enum Event {
    Decide,
    Plan,
    Move,
    CatchUp(Watch),
    Reconnect,
    AddPods,
    StartPod,
    RemovePod,
    UpdateEndpoints,
}

#[derive(Default)]
struct ClusterRecord {
    cluster: Cluster,
    referee: Referee,
    intent: Option<Arc<Intent>>,
    /// None during a partition.
    worker: Option<Worker>,
}

pub struct World {
    rng: Rng,
    faults: Faults,
    planner: Planner,
    now: Timestamp,
    hub: Hub,
    hub_due: bool,
    /// The hub is about to record an outcome that the next act is to come before.
    photo_finish: bool,
    clusters: [ClusterRecord; CLUSTERS.len()],
    writes: u32,
    verbose: bool,
}

macro_rules! trace {
    ($world:expr, $($words:tt)*) => {
        if $world.verbose { println!("{:8.1} {}", $world.now.as_millisecond() as f64 / 1000.0 - 1e9, format!($($words)*)) }
    };
}

// After the macro, which it uses.
mod controller;

impl World {
    pub fn new(seed: u64, faults: Faults, planner: Planner) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            faults,
            planner,
            now: Timestamp::from_second(1_000_000_000).unwrap(),
            hub: Hub::new(CLUSTERS),
            hub_due: true,
            photo_finish: false,
            clusters: Default::default(),
            writes: 0,
            verbose: crate::replayed_seed().is_some(),
        }
    }

    /// Runs a history to its end, and describes that end.
    pub fn live(mut self, history: &History) -> Result<String, String> {
        self.clusters.iter_mut().for_each(|recorded| recorded.referee = Referee::new(history.floor));
        for (when, act) in &history.acts {
            self.run(*when)?;
            trace!(self, "== {when:?} {act:?}");
            self.act(act);
        }
        self.run(When::Settled)?;
        self.faults = Faults::NONE;
        self.crash();
        let before = self.writes;
        self.run(When::Settled)?;
        if self.writes == before { Ok(self.describe()) } else { Err("a restart caused writes".into()) }
    }

    fn act(&mut self, act: &Act) {
        self.hub_due = true;
        match *act {
            Act::Release(ref draft) => self.hub.create(draft),
            Act::Target(version, step) => self.hub.edit_spec(version, |release| release.target_step = step),
            Act::Abort(version, aborted) => self.hub.edit_spec(version, |release| release.aborted = aborted),
            Act::Delete(version) => self.hub.edit_spec(version, |release| release.deleting = true),
            Act::Force(version, on) => {
                self.hub.edit(&hub::name(version), |release| release.annotations = hub::annotations(on))
            }
            Act::Break { version, cluster, how } => {
                self.clusters[cluster].cluster.break_pods(&hub::name(version), how)
            }
            Act::RepairWorkload => {
                self.clusters.iter_mut().for_each(|recorded| recorded.cluster.mend(self.now))
            }
        }
        // Nobody can plan around a failure that they have not been told of.
        if matches!(act, Act::Break { .. }) {
            for index in 0..CLUSTERS.len() {
                let recorded = &mut self.clusters[index];
                recorded.referee.excuse(&recorded.cluster);
                self.catch_up(index, Watch::Pods);
                self.plan(index);
            }
        }
    }

    fn run(&mut self, until: When) -> Result<(), String> {
        let (mut possible, mut heard) = (Vec::new(), false);
        self.photo_finish = false;
        for count in 0..MOST_EVENTS {
            heard |= !self.hub_due;
            if matches!(until, When::After(events) if self.photo_finish || heard && count >= events) {
                return Ok(());
            }
            self.list_possible(&mut possible);
            let Some(&(index, event)) = self.rng.choice(&possible) else {
                match self.clusters.iter().filter_map(|recorded| recorded.worker.as_ref()?.due).min() {
                    Some(due) => self.now = due,
                    None => return self.at_rest(),
                }
                continue;
            };
            self.now += SignedDuration::from_millis(self.rng.i64(..).rem_euclid(200));
            self.happen(index, event, until).map_err(|why| format!("in {}, {why}", CLUSTERS[index]))?;
        }
        Err("it never comes to rest".into())
    }

    fn list_possible(&self, possible: &mut Vec<(usize, Event)>) {
        possible.clear();
        possible.extend(self.hub_due.then_some((0, Event::Decide)));
        for (index, ClusterRecord { cluster, worker, .. }) in self.clusters.iter().enumerate() {
            let mut add = |event, is_possible: bool| possible.extend(is_possible.then_some((index, event)));
            add(Event::AddPods, cluster.short().is_some());
            add(Event::StartPod, cluster.starting().is_some());
            add(Event::RemovePod, cluster.surplus().is_some());
            add(Event::UpdateEndpoints, cluster.endpoints_lag());
            add(Event::Reconnect, worker.is_none());
            let Some(worker) = worker else { continue };
            add(Event::Move, !worker.moves.is_empty());
            add(Event::Plan, worker.moves.is_empty() && worker.due.is_some_and(|due| due <= self.now));
            WATCHES
                .into_iter()
                .for_each(|watch| add(Event::CatchUp(watch), worker.lags(watch, &cluster.live)));
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn happen(&mut self, index: usize, event: Event, until: When) -> Result<(), String> {
        let delay = match event {
            Event::CatchUp(watch) => self.faults.lag[watch as usize],
            Event::UpdateEndpoints => self.faults.lag[WATCHES.len()],
            Event::Reconnect if self.faults.partition > 0 => 90,
            _ => 0,
        };
        if self.chance(delay) {
            return Ok(());
        }
        let (now, ClusterRecord { cluster, referee, worker, .. }) = (self.now, &mut self.clusters[index]);
        match event {
            Event::Decide => return self.decide(until),
            Event::Move => self.make_move(index),
            Event::Plan => self.plan(index),
            Event::CatchUp(watch) => self.catch_up(index, watch),
            Event::Reconnect => (*worker, self.hub_due) = (Some(Worker::connected(cluster, now)), true),
            Event::AddPods => cluster.add_pods(now),
            Event::StartPod => cluster.start_pod(now),
            Event::UpdateEndpoints => {
                referee.before_endpoints_change(cluster, now);
                cluster.update_endpoints();
            }
            Event::RemovePod => {
                let pod = cluster.surplus().unwrap().clone();
                referee.before_removal(&pod, cluster, now)?;
                cluster.live.pods.retain(|it| it.name != pod.name);
                trace!(self, "{}: {} is gone", CLUSTERS[index], pod.name);
            }
        }
        let recorded = &mut self.clusters[index];
        recorded.referee.after_change(&recorded.cluster)
    }

    fn at_rest(&mut self) -> Result<(), String> {
        self.look();
        self.clusters
            .iter()
            .filter(|recorded| recorded.intent.is_some())
            .try_for_each(|recorded| promises::no_stray_config(&recorded.cluster))?;
        let troubled =
            CLUSTERS.iter().zip(&self.clusters).filter(|(_, recorded)| !recorded.cluster.broken.is_empty());
        promises::at_rest(&self.hub.application, &troubled.map(|(name, _)| *name).collect::<Vec<_>>())
    }

    fn describe(&self) -> String {
        let mut words = String::new();
        for (release, summary) in self.hub.application.releases.iter().zip(describe(&self.hub.application)) {
            write!(words, "{} {:?}; ", release.name, summary.map(|summary| summary.phase)).unwrap();
        }
        for (name, ClusterRecord { cluster, .. }) in CLUSTERS.iter().zip(&self.clusters) {
            let mut pods = BTreeMap::<_, (u32, u32)>::new();
            cluster
                .live
                .pods
                .iter()
                .for_each(|pod| pods.entry((&pod.release, &pod.workload)).or_default().0 += 1);
            cluster.selected().for_each(|pod| pods.entry((&pod.release, &pod.workload)).or_default().1 += 1);
            let objects: Vec<_> =
                cluster.objects.iter().map(|(id, digest)| format!("{} {}", id.name, &digest[..6])).collect();
            write!(words, "{name}: pods and serving {pods:?}, objects {objects:?}; ").unwrap();
        }
        words + "\n"
    }
}
