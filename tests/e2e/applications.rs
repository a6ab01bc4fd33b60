//! An Application makes one Release for each settled change.

use crate::harness::*;

fn template(app: &App, image: &str) -> Draft {
    app.release(image).replicas(1).target("full").with_config(Kind::ConfigMap, "settings", json!({}))
}

/// Creates the config and the Application, and waits for its first Release.
fn start(app: &App, spec: Value) -> Release {
    app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    complete(app, "shop-1")
}

#[track_caller]
fn complete(app: &App, name: &str) -> Release {
    let release = app.stamped(name);
    release.wait_phase("Complete");
    release
}

fn set(app: &App, value: &str) {
    app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": value}}));
}

fn edit(app: &App, spec: Value) {
    app.hub().patch(Kind::Application, "shop", json!({"spec": spec}));
}

#[track_caller]
fn keeps_to(app: &App, names: &[&str]) {
    remains(&format!("the Releases are {names:?}"), || app.hub().names(Kind::Release) == names);
}

#[track_caller]
fn wait_status(app: &App, phase: &str, phrase: &str) -> Status {
    eventually(&format!("the Application is {phase} and mentions {phrase:?}"), || {
        let mut object = app.hub().get(Kind::Application, "shop");
        let status = Status(object["status"].take());
        let current = status.0["observedGeneration"] == object["metadata"]["generation"];
        (current && status.phase() == phase && status.message().contains(phrase)).then_some(status)
    })
}

#[test]
fn image_and_config_that_change_together_ship_as_one_release_which_the_status_mirrors() {
    let app = App::new();
    start(&app, template(&app, "v1").into_application());
    assert!(wait_status(&app, "Complete", "").is("Ready"));

    // The test, and not the machine's speed, decides when the quiet has lasted long enough.
    edit(
        &app,
        json!({"settle": "1h", "template": template(&app, "v2").target("canary").into_application()["template"]}),
    );
    assert!(!wait_status(&app, "Pending", "settling").is("Ready"));
    set(&app, "b");
    keeps_to(&app, &["shop-1"]);
    edit(&app, json!({"settle": "500ms"}));

    let status = wait_status(&app, "WaitingForCommand", "patch release shop-2");
    assert_eq!(
        (&status.0["release"], status.achieved(), status.incumbent()),
        (&json!("shop-2"), Some("canary"), Some("shop-1"))
    );
    assert_eq!(app.config_of(LATE, "shop-2-web").1, "b");
    assert_mentions(&app.member(LATE).get(Kind::Deployment, "shop-2-web").to_string(), &[":v2"]);
    keeps_to(&app, &["shop-1", "shop-2"]);
}

#[test]
fn metadata_makes_no_release_earlier_content_makes_a_new_one_and_no_annotation_is_copied() {
    let app = App::new();
    let first = start(&app, template(&app, "v1").into_application());
    first.force();
    let annotations = json!({"baton.dev/force-continue": "always", "baton.dev/skip-clusters": LATE, "baton.dev/override-block": "a/b"});
    app.hub().patch(Kind::Application, "shop", json!({"metadata": {"annotations": annotations}}));
    app.hub().patch(Kind::ConfigMap, "settings", json!({"metadata": {"labels": {"team": "a"}}}));
    wait_status(&app, "Complete", "force-continue has no effect here");
    keeps_to(&app, &["shop-1"]);

    set(&app, "b");
    let annotations = complete(&app, "shop-2").object()["metadata"]["annotations"].take();
    assert_eq!(
        Vec::from_iter(annotations.as_object().unwrap().keys()),
        ["baton.dev/record", "baton.dev/stamp"]
    );
    set(&app, "a");
    complete(&app, "shop-3");
    assert_eq!(app.config_of(LATE, "shop-3-web").1, "a");
}

#[test]
fn a_steady_stream_of_changes_cannot_postpone_a_release_for_ever() {
    let app = App::new();
    start(&app, template(&app, "v1").into_application());
    edit(&app, json!({"settle": "1s"}));
    let mut values = 0..;
    wait_until("a Release is made amid the changes", || {
        set(&app, &values.next().unwrap().to_string());
        app.hub().find(Kind::Release, "shop-2").is_some()
    });
}

#[test]
fn a_restart_makes_no_release_and_a_change_made_meanwhile_is_not_lost() {
    let fleet = Exclusive::take();
    let (app, unchanged) = (fleet.app(), fleet.app());
    [&app, &unchanged].iter().for_each(|app| _ = start(app, template(app, "v1").into_application()));
    fleet.stop_controller();
    set(&app, "b");
    fleet.start_controller(&[]);
    complete(&app, "shop-2");
    let _idle = fleet.start_idle_controller();
    assert_eq!(unchanged.hub().names(Kind::Release), ["shop-1"]);
    assert_eq!(app.hub().names(Kind::Release), ["shop-1", "shop-2"]);
}

#[test]
fn after_an_abort_nothing_is_stamped_and_config_alone_waits_at_the_first_step_until_the_template_changes() {
    let app = App::new();
    start(&app, template(&app, "v1").into_application());
    edit(&app, template(&app, "v2").target("canary").into_application());
    let second = app.stamped("shop-2");
    second.wait_achieved("canary");
    second.set_aborted(true);
    let aborted = wait_status(&app, "Aborted", "waits for a command");
    assert_mentions(aborted.condition("Ready")["message"].as_str().unwrap(), &["not what serves: shop-1"]);
    second.delete();
    second.wait_gone();
    wait_status(&app, "Aborted", "was deleted");
    keeps_to(&app, &["shop-1"]);

    for (value, name) in [("b", "shop-3"), ("c", "shop-4")] {
        set(&app, value);
        assert_eq!(app.stamped(name).wait_phase("WaitingForCommand").achieved(), Some("staging"));
    }
    edit(&app, template(&app, "v3").into_application());
    complete(&app, "shop-5");
}

#[test]
fn after_an_abort_a_one_step_release_starts_by_itself_only_if_its_template_has_served() {
    let app = App::new();
    start(&app, template(&app, "v1").steps([]).into_application());
    set(&app, "b");
    complete(&app, "shop-2").set_aborted(true);
    wait_status(&app, "Aborted", "");
    set(&app, "c");
    complete(&app, "shop-3");

    edit(&app, template(&app, "v2").steps([]).into_application());
    complete(&app, "shop-4").set_aborted(true);
    wait_status(&app, "Aborted", "");
    set(&app, "d");
    let held = app.stamped("shop-5");
    held.wait_report("Aborted", &["before it started"]);
    held.set_aborted(false);
    held.wait_phase("Complete");
}

#[test]
fn a_live_entry_makes_a_release_only_with_restart() {
    let app = App::new();
    let entry =
        |options| template(&app, "v1").with_config(Kind::ConfigMap, "settings", options).into_application();
    start(&app, entry(json!({"mode": "Live"})));
    set(&app, "b");
    app.wait_value(Kind::ConfigMap, "settings", "b");
    keeps_to(&app, &["shop-1"]);

    edit(&app, entry(json!({"mode": "Live", "restart": true})));
    complete(&app, "shop-2");
    set(&app, "c");
    complete(&app, "shop-3");
    assert_eq!(app.config_of(LATE, "shop-3-web"), ("settings".into(), "c".into()));
}

#[test]
fn in_incremental_mode_a_change_of_config_touches_only_the_workloads_that_use_it() {
    let app = App::new();
    let mut db = stateful_set("db", &app.image("db"), 1);
    db["spec"]["template"]["spec"]["volumes"] = json!([{"name": "rules", "configMap": {"name": "rules"}}]);
    let config = json!([
        {"kind": "ConfigMap", "name": "settings", "restart": true},
        {"kind": "ConfigMap", "name": "rules", "mode": "Reload"},
    ]);
    let template = template(&app, "v1").incremental().only_late().with(db).set("spec/config", config);
    app.hub().create(Kind::ConfigMap, config_map("rules", "a"));
    start(&app, template.into_application());
    let pods = || ["web", "db"].map(|name| app.pod_uids(LATE, name));
    let before = pods();

    app.hub().patch(Kind::ConfigMap, "rules", json!({"data": {"key": "b"}}));
    complete(&app, "shop-2");
    let labels = app.member(LATE).get(Kind::Pod, "db-0")["metadata"]["labels"].take();
    assert_eq!(labels["baton.dev/config-release"], "shop-2");
    assert_eq!(pods(), before);

    set(&app, "b");
    complete(&app, "shop-3");
    wait_until("web is replaced", || matches!(&pods()[0][..], [uid] if *uid != before[0][0]));
    assert_eq!(pods()[1], before[1]);
}

#[test]
fn config_that_is_deleted_and_put_back_makes_no_release() {
    let app = App::new();
    start(&app, template(&app, "v1").into_application());
    app.hub().delete(Kind::ConfigMap, "settings");
    wait_status(&app, "Complete", "settings is not on the hub");
    app.hub().create(Kind::ConfigMap, config_map("settings", "a"));
    keeps_to(&app, &["shop-1"]);
}

#[test]
fn it_prunes_only_its_own_releases_and_none_that_is_in_use() {
    let app = App::new();
    app.release("shop-2").replicas(1).ship();
    let mut spec = template(&app, "v1").into_application();
    spec["revisionHistoryLimit"] = json!(1);
    start(&app, spec);
    for (value, name) in [("b", "shop-3"), ("c", "shop-4")] {
        set(&app, value);
        complete(&app, name);
    }
    let wait_for = |names: &[&str]| {
        wait_until(&format!("the Releases are {names:?}"), || app.hub().names(Kind::Release) == names)
    };
    wait_for(&["shop-2", "shop-3", "shop-4"]);

    edit(
        &app,
        json!({"revisionHistoryLimit": 0, "template": template(&app, "v2").target("canary").into_application()["template"]}),
    );
    app.stamped("shop-5").wait_achieved("canary");
    wait_for(&["shop-2", "shop-4", "shop-5"]);
    keeps_to(&app, &["shop-2", "shop-4", "shop-5"]);
}

#[test]
fn deleting_an_application_deletes_its_releases_and_leaves_what_serves() {
    let app = App::new();
    let first = start(&app, template(&app, "v1").into_application());
    app.hub().delete(Kind::Application, "shop");
    first.wait_gone();
    remains("it serves on", || app.runs(&BOTH, "shop=1", "shop=1"));
    assert_eq!(app.config_of(LATE, "shop-1-web").1, "a");
}

#[test]
fn the_example_ships() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let example = include_str!("../../examples/shop-application.yaml");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, example.replace("namespace: shop", &format!("namespace: {}", app.namespace)))
        .unwrap();
    kubectl(&["apply", "-f", file.path().to_str().unwrap()]);
    wait_status(&app, "Complete", "");
    app.assert_runs(&BOTH, "shop=4", "shop=4");
}

#[test]
fn an_application_that_is_created_from_an_export_makes_a_release() {
    let app = App::new();
    let first = start(&app, template(&app, "v1").into_application());
    wait_status(&app, "Complete", "");
    let exported = app.hub().get(Kind::Application, "shop");
    app.hub().delete(Kind::Application, "shop");
    first.wait_gone();
    let metadata = json!({"name": "shop", "annotations": exported["metadata"]["annotations"]});
    app.hub().create(Kind::Application, json!({"metadata": metadata, "spec": exported["spec"]}));
    complete(&app, "shop-2");
}
