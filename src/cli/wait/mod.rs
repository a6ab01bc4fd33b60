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
    Ok(exit_code(Waiter::new(&hub, args.name).finish(args.timeout, Duration::ZERO).await?))
}

pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(outcome as u8)
}

/// One wait, which keeps to the Release that it has found.
pub struct Waiter<'a> {
    hub: &'a HubClient,
    given: String,
    follower: Follower,
    last: Option<Progress>,
    /// Polls in a row that the hub has refused.
    refusals: u32,
}

impl<'a> Waiter<'a> {
    pub fn new(hub: &'a HubClient, given: String) -> Self {
        Self { hub, given, follower: Follower::default(), last: None, refusals: 0 }
    }

    /// Waits for a later Release of the Application than this one.
    pub fn pass_over(&mut self, release: Option<String>) {
        self.follower.passed_over = release;
    }

    async fn poll(&mut self) -> Result<&Progress> {
        let polled = poll(self.hub, &mut self.given, &mut self.follower).await;
        let is_refused = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(it)) if matches!(it.code, 401 | 403));
        self.refusals = if polled.as_ref().is_err_and(is_refused) { self.refusals + 1 } else { 0 };
        // A hub that has answered once may only be restarting.
        let may_return = self.last.is_some() && self.refusals < MOST_REFUSALS;
        let progress = polled.or_else(|error| match error.downcast_ref().filter(|_| may_return) {
            Some(error) => Ok(Progress { text: Announcement::new(explain(error)), outcome: None }),
            None => Err(error),
        })?;
        Ok(self.last.insert(progress))
    }

    /// The name of the Release that it is about. `None` if there is none in time, or can be none.
    pub async fn find_release(&mut self, patience: Duration) -> Result<Option<String>> {
        let find = async {
            while self.poll().await?.outcome.is_none() && self.follower.release().is_none() {
                tokio::time::sleep(POLL).await;
            }
            anyhow::Ok(())
        };
        tokio::time::timeout(patience, find).await.unwrap_or(Ok(()))?;
        Ok(self.follower.release().map(Into::into))
    }

    /// Says where it stood at the last poll. If it `is_expected_to_move`, a failure is an error.
    pub fn report(self, is_expected_to_move: bool) -> Result<()> {
        let Some(Progress { text, outcome }) = self.last else { return Ok(()) };
        let line = |verb| format!("baton -n {} {verb} {}", self.hub.namespace, self.given);
        match outcome {
            Some(Outcome::Failed) if is_expected_to_move => {
                Err(self.hub.refusal(text.offer("To see where it stands", line("status"))))
            }
            Some(_) => self.hub.tell(&text),
            None => self.hub.tell(&text.offer("To wait for it", line("wait"))),
        }
    }

    /// Prints each change of where it stands, until that is an outcome. `spent` counts against the timeout.
    pub async fn finish(mut self, timeout: SignedDuration, spent: Duration) -> Result<Outcome> {
        let (flags, mut shown) = (&self.hub.flags, None);
        let follow = async {
            loop {
                let Progress { text, outcome } = self.poll().await?;
                // The first line says where it stands. The commands after it are for when the wait ends.
                let first = text.lines(flags).into_iter().next();
                if first != shown {
                    first.iter().cloned().for_each(print_error);
                    shown = first;
                }
                match outcome {
                    Some(outcome) => return anyhow::Ok(*outcome),
                    None => tokio::time::sleep(POLL).await,
                }
            }
        };
        let outcome = tokio::time::timeout(timeout.unsigned_abs().saturating_sub(spent), follow).await;
        let outcome = outcome.unwrap_or_else(|_| {
            print_error(format!("Timed out after {timeout:#}. That ends only the wait, and aborts nothing."));
            Ok(Outcome::TimedOut)
        })?;
        if let Some(last) = self.last.filter(|_| outcome != Outcome::Complete) {
            last.text.lines(flags).into_iter().skip(1).for_each(print_error);
        }
        Ok(outcome)
    }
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
    let Some(progress) = follower.see(application.as_ref(), &releases) else {
        return Err(hub.not_found(given).await);
    };
    *given = format!("{}/{name}", if is_application { "application" } else { "release" });
    Ok(progress)
}
