//! Writes a change, signs the Release that comes of it, and says where that goes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use baton_api::{Phase, Release, keys};
use jiff::SignedDuration;
use kube::ResourceExt;
use tokio::time::Instant;

use super::change::Change;
use crate::cli::wait::{POLL, Waiter, exit_code};
use crate::forecast::Announcement;
use crate::hub::HubClient;
use crate::view::{Overview, read};

/// How long a command without `--wait` looks for its Release. That comes after `settle`, which is 5 s by default.
const WAIT_FOR_RELEASE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Wait {
    /// Wait for the rollout, and exit as baton wait does: 0 complete, 3 waits for a command, 4 failed, 5 timed out.
    #[arg(long)]
    pub wait: bool,
    /// How long to wait.
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = crate::cli::duration, requires = "wait")]
    timeout: SignedDuration,
}

/// How a change is carried out and told.
pub struct Rollout<'a> {
    pub hub: &'a HubClient,
    pub wait: &'a Wait,
    /// What the history says was asked for.
    pub command: String,
    /// What the change is, in sentences.
    pub summary: Vec<String>,
    pub creates_namespace: bool,
}

impl Rollout<'_> {
    pub async fn run(self, change: &Change<'_>) -> Result<ExitCode> {
        let (hub, name) = (self.hub, &change.name);
        let earlier = read::of_application(&hub.client, &hub.namespace, name).await?;
        hub.tell(&Announcement::of_sentences([&change.notes[..], &change.warnings(hub).await].concat()))?;
        let done = match &change.before {
            _ if change.is_empty() => {
                format!("Application {name} already has this content, so nothing was changed.")
            }
            Some(_) => format!("Application {name} is updated."),
            None => format!("Application {name} is created in the namespace {}.", hub.namespace),
        };
        if !change.is_empty() {
            change.write(hub, self.creates_namespace).await?;
        }
        let live = (!change.is_empty() && !change.makes_release()).then(|| {
            Announcement::new("Only Live Secrets changed. They go to every cluster at once, with no Release.")
        });
        hub.tell(&Announcement::new(done).and(Announcement::of_sentences(self.summary.clone())).and(live))?;

        let mut waiter = Waiter::new(hub, format!("application/{name}"));
        // Its status cannot show a change of a Secret until the controller has seen that.
        if change.makes_release() && !change.changes_template() {
            waiter.pass_over(change.before.as_ref().and_then(|it| it.status.as_ref()?.release.clone()));
        }
        let patience = if self.wait.wait { self.wait.timeout.unsigned_abs() } else { WAIT_FOR_RELEASE };
        let started = Instant::now();
        let release = match waiter.find_release(patience).await? {
            Some(name) => Some(read::release(&hub.client, &hub.namespace, &name).await?),
            None => None,
        };
        let new =
            release.filter(|it| change.makes_release() && earlier.iter().all(|old| old.uid() != it.uid()));
        let new = match new {
            Some(release) => Some(self.sign(release).await),
            None => None,
        };
        if self.wait.wait {
            return Ok(exit_code(waiter.finish(self.wait.timeout, started.elapsed()).await?));
        }
        match new {
            Some(release) => {
                let release =
                    self.past_pending(release, WAIT_FOR_RELEASE.saturating_sub(started.elapsed())).await;
                hub.announce(Announcement::new(format!("Its Release is {}.", release.name_any())), &release)
                    .await?
            }
            None => waiter.report(!change.is_empty())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A chart or an adoption takes a moment, and only then is it known whether the Release is valid.
    async fn past_pending(&self, mut release: Release, patience: Duration) -> Release {
        let (name, deadline) = (release.name_any(), Instant::now() + patience);
        while Overview::of(&release).phase == Phase::Pending && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
            release = read::release(&self.hub.client, &self.hub.namespace, &name).await.unwrap_or(release);
        }
        release
    }

    /// Only for the history, so it may fail.
    async fn sign(&self, release: Release) -> Release {
        let sign =
            |it: &mut Release| _ = it.annotations_mut().insert(keys::SHIPPED.into(), self.command.clone());
        self.hub.sign(&release, sign).await.unwrap_or(release)
    }
}
