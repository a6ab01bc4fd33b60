//! The dashboard, in real Chromium and by the keyboard alone. With `BATON_E2E_DIR` set, screenshots are kept there.

mod access;
mod actions;
mod finding;
mod freshness;
mod rollouts;

use crate::harness::*;

/// The address of a Release's page.
pub fn page_of(app: &App, release: &str) -> String {
    format!("#/{}/{release}", app.namespace)
}

/// A Release that is `Invalid`, of any application.
fn invalid(app: &App, name: &str, application: &str) -> Release {
    let draft = app.release(name).set("spec/application", application);
    draft.set("spec/manifests/0/metadata/namespace", "elsewhere").apply()
}

/// What a command prints, with single spaces.
fn printed(person: &Person, line: &str) -> String {
    Vec::from_iter(person.run(line).split_whitespace()).join(" ")
}

/// Posts an action as the page would, on the Release as it is now. `headers` are further ones.
fn act(served: &Served, app: &App, release: &str, headers: &[&str], mut action: Value) -> (u16, String) {
    let path = format!("/api/v1/namespaces/{}/releases/{release}", app.namespace);
    let (_, page) = http_get(&served.address, &format!("{path}/page"), headers);
    action["seen"] = serde_json::from_str::<Value>(&page).unwrap()["seen"].take();
    let origin = format!("origin: http://{}", served.address);
    let headers = [headers, &[&origin, "content-type: application/json"]].concat();
    http_call(&served.address, &format!("POST {path}/actions"), &headers, &action.to_string())
}
