//! Updates: what they cost the hub, and what the page says when they stop.

use rustix::process::Signal;

use super::{invalid, page_of};
use crate::harness::*;

#[test]
fn polls_list_nothing_and_a_silent_dashboard_or_hub_makes_the_page_stale() {
    let (app, proxy) = (App::new(), Proxy::start(baton::sandbox::HUB));
    let flags = format!("--port 0 -n {} {}", app.namespace, proxy.flags().join(" "));
    let served = Person::admin(&app).dashboard_with(&flags);
    let browser = Browser::on(&served);
    let v1 = app.release("v1").reach("staging");
    browser.open("");
    invalid(&app, "bad", "cart");
    browser.wait_for(".tiles", &["1 In trouble", "1 Waiting"]);
    let application = format!("/api/v1/namespaces/{}/applications/shop", app.namespace);
    for path in ["/api/v1/fleet", &application].repeat(5) {
        assert_eq!(http_get(&served.address, path, &[]).0, 200);
    }
    // The others are lists of one.
    let whole_lists =
        |kind| proxy.count(|call, _| call.path.contains(kind) && call.query.contains("limit=100"));
    assert_eq!((whole_lists("/releases"), whole_lists("/applications")), (1, 1));

    proxy.disturb(|_| Some(Disturbance::Hang));
    browser.wait_for("#stale", &["Stale since", "The hub does not answer"]);
    proxy.disturb(|_| None);

    browser.open(&page_of(&app, "v1"));
    served.signal(Signal::STOP);
    v1.target("full");
    let said = browser.wait_for("#stale", &["Stale since", "The dashboard does not answer"]);
    assert!(regex::Regex::new(r"since \d+:\d\d:\d\d").unwrap().is_match(&said), "{said}");
    assert_eq!([browser.text("#link"), browser.text(".title .pill")], ["Stale", "Waiting For Command"]);
    browser.assert_legible("stale");
    served.signal(Signal::CONT);
    browser.wait_for("#link, .title .pill", &["Live Complete"]);
    assert_eq!(browser.text("#stale"), "");
}

#[test]
fn a_role_that_may_list_and_not_watch_still_sees_the_fleet() {
    let app = App::new();
    let viewer = Person::with_role(&app, "viewer");
    let admin = Person::admin(&app);
    admin.kubectl(&["create", "role", "lister", "--verb=get,list", "--resource=releases.baton.dev"]).unwrap();
    admin
        .kubectl(&["create", "rolebinding", "lister", "--role=lister", &format!("--user={}", viewer.name)])
        .unwrap();
    app.hub().delete(Kind::RoleBinding, "viewer");
    wait_until("only the new role is in force", || {
        viewer.kubectl(&["get", "applications"]).is_err() && viewer.kubectl(&["get", "releases"]).is_ok()
    });
    let served = viewer.dashboard();
    for name in ["first", "second"] {
        invalid(&app, name, name);
        assert_mentions(
            &http_get(&served.address, "/api/v1/fleet", &[]).1,
            &[&format!(r#""name":"{name}""#)],
        );
    }
}
