//! API servers that are busy, or fail some requests.

use std::collections::HashMap;

use baton::sandbox::HUB;

use crate::harness::*;

const PROBE: &str = "/api/v1/namespaces/kube-system";
/// Each is listed once, and has one watch.
const MEMBER_CACHES: usize = 9;

/// Disturbs every second request of each verb and path, from the first on.
fn every_second_request() -> impl FnMut(&Call) -> Option<Disturbance> {
    use Disturbance::{DropReply, DropRequest, Fail, Throttle};
    let (mut disturbed_last, mut turns) =
        (HashMap::new(), [Throttle, Fail, DropRequest, DropReply].into_iter().cycle());
    move |call| {
        let disturbs: &mut bool = disturbed_last.entry((call.verb, call.path.clone())).or_default();
        *disturbs = !*disturbs;
        disturbs.then(|| turns.next()).flatten()
    }
}

fn passed(proxy: &Proxy, matches: impl Fn(&Call) -> bool) -> usize {
    proxy.count(|call, disturbance| disturbance.is_none() && matches(call))
}

fn lists(proxy: &Proxy) -> usize {
    passed(proxy, |call| call.verb == "list")
}

#[test]
fn a_busy_member_stays_reachable_until_its_watches_stay_broken_and_is_listed_only_once() {
    let fleet = Exclusive::take();
    let (app, proxy) = (fleet.app(), Proxy::start(LATE));
    app.ship_v1(2);
    wait_until("the Cluster's status has this application alone", || {
        hub().get(Kind::Cluster, LATE)["status"]["applications"]["names"]
            == json!([format!("{}/shop", app.namespace)])
    });
    let version = || hub().get(Kind::Cluster, LATE)["metadata"]["resourceVersion"].take();
    let before = version();
    let assert_reachable = || assert_eq!(version(), before, "{}", hub().get(Kind::Cluster, LATE)["status"]);

    proxy.disturb(every_second_request());
    fleet.set_kubeconfig(LATE, &proxy.kubeconfig);
    wait_until("each cache is watched", || {
        assert_reachable();
        proxy.interrupt(Interruption::Stall, |open| (open == MEMBER_CACHES).then_some(0)) == 1
    });
    proxy.interrupt(Interruption::Cut, |_| 0..4);
    proxy.interrupt(Interruption::Error, |open| 0..open);
    let v2 = app.release("v2").replicas(2).strategy("onFailure", "Abort").ship();
    app.assert_runs(&BOTH, "v2=2", "v2=2");
    assert!(proxy.count(|call, disturbance| call.path == PROBE && disturbance.is_some()) > 1);
    assert_reachable();

    proxy.disturb(|call| {
        (call.verb == "watch" && call.path.ends_with("/pods")).then_some(Disturbance::Throttle)
    });
    proxy.interrupt(Interruption::Cut, |open| 0..open);
    app.require_endpoints(&[LATE], 0);
    app.break_pods(&[LATE], "v2", Fault::CrashAtOnce);
    let unseen = v2.wait_report("ClusterUnreachable", &[LATE, "cannot watch pods", "429"]);
    assert!(!unseen.is("Healthy") && !unseen.is("Ready"));

    proxy.disturb(|_| None);
    v2.wait_report("Degraded", &[LATE]);
    assert_eq!(lists(&proxy), MEMBER_CACHES);
}

#[test]
fn a_leader_keeps_its_lease_its_caches_and_its_events_on_a_busy_hub() {
    let fleet = Exclusive::take();
    let (app, proxy) = (fleet.app(), Proxy::start(HUB));
    let is_renewal = |call: &Call| call.verb == "write" && call.path.ends_with("/leases/baton");
    let (mut first_renewal, mut others) = (Some(Disturbance::Hang), every_second_request());
    proxy.disturb(move |call| match call.path.contains("/leases") {
        true => first_renewal.take_if(|_| is_renewal(call)),
        false => others(call),
    });
    fleet.start_controller(&proxy.flags());

    let v1 = app.release("v1").replicas(1).ship();
    v1.wait_event("Complete");
    let listed = lists(&proxy);
    proxy.interrupt(Interruption::Cut, |open| 0..open);
    v1.annotate("suspend", "to see that the watch has resumed");
    v1.wait_mention("to see that the watch has resumed");
    wait_until("the Lease is renewed", || passed(&proxy, is_renewal) >= 3);
    assert_eq!(lists(&proxy), listed);
    assert_eq!(passed(&proxy, |call| call.verb == "list" && call.path.ends_with("/releases")), 1);
}
