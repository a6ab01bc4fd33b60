//! Reconciles one application in one member: observe, plan, report, execute.

use std::sync::Arc;
use std::time::Duration;

use baton_core::bundle::SourceId;
use baton_core::model::{AppKey, Clock, Report};
use baton_core::plan::moves;
use baton_core::plan::moves::{Artifacts, Bundles, Failure, Move, Plan};
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::executor::{Executor, MoveError};
use super::session::Session;
use super::{Hub, Member};
use crate::runtime::{AFTER_A_STALE_VIEW, until};

/// How many of a plan's moves, which do not depend on one another, are made at once.
const MOVES_AT_ONCE: usize = 8;
/// Events are not watched, so a cause is looked up again.
const CAUSES_EVERY: Duration = Duration::from_secs(5);
/// The EndpointSlice controller backs off for a second if a pod changes before it has seen its own last write.
/// Only a further change ends that. So the last of several pods is turned off this long after the others.
const LAST_POD_AFTER: Duration = Duration::from_millis(10);

pub async fn reconcile(
    member: Arc<Member>,
    session: Arc<Session>,
    hub: Arc<dyn Hub>,
    application: AppKey,
) -> anyhow::Result<Option<Duration>> {
    let intent = member.intents.lock().get(&application).cloned();
    let next_list = session.other_services.refresh(&session.client, &application, intent.as_deref()).await;
    // It may have changed during the list.
    let Some(intent) = member.intents.lock().get(&application).cloned() else {
        session.plan_states.lock().remove(&application);
        session.reports.lock().remove(&application);
        session.answered_epochs.lock().remove(&application);
        return Ok(None);
    };
    // Read before the ledger itself, so that a change in between fails the write.
    let ledger_version = session.ledgers.group(&application).first().map(|ledger| ledger.version);
    let mut observed = session.observed(&application);
    let lacks_pods = session.explain_missing_pods(&application, &mut observed).await;
    let installed = observed.ledger.iter().flat_map(|ledger| &ledger.releases);
    let bundles: Bundles = installed
        .chain(intent.sides().map(|side| &side.release))
        .filter_map(|release| Some((release.label.clone(), hub.bundle(&application, &release.bundle)?)))
        .collect();
    let mut live_sources = hub.live_sources(&application);
    // There, a live object of the application's own namespace is the source itself.
    if hub.is_hub(&session.cluster_id) {
        let live = || bundles.values().flat_map(|bundle| &bundle.live);
        let is_renamed =
            |source: &SourceId| live().any(|it| it.source() == Some(source) && it.id != source.id);
        live_sources.retain(|source, _| source.namespace != application.namespace || is_renamed(source));
    }
    let artifacts = Artifacts { bundles, live_sources };

    let mut state = session.plan_states.lock().remove(&application).unwrap_or_default();
    let (Plan { moves, mut report }, next_change) = {
        let clock = Clock::at(Timestamp::now());
        (moves::plan(&intent, &observed, &artifacts, &mut state, &clock), clock.next_change())
    };
    let mut again = Vec::from_iter(next_list);
    if session.explain_waiting_pods(&application, &mut report).await || lacks_pods {
        again.push(CAUSES_EVERY);
    }
    session.explain_lacking_rights(&artifacts.bundles, &mut report).await;
    let published = publish(&session, &*hub, &application, report).await;

    let executor = Executor {
        cluster: &member.name,
        session: &session,
        hub: &*hub,
        application: &application,
        artifacts: &artifacts,
        observed: &observed,
        ledger_version,
        incremental: intent.incremental,
        dry_run_first: false,
    };
    let mut attempts = Vec::from_iter(moves.iter().map(|action| {
        let executor = Executor { dry_run_first: state.was_altered(action), ..executor };
        async move { (action.clone(), executor.execute(action).await) }
    }));
    let turns_off = |action: &Move| matches!(action, Move::SetTrafficLabel { on: false, .. });
    let last_pod = moves.iter().rposition(turns_off).filter(|last| moves[..*last].iter().any(turns_off));
    let last_pod = stream::iter(last_pod.map(|index| attempts.remove(index))).then(|attempt| async {
        tokio::time::sleep(LAST_POD_AFTER).await;
        attempt.await
    });
    let mut outcomes = stream::iter(attempts).buffer_unordered(MOVES_AT_ONCE).chain(last_pod).boxed();
    while let Some((action, outcome)) = outcomes.next().await {
        let outcome = match outcome {
            Ok(()) => Ok(()),
            Err(MoveError::Failed(failure)) => Err(failure),
            Err(MoveError::Stale) => {
                again.push(AFTER_A_STALE_VIEW);
                continue;
            }
        };
        match &outcome {
            Ok(()) if matches!(action, Move::Route(..)) => {}
            Ok(()) => tracing::info!("{application} in {}: {action}", member.name),
            Err(
                Failure::Missing(why)
                | Failure::InUse(why)
                | Failure::Unfinished(why)
                | Failure::HookFailed(why),
            ) => {
                tracing::debug!("{application} in {}: {why}", member.name)
            }
            Err(Failure::Foreign { application: other, .. }) => {
                tracing::info!("{application} in {}: {action}: {other} has it", member.name)
            }
            Err(failure) => tracing::warn!("{application} in {}: cannot {action}: {failure:?}", member.name),
        }
        if outcome.is_ok() && matches!(action, Move::WriteLedger(_)) {
            session.answered_epochs.lock().insert(application.clone(), intent.epoch);
        }
        state.record(&action, outcome, Timestamp::now());
        again.push(Duration::ZERO);
    }
    session.plan_states.lock().insert(application.clone(), state);
    published?;
    again.extend(next_change.map(until));
    Ok(again.into_iter().min())
}

async fn publish(
    session: &Session,
    hub: &dyn Hub,
    application: &AppKey,
    report: Report,
) -> anyhow::Result<()> {
    let last = session.reports.lock().get(application).cloned();
    if last.as_deref() == Some(&report) {
        return Ok(());
    }
    // A step that changes nothing here would otherwise be achieved in a member that has just hung.
    // So would the completion after a gate.
    let has_answered = session.answered_epochs.lock().get(application) == Some(&report.epoch)
        || last.is_some_and(|last| last.achieved() && last.epoch == report.epoch);
    if report.achieved() && !has_answered {
        session.probe().await.map_err(|fault| anyhow::anyhow!(fault.message))?;
    }
    session.reports.lock().insert(application.clone(), Arc::new(report));
    hub.report_changed(application);
    Ok(())
}
