//! What a command will bring about, in words. Everything here is a function of what the command read.
//!
//! The rules are those of `baton_core::plan::rollout`. A person cannot always read every budget, block and
//! Cluster, so a hold that the controller reports counts for more than anything that is worked out here.

mod abort;
mod course;
pub mod drain;
mod health;
mod rollback;
#[cfg(test)]
pub mod tests;

use baton_api::Release;
use baton_core::model::ReleaseRef;
use baton_core::plan::rollout::{Block, Record, State, UserAnnotations, as_finding};
use kube::ResourceExt;

pub use self::rollback::Rollback;
use crate::view::{command, is_follow, is_under_way, record_of, with_flags};

/// One application, as a command found it.
#[derive(Default)]
pub struct Situation {
    /// The oldest first.
    pub releases: Vec<Release>,
    /// The RolloutBlocks in force, of those that the person may list.
    pub blocks: Vec<Block>,
    pub has_every_block: bool,
}

/// Sentences, and then what to type.
#[derive(Debug, Default)]
pub struct Announcement {
    sentences: Vec<String>,
    commands: Vec<String>,
}

/// What a person is told before a command is carried out.
#[derive(Debug, Default)]
pub struct Warning {
    pub text: Announcement,
    /// Whether it is a reason to ask them first.
    pub asks: bool,
}

impl Announcement {
    pub fn new(sentence: impl Into<String>) -> Self {
        Self::default().say(sentence)
    }

    pub fn of_sentences(sentences: Vec<String>) -> Self {
        Self { sentences, commands: Vec::new() }
    }

    pub fn say(mut self, sentence: impl Into<String>) -> Self {
        self.sentences.push(sentence.into());
        self
    }

    pub fn offer(mut self, purpose: &str, command: String) -> Self {
        self.commands.push(format!("{purpose}: {command}"));
        self
    }

    pub fn and(mut self, more: impl Into<Option<Self>>) -> Self {
        let more = more.into().unwrap_or_default();
        self.sentences.extend(more.sentences);
        // Two parts may offer the same way on. The later one has it as it is to be typed now.
        let is_finish = |line: &str| line.ends_with(" --finish");
        self.commands
            .retain(|own| !more.commands.iter().any(|it| it == own || (is_finish(it) && is_finish(own))));
        self.commands.extend(more.commands);
        self
    }

    /// Parts a status message into its findings and its commands.
    pub fn of_message(findings: String, remedies: Vec<String>) -> Self {
        Self { sentences: findings.lines().map(Into::into).collect(), commands: remedies }
    }

    pub fn offer_status(self, release: &Release) -> Self {
        self.offer(&format!("To see {}", release.name_any()), command("status", release, ""))
    }

    /// A line for each part. `flags` are those that reach the same hub.
    pub fn lines(&self, flags: &str) -> Vec<String> {
        let commands = self.commands.iter().map(|line| with_flags(line, flags));
        self.sentences.iter().map(|it| as_finding(it)).chain(commands).collect()
    }
}

/// Whether it is going back or has gone, on a person's word or on Baton's.
pub fn is_aborted(release: &Release) -> bool {
    // Baton's own abort is taken back by two edits.
    let has_failed = record_of(release)
        .and_then(|record| record.failure)
        .is_some_and(|failure| release.metadata.generation.unwrap_or(0) < failure.generation + 2);
    release.spec.aborted == Some(true) || has_failed
}

impl Situation {
    /// With this version of a Release, in place of any other.
    pub fn with(mut self, release: &Release) -> Self {
        match self.releases.iter_mut().find(|it| it.metadata.name == release.metadata.name) {
            Some(known) => known.clone_from(release),
            None => self.releases.push(release.clone()),
        }
        self
    }

    /// Those that brought content, which is all but the follow Releases.
    fn shipped(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.releases.iter().filter(|it| !is_follow(it))
    }

    fn follow_release_under_way(&self) -> Option<&Release> {
        self.releases.iter().rfind(|it| is_follow(it) && is_under_way(it))
    }

    fn newest(&self, is_wanted: impl Fn(&Record) -> bool) -> Option<(&Release, Record)> {
        let started = self.shipped().filter_map(|it| Some((it, record_of(it).filter(&is_wanted)?)));
        started.max_by_key(|(_, record)| record.release.sequence)
    }

    /// The Release whose record decides what the members do.
    fn current(&self) -> Option<(&Release, Record)> {
        self.newest(|it| !it.retired)
    }

    fn serving(&self) -> Option<(&Release, Record)> {
        self.newest(|it| !it.retired && it.state == State::Completed)
    }

    /// The current Release and, until that is complete, the one that serves beside it.
    pub fn sides(&self) -> Vec<&Release> {
        let mut sides = Vec::from_iter(self.current().into_iter().chain(self.serving()).map(|(it, _)| it));
        sides.dedup_by_key(|it| &it.metadata.name);
        sides
    }

    fn find(&self, release: &ReleaseRef) -> Option<(&Release, Record)> {
        self.newest(|it| it.is_of(release))
    }

    /// The Release's name where the hub has it, or else the label that the members know.
    fn name_of(&self, release: &ReleaseRef) -> String {
        self.find(release).map_or_else(|| release.label.clone(), |(it, _)| it.name_any())
    }

    /// A suspension of the Release itself, of the current one, or of the one that serves beside that.
    fn suspension(&self, release: &Release) -> Option<Announcement> {
        [release].into_iter().chain(self.sides()).find_map(|it| {
            let why = UserAnnotations::read(it.annotations()).suspend?;
            let sentence = format!("Nothing moves while {} is suspended ({why}).", it.name_any());
            Some(Announcement::new(sentence).offer("To resume", command("resume", it, "")))
        })
    }
}
