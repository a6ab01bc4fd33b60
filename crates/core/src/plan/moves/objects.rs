//! Shared objects: whose version goes in and when, what is pruned, and the ledger of it all.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{ClusterState, Scaling};
use super::config::is_stale_live;
use super::desired::DesiredState;
use super::workload::Role;
use super::{Move, PlanState, adoption, hooks, scaling};
use crate::bundle::{Shared, deployment_name, is_route};
use crate::model::{Entry, Ledger, ObjectId, Provides, Routes, Selects, Stage};

/// The objects that are not at the version that the step wants.
pub struct Changes<'a>(Vec<Change<'a>>);

struct Change<'a> {
    release: &'a str,
    object: &'a Shared,
    /// What the installed version gives, if there is one.
    installed: Option<&'a Provides>,
}

impl Change<'_> {
    fn is_breaking(&self) -> bool {
        self.installed.is_some_and(|installed| !self.object.provides.includes(installed))
    }

    fn apply(&self, selects: Option<Selects>) -> Move {
        let Shared { id, digest, provides, .. } = self.object;
        let selects = selects.filter(|_| provides.is_routed());
        Move::Apply { release: self.release.into(), id: id.clone(), digest: digest.clone(), selects }
    }
}

fn objects_of<'a>(
    cluster: &ClusterState<'a>,
    role: Role,
) -> impl Iterator<Item = (&'a str, &'a Shared)> + use<'a> {
    let label = cluster.side(role).filter(|side| side.install).map(|side| side.release.label.as_str());
    let bundle = label.and_then(|label| Some((label, cluster.bundles.get(label)?)));
    let is_automatic = label.is_some_and(|label| cluster.scaling == Scaling::Automatic(label));
    let objects = bundle
        .into_iter()
        .flat_map(|(label, bundle)| bundle.shared.iter().map(move |object| (label, object)));
    objects.filter(move |(_, object)| object.scales.is_none() || is_automatic)
}

fn entries<'a>(cluster: &ClusterState<'a>) -> impl Iterator<Item = &'a Entry> + use<'a> {
    cluster.observed.ledger.iter().flat_map(|ledger| &ledger.objects)
}

impl<'a> Changes<'a> {
    pub fn find(cluster: &ClusterState<'a>, desired: &DesiredState, state: &PlanState) -> Self {
        let mut wanted: BTreeMap<_, _> =
            objects_of(cluster, Role::Incumbent).map(|it| (&it.1.id, it)).collect();
        for (release, object) in objects_of(cluster, Role::Contender) {
            if desired.contender_takes_all()
                || wanted.get(&object.id).is_none_or(|(_, old)| object.provides.includes(&old.provides))
            {
                wanted.insert(&object.id, (release, object));
            }
        }

        // What was adopted under the name of the contender's live config would be written over that.
        let contender = cluster.side(Role::Contender).filter(|side| side.install);
        for live in
            contender.and_then(|side| cluster.bundles.get(&side.release.label)).iter().flat_map(|it| &it.live)
        {
            wanted.remove(&live.id);
        }

        let entries: BTreeMap<_, _> = entries(cluster).map(|entry| (&entry.id, entry)).collect();
        let changes = wanted.into_values().filter_map(|(release, object)| {
            let id = &object.id;
            let entry = entries.get(id).filter(|_| !state.removed.contains(id));
            let installed = match id.is_service() {
                true => cluster.observed.service(&id.name).map(|service| &service.provides),
                false => entry.map(|entry| &entry.provides),
            };
            let digest = state.applied.get(id).or(entry.and_then(|entry| entry.digest.as_ref()));
            let change = Change { release, object, installed };
            let takes_over = match cluster.role_of(release) {
                Role::Contender => desired.contender_takes_all() || cluster.is_alone(release),
                _ => !desired.old_pods_stay,
            };
            let differs = installed.is_none() || digest != Some(&object.digest) || is_stale_live(cluster, id);
            (differs && (takes_over || !change.is_breaking())).then_some(change)
        });
        Self(changes.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_all_refusals_of_incumbent(&self, cluster: &ClusterState, state: &PlanState) -> bool {
        self.0.iter().all(|it| {
            cluster.role_of(it.release) == Role::Incumbent && state.failures.was_refused(&it.apply(None))
        })
    }

    pub fn lacks_a_service(&self) -> bool {
        self.0.iter().any(|change| change.object.provides.is_routed() && change.installed.is_none())
    }

    pub fn lacks_a_route(&self) -> bool {
        self.0.iter().any(|change| is_route(&change.object.id) && !change.is_breaking())
    }

    fn of_service(&self, name: &str) -> Option<&Change<'a>> {
        self.0.iter().find(|change| change.object.id.is_service() && change.object.id.name == name)
    }

    /// The write that changes a Service's ports as it hands the traffic over.
    pub fn breaking_change(&self, service: &str, selects: &Selects) -> Option<Move> {
        self.of_service(service)
            .filter(|change| change.is_breaking())
            .map(|change| change.apply(Some(selects.clone())))
    }

    pub fn conflicting_change(&self, service: &str, selects: &Selects) -> Option<Move> {
        let change = self.of_service(service)?;
        change.installed?.contradicts(&change.object.provides).then(|| change.apply(Some(selects.clone())))
    }

    /// A change that would cut a release off waits until the traffic has moved.
    pub fn due(
        &self,
        cluster: &ClusterState<'a>,
        desired: &DesiredState,
        may_break: impl Fn(&ObjectId) -> bool,
    ) -> Vec<Move> {
        let due = self.0.iter().filter(|change| {
            !change.is_breaking() || may_break(&change.object.id) || cluster.is_alone(change.release)
        });
        due.map(|change| change.apply(Some(first_selector(cluster, desired, change)))).collect()
    }
}

/// A Service keeps its selector. A new one selects the release that is best able to serve.
fn first_selector(cluster: &ClusterState, desired: &DesiredState, change: &Change) -> Selects {
    let name = &change.object.id.name;
    cluster.observed.service(name).and_then(|service| service.selects.clone()).unwrap_or_else(|| {
        let merit = |release: &&str| {
            let role = cluster.role_of(release);
            let workloads = cluster
                .workloads
                .iter()
                .filter(|workload| workload.release == *release && workload.services.contains(name));
            let healthy: u32 = workloads.map(|workload| workload.health.healthy).sum();
            let may_serve = role != Role::Contender
                || desired.contender_weight > 0
                || cluster.intent.contender_had_traffic;
            (may_serve, healthy > 0, desired.weight(role) > 0, healthy, role == Role::Incumbent)
        };
        Selects::Release(
            cluster.releases_behind(name).into_iter().max_by_key(merit).unwrap_or(change.release).into(),
        )
    })
}

/// Whether a release runs, or may be asked to at any moment.
fn is_live(cluster: &ClusterState, release: &str) -> bool {
    cluster.workloads.iter().any(|workload| workload.release == release && workload.runs())
        || match cluster.role_of(release) {
            Role::Incumbent => cluster.intent.stage != Stage::Complete,
            role => cluster.side(role).is_some_and(|side| side.install),
        }
}

/// The live releases that have each object.
fn users<'a>(cluster: &ClusterState<'a>) -> BTreeMap<&'a ObjectId, BTreeSet<String>> {
    let live = |entry: &Entry| {
        entry.users.iter().filter(|user| !entry.scales && is_live(cluster, user)).cloned().collect()
    };
    let mut users: BTreeMap<_, BTreeSet<_>> =
        entries(cluster).map(|entry| (&entry.id, live(entry))).collect();
    for (release, object) in objects_of(cluster, Role::Incumbent).chain(objects_of(cluster, Role::Contender))
    {
        users.entry(&object.id).or_default().insert(release.into());
    }
    // A release may read config that an earlier one brought.
    for (release, bundle) in cluster.bundles.iter().filter(|(release, _)| is_live(cluster, release)) {
        for need in bundle.needs() {
            users.entry(&need.id).and_modify(|users| _ = users.insert(release.clone()));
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
    unused
        .filter(|id| !is_never_deleted(id) && !state.removed.contains(id))
        .map(|id| Move::Remove(id.clone()))
        .collect()
}

/// The ledger, if it has to be written before these moves.
pub fn ledger_before(
    moves: &[Move],
    cluster: &ClusterState,
    settled: Option<&str>,
    routes: &Routes,
    state: &PlanState,
) -> Option<Ledger> {
    let old = cluster.observed.ledger.as_deref().cloned().unwrap_or_default();
    let is_here = |label: &str| cluster.workloads.iter().any(|workload| workload.release == label);
    let sides = cluster.intent.sides().map(|side| &side.release);
    let others = old.releases.iter().filter(|release| cluster.role_of(&release.label) == Role::Leftover);
    let mut releases: Vec<_> =
        others.chain(sides).filter(|release| is_here(&release.label)).cloned().collect();
    releases.sort_by_key(|release| release.sequence);
    let settled = settled.or(old.settled.as_deref()).filter(|label| is_here(label)).map(Into::into);

    let (mut users, adopted) = (users(cluster), adoption::unlisted(cluster, state));
    adopted.iter().for_each(|object| _ = users.entry(&object.id).or_default());
    let objects = users.into_iter().filter_map(|(id, users)| {
        let version = |digest: &str| {
            cluster.bundles.values().filter_map(|bundle| bundle.object(id)).find(|it| it.digest == digest)
        };
        let known = old.objects.iter().find(|entry| entry.id == *id).filter(|_| !state.removed.contains(id));
        let mut installed_version = known.map(|entry| (entry.digest.clone(), entry.provides.clone()));
        let mut scales = known.is_some_and(|entry| entry.scales);
        if let Some(object) = adopted.iter().find(|object| object.id == *id) {
            (installed_version, scales) = (Some((None, object.provides.clone())), object.scales.is_some());
        }
        if let Some(applied) = state.applied.get(id).and_then(|digest| version(digest)) {
            installed_version = Some((Some(applied.digest.clone()), applied.provides.clone()));
        }
        for write in moves {
            match write {
                Move::Apply { id: subject, digest, .. } if subject == id => {
                    scales = version(digest).is_some_and(|next| next.scales.is_some());
                    let next = version(digest).map(|next| &next.provides);
                    let next = next.filter(|next| {
                        installed_version.as_ref().is_none_or(|(_, provides)| next.includes(provides))
                    });
                    installed_version = Some((None, next.cloned().unwrap_or_else(Provides::unknown)));
                }
                Move::Remove(subject) if subject == id => {
                    installed_version = Some((None, Provides::default()))
                }
                _ => {}
            }
        }
        let (digest, provides) = installed_version.filter(|_| !(users.is_empty() && is_never_deleted(id)))?;
        Some(Entry { id: id.clone(), digest, provides, users, scales })
    });

    let ledger = Ledger {
        epoch: old.epoch,
        releases,
        settled,
        objects: objects.collect(),
        routes: routes.clone(),
        sizes: scaling::sizes(cluster, state),
        hooks: hooks::progress(cluster, state),
        overdue: cluster
            .workloads
            .iter()
            .filter_map(|it| Some((deployment_name(it.release, it.name), it.health.shortfall?.overdue()?)))
            .collect(),
    };
    let behind = old.epoch < cluster.intent.epoch && !moves.is_empty();
    (behind || ledger != old).then_some(Ledger { epoch: cluster.intent.epoch, ..ledger })
}
