//! Helm charts, from repositories on loopback.

use std::process::Command;

use crate::harness::*;

fn ship_two_and_abort(values: Value, before_the_rollout: impl Fn(&App), size: usize) -> App {
    let (app, repository) = (App::new(), Repository::of(&Chart::create(), &["1.4.0", "1.4.2", "1.5.0"]));
    let v1 = app.release("v1").chart(&repository.url, "1.4.0", values.clone()).ship();
    before_the_rollout(&app);
    app.require_endpoints(&BOTH, size);
    let v2 = app.release("v2").chart(&repository.url, "~1.4", values).reach("canary");
    assert_eq!(v2.status().0["chart"], json!({"version": "1.4.2", "digest": repository.digest("1.4.2")}));
    let halves = format!("v1={0} v2={0}", size / 2);
    app.assert_runs(&BOTH, &halves, &halves);
    v2.finish();
    app.assert_runs(&BOTH, &format!("v2={size}"), &format!("v2={size}"));
    assert!(
        !app.member(LATE).names(Kind::Pod).iter().any(|pod| pod.contains("test")),
        "test hooks are dropped"
    );

    repository.set_down(true);
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    app.assert_runs(&BOTH, &format!("v1={size}"), &format!("v1={size}"));
    assert_eq!(v1.status().0["chart"]["version"], "1.4.0");
    app
}

#[test]
fn the_chart_of_helm_create_goes_through_two_releases_and_an_abort_with_its_repository_down() {
    ship_two_and_abort(json!({"replicaCount": 4}), |_| (), 4);
}

#[test]
fn it_does_so_with_autoscaling_on_and_at_the_size_that_was_running() {
    let grow = |app: &App| {
        BOTH.iter().for_each(|member| app.autoscale(member, "v1-shop", 6));
        app.wait_runs(&BOTH, "v1=6", "v1=6");
    };
    let app = ship_two_and_abort(json!({"autoscaling": {"enabled": true, "minReplicas": 2}}), grow, 6);
    assert_eq!(app.autoscaled(LATE, Kind::HorizontalPodAutoscaler), "v1-shop");
}

#[test]
fn a_release_waits_for_its_repository_and_an_archive_is_downloaded_once() {
    let (app, repository) = (App::new(), Repository::of(&Chart::create(), &["1.0.0"]));
    repository.set_down(true);
    let v1 = app.release("v1").chart(&repository.url, "^1", json!({})).steps([]).apply();
    v1.wait_report("Pending", &["cannot be fetched", "503"]);
    repository.set_down(false);
    v1.wait_phase("Complete");
    app.release("v2").chart(&repository.url, "^1", json!({})).ship();
    repository.set_down(true);
    app.release("v3").chart(&repository.url, "1.0.0", json!({})).ship();
    assert_eq!(repository.downloads(), 1);
}

#[test]
fn private_repositories_of_both_kinds_take_a_secret_and_the_cache_opens_to_no_one_else() {
    let (app, repository) = (App::new(), Repository::of(&Chart::create(), &["1.0.0", "1.1.0"]));
    repository.require_password();
    let private = |name, url: &str| {
        app.release(name)
            .chart(url, "^1", json!({}))
            .set("spec/chart/credentialsSecret", "login")
            .set("spec/chart/plainHttp", true)
    };
    let v1 = private("v1", &repository.url).steps([]).apply();
    v1.wait_report("Pending", &["Secret", "login is not on the hub"]);
    let login = json!({"username": "reader", "password": "hunter2\n"});
    app.hub().create(Kind::Secret, json!({"metadata": {"name": "login"}, "stringData": login}));
    v1.wait_phase("Complete");
    let v2 = private("v2", &repository.url.replace("http:", "oci:")).ship();
    assert_eq!(v2.status().0["chart"], json!({"version": "1.1.0", "digest": repository.digest("1.1.0")}));

    let other = app.neighbour();
    other.release("v1").chart(&repository.url, "1.1.0", json!({})).apply().wait_report("Pending", &["401"]);
    assert!(!controller_log().contains("hunter2"));
}

#[test]
fn a_chart_that_fails_shows_the_cause_without_values_and_text_is_never_a_flag() {
    let check =
        r#"{{ if .Values.password }}{{ fail (printf "the password %s is weak" .Values.password) }}{{ end }}"#;
    let (app, repository) =
        (App::new(), Repository::of(&Chart::create().with("templates/check.yaml", check), &["1.0.0"]));
    let draft =
        |name, version| app.release(name).chart(&repository.url, version, json!({"password": "hunter3"}));
    let v1 = draft("v1", "1.0.0").apply();
    v1.wait_report("Invalid", &["check.yaml", "the password <value> is weak"]);
    draft("v2", "--untar").apply().wait_report("Pending", &["cannot be fetched", "--untar"]);
    draft("v3", "2.0.0").apply().wait_report("Pending", &["no such chart in version \"2.0.0\""]);
    for (field, text) in [
        ("name", "--post-renderer=sh"),
        ("name", "../shop"),
        ("repository", "/etc"),
        ("repository", "file:///etc"),
        ("repository", "http://a:b@localhost"),
    ] {
        let refusal =
            draft("v4", "1.0.0").set(&format!("spec/chart/{field}"), text).kubectl_apply(&[]).unwrap_err();
        assert_mentions(&refusal, &[&format!("spec.chart.{field}")]);
    }
    let edited = draft("v1", "1.0.0")
        .set("spec/values/password", "another")
        .kubectl_apply(&["--server-side", "--force-conflicts"]);
    assert_mentions(&edited.unwrap_err(), &["spec.values", "immutable"]);

    app.release("v5").ship();
    v1.wait_phase("Superseded");
}

#[test]
fn only_listed_repositories_are_used_and_a_restart_renders_nothing_again() {
    let fleet = Exclusive::take();
    let (app, repository) = (fleet.app(), Repository::of(&Chart::create(), &["1.0.0"]));
    let v1 = app.release("v1").chart(&repository.url, "1.0.0", json!({})).reach("staging");
    fleet.start_controller(&["--chart-repositories", &format!("{}/other", repository.url)]);
    v1.finish();
    app.release("v2")
        .chart(&repository.url, "1.0.0", json!({}))
        .apply()
        .wait_report("Invalid", &["--chart-repositories"]);
    assert_eq!(repository.downloads(), 1);
}

pub const MADE_UP: &str = r#"
{{ $password := randAlphaNum 20 }}{{ $ca := genCA "shop" 365 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  key: {{ $password | b64enc }}
  ca.crt: {{ $ca.Cert | b64enc }}
  url: {{ printf "db://shop:%s@%s" $password .Values.image.tag | b64enc }}
"#;

#[test]
fn a_password_and_a_certificate_that_the_chart_makes_up_are_reused() {
    let (app, repository) =
        (App::new(), Repository::of(&Chart::create().with("templates/login.yaml", MADE_UP), &["1.0.0"]));
    let ship = |name| {
        let release = app.release(name).chart(&repository.url, "1.0.0", json!({})).ship();
        assert_mentions(
            &release.status().0["notes"].to_string(),
            &["Secret login: key", "Secret login: ca.crt"],
        );
        let data = BOTH.map(|member| app.member(member).get(Kind::Secret, "login")["data"].take());
        assert_eq!(data[0], data[1]);
        let text = |key| {
            String::from_utf8(
                serde_json::from_value::<k8s_openapi::ByteString>(data[0][key].clone()).unwrap().0,
            )
            .unwrap()
        };
        ["key", "ca.crt", "url"].map(text)
    };
    let [password, certificate, _] = ship("v1");
    assert_eq!(ship("v2"), [password.clone(), certificate, format!("db://shop:{password}@v2")]);
}

/// Three ways in which charts keep a value, and two in which they refuse to upgrade.
const KEPT: &str = r#"
{{ $found := (lookup "v1" "Secret" .Release.Namespace (.Values.existingSecret | default "login")).data }}
{{ if and .Release.IsUpgrade (not $found) (not .Values.password) }}
{{ fail (printf "\nPASSWORDS ERROR: The secret %q does not contain the key %q" .Values.existingSecret "key") }}{{ end }}
{{ if and .Values.existingSecret (not .Values.copies) }}{{ $found = dict }}{{ end }}
{{ if and .Release.IsUpgrade .Values.unmigrated }}{{ fail "migrate first" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {key: {{ $found.key | default (.Values.password | default (randAlphaNum 20) | b64enc) }} }
{{ if .Release.IsInstall }}
---
{apiVersion: v1, kind: Secret, metadata: {name: once}, stringData: {key: x{{ randAlphaNum 20 }} }}
{{ end }}
{{ if not (lookup "v1" "Secret" .Release.Namespace "unless-found") }}
---
{apiVersion: v1, kind: Secret, metadata: {name: unless-found}, stringData: {key: x{{ randAlphaNum 20 }} }}
{{ end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: upgrade}, data: {key: "{{ .Release.IsUpgrade }}"}}
"#;

#[test]
fn what_a_chart_keeps_by_lookup_or_renders_once_stays_until_a_value_replaces_it() {
    let (app, repository) =
        (App::new(), Repository::of(&Chart::create().with("templates/password.yaml", KEPT), &["1.0.0"]));
    let draft = |name, values| app.release(name).chart(&repository.url, "1.0.0", values);
    let installed = || ["login", "once", "unless-found"].map(|name| app.value_of(LATE, Kind::Secret, name));
    draft("v1", json!({})).ship();
    let first = installed();
    assert!(first.iter().all(Value::is_string));

    draft("v2", json!({})).ship();
    assert_eq!((installed(), app.value_of(LATE, Kind::ConfigMap, "upgrade")), (first.clone(), json!("true")));
    let v3 = draft("v3", json!({"existingSecret": "theirs"})).ship();
    assert_mentions(&v3.status().0["notes"].to_string(), &["shown a placeholder"]);
    assert_eq!((installed(), app.value_of(LATE, Kind::ConfigMap, "upgrade")), (first.clone(), json!("true")));
    draft("v4", json!({"password": "given"})).ship();
    assert_eq!(installed(), [json!("Z2l2ZW4="), first[1].clone(), first[2].clone()]);
    let back = app.release("back").set("spec/manifests", Value::Null).set("spec/bundleOf", "v1").ship();
    assert_eq!(installed(), first);
    assert!(!back.status().0["notes"].to_string().contains("are new"));
    draft("v5", json!({"unmigrated": true})).apply().wait_report("Invalid", &["migrate first"]);
    draft("v6", json!({"existingSecret": "theirs", "copies": true}))
        .apply()
        .wait_report("Invalid", &["copies a password into Secret login"]);
}

const KEPT_OR_DEFAULT: &str = r#"
{{ $found := (lookup "v1" "Secret" .Release.Namespace "login").data }}
{{ $key := $found.key | default (.Values.password | default "changeme" | b64enc) }}
{{ if .Values.tells }}{{ if $found }}{{ fail (printf "it is %s" (b64dec $key)) }}{{ end }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: {{ $key }} }}
---
{apiVersion: v1, kind: Secret, metadata: {name: filled}, stringData: {key: "", user: "{{ .Values.user }}"}}
"#;

#[test]
fn lookup_finds_the_password_that_was_adopted_or_shipped_and_no_message_has_it() {
    let (app, chart) = (App::new(), Chart::create().with("templates/login.yaml", KEPT_OR_DEFAULT));
    let repository = Repository::of(&chart, &["1.0.0"]);
    app.prepare(LATE);
    helm(LATE, &["install", "shop", &chart.path(), "-n", &app.namespace, "--set", "password=hunter4"]);
    let draft = |name, mut values: Value| {
        values["volumes"] = json!([{"name": "filled", "secret": {"secretName": "filled"}}]);
        app.release(name).chart(&repository.url, "1.0.0", values)
    };
    draft("v1", json!({})).set("spec/adopt", true).ship();
    app.wait_value(Kind::Secret, "login", "aHVudGVyNA==");
    app.member(LATE).patch(Kind::Secret, "filled", json!({"data": {"key": "Yg=="}}));
    draft("v2", json!({"user": "a"})).ship();
    assert_eq!(app.value_of(LATE, Kind::Secret, "login"), "aHVudGVyNA==");
    assert_eq!(app.member(LATE).get(Kind::Secret, "filled")["data"], json!({"key": "Yg==", "user": "YQ=="}));
    draft("v3", json!({"tells": true})).apply().wait_report("Invalid", &["it is <value>"]);
}

#[test]
fn a_chart_sees_the_kinds_of_its_crds_folder_and_each_that_it_renders_in_any_case() {
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "firsts.a.test"},
        "spec": {"group": "a.test", "names": {"kind": "First"}, "versions": [{"name": "v1", "served": true}]}});
    let text = r#"{{ range $has, $next := dict "a.test/v1/First" "b.test/v1" "b.test/v1" "c.test/v1" "c.test/v1" "d.test/v1" }}
{{ if $.Capabilities.APIVersions.Has $has }}
---
{apiVersion: {{ $next }}, kind: Next, metadata: {name: from-{{ first (splitList "." $next) }} }}
{{ end }}{{ end }}"#;
    let (app, chart) = (App::new(), Chart::create().with("templates/next.yaml", text));
    let repository = Repository::of(&chart.with("crds/first.yaml", &crd.to_string()), &["1.0.0"]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        app.release("v1").chart(&repository.url, "1.0.0", json!({})).into_object().to_string(),
    )
    .unwrap();
    let output =
        Command::new(baton()).arg("plan").arg(file.path()).arg("--helm").arg(&tools().helm).output().unwrap();
    let output = [output.stdout, output.stderr].concat();
    assert_mentions(&String::from_utf8_lossy(&output), &["from-b", "from-c", "from-d"]);
}

#[test]
fn a_chart_is_rendered_for_what_its_clusters_serve() {
    let text = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "seen"}, "data": {"key":
        "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion.Version }}
        {{- range list "policy/v1" "policy/v1beta1" "extensions/v1beta1" }} {{ $.Capabilities.APIVersions.Has . }}{{ end }} {{ "" }}
        {{- lookup "v1" "Secret" "baton-system" "baton-member-token" }}{{ lookup "example.com/v1" "Unserved" "" "" }}"}}"#;
    let (app, repository) =
        (App::new(), Repository::of(&Chart::create().with("templates/seen.yaml", text), &["1.0.0"]));
    let version = hub().get(Kind::Cluster, LATE)["status"]["version"].take();
    for (name, is_upgrade) in [("v1", false), ("v2", true)] {
        app.release(name).chart(&repository.url, "1.0.0", json!({})).ship();
        let expected = format!("true {is_upgrade} {} true false false map[]map[]", version.as_str().unwrap());
        app.wait_value(Kind::ConfigMap, "seen", expected);
    }
}

#[test]
fn a_change_of_config_alone_keeps_the_chart_version_and_live_config_makes_no_release() {
    let (app, chart) = (App::new(), Chart::create());
    let repository = Repository::of(&chart, &["1.0.0"]);
    ["settings", "flags"]
        .iter()
        .for_each(|name| _ = app.hub().create(Kind::ConfigMap, config_map(name, "one")));
    let values = json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]});
    let config = json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "ConfigMap", "name": "flags"}]);
    let spec = app
        .release("v1")
        .chart(&repository.url, "^1", values)
        .set("spec/config", config)
        .steps([])
        .into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    app.stamped("shop-1").wait_phase("Complete");

    repository.publish(&chart, "1.1.0");
    app.hub().patch(Kind::ConfigMap, "flags", json!({"data": {"key": "two"}}));
    app.wait_value(Kind::ConfigMap, "flags", "two");
    remains("there is one Release", || app.hub().names(Kind::Release) == ["shop-1"]);
    app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": "two"}}));
    assert_eq!(app.stamped("shop-2").wait_phase("Complete").0["chart"]["version"], "1.0.0");
    app.hub().patch(
        Kind::Application,
        "shop",
        json!({"spec": {"template": {"values": {"replicaCount": 2}}}}),
    );
    assert_eq!(app.stamped("shop-3").wait_phase("Complete").0["chart"]["version"], "1.1.0");
}

/// A Release with a Role for many resources of a group of its own, and a binding to a role of the members'.
fn granting(app: &App) -> Draft {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let resources = Vec::from_iter((10..30).map(|number| format!("widgets{number}")));
    let rules = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
        {"apiGroups": [format!("{}.test", app.namespace)], "resources": resources, "verbs": ["get", "list"]},
    ]);
    let theirs = json!({"metadata": {"name": app.namespace}, "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]});
    BOTH.iter().for_each(|member| _ = app.member(member).create(Kind::ClusterRole, theirs.clone()));
    let (api_version, metadata) = (format!("{RBAC}/v1"), json!({"name": "reader"}));
    let reference = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": app.namespace});
    app.release("v1")
        .steps([])
        .with(json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules}))
        .with(json!({"apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata, "roleRef": reference}))
}

#[test]
fn a_refused_role_names_every_right_that_is_lacking_and_the_role_of_the_plan_gives_them() {
    let (app, file) = (App::new(), tempfile::NamedTempFile::new().unwrap());
    let (path, namespace) = (file.path().to_str().unwrap(), &app.namespace);
    let object = granting(&app).into_object();
    std::fs::write(path, object.to_string()).unwrap();
    let plan = |flags: &[&str]| {
        let output = Command::new(baton()).args(["plan", path]).args(flags).env_clear().output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let widgets =
        Vec::from_iter((10..30).map(|number| format!("widgets{number}.{namespace}.test"))).join(", ");
    let rights = [
        format!("get, list on {widgets}"),
        format!("bind on clusterroles.rbac.authorization.k8s.io named {namespace}"),
    ];
    let rights = rights.each_ref().map(String::as_str);
    assert_mentions(&plan(&[]), &rights);

    app.hub().create(Kind::Release, object);
    let v1 = app.stamped("v1");
    assert!(!v1.wait_report("ContenderUnhealthy", &rights).message().contains("configmaps"));
    std::fs::write(path, plan(&["--role"])).unwrap();
    BOTH.iter().for_each(|member| _ = kubectl(&["--context", member, "apply", "-f", path]));
    v1.wait_phase("Complete");
}

#[test]
fn the_platform_role_lets_a_release_grant_what_batons_account_lacks() {
    let app = App::new();
    // Bound in one namespace, since aggregating it would reach the other tests.
    let mut role: Value =
        serde_saphyr::from_str(include_str!("../../deploy/member/platform-role.yaml")).unwrap();
    assert_eq!(role["metadata"]["labels"].take(), json!({"baton.dev/aggregate-to-member": "true"}));
    let reference =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name_of(&role)});
    let account = json!({"kind": "ServiceAccount", "name": "baton-member", "namespace": SYSTEM});
    for member in BOTH.map(|member| app.prepare(member)) {
        member.create(Kind::ClusterRole, role.clone());
        member.create(
            Kind::RoleBinding,
            json!({"metadata": {"name": "platform"}, "roleRef": reference, "subjects": [account]}),
        );
    }
    granting(&app).ship();
}
