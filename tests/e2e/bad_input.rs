//! Releases that `kubectl apply` refuses, and those that only the controller can see are wrong.

use crate::harness::*;

#[track_caller]
fn assert_refused(draft: Draft, phrases: &[&str]) {
    assert_mentions(&draft.kubectl_apply(&[]).expect_err("it should be refused"), phrases);
}

#[track_caller]
fn assert_accepted(draft: Draft) {
    draft.kubectl_apply(&["--dry-run=server"]).unwrap();
}

#[test]
fn a_bad_strategy_is_refused_with_the_field_named() {
    let app = App::new();
    let v1 = || app.release("v1");
    let half = |name| step(name, [50, 50], [50, 50]);
    assert_accepted(v1().steps([half("a"), half("b")]));

    assert_refused(v1().strategy("steps", json!([])), &["spec.strategy.steps"]);
    assert_refused(v1().steps([half("a"), half("a")]), &["spec.strategy.steps"]);
    assert_refused(v1().steps([step("a", [100, 101], [50, 50])]), &["steps[0].capacity.contender", "100"]);
    assert_refused(v1().steps([step("a", [100, 0], [90, 10])]), &["steps[0]", "traffic", "capacity"]);
    assert_refused(v1().steps([step("a", [0, 100], [10, 90])]), &["steps[0]", "traffic", "capacity"]);
    assert_refused(v1().steps([step("a", [50, 50], [0, 0])]), &["steps[0]", "traffic"]);
    assert_refused(v1().strategy("minReadyPercent", 101), &["spec.strategy.minReadyPercent"]);
}

#[test]
fn a_last_step_that_leaves_the_incumbent_something_is_refused() {
    let app = App::new();
    let last = |step| app.release("v1").strategy("steps", json!([step]));
    assert_refused(last(step("a", [10, 100], [0, 100])), &["steps", "last step"]);
    let mut wave = step("a", [0, 100], [0, 100]);
    wave["clusters"] = json!({"matchLabels": {"wave": "early"}});
    assert_refused(last(wave), &["steps", "last step"]);
}

#[test]
fn an_unknown_target_step_is_refused() {
    let app = App::new();
    assert_accepted(app.release("v1").target(2));
    for unknown in [json!("canery"), json!(3), json!(-1)] {
        assert_refused(app.release("v1").target(unknown), &["targetStep"]);
    }
}

#[test]
fn a_bad_duration_is_refused() {
    let app = App::new();
    for field in ["drain", "progressDeadline"] {
        assert_accepted(app.release("v1").strategy(field, "1m30s"));
        for bad in ["soon", "15", "-5s"] {
            assert_refused(app.release("v1").strategy(field, bad), &[field]);
        }
    }
}

#[test]
fn restart_is_refused_for_config_that_is_not_live() {
    let app = App::new();
    let with = |mode| {
        app.release("v1").with_config(Kind::ConfigMap, "rules", json!({"mode": mode, "restart": true}))
    };
    assert_accepted(with("Live"));
    for mode in ["Pinned", "Reload"] {
        assert_refused(with(mode), &["config[0].restart", "restart is for Live config"]);
    }
}

#[test]
fn only_the_target_step_and_aborted_can_be_edited() {
    let app = App::new();
    let v1 = || app.release("v1");
    v1().kubectl_apply(&[]).unwrap();
    assert_refused(v1().replicas(5), &["manifests"]);
    assert_refused(v1().set("spec/application", "other"), &["application"]);
    assert_refused(v1().strategy("drain", "2s"), &["strategy"]);
    assert_refused(v1().placement(json!({"capabilities": ["gpu"]})), &["placement"]);
    assert_accepted(v1().target("canary").set("spec/aborted", true));
}

#[test]
fn each_limit_is_exact_and_is_stated_in_the_refusal() {
    let app = App::new();
    let steps = |n| app.release("v1").steps((1..n).map(|i| step(&format!("s{i}"), [50, 50], [50, 50])));
    assert_accepted(steps(32));
    assert_refused(steps(33), &["spec.strategy.steps", "32"]);

    let manifests =
        |n| (2..n).fold(app.release("v1"), |draft, i| draft.with(config_map(&format!("c{i}"), "")));
    assert_accepted(manifests(500));
    assert_refused(manifests(501), &["spec.manifests", "500"]);

    assert_accepted(app.release(&"r".repeat(63)));
    assert_refused(app.release(&"r".repeat(64)), &["name", "63"]);

    let application = |n| app.release("v1").set("spec/application", "a".repeat(n));
    assert_accepted(application(48));
    assert_refused(application(49), &["spec.application", "48"]);
}

#[test]
fn what_only_the_controller_can_see_is_invalid_with_its_cause() {
    let app = App::new();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "all"}});
    let mut reloaded = config_map("rules", "");
    reloaded["metadata"]["annotations"]["baton.dev/config-mode"] = "Reload".into();
    let cases = [
        (app.release("elsewhere").set("spec/manifests/1/metadata/namespace", "kube-system"), "kube-system"),
        (app.release("global").with(role), "ClusterRole"),
        (app.release("empty").set("spec/manifests", json!([config_map("alone", "")])), "Deployment"),
        (app.release("garbled").set("spec/manifests/0/spec/replicas", "many"), "web"),
        (app.release("variable").with(reloaded).reading(Kind::ConfigMap, "rules"), "through env or envFrom"),
    ];
    for (draft, cause) in cases {
        assert!(draft.apply().wait_report("Invalid", &[cause]).is("Stalled"));
    }
    assert!(app.member(EARLY).find(Kind::Namespace, &app.namespace).is_none());
}
