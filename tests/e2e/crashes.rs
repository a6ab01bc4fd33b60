//! The controller is cut off after a write, and started again.

use std::env;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::*;

const SEED: u64 = 1;
const SAMPLE: usize = 3;
/// Fewer than a rollout makes, so that each sampled point is reached.
const SAMPLED_WRITES: u32 = 30;

/// Ships v1, stops the controller, and applies a v2 that runs through three steps.
fn prepare(fleet: &Exclusive, app: &App) -> Release {
    app.ship_v1(4);
    fleet.stop_controller();
    app.release("v2").target("full").apply()
}

/// Runs a controller until it has made that many writes, or else until the Release is complete.
fn cut_off_after(fleet: &Exclusive, writes: u32, release: &Release) -> bool {
    let controller =
        fleet.spawn_controller(&["--leader-elect=false", "--exit-after-writes", &writes.to_string()]);
    wait_until("the controller is cut off or done", || {
        controller.exit_status().is_some() || release.status().phase() == "Complete"
    });
    let status = controller.exit_status();
    status.inspect(|status| assert_eq!(status.signal(), Some(Signal::ABORT.as_raw()), "{status}")).is_some()
}

/// Gives `false` if the rollout has fewer writes than that.
fn survive_crash_at(fleet: &Exclusive, write: u32) -> bool {
    println!("cutting the controller off after write {write}");
    let app = fleet.app();
    let v2 = prepare(fleet, &app);
    let crashed = cut_off_after(fleet, write, &v2);
    fleet.start_controller(&[]);
    v2.wait_phase("Complete");
    app.assert_runs(&BOTH, "v2=4", "v2=4");
    crashed
}

#[test]
fn a_rollout_survives_a_crash_after_any_one_write() {
    let fleet = Exclusive::take();
    if env::var("BATON_CRASH_POINTS").is_ok_and(|points| points == "all") {
        let points = (1..).take_while(|&write| survive_crash_at(&fleet, write)).count();
        assert!(points >= SAMPLED_WRITES as usize, "only {points} crash points");
    } else {
        for write in fastrand::Rng::with_seed(SEED).choose_multiple(1..=SAMPLED_WRITES, SAMPLE) {
            assert!(survive_crash_at(&fleet, write), "the rollout ended before write {write}");
        }
    }
}

#[test]
fn a_rollout_completes_though_no_controller_lives_past_its_first_write() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let v2 = prepare(&fleet, &app);
    let mut crashes = 0;
    while v2.status().phase() != "Complete" {
        crashes += u32::from(cut_off_after(&fleet, 1, &v2));
        assert!(crashes < 500, "the controller repeats a write that gets it nowhere");
    }
    // Writes that are in flight together, as to the two members, all land in one life.
    assert!(crashes >= SAMPLED_WRITES / 2, "only {crashes} crashes");
    assert!(kubectl(&["get", "releasecontents", "-n", &app.namespace]).contains("v2"));
    app.assert_runs(&BOTH, "v2=4", "v2=4");
}

#[test]
fn a_settled_fleet_causes_no_writes_even_across_a_restart() {
    let fleet = Exclusive::take();
    let (complete, split, held) = (fleet.app(), fleet.app(), fleet.app());
    complete.ship_v1(4);
    split.ship_v1(4);
    let v2 = split.release("v2").steps([step("half", [100, 100], [50, 50])]).reach("half");
    held.break_pods(&[LATE], "v1", Fault::EnvConfigMissing);
    held.release("v1").apply().wait_phase("ContenderUnhealthy");
    drop(fleet.start_idle_controller());

    let controller = fleet.spawn_controller(&["--leader-elect=false", "--exit-after-writes", "1"]);
    // Three windows take in a few of the controller's periodic probes.
    for _ in 0..3 {
        remains("the controller has written nothing", || controller.exit_status().is_none());
    }
    v2.target("full");
    wait_until("a real change does cause a write", || controller.exit_status().is_some());
}
