//! Which pods a Service sends traffic to, with and without the controller.

use crate::harness::*;

fn selector(app: &App) -> Value {
    app.member(EARLY).get(Kind::Service, "shop")["spec"]["selector"].take()
}

#[test]
fn ten_and_ten_pods_at_90_to_10_serve_as_9_and_1() {
    let app = App::new();
    app.ship_v1(10);
    assert_eq!(selector(&app)["baton.dev/release"], "v1");

    let v2 = app.release("v2").replicas(10).steps([step("tenth", [100, 100], [90, 10])]).reach("tenth");
    app.assert_runs(&BOTH, "v1=10 v2=10", "v1=9 v2=1");
    assert_eq!(selector(&app)["baton.dev/traffic"], "on");

    v2.finish();
    assert_eq!(selector(&app)["baton.dev/release"], "v2");
}

#[test]
fn the_pods_that_are_removed_are_the_ones_that_were_turned_off() {
    let app = App::new();
    app.ship_v1(8);
    let steps = [step("wide", [100, 100], [75, 25]), step("narrow", [75, 25], [75, 25])];
    let v2 = app.release("v2").replicas(8).steps(steps).reach("wide");
    let serving = BOTH.map(|member| app.serving_pods(member));

    v2.reach("narrow");
    app.assert_runs(&BOTH, "v1=6 v2=2", "v1=6 v2=2");
    assert_eq!(BOTH.map(|member| app.serving_pods(member)), serving);
}

#[test]
fn with_the_controller_stopped_replacement_pods_serve_both_settled_and_in_a_split() {
    let fleet = Exclusive::take();
    let (settled, staged, split) = (fleet.app(), fleet.app(), fleet.app());
    for app in [&settled, &staged, &split] {
        app.ship_v1(4);
    }
    staged.forbid("v2");
    staged.release("v2").reach("staging");
    split.release("v2").reach("canary");
    fleet.stop_controller();

    for (app, serving) in [(&settled, "v1=4"), (&staged, "v1=4"), (&split, "v1=2 v2=2")] {
        app.require_endpoints(&BOTH, 0);
        for member in BOTH {
            let old = app.serving_pods(member);
            app.member(member).delete_all(Kind::Pod);
            wait_until("the replacements serve", || {
                app.serving_pods(member).is_disjoint(&old) && app.serving(member) == serving
            });
        }
    }
}
