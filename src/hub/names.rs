//! The Release that a name stands for.

use anyhow::{Result, ensure};
use baton_api::{Phase, Release};
use baton_controller::runtime;
use kube::ResourceExt;

use super::HubClient;
use crate::forecast::Announcement;
use crate::text::did_you_mean;
use crate::view::{Overview, is_follow, is_under_way, is_unreadable, read, record_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Release,
    Application,
}

/// Parts a name from the kind that kubectl puts before it, as in `release.baton.dev/shop-v1`.
pub fn split_kind(given: &str) -> (Option<Kind>, &str) {
    let Some((kind, name)) = given.split_once('/') else { return (None, given) };
    match kind.to_lowercase().trim_end_matches(".baton.dev").trim_end_matches('s') {
        "release" => (Some(Kind::Release), name),
        "application" => (Some(Kind::Application), name),
        _ => (None, given),
    }
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "-.".contains(it));
    ensure!(
        is_plain && name.starts_with(char::is_alphanumeric),
        "{name:?} is not a name that Kubernetes allows"
    );
    Ok(())
}

impl HubClient {
    /// The Release of that name, or else the application's Releases, oldest first.
    pub async fn matches(&self, given: &str) -> Result<Vec<Release>> {
        let (kind, name) = split_kind(given);
        check_name(name)?;
        let named = match kind {
            Some(Kind::Application) => None,
            _ => read::release(&self.client, &self.namespace, name)
                .await
                .map(Some)
                .or_else(read::if_missing)?,
        };
        if kind == Some(Kind::Release) || named.as_ref().is_some_and(|it| it.spec.application != name) {
            return Ok(named.into_iter().collect());
        }
        let all = read::of_application(&self.client, &self.namespace, name).await?;
        ensure!(
            named.is_none()
                || all.iter().rfind(|it| !is_follow(it)).is_none_or(|newest| newest.name_any() == name),
            "{name} is both an application and one of its earlier Releases: write application/{name} or release/{name}"
        );
        Ok(all)
    }

    async fn newest(&self, name: &str, counts: impl Fn(&Release) -> bool) -> Result<Release> {
        let all = self.matches(name).await?;
        match all.iter().rfind(|it| counts(it)).or(all.last()) {
            Some(release) => Ok(release.clone()),
            None => Err(self.not_found(name).await),
        }
    }

    /// An application's name stands for a follow Release only while that is under way.
    pub async fn release(&self, name: &str) -> Result<Release> {
        self.newest(name, |it| !is_follow(it) || is_under_way(it)).await
    }

    /// An application's name stands for no follow Release.
    pub async fn shipped_release(&self, name: &str) -> Result<Release> {
        self.newest(name, |it| !is_follow(it)).await
    }

    /// False only if the hub says that there is none. Most people may not read Clusters.
    pub async fn may_be_cluster(&self, name: &str) -> bool {
        check_name(name).is_ok()
            && !matches!(runtime::deadline(self.clusters().get_metadata_opt(name)).await, Ok(None))
    }

    /// Names the current Release, if that is another.
    pub async fn started_instead(&self, release: &Release) -> Result<Option<Announcement>> {
        // Only the current one lists clusters.
        if release.status.as_ref().is_some_and(|it| !it.clusters.is_empty()) {
            return Ok(None);
        }
        let all = read::of_application(&self.client, &self.namespace, &release.spec.application).await?;
        let current =
            all.iter().rfind(|it| !is_follow(it) && record_of(it).is_some_and(|record| !record.retired));
        Ok(current.filter(|it| it.uid() != release.uid()).map(|current| {
            let Overview { name, phase, .. } = Overview::of(current);
            Announcement::new(format!("The Release that decides what runs is {name}, which is {phase}."))
                .offer_status(current)
        }))
    }

    /// Refuses a Release on which no command has any effect.
    pub async fn live_release(&self, name: &str) -> Result<Release> {
        self.ensure_live(self.release(name).await?).await
    }

    pub async fn ensure_live(&self, release: Release) -> Result<Release> {
        let Overview { name, phase, findings, .. } = Overview::of(&release);
        if matches!(phase, Phase::Superseded | Phase::Invalid)
            || record_of(&release).is_some_and(|it| it.retired)
            || is_unreadable(&release)
        {
            let why = Announcement::new(format!("{name} is {phase}: {findings}"));
            return Err(self.refusal(why.and(self.started_instead(&release).await?)));
        }
        Ok(release)
    }

    pub async fn not_found(&self, name: &str) -> anyhow::Error {
        let list = format!("baton -n {} list", self.namespace);
        self.refusal(Announcement::new(self.lacks(name).await).offer("To see what there is", list))
    }

    /// Says that there is no such name, and suggests the nearest.
    pub async fn lacks(&self, name: &str) -> String {
        let (kind, name) = split_kind(name);
        let what = match kind {
            Some(Kind::Release) => "Release",
            Some(Kind::Application) => "application",
            None => "Release or application",
        };
        let names_of = |it: Release| {
            let release = it.metadata.name.filter(|_| kind != Some(Kind::Application));
            Some([release, Some(it.spec.application).filter(|_| kind != Some(Kind::Release))])
        };
        let names = read::releases(&self.client, Some(&self.namespace), names_of).await.unwrap_or_default();
        let suggestion = did_you_mean(name, names.into_iter().flatten().flatten());
        format!("there is no {what} {name} in the namespace {}.{suggestion}", self.namespace)
    }
}
