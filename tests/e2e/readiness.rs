//! Pods that become Ready only once a Service lists them. The tests stand in for a load balancer and for a clustered program.

use crate::harness::*;

const GATE: &str = "example.com/registered";

fn draft(app: &App, name: &str) -> Draft {
    app.release(name).replicas(2).placement(json!({"regions": [{"name": "us"}]}))
}

/// The pods in a Service's EndpointSlices, ready or not.
fn listed(app: &App, service: &str) -> Vec<String> {
    let slices = app.member(LATE).list(Kind::EndpointSlice);
    let own = slices.iter().filter(|it| it["metadata"]["labels"]["kubernetes.io/service-name"] == service);
    let endpoints = own.flat_map(|it| it["endpoints"].as_array().into_iter().flatten());
    endpoints.filter_map(|it| it["targetRef"]["name"].as_str().map(String::from)).collect()
}

/// Opens the gate of each pod that is listed, until the Release has this phase.
fn register_until(app: &App, release: &Release, phase: &str) {
    wait_until(&format!("the Release is {phase}"), || {
        let (member, listed) = (app.member(LATE), listed(app, "shop"));
        for mut pod in
            member.list(Kind::Pod).into_iter().filter(|it| listed.iter().any(|name| name == name_of(it)))
        {
            let name = format!("{}/status", name_of(&pod));
            let conditions = pod["status"]["conditions"].as_array_mut();
            if let Some(conditions) = conditions.filter(|all| all.iter().all(|it| it["type"] != GATE)) {
                conditions.push(json!({"type": GATE, "status": "True"}));
                member.patch(Kind::Pod, &name, json!({"status": {"conditions": conditions}}));
            }
        }
        release.status().phase() == phase
    });
}

#[test]
fn pods_with_a_readiness_gate_roll_with_no_dip_and_a_weight_of_0_is_named() {
    let app = App::new();
    let gated = |name| {
        draft(&app, name)
            .set("spec/manifests/0/spec/template/spec/readinessGates", json!([{"conditionType": GATE}]))
    };
    register_until(&app, &gated("v1").steps([]).apply(), "Complete");
    app.require_endpoints(&[LATE], 2);
    gated("v2").apply().wait_report("Blocked", &["readiness gate", "Service shop", "weight of 0"]);

    let v3 = gated("v3").steps([step("some", [100, 100], [70, 30])]).apply();
    register_until(&app, &v3, "WaitingForCommand");
    app.assert_runs(&[LATE], "v1=2 v3=2", "v1=2 v3=1");
    v3.target("full");
    register_until(&app, &v3, "Complete");
    v3.set_aborted(true);
    register_until(&app, &v3, "Aborted");
    app.assert_runs(&[LATE], "v1=2", "v1=2");
}

#[test]
fn peers_are_listed_before_they_are_ready_and_the_old_pods_stay_for_the_overlap() {
    let app = App::new();
    let mut peers = service("peers", "web");
    (peers["spec"]["clusterIP"], peers["spec"]["publishNotReadyAddresses"]) = ("None".into(), true.into());
    draft(&app, "v1").with(peers.clone()).ship();
    app.require_endpoints(&[LATE], 2);
    app.break_pods(&[LATE], "v2", Fault::NeverReady);
    let v2 = draft(&app, "v2").with(peers).steps([]).strategy("overlap", "1h").apply();
    wait_until("the peers of both sides are listed", || listed(&app, "peers").len() == 4);
    assert_eq!(listed(&app, "shop").len(), 2);

    app.fix_pods(&[LATE], "v2");
    v2.wait_mention("until the overlap is over");
    remains("both sides serve", || app.serving(LATE) == "v1=2 v2=2");
}
