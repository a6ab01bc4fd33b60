//! Taking over what runs, from kubectl and from Helm, and handing it back.

use std::collections::BTreeSet;

use crate::charts::MADE_UP;
use crate::harness::*;
use crate::hooks::hook;

/// Starts `web` behind `shop`, with four pods, as kubectl would.
pub fn run_by_hand(app: &App, members: &[&str], more: &[Value]) {
    let mut items = vec![deployment("web", &format!("{}:web", app.namespace), 4), service("shop", "web")];
    items.extend_from_slice(more);
    members.iter().for_each(|member| app.apply_by_hand(member, &items));
    app.wait_runs(members, "web=4", "web=4");
    app.require_endpoints(members, 4);
}

fn pods(app: &App, release: &str) -> BTreeSet<String> {
    BOTH.iter().flat_map(|member| app.pods(member, release)).collect()
}

/// The UIDs of a workload's pods in both members.
fn uids(app: &App, workload: &str) -> BTreeSet<String> {
    let pods = BOTH.iter().flat_map(|member| app.member(member).list(Kind::Pod));
    pods.filter(|it| name_of(it).starts_with(&format!("{workload}-")))
        .map(|it| it["metadata"]["uid"].to_string())
        .collect()
}

/// Everything of the application in a member that says anything of Baton.
fn traces(app: &App) -> Vec<String> {
    let kinds = [
        Kind::Deployment,
        Kind::Pod,
        Kind::Service,
        Kind::ConfigMap,
        Kind::Secret,
        Kind::HorizontalPodAutoscaler,
        Kind::PodDisruptionBudget,
    ];
    let objects = kinds.into_iter().flat_map(|kind| app.member(LATE).list(kind)).filter_map(|mut object| {
        let managers = object["metadata"]["managedFields"].take();
        let is_managed = object["spec"]["containers"].is_null()
            && managers
                .as_array()?
                .iter()
                .any(|it| it["manager"] == "baton" && it["fieldsV1"]["f:data"].is_null());
        (is_managed || object.to_string().contains("baton.dev/")).then(|| object.to_string())
    });
    objects.collect()
}

#[test]
fn what_kubectl_started_becomes_the_incumbent_untouched_and_an_abort_hands_it_back() {
    let app = App::new();
    let companions = [autoscaler(2, 9), budget("shop", json!({"app": "web"}))];
    run_by_hand(&app, &BOTH, &companions);
    let (before, service) = (pods(&app, "web"), app.member(LATE).get(Kind::Service, "shop")["spec"].take());

    app.release("v0")
        .apply()
        .wait_report("ContenderUnhealthy", &["Service shop already exists", "spec.adopt"]);
    app.forbid("v1");
    let [scaler, budget] = companions;
    let v1 = app.release("v1").replicas(1).with(scaler).with(budget).set("spec/adopt", true).reach("staging");
    assert_eq!((v1.status().incumbent(), pods(&app, "web")), (Some("Adopted"), before.clone()));
    app.assert_runs(&BOTH, "v1=1 web=4", "web=4");
    let diff = Person::with_role(&app, "viewer").run("diff v1");
    let changed =
        Vec::from_iter(diff.lines().filter(|it| it.starts_with(['+', '-'])).map(|it| it.replace(' ', "")));
    let image = |sign, name| format!("{sign}-image:{}", app.image(name));
    let expected = ["---Adopted:Deploymentweb", "+++v1:Deploymentweb", &image('-', "web"), &image('+', "v1")];
    assert_eq!(
        changed.into_iter().filter(|it| !it.contains("replicas")).collect::<Vec<_>>(),
        expected,
        "{diff}"
    );

    v1.set_aborted(true);
    v1.wait_report("Aborted", &["handed back"]);
    assert_eq!(
        (pods(&app, "web"), app.member(LATE).get(Kind::Service, "shop")["spec"].take()),
        (before, service)
    );
    assert_eq!(app.autoscaled(LATE, Kind::HorizontalPodAutoscaler), "web");
    assert_eq!(
        app.member(LATE).get(Kind::PodDisruptionBudget, "shop")["spec"]["selector"],
        json!({"matchLabels": {"app": "web"}})
    );
    wait_until("the contender's pods are gone", || pods(&app, "v1").is_empty());
    assert_eq!(traces(&app), [""; 0]);

    app.permit("v1");
    v1.set_aborted(false);
    v1.finish();
    app.assert_runs(&BOTH, "v1=4", "v1=4");
    app.release("v2").set("spec/adopt", true).ship();
    assert_eq!(app.member(LATE).names(Kind::Deployment), ["v1-web", "v2-web"]);
}

#[test]
fn helm_uninstall_removes_nothing_that_was_adopted_and_a_made_up_password_stays() {
    let (app, chart) = (App::new(), Chart::create().with("templates/login.yaml", MADE_UP));
    let repository = Repository::of(&chart, &["1.0.0"]);
    let by_helm =
        |verb: &str, rest: &[&str]| helm(LATE, &[&[verb, "shop", "-n", &app.namespace], rest].concat());
    by_helm("install", &[&chart.path(), "--create-namespace", "--set", "replicaCount=2,image.tag=old"]);
    app.wait_runs(&[LATE], "shop=2", "shop=2");
    app.require_endpoints(&[LATE], 2);
    let (password, manifest) = (
        app.value_of(LATE, Kind::Secret, "login"),
        helm(LATE, &["get", "manifest", "shop", "-n", &app.namespace]),
    );
    let draft = |name| {
        app.release(name).chart(&repository.url, "1.0.0", json!({"replicaCount": 2})).set("spec/adopt", true)
    };

    let v1 = draft("v1").ship();
    assert_eq!(
        BOTH.map(|member| app.value_of(member, Kind::Secret, "login")),
        [password.clone(), password.clone()]
    );
    v1.set_aborted(true);
    v1.wait_report("Aborted", &["handed back"]);
    assert_eq!(helm(LATE, &["get", "manifest", "shop", "-n", &app.namespace]), manifest);
    by_helm("upgrade", &[&chart.path(), "--set", "replicaCount=4,image.tag=old,service.port=80"]);
    app.wait_runs(&[LATE], "shop=4", "shop=4");

    let (before, password) = (pods(&app, "shop"), app.value_of(LATE, Kind::Secret, "login"));
    let v2 = draft("v2")
        .set("spec/values/replicaCount", 4)
        .set("spec/values/service/port", 8080)
        .steps([step("staging", [100, 1], [100, 0])])
        .reach("staging");
    by_helm("uninstall", &[]);
    assert_eq!((pods(&app, "shop"), app.value_of(LATE, Kind::Secret, "login")), (before, password));
    app.assert_runs(&[LATE], "shop=4 v2=1", "shop=4");
    app.member(LATE).get(Kind::ServiceAccount, "shop");
    v2.finish();
    let ports = app.member(LATE).get(Kind::Service, "shop")["spec"]["ports"].take();
    assert_eq!(
        (&ports[0]["port"], &ports[1]),
        (&json!(8080), &Value::Null),
        "Helm's port is Baton's to remove"
    );
}

#[test]
fn incremental_adoption_replaces_only_what_differs_and_an_abort_hands_the_rest_back_untouched() {
    let app = App::new();
    let reading = |name: &str, replicas, from: Value| {
        let mut workload = deployment(name, &format!("{}:{name}", app.namespace), replicas);
        let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
        (container["envFrom"], container["resources"]) = (json!([from]), json!({"requests": {"cpu": 0.01}}));
        workload
    };
    let web = reading("web", 2, json!({"configMapRef": {"name": "settings"}}));
    let api = reading("api", 1, json!({"configMapRef": {"name": "limits"}}));
    let mut db = reading("db", 2, json!({"secretRef": {"name": "login"}}));
    (db["kind"], db["spec"]["serviceName"]) = ("StatefulSet".into(), "db".into());
    let (login, settings) = (secret("login", "b25l"), config_map("settings", "one"));
    let manifests = |web: &Value, limit| {
        let config = [settings.clone(), config_map("limits", limit)];
        [&[db.clone(), web.clone(), api.clone(), service("shop", "web")][..], &config].concat()
    };

    let mut restarted = web.clone();
    restarted["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"] =
        "then".into();
    app.apply_by_hand(LATE, &[manifests(&restarted, "one"), vec![login.clone()]].concat());
    app.apply_by_hand(EARLY, &[db.clone(), login.clone()]);
    let set = |member: &str, verb: &[&str]| {
        kubectl(&[&["--context", member, "-n", &app.namespace], verb, &["statefulset/db"]].concat())
    };
    BOTH.iter().for_each(|member| _ = set(member, &["rollout", "status", "--timeout=60s"]));
    app.wait_runs(&[LATE], "api=1 web=2", "web=2");
    app.require_endpoints(&[LATE], 2);
    let kept = || ["web", "db"].map(|workload| uids(&app, workload));
    let spec_of_set = || set(LATE, &["get", "-o=jsonpath={.spec}"]);
    let (before, spec) = (kept(), spec_of_set());
    assert_eq!(before.each_ref().map(BTreeSet::len), [2, 4]);

    app.hub().create(Kind::Secret, login);
    let draft = |name| {
        app.release(name)
            .set("spec/manifests", manifests(&web, "two"))
            .set("spec/config", json!([{"kind": "Secret", "name": "login"}]))
            .set("spec/adopt", true)
            .strategy("mode", "Incremental")
    };
    let moved = draft("v0").set("spec/manifests/0/spec/serviceName", "peers").apply();
    moved.wait_report("Invalid", &["StatefulSet db changes spec.serviceName"]);

    let v1 = draft("v1").reach("canary");
    assert_eq!(app.member(LATE).names(Kind::Deployment), ["api", "v1-api", "web"]);
    assert_eq!(kept(), before);
    v1.set_aborted(true);
    v1.wait_report("Aborted", &["handed back"]);
    wait_until("the contender's pods are gone", || pods(&app, "v1").is_empty());
    assert_eq!((kept(), spec_of_set(), traces(&app)), (before.clone(), spec, Vec::new()));

    draft("v2").ship();
    draft("v3").ship();
    app.assert_runs(&[LATE], "v2=1 web=2", "web=2");
    assert_eq!(kept(), before);
    assert_eq!(app.config_of(LATE, "web"), ("settings".into(), "one".into()));
    assert_eq!(app.value_of(EARLY, Kind::Secret, "login"), "b25l");

    let image = || {
        app.member(LATE).get(Kind::Deployment, "web")["spec"]["template"]["spec"]["containers"][0]["image"]
            .take()
    };
    let written = image();
    app.require_endpoints(&[LATE], 1);
    kubectl(&["--context", LATE, "-n", &app.namespace, "set", "image", "deployment/web", "*=edited"]);
    wait_until("the edit is undone", || image() == written);

    // An abort brings the adopted Deployment back, and that reads the original.
    let v4 =
        draft("v4").set("spec/manifests/1/spec/template/spec/containers/0/image", app.image("v4")).ship();
    v4.set_aborted(true);
    v4.wait_phase("Aborted");
    assert_eq!(app.config_of(LATE, "web"), ("settings".into(), "one".into()));
}

#[test]
fn a_checksum_of_a_made_up_password_replaces_no_pod_in_incremental_mode() {
    let mut web = deployment("web", "{{ .Values.image.repository }}:web", 1);
    web["spec"]["template"]["metadata"]["annotations"]["checksum/login"] =
        "{{ include (print $.Template.BasePath `/login.yaml`) . | sha256sum }}".into();
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    let text = web.to_string();
    let chart =
        Chart::create().with("templates/login.yaml", MADE_UP).with("templates/deployment.yaml", &text);
    let (app, repository) = (App::new(), Repository::of(&chart, &["1.0.0"]));
    let values = format!("image.repository={},image.tag=same", app.namespace);
    helm(
        LATE,
        &[
            "install",
            "shop",
            &chart.path(),
            "-n",
            &app.namespace,
            "--create-namespace",
            "--wait",
            "--set",
            &values,
        ],
    );
    let before = uids(&app, "web");

    for name in ["v1", "v2"] {
        let draft =
            app.release(name).chart(&repository.url, "1.0.0", json!({})).set("spec/values/image/tag", "same");
        draft.set("spec/adopt", true).strategy("mode", "Incremental").ship();
    }
    assert_eq!(BOTH.map(|member| app.member(member).names(Kind::Deployment)), [["v1-web"], ["web"]]);
    assert_eq!((before.len(), uids(&app, "web")), (1, before));
}

#[test]
fn adoption_waits_for_argo_cd_flux_and_a_stray_autoscaler_and_the_printed_steps_work() {
    let app = App::new();
    run_by_hand(&app, &[LATE], &[autoscaler(2, 9)]);
    app.member(LATE).patch(
        Kind::Deployment,
        "web",
        json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop"}}}),
    );
    app.member(LATE).patch(
        Kind::Service,
        "shop",
        json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}}),
    );
    let v1 = app.release("v1").set("spec/adopt", true).steps([]).apply();
    for tool in ["Argo CD still tracks Deployment web", "flux suspend kustomization apps"] {
        let status = v1.wait_report("Pending", &[LATE, tool]);
        assert_eq!(traces(&app), [""; 0]);
        let command = status.message().rsplit_once("kubectl ").unwrap().1;
        kubectl(&Vec::from_iter(["--context", LATE].into_iter().chain(command.split(' '))));
    }
    v1.wait_report("Pending", &["HorizontalPodAutoscaler shop acts on Deployment web"]);
    app.member(LATE).delete(Kind::HorizontalPodAutoscaler, "shop");
    v1.wait_phase("Complete");
    app.assert_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn a_deployment_alone_is_not_doubled_and_a_broken_one_is_adopted_and_blamed() {
    let app = App::new();
    run_by_hand(&app, &BOTH, &[]);
    let alone = app.release("v0").set("spec/manifests/1/metadata/name", "other").apply();
    alone.wait_report("ContenderUnhealthy", &["Deployment web already exists", "spec.adopt"]);
    app.require_endpoints(&BOTH, 0);
    app.break_pods(&BOTH, "web", Fault::CrashAtOnce);
    let v1 = app.release("v1").set("spec/adopt", true).target("full").apply();
    v1.wait_report("IncumbentUnhealthy", &["Incumbent Adopted is unhealthy", "CrashLoopBackOff"]);
    v1.force();
    v1.wait_phase("Complete");
    app.assert_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn what_was_changed_after_it_was_handed_back_is_not_adopted_from_the_old_snapshot() {
    let app = App::new();
    run_by_hand(&app, &[LATE], &[]);
    let v1 = app.release("v1").set("spec/adopt", true).reach("staging");
    v1.set_aborted(true);
    v1.wait_phase("Aborted");
    app.member(LATE).patch(Kind::Deployment, "web", json!({"spec": {"replicas": 5}}));
    v1.set_aborted(false);
    v1.wait_report("Blocked", &["Deployment web has changed"]);
    app.release("v2")
        .set("spec/adopt", true)
        .apply()
        .wait_report("Pending", &["runs 5 replicas, and the Release has 4"]);
    app.release("v3").replicas(5).set("spec/adopt", true).reach("staging");
    app.assert_runs(&[LATE], "v3=1 web=5", "web=5");
}

#[test]
fn what_others_added_outlasts_adoption_and_handing_back_stops_no_hook() {
    let app = App::new();
    let mut guarded = config_map("notes", "one");
    guarded["metadata"]["finalizers"] = json!(["example.com/keep"]);
    run_by_hand(&app, &[LATE], &[guarded]);
    kubectl(&[
        "--context",
        LATE,
        "-n",
        &app.namespace,
        "annotate",
        "service",
        "shop",
        "example.com/internal=true",
    ]);
    app.break_pods(&[LATE], "migrate", Fault::NeverReady);
    let v1 = app
        .release("v1")
        .set("spec/adopt", true)
        .with(config_map("notes", "two"))
        .with(hook(&app, "migrate", "pre-upgrade", 0))
        .apply();
    wait_until("the hook runs", || app.member(LATE).find(Kind::Job, "v1-pre-migrate").is_some());
    let assert_kept = |value: &str| {
        let (service, notes) =
            (app.member(LATE).get(Kind::Service, "shop"), app.member(LATE).get(Kind::ConfigMap, "notes"));
        assert_eq!(service["metadata"]["annotations"]["example.com/internal"], "true");
        assert_eq!(
            (&notes["metadata"]["finalizers"], &notes["data"]["key"]),
            (&json!(["example.com/keep"]), &json!(value))
        );
    };
    assert_kept("two");
    v1.set_aborted(true);
    v1.wait_phase("Aborted");
    assert_kept("one");
    assert_eq!(app.member(LATE).names(Kind::Job), ["v1-pre-migrate"]);
    app.member(LATE).patch(Kind::ConfigMap, "notes", json!({"metadata": {"finalizers": null}}));
}

#[test]
fn adoption_and_handing_back_go_on_after_a_crash_at_any_write() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    run_by_hand(&app, &[LATE], &[autoscaler(2, 9)]);
    let before = pods(&app, "web");
    fleet.stop_controller();
    let draft = app.release("v1").with(autoscaler(2, 9)).set("spec/adopt", true).strategy("drain", "0s");
    let v1 = draft.placement(json!({"regions": [{"name": "us"}]})).apply();
    let crash_until = |phase: &str| {
        for crashes in (0..).take_while(|_| v1.status().phase() != phase) {
            assert!(crashes < 200, "the controller repeats a write that gets it nowhere");
            let controller = fleet.spawn_controller(&["--leader-elect=false", "--exit-after-writes", "1"]);
            wait_until("the controller writes", || {
                controller.exit_status().is_some() || v1.status().phase() == phase
            });
        }
    };
    crash_until("WaitingForCommand");
    app.assert_runs(&[LATE], "v1=1 web=4", "web=4");
    v1.set_aborted(true);
    crash_until("Aborted");
    assert_eq!(
        (pods(&app, "web"), app.autoscaled(LATE, Kind::HorizontalPodAutoscaler)),
        (before, "web".into())
    );
}
