//! The JSON of the commands and the routes, and the metrics, with the released fleet as their data.

use std::process::Command;

use regex::Regex;

use super::{Facts, assert_nothing_is_gone};
use crate::harness::released::Released;
use crate::harness::*;

/// Between them, they fill the fields that are otherwise left out.
const RELEASES: [(&str, &str); 4] =
    [("forced", "v1"), ("forced", "v2"), ("chart", "shop-2"), ("settled", "v4")];

#[test]
fn no_json_field_route_or_metric_is_gone() {
    let fleet = Released::restore();
    fleet.start_controller();
    let person = Person::with_role(fleet.app("settled"), "deployer");
    add_what_the_fixtures_lack(fleet.app("settled"), &person);
    fleet.app("forced").stamped("v2").wait_for("has a sad pod", |it| it.0["sadPods"].is_array());

    let metrics = describe_metrics(&http_get(&fleet.address, "/metrics", &[]).1);
    assert_nothing_is_gone(&[
        ("commands", commands(&fleet)),
        ("routes", routes(&fleet)),
        ("metrics", metrics),
    ]);
}

/// A check's result, a named user, and a Release that this controller has timed.
fn add_what_the_fixtures_lack(app: &App, person: &Person) {
    let mut canary = step("canary", [50, 50], [50, 50]);
    let pod = json!({"containers": [{"name": "main", "image": "settled:smoke"}]});
    canary["checks"] = json!([{"name": "smoke", "job": {"template": {"spec": pod}}}]);
    let draft = app.release("v4").replicas(2).steps([step("staging", [100, 1], [100, 0]), canary]);
    let v4 = draft.reach("staging");
    person.run("advance v4");
    v4.wait_for("has passed its check", |it| it.0["checks"][0]["result"] == "Passed");
}

fn commands(fleet: &Released) -> Facts {
    let mut facts = Facts::new();
    let mut run = |command: &str, args: &[&str]| {
        let mut program = Command::new(baton());
        program.env_clear().env("KUBECONFIG", sandbox().kubeconfig());
        let output = program.args(command.split(' ')).args(args).args(["-o", "json"]).output().unwrap();
        assert!(output.status.success(), "baton {command}: {}", String::from_utf8_lossy(&output.stderr));
        describe_json(
            &format!("baton {command} "),
            &serde_json::from_slice(&output.stdout).unwrap(),
            &mut facts,
        );
    };
    run("list", &["-A"]);
    for (namespace, name) in RELEASES {
        ["status", "diff", "history"].iter().for_each(|command| run(command, &["-n", namespace, name]));
        run("history --database-url", &[&fleet.database_url(), "-n", namespace, "shop"]);
    }
    facts
}

fn routes(fleet: &Released) -> Facts {
    let admin: Value = serde_saphyr::from_str(&member(baton::sandbox::HUB).kubeconfig().unwrap()).unwrap();
    let bearer = format!("authorization: Bearer {}", admin["users"][0]["user"]["token"].as_str().unwrap());
    let port = baton::sandbox::free_port().unwrap().to_string();
    let mut command = Command::new(baton());
    command.args(["dashboard", "--port", &port]).env_clear().env("KUBECONFIG", sandbox().kubeconfig());
    let _dashboard = sandbox().spawn("dashboard", &mut command).unwrap();
    let dashboard = format!("127.0.0.1:{port}");
    wait_until("the dashboard listens", || http_get(&dashboard, "/", &[]).0 != 0);

    let api = [
        "/api/v1/releases",
        "/api/v1/namespaces/{namespace}/releases",
        "/api/v1/namespaces/{namespace}/releases/{name}",
        "/api/v1/namespaces/{namespace}/releases/absent",
    ];
    let history = "/api/v1/namespaces/{namespace}/applications/shop/history";
    let servers = [
        ("controller", &fleet.address, ["/healthz", "/readyz", "/metrics", history]),
        ("dashboard", &dashboard, ["/", "/app.js", "/app.css", "/hub"]),
    ];
    let mut facts = Facts::new();
    for (server, address, own) in servers {
        for (route, (namespace, name)) in
            api.iter().chain(&own).flat_map(|it| RELEASES.map(|release| (it, release)))
        {
            let path = route.replace("{namespace}", namespace).replace("{name}", name);
            let (code, body) = http_get(address, &path, &[&bearer]);
            let at = format!("{server} GET {route} {code}");
            if let Ok(json) = serde_json::from_str(&body) {
                describe_json(&format!("{at} "), &json, &mut facts);
            }
            facts.insert(at);
        }
    }
    facts
}

/// A null is a fact only in that its field is there.
fn describe_json(at: &str, value: &Value, facts: &mut Facts) {
    // A diff's two sides are the user's own objects.
    let is_opaque = at.ends_with(".before") || at.ends_with(".after");
    let kind = match value {
        Value::Null => None,
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(items) => {
            items.iter().for_each(|item| describe_json(&format!("{at}[]"), item, facts));
            Some("array")
        }
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|_| !is_opaque) {
                describe_json(&format!("{at}.{name}"), field, facts);
            }
            Some("object")
        }
    };
    facts.insert(at.trim_end().into());
    facts.extend(kind.map(|kind| format!("{}: {kind}", at.trim_end())));
}

/// By the samples' names, which are what a query has, in the Prometheus and the OpenMetrics format alike.
fn describe_metrics(text: &str) -> Facts {
    let label = Regex::new(r#"(\w+)=""#).unwrap();
    let (mut facts, mut kind) = (Facts::new(), "untyped");
    for line in text.lines() {
        if line.starts_with("# TYPE ") {
            kind = line.rsplit(' ').next().unwrap();
        } else if let Some((name, labels)) = line.split_once(['{', ' ']).filter(|_| !line.starts_with('#')) {
            facts.insert(format!("{name}: {kind}"));
            facts.extend(label.captures_iter(labels).map(|it| format!("{name} label {}", &it[1])));
        }
    }
    facts
}
