//! What a rollout asks of the API servers, by their audit logs.

use std::collections::BTreeMap;

use baton::sandbox::HUB;

use crate::harness::*;

/// The most requests of each kind. Any other fails the test.
const OF_THE_HUB: &[(&str, usize)] = &[
    ("patch releases", 6),
    ("create events", 4),
    ("patch releasecontents", 1),
    ("delete capacitytargets", 1),
    ("delete installationtargets", 1),
    ("delete traffictargets", 1),
];
const OF_A_MEMBER: &[(&str, usize)] = &[
    ("update configmaps", 5),
    ("delete deployments", 1),
    ("patch deployments", 5),
    ("get services", 1),
    ("patch services", 3),
    ("patch pods", 5),
];
/// The statuses that are news: two for each step, and two for the incumbent.
const NEWS: usize = 8;

#[test]
fn a_rollout_of_three_steps_keeps_to_its_allowance_of_requests() {
    // Alone, since a busy server makes the controller repeat requests.
    let fleet = Exclusive::take();
    let app = fleet.app();
    app.ship_v1(10);
    app.release("v2").replicas(10).ship();
    app.wait_targets("v2");
    let mut logs = [HUB, EARLY, LATE].map(|name| sandbox().cluster(name).unwrap().audit_log().unwrap());
    let began = std::time::Instant::now();
    let steps = [step("staging", [100, 1], [100, 0]), step("half", [50, 50], [50, 50])];
    let v3 = app.release("v3").replicas(10).steps(steps).strategy("drain", "0s").reach("staging");
    v3.reach("half");
    v3.finish();
    app.wait_targets("v3");

    let mut counts = logs.each_mut().map(|log| {
        let mut counts = BTreeMap::<_, usize>::new();
        let own = log.take().unwrap().into_iter().filter(|it| it.namespace == app.namespace);
        own.for_each(|it| *counts.entry(format!("{} {}", it.verb, it.resource)).or_default() += 1);
        counts
    });
    // Counts are written every 2 s at most, so a slow rollout is allowed more. Targets are also written at each rest.
    let periods = began.elapsed().as_secs() as usize / 2 + 1;
    let allowed = |fixed: &[(&str, usize)], request: &str| match request {
        "patch releases/status" => NEWS + 2 * periods,
        "list services" => periods.div_ceil(10),
        _ if request.starts_with("patch") && request.contains("targets") => 3 + periods,
        _ => fixed.iter().find(|it| it.0 == request).map_or(0, |it| it.1),
    };
    for (counts, fixed) in counts.iter_mut().zip([OF_THE_HUB, OF_A_MEMBER, OF_A_MEMBER]) {
        assert!(fixed.iter().all(|it| counts.contains_key(it.0)), "the log lacks some: {counts:?}");
        counts.retain(|request, count| *count > allowed(fixed, request));
    }
    assert!(counts.iter().all(BTreeMap::is_empty), "beyond the allowance: {counts:?}");
}
