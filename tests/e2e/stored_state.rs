//! What Baton stores on Releases and Applications, under the shipped policy and roles.

use crate::harness::*;

const RECORD: &str = "baton.dev/record";
const STAMP: &str = "baton.dev/stamp";
const ONLY_BATON: &str = "only Baton writes the annotations";

/// `kubectl VERB -f`
fn send(person: &Person, verb: &str, object: &Value) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object.to_string()).unwrap();
    person.kubectl(&Vec::from_iter(verb.split(' ').chain(["-f", file.path().to_str().unwrap()])))
}

fn annotate(person: &Person, object: &str, key: &str, value: &str) -> Result<(), String> {
    person.kubectl(&["annotate", "--overwrite", object, &format!("{key}={value}")])
}

fn annotation(object: &Value, key: &str) -> String {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default().into()
}

/// As in a backup without statuses, or in a copy that someone has given this name.
fn exported(object: &Value, name: &str) -> Value {
    let mut metadata = json!({"name": name});
    for field in ["annotations", "finalizers"] {
        metadata[field] = object["metadata"][field].clone();
    }
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

#[test]
fn a_deployer_cannot_write_a_record_and_can_replace_and_copy_a_release() {
    let app = App::new();
    let [deployer, emergency] = ["deployer", "emergency"].map(|role| Person::with_role(&app, role));
    let mut canary = step("canary", [50, 50], [50, 50]);
    canary["soak"] = "1h".into();
    let draft = || app.release("v1").replicas(2).steps([canary.clone()]).target("full");
    let v1 = draft().apply();
    v1.wait_phase("Soaking");

    let record = annotation(&v1.object(), RECORD);
    let forged = record.replace(r#""step":0"#, r#""step":1"#);
    assert_ne!(forged, record);
    // As the released Baton wrote it.
    let old = forged.replace(&format!(r#""for":"{}/v1","#, app.namespace), "");
    let reordered = serde_json::from_str::<Value>(&forged).unwrap().to_string();
    for (key, value) in
        [(RECORD, &*forged), (RECORD, &old), (RECORD, &reordered), (STAMP, "{}"), ("baton.dev/invalid", "{}")]
    {
        assert_mentions(&annotate(&deployer, "release/v1", key, value).unwrap_err(), &[ONLY_BATON]);
    }
    let claim = annotate(&deployer, "release/v1", "baton.dev/rolled-back-to", "v0");
    assert_mentions(&claim.unwrap_err(), &["spec.bundleOf"]);

    // Each of these is allowed, and Baton then writes its own record again.
    let wait_restored = || {
        wait_until("the record and the finalizer are back", || {
            let object = v1.object();
            let record = annotation(&object, RECORD);
            record.contains(r#"/v1","#)
                && record.contains(r#""step":0"#)
                && object["metadata"]["finalizers"][0].is_string()
        });
        assert_eq!(v1.status().phase(), "Soaking");
    };
    for foreign in
        [forged.replace(r#"/v1","#, r#"/\u00761","#), old.replace(r#""label":"v1""#, r#""label":"\u00761""#)]
    {
        annotate(&deployer, "release/v1", RECORD, &foreign).unwrap();
        wait_restored();
    }
    send(&deployer, "replace", &draft().into_object()).unwrap();
    wait_restored();
    wait_until("what was read is replaced", || send(&deployer, "replace", &v1.object()).is_ok());

    let saved = v1.object();
    send(&deployer, "apply", &exported(&saved, "v2")).unwrap();
    let v2 = app.stamped("v2");
    v2.wait_phase("Soaking");
    send(&deployer, "apply", &exported(&saved, "v2")).unwrap();

    deployer.kubectl(&["delete", "release", "v1"]).unwrap();
    assert_mentions(&send(&deployer, "create", &exported(&saved, "v1")).unwrap_err(), &[ONLY_BATON]);
    send(&emergency, "create --dry-run=server", &exported(&saved, "v1")).unwrap();
}

#[test]
fn a_deployer_cannot_write_a_stamp_and_can_replace_copy_and_delete_an_application() {
    let app = App::new();
    let [deployer, emergency] = ["deployer", "emergency"].map(|role| Person::with_role(&app, role));
    let plain = json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Application", "metadata": {"name": "shop"},
        "spec": app.release("v1").replicas(1).steps([]).into_application()});
    send(&deployer, "create", &plain).unwrap();
    let first = app.stamped("shop-1");
    first.wait_phase("Complete");
    let stored = || app.hub().get(Kind::Application, "shop");
    wait_until("it has its stamp", || annotation(&stored(), STAMP).contains(r#""completed":true"#));

    let forged = annotation(&stored(), STAMP).replace(r#""proven":false"#, r#""proven":true"#);
    assert_mentions(&annotate(&deployer, "application/shop", STAMP, &forged).unwrap_err(), &[ONLY_BATON]);
    send(&deployer, "create --dry-run=server", &exported(&stored(), "cart")).unwrap();
    send(&deployer, "create --dry-run=server", &exported(&first.object(), "copy")).unwrap();
    wait_until("what was read is replaced", || send(&deployer, "replace", &stored()).is_ok());
    send(&deployer, "replace", &plain).unwrap();
    wait_until("the stamp is back", || annotation(&stored(), STAMP).contains(r#""revision":1"#));
    assert_eq!(app.hub().names(Kind::Release), ["shop-1"]);

    let backup = exported(&stored(), "shop");
    deployer.kubectl(&["delete", "application", "shop"]).unwrap();
    first.wait_gone();
    assert_mentions(&send(&deployer, "create", &backup).unwrap_err(), &[ONLY_BATON]);
    send(&emergency, "create --dry-run=server", &backup).unwrap();
}

#[test]
fn a_deployer_cannot_delete_a_release_without_its_finalizer_and_a_namespace_still_goes() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    let [deployer, emergency] = ["deployer", "emergency"].map(|role| Person::with_role(&app, role));
    let v1 = app.release("v1").replicas(1).ship();
    let v2 = app.release("v2").replicas(1).reach("staging");
    fleet.stop_controller();
    let remove_finalizer = |person: &Person, name| {
        person.kubectl(&[
            "patch",
            "release",
            name,
            "--type=merge",
            "-p",
            r#"{"metadata":{"finalizers":null}}"#,
        ])
    };

    deployer.kubectl(&["delete", "release", "v2", "--wait=false"]).unwrap();
    assert_mentions(&remove_finalizer(&deployer, "v2").unwrap_err(), &["Baton is still deleting"]);
    remove_finalizer(&emergency, "v2").unwrap();
    v2.wait_gone();

    remove_finalizer(&deployer, "v1").unwrap();
    assert_mentions(
        &deployer.kubectl(&["delete", "release", "v1"]).unwrap_err(),
        &["has lost the finalizer"],
    );
    hub().delete(Kind::Namespace, &app.namespace);
    v1.wait_gone();
}
