//! Lists all that could happen next, and lets one thing happen.

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::{Instance, Order, World};
use crate::script::When;
use crate::worker::{WATCHES, Watch, Worker};

const MOST_EVENTS: u32 = 50_000;
/// Retries and checks never end, so the world is at rest once nothing else has happened for this long.
const QUIET: SignedDuration = SignedDuration::from_secs(70);

/// In the order of [`Order::Fixed`]. `Decide` is for an application, and the others for an instance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Reconnect,
    Move,
    CatchUp(Watch),
    Decide,
    Plan,
    Kubernetes(Reconcile),
}

/// What a member's own controllers do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reconcile {
    RemovePod,
    AddPods,
    ObserveSet,
    FillSlot,
    Reload,
    StartPod,
    AdmitPod,
    StopPod,
    EndJob,
    UpdateEndpoints,
    AcceptRoute,
}

impl World {
    pub(super) fn run(&mut self, until: When) -> Result<()> {
        match until {
            When::AtOnce => Ok(()),
            _ => self.run_until(until, None),
        }
    }

    pub(super) fn run_for(&mut self, time: SignedDuration) -> Result<()> {
        let end = self.now + time;
        self.run_until(When::Settled, Some(end))?;
        (self.now, self.last_progress) = (end, end - QUIET);
        Ok(())
    }

    fn run_until(&mut self, until: When, end: Option<Timestamp>) -> Result<()> {
        let (mut possible, mut is_heard) = (Vec::new(), false);
        self.is_at_outcome = false;
        for count in 0..MOST_EVENTS {
            is_heard |= self
                .apps
                .iter()
                .all(|app| app.due.is_none_or(|due| due > self.now) && app.application.queued.is_none())
                && self.instances.iter().all(|it| it.worker.is_some() || it.is_disconnected);
            if matches!(until, When::After(events) if self.is_at_outcome || is_heard && count >= events) {
                return Ok(());
            }
            let next_due = self.list_possible(&mut possible);
            let Some(&(first, _)) = possible.iter().min() else {
                match next_due.filter(|due| *due <= end.unwrap_or(self.last_progress + QUIET)) {
                    Some(due) => self.now = due,
                    None => return self.at_rest(),
                }
                continue;
            };
            if self.order == Order::Fixed {
                possible.retain(|(event, _)| *event == first);
            } else {
                possible = vec![possible[self.rng.usize(..possible.len())]];
                self.now += SignedDuration::from_millis(self.rng.i64(0..200));
            }
            possible.iter().try_for_each(|&(event, index)| self.handle_event(event, index, until))?;
        }
        bail!("it never comes to rest")
    }

    /// Also gives the first time at which something else becomes possible.
    fn list_possible(&self, possible: &mut Vec<(Event, usize)>) -> Option<Timestamp> {
        possible.clear();
        let mut next_due = None::<Timestamp>;
        let mut add = |event, index, due: Option<Timestamp>| match due {
            Some(due) if due <= self.now => possible.push((event, index)),
            Some(due) => next_due = Some(next_due.map_or(due, |next| next.min(due))),
            None => {}
        };
        self.apps.iter().enumerate().for_each(|(index, app)| add(Event::Decide, index, app.due));
        let now_if = |is_possible: bool| is_possible.then_some(self.now);
        for (index, Instance { cluster, worker, is_disconnected, .. }) in self.instances.iter().enumerate() {
            add(Event::Kubernetes(Reconcile::AddPods), index, now_if(cluster.short().is_some()));
            add(Event::Kubernetes(Reconcile::ObserveSet), index, now_if(cluster.has_unobserved_set()));
            add(Event::Kubernetes(Reconcile::FillSlot), index, now_if(cluster.vacant_slot().is_some()));
            add(Event::Kubernetes(Reconcile::Reload), index, cluster.reloads.front().map(|(time, _)| *time));
            add(Event::Kubernetes(Reconcile::StartPod), index, cluster.next_pod_start());
            add(Event::Kubernetes(Reconcile::AdmitPod), index, now_if(cluster.admitted_pod().is_some()));
            add(
                Event::Kubernetes(Reconcile::StopPod),
                index,
                cluster.live.stopping_pods.first().and_then(|pod| Some(pod.deletion?.end)),
            );
            add(Event::Kubernetes(Reconcile::RemovePod), index, now_if(cluster.surplus().is_some()));
            add(Event::Kubernetes(Reconcile::EndJob), index, cluster.next_job_end().map(|(_, time, _)| time));
            add(Event::Kubernetes(Reconcile::UpdateEndpoints), index, now_if(cluster.endpoints_lag()));
            add(Event::Kubernetes(Reconcile::AcceptRoute), index, now_if(cluster.gateway_lags()));
            add(Event::Reconnect, index, now_if(worker.is_none() && !is_disconnected));
            let Some(worker) = worker else { continue };
            add(Event::Move, index, now_if(!worker.moves.is_empty()));
            add(Event::Plan, index, worker.due.filter(|_| worker.moves.is_empty()));
            for watch in WATCHES {
                add(Event::CatchUp(watch), index, now_if(worker.lags(watch, &cluster.live)));
            }
        }
        next_due
    }

    fn handle_event(&mut self, event: Event, index: usize, until: When) -> Result<()> {
        let delay = match event {
            Event::CatchUp(watch) => self.faults.watch_lag[watch as usize],
            Event::Kubernetes(
                Reconcile::UpdateEndpoints | Reconcile::AcceptRoute | Reconcile::ObserveSet,
            ) => self.faults.traffic_lag,
            Event::Reconnect if self.faults.partition > 0 => 90,
            _ => 0,
        };
        let outcome = match event {
            _ if self.chance(delay) => return Ok(()),
            Event::Decide => return self.decide(index, until),
            Event::Move => self.make_move(index),
            Event::Kubernetes(event) => self.reconcile(event, index),
            Event::Plan => {
                self.plan(index);
                Ok(())
            }
            Event::CatchUp(watch) => {
                self.catch_up(index, watch);
                Ok(())
            }
            Event::Reconnect => {
                let instance = &mut self.instances[index];
                instance.worker = Some(Worker::connected(&instance.cluster.live, self.now));
                (self.apps[instance.app].due, self.last_progress) = (Some(self.now), self.now);
                Ok(())
            }
        };
        outcome.with_context(|| format!("in {}", self.instances[index].title))
    }

    fn reconcile(&mut self, event: Reconcile, index: usize) -> Result<()> {
        let (now, Instance { cluster, checker, .. }) = (self.now, &mut self.instances[index]);
        match event {
            Reconcile::AddPods => cluster.add_pods(now),
            Reconcile::ObserveSet => cluster.observe_set(),
            Reconcile::FillSlot => cluster.fill_slot(now),
            Reconcile::Reload => {
                cluster.reload(now);
                cluster.reselect();
                checker.reset_baseline(cluster);
            }
            Reconcile::StartPod => cluster.start_pod(now),
            Reconcile::AdmitPod => cluster.admit_pod(now),
            Reconcile::StopPod => _ = cluster.live.stopping_pods.remove(0),
            Reconcile::EndJob => cluster.end_job(),
            Reconcile::RemovePod => {
                let pod = cluster.surplus().expect("the event was possible").clone();
                checker.before_removal(&pod, cluster, now)?;
                cluster.delete_pod(&pod, now);
            }
            Reconcile::UpdateEndpoints => {
                checker.before_traffic_changes(cluster, now);
                cluster.live.endpoints.clone_from(&cluster.selected);
            }
            Reconcile::AcceptRoute => {
                checker.before_traffic_changes(cluster, now);
                cluster.route.accepted.clone_from(&cluster.route.written);
            }
        }
        if matches!(event, Reconcile::StartPod | Reconcile::AdmitPod | Reconcile::RemovePod) {
            cluster.reselect();
        }
        let outcome = checker.after_change(cluster);
        self.last_progress = now;
        if matches!(event, Reconcile::UpdateEndpoints | Reconcile::AcceptRoute) {
            self.log_traffic(index);
        }
        outcome
    }
}
