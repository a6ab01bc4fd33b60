//! Helm's hooks.

use crate::harness::*;

/// Its image is that of a release called `name`, so that it can be broken like one.
pub fn hook(app: &App, name: &str, events: &str, weight: i32) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": format!("{}:{name}", app.namespace)}]});
    let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations},
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}}})
}

#[test]
fn hooks_run_in_order_around_the_pods_and_the_others_are_named() {
    let app = App::new();
    let hooks = [
        hook(&app, "setup", "pre-install", 0),
        hook(&app, "zfirst", "pre-upgrade", -5),
        hook(&app, "second", "pre-upgrade", 1),
        hook(&app, "tell", "post-install, post-upgrade", 0),
        hook(&app, "tidy", "pre-delete", 0),
        hook(&app, "check", "test", 0),
    ];
    let chart = Chart::create().with("templates/hooks.yaml", &hooks.map(|it| it.to_string()).join("\n---\n"));
    let repository = Repository::of(&chart, &["1.0.0"]);
    let draft = |name| app.release(name).chart(&repository.url, "1.0.0", json!({"replicaCount": 2}));
    let jobs = || app.member(LATE).names(Kind::Job);
    let v1 = draft("v1").ship();
    assert_eq!(jobs(), ["v1-post-tell", "v1-pre-setup"]);
    assert_eq!(
        v1.status().0["notes"],
        json!(["Job tidy is a hook for pre-delete, which Baton does not run."])
    );

    ["zfirst", "second", "tell"].iter().for_each(|name| app.break_pods(&[LATE], name, Fault::NeverReady));
    let v2 = draft("v2").target("canary").apply();
    for (name, count) in [("zfirst", 3), ("second", 4)] {
        v2.wait_report("Progressing", &[&format!("{LATE}: running the hook Job v2-pre-{name}")]);
        wait_until("its Job exists", || jobs().contains(&format!("v2-pre-{name}")));
        assert_eq!((jobs().len(), app.sizes(LATE)), (count, "v1=2".into()));
        app.fix_pods(&[LATE], name);
    }
    v2.wait_achieved("canary");
    assert_eq!(jobs().len(), 4);
    v2.target("full");
    v2.wait_report("Progressing", &["post hooks", "v2-post-tell"]);
    app.assert_runs(&BOTH, "v2=2", "v2=2");
    app.fix_pods(&[LATE], "tell");
    v2.wait_phase("Complete");

    app.member(LATE).delete_all(Kind::Job);
    v2.set_aborted(true);
    v2.wait_phase("Aborted");
    v2.delete();
    v2.wait_gone();
    v1.wait_report("Complete", &["rollout is complete"]);
    assert_eq!(jobs(), [""; 0], "a rollback runs no hook again");
    wait_until("the Jobs of v2 are gone", || {
        app.member(EARLY).names(Kind::Job) == ["v1-post-tell", "v1-pre-setup"]
    });
}

#[test]
fn a_failed_hook_fails_the_contender_even_under_force_and_runs_again_once_deleted() {
    let app = App::new();
    app.ship_v1(2);
    app.break_pods(&[LATE], "migrate", Fault::CrashAtOnce);
    let v2 =
        app.release("v2").replicas(2).with(hook(&app, "migrate", "pre-upgrade", 0)).target("full").apply();
    v2.force();
    v2.wait_report("ContenderUnhealthy", &[LATE, "HookFailed", "Job v2-pre-migrate", "delete it"]);
    app.assert_runs(&[LATE], "v1=2", "v1=2");
    app.fix_pods(&[LATE], "migrate");
    app.member(LATE).delete(Kind::Job, "v2-pre-migrate");
    v2.wait_phase("Complete");

    app.break_pods(&[LATE], "migrate", Fault::ImageMissing);
    let v3 =
        app.release("v3").with(hook(&app, "migrate", "pre-upgrade", 0)).strategy("progressDeadline", "8s");
    v3.strategy("onFailure", "Abort").apply().wait_report("Aborted", &["HookOverdue"]);
}
