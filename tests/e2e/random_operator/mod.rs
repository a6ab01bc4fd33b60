//! A seeded operator works on several applications at once, while the controller is killed and
//! proxies disturb its requests to the hub and to both members.
//!
//! The seed fixes the actions, and the order of the faults. Which request meets which fault depends on timing.

mod plan;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{env, thread};

use baton::sandbox::HUB;
use fastrand::Rng;
use parking_lot::Mutex;

use self::plan::{Action, Contender, Model, Plan, REPLICAS, STEPS};
use crate::harness::*;

const SEED: u64 = 1;
const APPLICATIONS: usize = 3;
const BUDGET: &str = "all";
const ACTIONS: usize = 22;
const LONGEST_PAUSE_MS: u64 = 1500;
/// Of an operator's actions other than rests, one in this many is taken while there is no controller.
const KILL_EVERY: usize = 6;

/// Each of these meets one of every `DECK` reads, and one of every `DECK` writes.
const DISTURBANCES: [Disturbance; 6] = {
    use Disturbance::{DelayReply, DelayRequest, DropReply, DropRequest, Fail, Throttle};
    [DelayRequest, DelayReply, Throttle, Fail, DropRequest, DropReply]
};
const DECK: usize = 24;
const INTERRUPTIONS: [Interruption; 3] = [Interruption::Cut, Interruption::Error, Interruption::Stall];
const INTERRUPT_EVERY: Duration = Duration::from_millis(400);

#[test]
fn endpoints_never_dip_and_every_application_comes_to_rest_in_a_true_phase() {
    let seed = env::var("BATON_SEED").map_or(SEED, |seed| seed.parse().expect("BATON_SEED is a number"));
    println!("BATON_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let plans = plan::plans(&mut rng, APPLICATIONS, ACTIONS);

    let fleet = Exclusive::take();
    let apps = [(); APPLICATIONS].map(|()| fleet.app());
    let firsts = apps.each_ref().map(|app| draft(app, &Model::new().incumbent).steps([]).apply());
    for (app, first) in apps.iter().zip(firsts) {
        first.wait_phase("Complete");
        app.require_endpoints(&BOTH, REPLICAS);
    }
    let budget = json!({"metadata": {"name": BUDGET}, "spec": {"maxConcurrent": APPLICATIONS - 1}});
    hub().create(Kind::RolloutBudget, budget);
    let proxies = [HUB, EARLY, LATE].map(Proxy::start);
    proxies.iter().for_each(|proxy| proxy.disturb(from_shuffled_decks(rng.fork())));
    fleet.stop_controller();
    BOTH.iter().zip(&proxies[1..]).for_each(|(name, proxy)| fleet.set_kubeconfig(name, &proxy.kubeconfig));
    let (controller, began) = (Controller { fleet: Mutex::new(&fleet), hub: &proxies[0] }, Instant::now());
    controller.stop_for(|| ());

    let (operators, interrupted) = thread::scope(|scope| {
        let operators = Vec::from_iter(apps.iter().zip(&plans).map(|(app, plan)| {
            let operator =
                Operator { app, model: Model::new(), controller: &controller, rng: rng.fork(), began };
            scope.spawn(|| operator.follow(plan))
        }));
        let mut interrupted = BTreeSet::new();
        let mut turns =
            (0..proxies.len()).flat_map(|at| INTERRUPTIONS.map(|it| (at, it))).collect::<Vec<_>>();
        rng.shuffle(&mut turns);
        for &(at, it) in turns.iter().cycle().take_while(|_| !operators.iter().all(|it| it.is_finished())) {
            if proxies[at].interrupt(it, |open| rng.choice(0..open)) > 0 {
                interrupted.insert((at, it));
            }
            thread::sleep(INTERRUPT_EVERY);
        }
        let operators = operators.into_iter().map(|it| it.join().expect("the operator finds no fault"));
        (Vec::from_iter(operators), interrupted)
    });

    // Tidying up may trail a phase, but it must end, and the phase must stay meanwhile.
    proxies.iter().for_each(|proxy| proxy.disturb(|_| None));
    wait_until_steady("the number of writes in the members", || {
        operators.iter().for_each(Operator::assert_is_at_rest);
        Vec::from_iter(proxies[1..].iter().map(|proxy| proxy.count(|call, _| call.verb == "write")))
    });
    wait_until("every slot is free", || hub().get(Kind::RolloutBudget, BUDGET)["status"]["moving"] == 0);

    assert_eq!(interrupted.len(), proxies.len() * INTERRUPTIONS.len(), "only {interrupted:?}");
    for (proxy, expected) in proxies.iter().flat_map(|proxy| DISTURBANCES.map(|it| (proxy, it))) {
        for writes in [false, true] {
            let count = proxy.count(|call, it| (call.verb == "write") == writes && it == Some(expected));
            assert!(count > 0, "no {expected:?} for writes={writes}");
        }
    }
}

fn from_shuffled_decks(mut rng: Rng) -> impl FnMut(&Call) -> Option<Disturbance> {
    let mut decks = [Vec::new(), Vec::new()];
    move |call| {
        let deck = &mut decks[usize::from(call.verb == "write")];
        if deck.is_empty() {
            deck.extend((0..DECK).map(|at| DISTURBANCES.get(at).copied()));
            rng.shuffle(deck);
        }
        deck.pop().flatten()
    }
}

/// Its pods read a pinned ConfigMap that holds its name.
fn draft(app: &App, name: &str) -> Draft {
    app.release(name).with(config_map("settings", name)).reading(Kind::ConfigMap, "settings")
}

struct Controller<'a> {
    fleet: Mutex<&'a Exclusive>,
    hub: &'a Proxy,
}

impl Controller<'_> {
    /// Kills it, and starts another once `act` is done.
    fn stop_for(&self, act: impl FnOnce()) {
        let fleet = self.fleet.lock();
        fleet.stop_controller();
        act();
        fleet.start_controller(&self.hub.flags());
    }
}

struct Operator<'a> {
    app: &'a App,
    model: Model,
    controller: &'a Controller<'a>,
    rng: Rng,
    began: Instant,
}

impl Operator<'_> {
    fn follow(mut self, plan: &Plan) -> Self {
        let mut kills = (0..KILL_EVERY).cycle().skip(self.rng.usize(..KILL_EVERY)).map(|at| at == 0);
        for (kind, action) in plan {
            let is_rest = matches!(action, Action::Rest);
            if !is_rest {
                // So that actions land at different points of a move. Nothing depends on its length.
                thread::sleep(Duration::from_millis(self.rng.u64(..LONGEST_PAUSE_MS)));
            }
            let is_killed = !is_rest && kills.next() == Some(true);
            let (time, note) = (self.began.elapsed(), if is_killed { ", with no controller" } else { "" });
            println!("{time:5.1?}, {}: {kind}{note}: {action:?}", self.app.namespace);
            self.assert_not_blamed();
            if is_killed {
                self.controller.stop_for(|| self.take(action));
            } else {
                self.take(action);
            }
            self.model.apply(action);
            if let Action::Ship(_) = action {
                // Until it has started, it overtakes nothing.
                let started = self.newest().wait_for("has started", |status| status.incumbent().is_some());
                assert_eq!(started.incumbent(), Some(self.model.incumbent.as_str()), "{}", started.0);
            }
        }
        self
    }

    fn newest(&self) -> Release {
        self.app.stamped(self.model.phase().0)
    }

    fn take(&self, action: &Action) {
        let serving = |member| self.model.counts(member)[1];
        match action {
            Action::Ship(contender) => self.ship(contender),
            Action::Advance(step) => self.newest().target(STEPS[*step]),
            Action::Retreat => self.newest().target(STEPS[0]),
            Action::Abort => self.newest().set_aborted(true),
            Action::Force => self.newest().force(),
            Action::DeleteContender => self.newest().delete(),
            Action::DeleteSuperseded(name) => self.app.hub().delete(Kind::Release, name),
            Action::BreakIncumbent(member) => self.crash(member, &self.model.incumbent, serving(member)[1]),
            Action::BreakContender(member) => self.crash(member, self.model.phase().0, serving(member)[0]),
            Action::FixIncumbent(member) => {
                if self.model.is_in_forced_abort() {
                    self.app.require_endpoints(&[member], 1);
                }
                self.app.fix_pods(&[member], &self.model.incumbent);
            }
            Action::Rest => self.assert_comes_to_rest(),
        }
    }

    /// `others` are the serving pods of the other side, which must stay.
    fn crash(&self, member: &str, release: &str, others: usize) {
        self.app.require_endpoints(&[member], others);
        self.app.break_pods(&[member], release, Fault::CrashAtOnce);
    }

    fn ship(&self, Contender { name, target, broken, aborts_on_failure, has_wave, .. }: &Contender) {
        if let Some((member, fault)) = broken {
            self.app.break_pods(&[member], name, *fault);
            // It cannot get past `staging`, which gives it no traffic.
            self.app.forbid(name);
        }
        let mut steps = vec![step("staging", [100, 1], [100, 0]), step("canary", [50, 50], [50, 50])];
        if *has_wave {
            steps.insert(0, step("early", [100, 1], [100, 0]));
            (steps[0]["clusters"], steps[0]["soak"]) =
                (json!({"matchLabels": {"wave": "early"}}), json!("1s"));
        }
        let on_failure = if *aborts_on_failure { "Abort" } else { "Hold" };
        draft(self.app, name).steps(steps).strategy("onFailure", on_failure).target(STEPS[*target]).apply();
    }

    /// No fault of the proxies is the fault of a healthy contender.
    fn assert_not_blamed(&self) {
        if self.model.contender.as_ref().is_some_and(|it| it.broken.is_none() && !it.is_aborted()) {
            let status = self.newest().status();
            let history = status.0["history"].to_string();
            for phase in ["ContenderUnhealthy", "Aborting", "Aborted"] {
                let is_blamed = status.phase() == phase || history.contains(&format!("\"{phase}\""));
                assert!(!is_blamed, "a healthy contender was {phase}: {}", status.0);
            }
        }
    }

    fn assert_is_at_rest(&self) {
        let status = self.newest().status();
        assert_eq!(status.phase(), self.model.phase().1, "{}: {}", self.app.namespace, status.0);
        for member in BOTH {
            let [sizes, serving] = self.model.runs(member);
            self.app.assert_runs(&[member], &sizes, &serving);
        }
    }

    fn assert_comes_to_rest(&self) {
        let (app, model) = (self.app, &self.model);
        let (name, phase) = model.phase();
        let contender = model.contender.as_ref();
        let mut kept = Vec::from_iter(model.superseded.iter().map(String::as_str).chain([&*model.incumbent]));
        kept.extend(contender.map(|it| it.name.as_str()));
        kept.sort_unstable();
        wait_until(&format!("{} has only {kept:?}", app.namespace), || {
            app.hub().names(Kind::Release) == kept
        });

        let status = self.newest().wait_for(&format!("in {} is {phase}", app.namespace), |status| {
            self.assert_not_blamed();
            status.phase() == phase
        });
        assert_mentions(status.message(), model.culprit().as_slice());
        if phase == "WaitingForCommand" {
            assert_eq!(status.achieved(), contender.map(|it| STEPS[it.target]), "the step of {name}");
        }
        assert_eq!(status.is("Ready"), phase == "Complete", "{}", status.0);

        for member in BOTH {
            let [sizes, serving] = model.runs(member);
            // A phase is true when said, unless pods break or recover under it, or another member holds it.
            if model.culprit().is_some() || model.must_rest || model.outage.is_some() && phase != "Complete" {
                app.wait_runs(&[member], &sizes, &serving);
            }
            app.assert_runs(&[member], &sizes, &serving);
            for release in sizes.split(' ').filter_map(|side| side.split('=').next()) {
                assert_eq!(app.config_of(member, &format!("{release}-web")).1, release, "config in {member}");
            }
            app.require_endpoints(&[member], model.counts(member)[1].iter().sum());
        }
        for old in &model.superseded {
            app.stamped(old).wait_for("is past", |it| matches!(it.phase(), "Superseded" | "Aborted"));
        }
    }
}
