//! Steering from the page.

use super::{act, page_of};
use crate::harness::*;

/// Opens an action's dialog once the page offers it.
#[track_caller]
fn begin(browser: &Browser, label: &str) {
    browser.wait_for(".title button:not([aria-disabled])", &[label]);
    browser.choose(label);
    browser.wait_for("dialog h2", &[&format!("{label}: v2")]);
}

#[track_caller]
fn finish(browser: &Browser, label: &str, phrase: &str) {
    browser.choose(label);
    browser.wait_for("dialog", &[phrase]);
    browser.choose("Close");
}

#[test]
fn each_action_asks_and_signs_as_its_command_does() {
    let app = App::new();
    let admin = Person::admin(&app);
    let served = admin.dashboard_with(&format!("--port 0 --allow-actions -n {}", app.namespace));
    let browser = Browser::on(&served);
    let mut canary = step("canary", [50, 50], [50, 50]);
    canary["approval"] = true.into();
    let strategy = Strategy::create(&app, "careful", [step("staging", [100, 1], [100, 0]), canary]);
    app.release("v1").ship();
    let v2 = app.release("v2").under(&strategy).reach("staging");
    browser.open(&page_of(&app, "v2"));
    browser.wait_for("main", &[&format!("Strategy {}", strategy.name), "approval"]);

    // What was chosen for one state is not done in another.
    begin(&browser, "Abort");
    v2.reach("canary");
    finish(&browser, "Abort", "Refused v2 has changed since the page showed it");
    assert_eq!(browser.focused(), "Abort");

    browser.wait_for(".verdict", &["needs an approval to leave step canary"]);
    browser.assert_legible("actions");
    begin(&browser, "Approve");
    finish(&browser, "Approve", "Step canary of v2 is approved");
    browser.wait_for(".title button[aria-disabled]", &["Approve"]);
    begin(&browser, "Go back");
    finish(&browser, "Go back", "The target step of v2 is now staging");
    browser.wait_for(".verdict", &["At step staging"]);

    app.break_pods(&[LATE], "v1", Fault::CrashAtOnce);
    browser.wait_for(".side.incumbent", &["0 of 4 pods"]);
    begin(&browser, "Advance");
    finish(&browser, "Advance", "The target step of v2 is now canary");

    v2.wait_report("IncumbentUnhealthy", &["Nothing is serving"]);
    browser.wait_for(".steps", &["canary not reached, target"]);
    begin(&browser, "Force");
    browser.type_text("v1 is down");
    browser.press("Enter");
    let asked = browser.wait_for("dialog", &["Force v2?", "Force waives, for v2 alone"]);
    assert_eq!(browser.focused(), "Cancel");
    browser.assert_legible("force");
    let (_, terminal) = admin.try_run("force v2 --reason x", "");
    let sentences = terminal.lines().filter(|line| line.ends_with('.') && !line.contains("--yes"));
    assert_mentions(&asked, &Vec::from_iter(sentences));
    let forged = json!({"verb": "force", "reason": "a", "confirmed": {"lines": [], "question": "Force v2?"}});
    assert_mentions(&act(&served, &app, "v2", &[], forged).1, &["asks"]);
    assert!(!v2.status().is("Forced"));
    finish(&browser, "Force", "v2 is forced");

    browser.wait_for(".verdict", &["Forced: v1 is down", "At step canary"]);
    v2.wait_for("asks for its approval again", |it| it.0["awaitingApproval"] == "canary");
    browser.wait_for(".verdict", &["needs an approval"]);
    begin(&browser, "Abort");
    browser.choose("Abort");
    browser.wait_for("dialog", &["Abort v2 all the same?"]);
    finish(&browser, "Abort", "v2 is aborted, and is no longer forced");

    let events = ["Approved", "WentBack", "Advanced", "Forced", "AskedToAbort"];
    v2.wait_for("has each action under its user's name", |it| {
        let signed = it.0["history"].as_array().unwrap().iter().filter(|entry| entry["user"].is_string());
        let signed = Vec::from_iter(signed.filter_map(|entry| entry["event"].as_str()));
        events.iter().all(|event| signed.contains(event))
    });
}
