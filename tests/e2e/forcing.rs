//! An unhealthy incumbent: the hold, the way out, and the limits of force.

use crate::harness::*;

/// Ships v1, crashes it in the early member only, and applies v2, which is held.
fn hold_v2(app: &App) -> Release {
    break_v1(app);
    let v2 = app.release("v2").apply();
    v2.wait_phase("IncumbentUnhealthy");
    v2
}

fn break_v1(app: &App) {
    let v1 = app.ship_v1(4);
    app.require_endpoints(&[EARLY], 0);
    app.break_pods(&[EARLY], "v1", Fault::CrashAtOnce);
    v1.wait_report("Degraded", &["0 of 4"]);
}

#[test]
fn an_incumbent_broken_in_one_member_holds_the_rollout_until_a_person_forces_it() {
    let app = App::new();
    app.forbid("v2");
    let v2 = hold_v2(&app);
    let command = format!("kubectl -n {} annotate release v2 baton.dev/force-continue=", app.namespace);
    let held = v2.wait_report("IncumbentUnhealthy", &["v1", EARLY, "CrashLoopBackOff", &command]);
    assert_eq!(held.condition("IncumbentHealthy")["status"], "False");
    assert!(held.is("Stalled") && !held.is("Forced") && held.achieved().is_none());
    v2.wait_event("IncumbentUnhealthy");
    v2.wait_for("has achieved its step in the healthy member", |it| it.cluster(LATE)["achieved"] == true);
    wait_until("the capacity target lacks only the broken member", || {
        let target = app.hub().find(Kind::CapacityTarget, "v2").unwrap_or_default();
        [0, 1].map(|at| target["status"]["clusters"][at]["achieved"].as_bool()) == [Some(false), Some(true)]
    });

    v2.annotate("force-continue", "ticket 4711");
    let forced = v2.wait_achieved("staging");
    assert!(forced.is("Forced"));
    assert_mentions(forced.condition("Forced")["message"].as_str().unwrap(), &["ticket 4711"]);
    assert_eq!(forced.condition("IncumbentHealthy")["status"], "False");
    assert_eq!(v2.wait_event("Forced")["type"], "Warning");
    // At weight 0 the contender gets no traffic, even though nothing else serves.
    app.assert_runs(&[EARLY], "v1=4 v2=1", "");

    // The contender grows by the two pods that the incumbent cannot give.
    app.permit("v2");
    v2.reach("canary");
    app.assert_runs(&[EARLY], "v1=2 v2=4", "v2=4");
    app.assert_runs(&[LATE], "v1=2 v2=2", "v1=2 v2=2");

    app.require_endpoints(&[EARLY], 4);
    assert!(v2.finish().is("Ready"));
    app.assert_runs(&BOTH, "v2=4", "v2=4");
}

#[test]
fn a_broken_incumbent_is_not_called_healthy_for_having_lost_its_pods() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    app.require_endpoints(&BOTH, 0);
    app.break_pods(&BOTH, "v1", Fault::CrashAtOnce);
    v1.wait_report("Degraded", &["0 of 4"]);

    let v2 = app.release("v2").steps([step("alone", [0, 100], [0, 100])]).reach("alone");
    app.assert_runs(&BOTH, "v2=4", "v2=4");
    for (release, condition) in [(&v2, "IncumbentHealthy"), (&v1, "Healthy")] {
        let status = release.wait_for("has no verdict", |it| it.condition(condition)["status"] == "Unknown");
        assert_eq!(status.condition(condition)["reason"], "NoPods");
    }
    let history = v1.status().0["history"].take();
    assert_eq!(history.as_array().unwrap().last().unwrap()["health"], "NoPods");
}
