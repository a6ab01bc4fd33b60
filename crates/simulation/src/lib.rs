//! Drives the real planner through seeded histories, on a model of a hub and two members.
//!
//! Each history runs twice: calmly, and with lagging caches, lost replies, partitions and crashes.
//! `BATON_SEED=n cargo test --lib simulation -- --nocapture` replays one and prints every move.

#![cfg(test)]

mod cluster;
mod faults;
mod history;
mod hub;
mod promises;
mod wide;
mod worker;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

use baton_core::plan::moves;
use baton_core::plan::moves::Move;
use faults::Faults;
use history::History;
use world::{Planner, World};

const HISTORIES: u64 = 10_000;

fn replayed_seed() -> Option<u64> {
    std::env::var("BATON_SEED").ok().map(|seed| seed.parse().expect("BATON_SEED is a number"))
}

fn check(seed: u64, planner: Planner) -> Result<(), String> {
    let history = History::of(seed);
    let calm =
        World::new(seed, Faults::NONE, planner).live(&history).map_err(|why| format!("calm: {why}"))?;
    let rough =
        World::new(seed, Faults::of(seed), planner).live(&history).map_err(|why| format!("rough: {why}"))?;
    if calm == rough {
        Ok(())
    } else {
        Err(format!("without faults it ends as\n{calm}and with them as\n{rough}"))
    }
}

#[test]
fn every_history_keeps_the_promises_and_ends_as_it_does_without_faults() {
    let seeds = replayed_seed().map_or(0..HISTORIES, |seed| seed..seed + 1);
    let next = AtomicU64::new(seeds.start);
    let run = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| seeds.contains(seed));
        mine.filter_map(|seed| Some((seed, check(seed, moves::plan).err()?))).collect::<Vec<_>>()
    };
    let mut failures: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..std::thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(run)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    failures.sort();
    let first: Vec<_> = failures.iter().take(30).map(|(seed, why)| format!("seed {seed}: {why}")).collect();
    assert!(failures.is_empty(), "{} histories failed:\n{}", failures.len(), first.join("\n"));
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
            let (workload, replicas) = (history::WEB.to_owned(), release.wanted);
            plan.moves.push(Move::ApplyWorkload { release: release.label.clone(), workload, replicas });
        }
        plan
    };
    if replayed_seed().is_none() {
        let caught = (0..100)
            .filter_map(|seed| check(seed, hasty).err())
            .filter(|why| why.contains("while it served"));
        assert!(caught.count() >= 10);
    }
}
