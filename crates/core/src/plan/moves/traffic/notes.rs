//! Notes on traffic that is not where the weights would have one think.

use crate::model::Stage;
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::desired::DesiredState;
use crate::plan::moves::workload::Role;

pub fn notes(cluster: &ClusterState, desired: &DesiredState) -> Vec<String> {
    let mut notes = of_sides(cluster, desired);
    if cluster.intent.stage == Stage::Rolling && cluster.has(Role::Incumbent) {
        notes.extend(of_other_services(cluster).into_iter().chain(of_peers(cluster)));
    }
    let unsplit =
        DesiredState::with_other_ports(cluster).filter(|_| !cluster.intent.settings.overlap.is_zero());
    notes.extend(unsplit.map(|it| {
        format!("Service {it} changes over with no overlap, as the target ports of the two sides differ.")
    }));
    notes
}

/// Baton may not change a Service that is not the Release's.
fn of_other_services(cluster: &ClusterState) -> Vec<String> {
    let Some((release, bundle)) =
        cluster.label(Role::Contender).and_then(|it| cluster.bundles.get_key_value(it))
    else {
        return Vec::new();
    };
    let selecting = cluster.observed.other_services.iter().filter(|(name, selector)| {
        cluster.service(name).is_none()
            && bundle.workloads.iter().filter(|own| cluster.side_by_side().any(|it| it.name == own.name)).any(
                |workload| {
                    let labels = &workload.manifest["spec"]["template"]["metadata"]["labels"];
                    let own = workload.identity(&bundle.application, release);
                    // Whoever selects by a release or by the traffic label has chosen a side.
                    let has = |key: &String, value: &String| {
                        labels[key] == *value
                            || (key != baton_api::keys::RELEASE && own.get(key) == Some(value))
                    };
                    !selector.is_empty() && selector.iter().all(|(key, value)| has(key, value))
                },
            )
    });
    let warning = |name| {
        format!(
            "Warning: Service {name} is not part of this Release, and sends traffic to the pods of {release} whatever the weights."
        )
    };
    selecting.map(|(name, _)| warning(name)).collect()
}

fn of_peers(cluster: &ClusterState) -> Vec<String> {
    let is_kept_out = cluster.side(Role::Contender).is_some_and(|side| side.weight == 0);
    let unready =
        cluster.of(Role::Contender).filter(|it| is_kept_out && !it.is_satisfied(cluster.intent.settings));
    let headless = unready.flat_map(|it| it.services).filter(|name| {
        cluster.releases_behind(name).len() > 1 && cluster.service(name).is_some_and(|it| it.is_headless())
    });
    let warning = |name| {
        format!(
            "Warning: at weight 0 the headless Service {name} does not list the contender's pods. If they need it to become Ready, apply a Release whose steps all give it weight."
        )
    };
    headless.map(warning).collect()
}

fn of_sides(cluster: &ClusterState, desired: &DesiredState) -> Vec<String> {
    let is_split = desired.contender_weight > 0 && desired.incumbent_weight > 0;
    let own = |service: &&String| {
        cluster.all_of(Role::Contender).any(|workload| workload.services.contains(*service))
    };
    let unshared =
        cluster.of(Role::Incumbent).flat_map(|workload| workload.services).filter(|it| is_split && !own(it));
    let unshared = unshared.map(|it| {
        format!(
            "Warning: the contender has no Service {it}, so this step tests it with none of that traffic."
        )
    });
    let shares = cluster.routes().routing.shares.values().flatten();
    let down = shares.filter(|share| share.is_down).map(|share| {
        format!("{} has no ready pod, so its share of the routes goes to the other side.", share.release)
    });
    let contender = cluster
        .label(Role::Contender)
        .filter(|it| desired.contender_weight == 0 && cluster.routes().exposed.contains(*it));
    let is_routed = |label: &&str| cluster.routes().routing.releases().contains(*label);
    let lingering = contender
        .filter(|it| !is_routed(it))
        .map(|it| format!("{it} keeps its pods, and may get requests, until the routes are accepted."));
    unshared.chain(down).chain(lingering).collect()
}
