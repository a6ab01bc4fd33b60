//! Kubernetes' own autoscaler, fed by a stand-in metrics API. It wants one pod for each 100 millicores.

use crate::harness::*;

fn draft(app: &App, name: &str) -> Draft {
    app.release(name).replicas(2).scaled_by_load(2, 20).placement(json!({"regions": [{"name": "eu"}]}))
}

#[test]
fn a_settled_release_grows_when_the_load_doubles_and_shrinks_when_it_falls() {
    let app = App::new();
    let v1 = draft(&app, "v1").ship();
    app.require_endpoints(&[EARLY], 2);
    for (millicores, pods) in [(400, "v1=4"), (800, "v1=8"), (300, "v1=3")] {
        app.set_load(EARLY, millicores);
        app.wait_runs(&[EARLY], pods, pods);
    }
    remains("nothing else scales it", || app.runs(&[EARLY], "v1=3", "v1=3"));
    v1.wait_phase("Complete");
}
