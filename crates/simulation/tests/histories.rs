//! Seeded histories. Each runs twice: calmly, and with lagging watches, lost and altered writes,
//! partitions and crashes.
//!
//! `BATON_HISTORIES` says how many run. `BATON_SEED=n` runs one, and prints its transcripts.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use baton_api::WorkloadKind;
use baton_core::model::WorkloadRef;
use baton_core::plan::moves::{self, Move};
use baton_simulation::{CLUSTERS, Coverage, Faults, Order, Planner, Script, World, history};

const SAMPLE: u64 = 500;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

fn check(seed: u64, planner: Planner, coverage: &mut Coverage) -> Result<()> {
    let script = Script::parse(&history(seed))?;
    let mut run = |faults| {
        let mut world = World::new(&CLUSTERS, Order::Random(seed));
        if number("BATON_SEED").is_some() {
            world = world.with_transcript();
        }
        (world.faults, world.planner) = (faults, planner);
        let outcome = world.play(&script).and_then(|()| world.restart_is_idle());
        print!("{}", world.transcript());
        coverage.add(&world.coverage);
        outcome.map(|()| world.outcome())
    };
    let (calm, rough) = (run(Faults::default()).context("calm")?, run(Faults::of(seed)).context("rough")?);
    ensure!(calm == rough, "without faults it ends as\n{calm}\nand with them as\n{rough}");
    Ok(())
}

#[test]
fn histories_keep_the_promises_end_as_they_do_without_faults_and_reach_everything() {
    let replayed = number("BATON_SEED");
    let seeds = replayed.map_or(0..number("BATON_HISTORIES").unwrap_or(SAMPLE), |seed| seed..seed + 1);
    let next = AtomicU64::new(seeds.start);
    let run = || {
        let mut coverage = Coverage::default();
        let own = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| seeds.contains(seed));
        (
            Vec::from_iter(
                own.filter_map(|seed| Some((seed, check(seed, moves::plan, &mut coverage).err()?))),
            ),
            coverage,
        )
    };
    let (mut failures, mut coverage) = (Vec::new(), Coverage::default());
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(run)),
        );
        for (failed, reached) in threads.into_iter().map(|thread| thread.join().unwrap()) {
            failures.extend(failed);
            coverage.add(&reached);
        }
    });
    failures.sort_by_key(|(seed, _)| *seed);
    let first = Vec::from_iter(failures.iter().take(100).map(|(seed, why)| format!("seed {seed}: {why:#}")));
    assert!(failures.is_empty(), "{} histories failed:\n{}", failures.len(), first.join("\n"));
    assert!(
        replayed.is_some() || coverage.never_reached().is_empty(),
        "never reached: {:?}",
        coverage.never_reached()
    );
}

/// An abort comes between a lost reply and the watch's news. Few histories have that.
#[test]
fn a_release_stays_in_the_ledger_while_it_may_have_an_unseen_deployment() {
    check(32_189, moves::plan, &mut Coverage::default()).unwrap();
}

#[test]
fn a_planner_that_shrinks_before_traffic_has_moved_is_caught() {
    let hasty: Planner = |intent, observed, artifacts, state, clock| {
        let mut plan = moves::plan(intent, observed, artifacts, state, clock);
        // It waits for the contender's pods, so the order of the last two moves is its only fault.
        let grown = plan.report.releases.iter().all(|release| release.healthy >= release.wanted);
        for release in
            plan.report.releases.iter().filter(|it| grown && it.deployments == 1 && it.replicas > it.wanted)
        {
            let workload = WorkloadRef::own(WorkloadKind::Deployment, "web", &release.label);
            plan.moves.push(Move::ApplyWorkload { workload, replicas: release.wanted });
        }
        plan
    };
    let failures = (0..100).filter_map(|seed| check(seed, hasty, &mut Coverage::default()).err());
    assert!(failures.filter(|why| format!("{why:#}").contains("while it served")).count() >= 10);
}
