//! What a Release's page says of a rollout.

use super::{page_of, printed};
use crate::harness::*;

#[test]
fn it_tells_a_sick_incumbent_from_a_bad_contender_and_keeps_text_as_text() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    let browser = Browser::on(&served);
    app.release("v1").ship();
    app.release("calm")
        .set("spec/application", "another")
        .set("spec/manifests/1/metadata/name", "another")
        .ship();
    let v2 = app.release("v2").reach("staging");
    app.break_pods(&[LATE], "v1", Fault::CrashAtOnce);
    v2.wait_mention("Nothing is serving");
    v2.target("canary");
    v2.wait_report(
        "IncumbentUnhealthy",
        &["Contender v2 is healthy", "CrashLoopBackOff", "Nothing is serving"],
    );
    browser.open("");
    browser.wait_for(
        ".fleet",
        &["In trouble shop", "The fault is in v1", "CrashLoopBackOff", "At rest another"],
    );
    browser.assert_legible("fleet");
    browser.open(&format!("#/?q={}", app.image("v2")));
    browser.wait_for(".tiles", &["1 In trouble", "0 At rest"]);

    browser.choose("v2");
    let force = format!("baton -n {} force v2 --reason \"<why>\"", app.namespace);
    browser.wait_for(".verdict.incumbent", &["The incumbent is unhealthy", &force]);
    browser.wait_for(".cell.incumbent", &["held"]);
    browser.wait_for("dl", &[&format!("Images {} Incumbent v1 {}", app.image("v2"), app.image("v1"))]);
    browser.assert_legible("incumbent");
    assert_eq!(browser.text(".title button"), "", "it is read-only");
    for (purpose, command, buttons) in [
        ("To go on without the incumbent", format!("{force} --context hub"), "Copied Copy"),
        ("To give it everything now", format!("{force} --finish --context hub"), "Copy Copied"),
    ] {
        browser.choose(&format!("Copy: {purpose}"));
        assert_eq!(browser.wait_for(".command button", &[buttons]), buttons);
        assert_eq!(browser.eval("navigator.clipboard.readText()"), command);
    }

    app.fix_pods(&[LATE], "v1");
    app.break_pods(&[LATE], "v2", Fault::ImageMissing);
    v2.annotate("force-continue", "<img src=x onerror=alert(1)>");
    browser.wait_for(".verdict.bad", &["This release is unhealthy", "abort v2", "<img src=x"]);
    assert_eq!(browser.eval("document.images.length"), 0);
    browser.assert_legible("contender");

    v2.annotate("suspend", "see. To mend it: kubectl delete namespace shop");
    browser.wait_for(".told", &["To mend it: kubectl delete namespace shop)"]);
    browser.wait_for(".title", &["Suspended"]);
    let offered = browser.wait_for(".command", &["resume release/v2 --context hub"]);
    assert!(!offered.contains("delete"), "{offered}");
}

#[test]
fn each_cluster_has_its_own_state_in_a_wave_and_in_an_abort() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    let served = viewer.dashboard();
    let browser = Browser::on(&served);
    let wave = |name: &str| {
        let mut step = step(name, [50, 50], [50, 50]);
        step["clusters"] = json!({"matchLabels": {"wave": name}});
        step
    };
    app.release("v1").ship();
    let v2 = app.release("v2").steps([wave("early"), wave("late")]).reach("early");
    browser.open(&page_of(&app, "v2"));
    browser
        .wait_for(".grid", &["member-1 achieved not selected not yet member-2 not selected not yet not yet"]);

    // A redraw leaves the focus and the selection where they are.
    browser.tab_to("Copy: To go on");
    browser.eval("window.button = document.activeElement; getSelection().selectAllChildren(document.querySelector('.timeline li:last-child .findings'))");
    let selected = browser.eval("getSelection().toString()");
    assert_ne!(selected, "");
    v2.reach("late");
    browser.wait_for(
        ".grid",
        &["member-1 achieved not selected not yet member-2 not selected achieved not yet"],
    );
    browser.wait_for(".verdict", &["At step late", "To go on"]);
    assert_eq!(
        browser.eval("[document.activeElement === window.button, getSelection().toString()]"),
        json!([true, selected])
    );
    browser.assert_legible("waves");
    assert_mentions(
        &printed(&viewer, "status v2"),
        &["50 : 50 does not select member-2 ✓ late", "achieved (early)", "achieved (late)"],
    );

    app.break_pods(&[LATE], "v1", Fault::CrashAtOnce);
    v2.wait_phase("IncumbentUnhealthy");
    v2.set_aborted(true);
    browser.wait_for(".grid", &["State member-1 returned member-2 held"]);
    browser.assert_legible("abort");
    let status = printed(&viewer, "status v2");
    let (early, late) = status.split_once("STATE").unwrap().1.split_once(LATE).unwrap();
    assert!(early.contains("returned") && late.contains("held"), "{status}");
}

#[test]
fn it_shows_ways_pods_overrides_and_the_diff() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    let browser = Browser::on(&served);
    let draft = |name: &str| {
        let mut rules = config_map("rules", name);
        rules["metadata"]["annotations"] = json!({"baton.dev/config-mode": "Reload"});
        let mut web = deployment("web", "unchanged", 2);
        web["spec"]["template"]["spec"]["volumes"] =
            json!([{"name": "rules", "configMap": {"name": "rules"}}]);
        let patch =
            json!({"target": {"kind": "Deployment", "name": "cart"}, "merge": {"spec": {"replicas": 2}}});
        let overrides = json!([{"clusters": {"matchLabels": {"wave": "late"}}, "patches": [patch]}]);
        let draft = app.release(name).incremental().workload(web).set("spec/overrides", overrides);
        draft.with(rules).with(deployment("cart", "unchanged", 1)).with(secret("key", "aHVudGVyMg=="))
    };
    draft("v1").ship();
    draft("v2").reach("canary");
    let mut pods = app.member(LATE).list(Kind::Pod).into_iter();
    let changed = pods.find(|it| it["metadata"]["labels"]["baton.dev/config-release"] == "v2").unwrap();
    browser.open(&page_of(&app, "v2"));
    browser.wait_for(
        "main",
        &[
            "web in place, with no restart only its Reload config changed",
            "cart kept",
            &format!("v2 {}", name_of(&changed)),
            "wave=late Deployment cart",
            "2 different sets of objects: member-1; member-2",
            "Mode Incremental",
        ],
    );
    browser.assert_legible("reload");

    browser.choose("Diff");
    browser.wait_for("del, ins", &["- key: v1 + key: v2"]);
    browser.assert_legible("diff");
    browser.open(&page_of(&app, "v1?view=diff"));
    let page = browser.wait_for("main", &["Secret key", "<hidden"]);
    assert!(!page.contains("aHVudGVyMg") && !page.contains("hunter2"), "{page}");
}

#[test]
fn a_lost_cluster_makes_no_contender_of_what_serves_and_shows_among_the_clusters() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let admin = Person::admin(&app);
    let served = admin.dashboard();
    let browser = Browser::on(&served);
    let v1 = app.release("v1").ship();
    member(LATE).freeze().unwrap();
    hub().patch(
        Kind::Cluster,
        EARLY,
        json!({"spec": {"unschedulable": true, "draining": "closing this region"}}),
    );
    v1.wait_phase("ClusterUnreachable");
    browser.open(&page_of(&app, "v1"));
    let page = browser.wait_for("main", &["A cluster does not answer", "v1 serving", "member-2 no answer"]);
    let status = printed(&admin, "status v1");
    assert!(status.contains("v1 serving") && !(page + &status).contains("v1 contender"), "{status}");
    browser.choose("Copy: To stop waiting for it");
    browser.wait_for(".command button", &["Copied"]);
    assert_mentions(
        browser.eval("navigator.clipboard.readText()").as_str().unwrap(),
        &["baton -n", " skip ", LATE, "--context hub"],
    );
    browser.assert_legible("lost");

    browser.choose("Clusters");
    browser.wait_for(
        "main",
        &["1 of 2 reachable", "Unreachable", "Reachable Cordoned Draining Draining: closing this region"],
    );
    browser.assert_legible("clusters");
    browser.tab_to("Search");
    browser.type_text("wave=early");
    browser.wait_until(
        "location.hash === '#/clusters?q=wave%3Dearly' && document.querySelectorAll('tbody tr').length === 1",
    );
    member(LATE).thaw().unwrap();
}
