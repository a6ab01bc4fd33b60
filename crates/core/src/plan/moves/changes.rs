//! Shared objects: whose version goes in, and when.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cluster::ClusterState;
use super::config::is_stale_live;
use super::desired::DesiredState;
use super::versions::{self, Version};
use super::workload::Role;
use super::{Move, PlanState, budgets, selectors};
use crate::bundle::{Form, Shared, Timing, Verdict, is_network_policy, is_route, is_smaller_claim};
use crate::model::{ObjectId, Provides, Selects, Stage};

/// The objects that are not at the version that the step wants.
pub struct Changes<'a> {
    changes: Vec<Change<'a>>,
    /// Whether any other waits for the pods of some release to stop.
    pub awaits_pods: bool,
}

struct Change<'a> {
    /// Whose version it is.
    release: &'a str,
    /// Whose fault a refusal is. An object is adapted for the sake of the contender.
    author: &'a str,
    object: Arc<Shared>,
    /// What the installed version gives, if there is one.
    installed: Option<&'a Provides>,
    /// It has to wait until the traffic moves.
    is_breaking: bool,
    /// What serves both sides until then.
    meanwhile: Option<Box<Self>>,
}

impl<'a> Change<'a> {
    /// None if the member has this object already.
    fn to(release: &'a str, object: &Shared, cluster: &ClusterState<'a>, state: &PlanState) -> Option<Self> {
        let id = &object.id;
        let ledger = cluster.observed.ledger.as_deref();
        let entry = ledger.and_then(|it| it.entry(id)).filter(|_| !state.removed.contains(id));
        let installed = match id.is_service() {
            true => cluster.observed.service(&id.name).map(|service| &service.provides),
            false => entry.map(|entry| &entry.provides),
        };
        let digest =
            state.applied.get(id).map(|it| &it.digest).or(entry.and_then(|entry| entry.digest.as_ref()));
        let contender = cluster
            .side(Role::Contender)
            .filter(|it| it.install && matches!(object.form, Form::Adapted { .. }));
        (installed.is_none() || digest != Some(&object.digest) || is_stale_live(cluster, id)).then(|| Self {
            release,
            author: contender.map_or(release, |side| &side.release.label),
            object: Arc::new(object.clone()),
            installed,
            is_breaking: installed.is_some_and(|installed| !object.provides.includes(installed)),
            meanwhile: None,
        })
    }

    fn apply(&self, selects: Option<Selects>) -> Move {
        let selects = selects.filter(|_| self.object.provides.is_routed());
        Move::Apply {
            release: self.author.into(),
            id: self.object.id.clone(),
            object: self.object.clone(),
            selects,
        }
    }
}

/// The contender's version where that only adds, or once it is to have all the traffic.
fn wanted<'a>(cluster: &ClusterState<'a>, desired: &DesiredState, state: &PlanState) -> Vec<Version<'a>> {
    let mut wanted = BTreeMap::from_iter(
        versions::of_side(cluster, Role::Incumbent).into_iter().map(|it| (&it.object.id, it)),
    );
    for version @ Version { object, .. } in versions::of_side(cluster, Role::Contender) {
        let only_adds = |old: &Version| {
            object.provides.includes(&old.object.provides)
                && object.judge_against(old.object).timing == Timing::First
        };
        if desired.contender_takes_all() || wanted.get(&object.id).is_none_or(only_adds) {
            wanted.insert(&object.id, version);
        }
    }
    // One of these that is on its way out has to suit the release that comes, too.
    let listed = cluster
        .observed
        .ledger
        .iter()
        .flat_map(|ledger| &ledger.objects)
        .filter(|it| !it.is_copy && (it.id.kind == "Ingress" || is_network_policy(&it.id)));
    for version in listed
        .filter_map(|it| versions::installed(cluster, &it.id, state))
        .filter(|it| cluster.is_active(it.release))
    {
        wanted.entry(&version.object.id).or_insert(version);
    }
    // What was adopted under the name of the contender's live config would be written over that.
    let contender = cluster.side(Role::Contender).filter(|side| side.install);
    for live in
        contender.and_then(|side| cluster.bundles.get(&side.release.label)).iter().flat_map(|it| &it.live)
    {
        wanted.remove(&live.id);
    }
    wanted.into_values().collect()
}

fn judge(cluster: &ClusterState, version: Version, current: Option<Version>) -> Verdict {
    let is_listed = cluster.observed.ledger.as_ref().is_some_and(|it| it.entry(&version.object.id).is_some());
    match current {
        // What went in first goes back at once.
        Some(current)
            if current.object.is_applied_first() && cluster.role_of(version.release) == Role::Incumbent =>
        {
            Verdict::default()
        }
        Some(current) => version.object.judge_against(current.object),
        None if is_listed => Verdict::default(),
        None => version
            .object
            .judge_as_new(&cluster.bundles[version.release], &versions::others(cluster, version.release)),
    }
}

/// Whether another release has pods that a change could hurt. If `is_urgent`, one that has wholly failed does not count.
fn could_hurt(cluster: &ClusterState, release: &str, is_urgent: bool) -> bool {
    let has_failed = |other: &str| {
        let mut workloads = cluster.workloads.iter().filter(|it| it.is_of(other) && it.runs()).peekable();
        workloads.peek().is_some() && workloads.all(|it| it.health.healthy == 0 && it.health.cause.is_some())
    };
    let mut others = cluster.workloads.iter().flat_map(|it| it.releases()).filter(|other| *other != release);
    others.any(|other| cluster.is_active(other) && !(is_urgent && has_failed(other)))
}

impl<'a> Changes<'a> {
    pub fn find(cluster: &ClusterState<'a>, desired: &DesiredState, state: &PlanState) -> Self {
        let to = |version: Version<'a>| {
            Change::to(version.release, &versions::adapt(cluster, version, state), cluster, state)
        };
        let copies =
            cluster.copies.iter().filter_map(|(release, copy)| Change::to(release, copy, cluster, state));
        let mut found = Self { changes: copies.collect(), awaits_pods: false };
        for version in wanted(cluster, desired, state) {
            if let Some((release, object)) = budgets::relaxed(cluster, version.object) {
                found
                    .changes
                    .extend(to(Version { release, object }).map(|it| Change { is_breaking: false, ..it }));
                continue;
            }
            let Some(mut change) = to(version) else { continue };
            let current = versions::installed(cluster, &version.object.id, state);
            let takes_over = match cluster.role_of(version.release) {
                Role::Contender => desired.contender_takes_all() || cluster.is_alone(version.release),
                _ => !desired.old_pods_stay,
            };
            // A Service that has been deleted serves nobody.
            let is_lost = current.is_some() && change.installed.is_none();
            let Verdict { timing, unjudged } =
                if is_lost { Verdict::default() } else { judge(cluster, version, current) };
            // No form of it serves both sides, and the installed one may be what is broken.
            let is_urgent = unjudged.is_some()
                && takes_over
                && (cluster.intent.forced || cluster.intent.stage == Stage::Aborting);
            change.is_breaking |= timing == Timing::WithTraffic;
            let awaits_pods = timing == Timing::AfterPods && could_hurt(cluster, version.release, is_urgent);
            let meanwhile = current
                .filter(|_| awaits_pods || change.is_breaking)
                .and_then(to)
                .filter(|it| !it.is_breaking);
            found.awaits_pods |= awaits_pods;
            found.changes.extend(match awaits_pods || (change.is_breaking && !takes_over) {
                true => meanwhile,
                false => Some(Change { meanwhile: meanwhile.map(Box::new), ..change }),
            });
        }
        found.order_ingresses();
        found
    }

    /// Each Ingress first lets go of a port's name, then the Service changes, and then each Ingress does.
    fn order_ingresses(&mut self) {
        let mut is_pending = false;
        for change in self.changes.iter_mut().filter(|it| it.object.id.kind == "Ingress") {
            if let Some(numbered) = change.meanwhile.take_if(|it| it.object.form != Form::AsWritten) {
                *change = *numbered;
            }
            is_pending |= !change.is_breaking && change.object.form != Form::AsWritten;
        }
        let redirects =
            |it: &Change| it.installed.is_some_and(|installed| installed.contradicts(&it.object.provides));
        let is_of_service = |it: &Change| it.is_breaking && it.object.id.is_service();
        if is_pending {
            self.changes.retain(|it| !is_of_service(it) || redirects(it));
        } else if self.changes.iter().any(is_of_service) {
            self.changes.retain(|it| it.object.id.kind != "Ingress" || it.installed.is_none());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn are_all_refusals_of_incumbent(&self, cluster: &ClusterState, state: &PlanState) -> bool {
        self.changes.iter().all(|it| {
            cluster.role_of(it.author) == Role::Incumbent && state.failures.was_refused(&it.apply(None))
        })
    }

    pub fn lacks_a_service(&self) -> bool {
        self.changes.iter().any(|change| change.object.provides.is_routed() && change.installed.is_none())
    }

    pub fn lacks_a_route(&self) -> bool {
        self.changes.iter().any(|change| is_route(&change.object.id) && !change.is_breaking)
    }

    fn breaking(&self, service: &str) -> Option<&Change<'a>> {
        self.changes
            .iter()
            .find(|it| it.is_breaking && it.object.id.is_service() && it.object.id.name == service)
    }

    /// The write that changes a Service as it hands the traffic over.
    pub fn breaking_change(&self, service: &str, selects: &Selects) -> Option<Move> {
        self.breaking(service).map(|change| change.apply(Some(selects.clone())))
    }

    pub fn conflicting_change(&self, service: &str, selects: &Selects) -> Option<Move> {
        let change = self.breaking(service)?;
        change.installed?.contradicts(&change.object.provides).then(|| change.apply(Some(selects.clone())))
    }

    /// A change that would cut a release off waits until the traffic has moved.
    pub fn due(
        &self,
        cluster: &ClusterState<'a>,
        desired: &DesiredState,
        may_break: impl Fn(&ObjectId) -> bool,
    ) -> Vec<Move> {
        let due = self.changes.iter().filter_map(|change| {
            let is_due =
                !change.is_breaking || may_break(&change.object.id) || cluster.is_alone(change.release);
            if is_due { Some(change) } else { change.meanwhile.as_deref() }
        });
        due.map(|change| change.apply(Some(first_selector(cluster, desired, change)))).collect()
    }
}

/// The contender's versions that have yet to go in, each with the reason.
fn postponed<'a>(cluster: &ClusterState<'a>, state: &PlanState) -> Vec<(Version<'a>, Verdict)> {
    let own =
        versions::of_side(cluster, Role::Contender).into_iter().filter(|it| !cluster.is_alone(it.release));
    let judged = own.map(|it| (it, judge(cluster, it, versions::installed(cluster, &it.object.id, state))));
    judged.filter(|(_, verdict)| verdict.timing != Timing::First).collect()
}

/// A version that waits is tried before the first pod, or its refusal would come with the incumbent gone.
pub fn dry_runs(cluster: &ClusterState, state: &PlanState) -> Vec<Move> {
    if cluster.of(Role::Contender).any(|it| it.runs() && it.way != baton_api::Way::Kept) {
        return Vec::new();
    }
    // A Job is replaced and not changed, and a route's parents have the last word on it.
    let tried = postponed(cluster, state)
        .into_iter()
        .filter(|(it, _)| !it.object.id.is("batch", "Job") && !is_route(&it.object.id));
    let dry_runs = tried.map(|(it, _)| Move::DryRun { release: it.release.into(), id: it.object.id.clone() });
    dry_runs.filter(|it| !state.dry_runs.contains(it)).collect()
}

/// Says what Baton cannot judge.
pub fn notes(cluster: &ClusterState, state: &PlanState) -> Vec<String> {
    let waiting = postponed(cluster, state).into_iter().filter_map(|(own, verdict)| {
        let until = if verdict.timing == Timing::AfterPods {
            "the old pods have stopped. The contender's pods start without it"
        } else {
            "the contender takes all the traffic"
        };
        Some(format!(
            "Baton cannot judge the change of {} in {}, so it waits until {until}.",
            verdict.unjudged?, own.object.id
        ))
    });
    let incumbent = cluster
        .label(Role::Incumbent)
        .filter(|it| cluster.intent.stage == Stage::Rolling && cluster.is_active(it));
    let incumbent = incumbent.and_then(|it| cluster.bundles.get(it));
    let of_object = |Version { release, object }: Version| match incumbent?.object(&object.id) {
        Some(old) => is_smaller_claim(&object.manifest, &old.manifest)
            .then(|| format!("{} keeps its size, as a claim cannot shrink.", object.id)),
        None => (object.is_of_unknown_kind()
            && object.judge_as_new(&cluster.bundles[release], &[incumbent?]).timing == Timing::First)
            .then(|| {
                format!(
                    "{} is new and goes in first. Baton cannot judge what it does to the incumbent.",
                    object.id
                )
            }),
    };
    waiting.chain(versions::of_side(cluster, Role::Contender).into_iter().filter_map(of_object)).collect()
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
                .filter(|workload| cluster.serves_for(workload, release) && workload.services.contains(name));
            let healthy: u32 = workloads.map(|workload| workload.health.healthy).sum();
            let may_serve = role != Role::Contender
                || desired.contender_weight > 0
                || cluster.intent.contender_had_traffic;
            (may_serve, healthy > 0, desired.weight(role) > 0, healthy, role == Role::Incumbent)
        };
        selectors::of_release(
            cluster,
            name,
            cluster.releases_behind(name).into_iter().max_by_key(merit).unwrap_or(change.release),
        )
    })
}
