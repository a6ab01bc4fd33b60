//! The commands that people run, under the shipped roles.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::harness::*;

#[test]
fn a_deployer_steers_a_rollout_and_a_viewer_only_looks() {
    let app = App::new();
    let [deployer, viewer] = ["deployer", "viewer"].map(|role| Person::with_role(&app, role));
    app.ship_v1(4);
    let v2 = app.release("v2").apply();
    assert_eq!(viewer.try_run("wait shop", "").0, 3);
    viewer.is_refused("advance shop", "forbidden");
    deployer.is_refused("advance shop --to nowhere", "its steps are staging, canary, full");
    deployer.is_refused("back shop", "first step");
    deployer.is_refused("status nothing", "no Release or application nothing");

    app.break_pods(&BOTH, "v2", Fault::NeverReady);
    deployer.run("advance shop");
    deployer.is_refused("advance shop", "has yet to achieve canary");
    assert_eq!(viewer.try_run("wait v2 --timeout 1s", "").0, 5);
    app.fix_pods(&BOTH, "v2");
    let status = squeezed(&viewer.run("status shop --watch --until-rest"));
    let next = format!("To go on: baton -n {} advance v2", app.namespace);
    assert_mentions(
        &status,
        &[
            "WaitingForCommand",
            "✓ canary (target)",
            "· full",
            "v2 contender ██████████ 2/2 █████░░░░░ 50%",
            &next,
        ],
    );
    assert!(!status.contains('\x1b'));
    assert_mentions(&squeezed(&viewer.run("list")), &["v2 shop WaitingForCommand canary v1"]);
    assert_eq!(
        viewer.json("status v2")["clusters"][1]["sides"][0],
        json!({"release": "v1", "role": "incumbent", "ready": 2, "wanted": 2, "traffic": 50})
    );
    assert_mentions(&viewer.run("status v2 -o yaml"), &["phase: WaitingForCommand"]);

    deployer.run("back shop");
    v2.wait_achieved("staging");
    assert_mentions(&deployer.run("abort shop"), &["returns to v1"]);
    assert_eq!(viewer.try_run("wait shop", "").0, 4);
    deployer.is_refused("advance shop", "baton retry");
    deployer.run("retry shop");
    v2.wait_achieved("staging");
    deployer.run("advance shop --to full");
    viewer.run("wait shop");
    app.assert_runs(&BOTH, "v2=4", "v2=4");
    deployer.is_refused("back shop", "is complete");
    deployer.is_refused("abort v1", "Superseded");
}

#[test]
fn only_an_emergency_operator_forces_and_only_with_a_reason_and_a_yes() {
    let app = App::new();
    let [deployer, operator] = ["deployer", "emergency"].map(|role| Person::with_role(&app, role));
    app.release("v1").ship();
    app.break_pods(&BOTH, "v1", Fault::CrashAtOnce);
    let v2 = app.release("v2").set("spec/strategy/steps/1/soak", "1h").apply();
    v2.wait_phase("IncumbentUnhealthy");

    deployer.is_refused("force shop --reason outage --yes", "you need the verb force");
    for key in ["force-continue", "skip-gates", "skip-clusters", "override-block"] {
        assert_mentions(
            &deployer.kubectl(&["annotate", "release", "v2", &format!("baton.dev/{key}=x")]).unwrap_err(),
            &["verb force"],
        );
    }
    deployer.is_refused("abort shop", "The incumbent cannot take everything back");
    for placeholder in ["<why>", "\"<why>\"", "<reason>"] {
        operator.is_refused(&format!("force shop --yes --reason={placeholder}"), "no reason, no force");
    }
    operator.is_refused("force shop --yes", "--reason");
    operator.is_refused("force shop --yes --reason=", "no reason, no force");
    let (code, shown) = operator.try_run("force shop --reason outage", "n\n");
    assert_mentions(&shown, &["Incumbent v1:", "CrashLoopBackOff", "Force waives", "nothing was changed"]);
    assert_eq!(code, 1);

    // Someone else acts while the question is open.
    let mut asking = operator
        .command("force shop --reason outage")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(
        BufReader::new(asking.stdout.as_mut().unwrap())
            .lines()
            .any(|line| line.unwrap().contains("still hold"))
    );
    v2.target("canary");
    asking.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert_mentions(
        &String::from_utf8(asking.wait_with_output().unwrap().stderr).unwrap(),
        &["has changed since it was read"],
    );
    assert_eq!(v2.object()["metadata"]["annotations"]["baton.dev/force-continue"], Value::Null);

    assert_eq!(operator.try_run("force shop --reason outage --finish", "y\n").0, 0);
    deployer.run("wait shop");
    let history = deployer.json("history shop");
    let forced = history["items"].as_array().unwrap().iter().find(|it| it["event"] == "Forced").unwrap();
    assert_eq!([&forced["user"], &forced["detail"]], [&json!(operator.name), &json!("outage")]);
    assert_mentions(forced["incumbentHealth"].as_str().unwrap(), &["Unhealthy in"]);
    deployer.kubectl(&["annotate", "release", "v2", "baton.dev/force-continue-"]).unwrap();
    app.release("v3").set("spec/manifests", json!([])).apply().wait_phase("Invalid");
    deployer.is_refused("abort shop", "The Release that decides what runs is v2");
}

#[test]
fn a_diff_shows_config_and_no_secret_and_a_rollback_brings_back_the_pinned_config() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    app.hub().create(Kind::ConfigMap, config_map("settings", "one"));
    let ship = |name, password| {
        app.release(name)
            .with_config(Kind::ConfigMap, "settings", json!({}))
            .with(secret("login", password))
            .ship()
    };
    ship("v1", "aHVudGVyMQ==");
    app.require_endpoints(&BOTH, 4);
    app.hub().patch(Kind::ConfigMap, "settings", json!({"data": {"key": "two"}}));
    ship("v2", "aHVudGVyMg==");
    let diff = deployer.run("diff shop");
    assert_mentions(
        &squeezed(&diff),
        &["--- v1: ConfigMap settings", "- key: one + key: two", "+++ v2: Secret login", "<hidden ", ":v2"],
    );
    let data = deployer.json("diff shop").to_string();
    assert!(
        ["hunter", "aHVudGVy", "Service shop"]
            .iter()
            .all(|text| !diff.contains(text) && !data.contains(text)),
        "{diff}"
    );

    let v3 = app.release("v3").reach("staging");
    deployer.is_refused("rollback shop", "baton abort");
    v3.finish();
    deployer.is_refused("rollback v2", "v3 is newer than v2");
    deployer.is_refused("rollback shop --to v0", "it has v1, v2, v3");
    app.hub().delete(Kind::ConfigMap, "settings");
    let said = deployer.run("rollback shop --to v1");
    deployer.run("wait shop");
    let name = said.split(' ').next().unwrap();
    assert_eq!(app.config_of(LATE, &format!("{name}-web")).1, "one");
    assert_mentions(&deployer.run("diff shop --against v1"), &["installs the same"]);
    deployer.is_refused("rollback shop", "is a rollback itself");
    wait_until("it is in the history", || {
        squeezed(&deployer.run("history shop")).contains(&format!("RolledBack {}", deployer.name))
    });
}

#[test]
fn wait_on_an_application_ignores_the_release_from_before_its_change() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    let spec = |name| {
        let mut spec = app.release(name).steps([]).into_application();
        spec["settle"] = "2s".into();
        spec
    };
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec("v1")}));
    assert_mentions(&viewer.run("wait shop"), &["shop-1 is Complete"]);
    app.hub().patch(Kind::Application, "shop", json!({"spec": spec("v2")}));
    assert_mentions(&viewer.run("wait shop"), &["shop-2 is Complete"]);
    let last = app.stamped("shop-2");
    last.set_aborted(true);
    last.wait_phase("Aborted");
    last.delete();
    last.wait_gone();
    assert_eq!(viewer.try_run("wait application.baton.dev/shop", "").0, 4);
}

#[test]
fn it_is_a_kubectl_plugin_with_kubectls_flags_and_completions() {
    let app = App::new();
    app.release("v1").ship();
    let (folder, kubeconfig) = (tempfile::tempdir().unwrap(), sandbox().kubeconfig());
    std::os::unix::fs::symlink(baton(), folder.path().join("kubectl-baton")).unwrap();
    let run = |args: &[&str]| {
        let mut command = Command::new(&tools().kubectl);
        let output = command
            .arg("baton")
            .args(args)
            .arg("--kubeconfig")
            .arg(&kubeconfig)
            .env_clear()
            .env("PATH", folder.path())
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_mentions(&squeezed(&run(&["list", "-A"])), &[&format!("{} v1 shop Complete", app.namespace)]);
    assert_mentions(
        &run(&["-n", &app.namespace, "status", "release/v1", "--context", "hub"]),
        &["v1 serving"],
    );
    assert_mentions(&run(&["list", "--context", EARLY]), &["is it the hub?"]);
    assert_mentions(&run(&["completion", "bash"]), &["rollback", "--reason"]);
}

#[test]
fn the_kind_before_a_name_tells_an_application_from_a_release_of_that_name() {
    let app = App::new();
    app.release("shop").ship();
    app.release("v2").reach("staging");
    let viewer = Person::with_role(&app, "viewer");
    let wait = |name| viewer.try_run(&format!("wait {name}"), "").0;
    assert_eq!(["release/shop", "application/shop", "Release/v2"].map(wait), [0, 3, 3]);
    viewer.is_refused("wait shop", "write application/shop or release/shop");
    viewer.is_refused("wait application/v2", "there is no application v2");
    assert_eq!(viewer.json("list application/shop")["items"].as_array().unwrap().len(), 2);
}

#[test]
fn a_wait_fails_when_the_release_that_it_follows_is_deleted() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    app.ship_v1(4);
    viewer.is_refused("wait release/shop", "there is no Release shop");
    for (release, given) in [("v2", "shop"), ("v3", "v3")] {
        let pending = app.release(release).with_config(Kind::ConfigMap, "absent", json!({})).apply();
        pending.wait_phase("Pending");
        let mut wait = viewer.command(&format!("wait {given}")).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(wait.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.next().unwrap().contains("is Pending"));
        pending.delete();
        assert_eq!(lines.last().unwrap(), format!("{release} was deleted."));
        assert_eq!(wait.wait().unwrap().code(), Some(4));
    }
}

#[test]
fn a_rollback_needs_no_live_newest_release() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    app.ship_v1(4);
    let v2 = app.release("v2").ship();
    let v3 = app.release("v3").reach("staging");
    for release in [v3, v2] {
        release.set_aborted(true);
        release.wait_phase("Aborted");
    }
    assert!(deployer.run("status shop").contains("The Release that decides what runs is v2"));
    deployer.is_refused("rollback shop", "name a Release to ship again with --to");
    deployer.run("rollback shop --to v1");
    deployer.run("wait shop");
}
