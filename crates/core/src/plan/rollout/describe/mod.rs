//! What each Release's status says.

mod clusters;
mod commands;
mod current;
mod evidence;
mod findings;
mod gates;
mod message;
mod stage;
mod ways;
mod words;

use baton_api::{AchievedStep, BatchProgress, CheckStatus, ClusterProgress, Phase, SadPod, keys};
use commands::Commands;
pub use gates::NEEDS_APPROVAL;
use message::Message;

use super::application::{Application, FollowSpec, ReleaseInfo};
use super::progress::Progress;
use super::record::{Record, State};
use super::refusal::Refusal;
use super::roles::Roles;
use super::starting::{NotStarted, try_start};
use super::strategy::Rollout;
use super::text::{as_finding, list};
use crate::bundle::BundleError;

/// A status, before it has conditions and times.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub phase: Phase,
    pub message: String,
    pub incumbent: Option<String>,
    pub achieved: Option<AchievedStep>,
    pub batch: Option<BatchProgress>,
    pub passed_over: Vec<String>,
    /// The step that waits for an approval.
    pub awaiting_approval: Option<String>,
    /// Empty on a past Release, or a change of them would cost a write for each.
    pub required_strategies: Vec<String>,
    pub healthy: Option<Health>,
    pub incumbent_healthy: Option<Health>,
    /// The reason that a person gave.
    pub forced: Option<String>,
    /// The steps, each with the reason that a person gave.
    pub skipped_gates: Option<String>,
    pub checks: Vec<CheckStatus>,
    pub clusters: Vec<ClusterProgress>,
    pub sad_pods: Vec<SadPod>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Healthy,
    Unhealthy(String),
    Unknown(&'static str),
    /// An incumbent that is scaled to nothing, which shows neither a fault nor a recovery.
    NoPods,
}

impl Summary {
    /// With no remedy.
    pub fn new(phase: Phase, findings: String) -> Self {
        Self {
            phase,
            message: as_finding(&findings),
            incumbent: None,
            achieved: None,
            batch: None,
            passed_over: Vec::new(),
            awaiting_approval: None,
            required_strategies: Vec::new(),
            healthy: None,
            incumbent_healthy: None,
            forced: None,
            skipped_gates: None,
            checks: Vec::new(),
            clusters: Vec::new(),
            sad_pods: Vec::new(),
        }
    }
}

/// One for each of `app.releases`, once its records are up to date. None leaves a status as it is,
/// while a cluster has yet to answer.
pub fn describe(app: &Application) -> Vec<Option<Summary>> {
    if let Some((release, error)) = super::later_format(app) {
        let message = format!(
            "The record of {} cannot be read, as {error}. Run the later Baton that wrote it.",
            release.name
        );
        return vec![Some(Summary::new(Phase::Blocked, message)); app.releases.len()];
    }
    let roles = Roles::of(app);
    let rollouts = Vec::from_iter(roles.current().into_iter().chain(roles.follow_release()).map(|it| {
        let rollout = Rollout { app, roles: &roles, release: it.release, record: it.record };
        (rollout, rollout.intents())
    }));
    let progresses =
        Vec::from_iter(rollouts.iter().map(|(rollout, intents)| Progress::of(*rollout, intents)));

    let summary = |release: &ReleaseInfo| {
        let Some(record) = release.record() else {
            return try_start(app, &roles, release).err().and_then(|why| not_started(app, release, why));
        };
        let is_incumbent = roles.incumbent().is_some_and(|it| it.release.name == release.name);
        let active = progresses.iter().find(|progress| {
            let Rollout { release: current, record, .. } = progress.rollout;
            current.name == release.name
                || (is_incumbent && record.state != State::Completed && record.follow.is_none())
        });
        let mut summary = match active.map(|progress| (progress, &progress.rollout.record.behind)) {
            None => past(release, record),
            Some((_, Some(cluster))) => behind(cluster),
            Some((progress, None)) if !progress.is_known() => return None,
            Some((progress, None)) if is_incumbent => current::incumbent_of(progress, release, record),
            Some((progress, None)) => current::summarise(progress),
        };
        summary
            .required_strategies
            .extend(app.required_strategies.iter().filter(|_| active.is_some()).cloned());
        summary.incumbent = words::incumbents(&roles, record);
        summary.skipped_gates = gates::skipped(release, record);
        let name_of = |index: &usize| Some(release.strategy.steps.get(*index)?.name.clone());
        summary.passed_over = record.passed_over.iter().filter_map(name_of).collect();
        summary.awaiting_approval = name_of(&record.step).filter(|_| record.awaits_approval());
        summary.achieved = (record.achieved_in_all_batches())
            .and_then(|index| Some(AchievedStep { index: index as u32, name: name_of(&index)? }));
        Some(summary)
    };
    app.releases.iter().map(|release| summary(release)).collect()
}

fn not_started(app: &Application, release: &ReleaseInfo, why: NotStarted) -> Option<Summary> {
    let commands = Commands::on(app, release);
    let with_remedy = |phase, (finding, remedy)| {
        Some(Message { phase: None, findings: vec![finding], remedies: vec![remedy] }.finish(phase))
    };
    let to_start = |command| format!("To start: {command}");
    let (phase, findings) = match why {
        NotStarted::Deleting | NotStarted::Outdated => return None,
        NotStarted::Blocked => return with_remedy(Phase::Blocked, gates::blocks(app, release)?),
        NotStarted::Queued(wait) => return with_remedy(Phase::Queued, findings::queued(wait, &commands)),
        NotStarted::UnknownStep(step) => {
            let finding = findings::unknown_step(release, step);
            return with_remedy(Phase::Invalid, (finding, to_start(commands.advance_to(0))));
        }
        NotStarted::Aborted => {
            let finding = "Aborted before it started.".into();
            return with_remedy(Phase::Aborted, (finding, to_start(commands.set_aborted(false))));
        }
        NotStarted::Suspended(by, why) => {
            let finding = format!("It has not started, as {} is suspended ({why}).", by.name);
            return with_remedy(Phase::Blocked, (finding, to_start(Commands::on(app, by).resume())));
        }
        NotStarted::Behind(other) => (Phase::Pending, format!("Waiting for {} to finish.", other.name)),
        NotStarted::BundleError(BundleError::MissingConfig(what)) => {
            (Phase::Pending, format!("Waiting for config: {}.", list(what, "; ")))
        }
        NotStarted::BundleError(BundleError::Failing(why)) => (Phase::Blocked, why.clone()),
        NotStarted::BundleError(
            why @ (BundleError::Invalid(_) | BundleError::InvalidConfig(_) | BundleError::Refused { .. }),
        ) => (Phase::Invalid, Refusal::message_of(why)?),
        NotStarted::UnreadableRecord(why) => (
            Phase::Invalid,
            format!(
                "The annotation {} cannot be read, as {why}. Apply the Release again under a new name.",
                keys::RECORD
            ),
        ),
        NotStarted::Unplaced(why) => (Phase::Pending, why.explain(app)),
        NotStarted::BundleError(BundleError::Waiting(what)) => (Phase::Pending, what.clone()),
        NotStarted::ClusterScoped(object, clusters) => (
            Phase::Invalid,
            format!(
                "Nothing was changed: {object} is cluster-scoped, and the namespace {} is not in \
                 spec.clusterScopedNamespaces of Cluster {}. Have an admin add it, or apply a Release without that object.",
                app.namespace,
                list(clusters, ", ")
            ),
        ),
    };
    Some(Summary::new(phase, findings))
}

/// It names no later Release, or each new one would cost a write for every old one.
fn past(release: &ReleaseInfo, record: &Record) -> Summary {
    if let Some(FollowSpec { serving, change }) = &release.follow {
        match record.state {
            State::Completed => {
                let change = clusters::change(serving, change);
                return Summary::new(Phase::Complete, format!("{change}. Its status has the rest."));
            }
            State::Rolling => {
                let why = "The clusters, or the Release that serves, changed before it was complete.";
                return Summary::new(Phase::Superseded, why.into());
            }
            State::Aborting | State::Aborted => {}
        }
    }
    let (phase, what) = match record.state {
        State::Rolling => (Phase::Superseded, "A later Release overtook it, and it will not resume."),
        State::Completed if release.aborted => {
            (Phase::Superseded, "A later Release replaced it. Abort the serving Release to go back.")
        }
        State::Completed => (Phase::Superseded, "A later Release replaced it."),
        State::Aborting | State::Aborted => (Phase::Aborted, "Aborted, and it will not resume."),
    };
    Summary::new(phase, what.into())
}

fn behind(cluster: &str) -> Summary {
    let message = format!(
        "What runs in {cluster} is later than the hub knows, as after a restore from an old backup, \
         or if the serving Release was deleted and that cluster could not be reached when this one started. \
         Baton leaves the application untouched in every cluster. To go on, apply a Release with a new name: \
         it takes what serves as its incumbent."
    );
    Summary::new(Phase::Blocked, message)
}
