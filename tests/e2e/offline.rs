//! `baton plan` and `baton convert`, which need no cluster, checked against one.

use std::process::Command;

use crate::harness::*;

const SHIPPER: &str = include_str!("../fixtures/shipper-objects.yaml");

/// Runs a verb on a file called `in.yaml`, and gives its output if it succeeds, and its errors.
pub fn run(verb: &str, text: impl ToString) -> (Option<String>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.yaml"), text.to_string()).unwrap();
    let mut command = Command::new(baton());
    command
        .args([verb, "in.yaml"])
        .current_dir(&folder)
        .env_clear()
        .env("PATH", tools().helm.parent().unwrap());
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success().then(|| text(output.stdout)), text(output.stderr))
}

pub fn squeezed(text: Option<String>) -> String {
    crate::harness::squeezed(&text.unwrap())
}

#[test]
fn a_plan_gives_the_pods_and_the_share_that_a_rollout_then_has() {
    let (app, repository) = (App::new(), Repository::of(&Chart::create(), &["1.0.0"]));
    let draft = |name| {
        app.release(name).chart(&repository.url, "^1", json!({"replicaCount": 4})).steps([step(
            "few",
            [100, 50],
            [99, 1],
        )])
    };
    let plan = squeezed(run("plan", draft("v2").into_object()).0);
    assert_mentions(
        &plan,
        &[
            "Chart version 1.0.0",
            "Deployment v2-shop per release",
            "Service shop shared",
            "few 4 + 2 4 + 1 99% + 1% 80% + 20%",
            "Warning: at step few, the contender gets 20% of the traffic to shop, and its weight is 1%",
        ],
    );
    assert_eq!(plan.matches("Warning").count(), 1);
    draft("v1").ship();
    draft("v2").reach("few");
    app.assert_runs(&BOTH, "v1=4 v2=2", "v1=4 v2=1");
}

#[test]
fn a_plan_refuses_what_the_api_server_refuses_with_the_file_and_the_field() {
    let app = App::new();
    for (path, value, field) in [
        ("spec/placement", Value::Null, None),
        ("spec/targetStep", json!("canary"), None),
        ("spec/targetStep", json!(2), None),
        ("spec/targetStep", json!(3), Some("spec.targetStep")),
        ("spec/targetStep", json!("nowhere"), Some("spec.targetStep")),
        ("spec/targetstep", json!(0), Some("spec.targetstep")),
        ("spec/application", json!("Shop"), Some("spec.application")),
        ("spec/manifests", Value::Null, Some("spec.manifests")),
        ("spec/values", json!({}), Some("spec.values")),
        ("spec/chart", json!({"repository": "http://127.0.0.1:1", "name": "a"}), Some("spec.manifests")),
        ("spec/strategy", Value::Null, Some("spec.strategy")),
        ("spec/strategy/drain", json!(15), Some("spec.strategy.drain")),
        ("spec/strategy/drain", json!("soon"), Some("spec.strategy.drain")),
        ("spec/strategy/onFailure", json!("abort"), Some("spec.strategy.onFailure")),
        ("spec/strategy/steps", json!([]), Some("spec.strategy.steps")),
        ("spec/strategy/steps/0/name", json!("full"), Some("spec.strategy.steps")),
        (
            "spec/strategy/steps/1/capacity/contender",
            json!(101),
            Some("spec.strategy.steps[1].capacity.contender"),
        ),
        (
            "spec/strategy/steps/1/capacity/contender",
            json!(0),
            Some("spec.strategy.steps[1].traffic.contender"),
        ),
        ("spec/strategy/steps/2/capacity/incumbent", json!(1), Some("spec.strategy.steps")),
        ("metadata/name", json!("V1"), Some("metadata.name")),
    ] {
        let draft = || app.release("v1").set(path, value.clone());
        let (output, errors) = run("plan", draft().into_object());
        assert_eq!(draft().kubectl_apply(&["--dry-run=server"]).is_ok(), field.is_none(), "{path}: {value}");
        assert_eq!(output.is_some(), field.is_none(), "{path}: {value}: {errors}");
        field.iter().for_each(|field| assert_mentions(&errors, &["in.yaml: Release", &format!("{field}: ")]));
    }
    let (_, errors) = run("plan", app.release("v1").set("spec/manifests/1/kind", Value::Null).into_object());
    assert_mentions(&errors, &["in.yaml: Release v1", "manifests[1] has no kind"]);
    for (path, value, words) in [
        ("replicas", json!("four"), "spec.replicas: invalid type"),
        ("template/metadata/labels/app", json!("wbe"), "spec.selector does not match"),
        (
            "template/spec/containers/0/imagee",
            json!("x"),
            "has spec.template.spec.containers[0].imagee, which is no field",
        ),
        ("strategy/type", json!("Recreate"), "two releases run at once"),
    ] {
        let (output, errors) =
            run("plan", app.release("v1").set(&format!("spec/manifests/0/spec/{path}"), value).into_object());
        assert_mentions(&output.unwrap_or(errors), &[words]);
    }
}

#[test]
fn a_plan_reads_a_file_however_it_was_saved() {
    let example = include_str!("../../examples/shop-application.yaml");
    let clean = run("plan", example).0;
    assert_mentions(clean.as_ref().unwrap(), &["Application ", "REAL SHARE"]);
    assert_eq!(run("plan", format!("\u{feff}---\n{example}\n---\n").replace('\n', "\r\n")).0, clean);
    for (text, cause) in [
        ("", "no Release"),
        ("a: [", "line"),
        ("just text", "no kind"),
        (SHIPPER, "baton convert"),
        ("{apiVersion: v1, kind: configmap}", "passed over a configmap"),
    ] {
        assert_mentions(&run("plan", text).1, &["in.yaml", cause]);
    }
}

#[test]
fn shippers_objects_become_ones_that_the_hub_accepts_and_the_rest_is_named() {
    let (output, notes) = run("convert", SHIPPER);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&output.unwrap()).unwrap();
    let [cluster, application, release, block] = &objects[..] else { panic!("{objects:?}") };
    assert_eq!(
        cluster["spec"],
        json!({"region": "eu", "capabilities": ["gpu"], "unschedulable": false, "kubeconfigSecret": "eu-1"})
    );
    let steps = [
        step("dark", [100, 1], [1, 0]),
        step("one in ten", [90, 10], [9, 1]),
        step("all in", [0, 100], [0, 1]),
    ];
    assert_eq!(
        application["spec"],
        json!({"revisionHistoryLimit": 3, "template": {
            "chart": {"repository": "https://charts.example.com", "name": "shop", "version": "~1.4"},
            "values": {"replicaCount": 10},
            "placement": {"capabilities": ["gpu"], "regions": [{"name": "eu", "count": 2}, {"name": "us", "count": 1}]},
            "strategy": {"steps": steps},
        }})
    );
    assert_eq!(
        (&release["spec"]["application"], &release["spec"]["targetStep"]),
        (&json!("shop"), &Value::Null)
    );
    assert_eq!(
        (&block["metadata"]["namespace"], &block["spec"]),
        (&json!(SYSTEM), &json!({"message": "No rollouts over the holiday"}))
    );
    assert_mentions(
        &notes,
        &[
            "spec.apiMaster",
            "scheduler.weight",
            "scheduler.identity",
            "override-block=baton-system/holiday",
            "release.clusters",
            "spec.author",
        ],
    );

    let app = App::new();
    for mut object in [cluster, application, release, block].map(Value::clone) {
        object["metadata"]["namespace"] = app.namespace.as_str().into();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, object.to_string()).unwrap();
        kubectl(&["apply", "--dry-run=server", "-f", file.path().to_str().unwrap()]);
    }
    assert_mentions(
        &run("convert", SHIPPER.replace("kind: Cluster", "kind: cluster")).1,
        &["Shipper has no such kind"],
    );
    let (output, errors) = run("convert", SHIPPER.replace("contender: 10}", "contender: 0}"));
    assert_eq!(output, None);
    assert_mentions(&errors, &["in.yaml: Application shop", "steps[1].traffic.contender"]);
}

#[test]
fn a_plan_checks_the_rules_of_a_platform_team_and_holds_a_release_to_them() {
    let blocks = include_str!("../../docs/guides/set-rules-for-teams.md").split("```yaml\n").skip(1);
    let objects = blocks.filter_map(|it| it.split("```").next()).filter(|it| it.starts_with("apiVersion"));
    let rules = Vec::from_iter(objects).join("---\n");
    assert_mentions(&run("plan", &rules).0.unwrap(), &["No mistake"]);
    for (from, to, fault) in [
        ("Europe/Berlin", "Berlin", "spec.schedule.timeZone"),
        ("* FRI", "FRI", "spec.schedule.cron"),
        ("pod=~{{sidePods}}", "", "spec.checks[0].compare.bad: it needs"),
        ("compare:", "compare:\n        confidence: 1", "must be from 0.5 to 0.999999"),
        ("Forced", "Forcd", "spec.events[6]"),
    ] {
        assert_mentions(&run("plan", rules.replacen(from, to, 1)).1, &[fault]);
    }
    let app = App::new();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": app.namespace, "labels": {"env": "prod"}}});
    let plan = |draft: Draft| run("plan", format!("{rules}---\n{namespace}\n---\n{}", draft.into_object()));
    assert_mentions(&plan(app.release("v1")).1, &["requires one of these in strategyRef: production"]);
    let named = |name| app.release("v1").set("spec/strategy", Value::Null).set("spec/strategyRef/name", name);
    assert_mentions(&plan(named("absent")).1, &["no valid Strategy absent"]);
    assert_mentions(&squeezed(plan(named("production")).0), &["canary 4 + 1"]);
}
