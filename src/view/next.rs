//! The commands that a person is offered next.

use baton_api::{Phase, Release, ReleaseStatus, keys};
use baton_core::plan::conditions::{FORCED, INCUMBENT_HEALTHY};
use baton_core::plan::rollout::{Record, findings_of};
use kube::ResourceExt;
use serde::Serialize;

use super::verbs::with_verb;
use super::{Blame, Overview, is_finishing, outage_of, trouble};

#[derive(Debug, Serialize)]
pub struct Suggestion {
    pub purpose: &'static str,
    pub command: String,
    #[serde(skip)]
    pub verb: &'static str,
}

/// A line of `baton` about this very Release. `rest` is empty, or starts with a space.
pub fn command(verb: &str, release: &Release, rest: &str) -> String {
    let (namespace, name) = (release.namespace().unwrap_or_default(), release.name_any());
    // The application's name means its newest Release. A line for a pipeline leaves no doubt at all.
    let kind = if verb == "wait" || name == release.spec.application { "release/" } else { "" };
    format!("baton -n {namespace} {verb} {kind}{name}{rest}")
}

/// One word for a shell, whatever it holds.
pub fn shell_word(text: &str) -> String {
    match !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./:@,".contains(it)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Makes each command of a line reach the hub that `flags` name. One for a member stays as it is.
pub fn with_flags(line: &str, flags: &str) -> String {
    let is_for_hub = |part: &str| {
        let kinds = [" release ", " rolloutbudgets", "s.baton.dev "];
        let is_about_baton = part.contains("kubectl ") && kinds.iter().any(|kind| part.contains(kind));
        is_about_baton || part.contains(": baton ")
    };
    let parts = line.split(" && ").map(|part| format!("{part}{}", if is_for_hub(part) { flags } else { "" }));
    Vec::from_iter(parts).join(" && ")
}

/// Made from the phase and from names alone, so that no text in a message can become a command.
pub fn suggestions(
    release: &Release,
    overview: &Overview,
    record: Option<&Record>,
    status: &ReleaseStatus,
) -> Vec<Suggestion> {
    // Only the current Release lists clusters. An incumbent's abort waits for that of its contender.
    let can_go_back = overview.incumbent.is_some()
        && !status.clusters.is_empty()
        && trouble(status, INCUMBENT_HEALTHY).is_none();
    let abort = can_go_back.then_some(("To go back to the incumbent", "abort", ""));
    let retry = record.is_some_and(Record::is_undoing).then_some(("To take the abort back", "retry", ""));
    let wait = Some(("To wait for it", "wait", ""));
    let verbs = match overview.phase {
        _ if release.metadata.deletion_timestamp.is_some() && overview.blame.is_none() => Vec::new(),
        // It has had its command.
        Phase::WaitingForCommand | Phase::Aborted if overview.behind => vec![wait],
        Phase::WaitingForCommand if status.awaiting_approval.is_some() => {
            vec![Some(("To approve it", "approve", "")), abort]
        }
        Phase::WaitingForCommand => vec![Some(("To go on", "advance", "")), abort],
        Phase::IncumbentUnhealthy if status.message_of(FORCED).is_none() => {
            let purpose = if record.is_some_and(Record::is_undoing) {
                "To accept the incumbent as it is"
            } else {
                "To go on without the incumbent"
            };
            vec![Some((purpose, "force", " --reason \"<why>\"")), retry]
        }
        Phase::IncumbentUnhealthy => vec![retry],
        Phase::ContenderUnhealthy | Phase::Degraded => vec![abort],
        Phase::Progressing | Phase::Soaking | Phase::Aborting | Phase::Queued => vec![wait],
        Phase::Aborted if record.is_none_or(|record| !record.retired) => {
            vec![Some(("To start again", "retry", ""))]
        }
        _ => Vec::new(),
    };
    let finish = ("To give it everything now", "force", " --reason \"<why>\" --finish");
    let finish = Some(finish).filter(|_| {
        outage_of(status).is_some()
            && !is_finishing(release)
            && overview.blame == Some(Blame::Incumbent)
            && !record.is_some_and(Record::is_undoing)
    });
    let suggestion =
        |(purpose, verb, rest)| Suggestion { purpose, command: command(verb, release, rest), verb };
    verbs.into_iter().flatten().chain(finish).map(suggestion).collect()
}

/// The lines at the end of a message, but for those that one of `next` does too.
pub fn remedies(message: &str, next: &[Suggestion]) -> Vec<String> {
    let is_replaced = |line: &str| {
        next.iter().any(|it| match it.verb {
            "advance" => line.contains("\"targetStep\"") && !line.contains("\"annotations\""),
            "approve" => line.contains(" approve release/"),
            "abort" => line.contains("\"aborted\":true") && !line.contains("&&"),
            "retry" => line.contains("\"aborted\":false"),
            "force" if it.command.contains("--finish") => line.contains("\"targetStep\""),
            "force" => line.contains(keys::FORCE) && !line.contains("\"spec\""),
            _ => false,
        })
    };
    let lines = message[findings_of(message).len()..].trim().lines();
    lines.filter(|line| !is_replaced(line)).map(with_verb).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verb_hides_only_the_remedy_that_it_stands_for() {
        let advance =
            r#"To go on: kubectl -n a patch release v2 --type=merge -p '{"spec":{"targetStep":"b"}}'"#;
        let resume = "To resume: kubectl -n a annotate release v2 baton.dev/suspend-";
        let next = [Suggestion { purpose: "", command: String::new(), verb: "advance" }];
        let message = format!("At step a. v2 is suspended. {resume}\n{advance}");
        let offered = "To resume: baton -n a resume release/v2";
        assert_eq!(remedies(&message, &next), [offered]);
        assert_eq!(remedies(&message, &[]), [offered, advance]);
        assert_eq!(remedies(&format!("It is down. Fix the cause.\n{resume}"), &[]), [offered]);
        assert_eq!(remedies("The rollout is complete.", &next), [""; 0]);
    }

    #[test]
    fn flags_reach_every_command_for_the_hub_and_no_other() {
        for (line, expected) in [
            ("To go: baton -n a abort v2", "To go: baton -n a abort v2 -F"),
            (
                "To go: kubectl patch release a && kubectl patch release b",
                "To go: kubectl patch release a -F && kubectl patch release b -F",
            ),
            ("To go: kubectl edit clusters.baton.dev eu", "To go: kubectl edit clusters.baton.dev eu -F"),
            ("To go: kubectl -n a get pods", "To go: kubectl -n a get pods"),
            ("Apply a corrected release now.", "Apply a corrected release now."),
        ] {
            assert_eq!(with_flags(line, " -F"), expected);
        }
    }
}
