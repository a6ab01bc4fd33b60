//! What a new Release needs from outside the hub: its chart rendered, and a look at what it adopts.
//! Both can be slow, so they run on a queue of their own and never hold up an abort.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use baton_api::{Chart, ReleaseSpec};
use baton_core::bundle::{Bundle, BundleError, Invalid, ParsedRelease, SourceId};
use baton_core::model::{AppKey, ObjectId};
use baton_core::plan::rollout::{Application, ExpectedPlacement, expected_placement};
use parking_lot::Mutex;

use super::installed::earlier;
use crate::chart::{self, Capabilities, Charts, Credentials, Installed, Rendered, Request};
use crate::hub::store::bundles::bundle_name;
use crate::hub::store::{
    BundleStore, ConfigSources, DigestKey, Fleet, Freshness, ReleaseItem, ReleaseStore, Stores,
};
use crate::member::{Adopter, ConnectionState, Hub};
use crate::runtime::{AFTER_A_STALE_VIEW, Queue, explain};

/// They mostly wait for Helm, which has its own bound.
const WORKERS: usize = 256;
/// What runs can change while a Release waits to start, so it is looked at again.
const SURVEY_EVERY: Duration = Duration::from_secs(3);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReleaseKey {
    application: AppKey,
    release: String,
}

impl fmt::Display for ReleaseKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.application.namespace, self.release)
    }
}

/// Kept until the Release has a record. Losing it repeats the work.
#[derive(Default)]
struct Preparation {
    asked: Option<ExpectedPlacement>,
    incumbent: Option<Arc<Bundle>>,
    rendered: Option<Arc<Rendered>>,
    /// What `lookup` could find in that render.
    rendered_on: Installed,
    /// With the placement that it is for.
    outcome: Option<(ExpectedPlacement, Result<Snapshots, BundleError>)>,
    failures: u32,
}

/// By cluster.
pub type Snapshots = BTreeMap<String, Snapshot>;

#[derive(Clone)]
pub struct Snapshot {
    pub bundle: Arc<Bundle>,
    /// In Incremental mode it is stored only once it has been compared with the Release's bundle, whose
    /// made-up values come from the snapshot.
    pub stored_as: Option<String>,
}

#[derive(Default)]
pub struct Prepared {
    pub rendered: Option<Arc<Rendered>>,
    pub snapshots: Snapshots,
}

/// A chart's faults leave a Release waiting, so that a later one supersedes it. A range could
/// otherwise resolve to a corrected chart after a restart, and start it out of turn.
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
        .map_err(|why| unusable(rendered.redactor.scrub(&format!("in the chart's output, {why}"))))
}

pub struct Preparer {
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    sources: Arc<ConfigSources>,
    digest_key: Arc<DigestKey>,
    fleet: Arc<Fleet>,
    app_queue: Arc<Queue<AppKey>>,
    charts: Arc<Charts>,
    hub: Arc<dyn Hub>,
    pub queue: Queue<ReleaseKey>,
    preparations: Mutex<HashMap<AppKey, ByUid>>,
}

type ByUid = HashMap<String, Arc<Mutex<Preparation>>>;

impl Preparer {
    pub fn new(stores: &Stores, charts: Arc<Charts>, hub: Arc<dyn Hub>) -> Self {
        Self {
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            sources: stores.sources.clone(),
            digest_key: stores.digest_key.clone(),
            fleet: stores.fleet.clone(),
            app_queue: stores.app_queue.clone(),
            charts,
            hub,
            queue: Queue::default(),
            preparations: Mutex::default(),
        }
    }

    pub async fn run(self: &Arc<Self>) {
        self.queue.run(WORKERS, |id| self.clone().prepare(id)).await
    }

    /// Drops what was prepared for the application's other Releases. A render and its snapshots are large.
    pub fn retain(&self, key: &AppKey, is_needed: impl Fn(&str) -> bool) {
        let mut all = self.preparations.lock();
        if let Some(own) = all.get_mut(key) {
            own.retain(|uid, _| is_needed(uid));
            if own.is_empty() {
                all.remove(key);
            }
        }
    }

    /// Asks for the work if it has not been done.
    pub fn prepared(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        application: &Application,
        is_bundled: bool,
    ) -> Result<Prepared, BundleError> {
        let needs_render = release.value.has_chart && !is_bundled;
        if !needs_render && !release.value.adopts {
            return Ok(Prepared::default());
        }
        let placement = expected_placement(application, &release.value.info)?;
        if !needs_render && placement.vacant.is_empty() {
            return Ok(Prepared::default());
        }
        let preparation = self
            .preparations
            .lock()
            .entry(key.clone())
            .or_default()
            .entry(release.uid.clone())
            .or_default()
            .clone();
        let mut preparation = preparation.lock();
        if preparation.asked.replace(placement.clone()).as_ref() != Some(&placement) {
            preparation.incumbent =
                earlier(&self.bundles, key, application, !release.value.adopts).into_iter().next();
            self.ask(key, release);
        }
        match preparation.outcome.as_ref().filter(|(prepared_for, _)| *prepared_for == placement) {
            Some((_, outcome)) => {
                Ok(Prepared { rendered: preparation.rendered.clone(), snapshots: outcome.clone()? })
            }
            None if needs_render => Err(BundleError::Waiting("Fetching and rendering the chart.".into())),
            None => Err(BundleError::Waiting("Looking for what to adopt.".into())),
        }
    }

    pub fn ask(&self, key: &AppKey, release: &ReleaseItem) {
        self.queue.add(&ReleaseKey { application: key.clone(), release: release.name.clone() });
    }

    fn not_started(&self, id: &ReleaseKey) -> Option<ReleaseItem> {
        let release = self.releases.get(&id.application, &id.release);
        release.filter(|release| matches!(release.value.info.record, Ok(None)))
    }

    async fn prepare(self: Arc<Self>, id: ReleaseKey) -> anyhow::Result<Option<Duration>> {
        let Some(release) = self.not_started(&id) else { return Ok(None) };
        let preparation =
            self.preparations.lock().get(&id.application).and_then(|it| it.get(&release.uid).cloned());
        let Some(preparation) = preparation else { return Ok(None) };
        let Some(placement) = preparation.lock().asked.clone() else { return Ok(None) };
        // A member that has yet to be tried, as after a restart, is not one that does not answer.
        if placement
            .clusters
            .iter()
            .any(|name| matches!(self.fleet.connection_state(name), Some(ConnectionState::Connecting)))
        {
            return Ok(Some(AFTER_A_STALE_VIEW));
        }
        let outcome = self.try_to_prepare(&id, &release, &preparation, &placement).await;
        let mut preparation = preparation.lock();
        let again = match &outcome {
            Err(BundleError::Invalid(_) | BundleError::InvalidConfig(_)) => None,
            Err(_) if release.value.has_chart && preparation.rendered.is_none() => {
                preparation.failures += 1;
                Some(Duration::from_secs(1 << preparation.failures.min(8)).min(LONGEST_RETRY))
            }
            Err(_) => Some(SURVEY_EVERY),
            Ok(_) => (release.value.adopts && !placement.vacant.is_empty()).then_some(SURVEY_EVERY),
        };
        preparation.outcome = Some((placement, outcome));
        self.app_queue.add(&id.application);
        Ok(again)
    }

    async fn try_to_prepare(
        &self,
        id: &ReleaseKey,
        release: &ReleaseItem,
        preparation: &Mutex<Preparation>,
        placement: &ExpectedPlacement,
    ) -> Result<Snapshots, BundleError> {
        let key = &id.application;
        let spec = self.releases.fetch_spec(key, release).await?;
        let Some(chart) = &spec.chart else {
            let parsed = ParsedRelease::read(&key.namespace, &key.name, &spec.manifests, &spec.config)?;
            return self.survey(id, release, placement, &parsed).await;
        };
        let spec = &spec;
        let render_and_survey = |installed: Option<Installed>| async move {
            if let Some(installed) = installed {
                let rendered = self.render(key, spec, chart, placement, &installed).await?;
                let mut preparation = preparation.lock();
                (preparation.rendered, preparation.rendered_on) = (Some(Arc::new(rendered)), installed);
            }
            let rendered = preparation.lock().rendered.clone().expect("the first call renders");
            self.survey(id, release, placement, &parsed_of(key, spec, &rendered, &rendered.manifests)?).await
        };
        let incumbent = preparation.lock().incumbent.clone();
        let is_first = preparation.lock().rendered.is_none();
        let snapshots = render_and_survey(is_first.then(|| Installed::of(incumbent.as_deref()))).await?;
        // Only a render tells which Secrets there are to adopt.
        let installed = Installed::of(snapshots.values().map(|it| &*it.bundle).chain(incumbent.as_deref()));
        let is_current = preparation.lock().rendered_on == installed;
        if is_current { Ok(snapshots) } else { render_and_survey(Some(installed)).await }
    }

    async fn render(
        &self,
        key: &AppKey,
        spec: &ReleaseSpec,
        chart: &Chart,
        placement: &ExpectedPlacement,
        installed: &Installed,
    ) -> Result<Rendered, BundleError> {
        let asked = placement.clusters.iter().map(|name| async move {
            let ConnectionState::Up(session) = self.fleet.connection_state(name)? else { return None };
            // Without it, a busy member could be sent a kind that it does not serve.
            let failed = |error| {
                BundleError::Waiting(format!(
                    "The chart is rendered for its clusters, and {name} has not said what it serves: {}.",
                    explain(&error)
                ))
            };
            Some(session.capabilities().await.map_err(failed))
        });
        let answers: Result<Vec<_>, _> =
            futures::future::join_all(asked).await.into_iter().flatten().collect();
        let capabilities = answers?.into_iter().reduce(Capabilities::shared_with);
        let unseen = || {
            BundleError::Waiting("The chart is rendered for its clusters, and none of them answers.".into())
        };
        let request = Request {
            chart,
            values: spec.values.as_ref(),
            credentials: self.credentials(key, chart).await?,
            namespace: &key.namespace,
            application: &key.name,
            upgrade: placement.upgrades || spec.adopt,
            installed,
            capabilities: capabilities.ok_or_else(unseen)?,
        };
        self.charts.render(&request).await.map_err(|error| match error {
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
            self.sources.read(key, vec![id.clone()], Freshness::Now).await.map_err(BundleError::Failing)?;
        let lacking = |what| BundleError::MissingConfig(vec![what]);
        let secret = sources.get(&id).ok_or_else(|| lacking(id.absence_for(&key.namespace)))?;
        Credentials::read(&secret.content)
            .map(Some)
            .ok_or_else(|| lacking(format!("{id} needs the keys username and password")))
    }

    async fn survey(
        &self,
        id: &ReleaseKey,
        release: &ReleaseItem,
        placement: &ExpectedPlacement,
        parsed: &ParsedRelease,
    ) -> Result<Snapshots, BundleError> {
        let (key, mut snapshots) = (&id.application, Snapshots::new());
        let strategy = &*release.value.info.strategy;
        let compares = parsed.is_incremental(strategy);
        let bundle = self.bundles.get(key, &bundle_name(key, &release.uid)).filter(|_| compares);
        let adopter = Adopter { application: key, parsed, strategy, bundle: bundle.as_deref() };
        for cluster in placement.vacant.iter().filter(|_| release.value.adopts) {
            let waiting = |why: String| {
                BundleError::Waiting(format!("Nothing was changed, and adoption waits in {cluster}: {why}"))
            };
            let Some(ConnectionState::Up(session)) = self.fleet.connection_state(cluster) else {
                return Err(waiting("it cannot be reached. Skip it to go on without it.".into()));
            };
            let digest_key = self.digest_key.get().await.map_err(BundleError::Failing)?;
            let Some(snapshot) =
                session.survey(&*self.hub, cluster, &adopter, digest_key).await.map_err(waiting)?
            else {
                continue;
            };
            let stored_as = (!compares || bundle.is_some())
                .then(|| bundle_name(key, &format!("{}/{cluster}", release.uid)));
            // Once it has a record, what was read may already have been changed by Baton.
            if let Some(name) = &stored_as
                && self.bundles.get(key, name).as_deref() != Some(&snapshot)
                && self.not_started(id).is_some()
            {
                let stored = self
                    .bundles
                    .put(key, name, snapshot.compress().map_err(|why| waiting(format!("{why}.")))?)
                    .await;
                stored.map_err(|error| {
                    BundleError::Failing(format!(
                        "Baton cannot store a snapshot in the hub: {}.",
                        explain(&error)
                    ))
                })?;
            }
            snapshots.insert(cluster.clone(), Snapshot { bundle: Arc::new(snapshot), stored_as });
        }
        Ok(snapshots)
    }
}
