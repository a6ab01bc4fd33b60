//! `compare`, on a real Prometheus. The simulation has its statistics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::Path;
use parking_lot::Mutex;

use crate::dashboard::page_of;
use crate::harness::*;

const REQUESTS_A_SECOND: f64 = 20_000.0;

/// The counters of each pod, which rise with the time, whenever they are scraped.
struct Pods {
    updated: Instant,
    /// By name: the share of its requests that fail, its errors, and its requests.
    all: BTreeMap<String, [f64; 3]>,
}

impl Pods {
    fn update(&mut self) {
        let requests =
            std::mem::replace(&mut self.updated, Instant::now()).elapsed().as_secs_f64() * REQUESTS_A_SECOND;
        for [rate, bad, total] in self.all.values_mut() {
            (*bad, *total) = (*bad + requests * *rate, *total + requests);
        }
    }

    fn metrics(&mut self, is_incumbent: bool) -> String {
        self.update();
        let own = self.all.iter().filter(|(name, _)| name.starts_with("v1-") == is_incumbent);
        let lines = own.map(|(name, [_, bad, total])| {
            format!("http_errors_total{{pod=\"{name}\"}} {bad:.0}\nhttp_requests_total{{pod=\"{name}\"}} {total:.0}\n")
        });
        lines.collect()
    }
}

/// The contender's requests, and the result.
fn counted(release: &Release) -> (u64, Value) {
    let mut check = release.status().0["checks"][0].take();
    let message = check["message"].as_str().unwrap_or_default();
    let count = message.split_once(" requests)").and_then(|it| it.0.rsplit(' ').next()?.parse().ok());
    (count.unwrap_or(0), check["result"].take())
}

#[test]
fn five_times_the_errors_abort_a_contender_and_an_outage_of_both_sides_does_not() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let pods = Arc::new(Mutex::new(Pods { updated: Instant::now(), all: BTreeMap::new() }));
    let scraped = pods.clone();
    let metrics = async move |Path(side): Path<String>| scraped.lock().metrics(side == "old");
    let router = axum::Router::new().route("/{side}", axum::routing::get(metrics));
    let prometheus = Prometheus::start("comparisons", router, &["/old", "/new"], |_| json!({}));
    for name in BOTH {
        hub().patch(Kind::Cluster, name, json!({"spec": {"prometheus": {"address": prometheus.url}}}));
    }
    let set_rates = |rates: &[(&str, f64)]| {
        let each = rates.iter().flat_map(|(release, rate)| BOTH.map(|it| (app.pods(it, release), *rate)));
        let (each, mut pods) = (Vec::from_iter(each), pods.lock());
        pods.update();
        for (names, rate) in each {
            names.into_iter().for_each(|name| pods.all.entry(name).or_default()[0] = rate);
        }
    };
    let canary = |name: &str| {
        let [bad, total] =
            ["errors", "requests"].map(|it| format!("http_{it}_total{{pod=~{{{{sidePods}}}}}}"));
        let mut canary = step("canary", [50, 50], [50, 50]);
        canary["checks"] =
            json!([{"name": "errors", "interval": "1s", "compare": {"bad": bad, "total": total}}]);
        let release = app.release(name).steps([canary]).strategy("onFailure", "Abort").apply();
        release.wait_report("Soaking", &["total gives no series for the contender"]);
        release
    };
    app.ship_v1(4);

    let v2 = canary("v2");
    set_rates(&[("v1", 0.01), ("v2", 0.05)]);
    v2.wait_report(
        "Aborted",
        &["worse by more than 0.5 points", "requests) and the incumbent", "99% confidence"],
    );

    assert_eq!(counted(&v2).1, "Failed");
    let served = Person::admin(&app).dashboard();
    let browser = Browser::on(&served);
    browser.open(&page_of(&app, "v2"));
    browser.wait_for("main", &["check errors", "all canary/errors Failed", "member-2 returned"]);
    browser.assert_legible("compare");
    drop(browser);

    let v3 = canary("v3");
    set_rates(&[("v1", 0.01), ("v3", 0.01)]);
    v3.wait_phase("WaitingForCommand");
    // The check goes on while the rollout waits.
    set_rates(&[("v1", 0.5), ("v3", 0.5)]);
    let at_outage = counted(&v3).0;
    wait_until("it has seen the outage for a while", || counted(&v3).0 > at_outage + 500_000);
    // What it has counted outlasts the controller.
    fleet.stop_controller();
    let before = counted(&v3).0;
    fleet.start_controller(&[]);
    wait_until("it counts on", || {
        let (count, result) = counted(&v3);
        assert!(count >= before && result == "Passed", "{count} after {before}: {result}");
        count > before
    });
    assert_eq!(v3.finish().0["checks"][0]["result"], "Passed");
}
