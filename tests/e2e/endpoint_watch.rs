//! The watch that guards every other test does notice a breach, even one that is over.

use crate::harness::*;

#[test]
#[should_panic(expected = "make before break was broken")]
fn a_passing_dip_in_endpoints_fails_a_test() {
    let app = App::new();
    app.ship_v1(4);
    let victim = app.pods(LATE, "v1").remove(0);
    app.member(LATE).delete(Kind::Pod, &victim);
    wait_until("the pod is replaced", || {
        let serving = app.serving_pods(LATE);
        serving.len() == 4 && !serving.contains(&victim)
    });
}

#[test]
#[should_panic(expected = "make before break was broken")]
fn an_endpoint_of_a_forbidden_release_fails_a_test() {
    let app = App::new();
    app.forbid("v1");
    app.ship_v1(4);
}
