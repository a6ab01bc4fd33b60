//! Edits by hand are reverted. `scale` and `suspend` are the ways to step in.

use crate::harness::*;

fn scale_by_hand(app: &App, member: &str, deployment: &str, replicas: u32) {
    app.member(member).patch(Kind::Deployment, deployment, json!({"spec": {"replicas": replicas}}));
}

#[test]
fn a_deleted_deployment_or_service_comes_back() {
    let app = App::new();
    app.release("v1").ship();
    for (member, kind, name) in [(EARLY, Kind::Deployment, "v1-web"), (LATE, Kind::Service, "shop")] {
        app.member(member).delete(kind, name);
        wait_until(&format!("{name} is back"), || app.member(member).find(kind, name).is_some());
    }
    app.wait_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn scaling_by_hand_is_reverted_and_an_old_release_stays_at_zero() {
    let app = App::new();
    app.ship_v1(4);
    app.release("v2").ship();
    app.forbid("v1");
    scale_by_hand(&app, EARLY, "v2-web", 7);
    scale_by_hand(&app, LATE, "v1-web", 3);
    app.wait_runs(&BOTH, "v2=4", "v2=4");

    app.require_endpoints(&[EARLY], 0);
    scale_by_hand(&app, EARLY, "v2-web", 1);
    app.wait_runs(&BOTH, "v2=4", "v2=4");
}

#[test]
fn an_edited_selector_is_restored() {
    let app = App::new();
    app.release("v1").ship();
    let selector = || app.member(EARLY).get(Kind::Service, "shop")["spec"]["selector"].take();
    let original = selector();
    for edit in [json!({"baton.dev/release": "other"}), json!({"added": "by-hand"})] {
        app.member(EARLY).patch(Kind::Service, "shop", json!({"spec": {"selector": edit}}));
        wait_until("the selector is restored", || selector() == original);
    }
    app.wait_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn a_deleted_target_comes_back_and_nothing_moves_meanwhile() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").reach("canary");
    let serving = BOTH.map(|member| app.serving_pods(member));
    app.wait_targets("v2");
    for kind in Kind::TARGETS {
        app.hub().delete(kind, "v2");
        wait_until(&format!("the {kind:?} is back"), || app.hub().find(kind, "v2").is_some());
    }
    v2.wait_phase("WaitingForCommand");
    assert_eq!(BOTH.map(|member| app.serving_pods(member)), serving);
    v2.finish();
}

#[test]
fn a_suspended_cluster_is_left_alone_while_the_other_goes_on() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(4);
    let suspend = |why: Value| json!({"metadata": {"annotations": {"baton.dev/suspend": why}}});
    hub().patch(Kind::Cluster, LATE, suspend(json!("maintenance")));
    // A fresh controller has certainly seen the annotation.
    fleet.start_controller(&[]);

    let v2 = app.release("v2").steps([]).apply();
    app.wait_runs(&[EARLY], "v2=4", "v2=4");
    v2.wait_for("says which cluster is suspended", |it| {
        it.message().contains(LATE) && it.message().contains("suspend")
    });
    assert_eq!(app.member(LATE).names(Kind::Deployment), ["v1-web"]);

    hub().patch(Kind::Cluster, LATE, suspend(Value::Null));
    v2.wait_phase("Complete");
}

#[test]
fn a_deployment_that_loses_batons_label_gets_it_back() {
    let app = App::new();
    app.ship_v1(4);
    let edit = json!({"metadata": {"labels": {"baton.dev/application": null}}, "spec": {"replicas": 6}});
    app.member(LATE).patch(Kind::Deployment, "v1-web", edit);
    app.wait_runs(&BOTH, "v1=4", "v1=4");
}

#[test]
fn scale_changes_the_full_size_everywhere_or_in_one_cluster_and_is_not_inherited() {
    let app = App::new();
    let v1 = app.ship_v1(4);
    v1.annotate("scale", "200%");
    app.wait_runs(&BOTH, "v1=8", "v1=8");

    v1.annotate("scale", format!("{EARLY}=150%"));
    app.wait_runs(&[EARLY], "v1=6", "v1=6");
    app.wait_runs(&[LATE], "v1=4", "v1=4");

    app.release("v2").ship();
    app.assert_runs(&BOTH, "v2=4", "v2=4");
}

#[test]
fn a_suspended_release_writes_nothing_to_members_and_keeps_reporting() {
    let app = App::new();
    app.ship_v1(4);
    let v2 = app.release("v2").reach("staging");
    v2.annotate("suspend", "debugging");
    v2.target("canary");
    v2.wait_mention("debugging");

    scale_by_hand(&app, EARLY, "v1-web", 6);
    app.break_pods(&[LATE], "v2", Fault::CrashAtOnce);
    v2.wait_for("is reported unhealthy", |status| status.condition("Healthy")["status"] == "False");
    app.fix_pods(&[LATE], "v2");
    remains("nothing is written", || app.sizes(EARLY) == "v1=6 v2=1" && app.sizes(LATE) == "v1=4 v2=1");

    v2.annotate("suspend", Value::Null);
    v2.wait_achieved("canary");
    app.assert_runs(&BOTH, "v1=2 v2=2", "v1=2 v2=2");
}

/// A pod that repeats a key in each list where a create allows that and an apply does not.
fn repeating(mut pod: Value) -> Value {
    let env = [("MODE", "a"), ("EARLIER", "$(MODE)"), ("MODE", "b-$(MODE)")];
    pod["containers"][0]["env"] =
        env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    pod["containers"][0]["ports"] = ["http", "metrics"]
        .iter()
        .map(|name| json!({"name": name, "containerPort": 8080, "protocol": "TCP"}))
        .collect();
    pod["hostAliases"] =
        ["a", "b"].iter().map(|host| json!({"ip": "127.0.0.1", "hostnames": [host]})).collect();
    pod["imagePullSecrets"] = json!([{"name": "pull"}, {"name": "pull"}]);
    pod
}

#[test]
fn what_only_a_create_accepts_is_installed_repaired_and_changed_as_it_is_written() {
    let app = App::new();
    let member = app.member(LATE);
    let fields = json!({"text": {"type": "string"}, "any": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}});
    member.create(Kind::CustomResourceDefinition, json!({"metadata": {"name": "triggerauthentications.keda.sh"}, "spec": {
        "group": "keda.sh", "scope": "Namespaced", "names": {"kind": "TriggerAuthentication", "plural": "triggerauthentications"},
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    }}));
    let plain = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]});
    let mut hook = crate::hooks::hook(&app, "greet", "pre-install", 0);
    hook["spec"]["template"]["spec"] = repeating(plain.clone());
    let ship = |name: &str, job: &Value, custom: Value| {
        let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "cron"},
            "spec": {"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": job}}}}});
        let custom = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "TriggerAuthentication", "metadata": {"name": "it"}, "spec": custom});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "it"}, "secrets": [{"name": "a"}, {"name": "a"}]});
        let pod = repeating(json!({"containers": [{"name": "main", "image": name}]}));
        let draft = app.release(name).replicas(1).set("spec/manifests/0/spec/template/spec", pod);
        let all = [cron, custom, account, hook.clone(), secret("pull", "YQ==")];
        all.into_iter().fold(draft, Draft::with).placement(json!({"regions": [{"name": "us"}]})).ship();
    };
    let stored = |kind, name: &str| {
        let mut object = member.get(kind, name);
        let place = object.pointer_mut("/spec/jobTemplate").map(Value::take);
        place.unwrap_or(object)["spec"]["template"]["spec"].take()
    };
    let custom = || {
        let found = kubectl(&[
            "--context",
            LATE,
            "-n",
            &app.namespace,
            "get",
            "triggerauthentications.keda.sh",
            "it",
            "-o=json",
        ]);
        serde_json::from_str::<Value>(&found).unwrap()["spec"].take()
    };

    let (mut job, long) = (repeating(plain.clone()), json!({"k".repeat(2000): 1, "null": null}));
    (job["serviceAccountName"], job["priorityClassName"]) = ("it".into(), "high".into());
    ship("v1", &job, json!({"text": null, "any": long}));
    for (kind, name) in [(Kind::Deployment, "v1-web"), (Kind::Job, "v1-pre-greet"), (Kind::CronJob, "cron")] {
        assert_eq!(stored(kind, name), repeating(stored(kind, name)), "{name}");
    }
    assert_eq!(custom(), json!({"any": long}));

    let before = stored(Kind::Deployment, "v1-web");
    let edit =
        json!({"spec": {"template": {"spec": {"hostAliases": [{"ip": "127.0.0.1", "hostnames": ["c"]}]}}}});
    member.patch(Kind::Deployment, "v1-web", edit);
    wait_until("the edit is reverted", || stored(Kind::Deployment, "v1-web") == before);

    let mut job = repeating(plain.clone());
    job["containers"][0]["env"][0]["value"] = "c".into();
    ship("v2", &job, json!({"text": "a", "any": {"other": null}}));
    let cron = stored(Kind::CronJob, "cron");
    assert_eq!(cron["containers"][0]["env"], job["containers"][0]["env"]);
    assert_eq!([&cron["serviceAccountName"], &cron["priorityClassName"]], [&Value::Null; 2]);
    assert_eq!(custom(), json!({"text": "a", "any": {"other": null}}));

    ship("v3", &plain, json!({"text": null}));
    let cron = stored(Kind::CronJob, "cron").to_string();
    assert!(
        ["env", "ports", "hostAliases", "imagePullSecrets"].iter().all(|list| !cron.contains(list)),
        "{cron}"
    );
    assert!(custom()["text"].is_null() && custom()["any"].is_null(), "{}", custom());
}
