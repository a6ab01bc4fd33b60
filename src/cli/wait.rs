//! `baton wait`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use baton_api::{Application, Phase, Release, keys};
use baton_controller::runtime::deadline;
use baton_core::plan::rollout::State;
use jiff::SignedDuration;
use kube::{Api, ResourceExt};

use super::connection::{Connection, HubClient, Kind, explain, split_kind};
use super::print_error;
use crate::view::{Overview, record_of};

pub const POLL: Duration = Duration::from_millis(500);
/// An API server that is starting refuses everyone for a moment. An expired token is for good.
const MOST_REFUSALS: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A Release, or an application for its newest.
    name: String,
    /// How long to wait.
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = super::duration)]
    timeout: SignedDuration,
}

/// Each is its exit code. 1 and 2 are errors and bad flags.
#[derive(Clone, Copy)]
pub enum Outcome {
    Complete = 0,
    WaitingForCommand = 3,
    Failed = 4,
    TimedOut = 5,
}

/// `None` while time may still bring it further.
pub fn outcome_of(overview: &Overview) -> Option<Outcome> {
    use Phase::{Aborted, ContenderUnhealthy, Degraded, IncumbentUnhealthy, Invalid, Superseded};
    match overview.phase {
        _ if overview.behind => None,
        Phase::Complete => Some(Outcome::Complete),
        Phase::WaitingForCommand => Some(Outcome::WaitingForCommand),
        Invalid | ContenderUnhealthy | IncumbentUnhealthy | Degraded | Aborted | Superseded => {
            Some(Outcome::Failed)
        }
        _ => None,
    }
}

pub async fn run(args: Args, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let follow = async {
        let (mut last, mut refusals, mut matched) = (None, 0, Vec::new());
        loop {
            let polled = poll(&hub, &args.name, &mut matched).await;
            let is_refused = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if matches!(it.code, 401 | 403));
            refusals = if polled.as_ref().is_err_and(is_refused) { refusals + 1 } else { 0 };
            let (line, outcome) = match polled {
                Ok(polled) => polled,
                // A hub that has answered once may only be restarting.
                Err(error) => {
                    match error.downcast_ref().filter(|_| last.is_some() && refusals < MOST_REFUSALS) {
                        Some(error) => (explain(error), None),
                        None => return Err(error),
                    }
                }
            };
            if last.replace(line.clone()).as_ref() != Some(&line) {
                print_error(line);
            }
            match outcome {
                Some(outcome) => return Ok(outcome),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    let outcome = tokio::time::timeout(args.timeout.unsigned_abs(), follow).await.unwrap_or_else(|_| {
        print_error(format!("Timed out after {:#}. The rollout goes on.", args.timeout));
        Ok(Outcome::TimedOut)
    });
    Ok(ExitCode::from(outcome? as u8))
}

/// A Release's name and UID.
type Identity = (String, String);

/// The Release that was being followed, if it has gone and no newer one has taken its place.
fn deleted<'a>(before: &'a [Identity], now: &[Identity]) -> Option<&'a str> {
    let followed = before.last().filter(|it| !now.contains(it))?;
    now.last().is_none_or(|newest| before.contains(newest)).then_some(&followed.0)
}

/// `matched` is what the name matched at the last poll.
async fn poll(
    hub: &HubClient,
    given: &str,
    matched: &mut Vec<Identity>,
) -> Result<(String, Option<Outcome>)> {
    let (mut matches, (kind, name)) = (hub.matches(given).await?, split_kind(given));
    let now = matches.iter().map(|it| (it.name_any(), it.uid().unwrap_or_default())).collect();
    if let Some(gone) = deleted(&std::mem::replace(matched, now), matched) {
        return Ok((format!("{gone} was deleted."), Some(Outcome::Failed)));
    }
    let release = matches.pop();
    // An Application that has just been changed still shows its last Release, complete.
    let is_application =
        kind != Some(Kind::Release) && release.as_ref().is_none_or(|it| it.spec.application == name);
    let applications = Api::<Application>::namespaced(hub.client.clone(), &hub.namespace);
    if is_application && let Some(application) = deadline(applications.get_opt(name)).await? {
        let named = application.status.as_ref().and_then(|it| it.release.clone());
        // It was read second, and may name a Release that was made in between.
        let is_ahead = named.is_some_and(|own| release.as_ref().is_none_or(|it| it.name_any() != own))
            && hub.find(given).await?.map(|it| it.uid()) != release.as_ref().map(ResourceExt::uid);
        let unreleased =
            if is_ahead { Some(no_release_yet()) } else { unreleased(application, release.as_ref()) };
        if let Some((line, outcome)) = unreleased {
            return Ok((format!("Application {name}: {line}"), outcome));
        }
    }
    let release = release.with_context(|| hub.lacks(given))?;
    let overview = Overview::of(&release);
    let did_complete = overview.phase == Phase::Superseded
        && record_of(&release).is_some_and(|it| it.state == State::Completed);
    let line = match overview.behind {
        true => format!("{}: Baton has yet to answer its latest change.", overview.name),
        false => format!("{} is {}: {}", overview.name, overview.phase, overview.findings),
    };
    Ok((line, if did_complete { Some(Outcome::Complete) } else { outcome_of(&overview) }))
}

fn no_release_yet() -> (String, Option<Outcome>) {
    ("It has yet to make its Release.".into(), None)
}

/// What the Application says, where its newest Release is not the one that it wants.
fn unreleased(application: Application, newest: Option<&Release>) -> Option<(String, Option<Outcome>)> {
    let status = application.status.unwrap_or_default();
    if status.observed_generation != application.metadata.generation {
        return Some(no_release_yet());
    }
    let phase = newest.and_then(|it| it.status.as_ref()?.phase);
    let own = newest.filter(|it| it.annotations().contains_key(keys::STAMP)).map(ResourceExt::name_any);
    let revision = |name: &Option<String>| name.as_ref()?.rsplit('-').next()?.parse::<u64>().ok();
    let is_unreleased = match status.phase {
        // Its status is written after its Release's, and still tells of the one before.
        _ if revision(&own) > revision(&status.release) => false,
        Some(Phase::Pending | Phase::Invalid | Phase::Blocked) => status.phase != phase,
        // Its last Release was aborted and then deleted, and none is left, or an older one of its own.
        Some(Phase::Aborted) => newest.is_none() || (own.is_some() && phase == Some(Phase::Complete)),
        _ => false,
    };
    let has_failed = matches!(status.phase, Some(Phase::Invalid | Phase::Aborted));
    match status.message.filter(|_| is_unreleased) {
        Some(message) => Some((message, has_failed.then_some(Outcome::Failed))),
        None => newest.is_none().then(no_release_yet),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_deletion_ends_the_wait_unless_a_newer_release_has_come() {
        let all = |names: &str| Vec::from_iter(names.chars().map(|it| (it.to_string(), it.to_string())));
        for (before, now, gone) in [
            ("", "", None),
            ("", "1", None),
            ("12", "12", None),
            ("12", "21", None),
            ("12", "2", None),
            ("12", "13", None),
            ("12", "1", Some("2")),
            ("1", "", Some("1")),
        ] {
            assert_eq!(deleted(&all(before), &all(now)), gone, "{before} then {now}");
        }
    }

    #[test]
    fn an_applications_failure_counts_only_while_it_has_no_later_release() {
        let strategy = json!({"steps": []});
        for (phase, names, newest, fails) in [
            ("Invalid", "shop-9", "shop-9", true),
            ("Invalid", "shop-9", "shop-10", false),
            ("Aborted", "shop-10", "shop-9", true),
            ("Aborted", "shop-9", "shop-10", false),
            ("Aborted", "shop-1", "", true),
        ] {
            let application = json!({
                "metadata": {"generation": 1},
                "spec": {"template": {"strategy": strategy}},
                "status": {"observedGeneration": 1, "phase": phase, "release": names, "message": "why"},
            });
            let release = json!({
                "metadata": {"name": newest, "annotations": {keys::STAMP: ""}},
                "spec": {"application": "shop", "strategy": strategy},
                "status": {"phase": "Complete"},
            });
            let release = (!newest.is_empty()).then(|| from_value(release).unwrap());
            let said = unreleased(from_value(application).unwrap(), release.as_ref());
            assert_eq!(said.is_some_and(|(_, outcome)| outcome.is_some()), fails, "{phase} {names} {newest}");
        }
    }
}
