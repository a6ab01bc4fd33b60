//! Who the dashboard answers, and with whose rights.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::{act, invalid, page_of};
use crate::harness::*;

/// Serves one page on another site than the dashboard's, and gives its URL.
fn other_site(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://other.test:{}/", listener.local_addr().unwrap().port());
    let reply = format!("HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n{page}");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(reply.as_bytes()));
        }
    });
    url
}

#[test]
fn another_site_can_link_to_it_and_neither_read_nor_frame_nor_steer() {
    let app = App::new();
    let deployer = Person::with_role(&app, "deployer");
    let (served, read_only) = (deployer.dashboard_with("--port 0 --allow-actions"), deployer.dashboard());
    let v1 = app.release("v1").reach("staging");
    let release = format!("/api/v1/namespaces/{}/releases/v1", app.namespace);
    let page: Value =
        serde_json::from_str(&http_get(&served.address, &format!("{release}/page"), &[]).1).unwrap();
    let advance = json!({"verb": "advance", "to": "full", "seen": page["seen"]}).to_string();

    let (own, json) = (format!("origin: http://{}", served.address), "content-type: application/json");
    let (post, huge) = (format!("POST {release}/actions"), " ".repeat(65 * 1024) + &advance);
    for (request, headers, body, expected) in [
        ("GET /api/v1/releases", &[&*own][..], "", 200),
        ("GET /api/v1/releases", &["origin: http://example.com"], "", 403),
        ("GET /api/v1/fleet", &["host: example.com"], "", 403),
        ("GET /api/v1/releases", &["host: localhost.example.com:7070"], "", 403),
        ("GET /app.js", &["sec-fetch-site: cross-site"], "", 403),
        ("GET /api/v1/releases", &["sec-fetch-site: same-site"], "", 403),
        ("GET /api/v1/namespaces/default/releases", &[], "", 403),
        (&format!("GET {release}/actions"), &[&own], "", 405),
        (&post, &[json], &advance, 403),
        (&post, &["origin: http://example.com", json], &advance, 403),
        (&post, &[&own, json, "sec-fetch-site: cross-site"], &advance, 403),
        (&post, &[&own, "content-type: text/plain"], &advance, 415),
        (&post, &[&own, json], &huge, 413),
        (&post, &[&own, json], r#"{"verb": "delete", "seen": ""}"#, 422),
    ] {
        assert_eq!(
            http_call(&served.address, request, headers, body).0,
            expected,
            "{request} with {headers:?}"
        );
    }
    let (code, why) = act(&read_only, &app, "v1", &[], json!({"verb": "advance", "to": "full"}));
    assert!(code == 403 && why.contains("--allow-actions"), "{why}");

    let (browser, base) = (Browser::on(&served), format!("http://{}", served.address));
    let link = format!("{base}/{}", page_of(&app, "v1"));
    browser.go_to(&other_site(format!(
        r#"<p>A chat</p><a href="{link}">Look</a><iframe src="{link}"></iframe>"#
    )));
    browser.wait_until("document.links.length === 1 && document.readyState === 'complete'");
    let attempts = format!(
        "Promise.allSettled([fetch('{base}/api/v1/fleet'), import('{base}/dom.js'),
            fetch('{base}{release}/actions', {{method: 'POST', mode: 'no-cors', body: {}}})
        ]).then((all) => all.map((it) => it.status))",
        json!(advance)
    );
    assert_eq!(browser.eval(&attempts), json!(["rejected", "rejected", "rejected"]));
    let frames = browser.call("Page.getFrameTree", json!({})).to_string();
    assert!(!frames.contains(&format!(r#""securityOrigin":"{base}""#)), "{frames}");
    browser.choose("Look");
    browser.wait_for(".title", &["v1 Waiting For Command"]);
    assert_eq!(v1.object()["spec"]["targetStep"], "staging");
}

#[test]
fn a_shared_one_has_only_each_visitors_rights() {
    let app = App::new();
    let neighbour = app.neighbour();
    let admin = Person::admin(&neighbour);
    admin.is_refused("dashboard --listen 0.0.0.0 --context absent", "add --shared");
    admin.is_refused("dashboard --shared", "--public-url");
    let port = baton::sandbox::free_port().unwrap();
    let served = admin.dashboard_with(&format!(
        "--port {port} --shared --public-url http://127.0.0.1:{port} --allow-actions"
    ));
    let people = [(&app, "viewer"), (&app, "deployer"), (&neighbour, "viewer")]
        .map(|(app, role)| Person::with_role(app, role));
    let [viewer, deployer, stranger] =
        people.each_ref().map(|it| format!("authorization: Bearer {}", it.token));
    let v1 = app.release("v1").reach("staging");
    invalid(&neighbour, "theirs", "cart");

    let namespace = format!("/api/v1/namespaces/{}", app.namespace);
    let own = [
        "releases",
        "releases/v1",
        "releases/v1/page",
        "releases/v1/diff",
        "applications/shop",
        "applications/shop/history",
    ];
    let fleet = format!("/api/v1/fleet?namespace={}", app.namespace);
    for path in own.map(|it| format!("{namespace}/{it}")).iter().chain([&fleet]) {
        let code = |header: &str| http_get(&served.address, path, &[header]).0;
        let codes =
            [&viewer, &stranger, "x: y", "authorization: Bearer ", "authorization: Bearer wrong"].map(code);
        assert_eq!(codes, [200, 403, 401, 401, 401], "{path}");
    }
    for (path, headers, expected) in
        [("/api/v1/releases", &[&*viewer][..], 403), ("/api/v1/clusters", &[&viewer], 403), ("/", &[], 401)]
    {
        assert_eq!(http_get(&served.address, path, headers).0, expected, "{path}");
    }
    let advance = json!({"verb": "advance", "to": "canary"});
    assert_eq!(act(&served, &app, "v1", &[&viewer], advance.clone()).0, 403);
    let has_buttons = |served: &Served, header: &str| {
        !http_get(&served.address, &format!("{namespace}/releases/v1/page"), &[header])
            .1
            .contains(r#""actions":[]"#)
    };
    assert_eq!([&viewer, &deployer].map(|it| has_buttons(&served, it)), [false, true]);
    let next_door = admin.dashboard_with(&format!("-n {} --port 0 --allow-actions", neighbour.namespace));
    let (code, why) = act(&next_door, &app, "v1", &[], advance);
    assert!(code == 403 && why.contains("acts only in") && !has_buttons(&next_door, "x: y"), "{why}");

    // The header stands for the team's proxy.
    let browser = Browser::on(&served);
    browser.call("Network.enable", json!({}));
    let (name, value) = deployer.split_once(": ").unwrap();
    browser.call("Network.setExtraHTTPHeaders", json!({"headers": {name: value}}));
    browser.open("#/");
    browser.wait_for("main", &["type yours below"]);
    browser.open(&format!("#/?namespace={}", neighbour.namespace));
    browser.wait_for("main", &["Not allowed", &neighbour.namespace]);
    browser.tab_to("Namespace");
    browser.type_text(&app.namespace);
    browser.press("Enter");
    browser.wait_for(".fleet", &["shop"]);
    browser.choose("v1");
    browser.wait_for(".title", &["Advance"]);
    browser.choose("Fleet");
    browser.wait_for(".fleet", &["shop"]);
    browser.choose("v1");
    browser.wait_for(".title", &["Advance"]);
    browser.choose("Advance");
    browser.choose("Advance");
    v1.wait_for("names the visitor", |it| {
        it.0["history"].as_array().unwrap().iter().any(|entry| entry["user"] == *people[1].name)
    });

    // What was watched with a token is not shown once that has lost its rights.
    app.hub().delete(Kind::RoleBinding, "viewer");
    wait_until("the viewer is refused", || http_get(&served.address, &fleet, &[&viewer]).0 == 403);
}
