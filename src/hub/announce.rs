//! What a steering command reads before it acts, and what it says afterwards.

use std::time::Duration;

use anyhow::{Result, anyhow};
use baton_api::{Phase, Release, RolloutBlock, SYSTEM_NAMESPACE};
use baton_controller::runtime::deadline;
use baton_core::plan::rollout::Block;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::HubClient;
use crate::forecast::{Announcement, Situation, Warning};
use crate::text::plain;
use crate::view::{Overview, read};

/// How long a command waits for Baton's answer, which tells of holds that the person cannot read.
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);

impl HubClient {
    pub async fn situation(&self, release: &Release) -> Result<Situation> {
        let (releases, own, everyones) = tokio::join!(
            read::of_application(&self.client, &self.namespace, &release.spec.application),
            self.blocks_in(&self.namespace),
            self.blocks_in(SYSTEM_NAMESPACE),
        );
        let has_every_block = own.is_some() && everyones.is_some();
        let mut blocks = Vec::from_iter(everyones.into_iter().chain(own).flatten());
        blocks.sort_by_key(|it| it.id.clone());
        blocks.dedup_by_key(|it| it.id.clone());
        Ok(Situation { releases: releases?, blocks, has_every_block })
    }

    /// Those in force. A role that is bound in one namespace cannot list another's, and the command goes on.
    async fn blocks_in(&self, namespace: &str) -> Option<Vec<Block>> {
        let api = Api::<RolloutBlock>::namespaced(self.client.clone(), namespace);
        let (all, now) = (deadline(api.list(&ListParams::default())).await.ok()?, Timestamp::now());
        let live = all.into_iter().filter(|block| block.metadata.deletion_timestamp.is_none());
        let in_force = live
            .filter_map(|block| Block::at(format!("{namespace}/{}", block.name_any()), &block.spec, now).0);
        Some(in_force.collect())
    }

    /// The Release once Baton has answered its latest change, or else as it was last read.
    pub async fn answered(&self, release: &Release, patience: Duration) -> Release {
        let mut latest = release.clone();
        let poll = async {
            while Overview::of(&latest).behind {
                tokio::time::sleep(POLL).await;
                match self.releases().get(&release.name_any()).await {
                    Ok(read) if read.uid() == release.uid() => latest = read,
                    _ => break,
                }
            }
        };
        let _ = tokio::time::timeout(patience, poll).await;
        latest
    }

    /// Says what was `done` to a Release, and what comes of it. Fails if Baton has refused the Release.
    pub async fn announce(&self, done: Announcement, written: &Release) -> Result<()> {
        let release = self.answered(written, WAIT_FOR_ANSWER).await;
        let outcome = match self.situation(&release).await {
            Ok(situation) => situation.with(&release).outcome(&release),
            Err(_) => Announcement::new("What comes of that could not be read.").offer_status(&release),
        };
        match Overview::of(&release) {
            Overview { phase: Phase::Invalid, behind: false, .. } => Err(self.refusal(done.and(outcome))),
            _ => self.tell(&done.and(outcome)),
        }
    }

    pub fn warn(&self, warning: &Warning, yes: bool, question: &str) -> Result<()> {
        self.tell(&warning.text)?;
        if warning.asks && !yes { self.dialog.confirm(question) } else { Ok(()) }
    }

    pub fn tell(&self, text: &Announcement) -> Result<()> {
        self.dialog.tell(self.lines(text))
    }

    pub fn refusal(&self, why: Announcement) -> anyhow::Error {
        anyhow!(self.lines(&why).join("\n"))
    }

    fn lines(&self, text: &Announcement) -> Vec<String> {
        text.lines(&self.flags).iter().map(|line| plain(line)).collect()
    }
}
