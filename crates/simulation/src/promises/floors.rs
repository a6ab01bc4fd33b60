//! The fewest ready pods that each Service may be left with, given all that a script ships.

use std::collections::BTreeMap;

use baton_core::bundle::{Bundle, Exclusive, WorkloadSpec};

use crate::cluster::{NODES, PEERS};

fn floor_of(spec: &WorkloadSpec) -> u32 {
    let size = spec.replicas.unwrap_or(NODES);
    match spec.exclusive {
        Some(Exclusive::Recreate) => 0,
        None if spec.kind.is_deployment() => size,
        _ => size.saturating_sub(spec.max_unavailable(size)),
    }
}

/// By the name of the Service. Each workload counts as in the release that has the least of it.
pub fn floors(bundles: &[&Bundle]) -> BTreeMap<String, u32> {
    let mut floors = BTreeMap::new();
    for first in bundles.iter().take(1).flat_map(|it| it.specs()) {
        for service in first.services.iter().filter(|it| *it != PEERS) {
            let specs = bundles.iter().map(|it| it.spec(first.kind, &first.name));
            let least =
                specs.map(|it| it.filter(|it| it.services.contains(service)).map_or(0, floor_of)).min();
            *floors.entry(service.clone()).or_default() += least.unwrap_or_default();
        }
    }
    floors
}
