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

#[test]
fn both_sides_of_a_split_follow_the_load_and_an_abort_loses_no_capacity() {
    let app = App::new();
    draft(&app, "v1").ship();
    app.set_load(EARLY, 400);
    app.wait_runs(&[EARLY], "v1=4", "v1=4");
    app.require_endpoints(&[EARLY], 4);
    let v2 = draft(&app, "v2").steps([step("half", [50, 50], [50, 50])]).reach("half");
    let (member, start) =
        (app.member(EARLY), app.member(EARLY).create(Kind::ConfigMap, config_map("mark", "")));
    // The side that scales first may add a pod too many, and its autoscaler tolerates that.
    let wait_each_serves = |pods: std::ops::RangeInclusive<usize>| {
        wait_until(&format!("each side serves with {pods:?} pods"), || {
            let serving = app.serving_pods(EARLY);
            ["v1", "v2"]
                .iter()
                .all(|side| pods.contains(&serving.iter().filter(|it| it.starts_with(side)).count()))
        })
    };
    for (millicores, pods) in [(800, 4..=6), (200, 2..=2), (800, 4..=6)] {
        app.set_load(EARLY, millicores);
        wait_each_serves(pods);
    }
    // Baton notes the time whenever it writes replicas.
    let events = member.events_since(&start, &[Kind::Deployment]);
    let times = events.iter().map(|it| {
        (name_of(&it["object"]), it["object"]["metadata"]["annotations"]["baton.dev/scaled-at"].as_str())
    });
    assert_eq!(std::collections::BTreeSet::from_iter(times).len(), 2);

    app.require_endpoints(&[EARLY], 8);
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert!(app.serving_pods(EARLY).iter().all(|pod| pod.starts_with("v1")));
    assert_eq!(member.names(Kind::HorizontalPodAutoscaler), ["shop"]);
}
