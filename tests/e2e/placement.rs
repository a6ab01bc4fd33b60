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
