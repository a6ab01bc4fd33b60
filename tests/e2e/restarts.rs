//! A controller that has not finished its first lists.

use baton::sandbox::HUB;

use crate::adoption::run_by_hand;
use crate::harness::*;

/// Each list of these kinds in all namespaces stops after its first object.
fn endless_lists(kinds: &'static [&str]) -> impl FnMut(&Call) -> Option<Disturbance> {
    move |call| {
        let is_narrow =
            ["metadata.namespace", "namespace%3D", "status.phase"].iter().any(|it| call.query.contains(it));
        let is_kind = kinds.iter().any(|it| call.path.ends_with(it));
        (call.verb == "list" && is_kind && !is_narrow && !call.query.contains("%21baton.dev")).then(|| {
            if call.query.contains("continue=") { Disturbance::Hold } else { Disturbance::ShortPage }
        })
    }
}

#[test]
fn a_force_and_an_abort_go_ahead_of_the_first_lists_and_nothing_else_does() {
    let fleet = Exclusive::take();
    let (forced, aborted, ordinary) = (fleet.app(), fleet.app(), fleet.app());
    [&forced, &aborted, &ordinary].iter().for_each(|app| _ = app.ship_v1(2));
    let to_abort = aborted.release("v2").replicas(2).reach("canary");
    hub().create(Kind::RolloutBudget, json!({"metadata": {"name": "all"}, "spec": {"maxConcurrent": 9}}));

    fleet.stop_controller();
    let (to_hub, to_member) = (Proxy::start(HUB), Proxy::start(LATE));
    to_hub.disturb(endless_lists(&["/releases", "/secrets"]));
    to_member.disturb(endless_lists(&["/deployments", "/pods", "/configmaps", "/endpointslices"]));
    fleet.set_kubeconfig(LATE, &to_member.kubeconfig);
    let unseen = ordinary.release("v2").replicas(2).target("full").apply();
    let v2 = forced.release("v2").replicas(2).target("full").apply();
    v2.force();
    let neighbour =
        forced.release("cart").set("spec/application", "cart").set("spec/manifests/1/metadata/name", "cart");
    let neighbour = neighbour.replicas(1).target("full").apply();
    fleet.start_controller(&to_hub.flags());

    v2.wait_phase("Complete");
    assert_eq!(BOTH.map(|it| forced.serving(it)), ["v2=2"; 2]);
    to_abort.set_aborted(true);
    to_abort.wait_phase("Aborted");
    aborted.assert_runs(&BOTH, "v1=2", "v1=2");
    // The neighbour's namespace is known, and how many slots are free is not.
    for release in [&unseen, &neighbour] {
        assert_eq!(release.object()["status"], json!({"observedGeneration": -1}));
    }
    let held = |proxy: &Proxy| proxy.count(|_, disturbance| disturbance == Some(Disturbance::Hold));
    assert!(held(&to_hub) >= 2 && held(&to_member) >= 4);

    [&to_hub, &to_member].iter().for_each(|it| it.disturb(|_| None));
    for release in [&unseen, &neighbour] {
        release.wait_phase("Complete");
    }
    assert!(!neighbour.status().0["history"].to_string().contains("Queued"));
    aborted.wait_targets("v2");
    ordinary.assert_runs(&BOTH, "v2=2", "v2=2");
}

#[test]
fn a_rollback_goes_ahead_too_though_the_first_list_of_its_namespace_fails() {
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(2);
    app.release("v2").replicas(2).ship();

    fleet.stop_controller();
    let (proxy, mut endless, mut failures) = (Proxy::start(HUB), endless_lists(&["/releases"]), 0..5);
    proxy.disturb(move |call| match call.query.contains("metadata.namespace") {
        true => failures.next().map(|_| Disturbance::Fail),
        false => endless(call),
    });
    let spec = json!({"application": "shop", "bundleOf": "v1", "strategy": {"drain": "0s", "steps": [step("full", [0, 100], [0, 100])]}});
    app.hub().create(Kind::Release, json!({"metadata": {"name": "back"}, "spec": spec}));
    fleet.start_controller(&proxy.flags());

    app.stamped("back").wait_phase("Complete");
    app.assert_runs(&BOTH, "back=2", "back=2");
    assert_eq!(proxy.count(|_, disturbance| disturbance == Some(Disturbance::Hold)), 1);
}

#[test]
fn an_adoption_waits_for_a_members_whole_lists_and_is_not_blamed_on_the_member() {
    let fleet = Exclusive::take();
    let (forced, adopting) = (fleet.app(), fleet.app());
    forced.ship_v1(2);
    run_by_hand(&adopting, &BOTH, &[]);

    fleet.stop_controller();
    let proxy = Proxy::start(LATE);
    proxy.disturb(endless_lists(&["/pods"]));
    fleet.set_kubeconfig(LATE, &proxy.kubeconfig);
    let v1 = adopting.release("v1").replicas(4).set("spec/adopt", true).target("full").apply();
    let v2 = forced.release("v2").replicas(2).target("full").apply();
    [&v1, &v2].iter().for_each(|it| it.force());
    fleet.start_controller(&[]);

    v2.wait_phase("Complete");
    assert!(!v1.status().0.to_string().contains(LATE), "{}", v1.status().0);
    adopting.assert_runs(&BOTH, "web=4", "web=4");

    proxy.disturb(|_| None);
    v1.wait_phase("Complete");
    adopting.assert_runs(&BOTH, "v1=4", "v1=4");
}
