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

use self::plan::{Action, Contender, KINDS, Model, REPLICAS, STEPS};
use crate::harness::*;

const SEED: u64 = 1;
const APPLICATIONS: usize = 3;
const ACTIONS: usize = 22;
const LONGEST_PAUSE_MS: u64 = 1500;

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
    let proxies = [HUB, EARLY, LATE].map(Proxy::start);
    proxies.iter().for_each(|proxy| proxy.disturb(from_shuffled_decks(rng.fork())));
    fleet.stop_controller();
    BOTH.iter().zip(&proxies[1..]).for_each(|(name, proxy)| fleet.set_kubeconfig(name, &proxy.kubeconfig));
    let (restarting, began) = (Mutex::new(()), Instant::now());
    let restart = || {
        let _alone = restarting.lock();
        fleet.start_controller(&proxies[0].flags());
    };
    restart();

    let (done, interrupted) = thread::scope(|scope| {
        let operators = Vec::from_iter(apps.iter().zip(&plans).map(|(app, plan)| {
            let operator = Operator { app, model: Model::new(), restart: &restart, rng: rng.fork(), began };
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
        let done = operators.into_iter().flat_map(|it| it.join().expect("the operator finds no fault"));
        (BTreeSet::from_iter(done), interrupted)
    });

    assert!(done.is_superset(&KINDS.into()), "only {done:?}");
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

struct Operator<'a> {
    app: &'a App,
    model: Model,
    restart: &'a (dyn Fn() + Sync),
    rng: Rng,
    began: Instant,
}

impl Operator<'_> {
    /// Gives the kinds of what it did.
    fn follow(mut self, plan: &[Action]) -> Vec<&'static str> {
        Vec::from_iter(plan.iter().map(|action| {
            let kind = self.model.kind_of(action);
            if !matches!(action, Action::Rest) {
                // So that actions land at different points of a move. Nothing depends on its length.
                thread::sleep(Duration::from_millis(self.rng.u64(..LONGEST_PAUSE_MS)));
            }
            println!(
                "{:5.1} s, {}: {kind}: {action:?}",
                self.began.elapsed().as_secs_f32(),
                self.app.namespace
            );
            self.assert_not_blamed();
            self.take(action);
            self.model.apply(action);
            kind
        }))
    }

    fn newest(&self) -> Release {
        self.app.stamped(self.model.phase().0)
    }

    fn take(&self, action: &Action) {
        match action {
            Action::Ship(contender) => self.ship(contender),
            Action::Advance(step) => self.newest().target(STEPS[*step]),
            Action::Retreat => self.newest().target(STEPS[0]),
            Action::Abort => self.newest().set_aborted(true),
            Action::Force => self.newest().force(),
            Action::DeleteContender => self.newest().delete(),
            Action::DeleteSuperseded(name) => self.app.hub().delete(Kind::Release, name),
            Action::BreakIncumbent(member) => {
                self.app.require_endpoints(&[member], 0);
                self.app.break_pods(&[member], &self.model.incumbent, Fault::CrashAtOnce);
            }
            Action::KillController => (self.restart)(),
            Action::Rest => self.assert_comes_to_rest(),
        }
    }

    fn ship(&self, Contender { name, target, broken, aborts_on_failure, .. }: &Contender) {
        if let Some((member, fault)) = broken {
            self.app.break_pods(&[member], name, *fault);
            // It cannot achieve its first step, which gives it no traffic.
            self.app.forbid(name);
        }
        let on_failure = if *aborts_on_failure { "Abort" } else { "Hold" };
        let release = draft(self.app, name).strategy("onFailure", on_failure).target(STEPS[*target]).apply();
        // Until it has started, it overtakes nothing.
        let started = release.wait_for("has started", |status| status.incumbent().is_some());
        assert_eq!(started.incumbent(), Some(self.model.incumbent.as_str()), "the incumbent of {name}");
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
        let culprit = contender.and_then(|it| Some(it.broken?.0)).or(model.outage);
        let is_held = matches!(phase, "Degraded" | "ContenderUnhealthy" | "IncumbentUnhealthy");
        if is_held {
            assert_mentions(status.message(), &[culprit.unwrap()]);
        }
        if phase == "WaitingForCommand" {
            assert_eq!(status.achieved(), contender.map(|it| STEPS[it.target]), "the step of {name}");
        }
        assert_eq!(status.is("Ready"), phase == "Complete", "{}", status.0);

        for member in BOTH {
            let [sizes, serving] = model.runs(member);
            // One member's trouble is reported while the other still moves. Any other phase is true when said.
            if is_held {
                app.wait_runs(&[member], &sizes, &serving);
            }
            app.assert_runs(&[member], &sizes, &serving);
            for release in sizes.split(' ').filter_map(|side| side.split('=').next()) {
                assert_eq!(app.config_of(member, &format!("{release}-web")).1, release, "config in {member}");
            }
            if !serving.is_empty() {
                app.require_endpoints(&[member], REPLICAS);
            }
        }
        for old in &model.superseded {
            app.stamped(old).wait_for("is past", |it| matches!(it.phase(), "Superseded" | "Aborted"));
        }
    }
}
