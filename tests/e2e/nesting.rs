//! Objects that are nested too deeply, or cannot be decoded for another reason.

use crate::harness::*;

const LIMIT: &str = "nested too deeply: the limit is 100 levels";

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!({"a": inner}))
}

/// The harness cannot decode these, so all goes through kubectl.
#[track_caller]
fn wait_message(app: &App, object: &str, phrases: &[&str]) {
    wait_until(&format!("{object} mentions {phrases:?}"), || {
        let status =
            kubectl(&["-n", &app.namespace, "get", object, "-o=jsonpath={.status.phase} {.status.message}"]);
        phrases.iter().all(|phrase| status.contains(phrase))
    });
}

#[test]
fn what_is_nested_too_deeply_is_invalid_and_no_reader_fails_because_of_it() {
    let (app, chart) = (App::new(), Chart::create().with("templates/deep.yaml", &widget(130).to_string()));
    let (deployer, repository) = (Person::with_role(&app, "deployer"), Repository::of(&chart, &["1.0.0"]));
    let v1 = app.release("v1").replicas(1).reach("staging");

    let draft = |name: &str| app.release(name).set("spec/application", name);
    let mut checked = step("canary", [50, 50], [50, 50]);
    checked["checks"] = json!([{"name": "deep", "job": nested(130)}]);
    for (name, draft, place) in [
        ("manifest", draft("manifest").with(widget(130)), "Widget deep"),
        ("barely", draft("barely").with(widget(101)), "Widget deep"),
        ("job", draft("job").steps([checked]), "checks[0].job"),
        ("values", draft("values").chart(&repository.url, "1.0.0", nested(130)), "spec.values"),
        ("output", draft("output").chart(&repository.url, "1.0.0", json!({})), "its output"),
    ] {
        draft.kubectl_apply(&[]).unwrap();
        wait_message(&app, &format!("release/{name}"), &["Invalid", place, LIMIT]);
    }
    let application = json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Application", "metadata": {"name": "made"},
        "spec": app.release("v1").with(widget(130)).into_application()});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, application.to_string()).unwrap();
    deployer.kubectl(&["create", "-f", file.path().to_str().unwrap()]).unwrap();
    wait_message(&app, "application/made", &["Invalid", LIMIT]);
    deployer.is_refused(&format!("plan {}", file.path().display()), LIMIT);

    assert_eq!(deployer.json("list")["items"].as_array().unwrap().len(), 7);
    for name in ["values", "made"] {
        assert_mentions(
            &deployer.try_run(&format!("status {name}"), "").1,
            &["Invalid", "nested too deeply"],
        );
    }
    deployer.run("history shop");
    deployer.run("advance shop");
    v1.wait_achieved("canary");
    let dashboard = deployer.dashboard();
    for path in ["releases".to_owned(), format!("namespaces/{}/releases/manifest", app.namespace)] {
        let (code, body) = http_get(&dashboard.address, &format!("/api/v1/{path}"), &[]);
        assert!(code == 200 && body.contains(LIMIT), "{path}: {code}: {body}");
    }

    deployer.kubectl(&["delete", "application", "made", "--cascade=foreground"]).unwrap();
    deployer.kubectl(&["delete", "release", "manifest", "job", "values", "--ignore-not-found"]).unwrap();
}

fn widget(levels: usize) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "deep"}, "spec": nested(levels - 1)})
}

#[test]
fn a_time_at_the_end_of_the_calendar_hides_no_block_and_stops_no_watch() {
    let (app, last) = (App::new(), "9999-12-31T23:59:59Z");
    let managed = json!([{"manager": "tool", "operation": "Update", "apiVersion": "v1", "time": last,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:key": {}}}}]);
    app.hub().create(Kind::ConfigMap, config_map("other", "a"));
    app.hub().patch(Kind::ConfigMap, "other", json!({"metadata": {"managedFields": managed}}));
    assert_eq!(app.hub().get(Kind::ConfigMap, "other")["metadata"]["managedFields"][0]["time"], last);
    app.hub().create(
        Kind::RolloutBlock,
        json!({"metadata": {"name": "freeze"}, "spec": {"message": "No", "end": last}}),
    );

    let v1 = app.release("v1").with_config(Kind::ConfigMap, "settings", json!({})).apply();
    v1.wait_report("Pending", &["settings"]);
    app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
    v1.wait_report("Blocked", &["freeze"]);
}
