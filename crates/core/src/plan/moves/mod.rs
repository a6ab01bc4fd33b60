//! The safe next moves in one cluster: grow, wait for ready pods, move traffic, confirm, drain, shrink.
//!
//! The moves of one plan do not depend on each other. Any of them may be lost, and the caller
//! plans again after making them.

mod adoption;
mod budgets;
mod changes;
mod cluster;
mod config;
mod desired;
mod drains;
mod failures;
mod handover;
mod hooks;
mod inventory;
mod judgement;
mod leaving;
mod objects;
mod reporting;
mod rolling;
mod scaling;
mod selectors;
mod stages;
mod stall;
mod state;
#[cfg(test)]
mod tests;
mod traffic;
mod unanswered;
mod versions;
mod ways;
mod workload;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster::{ClusterState, Scaling};
pub use failures::Failure;
use jiff::SignedDuration;
pub use objects::is_never_deleted;
pub use state::PlanState;
use workload::Role;
pub use write::{ConfigMove, Move};

use crate::bundle::{Bundle, Source, SourceId, immutable_change};
use crate::model::{Clock, Hold, Intent, Observed, Report, SideAutoscalers, Stage};

/// How long a change that is expected may take to show in the watches before it is given up on.
const WATCH_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

/// The bundles that the hub could give, by the label of their release.
pub type Bundles = BTreeMap<String, Arc<Bundle>>;

/// Live config as it is on the hub now.
pub type LiveSources = BTreeMap<SourceId, LiveSource>;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveSource {
    pub digest: String,
    pub source: Arc<Source>,
    /// A RolloutBlock keeps the copies as they are.
    pub frozen: bool,
}

/// What the hub has to install from.
#[derive(Default)]
pub struct Artifacts {
    pub bundles: Bundles,
    pub live_sources: LiveSources,
}

#[derive(Debug)]
pub struct Plan {
    pub moves: Vec<Move>,
    pub report: Report,
}

pub fn plan(
    intent: &Intent,
    observed: &Observed,
    artifacts: &Artifacts,
    state: &mut PlanState,
    clock: &Clock,
) -> Plan {
    let own = handover::own_artifacts(intent, observed, artifacts);
    let mut cluster = ClusterState::new(intent, observed, own.as_ref().unwrap_or(artifacts), clock);
    survey(&mut cluster, state);
    cluster.copies = [scaling::sides::copies(&cluster), versions::policy_copies(&cluster, state)].concat();
    state.unanswered.review(&cluster);
    let mut plan = match reason_to_stop(&cluster) {
        Some(hold) => Plan { moves: Vec::new(), report: Report { holds: vec![hold], ..Report::default() } },
        None if let Some(plan) = handover::before(&cluster, artifacts, &state.handovers) => plan,
        None if intent.stage == Stage::Leaving => leaving::plan(&cluster, state),
        None if state.unanswered.may_hide_a_leftover(&cluster) => {
            Plan { moves: Vec::new(), report: Report::default() }
        }
        None if let Some(ledger) = objects::with_shared_workloads(&cluster) => {
            Plan { moves: vec![Move::WriteLedger(ledger.into())], report: Report::default() }
        }
        None => match adoption::outside(&cluster, state) {
            Some(plan) => {
                // Its pods are not Baton's to watch, so nothing can be said of their health.
                cluster.workloads.clear();
                plan
            }
            None if cluster.scaling == Scaling::Pausing => pause_autoscaling(&cluster, state),
            None => adoption::after(rolling::plan(&mut cluster, state), &cluster),
        },
    };
    handover::after(&mut plan, &cluster, artifacts, &mut state.handovers);
    let refusal = unexplained_refusal(&plan, &cluster, state);
    if intent.suspended {
        plan.moves.clear();
    }
    plan.moves.retain(|write| !state.unanswered.may_lose_pod_of(write, observed));
    plan.report.stalled = state.stall.review(&plan, &cluster);
    state.failures.withhold(&mut plan.moves, clock);
    plan.report.holds.extend(
        state.failures.lasting(state.ignores_routes).or(refusal).map(|message| Hold::Failing { message }),
    );
    plan.report.holds.extend(state.failures.absences().map(|what| Hold::Missing { what }));
    plan.report.epoch = intent.epoch;
    plan.report.workloads = reporting::of_each_workload(&cluster);
    plan.report.releases = reporting::of_each_release(&cluster, state);
    plan
}

/// Finds each release's part of each workload, what is wanted of it, and how it is doing.
fn survey(cluster: &mut ClusterState, state: &mut PlanState) {
    cluster.workloads = inventory::parts(cluster);
    judgement::judge_pods(cluster);
    scaling::size(cluster, ways::size);
    ways::count_missing_pods(cluster);
    judgement::judge_parts(cluster, &mut state.shortfalls);
    cluster.unhealthy = judgement::blame(cluster, state);
}

/// A reason to touch nothing.
fn reason_to_stop(cluster: &ClusterState) -> Option<Hold> {
    let (intent, observed) = (cluster.intent, cluster.observed);
    let failing = |message| Some(Hold::Failing { message });
    if let Some(error) = &observed.unreadable_ledger {
        return failing(format!("its ledger cannot be read, as {error}"));
    }
    if observed.ledger.as_ref().is_some_and(|ledger| ledger.is_later_than(intent.epoch, intent.latest)) {
        return Some(Hold::Ahead);
    }
    if let Some(side) = &intent.contender
        && side.install
        && !cluster.bundles.contains_key(&side.release.label)
    {
        return failing(format!("the bundle of {} is missing from the hub", side.release.label));
    }
    if let Some(side) = &intent.incumbent
        && intent.stage == Stage::Aborting
        && !cluster.has(Role::Incumbent)
        && !(side.install && cluster.bundles.contains_key(&side.release.label))
    {
        return failing(format!(
            "{} is not installed there, and the hub has lost its bundle",
            side.release.label
        ));
    }
    if let Some(message) = immutable_field(cluster) {
        return failing(message);
    }
    service_without_pods(cluster).map(|service| Hold::NoPodsForService { service })
}

/// The hub has compared the contender with its own incumbent, and a cluster may run another.
fn immutable_field(cluster: &ClusterState) -> Option<String> {
    let mut own =
        cluster.of(Role::Contender).filter(|it| !it.kind.is_deployment() && cluster.installs(it.role));
    own.find_map(|new| {
        let manifest = |release: &str| cluster.bundles.get(release)?.manifest(new.kind, new.name);
        let mut others = cluster.workloads.iter().filter(|it| it.is_part_of_same_workload(new) && it.runs());
        let field = others.find_map(|old| immutable_change(manifest(old.author)?, manifest(new.author)?))?;
        let remedy = "apply a Release that leaves it, or gives the workload another name";
        Some(format!("{field} of {} cannot be changed: {remedy}", new.title()))
    })
}

/// A mistyped selector, or no replicas, would take the traffic and have no pod to send it to.
fn service_without_pods(cluster: &ClusterState) -> Option<String> {
    let contender = cluster.side(Role::Contender).filter(|side| side.install)?;
    let bundle = cluster.bundles.get(&contender.release.label)?;
    let serving =
        cluster.workloads.iter().filter(|workload| workload.role != Role::Contender && workload.replicas > 0);
    let mut services = serving.flat_map(|workload| workload.services);
    services.find(|name| bundle.service(name).is_some_and(|service| service.selects_nothing)).cloned()
}

/// A refusal that is all that keeps a step from being achieved, and that no other hold tells of.
/// One example is a policy that does not let the incumbent shrink.
fn unexplained_refusal(plan: &Plan, cluster: &ClusterState, state: &PlanState) -> Option<String> {
    let is_contenders = cluster.intent.stage != Stage::Aborting
        && cluster.label(Role::Contender).is_some_and(|label| state.failures.refusal(label).is_some());
    // A route that cannot be written is never accepted.
    let is_explained = plan.report.holds.first().is_some_and(|hold| !matches!(hold, Hold::Route { .. }));
    if plan.report.achieved()
        || is_contenders
        || is_explained
        || cluster.workloads.iter().any(|it| it.is_shrinking())
    {
        return None;
    }
    let writes = plan.moves.iter().filter(|write| !matches!(write, Move::Route(..)));
    let refusals: Vec<_> = writes.map(|write| state.failures.refusal_of(write)).collect::<Option<_>>()?;
    refusals.first().map(ToString::to_string)
}

fn pause_autoscaling(cluster: &ClusterState, state: &PlanState) -> Plan {
    let removals = scaling::removals(cluster, state);
    let autoscalers = cluster
        .observed
        .ledger
        .as_ref()
        .and_then(|it| it.autoscalers.clone())
        .filter(|_| !scaling::are_gone(cluster, state));
    // Once their removal has begun, a return to their step must not find them.
    let autoscalers = autoscalers.map(|it| SideAutoscalers { step: None, ..it });
    let found = objects::Findings {
        settled: None,
        routes: cluster.routes(),
        autoscalers,
        canary_pods: ways::canary_pods(cluster),
    };
    let ledger = objects::ledger_before(&removals, cluster, found, state);
    Plan {
        moves: ledger.map_or(removals, |ledger| vec![Move::WriteLedger(ledger.into())]),
        report: Report::default(),
    }
}
