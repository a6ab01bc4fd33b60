//! Keeps the Services that reach one release only: those that routes are weighted over, and previews.

use std::collections::BTreeMap;

use crate::model::{ObjectId, ReleaseService, preview_name, release_service_name};
use crate::plan::moves::cluster::ClusterState;
use crate::plan::moves::workload::Role;
use crate::plan::moves::{Move, selectors};

/// The write that makes a release Service as it should be, if one is due and the hub has the Service to copy.
pub fn due(cluster: &ClusterState, name: String, service: &str, release: &str) -> Option<Move> {
    let original = cluster.bundles.get(release)?.service(service)?;
    let selects = selectors::of_copy(cluster, &name, service, release);
    let is_right = |copy: &ReleaseService| {
        copy.intact
            && copy.selects == selects
            && copy.release == release
            && copy.provides.includes(&original.provides)
    };
    let write = Move::ApplyReleaseService {
        name: name.clone(),
        service: service.into(),
        release: release.into(),
        selects: selects.clone(),
    };
    (!cluster.observed.release_services.iter().any(|copy| copy.name == name && is_right(copy)))
        .then_some(write)
}

pub fn of_release(cluster: &ClusterState, service: &str, release: &str) -> Option<Move> {
    due(cluster, release_service_name(service, release), service, release)
}

pub fn remove(copy: &ReleaseService) -> Move {
    Move::Remove(ObjectId::service(&copy.name))
}

pub fn previews(cluster: &ClusterState) -> Vec<Move> {
    let contender = cluster
        .label(Role::Contender)
        .filter(|_| cluster.intent.traffic.preview && cluster.installs(Role::Contender));
    let services =
        cluster.all_of(Role::Contender).filter(|it| it.kind.is_deployment()).flat_map(|it| it.services);
    let wanted = BTreeMap::from_iter(services.filter_map(|it| Some((preview_name(it), (it, contender?)))));
    let unwanted = cluster
        .observed
        .release_services
        .iter()
        .filter(|copy| copy.is_preview() && !wanted.contains_key(&copy.name));
    let writes =
        wanted.iter().filter_map(|(name, (service, release))| due(cluster, name.clone(), service, release));
    writes.chain(unwanted.map(|copy| remove(copy))).collect()
}
