//! The dashboard, in real Chromium. With `BATON_E2E_DIR` set, screenshots are kept there.

use std::process::Command;

use crate::harness::*;

/// The page as its script has drawn it.
pub fn visit(served: &Served, fragment: &str, screenshot: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let folder = std::env::var("BATON_E2E_DIR").unwrap_or(profile.path().display().to_string());
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-first-run",
            "--no-proxy-server",
            "--hide-scrollbars",
        ])
        .args([
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(["--dump-dom", "--virtual-time-budget=1000", "--window-size=1360,1100"])
        .arg(format!("--screenshot={folder}/{screenshot}.png"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{}/{fragment}", served.address))
        .output()
        .expect("chromium is on PATH");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_tells_a_sick_incumbent_from_a_bad_contender_and_keeps_text_as_text() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    app.release("v1").ship();
    app.release("calm")
        .set("spec/application", "another")
        .set("spec/manifests/1/metadata/name", "another")
        .ship();
    let v2 = app.release("v2").reach("staging");
    app.break_pods(&[LATE], "v1", Fault::CrashAtOnce);
    v2.target("canary");
    v2.wait_report("IncumbentUnhealthy", &["Contender v2 is healthy", "CrashLoopBackOff"]);
    let release = format!("#/{}/v2", app.namespace);
    let page = visit(&served, &release, "incumbent");
    let command =
        format!("<code>baton -n {} force v2 --reason \"&lt;why&gt;\" --context hub</code>", app.namespace);
    assert_mentions(
        &page,
        &[
            "class=\"verdict incumbent\"><h2>The incumbent is unhealthy",
            &command,
            "class=\"cell incumbent\"",
            "CrashLoopBackOff",
            "Timeline",
        ],
    );
    let fleet = visit(&served, "", "fleet");
    assert!(fleet.find("The fault is in v1").unwrap() < fleet.find(">calm<").unwrap(), "{fleet}");

    app.fix_pods(&[LATE], "v1");
    app.break_pods(&[LATE], "v2", Fault::ImageMissing);
    v2.annotate("force-continue", "<img src=x onerror=alert(1)>");
    v2.wait_for("blames only itself", |it| {
        it.phase() == "ContenderUnhealthy" && it.is("IncumbentHealthy") && it.is("Forced")
    });
    let page = visit(&served, &release, "contender");
    assert_mentions(
        &page,
        &["class=\"verdict bad\"><h2>This release is unhealthy", "abort v2", "&lt;img src=x"],
    );
    assert!(!page.contains("<img") && !page.contains("The incumbent is unhealthy"), "{page}");
}

#[test]
fn it_shows_each_workloads_way_and_which_pod_has_which_config() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    let draft = |name: &str| {
        let mut rules = config_map("rules", name);
        rules["metadata"]["annotations"] = json!({"baton.dev/config-mode": "Reload"});
        let mut web = deployment("web", "unchanged", 2);
        web["spec"]["template"]["spec"]["volumes"] =
            json!([{"name": "rules", "configMap": {"name": "rules"}}]);
        let draft = app.release(name).strategy("mode", "Incremental").set("spec/manifests/0", web);
        draft.with(rules).with(deployment("cart", "unchanged", 1))
    };
    draft("v1").ship();
    draft("v2").reach("canary");
    let mut pods = app.member(LATE).list(Kind::Pod).into_iter();
    let changed = pods.find(|it| it["metadata"]["labels"]["baton.dev/config-release"] == "v2").unwrap();
    let row = format!("v2</span></td><td><span class=\"findings\">{}</span>", name_of(&changed));
    let page = visit(&served, &format!("#/{}/v2", app.namespace), "reload");
    assert_mentions(&page, &["in place, with no restart", "only its Reload config changed", ">kept<", &row]);
}

#[test]
fn it_answers_only_its_own_page_and_only_what_its_user_may_read() {
    let app = App::new();
    let served = Person::with_role(&app, "viewer").dashboard();
    let own_origin = format!("origin: http://{}", served.address);
    for (path, header, expected) in [
        ("/api/v1/releases", &*own_origin, 200),
        ("/api/v1/releases", "origin: http://example.com", 403),
        ("/api/v1/releases", "host: example.com", 403),
        ("/api/v1/releases", "host: localhost.example.com:7070", 403),
        ("/app.js", "sec-fetch-site: cross-site", 403),
        ("/api/v1/releases", "sec-fetch-site: same-site", 403),
        ("/api/v1/namespaces/default/releases", "x: y", 403),
    ] {
        assert_eq!(http_get(&served.address, path, &[header]).0, expected, "{path} with {header}");
    }
}
