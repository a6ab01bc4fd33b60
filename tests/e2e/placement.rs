//! Choosing the clusters that a Release goes to.

use crate::harness::*;

fn one_in(region: &str) -> Value {
    json!({"regions": [{"name": region, "count": 1}]})
}

#[test]
fn with_a_new_cluster_a_pending_release_wakes_and_the_hub_can_be_that_cluster() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let v1 = app.release("v1").placement(one_in("home")).steps([]).apply();
    v1.wait_report("Pending", &["home"]);
    fleet.allow_hub_as_member();
    hub().create(Kind::Cluster, json!({"metadata": {"name": "local"}, "spec": {"region": "home"}}));
    v1.wait_phase("Complete");
    app.assert_runs(&["hub"], "v1=4", "v1=4");
}

#[test]
fn a_cluster_gets_nothing_before_its_wave() {
    let app = App::new();
    app.ship_v1(4);
    let mut wave = step("early", [0, 100], [0, 100]);
    wave["clusters"] = json!({"matchLabels": {"wave": "early"}});
    app.release("v2").with(config_map("new", "")).steps([wave]).reach("early");

    app.assert_runs(&[EARLY], "v2=4", "v2=4");
    assert_eq!(app.member(LATE).names(Kind::Deployment), ["v1-web"]);
    assert_eq!(app.member(LATE).find(Kind::ConfigMap, "new"), None);
}
