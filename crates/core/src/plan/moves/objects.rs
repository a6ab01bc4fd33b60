//! The inventory of shared objects: who uses each, what is pruned, and the ledger that lists them.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::ClusterState;
use super::workload::Role;
use super::{Move, PlanState, adoption, hooks, inventory, scaling, versions};
use crate::bundle::{Form, Shared};
use crate::model::{
    ADOPTED, Entry, Ledger, ObjectId, Provides, Routes, Selects, SideAutoscalers, Stage, Workload,
};

fn entries<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = &'a Entry> + use<'a> {
    cluster.observed.ledger.iter().flat_map(|ledger| &ledger.objects)
}

/// Whether a release has pods, or may be asked to run at any moment.
fn is_live(cluster: &ClusterState, release: &str) -> bool {
    cluster.is_active(release)
        || match cluster.role_of(release) {
            Role::Incumbent => cluster.intent.stage != Stage::Complete,
            role => cluster.side(role).is_some_and(|side| side.install),
        }
}

/// The live releases that have each object.
fn users(cluster: &ClusterState) -> BTreeMap<ObjectId, BTreeSet<String>> {
    let live = |entry: &Entry| {
        entry
            .users
            .iter()
            .filter(|user| !entry.scales && !entry.is_copy && is_live(cluster, user))
            .cloned()
            .collect()
    };
    let mut users: BTreeMap<_, BTreeSet<_>> =
        entries(cluster).map(|entry| (entry.id.clone(), live(entry))).collect();
    let versions =
        [Role::Incumbent, Role::Contender].into_iter().flat_map(|role| versions::of_side(cluster, role));
    let copies = cluster.copies.iter().map(|(release, copy)| (*release, copy));
    for (release, object) in versions.map(|it| (it.release, it.object)).chain(copies) {
        users.entry(object.id.clone()).or_default().insert(release.into());
    }
    for workload in &cluster.workloads {
        // Until it is watched as a workload, it is there only as a shared object.
        let mut used = Vec::from_iter(
            (!workload.kind.is_deployment()).then(|| ObjectId::workload(workload.kind, workload.name)),
        );
        // Adopted pods read config under its own name, and not a pinned copy. An abort can revive such a Deployment.
        let may_run = workload.is_in_use() || (workload.kind.is_deployment() && workload.live.is_some());
        let bundle = cluster.bundles.get(workload.author).filter(|_| workload.owner == ADOPTED && may_run);
        used.extend(bundle.iter().flat_map(|it| &it.pinned).map(|it| ObjectId::core(&it.id.kind, &it.name)));
        for id in used {
            users.entry(id).and_modify(|users| _ = users.insert(workload.author.into()));
        }
    }
    // A release may read config that an earlier one brought.
    for (release, bundle) in cluster.bundles.iter().filter(|(release, _)| is_live(cluster, release)) {
        for need in bundle.needs() {
            users.entry(need.id.clone()).and_modify(|users| _ = users.insert(release.clone()));
        }
    }
    users
}

/// Deleting any of these takes data with it.
pub fn is_never_deleted(id: &ObjectId) -> bool {
    ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| id.is("", kind))
        || id.is_definition()
}

pub fn unused(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    let unused = users(cluster).into_iter().filter(|(_, users)| users.is_empty()).map(|(id, _)| id);
    unused.filter(|id| !is_never_deleted(id) && !state.removed.contains(id)).map(Move::Remove).collect()
}

/// Whether anything is kept, or kept as it is, only for this release.
pub fn is_kept_for(cluster: &ClusterState, release: &str) -> bool {
    let is_removed = cluster.role_of(release) != Role::Incumbent;
    cluster.role_of(release) == Role::Leftover
        || entries(cluster)
            .any(|it| it.base.is_some() || it.is_copy || (is_removed && it.users.iter().eq([release])))
}

/// What a plan has found, for the ledger.
pub struct Findings<'a> {
    pub settled: Option<&'a str>,
    pub routes: &'a Routes,
    pub autoscalers: Option<SideAutoscalers>,
    pub canary_pods: BTreeMap<String, String>,
}

fn entry_of(object: &Shared) -> Entry {
    Entry {
        id: object.id.clone(),
        digest: Some(object.digest.clone()),
        base: if let Form::Adapted { base } = &object.form { Some(base.clone()) } else { None },
        provides: object.provides.clone(),
        users: BTreeSet::new(),
        scales: object.scales.is_some(),
        is_copy: object.form == Form::Copy,
    }
}

/// An entry that is true whether or not the write is made.
fn before_write(entry: Option<Entry>, id: &ObjectId, write: &Move) -> Option<Entry> {
    match write {
        Move::Apply { object, .. } if object.id == *id => {
            let only_adds = entry.as_ref().is_none_or(|it| object.provides.includes(&it.provides));
            Some(Entry {
                digest: None,
                base: entry.and_then(|it| it.base.or(it.digest)),
                provides: if only_adds { object.provides.clone() } else { Provides::unknown() },
                ..entry_of(object)
            })
        }
        Move::Remove(subject) if subject == id => {
            entry.map(|it| Entry { digest: None, base: None, provides: Provides::default(), ..it })
        }
        _ => entry,
    }
}

fn live_workloads<'a>(
    cluster: &ClusterState<'a>,
) -> impl Iterator<Item = (ObjectId, &'a Workload)> + use<'a> {
    let all = cluster.observed.workloads.iter().filter(|it| !it.kind.is_deployment());
    all.map(|it| (ObjectId::workload(it.kind, &it.name), &**it))
}

/// In Full mode, the ledger with each StatefulSet and DaemonSet that Incremental mode has left. None if it has them all.
///
/// One that is wholly the incumbent's counts as installed, so that its pods stay until the contender's version is due.
pub fn with_shared_workloads(cluster: &ClusterState) -> Option<Ledger> {
    let old = cluster.ledger().filter(|_| !cluster.intent.incremental)?;
    let entry = |(id, live): (ObjectId, &Workload)| {
        let release = cluster
            .label(Role::Incumbent)
            .filter(|_| cluster.installs(Role::Incumbent))
            .or(cluster.settled())
            .unwrap_or(&live.release);
        let version = old.workload(live.kind, &live.name, release);
        let mut pods =
            cluster.observed.pods.iter().filter(|pod| pod.kind == live.kind && pod.workload == live.name);
        let is_whole = release != ADOPTED
            && live.release == version.owner
            && pods.all(|pod| {
                pod.release == version.owner
                    && pod.config.as_ref().is_none_or(|it| it.release == version.config_owner)
            });
        let known = cluster.bundles.get(release).and_then(|it| it.object(&id)).map(entry_of);
        let (digest, provides) =
            known.map(|it| (it.digest.filter(|_| is_whole), it.provides)).unwrap_or_default();
        Entry {
            id,
            digest,
            base: None,
            provides,
            users: [release.into()].into(),
            scales: false,
            is_copy: false,
        }
    };
    let unlisted =
        Vec::from_iter(live_workloads(cluster).filter(|(id, _)| old.entry(id).is_none()).map(entry));
    (!unlisted.is_empty()).then(|| Ledger {
        epoch: cluster.intent.epoch,
        objects: [old.objects.clone(), unlisted].concat(),
        ..old.clone()
    })
}

/// Whether nothing differs, but that objects which stay in use have fewer users. Only live users ever count, so
/// that can wait for the next write.
fn only_drops_users(old: &Ledger, new: &Ledger) -> bool {
    let mut new = new.clone();
    for (old, new) in old.objects.iter().zip(&mut new.objects) {
        if !new.users.is_empty() && new.users.is_subset(&old.users) {
            new.users.clone_from(&old.users);
        }
    }
    new == *old
}

/// The ledger, if it has to be written before these moves.
pub fn ledger_before(
    moves: &[Move],
    cluster: &ClusterState,
    found: Findings,
    state: &PlanState,
) -> Option<Ledger> {
    let old = cluster.observed.ledger.as_deref().cloned().unwrap_or_default();
    let is_here = |label: &str| cluster.is_here(label);
    // No later Release may take a name that labels still have.
    let is_named = |label: &str| {
        cluster.workloads.iter().any(|it| {
            [it.owner, it.config_owner].contains(&label) || it.is_chosen_by(&Selects::Revisions(label.into()))
        })
    };
    let sides = cluster.intent.sides().map(|side| &side.release);
    let others = old.releases.iter().filter(|release| cluster.role_of(&release.label) == Role::Leftover);
    let stays = |label: &str| {
        is_here(label)
            || is_named(label)
            || state.unanswered.may_have_run(label)
            || versions::has_left_a_route(cluster, label, state)
    };
    let mut releases: Vec<_> = others.chain(sides).filter(|it| stays(&it.label)).cloned().collect();
    releases.sort_by_key(|release| release.sequence);

    let (mut users, adopted) = (users(cluster), adoption::unlisted(cluster, state));
    adopted.iter().for_each(|object| _ = users.entry(object.id.clone()).or_default());
    let is_workload =
        |id: &ObjectId| cluster.takes_steps(id) && live_workloads(cluster).any(|(own, _)| own == *id);
    let objects = users.into_iter().filter(|(id, _)| !is_workload(id)).filter_map(|(id, users)| {
        let taken_over =
            adopted.iter().find(|it| it.id == id).map(|it| Entry { digest: None, ..entry_of(it) });
        let listed = old.entry(&id).filter(|_| !state.removed.contains(&id)).cloned();
        let known = state.applied.get(&id).map(|it| entry_of(it)).or(taken_over).or(listed);
        let entry = moves.iter().fold(known, |entry, write| before_write(entry, &id, write))?;
        (!users.is_empty() || !is_never_deleted(&id)).then_some(Entry { users, ..entry })
    });
    let overdue = cluster.workloads.iter().filter_map(|it| Some((it.key(), it.health.shortfall?.overdue()?)));

    let mut kept = inventory::kept(cluster);
    kept.retain(|it| releases.iter().any(|release| release.label == it.release));
    let ledger = Ledger {
        epoch: old.epoch,
        releases,
        settled: found.settled.or(old.settled.as_deref()).filter(|label| is_here(label)).map(Into::into),
        objects: objects.collect(),
        routes: found.routes.clone(),
        sizes: scaling::sizes(cluster, state),
        autoscalers: found.autoscalers,
        pauses: scaling::pauses(cluster, state),
        hooks: hooks::progress(cluster, state),
        overdue: overdue.collect(),
        kept,
        unhealthy: cluster.unhealthy.clone(),
        canary_pods: found.canary_pods,
        handovers: old.handovers.clone(),
    };
    let behind = old.epoch < cluster.intent.epoch && !moves.is_empty();
    (behind || !only_drops_users(&old, &ledger)).then_some(Ledger { epoch: cluster.intent.epoch, ..ledger })
}
