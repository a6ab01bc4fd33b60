//! What a rollout asks of the API servers, by their audit logs.

use baton::sandbox::{HUB, Request};

use crate::harness::*;

#[test]
fn a_rollout_of_three_steps_keeps_to_its_allowance_of_requests() {
    let app = App::new();
    app.ship_v1(10);
    let mut logs = [HUB, EARLY, LATE].map(|name| sandbox().cluster(name).unwrap().audit_log().unwrap());
    let steps = [step("staging", [100, 1], [100, 0]), step("half", [50, 50], [50, 50])];
    let v2 = app.release("v2").replicas(10).steps(steps).strategy("drain", "0s").reach("staging");
    v2.reach("half");
    v2.finish();

    // How many of these there are depends on how long the steps take.
    let is_paced = |it: &Request| {
        it.resource.ends_with("/status")
            || it.resource.ends_with("targets")
            || (it.verb == "list" && it.resource == "services")
    };
    for (log, (writes, reads)) in logs.iter_mut().zip([(10..=22, 1), (12..=22, 1), (12..=22, 1)]) {
        let mut own = log.take().unwrap();
        own.retain(|it| it.namespace == app.namespace && !is_paced(it));
        let made = own.iter().filter(|it| it.is_write()).count();
        assert!(writes.contains(&made) && own.len() - made <= reads, "{made} writes among {own:?}");
    }
}
