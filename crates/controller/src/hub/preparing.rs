//! What a new Release needs from outside the hub: its chart rendered, and a look at what it adopts.
//! Both can be slow, so they run beside the application's rounds and never hold up an abort.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{Chart, ReleaseSpec};
use baton_core::bundle::{Bundle, BundleError, Invalid, ParsedRelease, SourceId};
use baton_core::model::{AppKey, ObjectId};
use baton_core::plan::rollout::{Application, ExpectedPlacement, expected_placement};

use super::Hub;
use super::bundles::bundle_name;
use super::releases::Known;
use super::sources::Freshness;
use crate::chart;
use crate::chart::{Capabilities, Credentials, Rendered, Request};
use crate::member::Link;
use crate::runtime::{AFTER_A_STALE_VIEW, explain};

/// What runs can change while a Release waits to start, so it is looked at again.
const SURVEY_EVERY: Duration = Duration::from_secs(3);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Newcomer {
    application: AppKey,
    release: String,
}

impl fmt::Display for Newcomer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.application.namespace, self.release)
    }
}

/// Kept with a Release until it has a role. Losing it repeats the work.
#[derive(Default)]
pub struct Preparation {
    asked: Option<ExpectedPlacement>,
    rendered: Option<Arc<Rendered>>,
    /// With the prospects that it is for.
    outcome: Option<(ExpectedPlacement, Result<Snapshots, BundleError>)>,
    failures: u32,
    /// Its ReleaseContent has been seen to.
    pub outlined: bool,
}

/// By cluster, with the name that each is stored under.
pub type Snapshots = BTreeMap<String, (String, Arc<Bundle>)>;

#[derive(Default)]
pub struct Prepared {
    pub rendered: Option<Arc<Rendered>>,
    pub snapshots: Snapshots,
}

/// A chart's faults leave a Release waiting, so that a later one supersedes it. A range could
/// otherwise resolve to a mended chart after a restart, and start it out of turn.
pub fn unusable(why: String) -> BundleError {
    BundleError::InvalidConfig(Invalid::Chart(why))
}

pub fn parsed_of(
    key: &AppKey,
    spec: &ReleaseSpec,
    rendered: &Rendered,
    manifests: &[serde_json::Value],
) -> Result<ParsedRelease, BundleError> {
    ParsedRelease::read(&key.namespace, &key.name, manifests, &spec.config)
        .map_err(|why| unusable(rendered.discretion.scrub(&format!("in the chart's output, {why}"))))
}

impl Hub {
    /// Asks for the work if it has not been done.
    pub(super) fn prepared(
        &self,
        key: &AppKey,
        release: &Known,
        application: &Application,
        is_bundled: bool,
    ) -> Result<Prepared, BundleError> {
        let needs_render = release.fact.has_chart && !is_bundled;
        if !needs_render && !release.fact.adopts {
            return Ok(Prepared::default());
        }
        let expected_placement = expected_placement(application, &release.fact.candidate)?;
        if !needs_render && expected_placement.vacant.is_empty() {
            return Ok(Prepared::default());
        }
        let mut preparation = release.fact.preparation.lock();
        if preparation.asked.replace(expected_placement.clone()).as_ref() != Some(&expected_placement) {
            self.newcomers.add(&Newcomer { application: key.clone(), release: release.name.clone() });
        }
        match preparation.outcome.as_ref().filter(|(answered, _)| *answered == expected_placement) {
            Some((_, outcome)) => {
                Ok(Prepared { rendered: preparation.rendered.clone(), snapshots: outcome.clone()? })
            }
            None if needs_render => Err(BundleError::Waiting("Fetching and rendering the chart.".into())),
            None => Err(BundleError::Waiting("Looking for what to adopt.".into())),
        }
    }

    fn not_started(&self, newcomer: &Newcomer) -> Option<Known> {
        let release = self.seen.releases.get(Some(&newcomer.application.namespace), &newcomer.release);
        release.filter(|release| matches!(release.fact.candidate.record, Ok(None)))
    }

    pub(super) async fn prepare(self: Arc<Self>, newcomer: Newcomer) -> anyhow::Result<Option<Duration>> {
        let Some(release) = self.not_started(&newcomer) else { return Ok(None) };
        let Some(expected_placement) = release.fact.preparation.lock().asked.clone() else { return Ok(None) };
        // A member that has yet to be tried, as after a restart, is not one that does not answer.
        if expected_placement.clusters.iter().any(|name| matches!(self.link_to(name), Some(Link::Connecting)))
        {
            return Ok(Some(AFTER_A_STALE_VIEW));
        }
        let outcome = self.try_to_prepare(&newcomer, &release, &expected_placement).await;
        let mut preparation = release.fact.preparation.lock();
        let again = match &outcome {
            Err(BundleError::Invalid(_) | BundleError::InvalidConfig(_)) => None,
            Err(_) if release.fact.has_chart && preparation.rendered.is_none() => {
                preparation.failures += 1;
                Some(Duration::from_secs(1 << preparation.failures.min(8)).min(LONGEST_RETRY))
            }
            Err(_) => Some(SURVEY_EVERY),
            Ok(_) => (release.fact.adopts && !expected_placement.vacant.is_empty()).then_some(SURVEY_EVERY),
        };
        preparation.outcome = Some((expected_placement, outcome));
        self.applications.add(&newcomer.application);
        Ok(again)
    }

    async fn try_to_prepare(
        &self,
        newcomer: &Newcomer,
        release: &Known,
        expected_placement: &ExpectedPlacement,
    ) -> Result<Snapshots, BundleError> {
        let key = &newcomer.application;
        let spec = self.spec_of(key, release).await?;
        let Some(chart) = &spec.chart else {
            let parsed = ParsedRelease::read(&key.namespace, &key.name, &spec.manifests, &spec.config)?;
            return self.survey(newcomer, release, expected_placement, &parsed).await;
        };
        let earlier = release.fact.preparation.lock().rendered.clone();
        let rendered = match earlier {
            Some(rendered) => rendered,
            None => Arc::new(self.render(key, &spec, chart, expected_placement).await?),
        };
        release.fact.preparation.lock().rendered = Some(rendered.clone());
        self.survey(
            newcomer,
            release,
            expected_placement,
            &parsed_of(key, &spec, &rendered, &rendered.manifests)?,
        )
        .await
    }

    fn link_to(&self, cluster: &str) -> Option<Link> {
        self.fleet.lock().get(cluster).map(|joined| joined.member.link())
    }

    async fn render(
        &self,
        key: &AppKey,
        spec: &ReleaseSpec,
        chart: &Chart,
        expected_placement: &ExpectedPlacement,
    ) -> Result<Rendered, BundleError> {
        let asked = expected_placement.clusters.iter().map(|name| async {
            let Link::Up(session) = self.link_to(name)? else { return None };
            session.capabilities().await.ok()
        });
        let capabilities =
            futures::future::join_all(asked).await.into_iter().flatten().reduce(Capabilities::shared_with);
        let unseen = || {
            BundleError::Waiting("The chart is rendered for its clusters, and none of them answers.".into())
        };
        let request = Request {
            chart,
            values: spec.values.as_ref(),
            credentials: self.credentials(key, chart).await?,
            namespace: &key.namespace,
            application: &key.name,
            upgrade: expected_placement.upgrades || spec.adopt,
            capabilities: capabilities.ok_or_else(unseen)?,
        };
        self.services.charts.render(&request).await.map_err(|error| match error {
            chart::Error::Unavailable(why) => {
                BundleError::Waiting(format!("Nothing was changed, and Baton keeps trying: {why}."))
            }
            chart::Error::Unusable(why) => unusable(why),
        })
    }

    async fn credentials(&self, key: &AppKey, chart: &Chart) -> Result<Option<Credentials>, BundleError> {
        let Some(name) = &chart.credentials_secret else { return Ok(None) };
        let id = SourceId { namespace: key.namespace.clone(), id: ObjectId::core("Secret", name) };
        let sources =
            self.read_sources(key, vec![id.clone()], Freshness::Now).await.map_err(BundleError::Failing)?;
        let lacking = |what| BundleError::MissingConfig(vec![what]);
        let secret = sources.get(&id).ok_or_else(|| lacking(id.absence_for(&key.namespace)))?;
        Credentials::read(&secret.content)
            .map(Some)
            .ok_or_else(|| lacking(format!("{id} needs the keys username and password")))
    }

    async fn survey(
        &self,
        newcomer: &Newcomer,
        release: &Known,
        expected_placement: &ExpectedPlacement,
        parsed: &ParsedRelease,
    ) -> Result<Snapshots, BundleError> {
        let (key, mut snapshots) = (&newcomer.application, Snapshots::new());
        for cluster in expected_placement.vacant.iter().filter(|_| release.fact.adopts) {
            let waiting = |why: String| {
                BundleError::Waiting(format!("Nothing was changed, and adoption waits in {cluster}: {why}"))
            };
            let Some(Link::Up(session)) = self.link_to(cluster) else {
                return Err(waiting("it cannot be reached. Skip it to go on without it.".into()));
            };
            let digest_key = self.key().await.map_err(BundleError::Failing)?;
            let Some(snapshot) =
                session.survey(self, cluster, key, parsed, digest_key).await.map_err(waiting)?
            else {
                continue;
            };
            let name = bundle_name(key, &format!("{}/{cluster}", release.uid));
            // Once it has a role, what was read may already have been changed by Baton.
            if self.stored_bundle(key, &name).as_deref() != Some(&snapshot)
                && self.not_started(newcomer).is_some()
            {
                let stored = self
                    .store(key, &name, snapshot.compress().map_err(|why| waiting(format!("{why}.")))?)
                    .await;
                stored.map_err(|error| {
                    BundleError::Failing(format!(
                        "Baton cannot store a snapshot in the hub: {}.",
                        explain(&error)
                    ))
                })?;
            }
            snapshots.insert(cluster.clone(), (name, Arc::new(snapshot)));
        }
        Ok(snapshots)
    }
}
