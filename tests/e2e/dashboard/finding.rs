//! Finding one's way: the fleet, an application's past, and what is not there.

use super::{invalid, page_of, printed};
use crate::harness::*;

#[test]
fn an_applications_past_is_linked_and_raises_no_alarm() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    let served = viewer.dashboard();
    let browser = Browser::on(&served);
    let namespace = &app.namespace;
    browser.open("");
    let ship = format!("baton -n {namespace} ship APP -f PATH --context hub");
    browser.wait_for("main", &[&format!("no applications in the namespace {namespace}"), &ship]);
    browser.assert_legible("empty");

    invalid(&app, "bad", "shop").wait_phase("Invalid");
    browser.wait_for(".tiles", &["1 In trouble"]);
    app.release("v1")
        .set("metadata/annotations", json!({"baton.dev/force-continue": "the night of the outage"}))
        .ship();
    app.release("v2").ship();
    app.stamped("v1").wait_phase("Superseded");
    browser.wait_for(".tiles", &["0 In trouble", "1 At rest"]);
    assert!(!printed(&viewer, "list").contains("Invalid"));
    let listed = viewer.json("list shop")["items"].take();
    assert_eq!(
        (&listed[0]["name"], &listed[2]["name"], &listed[2]["blame"]),
        (&json!("v2"), &json!("bad"), &Value::Null)
    );

    let mut titles = vec![browser.eval("document.title")];
    for (link, phrases) in [
        ("v2", &["Releases of shop v2 Complete v1 Superseded bad Invalid"][..]),
        ("bad", &["no longer decides what runs", "The newest is v2"]),
        ("v1", &["Steps full reached", "Superseded A later Release replaced it"]),
        (
            "All Releases, and the whole history",
            &["History", "Forced v1", "the night of the outage", "Invalid bad"],
        ),
    ] {
        browser.choose(link);
        browser.wait_for("main", phrases);
        assert_eq!(browser.eval("document.querySelectorAll('tbody:empty').length"), 0, "after {link}");
        browser.assert_legible(&format!("past-{}", titles.len()));
        let title = browser.eval("document.title");
        assert!(!titles.contains(&title), "{title}");
        titles.push(title);
    }
    browser.choose("Show only commands");
    assert!(!browser.wait_for("main", &["Show everything", "Forced v1"]).contains("Step Achieved"));

    for (address, phrase) in [
        (page_of(&app, "v9"), format!("Not found There is no Release v9 in the namespace {namespace}.")),
        (page_of(&app, "applications/cart"), "Not found There is no application cart".into()),
        (page_of(&app, "a%2Fb"), "Not found That is not a name".into()),
        (page_of(&app, "bad?view=diff"), "There is no diff".into()),
        ("#/a/b/c/d".into(), "Not found The dashboard has no such page.".into()),
        ("#/default/v1".into(), "Not allowed".into()),
        ("#/clusters".into(), "takes a ClusterRoleBinding".into()),
    ] {
        browser.open(&address);
        browser.wait_for("main", &[&phrase]);
    }
}

#[test]
fn the_fleet_keeps_its_search_in_the_address_and_its_place_on_the_way_back() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    let browser = Browser::on(&served);
    (100..210).for_each(|index| drop(invalid(&app, &format!("r{index}"), &format!("app{index}"))));
    let waiting = app.release("v1").with_config(Kind::ConfigMap, "absent", json!({})).into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": waiting}));
    browser.resize(1360, 500);
    browser.open("");
    browser.wait_for("main", &["110 In trouble", "1 Under way", "Page 1 of 2"]);

    browser.tab_to("r115");
    let place = browser.eval("scrollY");
    assert!(place.as_f64().unwrap() > 500.0, "{place}");
    browser.press("Enter");
    browser.wait_for(".verdict", &["This release cannot be installed"]);
    browser.eval("history.back()");
    browser.wait_for("h1", &["Fleet"]);
    assert_eq!((browser.eval("scrollY"), browser.focused()), (place, "r115".into()));

    browser.eval("document.querySelector('.pager a').focus()");
    browser.choose("Next");
    browser.wait_for(".fleet", &["Page 2 of 2", "app209", "Under way shop", "absent"]);

    browser.open("");
    browser.tab_to("Search");
    ["app", "2"].into_iter().for_each(|letters| browser.type_text(letters));
    browser.wait_for(".tiles", &["10 In trouble", "0 Under way"]);
    browser.choose("0 Under way");
    browser.wait_for("main", &["No application matches"]);
    assert_eq!(browser.eval("location.hash"), "#/?q=app2&state=moving");
    browser.open("#/?q=app2&state=trouble");
    assert_eq!(
        browser.eval("[search.value, document.querySelectorAll('tbody tr:not(.group)').length]"),
        json!(["app2", 10])
    );

    browser.open(&page_of(&app, "applications/shop"));
    browser.wait_for(".verdict", &["Application shop: Pending", "absent"]);
}

#[test]
fn with_the_database_a_deleted_release_stays_in_the_history() {
    let (fleet, folder) = (Exclusive::take(), tempfile::tempdir().unwrap());
    let url = format!("sqlite://{}/history.db?mode=rwc", folder.path().display());
    fleet.start_controller(&["--database-url", &url]);
    let app = fleet.app();
    let served = Person::with_role(&app, "viewer").dashboard_with(&format!("--port 0 --database-url {url}"));
    let gone = invalid(&app, "gone", "shop");
    gone.wait_phase("Invalid");
    invalid(&app, "kept", "shop").wait_phase("Invalid");
    let history = |namespace: &str| {
        http_get(&served.address, &format!("/api/v1/namespaces/{namespace}/applications/shop/history"), &[])
    };
    gone.delete();
    gone.wait_gone();
    wait_until("each Release is there once", || {
        let rows = serde_json::from_str::<Value>(&history(&app.namespace).1).unwrap()["items"].take();
        let refused = rows.as_array().into_iter().flatten().filter(|it| it["event"] == "Invalid");
        refused.map(|it| it["release"].as_str()).eq([Some("gone"), Some("kept")])
    });
    assert_eq!(history("default").0, 403);
}
