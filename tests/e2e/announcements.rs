//! What a command says will happen is what happens, and the command that it ends in works.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::harness::*;

/// The arguments of the `baton` command that a text ends in.
#[track_caller]
fn last_command(text: &str) -> &str {
    text.lines().last().unwrap().split_once(": baton ").unwrap_or_else(|| panic!("{text}")).1
}

#[test]
fn a_wait_fails_when_its_release_is_overtaken_though_the_later_one_completes() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    app.break_pods(&BOTH, "v1", Fault::NeverReady);
    app.release("v1").replicas(1).steps([]).apply().wait_phase("Progressing");
    let mut wait = viewer.command("wait shop").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(wait.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_mentions(&lines.next().unwrap(), &["v1 is Progressing"]);
    app.release("v2").replicas(1).ship();
    assert_eq!(wait.wait().unwrap().code(), Some(4));
    assert_mentions(&String::from_iter(lines), &["v1 is Superseded"]);
}

#[test]
fn after_a_rollback_the_application_says_that_its_template_does_not_serve() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    let spec = |image| app.release(image).replicas(1).steps([]).into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec("v1")}));
    deployer.run("wait shop");
    app.hub().patch(Kind::Application, "shop", json!({"spec": spec("v2")}));
    deployer.run("wait shop");

    let said = deployer.run("rollback shop");
    assert_eq!(deployer.try_run("wait application/shop", "").0, 4);
    let name = said.split(' ').next().unwrap();
    assert_eq!(last_command(&said), format!("-n {} wait release/{name}", app.namespace));
    deployer.run(last_command(&said));
    assert_eq!(["shop", "application/shop"].map(|it| deployer.try_run(&format!("wait {it}"), "").0), [4, 4]);
    let status = || Status(app.hub().get(Kind::Application, "shop")["status"].take());
    let shown = eventually("the Application names the rollback", || {
        Some(status()).filter(|it| it.message().contains(&format!("{name}, a rollback to shop-1, serves")))
    });
    assert_eq!((shown.phase(), shown.is("Ready"), shown.is("Stalled")), ("Superseded", false, true));
    assert_mentions(&deployer.run("status shop"), &["is not what serves"]);

    deployer.run(last_command(shown.message()));
    deployer.run("wait application/shop");
    wait_until("the Application is ready", || status().is("Ready"));
}

#[test]
fn a_rollback_stays_in_todays_clusters_and_nothing_is_said_to_start_under_a_block() {
    let app = App::new();
    let operator = Person::with_role(&app, "emergency");
    app.release("v1").replicas(1).ship();
    let early = json!({"selector": {"matchLabels": {"wave": "early"}}});
    app.release("v2").replicas(1).placement(early.clone()).ship();
    app.wait_runs(&[LATE], "", "");

    app.hub()
        .create(Kind::RolloutBlock, json!({"metadata": {"name": "freeze"}, "spec": {"message": "Not now"}}));
    let said = operator.run("rollback shop");
    let rollback = app.stamped(said.split(' ').next().unwrap());
    assert_eq!(rollback.object()["spec"]["placement"], early);
    operator.run("abort shop");
    let retried = operator.run("retry shop");
    for text in [&said, &retried] {
        assert_mentions(text, &["It does not start", "freeze: Not now"]);
    }
    rollback.wait_phase("Blocked");

    let (_, pass) = retried.lines().last().unwrap().split_once(": baton ").unwrap();
    operator.run(pass);
    operator.run("wait shop");
    app.assert_runs(&[LATE], "", "");
}

#[test]
fn a_force_says_that_the_outage_goes_on_and_going_back_to_the_broken_release_asks() {
    let app = App::new();
    let operator = Person::with_role(&app, "emergency");
    let v1 = app.release("v1").replicas(1).ship();
    app.break_pods(&[EARLY], "v1", Fault::CrashAtOnce);
    v1.wait_phase("Degraded");
    let v2 = app.release("v2").replicas(1).apply();
    v2.wait_report("IncumbentUnhealthy", &["Nothing is serving"]);

    let said = operator.run("force shop --reason outage --yes");
    assert_mentions(&said, &["v2 gets no traffic", &format!("Nothing is serving in {EARLY}")]);
    v2.wait_achieved("staging");
    assert_eq!(app.serving(EARLY), "");
    assert_eq!(operator.try_run(last_command(&said), "y\n").0, 0);
    operator.run("wait shop");
    app.assert_runs(&BOTH, "v2=1", "v2=1");

    for verb in ["abort", "rollback"] {
        let (code, text) = operator.try_run(&format!("{verb} shop"), "");
        assert_mentions(&text, &["v1 was unhealthy when it was last seen", EARLY, "[y/N]"]);
        assert_eq!(code, 1);
    }
    assert_eq!((app.hub().names(Kind::Release).len(), &v2.object()["spec"]["aborted"]), (2, &Value::Null));
    assert_mentions(&operator.run("abort shop --yes"), &["no longer forced"]);
    assert!(!v2.wait_report("IncumbentUnhealthy", &["The abort waits for it"]).is("Forced"));
    assert_eq!(app.serving(EARLY), "v2=1");
}

#[test]
fn the_abort_of_an_incumbent_is_said_to_wait_for_its_contender() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    app.ship_v1(1);
    let v2 = app.release("v2").replicas(1).ship();
    app.release("v3").replicas(1).reach("staging");

    assert_mentions(last_command(&deployer.run("status v2")), &["status v3"]);
    let said = deployer.run("abort v2");
    assert_mentions(&said, &["Nothing moves yet", "incumbent of v3", "To go back to v1"]);
    v2.wait_phase("Complete");
    app.assert_runs(&BOTH, "v2=1 v3=1", "v2=1");
    deployer.run(last_command(&said));
    app.wait_runs(&BOTH, "v1=1", "v1=1");
}

#[test]
fn a_command_whose_reader_has_gone_is_still_carried_out() {
    let app = App::new();
    let operator = Person::with_role(&app, "emergency");
    let v1 = app.release("v1").with_config(Kind::ConfigMap, "absent", json!({})).apply();
    v1.wait_phase("Pending");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(operator.command("force shop --reason outage --yes").stdout(writer).status().unwrap().success());
    assert_eq!(v1.object()["metadata"]["annotations"]["baton.dev/force-continue"], "outage");
}
