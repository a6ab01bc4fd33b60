//! The queries in the manual and the examples, on a real Prometheus.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use baton_api::{CheckResult, Query};
use baton_controller::checks::prometheus::measure;
use baton_core::model::{Measurement, Names, PodPattern, yaml};

use crate::harness::*;

fn queries_in(value: &Value) -> Vec<Query> {
    match value {
        Value::Object(fields) if fields.contains_key("query") => {
            vec![serde_json::from_value(value.clone()).unwrap()]
        }
        Value::Object(fields) => fields.values().flat_map(queries_in).collect(),
        Value::Array(items) => items.iter().flat_map(queries_in).collect(),
        _ => Vec::new(),
    }
}

fn documented_queries() -> Vec<Query> {
    let examples = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
    let files = examples.map(|it| it.unwrap().path()).chain(crate::manual::pages());
    let texts = Vec::from_iter(files.filter_map(|path| fs::read_to_string(path).ok()));
    // Each is a whole YAML file, a block of code, or the prose between two blocks.
    let blocks = texts.iter().flat_map(|text| text.split("```")).filter(|block| block.contains("query:"));
    let objects =
        blocks.flat_map(|block| yaml::objects(block.trim_start_matches("yaml").as_bytes()).unwrap());
    objects.flat_map(|object| queries_in(&object)).collect()
}

/// As client libraries do, it has no series for errors until the first one.
async fn metrics() -> String {
    static SCRAPES: AtomicU64 = AtomicU64::new(1);
    let count = SCRAPES.fetch_add(1, Ordering::Relaxed);
    let series = [
        ("requests", "flawless", 1000 * count),
        ("requests", "good", 1000 * count),
        ("errors", "good", count),
        ("requests", "failing", 1000 * count),
        ("errors", "failing", 500 * count),
        ("requests", "idle", 0),
        ("requests", "partial", 1000 * count),
    ];
    let line = |(what, release, total)| {
        format!(
            "http_{what}_total{{namespace=\"shop\",release=\"{release}\",pod=\"{release}.web-7\"}} {total}\n"
        )
    };
    series.map(line).concat()
}

#[test]
fn each_documented_query_passes_a_flawless_release_and_fails_a_failing_one() {
    let queries = documented_queries();
    assert!(!queries.is_empty());
    let router = axum::Router::new().route("/metrics", axum::routing::get(metrics));
    // One release has a part of its data in a store that does not answer.
    let prometheus = Prometheus::start("queries", router, &["/metrics"], |target| {
        let matchers = json!({"release": "partial"});
        json!({"remote_read": [{"url": format!("http://{target}/missing"), "read_recent": true, "required_matchers": matchers}]})
    });

    let ask = |query: &Query, release: &str| -> Measurement {
        let pods = Vec::from_iter((0..1000).map(|pod| format!("{release}.web-{pod}")));
        let names = Names {
            pods: PodPattern::of(pods.iter().filter(|_| release != "unscraped").map(String::as_str)),
            release: release.into(),
            incumbent: "good".into(),
            namespace: "shop".into(),
            ..Names::default()
        };
        block_on(measure(&prometheus.url, &Default::default(), query, &names))
    };
    for query in &queries {
        wait_until("the failing release fails", || ask(query, "failing").result == CheckResult::Failed);
        for (release, expected) in [
            ("flawless", CheckResult::Passed),
            ("good", CheckResult::Passed),
            ("idle", CheckResult::NaN),
            ("unscraped", CheckResult::NoData),
        ] {
            let found = ask(query, release);
            assert_eq!(found.result, expected, "{release}: {}: {}", query.query, found.message);
        }
    }
    let by_label = queries.iter().find(|it| it.query.contains("{{release}}")).unwrap();
    let partial = ask(by_label, "partial");
    assert_eq!(partial.result, CheckResult::Error);
    assert_mentions(&partial.message, &["Prometheus warns", "404"]);
}
