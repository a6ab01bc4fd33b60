//! One rollout over many members, which all act at once on a common clock and without faults.

use std::sync::Arc;
use std::time::{Duration, Instant};

use baton_api::Phase;
use baton_core::model::{Clock, Intent, stored};
use baton_core::plan::moves;
use baton_core::plan::moves::{Artifacts, Bundles};
use baton_core::plan::rollout::{Connectivity, Decision, Summary, decide, describe};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::cluster::Cluster;
use crate::history::{Breakage, Draft};
use crate::hub;
use crate::hub::Hub;
use crate::worker::{WATCHES, Worker};

const TICK: SignedDuration = SignedDuration::from_millis(100);
const SLOWEST_START: i64 = 20;

struct ClusterRecord {
    cluster: Cluster,
    worker: Worker,
    /// How long its pods take to be ready.
    start: SignedDuration,
}

struct Fleet {
    hub: Hub,
    clusters: Vec<ClusterRecord>,
    now: Timestamp,
    records: usize,
    deciding: Duration,
}

impl ClusterRecord {
    fn tick(&mut self, intent: &Intent, hub: &Hub, now: Timestamp) {
        let Self { cluster, worker, start } = self;
        while cluster.short().is_some() {
            cluster.add_pods(now);
        }
        while cluster.starting().is_some_and(|at| cluster.live.pods[at].state.created + *start <= now) {
            cluster.start_pod(now);
        }
        while let Some(pod) = cluster.surplus().cloned() {
            cluster.live.pods.retain(|it| it.name != pod.name);
        }
        cluster.update_endpoints();
        WATCHES.into_iter().for_each(|watch| worker.catch_up(watch, &cluster.live));

        let releases = intent.sides().map(|side| &side.release);
        let bundles: Bundles =
            releases.map(|it| (it.label.clone(), hub.bundles[it.bundle.as_str()].clone())).collect();
        let artifacts = Artifacts { bundles, ..Artifacts::default() };
        let plan = moves::plan(intent, &worker.view, &artifacts, &mut worker.state, &Clock::at(now));
        (worker.report, worker.planned) =
            (Some(plan.report.into()), Some((Arc::new(intent.clone()), artifacts.bundles)));
        for step in plan.moves {
            worker.make(&step, cluster, now);
            worker.state.record(&step, Ok(()), now);
        }
    }
}

impl Fleet {
    /// The first member is the slowest. Names are as long as they can be.
    fn serving(members: i64) -> Self {
        let names: Vec<_> = (0..members).map(|index| format!("{index:063}")).collect();
        let recorded = |index| ClusterRecord {
            cluster: Cluster::default(),
            worker: Worker::default(),
            start: SignedDuration::from_secs(SLOWEST_START - index % SLOWEST_START),
        };
        let (hub, clusters) =
            (Hub::new(names.iter().map(String::as_str)), (0..members).map(recorded).collect());
        let now = Timestamp::constant(1_000_000_000, 0);
        let mut fleet = Self { hub, clusters, now, records: 0, deciding: Duration::ZERO };
        fleet.release(0, Phase::Complete);
        (fleet.records, fleet.deciding) = (0, Duration::ZERO);
        fleet
    }

    /// Sends a Release through three steps, until it has this phase.
    fn release(&mut self, version: usize, phase: Phase) -> Summary {
        self.hub.create(&Draft {
            version,
            size: 4,
            has_worker: false,
            strategy: 1,
            placement: 0,
            target_step: 2,
        });
        let summaries = std::iter::repeat_with(|| self.tick()).take(10_000);
        summaries.flatten().find(|summary| summary.phase == phase).expect("the phase is reached")
    }

    /// Gives the newest Release's status.
    fn tick(&mut self) -> Option<Summary> {
        self.now += TICK;
        for (member, ClusterRecord { worker, cluster, .. }) in
            self.hub.application.members.values_mut().zip(&self.clusters)
        {
            member.connectivity =
                Connectivity::Current { ledger: cluster.live.ledger.clone(), report: worker.report.clone() };
        }
        let began = Instant::now();
        let goal = loop {
            match decide(&self.hub.application) {
                Decision::Record { release, record } => self.hub.write_record(&release, *record),
                Decision::SendIntents(Some(goal)) => break goal,
                other => unreachable!("{other:?}"),
            }
            self.records += 1;
        };
        let summary = describe(&self.hub.application).pop().flatten();
        self.deciding += began.elapsed();
        for (recorded, intent) in self.clusters.iter_mut().zip(goal.intents.values()) {
            recorded.tick(intent, &self.hub, self.now);
        }
        summary
    }
}

#[test]
fn more_members_cost_a_rollout_no_time_and_no_records_and_its_status_stays_small() {
    let costs = [1, 20, 200].map(|members| {
        let mut fleet = Fleet::serving(members);
        let began = fleet.now;
        fleet.release(1, Phase::Complete);
        let (time, records, deciding) = (began.duration_until(fleet.now), fleet.records, fleet.deciding);

        // A status is at its largest with trouble everywhere.
        fleet.clusters.iter_mut().for_each(|it| it.cluster.break_pods(&hub::name(2), Breakage::EveryPod));
        fleet.clusters.iter_mut().for_each(|it| it.start = SignedDuration::ZERO);
        let Summary { message, clusters, sad_pods, .. } = fleet.release(2, Phase::ContenderUnhealthy);
        let record = stored::write(fleet.hub.application.releases[2].record().unwrap());
        let bytes = json!([message, clusters, sad_pods, record]).to_string().len();
        println!("{members} members: {time:#}, {records} records, {deciding:.0?} deciding, a status of {bytes} bytes");
        // The record is an annotation too, and those hold 256 KiB.
        assert!(bytes < 128 * 1024, "{bytes} bytes for {members} members");
        (time, records)
    });
    assert_eq!([costs[1], costs[2]], [costs[0]; 2]);
}
