//! The hub, the members and the controller together, running a script.

mod bundler;
mod commands;
mod hub_controller;
mod hub_promises;
mod member_controller;
mod pods;
mod rest;
mod scheduler;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use baton_api::CheckResult;
use baton_core::bundle::Bundle;
use baton_core::model::{Clock, Intent, Observed};
use baton_core::plan::budget::Queue;
use baton_core::plan::moves::{self, Artifacts, Plan, PlanState};
use baton_core::plan::rollout::{Record, Summary};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Cluster, NODES, WEB};
use crate::coverage::Coverage;
use crate::faults::Faults;
use crate::hub::App;
use crate::promises::{self, Checker};
use crate::script::{Command, Draft, Script, When};
use crate::transcript::Transcript;
use crate::worker::Worker;

pub type Planner = fn(&Intent, &Observed, &Artifacts, &mut PlanState, &Clock) -> Plan;

/// Which of the events that could happen next does.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Baton goes first and takes no time, and all clusters act at once. A pod takes a second to start.
    Fixed,
    /// By this seed. Each event takes up to 0.2 s.
    Random(u64),
}

/// One application in one member.
#[derive(Default)]
struct Instance {
    app: usize,
    cluster_name: String,
    /// How the transcript names it.
    title: String,
    cluster: Cluster,
    checker: Checker,
    intent: Option<Arc<Intent>>,
    /// None during a partition.
    worker: Option<Worker>,
    /// The script keeps it partitioned.
    is_disconnected: bool,
    /// A rollout went forwards while it was disconnected, and has had no slot since.
    needs_slot: bool,
}

impl Instance {
    /// Whether the script has more than Deployments in Full mode.
    fn has_ways(&self) -> bool {
        self.checker.floors.is_some()
    }
}

pub struct World {
    pub faults: Faults,
    pub planner: Planner,
    /// Nothing is recorded without one.
    transcript: Option<Transcript>,
    pub coverage: Coverage,
    pub now: Timestamp,
    /// Of Releases' records, and in members.
    pub records_written: u32,
    member_writes: u32,
    order: Order,
    rng: Rng,
    apps: Vec<App>,
    instances: Vec<Instance>,
    bundles: BTreeMap<String, Arc<Bundle>>,
    queue: Queue,
    /// The value of the hub's ConfigMap `flags`.
    flags: String,
    /// By release and cluster. Any other check passes.
    check_results: BTreeMap<(String, String), CheckResult>,
    /// When anything last happened, besides polls and the ticks of a soak.
    last_progress: Timestamp,
    /// The hub is about to record an outcome that the next command is to come before.
    is_at_outcome: bool,
}

impl World {
    pub fn new(clusters: &[&str], order: Order) -> Self {
        let now = Timestamp::constant(1_000_000_000, 0);
        let start = SignedDuration::from_secs((order == Order::Fixed).into());
        let instance = |name: &&str| {
            let mut instance =
                Instance { cluster_name: name.to_string(), title: name.to_string(), ..Instance::default() };
            (instance.cluster.start, instance.cluster.nodes) = (start, NODES);
            instance
        };
        Self {
            faults: Faults::default(),
            planner: moves::plan,
            transcript: None,
            coverage: Coverage::default(),
            now,
            records_written: 0,
            member_writes: 0,
            order,
            rng: Rng::with_seed(if let Order::Random(seed) = order { seed } else { 0 }),
            apps: Vec::new(),
            instances: clusters.iter().map(instance).collect(),
            bundles: BTreeMap::new(),
            queue: Queue::default(),
            flags: "first".into(),
            check_results: BTreeMap::new(),
            last_progress: now,
            is_at_outcome: false,
        }
    }

    pub fn with_transcript(self) -> Self {
        Self { transcript: Some(Transcript::default()), ..self }
    }

    pub fn transcript(&mut self) -> &str {
        self.transcript.as_mut().map_or("", |transcript| {
            transcript.write_entries();
            &transcript.text
        })
    }

    /// The first script names the applications, and each gets its own copy of the members.
    fn add_applications(&mut self, script: &Script) {
        let mut members = std::mem::take(&mut self.instances);
        let cluster = members[0].cluster.clone();
        let further = |name: &str| Instance {
            cluster_name: name.into(),
            cluster: cluster.clone(),
            ..Instance::default()
        };
        members.extend(script.clusters().map(further));
        let names = Vec::from_iter(members.iter().map(|instance| instance.cluster_name.as_str()));
        let keys = BTreeSet::from_iter(script.drafts().map(|draft| &draft.application));
        for (app, key) in keys.iter().enumerate() {
            let drafts = || script.drafts().filter(|draft| draft.application == **key);
            let has_ways = drafts().any(Draft::has_ways);
            self.apps.push(App::new((*key).clone(), &names));
            self.instances.extend(members.iter().map(|Instance { cluster_name, cluster, .. }| {
                let title = if keys.len() == 1 {
                    cluster_name.clone()
                } else {
                    format!("{} in {cluster_name}", key.name)
                };
                let mut instance = Instance {
                    app,
                    title,
                    cluster_name: cluster_name.clone(),
                    cluster: cluster.clone(),
                    ..Instance::default()
                };
                let info = &self.apps[app].application.members[cluster_name].info;
                let bundles = Vec::from_iter(drafts().filter_map(|it| bundler::bundle_in(it, info)));
                let bundles = Vec::from_iter(bundles.iter().map(AsRef::as_ref));
                let sizes = bundles.iter().filter_map(|bundle| Some(bundle.workload(WEB)?.full_size));
                instance.checker.floor = sizes.filter(|size| *size > 0).min().unwrap_or(0);
                instance.checker.floors = has_ways.then(|| promises::floors(&bundles));
                instance
            }));
        }
    }

    /// Runs a script until the world is at rest after its last line. An error is a broken promise.
    pub fn play(&mut self, script: &Script) -> Result<()> {
        if self.apps.is_empty() {
            self.add_applications(script);
        }
        for line in &script.0 {
            self.run(line.when).with_context(|| format!("before `{}`", line.text))?;
            if let Some(transcript) = &mut self.transcript
                && !matches!(line.command, Command::Expect { .. })
            {
                transcript.command(&line.text, line.is_given, self.now);
            }
            self.run_command(line).with_context(|| format!("at `{}`", line.text))?;
        }
        self.run(When::Settled).context("after the last line")
    }

    /// Checks that a restart at rest changes nothing.
    pub fn restart_is_idle(&mut self) -> Result<()> {
        let before = (self.records_written, self.member_writes);
        self.faults = Faults::default();
        self.crash();
        self.run(When::Settled)?;
        ensure!((self.records_written, self.member_writes) == before, "a restart caused writes");
        Ok(())
    }

    /// How many bundles the hub has stored.
    pub fn bundles(&self) -> usize {
        self.bundles.len()
    }

    /// The status and the record of a Release.
    pub fn release(&self, name: &str) -> Option<(&Summary, &Record)> {
        self.apps
            .iter()
            .find_map(|app| Some((app.objects.get(name)?.status.as_ref()?, app.release(name)?.record()?)))
    }

    fn log(&mut self, instance: Option<usize>, text: impl FnOnce() -> String) {
        if let Some(transcript) = &mut self.transcript {
            transcript.log(self.now, instance.map_or("hub", |index| &self.instances[index].title), text());
        }
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// After each write, the controller may crash or lose a member.
    fn after_write(&mut self) {
        if self.chance(self.faults.crash) {
            self.log(None, || "the controller crashes".into());
            self.crash();
        } else if self.chance(self.faults.partition) {
            let index = self.rng.usize(..self.instances.len());
            self.log(Some(index), || "partition".into());
            self.instances[index].worker = None;
            self.apps[self.instances[index].app].due = Some(self.now);
        }
    }

    fn crash(&mut self) {
        self.last_progress = self.now;
        for instance in &mut self.instances {
            instance.intent = None;
            instance.worker =
                instance.worker.as_ref().map(|_| Worker::connected(&instance.cluster.live, self.now));
        }
        self.restart_hub();
    }
}
