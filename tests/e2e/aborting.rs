//! Giving everything back to the incumbent.

use crate::harness::*;

#[test]
fn aborting_a_split_returns_everything_to_the_incumbent() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").reach("canary");
    v2.set_aborted(true);
    assert!(!v2.wait_phase("Aborted").is("Ready"));
    app.assert_runs(&BOTH, "v1=4", "v1=4");

    // An aborted Release is nobody's incumbent.
    app.forbid("v2");
    assert_eq!(app.release("v3").reach("staging").status().incumbent(), Some("v1"));
}

#[test]
fn on_failure_abort_undoes_an_unhealthy_contender_until_it_is_set_true_then_false() {
    let app = App::new();
    app.ship_v1(4);
    app.break_pods(&[LATE], "v2", Fault::CrashAtOnce);
    let v2 = app.release("v2").strategy("onFailure", "Abort").target("full").apply();
    v2.wait_report("Aborted", &[LATE]);
    app.assert_runs(&BOTH, "v1=4", "v1=4");
    assert_eq!(v2.object()["metadata"]["generation"], 1, "Baton never writes a user's spec");

    app.fix_pods(&[LATE], "v2");
    remains("v2 is aborted", || v2.status().phase() == "Aborted");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    v2.set_aborted(false);
    v2.wait_phase("Complete");
}
