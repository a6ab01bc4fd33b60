//! No Secret value appears in anything that Baton writes for people to read.

use crate::harness::*;

const MARKER: &str = "marker-of-secrets";
/// Its base64, cut to whole groups so that it is found within a longer value too.
const ENCODED: &str = "bWFya2VyLW9mLXNlY3Jl";

fn marked(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": MARKER}})
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

#[test]
fn markers_planted_in_secrets_appear_in_no_status_event_or_log_whatever_goes_wrong() {
    let app = App::new();
    app.hub().create(Kind::Secret, marked("token"));
    let pinned = |name| app.release(name).replicas(1).with_config(Kind::Secret, "token", json!({}));
    pinned("v1").ship();
    assert_mentions(&app.config_of(LATE, "v1-web").1.to_string(), &[ENCODED]);

    let shared = json!({"name": "it", "annotations": {"baton.dev/shared": "true"}});
    let mut statuses = String::new();
    for (name, secret, phase) in [
        ("v2", with(marked("it"), "data", json!({"key": format!("{MARKER}!")})), "Invalid"),
        ("v3", with(marked("it"), "stringData", json!({"key": [MARKER]})), "Invalid"),
        ("v4", with(marked("it"), "type", json!("kubernetes.io/tls")), "ContenderUnhealthy"),
        (
            "v5",
            with(
                with(marked("it"), "type", json!("kubernetes.io/dockerconfigjson")),
                "stringData",
                json!({".dockerconfigjson": MARKER}),
            ),
            "ContenderUnhealthy",
        ),
        (
            "v6",
            with(with(marked("it"), "metadata", shared), "stringData", json!({"bad key": MARKER})),
            "ContenderUnhealthy",
        ),
    ] {
        let release = pinned(name).with(secret).apply();
        statuses += &release.wait_report(phase, &["Secret it"]).0.to_string();
    }
    assert_mentions(&statuses, &["at data[tls.key]"]);
    app.hub().patch(Kind::Secret, "token", json!({"stringData": {"key": format!("{MARKER}, rotated")}}));
    let v7 = pinned("v7").ship();
    v7.set_aborted(true);
    v7.wait_report("Aborted", &["Warning"]);
    let spec = pinned("v8").with(with(marked("it"), "data", json!(MARKER))).into_application();
    app.hub().create(Kind::Application, json!({"metadata": {"name": "shop"}, "spec": spec}));
    app.stamped("shop-1").wait_phase("Invalid");

    let mut written = vec![statuses, controller_log()];
    for object in [Kind::Release, Kind::Application].into_iter().flat_map(|kind| app.hub().list(kind)) {
        written.extend([object["status"].to_string(), object["metadata"]["annotations"].to_string()]);
    }
    written.extend(
        [Kind::Event].into_iter().chain(Kind::TARGETS).map(|kind| json!(app.hub().list(kind)).to_string()),
    );
    written.push(app.member(LATE).get(Kind::ConfigMap, "baton-ledger-shop").to_string());
    for line in written.iter().flat_map(|text| text.lines()) {
        assert!(!line.contains(MARKER) && !line.contains(ENCODED), "{line}");
    }
}
