//! Taking over what runs, from kubectl and from Helm, and handing it back.

use std::collections::BTreeSet;

use crate::charts::MADE_UP;
use crate::harness::*;
use crate::hooks::hook;

/// Starts `web` behind `shop`, with four pods, as kubectl would.
fn run_by_hand(app: &App, members: &[&str], more: &[Value]) {
    let mut items = vec![deployment("web", &format!("{}:web", app.namespace), 4), service("shop", "web")];
    items.extend_from_slice(more);
    members.iter().for_each(|member| app.apply_by_hand(member, &items));
    app.wait_runs(members, "web=4", "web=4");
    app.require_endpoints(members, 4);
}

fn pods(app: &App, release: &str) -> BTreeSet<String> {
    BOTH.iter().flat_map(|member| app.pods(member, release)).collect()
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
