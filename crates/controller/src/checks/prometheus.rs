//! Asks Prometheus, and tells its answers apart.

use std::time::Duration;

use baton_api::{CheckResult, Compare, Labels, Query};
use baton_core::model::{Measurement, Names, fill};
use baton_core::plan::compare::{Reading, Samples, Series};
use serde::Deserialize;
use serde_json::Value;

use super::Credentials;
use super::post::{post, read_at_most};
use crate::runtime::root_cause;

const DEADLINE: Duration = Duration::from_secs(15);
const MOST_BYTES: usize = 4 << 20;
/// The label that tells the series of `bad` from those of `total` in one answer.
const FIELD: &str = "baton_field";

pub async fn measure(address: &str, credentials: &Credentials, query: &Query, names: &Names) -> Measurement {
    let began = jiff::Timestamp::now();
    let (result, message) = judge(ask(address, credentials, &query.query, names).await, query, credentials);
    Measurement::new(result, message, began)
}

/// The counters of the side that `names` are for.
pub async fn read_counters(
    address: &str,
    credentials: &Credentials,
    compare: &Compare,
    names: &Names,
) -> Result<Reading, String> {
    // One query sees each scrape whole or not at all. Two could give a pod's errors without the requests.
    let marked = |field: &str, query: &str| {
        // The line break ends a comment.
        format!("label_replace({query}\n, \"{FIELD}\", \"{field}\", \"\", \"\")")
    };
    let query = format!("{} or {}", marked("total", &compare.total), marked("bad", &compare.bad));
    let data = ask(address, credentials, &query, names).await.and_then(|it| data_of(it, credentials));
    let data = data.map_err(|why| format!("bad and total: {why}"))?;
    let (total, bad) = (samples(&data, "total")?, samples(&data, "bad")?);
    match bad.values().sum::<f64>() > total.values().sum() {
        true => Err("bad counts more requests than total, of which it has to be a part".into()),
        false => Ok(Reading { bad, total }),
    }
}

fn samples(data: &Value, field: &str) -> Result<Samples, String> {
    let all = data["result"].as_array().filter(|_| data["resultType"] == "vector");
    let sample = |series: &Value| {
        let value = series["value"][1].as_str()?.parse().ok().filter(|it| (0.0..1e18).contains(it))?;
        let mut labels = Labels::deserialize(&series["metric"]).ok()?;
        labels.remove(FIELD);
        Some((Series::new(labels), value))
    };
    all.and_then(|all| all.iter().filter(|it| it["metric"][FIELD] == field).map(sample).collect())
        .ok_or_else(|| format!("{field}: the query does not give counters"))
}

async fn ask(address: &str, credentials: &Credentials, query: &str, names: &Names) -> Result<Value, String> {
    let url = format!("{}/api/v1/query", address.trim_end_matches('/'));
    let url: http::Uri = url.parse().map_err(|_| "the Cluster's Prometheus address is not a URL")?;
    let form =
        form_urlencoded::Serializer::new(String::new()).append_pair("query", &fill(query, names)?).finish();
    if credentials.tls.is_some() && url.scheme_str() != Some("https") {
        return Err(
            "the Secret has a certificate, and the Cluster's Prometheus address is not https://".into()
        );
    }
    let call = async {
        let reply = post(&url, credentials, "application/x-www-form-urlencoded", &[], form).await;
        let (head, body) = reply
            .map_err(|error| format!("Prometheus cannot be reached: {}", root_cause(&*error)))?
            .into_parts();
        let body = read_at_most(MOST_BYTES, body).await;
        let body =
            body.ok_or_else(|| format!("the answer is cut off, or larger than {} MiB", MOST_BYTES >> 20))?;
        let answer = serde_json::from_slice::<Value>(&body).ok().filter(|it| it["status"].is_string());
        answer.ok_or_else(|| match head.status.as_u16() {
            401 | 403 => {
                format!("Prometheus answers {}: see the Cluster's spec.prometheus.secret", head.status)
            }
            _ => format!("the answer, with status {}, is not one of Prometheus", head.status),
        })
    };
    let answer = tokio::time::timeout(DEADLINE, call).await;
    answer.unwrap_or_else(|_| Err(format!("Prometheus has not answered in {} s", DEADLINE.as_secs())))
}

fn judge(answer: Result<Value, String>, query: &Query, credentials: &Credentials) -> (CheckResult, String) {
    let data = answer.and_then(|it| data_of(it, credentials));
    data.map_or_else(|why| (CheckResult::Error, why), |data| judge_samples(&data, query))
}

/// A value from a part of the data is no evidence either way: what is missing may be the errors, or the
/// requests that they are divided by.
fn data_of(mut answer: Value, credentials: &Credentials) -> Result<Value, String> {
    let (lead, quote) = match warning(&answer) {
        _ if answer["status"] != "success" => ("says", answer["error"].as_str().unwrap_or("nothing")),
        Some(warning) => ("warns, so its answer does not count", warning),
        None => return Ok(answer["data"].take()),
    };
    Err(format!("Prometheus {lead}: {}", credentials.redact(quote)))
}

fn warning(answer: &Value) -> Option<&str> {
    let warnings =
        answer["warnings"].as_array().into_iter().flatten().map(|it| it.as_str().unwrap_or_default());
    // Before `infos` was added, those came as warnings. They are about the query, such as a counter's name.
    let mut warnings = warnings.filter(|it| !it.starts_with("PromQL info:"));
    // As VictoriaMetrics says it.
    warnings.next().or((answer["isPartial"] == true).then_some("the data is partial"))
}

fn judge_samples(data: &Value, Query { min, max, .. }: &Query) -> (CheckResult, String) {
    let samples: Vec<&Value> = match data["resultType"].as_str() {
        None => return (CheckResult::Error, "the answer has no result".into()),
        Some("scalar") => vec![&data["result"][1]],
        Some("vector") => {
            data["result"].as_array().into_iter().flatten().map(|series| &series["value"][1]).collect()
        }
        Some(other) => return (CheckResult::Error, format!("the query gives a {other}, and not numbers")),
    };
    let verdict = |sample: &Value| match sample.as_str().and_then(|text| text.parse::<f64>().ok()) {
        None => (CheckResult::Error, "a sample is not a number".into()),
        Some(value) if value.is_nan() => (CheckResult::NaN, "the query gives NaN, as for 0 / 0".into()),
        Some(value) => match (min.filter(|min| value < *min), max.filter(|max| value > *max)) {
            (Some(min), _) => (CheckResult::Failed, format!("{value} is below {min}")),
            (_, Some(max)) => (CheckResult::Failed, format!("{value} is above {max}")),
            _ => (CheckResult::Passed, value.to_string()),
        },
    };
    samples
        .into_iter()
        .map(verdict)
        .min_by_key(|(result, _)| *result)
        .unwrap_or((CheckResult::NoData, "the query gives no series".into()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use axum::response::Redirect;
    use axum::routing::post;
    use serde_json::json;

    use super::*;
    use crate::checks::credentials::tests::read;

    async fn serve(routes: axum::Router) -> std::net::SocketAddr {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes).into_future());
        address
    }

    #[tokio::test]
    async fn the_headers_of_a_secret_are_sent_and_an_error_does_not_repeat_them() {
        let answer = async |headers: http::HeaderMap| {
            let sent = ["authorization", "x-scope-orgid"].map(|name| headers.get(name)?.to_str().ok());
            match sent {
                [Some("Basic bWU6aHVudGVyMg==" | "Bearer hunter2"), Some("eu")] => {
                    json!({"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}})
                }
                _ => json!({"status": "error", "error": sent.map(Option::unwrap_or_default).join(" for ")}),
            }
            .to_string()
        };
        let url = format!("http://{}", serve(axum::Router::new().fallback(answer)).await);
        let query = Query { query: "up".into(), min: None, max: None };
        let tenant = |name| ("header.X-Scope-OrgID", name);
        for (entries, expected) in [
            (&[("username", "me"), ("password", "hunter2\n"), tenant("eu\n")][..], "1"),
            (&[("token", " hunter2\n"), tenant("eu")], "1"),
            (&[("token", "hunter2"), tenant("hunter")], "Prometheus says: Bearer *** for ***"),
            (
                &[("username", "admin"), ("password", "wrong"), tenant("eu")],
                "Prometheus says: Basic *** for ***",
            ),
        ] {
            assert_eq!(
                measure(&url, &read(entries).unwrap(), &query, &Names::default()).await.message,
                expected
            );
        }
    }

    #[tokio::test]
    async fn errors_and_requests_come_from_the_same_scrape() {
        // Each request finds one more scrape, in which half of 100 requests have failed.
        let scrapes = Arc::new(AtomicU32::new(1));
        let answer = async move || {
            let scrape = scrapes.fetch_add(1, Ordering::Relaxed);
            let series = [("bad", 50), ("total", 100)].map(|(field, count)| {
                json!({"metric": {"pod": "a", FIELD: field}, "value": [0, (scrape * count).to_string()]})
            });
            json!({"status": "success", "data": {"resultType": "vector", "result": series}}).to_string()
        };
        let url = format!("http://{}", serve(axum::Router::new().fallback(answer)).await);
        let compare = Compare { bad: "a".into(), total: "b".into(), tolerance: 0.005, confidence: 0.99 };
        let read = read_counters(&url, &Credentials::default(), &compare, &Names::default()).await.unwrap();
        let of_pod = |count| Samples::from([(Series::new([("pod".into(), "a".into())].into()), count)]);
        assert_eq!([read.bad, read.total], [50.0, 100.0].map(of_pod));
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed_and_a_huge_answer_is_not_read() {
        let scalar =
            || json!({"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}).to_string();
        let routes = axum::Router::new()
            .route("/api/v1/query", post(async move || scalar()))
            .route("/moved/api/v1/query", post(async || Redirect::temporary("/api/v1/query")))
            .route("/huge/api/v1/query", post(async move || scalar() + &" ".repeat(MOST_BYTES)));
        let address = serve(routes).await;
        let query = Query { query: "up".into(), min: None, max: None };
        for (url, expected) in [
            (format!("http://{address}/"), "1"),
            (
                format!("http://{address}/moved"),
                "the answer, with status 307 Temporary Redirect, is not one of Prometheus",
            ),
            (format!("http://{address}/huge"), "the answer is cut off, or larger than 4 MiB"),
            ("not a URL".into(), "the Cluster's Prometheus address is not a URL"),
        ] {
            assert_eq!(
                measure(&url, &Credentials::default(), &query, &Names::default()).await.message,
                expected
            );
        }
    }

    #[test]
    fn only_numbers_within_the_limits_pass_and_the_rest_are_told_apart() {
        let of = |kind: &str, result: Value| json!({"status": "success", "data": {"resultType": kind, "result": result}});
        let vector =
            |values: &[&str]| of("vector", values.iter().map(|it| json!({"value": [0, it]})).collect());
        for (answer, expected) in [
            (vector(&["0", "1", "1e-3"]), CheckResult::Passed),
            (of("scalar", json!([0, "0.5"])), CheckResult::Passed),
            (vector(&["0.5", "1.01"]), CheckResult::Failed),
            (vector(&["-0.01"]), CheckResult::Failed),
            (vector(&["NaN", "+Inf"]), CheckResult::Failed),
            (vector(&["0.5", "NaN"]), CheckResult::NaN),
            (vector(&[]), CheckResult::NoData),
            (of("vector", json!([{"histogram": []}])), CheckResult::Error),
            (of("matrix", json!([])), CheckResult::Error),
            (json!({"status": "error", "error": "parse error"}), CheckResult::Error),
        ] {
            assert_eq!(
                judge(
                    Ok(answer.clone()),
                    &Query { query: String::new(), min: Some(0.0), max: Some(1.0) },
                    &Credentials::default()
                )
                .0,
                expected,
                "{answer}"
            );
        }
    }

    #[test]
    fn an_answer_with_a_warning_neither_passes_nor_fails_and_an_info_changes_nothing() {
        use CheckResult::{Error, Failed, Passed};
        let info = "PromQL info: metric might not be a counter";
        for (value, field, content, expected, ending) in [
            ("0", "warnings", json!(["store eu is down"]), Error, ": store eu is down"),
            ("2", "warnings", json!(["store eu is down"]), Error, ": store eu is down"),
            ("0", "warnings", json!([info, "PromQL warning: a mix"]), Error, ": PromQL warning: a mix"),
            ("0", "isPartial", json!(true), Error, "partial"),
            ("0", "isPartial", json!(false), Passed, "0"),
            ("0", "warnings", json!([]), Passed, "0"),
            ("0", "warnings", json!([info]), Passed, "0"),
            ("0", "infos", json!([info]), Passed, "0"),
            ("2", "infos", json!([info]), Failed, "2 is above 1"),
        ] {
            let data = json!({"resultType": "scalar", "result": [0, value]});
            let answer = json!({"status": "success", "data": data, field: content});
            let (result, message) = judge(
                Ok(answer.clone()),
                &Query { query: String::new(), min: None, max: Some(1.0) },
                &Credentials::default(),
            );
            assert!(result == expected && message.ends_with(ending), "{answer}: {result:?}, {message}");
        }
    }
}
