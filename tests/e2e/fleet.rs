//! One Application in three members that differ, through batches, an abort and a rollback, and a fleet that changes.

use baton::sandbox::HUB;

use crate::dashboard::page_of;
use crate::harness::*;

/// Each member, with its size and its Secret's value. The hub is the Cluster `third`.
const MEMBERS: [(&str, usize, &str); 3] = [(EARLY, 3, "ZXU="), (LATE, 2, "YWxs"), (HUB, 1, "YWxs")];
const AWKWARD: &str = "a\"b'\n{c}: ${cluster.name}";

fn template(app: &App, image: &str) -> Value {
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "shop"},
        "spec": {"rules": [{"host": "unset.test"}]}});
    let size = |size: u32| json!([{"target": {"kind": "Deployment", "name": "web"}, "merge": {"spec": {"replicas": size}}}]);
    let env =
        json!({"containers": [{"name": "main", "env": [{"name": "DB", "value": "${cluster.vars.db}"}]}]});
    let overrides = json!([
        {"patches": [
            {"target": {"kind": "Ingress"}, "json": [{"op": "replace", "path": "/spec/rules/0/host", "value": "${cluster.name}.test"}]},
            {"target": {"kind": "Deployment"}, "merge": {"spec": {"template": {"spec": env}}}},
        ]},
        {"clusters": {"matchLabels": {"baton.dev/region": "eu"}}, "patches": size(3),
            "config": [{"kind": "Secret", "name": "login", "from": "login-eu"}]},
        {"clusters": {"matchLabels": {"baton.dev/cluster": "third"}}, "patches": size(1)},
    ]);
    let (mut staging, mut full) = (step("staging", [100, 100], [0, 100]), step("full", [0, 100], [0, 100]));
    (staging["clusters"], staging["optional"]) = (json!({"matchLabels": {"env": "staging"}}), true.into());
    full["batch"] = 1.into();
    let draft = app.release(image).replicas(2).with(ingress).with_config(Kind::Secret, "login", json!({}));
    let draft = draft.incremental().strategy("steps", json!([staging, full])).target("full");
    draft.set("spec/overrides", overrides).placement(json!({"follow": true})).into_application()
}

fn images(app: &App, member: &str) -> Vec<Value> {
    app.pods_of(member, "web").iter().map(|it| it["spec"]["containers"][0]["image"].clone()).collect()
}

/// Each member has that image, at its own size and with its own Secret.
#[track_caller]
fn wait_all_run(app: &App, image: &str) {
    for (member, size, login) in MEMBERS {
        wait_until(&format!("{member} runs {image}"), || {
            images(app, member) == vec![json!(app.image(image)); size]
        });
        assert_eq!(app.config_in(member, &app.pods_of(member, "web")[0]["spec"]).1, login, "{member}");
    }
}

fn host(app: &App, member: &str) -> Value {
    app.member(member).get(Kind::Ingress, "shop")["spec"]["rules"][0]["host"].take()
}

fn add_hub(name: &str, spec: Value) {
    hub().create(Kind::Cluster, json!({"metadata": {"name": name}, "spec": spec}));
}

#[test]
fn members_that_differ_take_batches_an_abort_and_a_rollback_and_then_one_joins_and_another_drains() {
    let fleet = Exclusive::take();
    let app = fleet.app().with_hub_as_member();
    let (admin, edit) =
        (Person::admin(&app), |spec| app.hub().patch(Kind::Application, "shop", json!({"spec": spec})));
    let set_db = |cluster, db| hub().patch(Kind::Cluster, cluster, json!({"spec": {"vars": {"db": db}}}));
    fleet.allow_hub_as_member();
    add_hub("third", json!({"vars": {"db": "third"}}));
    set_db(EARLY, AWKWARD);
    for (name, value) in [("login", "YWxs"), ("login-eu", "ZXU=")] {
        app.hub().create(Kind::Secret, secret(name, value));
    }

    // Its mistake is for one cluster alone, and it does not start when that cluster goes.
    let entry = json!({"clusters": {"matchLabels": {"baton.dev/cluster": "third"}}, "patches": [{"target": {"kind": "Ingress"}, "merge": {}}]});
    let mistyped = app
        .release("mistyped")
        .set("spec/application", "other")
        .set("spec/overrides", json!([entry]))
        .apply();
    mistyped.wait_phase("Invalid");

    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": template(&app, "v1")}));
    wait_until("the Application names the missing variable", || {
        let status = app.hub().get(Kind::Application, "shop")["status"].to_string();
        ["Invalid", "in cluster member-2, overrides[0].patches[1]", "no spec.vars.db"]
            .iter()
            .all(|it| status.contains(it))
    });
    assert!(BOTH.iter().all(|it| app.member(it).find(Kind::Namespace, &app.namespace).is_none()));
    set_db(LATE, "us");
    app.stamped("shop-1").wait_phase("Complete");
    wait_all_run(&app, "v1");
    MEMBERS.iter().for_each(|(member, size, _)| app.require_endpoints(&[member], *size));
    assert_eq!(MEMBERS.map(|it| host(&app, it.0)), ["member-1.test", "member-2.test", "third.test"]);
    assert_eq!(app.pods_of(EARLY, "web")[0]["spec"]["containers"][0]["env"][0]["value"], AWKWARD);

    // The second batch fails, so the third never begins.
    app.break_pods(&[LATE], "v2", Fault::CrashAtOnce);
    let untouched = app.pod_uids(HUB, "web");
    edit(template(&app, "v2"));
    let second = app.stamped("shop-2");
    second.wait_report("ContenderUnhealthy", &["batch 2 of 3", LATE]);
    let status = Vec::from_iter(admin.run("status shop").split_whitespace().map(String::from)).join(" ");
    assert_mentions(
        &status,
        &["passed over", "Batch 2 of 3 Done 1 member-1 Moving 1 member-2 Waiting 1 third"],
    );
    let served = admin.dashboard();
    let browser = Browser::on(&served);
    browser.open(&page_of(&app, "shop-2"));
    browser.wait_for("main", &["Batch 2 of 3", "third passed over waiting"]);
    browser.assert_legible("batches");
    drop(browser);
    assert_mentions(&admin.run("history shop"), &["StepPassedOver", "BatchStarted"]);
    admin.run("abort shop");
    second.wait_phase("Aborted");
    wait_all_run(&app, "v1");
    assert_eq!(app.pod_uids(HUB, "web"), untouched);

    edit(template(&app, "v3"));
    app.stamped("shop-3").wait_phase("Complete");
    wait_all_run(&app, "v3");

    // A variable of one cluster replaces the pods of that one alone.
    let others = [EARLY, HUB].map(|it| app.pod_uids(it, "web"));
    set_db(LATE, "us-2");
    app.stamped("shop-4").wait_phase("Complete");
    assert_eq!([EARLY, HUB].map(|it| app.pod_uids(it, "web")), others);
    assert_mentions(&admin.run("diff shop"), &["+++ shop-4: Deployment web, in member-2", "us-2"]);
    assert_mentions(&admin.run("diff shop --cluster third"), &["installs the same as shop-3 in third"]);
    admin.is_refused("diff shop --cluster nowhere", "member-1, member-2, third");

    assert_mentions(&admin.run("wait shop --timeout 1m"), &["shop-4 is Complete"]);

    admin.run("rollback shop --to shop-1");
    wait_all_run(&app, "v1");
    assert_eq!(app.pods_of(LATE, "web")[0]["spec"]["containers"][0]["env"][0]["value"], "us");

    admin.is_refused("cluster remove third", &format!("still runs {}/shop", app.namespace));
    let (code, text) = admin.try_run("cluster drain third --reason closing", "n\n");
    assert!(code == 1 && text.contains("Will move") && text.contains("nothing was changed"), "{text}");
    app.require_endpoints(&[HUB], 0);
    assert_mentions(
        &admin.run("cluster drain third --reason closing --yes --timeout 1m"),
        &["cluster/third drained"],
    );
    assert_eq!(app.hub().names(Kind::Deployment), [""; 0]);
    admin.run("cluster remove third");

    // The replacement's pods are broken at first, and the cluster that it replaces keeps serving.
    let untouched = app.pod_uids(LATE, "web");
    app.break_pods(&[HUB], "v1", Fault::CrashAtOnce);
    add_hub("fourth", json!({"region": "eu", "vars": {"db": "mistyped"}}));
    fleet.wait_reachable("fourth", true);
    admin.is_refused(
        "cluster drain member-1 --reason old --yes --timeout 4s",
        "it first has to serve in fourth",
    );
    wait_until("the join is held", || admin.json("status shop")["phase"] == "ContenderUnhealthy");
    let browser = Browser::on(&served);
    browser.open(&page_of(&app, admin.json("status shop")["name"].as_str().unwrap()));
    browser.wait_for("main", &["Ships again shop-", "Joins fourth", "fourth passed over held"]);
    browser.assert_legible("follow");
    drop(browser);
    assert_mentions(&admin.run("cluster list"), &["Reachable,Draining", "member-1 is draining: old"]);
    set_db("fourth", "fourth");
    wait_until("the join begins again with the corrected variable", || {
        app.pods_of(HUB, "web").iter().any(|it| it["spec"]["containers"][0]["env"][0]["value"] == "fourth")
    });
    app.require_endpoints(&[EARLY], 0);
    app.fix_pods(&[HUB], "v1");
    assert_mentions(
        &admin.run("cluster drain -l wave=early --reason old --timeout 1m"),
        &["cluster/member-1 drained"],
    );
    assert_eq!((images(&app, EARLY).len(), images(&app, HUB)), (0, vec![json!(app.image("v1")); 3]));
    assert_eq!((host(&app, HUB), app.pod_uids(LATE, "web")), (json!("fourth.test"), untouched));
    assert_eq!(app.config_in(HUB, &app.pods_of(HUB, "web")[0]["spec"]).1, "ZXU=");
    assert_mentions(admin.json("status shop")["name"].as_str().unwrap(), &["rollback"]);

    assert_eq!(mistyped.status().phase(), "Invalid");

    admin.is_refused("cluster drain member-2 fourth --reason all --yes --timeout 1m", "nowhere else to go");
    assert_mentions(&admin.run("cluster uncordon member-2 fourth"), &["cluster/fourth uncordoned"]);
    assert_mentions(&admin.run("cluster cordon member-1"), &["cluster/member-1 cordoned"]);
    // An earlier test may have put its kubeconfig back by hand.
    admin.run("cluster join --context member-2");
    assert_mentions(
        &admin.run("cluster remove member-2 --leave-running"),
        &["still runs", "secret/member-2 deleted"],
    );
    assert_eq!(admin.json("cluster list -l baton.dev/region=eu")["items"][1]["unschedulable"], true);
}
