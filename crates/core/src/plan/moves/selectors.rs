//! How a Service selects one release, and the labels that this takes.
//!
//! Say a Service is over `a` and `b`, and v2 changes only `b`. No value of `baton.dev/release` selects `v1-a` and
//! `v2-b` without `v1-b`. So those two get the label `release.baton.dev/v2`, and the Service selects by that.

use std::collections::BTreeSet;

use baton_api::keys;

use super::Move;
use super::cluster::ClusterState;
use super::workload::{Role, WorkloadState, release_label};
use crate::model::{Selects, WorkloadRef, preview_name};

/// For the Service itself.
pub fn of_release(cluster: &ClusterState, service: &str, release: &str) -> Selects {
    let current = cluster.observed.service(service).and_then(|it| it.selects.as_ref());
    choose(cluster, service, release, current, |it| cluster.serves_for(it, release))
}

/// For the copy of a Service that has this name.
pub fn of_copy(cluster: &ClusterState, name: &str, service: &str, release: &str) -> Selects {
    let current = cluster.observed.release_services.iter().find(|it| it.name == name).map(|it| &it.selects);
    choose(cluster, service, release, current, |it| is_behind_copy(cluster, it, name, service, release))
}

/// A preview is for trying the contender, so it leaves out the old pods of what changes in place.
fn is_behind_copy(
    cluster: &ClusterState,
    workload: &WorkloadState,
    name: &str,
    service: &str,
    release: &str,
) -> bool {
    match name == preview_name(service) {
        true => workload.is_of(release) || workload.keeps_pods(),
        false => cluster.serves_for(workload, release),
    }
}

/// The Deployments behind a Service that have pods, or could be asked for some before the next selector is written.
fn behind<'p, 'a>(
    cluster: &'p ClusterState<'a>,
    service: &'p str,
) -> impl Iterator<Item = &'p WorkloadState<'a>> + Clone {
    let may_run = |it: &&WorkloadState| it.is_in_use() || (it.is_side_by_side() && cluster.installs(it.role));
    cluster.deployments().filter(move |it| it.services.contains(service)).filter(may_run)
}

/// The selector stays as it is for as long as it is right.
fn choose<'a>(
    cluster: &ClusterState<'a>,
    service: &str,
    release: &str,
    current: Option<&Selects>,
    is_wanted: impl Fn(&WorkloadState<'a>) -> bool,
) -> Selects {
    let behind = behind(cluster, service);
    let Some(first) = behind.clone().find(|it| is_wanted(it)) else {
        return Selects::Release(release.into());
    };
    let is_right = |selects: &Selects| match selects {
        Selects::All => behind.clone().all(|it| is_wanted(it) && !it.is_side_by_side()),
        Selects::Revisions(label) if label == release => true,
        _ => behind.clone().all(|it| it.is_chosen_by(selects) == is_wanted(it)),
    };
    let mut candidates =
        current.cloned().into_iter().chain([Selects::Release(first.owner.into()), Selects::All]);
    candidates.find(is_right).unwrap_or(Selects::Revisions(release.into()))
}

/// The Deployments whose templates have to change with no restart.
#[derive(Default)]
pub struct Updates {
    /// Each with the memberships that it is to have, and with those that it has if its update cannot wait.
    due: Vec<(WorkloadRef, BTreeSet<String>, Option<BTreeSet<String>>)>,
    /// The labels that some pods have yet to get.
    lacking: BTreeSet<String>,
    /// Whether a template lacks any.
    adds: bool,
}

pub fn updates(cluster: &ClusterState) -> Updates {
    let mut updates = Updates::default();
    let has_any = cluster.intent.incremental
        || cluster.ledger().is_some_and(|it| !it.kept.is_empty())
        || cluster.observed.workloads.iter().any(|it| it.is_updating);
    // The two parts of a Reload have one template.
    let has_template =
        |it: &&WorkloadState| it.way != baton_api::Way::Reload || it.role == cluster.template_role();
    for workload in cluster.deployments().filter(|_| has_any).filter(has_template) {
        let Some((live, spec)) = workload.live.zip(workload.spec) else { continue };
        let is_idle = !cluster.installs(workload.role) && !workload.runs();
        if (is_idle || workload.role == Role::Leftover) && !live.is_updating {
            continue;
        }
        let wanted = memberships(cluster, workload);
        let is_unseen = |label: &str| {
            let release = label.strip_prefix(keys::RELEASE_PREFIX);
            release.is_some_and(|it| workload.pods.iter().any(|(pod, _)| !pod.selected_as.contains(it)))
        };
        let lacking = Vec::from_iter(
            wanted
                .iter()
                .filter(|it| live.is_updating || !live.memberships.contains(*it) || is_unseen(it))
                .cloned(),
        );
        let has_old_config =
            spec.config.is_some() && live.config_release.as_deref() != Some(workload.config_owner);
        let is_urgent = live.is_updating || has_old_config || !lacking.is_empty();
        if is_urgent || wanted != live.memberships {
            updates.adds |= !wanted.is_subset(&live.memberships);
            updates.due.push((workload.version(), wanted, is_urgent.then(|| live.memberships.clone())));
        }
        updates.lacking.extend(lacking);
    }
    updates
}

fn memberships<'a>(cluster: &ClusterState<'a>, workload: &WorkloadState<'a>) -> BTreeSet<String> {
    let lead =
        if workload.keeps_pods() { cluster.label(cluster.lead()) } else { None }.unwrap_or(workload.release);
    let of = |release: &str| cluster.spec(release, workload.kind, workload.name).map(|it| &it.memberships);
    let mut wanted = of(lead).or(workload.spec.map(|it| &it.memberships)).cloned().unwrap_or_default();
    let sides = cluster.intent.sides().filter(|side| side.install).map(|side| side.release.label.as_str());
    for release in sides {
        // A Service that both sides have selects what the leading side says.
        let is_leads = |label: &&String| {
            let service = label.strip_prefix(keys::SERVICE_PREFIX);
            service
                .zip(cluster.bundles.get(lead))
                .is_some_and(|(name, bundle)| bundle.service(name).is_some())
        };
        wanted.extend(
            of(release)
                .filter(|_| workload.keeps_pods())
                .into_iter()
                .flatten()
                .filter(|it| !is_leads(it))
                .cloned(),
        );
        let is_needed = |service: &String| {
            let by_label = Selects::Revisions(release.into());
            let copies = cluster
                .observed
                .release_services
                .iter()
                .filter(|it| it.service == *service && it.release == release);
            let preview = (cluster.intent.traffic.preview && cluster.role_of(release) == Role::Contender)
                .then(|| preview_name(service));
            let mut copies = copies.map(|it| it.name.clone()).chain(preview);
            (cluster.serves_for(workload, release) && of_release(cluster, service, release) == by_label)
                || copies.any(|name| {
                    is_behind_copy(cluster, workload, &name, service, release)
                        && of_copy(cluster, &name, service, release) == by_label
                })
        };
        wanted.extend(workload.services.iter().any(is_needed).then(|| release_label(release)));
    }
    let services = cluster.observed.services.iter().filter_map(|it| Some((&it.name, it.selects.as_ref()?)));
    for (service, selects) in
        services.chain(cluster.observed.release_services.iter().map(|it| (&it.service, &it.selects)))
    {
        if let Selects::Revisions(release) = selects
            && workload.services.contains(service)
            && workload.is_chosen_by(selects)
        {
            wanted.insert(release_label(release));
        }
    }
    wanted
}

impl Updates {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    pub fn has_unlabelled_pods(&self) -> bool {
        !self.lacking.is_empty()
    }

    /// Labels are taken away last, as that can take pods out of a Service.
    pub fn moves(self, is_routed: bool) -> impl Iterator<Item = Move> {
        let may_remove = is_routed && !self.adds;
        self.due.into_iter().filter_map(move |(workload, wanted, present)| {
            Some(Move::UpdateTemplate {
                workload,
                memberships: if may_remove { wanted } else { &wanted | &present? },
            })
        })
    }

    /// Whether a move would change a selector to one that leaves out pods, as they lack its label.
    pub fn is_too_soon_for(&self, write: &Move, cluster: &ClusterState) -> bool {
        let selects = match write {
            Move::Select { selects, .. } | Move::ApplyReleaseService { selects, .. } => selects,
            Move::Apply { id, selects: Some(selects), .. }
                if cluster
                    .observed
                    .service(&id.name)
                    .is_some_and(|it| it.selects.as_ref() != Some(selects)) =>
            {
                selects
            }
            _ => return false,
        };
        matches!(selects, Selects::Revisions(release) if self.lacking.contains(&release_label(release)))
    }
}
