//! A contender with no traffic takes nothing from the incumbent's pods, or from their clients.

use crate::harness::*;

/// Applies the first Release of a case, and when that is complete the second.
fn apply_case(app: &App, file: &str, application: &str, between: impl FnOnce()) -> Release {
    let file = format!("tests/fixtures/cases/{file}.yaml");
    let apply = |order: u32| {
        kubectl(&["-n", &app.namespace, "apply", "-f", &file, "-l", &format!("order={order}")]);
        app.stamped(&format!("{application}-{order}"))
    };
    apply(1).wait_phase("Complete");
    between();
    let second = apply(2);
    second.wait_phase("WaitingForCommand");
    second
}

#[test]
fn an_ingress_names_a_port_of_its_service_at_every_moment() {
    let (app, mut start) = (App::new(), Vec::new());
    let member = app.member(LATE);
    let second = apply_case(&app, "renamed-port", "door", || {
        start = vec![
            member.get(Kind::Service, "door"),
            member.get(Kind::Ingress, "door"),
            member.create(Kind::ConfigMap, config_map("mark", "")),
        ]
    });
    second.finish();
    assert_eq!(
        member.get(Kind::Ingress, "door")["spec"]["defaultBackend"]["service"]["port"],
        json!({"name": "http"})
    );
    second.set_aborted(true);
    second.wait_phase("Aborted");

    let events = member.events_since(&start[2], &[Kind::Service, Kind::Ingress]);
    assert!(events.len() >= 8, "{events:?}");
    for event in events {
        start[usize::from(event["object"]["kind"] == "Ingress")] = event["object"].clone();
        let (port, named) =
            (&start[0]["spec"]["ports"][0], &start[1]["spec"]["defaultBackend"]["service"]["port"]);
        assert!(named["name"] == port["name"] || named["number"] == port["port"], "{named} is not {port}");
    }
    assert_eq!(start[1]["spec"]["defaultBackend"]["service"]["port"], json!({"name": "plain"}));
}

#[test]
fn a_network_policy_admits_the_pods_of_each_side() {
    let app = App::new();
    let admitted =
        || {
            let policies = app.member(LATE).list(Kind::NetworkPolicy);
            Vec::from_iter(policies.iter().filter_map(|it| {
                it["spec"]["podSelector"]["matchLabels"]["build"].as_str().map(String::from)
            }))
        };
    let second = apply_case(&app, "network-policy", "wall", || {});
    assert_eq!(admitted(), ["1", "2"]);
    second.finish();
    assert_eq!(admitted(), ["2"]);
}

#[test]
fn a_disruption_budget_counts_only_the_pods_that_serve() {
    let app = App::new();
    let (second, member) = (apply_case(&app, "disruption-budget", "guard", || {}), app.member(LATE));
    wait_until("the disruption controller has counted", || {
        let budget = member.get(Kind::PodDisruptionBudget, "guard");
        budget["status"]["observedGeneration"] == budget["metadata"]["generation"]
            && budget["status"]["currentHealthy"] == 2
    });
    app.refuse_new_pods(LATE);
    let serving = member.names(Kind::Pod).into_iter().filter(|it| it.starts_with("guard-1"));
    assert_eq!(Vec::from_iter(serving.map(|pod| member.evict(&pod))), [true, false]);
    second.wait_phase("IncumbentUnhealthy");
}

#[test]
fn a_role_keeps_its_rules_until_the_pods_have_stopped_and_other_services_are_named() {
    let app = App::new();
    let role = |name: &str| {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "reader"},
            "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"], "resourceNames": [name]}]})
    };
    let rules = || app.member(LATE).get(Kind::Role, "reader")["rules"].as_array().unwrap().len();
    app.release("v1").replicas(1).with(role("one")).ship();
    app.member(LATE).create(Kind::Service, service("legacy", "web"));
    let slow = json!({"preStop": {"sleep": {"seconds": 3600}}});
    let draft = app.release("v2").replicas(1).with(role("two"));
    let draft = draft.set("spec/manifests/0/spec/template/spec/terminationGracePeriodSeconds", 3600);
    let v2 = draft.set("spec/manifests/0/spec/template/spec/containers/0/lifecycle", slow).reach("staging");
    v2.wait_mention("Service legacy is not part of this Release");
    assert_eq!(rules(), 2);

    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    remains("the pod that is stopping has its rule", || rules() == 2);
    for name in BOTH {
        let pod = app.pods(name, "v2").remove(0);
        app.member(name).delete(Kind::Pod, &format!("{pod}?gracePeriodSeconds=0"));
    }
    wait_until("its rule is gone", || rules() == 1);
}

#[test]
fn a_change_that_waits_is_refused_before_the_first_pod() {
    let app = App::new();
    app.ship_v1(1);
    let v2 = app.release("v2").set("spec/manifests/1/spec/sessionAffinity", "Sticky").apply();
    v2.wait_report("ContenderUnhealthy", &["Service shop", "Sticky"]);
    app.assert_runs(&BOTH, "v1=1", "v1=1");
}
