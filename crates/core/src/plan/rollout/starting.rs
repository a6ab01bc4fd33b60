//! Giving a new Release its sequence number, its clusters, and its incumbent in each.

use std::collections::{BTreeMap, BTreeSet};

use baton_api::StrategyMode;

use super::application::{Application, ReleaseInfo};
use super::placement::{Unplaced, place};
use super::record::{CatchUp, ClusterRecord, Record, State};
use super::roles::{Roles, Started};
use super::{Decision, batches, follow};
use crate::bundle::{BundleError, RefusalKind};
use crate::model::{Ledger, ObjectId, ReleaseRef, fit_label, stored};
use crate::plan::budget::Wait;

/// Why a Release has no role.
pub enum NotStarted<'a> {
    UnreadableRecord(&'a stored::Error),
    BundleError(&'a BundleError),
    /// The `targetStep` that its Strategy lacks.
    UnknownStep(&'a str),
    Deleting,
    Aborted,
    /// By an annotation on this Release, or on one that it would take over from.
    Suspended(&'a ReleaseInfo, &'a str),
    Unplaced(Unplaced),
    /// The object, and the chosen clusters that do not allow it.
    ClusterScoped(&'a ObjectId, Vec<String>),
    /// A follow Release, whose change no longer holds.
    Outdated,
    /// A follow Release, while this other Release is unfinished.
    Behind(&'a ReleaseInfo),
    Blocked,
    Queued(&'a Wait),
}

impl NotStarted<'_> {
    /// Whether it starts by itself as soon as it can.
    pub fn is_waiting(&self) -> bool {
        match self {
            Self::BundleError(why) => !matches!(
                why,
                BundleError::Invalid(_)
                    | BundleError::Refused { kind: RefusalKind::Content | RefusalKind::Final, .. }
            ),
            Self::UnknownStep(_)
            | Self::Unplaced(_)
            | Self::ClusterScoped(..)
            | Self::Blocked
            | Self::Queued(_) => true,
            _ => false,
        }
    }
}

pub fn next(app: &Application, roles: &Roles) -> Option<Decision> {
    let mut passed_over = None;
    for release in app.unstarted().filter(|it| it.follow.is_none()) {
        match (try_start(app, roles, release), passed_over) {
            (Ok(record), None) => return Some(Decision::record(release, record)),
            // Or it could start later on, and take the application back to an older version.
            (Ok(_) | Err(NotStarted::Blocked | NotStarted::Queued(_)), Some(earlier)) => {
                return Some(supersede(earlier));
            }
            (Err(NotStarted::Aborted | NotStarted::Suspended(..)), _) => passed_over = Some(release),
            // The earlier Baton knows nothing of the refusal, and would start it after a downgrade.
            (Err(NotStarted::BundleError(BundleError::Refused { kind: RefusalKind::Final, .. })), _) => {
                passed_over = Some(release)
            }
            (Err(why), _) if why.is_waiting() => passed_over = Some(release),
            (Err(_), _) => {}
        }
    }
    app.unstarted().filter(|it| it.follow.is_some()).find_map(|release| {
        match try_start(app, roles, release) {
            Ok(record) => Some(Decision::record(release, record)),
            Err(NotStarted::Outdated) => Some(supersede(release)),
            Err(_) => None,
        }
    })
}

fn supersede(release: &ReleaseInfo) -> Decision {
    let unnumbered = ReleaseRef { label: release.name.clone(), sequence: 0, bundle: String::new() };
    Decision::record(release, Record { retired: true, ..Record::new(&release.identity, unnumbered) })
}

pub fn try_start<'a>(
    app: &'a Application,
    roles: &Roles<'a>,
    release: &'a ReleaseInfo,
) -> Result<Record, NotStarted<'a>> {
    release.record.as_ref().map_err(NotStarted::UnreadableRecord)?;
    let followed = match release.follow.as_ref().filter(|_| !release.deleting) {
        Some(spec) => Some(follow::still_due(app, roles, spec).ok_or(NotStarted::Outdated)?),
        None => None,
    };
    let bundle = release.bundle.as_ref().map_err(NotStarted::BundleError)?.clone();
    let own = release.annotations.suspend.as_deref().map(|why| (release, why));
    match own.or_else(|| roles.suspension()) {
        _ if release.deleting => return Err(NotStarted::Deleting),
        _ if release.aborted => return Err(NotStarted::Aborted),
        Some((by, why)) => return Err(NotStarted::Suspended(by, why)),
        None => {}
    }
    release.unknown_target.as_deref().map_or(Ok(()), |step| Err(NotStarted::UnknownStep(step)))?;

    let mut clusters = clusters_of(app, roles, release).map_err(NotStarted::Unplaced)?;
    for (name, recorded) in clusters.iter_mut().filter(|(_, recorded)| recorded.placed) {
        recorded.variant = release.bundled.variants.get(name).cloned();
        let snapshot = release.bundled.incumbents.get(name).filter(|_| followed.is_none());
        if let Some(snapshot) = snapshot.filter(|_| is_vacant(app, name, recorded)) {
            recorded.incumbent = Some(ReleaseRef::adopted(snapshot.clone()));
        }
    }
    let mut refusing = clusters.iter().filter_map(|(name, recorded)| {
        let is_refused = recorded.placed && !app.members[name].info.spec.takes_cluster_scoped(&app.namespace);
        let own = recorded.variant.as_ref().map_or(&bundle, |it| &it.bundle);
        Some((name.clone(), release.bundled.cluster_scoped.get(own).filter(|_| is_refused)?))
    });
    if let Some((first, object)) = refusing.next() {
        let all = [first].into_iter().chain(refusing.map(|(name, _)| name));
        return Err(NotStarted::ClusterScoped(object, all.collect()));
    }
    let is_unfinished = |it: &Started| it.record.state != State::Aborted || it.record.follow.is_none();
    let other = roles.current().filter(|it| it.record.state != State::Completed).or(roles.follow_release());
    if let Some(other) = other.filter(is_unfinished).filter(|_| followed.is_some()) {
        return Err(NotStarted::Behind(other.release));
    }
    if !app.blocks_on(release).is_empty() {
        return Err(NotStarted::Blocked);
    } else if let Some(wait) = app.wait_of(release) {
        return Err(NotStarted::Queued(wait));
    }

    let records = || app.releases.iter().filter_map(|release| release.record());
    let counter = records().map(|record| record.epoch).chain(app.ledgers().map(highest)).max().unwrap_or(0);
    for (name, recorded) in &mut clusters {
        if !app.members[name].is_reachable() {
            recorded.unseen_since.get_or_insert(counter);
        }
    }

    let sequence = counter.saturating_add(1);
    let recorded = records().flat_map(|record| record.incumbents().chain([&record.release]));
    let taken =
        recorded.chain(app.ledgers().flat_map(|ledger| &ledger.releases)).any(|it| it.label == release.name);
    // A cluster that cannot be seen may still have a deleted Release of this name.
    let unsure = clusters.values().any(|recorded| recorded.unseen_since.is_some())
        && sequence > 1
        && roles.current().is_none();
    let label = if taken || unsure {
        fit_label(&format!("{}.{sequence}", release.name))
    } else {
        release.name.clone()
    };
    let mut record = Record::new(&release.identity, ReleaseRef { label, sequence, bundle });
    record.incremental =
        release.strategy.mode == Some(StrategyMode::Incremental) || release.bundled.lacks_deployments;
    record.required = !app.required_strategies.is_empty();
    let mut serving = roles.line.iter().filter(|it| it.record.state == State::Completed && record.required);
    record.incumbent_scale = serving.next().map(|it| it.record.scale.clone()).unwrap_or_default();
    if let Some((serving, change)) = followed {
        record.follow = Some(follow::begin(roles, serving, release, change.leave));
        record.incremental = serving.record.incremental;
        for recorded in clusters.values_mut() {
            recorded.incumbent.take_if(|it| it.label == serving.record.release.label);
        }
    }
    (record.clusters, record.slot) = (clusters, true);
    batches::enter(app, release, &mut record, 0);
    Ok(record)
}

fn clusters_of(
    app: &Application,
    roles: &Roles,
    release: &ReleaseInfo,
) -> Result<BTreeMap<String, ClusterRecord>, Unplaced> {
    let mut clusters = existing_clusters(app, roles);
    let has_incumbent = clusters.values().any(|recorded| recorded.incumbent.is_some());
    let runs_there = |name: &str| {
        clusters.get(name).is_some_and(|recorded| recorded.incumbent.is_some() || !has_incumbent)
    };
    let placed = match &release.follow {
        None => place(app, &release.placement, runs_there)?,
        Some(spec) => {
            let join = follow::still_due(app, roles, spec).map(|(_, it)| it.join).unwrap_or_default();
            clusters.retain(|name, _| join.contains(name));
            join.into_iter().collect()
        }
    };
    for name in placed {
        clusters.entry(name).or_default().placed = true;
    }
    Ok(clusters)
}

/// Whether nothing of Baton's serves there.
fn is_vacant(app: &Application, cluster: &str, recorded: &ClusterRecord) -> bool {
    let is_listed =
        |it: &ReleaseRef| app.members[cluster].ledger().is_some_and(|ledger| ledger.has(&it.label));
    recorded.incumbent.as_ref().is_none_or(|incumbent| incumbent.is_adopted() && !is_listed(incumbent))
}

/// Where a Release would run if it started now.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedPlacement {
    pub clusters: BTreeSet<String>,
    /// Those of them that could have something to adopt, and are not skipped.
    pub vacant: BTreeSet<String>,
    /// Whether it would replace a release in any.
    pub upgrades: bool,
}

pub fn expected_placement(
    app: &Application,
    release: &ReleaseInfo,
) -> Result<ExpectedPlacement, BundleError> {
    let clusters =
        clusters_of(app, &Roles::of(app), release).map_err(|why| BundleError::Waiting(why.explain(app)))?;
    let placed = || clusters.iter().filter(|(_, recorded)| recorded.placed);
    let is_skipped =
        |name: &String| release.annotations.skip.contains(name) || app.members[name].info.skipped().is_some();
    let vacant = placed().filter(|(name, recorded)| {
        is_vacant(app, name, recorded) && (app.members[*name].is_reachable() || !is_skipped(name))
    });
    Ok(ExpectedPlacement {
        clusters: placed().map(|(name, _)| name.clone()).collect(),
        vacant: vacant.map(|(name, _)| name.clone()).collect(),
        upgrades: release.follow.is_some() || clusters.values().any(|recorded| recorded.incumbent.is_some()),
    })
}

fn highest(ledger: &Ledger) -> i64 {
    ledger.releases.iter().map(|release| release.sequence).fold(ledger.epoch, Ord::max)
}

/// Where the application runs, and what a new Release has to take over from there.
fn existing_clusters(app: &Application, roles: &Roles) -> BTreeMap<String, ClusterRecord> {
    let mut clusters = BTreeMap::new();
    let previous = roles.current().map(|current| current.record);
    for (name, member) in app.members.iter().filter(|(name, _)| !app.duplicates.contains_key(*name)) {
        let known = previous
            .and_then(|record| Some((record, record.clusters.get(name).filter(|recorded| !recorded.left)?)));
        let recorded = match (known, member.ledger()) {
            (Some((record, recorded)), _) if record.behind.is_none() => {
                let incumbent = match record.state {
                    State::Completed if recorded.placed => Some(record.release_in(recorded)),
                    State::Completed if record.vacating => None,
                    _ => recorded.incumbent.clone(),
                };
                // What was handed back is adopted again only by a Release that asks for it.
                let is_handed_back =
                    record.is_undoing() && member.is_reachable() && member.ledger().is_none();
                let incumbent = incumbent.filter(|it| !(it.is_adopted() && is_handed_back));
                // The incumbent that it has yet to get is no less of a rollout there.
                let catch_up = recorded.catch_up.map(|_| CatchUp::Missed);
                ClusterRecord {
                    incumbent,
                    unseen_since: recorded.unseen_since,
                    catch_up,
                    ..ClusterRecord::default()
                }
            }
            (_, Some(ledger)) if !ledger.releases.is_empty() => {
                ClusterRecord { incumbent: ledger.settled_release().cloned(), ..ClusterRecord::default() }
            }
            (Some(_), _) if !member.is_reachable() => ClusterRecord::default(),
            _ => continue,
        };
        clusters.insert(name.clone(), recorded);
    }
    clusters
}

/// Reads the ledgers that could not be read at the start, and notices any that is later than the hub.
/// The clusters of a follow Release go by its record alone.
pub fn compare_with_ledgers(app: &Application, roles: &Roles, record: &mut Record) {
    let is_own = |name: &String| {
        let is_joining = roles.follow_release().is_some_and(|it| it.record.clusters.contains_key(name));
        is_joining == record.follow.is_some()
    };
    let own = Vec::from_iter(app.members.iter().filter(|(name, it)| it.is_reachable() && is_own(name)));
    for (name, member) in own {
        let release =
            record.installs().with_variant(record.clusters.get(name).and_then(|it| it.variant.as_ref()));
        let unseen = record
            .clusters
            .get_mut(name)
            .and_then(|recorded| Some((recorded.unseen_since.take()?, recorded)));
        let Some(ledger) = member.ledger() else { continue };
        let is_later = match unseen {
            Some((counter, recorded)) => {
                if recorded.incumbent.is_none() || ledger.is_later_than(counter, counter) {
                    recorded.incumbent = ledger.settled_release().cloned();
                }
                record.epoch = record.epoch.max(highest(ledger));
                record.latest = ledger.releases.iter().map(|it| it.sequence).fold(record.latest, Ord::max);
                // Another release's Deployments would be taken for this one's.
                ledger.releases.iter().any(|it| it.label == release.label && it.bundle != release.bundle)
            }
            None => ledger.is_later_than(record.epoch, record.latest),
        };
        if is_later {
            record.behind.get_or_insert_with(|| name.clone());
        }
        if let Some(recorded) = record.clusters.get_mut(name) {
            recorded.incumbent.take_if(|incumbent| incumbent.label == release.label);
        }
    }
}
