//! Walking a Release through its steps.

use crate::harness::*;

#[test]
fn four_replicas_run_as_4_and_1_then_2_and_2_then_back_and_on_to_0_and_4() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    app.forbid("v2");
    let v2 = app.release("v2").apply();
    assert_eq!(v2.wait_phase("WaitingForCommand").achieved(), Some("staging"));
    app.assert_runs(&BOTH, "v1=4 v2=1", "v1=4");

    app.permit("v2");
    v2.target(1);
    let status = v2.wait_achieved("canary");
    assert_eq!((status.incumbent(), &status.0["achievedStep"]["index"]), (Some("v1"), &json!(1)));
    app.assert_runs(&BOTH, "v1=2 v2=2", "v1=2 v2=2");

    v2.target(0);
    assert_eq!(v2.wait_achieved("staging").0["achievedStep"]["index"], 0);
    app.assert_runs(&BOTH, "v1=4 v2=1", "v1=4");

    assert_eq!(v2.finish().achieved(), Some("full"));
    app.assert_runs(&BOTH, "v2=4", "v2=4");
    v1.wait_phase("Superseded");
}

#[test]
fn applying_the_same_file_again_does_not_undo_an_advance() {
    let app = App::new();
    app.release("v1").kubectl_apply(&[]).unwrap();
    app.hub().patch(Kind::Release, "v1", json!({"spec": {"targetStep": "canary"}}));
    app.release("v1").kubectl_apply(&[]).unwrap();
    assert_eq!(app.hub().get(Kind::Release, "v1")["spec"]["targetStep"], "canary");
}
