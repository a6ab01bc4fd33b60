//! Config goes in before the pods that read it, and stays for as long as any could.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::ClusterState;
use super::workload::Role;
use super::{ConfigMove, Move, PlanState};
use crate::bundle::{Bundle, Live, Need, Origin};
use crate::model::ObjectId;

pub struct Config<'a> {
    pub moves: Vec<Move>,
    /// Nothing is absent. A live object that is only out of date does not undo a step.
    pub installed: bool,
    pub notes: Vec<String>,
    pub withheld: Vec<ObjectId>,
    /// The releases that may not have more pods yet.
    pub unready: BTreeSet<&'a str>,
}

/// A release that is here or is to be, and whose bundle the hub has.
struct Present<'a> {
    label: &'a str,
    sequence: i64,
    bundle: &'a Bundle,
    /// It has pods, or is to get some. Otherwise it is only kept for a rollback.
    active: bool,
}

fn present<'a>(cluster: &ClusterState<'a>) -> Vec<Present<'a>> {
    let listed = cluster.observed.ledger.iter().flat_map(|ledger| &ledger.releases);
    let releases = listed.chain(cluster.intent.sides().map(|side| &side.release));
    let sequences: BTreeMap<_, _> = releases.map(|it| (it.label.as_str(), it.sequence)).collect();
    let present = sequences.into_iter().filter_map(|(label, sequence)| {
        let mut workloads = cluster.workloads.iter().filter(|it| it.release == label);
        let install = cluster.side(cluster.role_of(label)).is_some_and(|side| side.install);
        let active = install || workloads.any(|workload| workload.runs());
        Some(Present {
            label,
            sequence,
            bundle: cluster.bundles.get(label).filter(|_| cluster.is_here(label))?,
            active,
        })
    });
    present.collect()
}

/// Takes the shared workloads whose config is not there yet out of `applies`. `in_hooks` are the releases
/// that get no pod until their hooks have run. What their pods need is not looked for, as a hook may make it.
pub fn provide<'a>(
    cluster: &ClusterState<'a>,
    applies: &mut Vec<Move>,
    in_hooks: &[&str],
    state: &mut PlanState,
) -> Config<'a> {
    let present = present(cluster);
    let (mut pending_moves, mut installed) = (BTreeMap::new(), true);
    for release in present.iter().filter(|release| release.active) {
        for copy in release.bundle.pinned.iter().filter(|copy| !cluster.observed.pinned.contains(&copy.id)) {
            let pin = ConfigMove::Pin { release: release.label.into(), id: copy.id.clone() };
            pending_moves.entry(&copy.id).or_insert(Move::Config(pin));
            installed = false;
        }
    }
    let (mut notes, mut withheld) = (Vec::new(), Vec::new());
    for (release, live) in live_objects(&present) {
        let copy = cluster.observed.live.get(&live.id);
        let is_due = match (&live.origin, copy) {
            (Origin::Manifests { .. }, None) => true,
            // An older release never writes over a newer one's value.
            (Origin::Manifests { .. }, Some(copy)) => copy.sequence < release.sequence,
            // A source that is gone from the hub leaves its copy as it is.
            (Origin::Hub(source), _) if !cluster.live_sources.contains_key(source) => false,
            (Origin::Hub(_), None) => true,
            (Origin::Hub(source), Some(copy)) if copy.followed != source.path() => true,
            // Two applications with two sources must not take turns.
            (Origin::Hub(source), Some(copy)) if !copy.source.is_empty() && copy.source != source.path() => {
                notes.push(format!(
                    "{} follows {}, as another application has changed its source.",
                    live.id, copy.source
                ));
                false
            }
            (Origin::Hub(source), Some(copy)) => {
                copy.source.is_empty() || copy.digest != cluster.live_sources[source].digest
            }
        };
        let is_frozen = copy.is_some()
            && live
                .source()
                .and_then(|it| cluster.live_sources.get(it))
                .is_some_and(|live_source| live_source.frozen);
        if is_due && is_frozen {
            withheld.push(live.id.clone());
        } else if is_due {
            let sequence = release.sequence;
            let follow = ConfigMove::Follow { release: release.label.into(), id: live.id.clone(), sequence };
            pending_moves.insert(&live.id, Move::Config(follow));
            installed &= copy.is_some();
        }
    }

    let mut config = Config {
        moves: pending_moves.values().cloned().collect(),
        installed,
        notes,
        withheld,
        unready: BTreeSet::new(),
    };
    let settled = cluster.observed.ledger.as_ref().and_then(|ledger| ledger.settled.as_deref());
    for release in &present {
        // Nothing that is missing may keep the pods of a release that serves from coming back.
        let is_unproven = cluster.role_of(release.label) == Role::Contender && settled != Some(release.label);
        let ids =
            release.bundle.pinned.iter().map(|it| &it.id).chain(release.bundle.live.iter().map(|it| &it.id));
        let unwritten = in_hooks.contains(&release.label)
            || ids
                .filter_map(|id| pending_moves.get(id))
                .any(|pending| is_unproven || !may_proceed_without(pending, state));
        let lacking = match is_unproven && !unwritten {
            true => unchecked(cluster, release, applies, state),
            false => BTreeSet::new(),
        };
        applies.retain(|apply| {
            let needs = needs_of(apply, release);
            needs.is_none_or(|needs| !unwritten && !needs.iter().any(|need| lacking.contains(need)))
        });
        config.unready.extend((unwritten || !lacking.is_empty()).then_some(release.label));
        config.moves.extend(lacking.into_iter().map(|need| Move::Config(ConfigMove::Check(need.clone()))));
    }
    config
}

/// Pods can start with an old live value, but not without their pinned copy.
fn may_proceed_without(pending: &Move, state: &PlanState) -> bool {
    match pending {
        Move::Config(ConfigMove::Pin { .. }) => state.failures.was_refused(pending),
        _ => state.failures.has_failed(pending),
    }
}

/// Each live object, as the newest active release has it.
fn live_objects<'p, 'a>(present: &'p [Present<'a>]) -> Vec<(&'p Present<'a>, &'a Live)> {
    let mut in_order: Vec<_> = present.iter().collect();
    in_order.sort_by_key(|release| release.sequence);
    let mut objects = BTreeMap::<_, (_, &Live)>::new();
    for release in in_order {
        for live in &release.bundle.live {
            // A newer release that is only kept still has the newer value.
            let outdates = |(_, old): &(_, &Live)| old.source().is_none() && live.source().is_none();
            if release.active || objects.get(&live.id).is_some_and(outdates) {
                objects.insert(&live.id, (release, live));
            }
        }
        objects.retain(|id, _| !release.active || release.bundle.object(id).is_none());
    }
    objects.into_values().collect()
}

/// Whether an object that a release shares is in the member as the live config of one that has gone.
pub fn is_stale_live(cluster: &ClusterState, id: &ObjectId) -> bool {
    cluster.observed.live.contains_key(id)
        && !live_objects(&present(cluster)).iter().any(|(_, live)| live.id == *id)
}

/// What the pods of a shared workload need, if this move installs one of the release's.
fn needs_of<'a>(apply: &Move, release: &Present<'a>) -> Option<&'a [Need]> {
    match apply {
        Move::Apply { release: label, id, .. } if label == release.label => {
            Some(&release.bundle.object(id)?.needs.as_ref()?.0)
        }
        _ => None,
    }
}

/// What the pods that are about to be asked for need, and has not been found in this step.
fn unchecked<'a>(
    cluster: &ClusterState,
    release: &Present<'a>,
    applies: &[Move],
    state: &mut PlanState,
) -> BTreeSet<&'a Need> {
    let mut needs: BTreeSet<_> =
        applies.iter().filter_map(|apply| needs_of(apply, release)).flatten().collect();
    if cluster.of(Role::Contender).any(|workload| workload.wanted > workload.replicas) {
        needs.extend(release.bundle.needs());
    }
    let found = state.found_in(cluster.intent.epoch);
    needs.retain(|need| !found.contains(need));
    needs
}

/// The config of no release that is here. Without a release's bundle, anything may be its own.
pub fn unused(cluster: &ClusterState) -> Vec<Move> {
    let present = present(cluster);
    if !cluster
        .workloads
        .iter()
        .all(|workload| present.iter().any(|release| release.label == workload.release))
    {
        return Vec::new();
    }
    let bundles = || present.iter().map(|release| release.bundle);
    let pinned = bundles().flat_map(|bundle| &bundle.pinned).map(|copy| &copy.id);
    let live = bundles().flat_map(|bundle| &bundle.live).map(|live| &live.id);
    // Another release may have a live object's name as a shared one.
    let shared = cluster.observed.ledger.iter().flat_map(|ledger| &ledger.objects).map(|entry| &entry.id);
    all_but(
        cluster,
        &pinned
            .chain(live)
            .chain(shared)
            .chain(bundles().flat_map(Bundle::needs).map(|need| &need.id))
            .collect(),
    )
}

pub fn all_but(cluster: &ClusterState, kept: &BTreeSet<&ObjectId>) -> Vec<Move> {
    let pinned =
        cluster.observed.pinned.iter().filter(|id| !kept.contains(id)).cloned().map(ConfigMove::Unpin);
    let live =
        cluster.observed.live.keys().filter(|id| !kept.contains(id)).cloned().map(ConfigMove::Unfollow);
    pinned.chain(live).map(Move::Config).collect()
}
