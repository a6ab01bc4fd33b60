//! Config that keeps its name and follows its source.

use baton::sandbox::HUB;

use crate::harness::*;

fn live(app: &App, name: &str) -> Draft {
    app.release(name).with_config(Kind::ConfigMap, "flags", json!({"mode": "Live"}))
}

#[test]
fn a_change_reaches_the_members_in_place_with_no_new_pod_and_no_rollback_undoes_it() {
    let app = App::new();
    app.hub()
        .create(Kind::ConfigMap, json!({"metadata": {"name": "flags"}, "data": {"key": "a", "extra": "x"}}));
    live(&app, "v1").ship();
    let v2 = live(&app, "v2").ship();
    assert_eq!(app.config_of(LATE, "v2-web"), ("flags".into(), "a".into()));
    let pods = app.pods(LATE, "v2");

    app.hub().patch(Kind::ConfigMap, "flags", json!({"data": {"key": "b", "extra": null}}));
    app.wait_value(Kind::ConfigMap, "flags", "b");
    assert_eq!(app.member(LATE).get(Kind::ConfigMap, "flags")["data"], json!({"key": "b"}));
    assert_eq!(app.pods(LATE, "v2"), pods);

    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!(app.value_of(LATE, Kind::ConfigMap, "flags"), "b");
    app.member(LATE).delete(Kind::ConfigMap, "flags");
    app.wait_value(Kind::ConfigMap, "flags", "b");

    app.hub().delete(Kind::ConfigMap, "flags");
    v2.wait_mention("flags is not on the hub");
    remains("the copy stays", || app.value_of(LATE, Kind::ConfigMap, "flags") == "b");
}

#[test]
fn another_namespace_is_read_only_while_its_object_lists_this_one() {
    let app = App::new();
    let owner = app.neighbour();
    let pull = json!({"metadata": {"name": "pull"}, "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": "{}", "key": "a"}});
    owner.hub().create(Kind::Secret, pull);
    let share = |list: &str, value: &str| {
        let patch = json!({"metadata": {"annotations": {"baton.dev/share-with": list}}, "stringData": {"key": value}});
        owner.hub().patch(Kind::Secret, "pull", patch);
    };
    let v1 = app
        .release("v1")
        .set("spec/config", json!([{"kind": "Secret", "name": "pull", "namespace": owner.namespace}]));
    let v1 = v1
        .set("spec/manifests/0/spec/template/spec/imagePullSecrets", json!([{"name": "pull"}]))
        .steps([])
        .apply();
    v1.wait_report("Pending", &["baton.dev/share-with", &app.namespace]);

    share(&format!("other,{}", app.namespace), "a");
    v1.wait_phase("Complete");
    assert_eq!(app.member(LATE).get(Kind::Secret, "pull")["type"], "kubernetes.io/dockerconfigjson");
    share("*", "b");
    app.wait_value(Kind::Secret, "pull", "Yg==");
    share("other", "c");
    v1.wait_mention("baton.dev/share-with");
    remains("the new value is not passed on", || app.value_of(LATE, Kind::Secret, "pull") == "Yg==");
}

#[test]
fn applications_share_a_live_object_and_it_goes_with_the_last_of_them() {
    let app = App::new();
    app.hub().create(Kind::ConfigMap, config_map("flags", "a"));
    let of = |draft: Draft, name: &str| {
        draft.set("spec/application", name).set("spec/manifests/1/metadata/name", name).steps([])
    };
    let [first, second] = [of(live(&app, "v1"), "first").apply(), of(live(&app, "w1"), "second").apply()];
    [&first, &second].iter().for_each(|release| _ = release.wait_phase("Complete"));

    let rival = of(app.release("x1").with(config_map("flags", "mine")), "rival").apply();
    rival.wait_report("ContenderUnhealthy", &["has ConfigMap flags too", "name one source"]);
    rival.delete();
    rival.wait_gone();

    let uninstall = |release: &Release| {
        release.annotate("uninstall", "true");
        release.delete();
        release.wait_gone();
    };
    let uid = || app.member(LATE).get(Kind::ConfigMap, "flags")["metadata"]["uid"].take();
    let before = uid();
    uninstall(&first);
    app.hub().patch(Kind::ConfigMap, "flags", json!({"data": {"key": "b"}}));
    app.wait_value(Kind::ConfigMap, "flags", "b");
    assert_eq!(uid(), before);
    uninstall(&second);
    assert_eq!(app.member(LATE).find(Kind::ConfigMap, "flags"), None);
}

#[test]
fn a_members_own_object_of_the_same_name_is_not_taken_over() {
    let app = App::new();
    app.hub().create(Kind::ConfigMap, config_map("flags", "a"));
    let theirs = app.prepare(LATE).create(Kind::ConfigMap, config_map("flags", "theirs"));
    live(&app, "v1").apply().wait_report("ContenderUnhealthy", &[LATE, "ConfigMap flags already exists"]);
    assert_eq!((app.member(LATE).get(Kind::ConfigMap, "flags"), app.sizes(LATE)), (theirs, String::new()));
}

#[test]
fn where_the_hub_is_a_member_the_source_is_never_written_or_deleted() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    fleet.allow_hub_as_member();
    hub().create(Kind::Cluster, json!({"metadata": {"name": "itself"}, "spec": {}}));
    fleet.wait_reachable("itself", true);
    let source = app.hub().create(Kind::ConfigMap, config_map("flags", "a"));
    let v1 = live(&app, "v1").ship();
    assert_eq!(app.sizes(HUB), "v1=4");
    v1.annotate("uninstall", "true");
    v1.delete();
    v1.wait_gone();
    assert_eq!(app.hub().get(Kind::ConfigMap, "flags"), source);
}

fn annotated(mut manifest: Value, key: &str, value: &str) -> Value {
    manifest["metadata"]["annotations"] = json!({format!("baton.dev/{key}"): value});
    manifest
}

#[test]
fn on_the_hub_a_source_that_baton_once_installed_is_not_deleted() {
    let fleet = Exclusive::take();
    fleet.allow_hub_as_member();
    hub().create(Kind::Cluster, json!({"metadata": {"name": "itself"}, "spec": {}}));
    fleet.wait_reachable("itself", true);
    for (key, value) in [("shared", "true"), ("config-mode", "Live")] {
        let app = fleet.app();
        app.release("v1").with(annotated(config_map("flags", "a"), key, value)).ship();
        let only_hub = json!({"metadata": {"annotations": null}, "data": {"key": "mine"}});
        app.hub().patch(Kind::ConfigMap, "flags", only_hub);
        let v2 = live(&app, "v2").ship();
        v2.annotate("uninstall", "true");
        v2.delete();
        v2.wait_gone();
        assert_eq!(app.value_of(HUB, Kind::ConfigMap, "flags"), "mine", "{key}");
    }
}

#[test]
fn an_object_can_go_from_the_hub_to_the_manifests_to_shared_and_an_abort_restores_a_shared_one() {
    let app = App::new();
    let own = |name, key, value| {
        let manifest = annotated(config_map("flags", name), key, value);
        app.release(name).reading(Kind::ConfigMap, "flags").with(manifest)
    };
    let value = || app.value_of(LATE, Kind::ConfigMap, "flags");
    app.hub().create(Kind::ConfigMap, config_map("flags", "v1"));
    live(&app, "v1").ship();
    let v2 = own("v2", "config-mode", "Live").reach("staging");
    assert_eq!(value(), "v2");
    v2.finish();
    own("v3", "shared", "true").ship();
    assert_eq!(value(), "v3");
    let v4 = own("v4", "config-mode", "Live").reach("staging");
    assert_eq!(value(), "v4");
    v4.set_aborted(true);
    v4.wait_phase("Aborted");
    assert_eq!(value(), "v3");
}

#[test]
fn applications_move_a_shared_object_to_another_source_one_after_the_other() {
    let app = App::new();
    let platform = app.neighbour();
    app.hub().create(Kind::ConfigMap, config_map("flags", "local"));
    platform.hub().create(Kind::ConfigMap, annotated(config_map("flags", "central"), "share-with", "*"));
    let ship = |name: &str, options| {
        let draft = app.release(name).replicas(1).with_config(Kind::ConfigMap, "flags", options);
        draft.set("spec/application", &name[..1]).set("spec/manifests/1/metadata/name", &name[..1]).ship()
    };
    let [_, b1] = ["a1", "b1"].map(|name| ship(name, json!({"mode": "Live"})));
    let central = json!({"mode": "Live", "namespace": platform.namespace});
    ship("a2", central.clone());
    b1.wait_mention("another application has changed its source");
    remains("the two do not take turns", || app.value_of(LATE, Kind::ConfigMap, "flags") == "central");
    ship("b2", central);
    platform.hub().patch(Kind::ConfigMap, "flags", json!({"data": {"key": "rotated"}}));
    app.wait_value(Kind::ConfigMap, "flags", "rotated");
}

#[test]
fn a_secret_whose_type_changes_is_replaced() {
    let app = App::new();
    app.hub().create(Kind::Secret, secret("token", "YQ=="));
    app.release("v1").with_config(Kind::Secret, "token", json!({"mode": "Live"})).ship();
    app.hub().delete(Kind::Secret, "token");
    app.hub().create(
        Kind::Secret,
        json!({"metadata": {"name": "token"}, "type": "example.com/token", "data": {"key": "Yg=="}}),
    );
    app.wait_value(Kind::Secret, "token", "Yg==");
}

#[test]
fn an_empty_secret_keeps_the_keys_that_the_incumbent_needs_and_is_not_pinned_unasked() {
    let app = App::new();
    let draft = |name, key: &str, data| {
        let volume =
            json!({"name": "v", "secret": {"secretName": "it", "items": [{"key": key, "path": "p"}]}});
        let draft =
            app.release(name).replicas(1).set("spec/manifests/0/spec/template/spec/volumes", json!([volume]));
        draft.with(holding(Kind::Secret, "it", "data", data))
    };
    let data = || app.member(LATE).get(Kind::Secret, "it")["data"].take();
    draft("v1", "old", json!({"old": "", "unused": ""})).ship();
    let v2 = draft("v2", "new", json!({"new": ""})).reach("staging");
    assert_eq!(data(), json!({"old": "", "new": ""}));
    v2.finish();
    draft("v3", "new", json!({"new": "", "user": "YQ=="}))
        .apply()
        .wait_report("Invalid", &["Secret it", "baton.dev/config-mode: Live"]);
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    assert_eq!(data()["old"], "");
}

/// Runs a verb of kubectl on these objects in the member `LATE`.
fn kubectl_on(app: &App, verb: &[&str], objects: &[Value]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    kubectl(
        &[verb, &["--context", LATE, "-n", &app.namespace, "-f", file.path().to_str().unwrap()]].concat(),
    );
}

fn holding(kind: Kind, name: &str, field: &str, entries: Value) -> Value {
    json!({"apiVersion": "v1", "kind": format!("{kind:?}"), "metadata": {"name": name}, field: entries})
}

#[test]
fn what_is_taken_out_of_the_source_goes_and_what_others_added_stays() {
    let app = App::new();
    let member = app.member(LATE);
    let data = |kind, name| member.get(kind, name)["data"].take();
    let shared =
        |entries| annotated(holding(Kind::Secret, "shared", "stringData", entries), "shared", "true");
    let draft = |name, entries: Value| {
        live(&app, name)
            .replicas(1)
            .set(
                "spec/manifests/0/spec/template/spec/volumes",
                json!([{"name": "v", "secret": {"secretName": "empty"}}]),
            )
            .with(holding(Kind::ConfigMap, "own", "data", entries.clone()))
            .with(shared(entries))
            .with(holding(Kind::Secret, "empty", "data", Value::Null))
            .with(holding(Kind::Secret, "blank", "data", json!({"key": ""})))
    };
    app.hub().create(
        Kind::ConfigMap,
        holding(Kind::ConfigMap, "flags", "data", json!({"key": "a", "edited": "a"})),
    );
    draft("v1", json!({"key": "a", "edited": "a", "dropped": "a"}))
        .set("spec/manifests/1/spec/externalIPs", json!(["192.0.2.1"]))
        .ship();

    // As the released version wrote it.
    let mut earlier = shared(json!({"key": "a", "edited": "a", "dropped": "a", "earlier": "a"}));
    earlier["metadata"]["labels"] = member.get(Kind::Secret, "shared")["metadata"]["labels"].take();
    earlier["metadata"]["annotations"] = member.get(Kind::Secret, "shared")["metadata"]["annotations"].take();
    kubectl_on(&app, &["apply", "--server-side", "--field-manager=baton"], &[earlier]);
    let theirs = json!({"labels": {"theirs": "a"}, "annotations": {"theirs": "a"}});
    let edited = [(Kind::ConfigMap, "flags"), (Kind::ConfigMap, "own"), (Kind::Secret, "shared")];
    for (kind, name) in edited {
        member.patch(kind, name, json!({"metadata": theirs, "data": {"edited": "Yg==", "added": "Yg=="}}));
    }
    member.patch(Kind::Service, "shop", json!({"spec": {"externalIPs": ["192.0.2.2"]}}));
    ["empty", "blank"]
        .iter()
        .for_each(|name| member.patch(Kind::Secret, name, json!({"data": {"key": "Yg=="}})));

    app.hub().patch(
        Kind::ConfigMap,
        "flags",
        json!({"data": {"key": "b", "edited": null}, "binaryData": {"added": "AA=="}}),
    );
    app.wait_value(Kind::ConfigMap, "flags", "b");
    assert_eq!(data(Kind::ConfigMap, "flags"), json!({"key": "b"}));
    draft("v2", json!({"key": "a"})).ship();
    assert_eq!(data(Kind::ConfigMap, "own"), json!({"key": "a", "added": "Yg=="}));
    assert_eq!(data(Kind::Secret, "shared"), json!({"key": "YQ==", "added": "Yg=="}));
    assert_eq!(
        ["empty", "blank"].map(|name| data(Kind::Secret, name)),
        [0, 1].map(|_| json!({"key": "Yg=="}))
    );
    assert_eq!(member.get(Kind::Service, "shop")["spec"]["externalIPs"], Value::Null);
    for (kind, name) in edited {
        let metadata = member.get(kind, name)["metadata"].take();
        assert_eq!([&metadata["labels"]["theirs"], &metadata["annotations"]["theirs"]], ["a", "a"], "{name}");
    }
}

#[test]
fn an_adopted_object_loses_what_its_source_had_whoever_owns_it() {
    let app = App::new();
    let (member, old) = (app.prepare(LATE), json!({"key": "a", "old": "a"}));
    let map = |name| holding(Kind::ConfigMap, name, "data", old.clone());
    let web = deployment("web", &format!("{}:web", app.namespace), 1);
    kubectl_on(&app, &["create"], &[web, map("flags"), holding(Kind::Secret, "empty", "data", json!({}))]);
    kubectl_on(&app, &["apply"], &[map("applied")]);
    kubectl_on(
        &app,
        &["apply", "--server-side"],
        &[holding(Kind::Secret, "text", "stringData", old.clone())],
    );
    let chart = Chart::create().with("templates/map.yaml", &map("helmed").to_string());
    helm(LATE, &["install", "other", &chart.path(), "-n", &app.namespace, "--set", "replicaCount=0"]);
    for name in ["flags", "applied", "helmed"] {
        member.patch(
            Kind::ConfigMap,
            name,
            json!({"metadata": {"labels": {"theirs": "a"}}, "data": {"old": "b", "added": "b"}}),
        );
    }
    let filled = json!({"certificate": "Yg==", "private-key": "Yg=="});
    member.patch(Kind::Secret, "empty", json!({"data": filled}));

    app.hub().create(Kind::ConfigMap, config_map("flags", "a"));
    let own = [
        config_map("applied", "a"),
        config_map("helmed", "a"),
        secret("text", "YQ=="),
        holding(Kind::Secret, "empty", "data", json!({})),
    ];
    own.into_iter().fold(live(&app, "v1"), Draft::with).replicas(1).set("spec/adopt", true).ship();
    let with_theirs = json!({"key": "a", "added": "b"});
    for (name, expected) in
        [("flags", &json!({"key": "a"})), ("applied", &with_theirs), ("helmed", &with_theirs)]
    {
        let map = member.get(Kind::ConfigMap, name);
        assert_eq!((&map["data"], &map["metadata"]["labels"]["theirs"]), (expected, &json!("a")), "{name}");
    }
    assert_eq!(member.get(Kind::Secret, "text")["data"], json!({"key": "YQ=="}));
    assert_eq!(member.get(Kind::Secret, "empty")["data"], filled);
}
