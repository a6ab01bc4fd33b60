//! Soaks and checks. `requests` has them on a real Prometheus.

use std::sync::Arc;

use axum::extract::State;
use parking_lot::Mutex;

use crate::harness::*;

fn gated(name: &str, soak: &str, checks: Value) -> Value {
    let mut step = step(name, [50, 50], [50, 50]);
    (step["soak"], step["checks"]) = (soak.into(), checks);
    step
}

/// Its image is that of a release called `smoke`.
fn job_check(app: &App, failure_limit: u32) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": format!("{}:smoke", app.namespace)}]});
    json!([{"name": "smoke", "interval": "1s", "failureLimit": failure_limit, "job": {"template": {"spec": pod}}}])
}

fn soaked(release: &Release) -> jiff::SignedDuration {
    let record: Value = serde_json::from_str(
        release.object()["metadata"]["annotations"]["baton.dev/record"].as_str().unwrap(),
    )
    .unwrap();
    serde_json::from_value(record["gate"]["soaked"].clone()).unwrap_or_default()
}

#[test]
fn a_soak_counts_only_healthy_time_and_survives_a_restart() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.release("v1").ship();
    let v2 = app.release("v2").steps([gated("canary", "12s", json!([]))]).target("full").apply();
    assert!(v2.wait_report("Soaking", &["of 12s"]).is("Reconciling"));
    wait_until("it has soaked a little", || soaked(&v2).as_secs() >= 2);
    app.break_pods(&[LATE], "v2", Fault::CrashAtOnce);
    v2.wait_report("ContenderUnhealthy", &["paused until it is healthy"]);
    let before = soaked(&v2);
    fleet.start_controller(&[]);
    remains("the soak stands still", || soaked(&v2) == before);
    app.fix_pods(&[LATE], "v2");
    v2.wait_phase("Complete");
}

#[test]
fn force_does_not_pass_a_gate_even_on_the_last_step_and_skipping_it_is_recorded() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").steps([]).set("spec/strategy/steps/0/soak", "1h").apply();
    v2.force();
    v2.wait_report("Soaking", &["baton.dev/skip-gates"]);
    remains("it soaks", || v2.status().phase() == "Soaking");
    v2.annotate("skip-gates", "it is urgent");
    v2.wait_phase("Complete");
    v2.annotate("skip-gates", Value::Null);
    assert_eq!(v2.wait_event("GatesSkipped")["message"], "full: it is urgent");
    remains("the condition stays", || v2.status().is("GatesSkipped"));
}

#[test]
fn a_job_runs_in_each_cluster_and_one_failure_too_many_holds_until_a_person_acts() {
    let app = App::new();
    app.ship_v1(4);
    app.break_pods(&[LATE], "smoke", Fault::CrashAtOnce);
    let v2 = app.release("v2").steps([gated("canary", "0s", job_check(&app, 1))]).target("full").apply();
    let status = v2.wait_report(
        "ContenderUnhealthy",
        &[&format!("gate has failed in {LATE}: check smoke failed"), "skip-gates"],
    );
    let worst = &status.0["checks"][0];
    assert_eq!(
        [&worst["cluster"], &worst["result"], &worst["failures"]],
        [&json!(LATE), &json!("Failed"), &json!(2)]
    );
    let job = app.member(LATE).get(Kind::Job, "v2-check-smoke");
    assert_mentions(
        &job["spec"]["template"]["spec"]["containers"][0]["env"].to_string(),
        &[r#""BATON_INCUMBENT","value":"v1""#, LATE],
    );

    app.fix_pods(&[LATE], "smoke");
    remains("it holds", || v2.status().phase() == "ContenderUnhealthy" && app.sizes(LATE) == "v1=2 v2=2");
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    v2.set_aborted(false);
    v2.wait_phase("Complete");
}

#[test]
fn no_data_nan_a_warning_and_an_error_are_told_apart_and_none_passes() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let asked = Arc::new(Mutex::new(String::new()));
    let answer = async |State(asked): State<Arc<Mutex<String>>>, headers: http::HeaderMap, body: String| {
        let query = form_urlencoded::parse(body.as_bytes()).next().unwrap().1.into_owned();
        let warnings = Vec::from_iter(query.starts_with("partial").then_some("store eu is down"));
        let result = match query.split('{').next().unwrap() {
            _ if headers["authorization"] != "Bearer hunter2" => return "no".into(),
            "none" => json!([]),
            "nan" => json!([{"value": [0, "NaN"]}]),
            "partial" => json!([{"value": [0, "0"]}]),
            _ => {
                *asked.lock() = query;
                json!([{"value": [0, "0"]}])
            }
        };
        json!({"status": "success", "data": {"resultType": "vector", "result": result}, "warnings": warnings})
            .to_string()
    };
    let router = axum::Router::new()
        .route("/prometheus/api/v1/query", axum::routing::post(answer))
        .with_state(asked.clone());
    let (address, server) = serve(router);
    let address = format!("http://{address}/prometheus/");
    hub().delete(Kind::Secret, "metrics");
    hub()
        .create(Kind::Secret, json!({"metadata": {"name": "metrics"}, "stringData": {"token": "hunter2\n"}}));
    hub().patch(
        Kind::Cluster,
        EARLY,
        json!({"spec": {"prometheus": {"address": address, "tokenSecret": "metrics"}}}),
    );

    let check = |name: &str| json!({"name": name, "interval": "1s", "prometheus": {"query": format!("{name}{{a={{{{incumbent}}}},b=~'{{{{cluster}}}}'}}"), "max": 1}});
    let canary = gated("canary", "0s", ["partial", "none", "nan", "fine"].map(check).into());
    let draft = |name| {
        app.release(name)
            .steps([canary.clone()])
            .target("full")
            .strategy("progressDeadline", "10s")
            .strategy("onFailure", "Abort")
    };
    draft("v1").apply().wait_phase("Complete");
    let v2 = draft("v2").apply();
    let status = v2.wait_for("has every result", |status| {
        status.0["checks"].as_array().is_some_and(|all| all.len() == 8)
    });
    let results = status.0["checks"].as_array().unwrap().iter().map(|it| it["result"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(results),
        ["Error", "Error", "Error", "Error", "Error", "NaN", "NoData", "Passed"]
    );
    assert_mentions(status.message(), &["Checks yet to pass", "store eu is down"]);
    assert_mentions(&status.0["checks"].to_string(), &["has no spec.prometheus"]);
    assert_eq!(*asked.lock(), format!("fine{{a=\"v1\",b=~'{EARLY}'}}"));
    v2.wait_report("Aborted", &["has not passed within the progress deadline"]);
    server.abort();

    let mistyped =
        gated("canary", "0s", json!([{"name": "a", "prometheus": {"query": "{{relase}}", "max": 1}}]));
    app.release("v3")
        .steps([mistyped])
        .apply()
        .wait_report("Invalid", &["checks[0].prometheus.query: {{relase}} is not one of"]);
}
