//! A pod's configuration is its release's.

use crate::harness::*;

fn with_settings(app: &App, name: &str) -> Draft {
    app.release(name).with_config(Kind::ConfigMap, "settings", json!({}))
}

fn set(app: &App, value: &str) {
    app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": value}}));
}

fn copies(app: &App) -> Vec<String> {
    app.member(LATE).names(Kind::ConfigMap).into_iter().filter(|name| name.starts_with("settings")).collect()
}

#[test]
fn after_an_abort_a_replaced_pod_of_the_incumbent_starts_with_the_old_config() {
    let app = App::new();
    app.hub().create(Kind::ConfigMap, config_map("settings", "old"));
    with_settings(&app, "v1").ship();
    app.require_endpoints(&[EARLY], 4);
    set(&app, "new");
    let source = app.hub().get(Kind::ConfigMap, "settings");
    let v2 = with_settings(&app, "v2").reach("canary");
    assert_eq!(["v1-web", "v2-web"].map(|name| app.config_of(LATE, name).1), ["old", "new"]);

    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    let before = app.pods(LATE, "v1");
    app.member(LATE).delete(Kind::Pod, &before[0]);
    let pod =
        eventually("a new pod serves", || app.serving_pods(LATE).into_iter().find(|it| !before.contains(it)));
    let (copy, value) = app.config_in(LATE, &app.member(LATE).get(Kind::Pod, &pod)["spec"]);
    assert_eq!(value, "old");
    assert_eq!(app.member(LATE).get(Kind::ConfigMap, &copy)["immutable"], true);
    assert_eq!(app.hub().get(Kind::ConfigMap, "settings"), source, "the source is never written");
}

#[test]
fn a_rollback_needs_no_source_and_a_deleted_copy_comes_back() {
    let app = App::new();
    app.hub().create(Kind::ConfigMap, config_map("settings", "old"));
    with_settings(&app, "v1").ship();
    set(&app, "new");
    let v2 = with_settings(&app, "v2").ship();
    app.hub().delete(Kind::ConfigMap, "settings");
    app.member(LATE).delete(Kind::ConfigMap, &app.config_of(LATE, "v1-web").0);
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    let (copy, value) = app.config_of(LATE, "v1-web");
    assert_eq!(value, "old");

    app.member(LATE).delete(Kind::ConfigMap, &copy);
    app.wait_value(Kind::ConfigMap, &copy, "old");
}

#[test]
fn a_copy_goes_only_when_no_release_and_no_pod_uses_it() {
    let app = App::new();
    let release = |name, value| {
        app.release(name).reading(Kind::ConfigMap, "settings").with(config_map("settings", value))
    };
    release("v1", "a").ship();
    let first = copies(&app);
    let container =
        json!({"name": "main", "image": "debug", "envFrom": [{"configMapRef": {"name": first[0]}}]});
    app.member(LATE)
        .create(Kind::Pod, json!({"metadata": {"name": "debug"}, "spec": {"containers": [container]}}));
    release("v2", "b").ship();
    assert_eq!(app.value_of(EARLY, Kind::ConfigMap, &first[0]), "a", "v1 is kept for a rollback");

    let v3 = release("v3", "b").ship();
    wait_until("the copy goes where no pod uses it", || {
        app.member(EARLY).find(Kind::ConfigMap, &first[0]).is_none()
    });
    assert_eq!(copies(&app).len(), 2);

    v3.annotate("uninstall", "true");
    v3.delete();
    v3.wait_mention("pod debug still uses");
    app.member(LATE).delete(Kind::Pod, "debug");
    v3.wait_gone();
    assert_eq!(copies(&app), [""; 0]);
}

#[test]
fn a_shared_workload_gets_the_new_config_with_the_handover() {
    let app = App::new();
    let container =
        json!({"name": "main", "image": "report", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"},
        "spec": {"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": pod}}}}});
    let value = || {
        let cron = app.member(LATE).get(Kind::CronJob, "report");
        app.config_in(LATE, &cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]).1
    };
    app.release("v1").with(cron.clone()).with(config_map("settings", "old")).ship();
    let v2 = app.release("v2").with(cron).with(config_map("settings", "new")).reach("canary");
    assert_eq!(value(), "old");
    v2.finish();
    assert_eq!(value(), "new");
}

#[test]
fn no_pod_is_asked_for_until_every_reference_and_key_resolves_in_that_member() {
    let app = App::new();
    app.ship_v1(4);
    app.member(EARLY).create(Kind::Secret, secret("database", "YQ=="));
    let variable = |name, key, optional| json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": optional}}});
    let env = json!([variable("database", "key", false)]);
    let optional = json!([{"name": "extra", "configMap": {"name": "absent", "optional": true}}]);
    let v2 = app.release("v2").set("spec/manifests/0/spec/template/spec/containers/0/env", env);
    let v2 = v2.set("spec/manifests/0/spec/template/spec/volumes", optional).apply();
    v2.force();
    v2.wait_report("Pending", &["Secret database is missing in member-2"]);
    app.wait_runs(&[EARLY], "v1=4 v2=1", "v1=4");

    app.member(LATE).create(Kind::Secret, json!({"metadata": {"name": "database"}}));
    v2.wait_report("Pending", &["Secret database has no key key in member-2"]);
    assert_eq!(app.sizes(LATE), "v1=4");
    app.member(LATE).patch(Kind::Secret, "database", json!({"data": {"key": "YQ=="}}));
    v2.wait_achieved("staging");
}

#[test]
fn a_release_waits_for_its_config_and_its_keys_on_the_hub() {
    let app = App::new();
    let env = json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}}]);
    let v1 = with_settings(&app, "v1")
        .set("spec/manifests/0/spec/template/spec/containers/0/env", env)
        .steps([])
        .apply();
    v1.wait_report("Pending", &["ConfigMap", "settings is not on the hub"]);
    app.hub().create(Kind::ConfigMap, json!({"metadata": {"name": "settings"}}));
    v1.wait_report("Pending", &["settings has no key key"]);
    set(&app, "here");
    v1.wait_phase("Complete");
    assert_eq!(app.config_of(LATE, "v1-web").1, "here");
}

#[test]
fn an_abort_warns_of_a_pinned_secret_that_differs_from_its_source() {
    let app = App::new();
    app.hub().create(Kind::Secret, secret("token", "b2xk"));
    let release = |name| app.release(name).with_config(Kind::Secret, "token", json!({}));
    release("v1").ship();
    let v2 = release("v2").reach("canary");
    v2.set_aborted(true);
    assert!(!v2.wait_phase("Aborted").message().contains("Warning"));

    app.hub().patch(Kind::Secret, "token", json!({"data": {"key": "bmV3"}}));
    let v3 = release("v3").ship();
    v3.set_aborted(true);
    v3.wait_report("Aborted", &["Warning", &format!("differs from Secret {}/token", app.namespace)]);
    assert_eq!(app.config_of(LATE, "v1-web").1, "b2xk");
}

#[test]
fn config_past_the_size_limits_is_refused_with_the_limit() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").with(config_map("huge", &"a".repeat(1_100_000))).apply();
    v2.wait_report("Invalid", &["ConfigMap huge holds 1100000 bytes", "1048576"]);

    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = |length| (0..length).map(|_| rng.alphanumeric()).collect::<String>();
    app.hub().create(Kind::ConfigMap, config_map("settings", &noise(1_000_000)));
    let volumes = json!([{"name": "more", "configMap": {"name": "more"}}]);
    let v3 = with_settings(&app, "v3").with(config_map("more", &noise(500_000)));
    let v3 = v3.set("spec/manifests/0/spec/template/spec/volumes", volumes).apply();
    v3.wait_report("Invalid", &["pinned config", "the limit is 1000000"]);
    app.assert_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn bad_config_entries_are_refused_at_apply() {
    let app = App::new();
    let entry = |options| app.release("v1").with_config(Kind::Secret, "token", options);
    for (draft, cause) in [
        (entry(json!({"mode": "Pinned", "restart": true})), "restart is for Live config"),
        (entry(json!({"mode": "Hot"})), "spec.config[0].mode"),
        (entry(json!({"namespace": "../x"})), "spec.config[0].namespace"),
    ] {
        assert_mentions(&draft.kubectl_apply(&[]).unwrap_err(), &[cause]);
    }
    entry(json!({})).kubectl_apply(&[]).unwrap();
    assert_mentions(
        &entry(json!({"mode": "Live"})).kubectl_apply(&[]).unwrap_err(),
        &["spec.config", "immutable"],
    );
}

/// Mostly what YAML, JSON or a template treats specially.
fn any_text(random: &mut fastrand::Rng, length: usize) -> String {
    let awkward =
        Vec::from_iter(" \t\n\r\\\"'#:-\0\u{7f}\u{85}\u{92}\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".chars());
    let mut letter = || match random.u8(..4) {
        0 => random.char(..),
        1 => random.char(..='\u{ff}'),
        _ => awkward[random.usize(..awkward.len())],
    };
    (0..length).map(|_| letter()).collect()
}

fn base64(bytes: impl IntoIterator<Item = u8>) -> Value {
    json!(k8s_openapi::ByteString(bytes.into_iter().collect()))
}

#[test]
fn any_text_and_any_bytes_reach_a_member_in_every_kind_of_write() {
    let (app, mut random) = (App::new(), fastrand::Rng::with_seed(1));
    let mut data =
        Value::from_iter((0..200).map(|at| (format!("text-{at}"), any_text(&mut random, at % 40))));
    data["every"] = String::from_iter('\0'..='\u{ffff}').into();
    (data["a"], data["b"]) = ("x\u{85}y".into(), "x\u{2028} y".into());
    let bytes = Value::from_iter(
        (0..50).map(|at| (format!("bytes-{at}"), base64((0..at * 7).map(|_| random.u8(..))))),
    );
    let source = |name: &str| json!({"metadata": {"name": name}, "data": data, "binaryData": bytes});
    ["settings", "live"].iter().for_each(|name| _ = app.hub().create(Kind::ConfigMap, source(name)));
    app.hub().create(Kind::Secret, json!({"metadata": {"name": "token"}, "data": bytes}));

    let text = any_text(&mut random, 500);
    let (env, annotations) = (json!([{"name": "TEXT", "value": text}]), json!({"example.com/text": text}));
    let mut hook = crate::hooks::hook(&app, "greet", "pre-install", 0);
    hook["spec"]["template"]["spec"]["containers"][0]["env"] = env.clone();
    let shared = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": text},
        "metadata": {"name": "shared", "annotations": {"baton.dev/shared": "true"}}});
    let entries = [("ConfigMap", "settings"), ("ConfigMap", "live"), ("Secret", "token")];
    with_settings(&app, "v1")
        .replicas(1)
        .set("spec/config", Value::from_iter(entries.map(|(kind, name)| json!({"kind": kind, "name": name}))))
        .set("spec/manifests/0/spec/template/spec/containers/0/env", env.clone())
        .set("spec/manifests/1/metadata/annotations", annotations)
        .with(hook)
        .with(shared)
        .ship();

    let member = app.member(LATE);
    for name in [&app.config_of(LATE, "v1-web").0, "live"] {
        let copy = member.get(Kind::ConfigMap, name);
        assert!(copy["data"] == data && copy["binaryData"] == bytes, "{name} differs from its source");
    }
    assert_eq!(member.get(Kind::Secret, "token")["data"], bytes);
    assert_eq!(app.value_of(LATE, Kind::Secret, "shared"), base64(text.bytes()));
    assert_eq!(member.get(Kind::Service, "shop")["metadata"]["annotations"]["example.com/text"], text);
    for (kind, name) in [(Kind::Deployment, "v1-web"), (Kind::Job, "v1-pre-greet")] {
        assert_eq!(member.get(kind, name)["spec"]["template"]["spec"]["containers"][0]["env"], env, "{name}");
    }
}

const EMPTY_VALUES: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: words
  labels:
    empty: {{ .Values.unset }}
  annotations:
    empty: {{ .Values.unset }}
data:
  empty: {{ .Values.unset }}
  quoted: {{ .Values.text | default (.Values.encoded | default "" | b64dec) | quote }}
  {{- dict "separated" "x\u2028y" | toYaml | nindent 2 }}
binaryData:
---
apiVersion: v1
kind: Secret
metadata: {name: words}
data:
  empty: {{ .Values.unset }}
stringData:
  blank: {{ .Values.unset }}
  text: {{ .Values.text | default (.Values.encoded | default "" | b64dec) | quote }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: words}
spec:
  schedule: "@daily"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {empty: null}
          imagePullSecrets: [null]
          volumes:
          containers:
            - {name: main, image: none, args: [null, a], env: [{name: A, value: null}], resources: {limits: {cpu: null}}}
"#;

#[test]
fn a_charts_empty_values_and_text_are_stored_as_kubectl_stores_them() {
    let (app, text) = (App::new(), any_text(&mut fastrand::Rng::with_seed(2), 2000));
    let chart = Chart::create().with("templates/words.yaml", EMPTY_VALUES);
    let repository = Repository::of(&chart, &["1.0.0"]);
    app.release("v1").chart(&repository.url, "1.0.0", json!({"text": text})).ship();

    let (file, value) = (
        tempfile::NamedTempFile::new().unwrap(),
        format!("encoded={}", base64(text.bytes()).as_str().unwrap()),
    );
    let rendered =
        helm(LATE, &["template", &chart.path(), "--set-literal", &value, "-s", "templates/words.yaml"]);
    std::fs::write(&file, rendered).unwrap();
    kubectl(&["-n", &app.namespace, "create", "-f", file.path().to_str().unwrap()]);
    for kind in [Kind::ConfigMap, Kind::Secret, Kind::CronJob] {
        let stored = |cluster: Cluster| {
            let object = cluster.get(kind, "words");
            ["/data", "/spec", "/metadata/labels/empty", "/metadata/annotations/empty"]
                .map(|it| object.pointer(it).cloned())
        };
        assert_eq!(stored(app.member(LATE)), stored(app.hub()), "{kind:?}");
    }
    let data = app.member(LATE).get(Kind::ConfigMap, "words")["data"].take();
    assert_eq!(data, json!({"empty": "", "quoted": text, "separated": "x\u{2028}y"}));
}
