//! One application gives its Service to another.

use crate::harness::*;

#[test]
fn a_renamed_application_keeps_its_service_and_its_address_and_an_abort_gives_them_back() {
    let app = App::new();
    let old = |name| app.release(name).replicas(2).incremental();
    let addresses = || BOTH.map(|it| app.member(it).get(Kind::Service, "shop")["spec"]["clusterIP"].take());
    let owner =
        || app.member(LATE).get(Kind::Service, "shop")["metadata"]["labels"]["baton.dev/application"].take();
    old("v1").ship();
    app.require_endpoints(&BOTH, 2);
    let before = addresses();

    let draft = |name| app.release(name).replicas(2).incremental().set("spec/application", "store");
    let new = draft("w1").steps([step("switch", [100, 100], [0, 100])]).apply();
    new.wait_report("ContenderUnhealthy", &["Service shop", "baton.dev/hand-to"]);
    let giver = old("v2")
        .set("spec/manifests/1/metadata/annotations", json!({"baton.dev/hand-to": "store"}))
        .steps([])
        .apply();
    new.wait_achieved("switch");
    app.wait_runs(&BOTH, "v2=2 w1=2", "w1=2");
    assert_eq!((owner(), addresses()), (json!("store"), before.clone()));
    giver.wait_report("Complete", &["handed to the application store"]);

    new.set_aborted(true);
    new.wait_phase("Aborted");
    app.wait_runs(&BOTH, "v2=2", "v2=2");
    assert_eq!(owner(), "shop");

    // The giver is uninstalled too early, and waits.
    let new = draft("w2").steps([step("canary", [100, 50], [50, 50])]).reach("canary");
    giver.annotate("uninstall", "true");
    app.stamped("v1").delete();
    giver.delete();
    giver.wait_mention("the application store is to take it");
    new.finish();
    giver.wait_gone();
    app.wait_runs(&BOTH, "w2=2", "w2=2");
    assert_eq!((owner(), addresses()), (json!("store"), before));
}
