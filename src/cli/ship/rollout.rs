//! Writes a change, signs the Release that comes of it, and says where that goes.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use baton_api::{Phase, Release, keys};
use jiff::SignedDuration;
use kube::ResourceExt;
use tokio::time::Instant;

use super::change::Change;
use super::warnings::{Extent, scaled, warning};
use crate::cli::wait::{POLL, Waiter, exit_code};
use crate::forecast::{Announcement, Situation};
use crate::hub::HubClient;
use crate::view::{Overview, command, read, shell_word};

/// How long a command without `--wait` looks for its Release. That comes after `settle`, which is 5 s by default.
const WAIT_FOR_RELEASE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Options {
    /// Do not ask, even if this ships again what was aborted, or changes a Secret of another application.
    #[arg(long, short)]
    yes: bool,
    /// Wait for the rollout, and exit as baton wait does: 0 complete, 3 waits for a command, 4 failed, 5 timed out.
    #[arg(long)]
    wait: bool,
    /// How long to wait.
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = crate::cli::duration, requires = "wait")]
    timeout: SignedDuration,
}

/// How a change is carried out and told.
pub struct Rollout<'a> {
    pub hub: &'a HubClient,
    pub options: &'a Options,
    /// What the history says was asked for.
    pub command: String,
    /// What the change is, in sentences.
    pub summary: Vec<String>,
    pub extent: Extent,
}

impl Rollout<'_> {
    pub async fn run(self, change: &Change<'_>) -> Result<ExitCode> {
        let (hub, name) = (self.hub, &change.name);
        let earlier = situation(hub, change).await?;
        hub.tell(&Announcement::of_sentences(change.notes.clone()))?;
        if !change.is_empty() {
            hub.warn(
                &warning(hub, change, &earlier, &self.extent).await,
                self.options.yes,
                &format!("Ship {name} all the same?"),
            )?;
        }
        let done = match &change.before {
            _ if change.is_empty() => {
                format!("Application {name} already has this content, so nothing was changed.")
            }
            Some(_) => format!("Application {name} is updated."),
            None => format!("Application {name} is created in the namespace {}.", hub.namespace),
        };
        if !change.is_empty() {
            change.write(hub).await?;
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
        let patience = if self.options.wait { self.options.timeout.unsigned_abs() } else { WAIT_FOR_RELEASE };
        let started = Instant::now();
        let release = match waiter.find_release(patience).await? {
            Some(name) => Some(read::release(&hub.client, &hub.namespace, &name).await?),
            None => None,
        };
        let new = release
            .filter(|it| change.makes_release() && earlier.releases.iter().all(|old| old.uid() != it.uid()));
        let new = match new {
            Some(release) => Some(self.sign(release, scaled(&earlier).map(|(_, size)| size)).await?),
            None => None,
        };
        if self.options.wait {
            return Ok(exit_code(waiter.finish(self.options.timeout, started.elapsed()).await?));
        }
        match new {
            Some(release) => {
                let release =
                    self.past_pending(release, WAIT_FOR_RELEASE.saturating_sub(started.elapsed())).await;
                hub.announce(Announcement::new(format!("Its Release is {}.", release.name_any())), &release)
                    .await?
            }
            None => {
                if change.makes_release() {
                    let lost = if scaled(&earlier).is_some() { ", and is not scaled" } else { "" };
                    hub.tell(&Announcement::new(format!(
                        "No Release has come of it yet. A later one does not name you{lost}."
                    )))?;
                }
                waiter.report(!change.is_empty())?;
            }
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

    /// A failure costs only the entry in the history, unless there is a `size` to carry over.
    async fn sign(&self, release: Release, size: Option<&String>) -> Result<Release> {
        let sign = |it: &mut Release| {
            it.annotations_mut().insert(keys::SHIPPED.into(), self.command.clone());
            it.annotations_mut().extend(size.map(|size| (keys::SCALE.into(), size.clone())));
        };
        let signed = self.hub.sign(&release, sign).await;
        if let Some(size) = size.filter(|_| signed.is_err()) {
            let text = Announcement::new(format!("Warning: {} could not be scaled.", release.name_any()));
            self.hub.tell(
                &text.offer("To scale it", command("scale", &release, &format!(" {}", shell_word(size)))),
            )?;
        }
        Ok(signed.unwrap_or(release))
    }
}

pub async fn situation(hub: &HubClient, change: &Change<'_>) -> Result<Situation> {
    Ok(Situation {
        releases: read::of_application(&hub.client, &hub.namespace, &change.name).await?,
        ..Situation::default()
    })
}
