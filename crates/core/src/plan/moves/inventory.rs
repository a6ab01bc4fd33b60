//! Sorts the workloads of the bundles and of the member into each release's parts, and chooses their ways.

use std::collections::BTreeMap;

use baton_api::{Way, WorkloadKind};

use super::cluster::ClusterState;
use super::workload::{Role, WorkloadState};
use crate::bundle::WorkloadSpec;
use crate::model::{ObjectId, Side, Stage, Workload, WorkloadRef};
use crate::plan::health::{PodHealth, WorkloadHealth};
use crate::plan::replicas::percent_of;

/// Their pods are not judged yet, and only `ways::size` knows what is wanted of them.
pub fn parts<'a>(cluster: &ClusterState<'a>) -> Vec<WorkloadState<'a>> {
    let mut parts = Vec::from_iter(cluster.intent.sides().flat_map(|side| of_side(cluster, side)));
    let is_managed = |kind: WorkloadKind| kind.is_deployment() || cluster.intent.incremental;
    for live in cluster.observed.workloads.iter().filter(|it| is_managed(it.kind)) {
        for owner in owners_in(cluster, live) {
            if !parts.iter().any(|it| (it.kind, it.name, it.owner) == (live.kind, live.name.as_str(), owner))
            {
                parts.push(of_no_bundle(cluster, live, owner));
            }
        }
    }
    let mut workloads = BTreeMap::<_, Vec<_>>::new();
    parts.into_iter().for_each(|part| workloads.entry((part.kind, part.name)).or_default().push(part));
    let mut parts = Vec::from_iter(workloads.into_values().flat_map(|parts| joined(cluster, parts)));
    parts.sort_by_key(|it| (it.release, it.kind, it.name));
    parts
}

/// What the ledger is to say of the sides' workloads.
pub fn kept(cluster: &ClusterState) -> Vec<WorkloadRef> {
    let new = cluster.intent.sides().filter(|side| side.install && !is_listed(cluster, &side.release.label));
    let versions = new.flat_map(|side| of_side(cluster, side)).filter(|it| it.owner != it.release);
    let old = cluster.ledger().into_iter().flat_map(|it| &it.kept).cloned();
    old.chain(versions.map(|it| it.version())).collect()
}

fn is_listed(cluster: &ClusterState, release: &str) -> bool {
    cluster.ledger().is_some_and(|it| it.has(release))
}

fn live<'a>(cluster: &ClusterState<'a>, kind: WorkloadKind, name: &str, owner: &str) -> Option<&'a Workload> {
    let mut all = cluster.observed.workloads.iter().map(AsRef::as_ref);
    all.find(|it| it.kind == kind && it.name == name && (!kind.is_deployment() || it.release == owner))
}

/// The releases whose revisions an object has, in its template or in pods that have yet to stop.
fn owners_in<'a>(cluster: &ClusterState<'a>, live: &'a Workload) -> impl Iterator<Item = &'a str> {
    let stopping = cluster.observed.stopping_pods.iter().filter(|pod| cluster.is_stopping(pod));
    let pods =
        cluster.observed.pods.iter().chain(stopping).filter(move |pod| {
            !live.kind.is_deployment() && pod.kind == live.kind && pod.workload == live.name
        });
    pods.map(|pod| pod.release.as_str()).chain([live.release.as_str()])
}

/// The releases that brought a workload's revision and its config. This is settled as a release enters the ledger.
///
/// A contender takes them over only from its incumbent, so what it shares with an overtaken release takes every step.
fn owners<'a>(
    cluster: &ClusterState<'a>,
    kind: WorkloadKind,
    name: &str,
    release: &'a str,
) -> (&'a str, &'a str) {
    let mut kept = cluster.ledger().into_iter().flat_map(|it| &it.kept);
    if let Some(it) = kept.find(|it| it.kind == kind && it.name == name && it.release == release) {
        return (&it.owner, &it.config_owner);
    }
    let has_own = kind.is_deployment() && live(cluster, kind, name, release).is_some();
    let is_new = cluster.intent.incremental && !is_listed(cluster, release) && !has_own;
    let incumbent =
        cluster.side(Role::Incumbent).filter(|it| it.install || is_listed(cluster, &it.release.label));
    let incumbent = incumbent.map(|it| it.release.label.as_str()).filter(|it| *it != release);
    let earlier = incumbent.or(cluster.settled().filter(|it| is_listed(cluster, it)));
    let Some((own, earlier)) = cluster.spec(release, kind, name).zip(earlier).filter(|_| is_new) else {
        return (release, release);
    };
    let (owner, config_owner) = owners(cluster, kind, name, earlier);
    let is_as_written =
        || live(cluster, kind, name, owner).is_some_and(|it| it.digest.as_ref() == Some(&own.digest));
    match cluster.spec(earlier, kind, name) {
        Some(old) if old.revision == own.revision => {
            (owner, if old.config == own.config { config_owner } else { release })
        }
        // A hub that has lost the bundle cannot compare config, so that is written again.
        None if is_as_written() => (owner, if own.config.is_none() { config_owner } else { release }),
        _ => (release, release),
    }
}

fn of_side<'a>(cluster: &ClusterState<'a>, side: &'a Side) -> Vec<WorkloadState<'a>> {
    let release = side.release.label.as_str();
    let Some(bundle) = cluster.bundles.get(release) else { return Vec::new() };
    let of_spec = |spec: &'a WorkloadSpec| {
        let (owner, config_owner) = owners(cluster, spec.kind, &spec.name, release);
        let live = live(cluster, spec.kind, &spec.name, owner);
        let size = spec.replicas.map(|size| percent_of(size, side.scale));
        let part = WorkloadState {
            config_owner,
            full_size: size.or(live.map(|it| it.replicas)).unwrap_or(1),
            bounds: bundle
                .workload(&spec.name)
                .filter(|_| spec.kind.is_deployment())
                .and_then(|it| it.bounds),
            ..part(cluster, spec.kind, &spec.name, release, owner, &spec.services)
        };
        let is_there = live.is_some_and(|live| owners_in(cluster, live).any(|it| it == owner));
        (side.install || (is_there && (owner == release || is_listed(cluster, release)))).then_some(part)
    };
    bundle.specs().iter().filter(|it| takes_steps(cluster, it)).filter_map(of_spec).collect()
}

/// A StatefulSet or DaemonSet that is installed as a shared object stays one until the contender comes to its cluster.
fn takes_steps(cluster: &ClusterState, spec: &WorkloadSpec) -> bool {
    let is_shared =
        || cluster.ledger().is_some_and(|it| it.entry(&ObjectId::workload(spec.kind, &spec.name)).is_some());
    spec.kind.is_deployment()
        || (cluster.intent.incremental
            && (cluster.installs(Role::Contender)
                || !is_shared()
                || live(cluster, spec.kind, &spec.name, "").is_some()))
}

/// What no side's bundle has. It counts for the release that ran it last, whose objects its pods need.
fn of_no_bundle<'a>(cluster: &ClusterState<'a>, live: &'a Workload, owner: &'a str) -> WorkloadState<'a> {
    let kept = cluster.ledger().into_iter().flat_map(|it| &it.kept);
    let holders = kept
        .filter(|it| it.kind == live.kind && it.name == live.name && it.owner == owner)
        .map(|it| it.release.as_str());
    let rank = |it: &&str| (cluster.role_of(it) != Role::Leftover, cluster.settled() == Some(it));
    let release = [owner].into_iter().chain(holders).max_by_key(rank).unwrap_or(owner);
    let scale = cluster.side(cluster.role_of(release)).map_or(100, |side| side.scale);
    // Only a Deployment's pods have labels that say which Services they are behind.
    let spec = cluster.spec(release, live.kind, &live.name).filter(|_| !live.kind.is_deployment());
    let services = spec.map_or(&live.services, |it| &it.services);
    WorkloadState {
        config_owner: live.config_release.as_deref().unwrap_or(owner),
        full_size: percent_of(live.full_size, scale),
        bounds: live.bounds,
        ..part(cluster, live.kind, &live.name, release, owner, services)
    }
}

fn part<'a>(
    cluster: &ClusterState<'a>,
    kind: WorkloadKind,
    name: &'a str,
    release: &'a str,
    owner: &'a str,
    services: &'a std::collections::BTreeSet<String>,
) -> WorkloadState<'a> {
    let live = live(cluster, kind, name, owner);
    let pods = cluster
        .observed
        .pods
        .iter()
        .filter(|pod| pod.kind == kind && pod.workload == name && pod.release == owner);
    let pods = Vec::from_iter(pods.map(|pod| (&**pod, PodHealth::Starting)));
    WorkloadState {
        kind,
        name,
        way: if kind.is_deployment() { Way::SideBySide } else { Way::InPlace },
        release,
        role: cluster.role_of(release),
        shared_with: None,
        author: release,
        owner,
        config_owner: owner,
        spec: cluster.spec(release, kind, name),
        services,
        live,
        full_size: 0,
        wanted: 0,
        replicas: live.filter(|_| kind.is_deployment()).map_or(pods.len() as u32, |it| it.replicas),
        bounds: None,
        autoscaled: false,
        pods,
        health: WorkloadHealth::default(),
    }
}

/// Gives the parts of one workload their way. Where both sides have one revision, they share its pods.
fn joined<'a>(cluster: &ClusterState<'a>, mut parts: Vec<WorkloadState<'a>>) -> Vec<WorkloadState<'a>> {
    let at = |role| parts.iter().position(|it| it.role == role);
    let (incumbent, contender) = (at(Role::Incumbent), at(Role::Contender));
    let is_exclusive = parts.iter().flat_map(|it| it.spec).any(|it| it.exclusive.is_some());
    if cluster.intent.incremental && is_exclusive && parts.iter().any(|it| it.owner != parts[0].owner) {
        parts.iter_mut().for_each(|it| it.way = Way::InPlace);
    }
    let shares_pods = incumbent.zip(contender).filter(|(old, new)| parts[*old].owner == parts[*new].owner);
    // More replicas come at once, and fewer once the other side is no longer installed.
    let size = parts.iter().filter(|it| cluster.installs(it.role)).map(|it| it.full_size).max();
    if let Some(size) = size.filter(|_| shares_pods.is_some() || !parts[0].kind.is_deployment()) {
        parts.iter_mut().filter(|it| it.role != Role::Leftover).for_each(|it| it.full_size = size);
    }
    match (shares_pods.and_then(|(old, new)| parts.get_disjoint_mut([old, new]).ok()), contender) {
        (Some([old, new]), Some(index)) if old.config_owner == new.config_owner => {
            if cluster.lead() == Role::Contender {
                (old.author, old.spec, old.services) = (new.author, new.spec, new.services);
            }
            (old.way, old.shared_with, old.bounds) =
                (Way::Kept, Some(new.release), old.bounds.or(new.bounds));
            if cluster.intent.stage == Stage::Complete {
                (old.release, old.role, old.shared_with, old.bounds) =
                    (new.release, new.role, Some(old.release), new.bounds);
            }
            parts.remove(index);
        }
        (Some([old, new]), _) => {
            (new.pods, old.pods) = old.pods.iter().partition(|(pod, _)| new.has_config_of(pod));
            let total = old.live.map_or(0, |it| it.replicas);
            // A pod that is missing starts with the template's config.
            let (template, other) =
                if cluster.intent.stage == Stage::Complete { (new, old) } else { (old, new) };
            other.replicas = total.min(other.pods.len() as u32);
            (template.way, other.way, template.replicas) = (Way::Reload, Way::Reload, total - other.replicas);
        }
        _ if cluster.intent.stage == Stage::Complete => {
            parts
                .iter_mut()
                .filter(|it| it.role == Role::Contender && it.owner != it.release)
                .for_each(|it| it.way = Way::Kept);
        }
        _ => {}
    }
    // The sides may differ in its Services, and it is behind those that its labels say.
    for part in parts.iter_mut().filter(|it| it.keeps_pods() && it.kind.is_deployment()) {
        part.services = part.live.map_or(part.services, |it| &it.services);
    }
    parts
}
