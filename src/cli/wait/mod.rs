//! `baton wait`

mod follower;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use baton_controller::runtime::deadline;
use jiff::SignedDuration;

pub use self::follower::outcome_of;
use self::follower::{Follower, Outcome, Progress};
use super::connection::Connection;
use super::print_error;
use crate::forecast::Announcement;
use crate::hub::{HubClient, Kind, check_name, explain, split_kind};

pub const POLL: Duration = Duration::from_millis(500);
/// An API server that is starting refuses everyone for a moment. An expired token is for good.
const MOST_REFUSALS: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A Release; or an application, for the Release of its template or else its newest.
    name: String,
    /// How long to wait.
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = super::duration)]
    timeout: SignedDuration,
}

pub async fn run(args: Args, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let (mut given, mut follower) = (args.name.clone(), Follower::default());
    let mut last: Option<Vec<String>> = None;
    let follow = async {
        let mut refusals = 0;
        loop {
            let polled = poll(&hub, &mut given, &mut follower).await;
            let is_refused = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if matches!(it.code, 401 | 403));
            refusals = if polled.as_ref().is_err_and(is_refused) { refusals + 1 } else { 0 };
            let Progress { text, outcome } = match polled {
                Ok(polled) => polled,
                // A hub that has answered once may only be restarting.
                Err(error) => {
                    match error.downcast_ref().filter(|_| last.is_some() && refusals < MOST_REFUSALS) {
                        Some(error) => Progress { text: Announcement::new(explain(error)), outcome: None },
                        None => return Err(error),
                    }
                }
            };
            // The first line says where it stands. The commands after it are for when the wait ends.
            let lines = text.lines(&hub.flags);
            if last.as_ref().is_none_or(|last| last.first() != lines.first()) {
                lines.iter().take(1).cloned().for_each(print_error);
            }
            last = Some(lines);
            match outcome {
                Some(outcome) => return Ok(outcome),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    let outcome = tokio::time::timeout(args.timeout.unsigned_abs(), follow).await.unwrap_or_else(|_| {
        print_error(format!(
            "Timed out after {:#}. That ends only the wait, and aborts nothing.",
            args.timeout
        ));
        Ok(Outcome::TimedOut)
    })?;
    if outcome != Outcome::Complete {
        last.into_iter().flatten().skip(1).for_each(print_error);
    }
    Ok(ExitCode::from(outcome as u8))
}

/// Puts the kind before `given`, so that a Release that comes later does not change its meaning.
async fn poll(hub: &HubClient, given: &mut String, follower: &mut Follower) -> Result<Progress> {
    let (kind, name) = split_kind(given);
    check_name(name)?;
    // It is read first, so that a Release that it names is among those read next.
    let application = match kind {
        Some(Kind::Release) => Ok(None),
        _ => deadline(hub.applications().get_opt(name)).await,
    };
    let releases = hub.matches(given).await?;
    let is_application = kind != Some(Kind::Release) && releases.iter().all(|it| it.spec.application == name);
    let application = if is_application { application? } else { None };
    let progress = follower.see(application.as_ref(), &releases).ok_or_else(|| hub.not_found(given))?;
    *given = format!("{}/{name}", if is_application { "application" } else { "release" });
    Ok(progress)
}
