//! The commands that a person is offered next.

use baton_api::{Phase, ReleaseStatus};
use baton_core::plan::rollout::Record;
use serde::Serialize;

use super::{Blame, Overview, trouble};

#[derive(Debug, Serialize)]
pub struct Suggestion {
    pub purpose: &'static str,
    pub command: String,
}

/// Made from the phase and from names alone, so that no text in a message can become a command.
pub fn suggestions(
    overview: &Overview,
    record: Option<&Record>,
    status: &ReleaseStatus,
    is_outage: bool,
) -> Vec<Suggestion> {
    let can_go_back = overview.incumbent.is_some() && trouble(status, "IncumbentHealthy").is_none();
    let abort = can_go_back.then_some(("To go back to the incumbent", "abort", ""));
    let retry = record.is_some_and(Record::is_undoing).then_some(("To take the abort back", "retry", ""));
    let verbs = match overview.phase {
        Phase::WaitingForCommand => vec![Some(("To go on", "advance", "")), abort],
        Phase::IncumbentUnhealthy if status.message_of("Forced").is_none() => {
            let purpose = if record.is_some_and(Record::is_undoing) {
                "To accept the incumbent as it is"
            } else {
                "To go on without the incumbent"
            };
            vec![Some((purpose, "force", " --reason \"<why>\"")), retry]
        }
        Phase::IncumbentUnhealthy => vec![retry],
        Phase::ContenderUnhealthy | Phase::Degraded => vec![abort],
        Phase::Progressing | Phase::Soaking | Phase::Aborting | Phase::Queued => {
            vec![Some(("To wait for it", "wait", ""))]
        }
        Phase::Aborted if record.is_none_or(|record| !record.retired) => {
            vec![Some(("To start again", "retry", ""))]
        }
        _ => Vec::new(),
    };
    let finish = ("To give it everything now", "force", " --reason \"<why>\" --finish");
    let finish = Some(finish).filter(|_| {
        is_outage && overview.blame == Some(Blame::Incumbent) && !record.is_some_and(Record::is_undoing)
    });
    let suggestion = |(purpose, verb, flags)| Suggestion {
        purpose,
        command: format!("baton -n {} {verb} {}{flags}", overview.namespace, overview.name),
    };
    verbs.into_iter().flatten().chain(finish).map(suggestion).collect()
}
