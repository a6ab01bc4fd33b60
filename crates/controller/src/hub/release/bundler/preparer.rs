//! What a new Release needs from outside the hub: its chart rendered, and a look at what it adopts.
//! Both can be slow, so they run on a queue of their own and never hold up an abort.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use baton_api::ResolvedChart;
use baton_core::bundle::{Bundle, BundleError, BundleSet, ContentSpec, Variant};
use baton_core::model::{AppKey, digest};
use baton_core::plan::rollout::{Application, ExpectedPlacement, expected_placement};
use parking_lot::Mutex;
use serde_json::json;

use super::installed::Installs;
use super::renderer::{Render, Renderer};
use super::surveyor::{Snapshots, Surveyor};
use crate::chart::{Charts, Installed, Rendered};
use crate::hub::store::{BundleStore, Fleet, ReleaseItem, ReleaseStore, Stores};
use crate::member::{ConnectionState, Hub};
use crate::runtime::{AFTER_A_STALE_VIEW, Queue};

/// They mostly wait for Helm, which has its own bound.
const WORKERS: usize = 256;
/// What runs can change while a Release waits to start, so it is looked at again.
const SURVEY_EVERY: Duration = Duration::from_secs(3);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const RENDERING: &str = "Fetching and rendering the chart.";

/// The work for one set of bundles. A follow Release and a rollback need other Releases' sets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    application: AppKey,
    release: String,
    set: String,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.application.namespace, self.release)
    }
}

/// Kept until the Release has a record. Losing it repeats the work.
#[derive(Default)]
struct OfRelease {
    spec: Option<Arc<ContentSpec>>,
    /// By the name of the set.
    preparations: HashMap<String, Arc<Mutex<Preparation>>>,
}

#[derive(Default)]
struct Preparation {
    request: Option<Arc<Request>>,
    /// Each with what `lookup` could find in it.
    rendered: BTreeMap<ValuesDigest, (Arc<Rendered>, Installed)>,
    /// For `request`.
    outcome: Option<Result<Snapshots, BundleError>>,
    failures: u32,
}

struct Request {
    placement: ExpectedPlacement,
    /// Each with the bundle that its clusters run.
    variants: Vec<(Variant, Option<Arc<Bundle>>)>,
    /// That of the set's other bundles.
    chart: Option<ResolvedChart>,
}

impl Request {
    fn is_for(&self, placement: &ExpectedPlacement, variants: &[Variant]) -> bool {
        let (own, other) = (self.variants.iter().map(|(it, _)| it), variants.iter());
        self.placement == *placement
            && own.map(|it| (&it.digest, &it.clusters)).eq(other.map(|it| (&it.digest, &it.clusters)))
    }
}

/// Variants that differ only in their patches or config share a render.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ValuesDigest(String);

impl ValuesDigest {
    fn of(variant: &Variant) -> Self {
        Self(digest(json!(variant.values()).to_string()))
    }
}

#[derive(Default)]
pub struct Prepared {
    rendered: BTreeMap<ValuesDigest, Arc<Rendered>>,
    pub snapshots: Snapshots,
}

impl Prepared {
    /// None without a chart.
    pub fn rendered(&self, variant: &Variant) -> Option<&Rendered> {
        variant.spec.chart.as_ref()?;
        self.rendered.get(&ValuesDigest::of(variant)).map(AsRef::as_ref)
    }
}

/// Whether an error is only that of work that has yet to end.
pub fn is_under_way(error: &BundleError) -> bool {
    matches!(error, BundleError::Failing(_)) || *error == BundleError::Waiting(RENDERING.into())
}

pub struct Preparer {
    releases: Arc<ReleaseStore>,
    bundles: Arc<BundleStore>,
    fleet: Arc<Fleet>,
    app_queue: Arc<Queue<AppKey>>,
    renderer: Renderer,
    surveyor: Surveyor,
    pub queue: Queue<Task>,
    /// By application, and by the Release's UID.
    work: Mutex<HashMap<AppKey, HashMap<String, OfRelease>>>,
}

impl Preparer {
    pub fn new(stores: &Stores, charts: Arc<Charts>, hub: Arc<dyn Hub>) -> Self {
        Self {
            releases: stores.releases.clone(),
            bundles: stores.bundles.clone(),
            fleet: stores.fleet.clone(),
            app_queue: stores.app_queue.clone(),
            renderer: Renderer::new(stores, charts),
            surveyor: Surveyor::new(stores, hub),
            queue: Queue::default(),
            work: Mutex::default(),
        }
    }

    pub async fn run(self: &Arc<Self>) {
        self.queue.run(WORKERS, |task| self.clone().prepare(task)).await
    }

    /// Drops what was prepared for the application's other Releases. A render and its snapshots are large.
    pub fn retain(&self, key: &AppKey, is_needed: impl Fn(&str) -> bool) {
        let mut all = self.work.lock();
        if let Some(own) = all.get_mut(key) {
            own.retain(|uid, _| is_needed(uid));
            if own.is_empty() {
                all.remove(key);
            }
        }
    }

    fn with<T>(&self, key: &AppKey, release: &ReleaseItem, edit: impl FnOnce(&mut OfRelease) -> T) -> T {
        edit(self.work.lock().entry(key.clone()).or_default().entry(release.uid.clone()).or_default())
    }

    /// It is kept for a Release that waits for slow work, which would otherwise read it again and again.
    pub async fn spec(&self, key: &AppKey, release: &ReleaseItem) -> Result<Arc<ContentSpec>, BundleError> {
        if let Some(spec) = self.with(key, release, |it| it.spec.clone()) {
            return Ok(spec);
        }
        let spec = Arc::new(ContentSpec::from(self.releases.fetch_spec(key, release).await?));
        if release.value.has_chart || release.value.adopts {
            self.with(key, release, |it| it.spec = Some(spec.clone()));
        }
        Ok(spec)
    }

    /// Whether it has asked for work that has not succeeded yet.
    pub fn is_rendering(&self, key: &AppKey, release: &ReleaseItem) -> bool {
        let is_open = |it: &Arc<Mutex<Preparation>>| !matches!(it.lock().outcome, Some(Ok(_)));
        self.with(key, release, |it| it.preparations.values().any(is_open))
    }

    /// Asks for the work if it has not been done.
    pub fn prepared(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        application: &Application,
        set: &BundleSet,
        variants: &[Variant],
    ) -> Result<Prepared, BundleError> {
        let has_chart = variants.iter().any(|it| it.spec.chart.is_some());
        if !has_chart && !release.value.adopts {
            return Ok(Prepared::default());
        }
        let placement = expected_placement(application, &release.value.info)?;
        if !has_chart && placement.vacant.is_empty() {
            return Ok(Prepared::default());
        }
        let preparation =
            self.with(key, release, |it| it.preparations.entry(set.name.clone()).or_default().clone());
        let mut preparation = preparation.lock();
        if !preparation.request.as_ref().is_some_and(|it| it.is_for(&placement, variants)) {
            let installs = Installs { bundles: &self.bundles, key, application };
            let anywhere = installs.earlier(!release.value.adopts).into_iter().next();
            let with_incumbent = |it: &Variant| {
                (it.clone(), installs.serving_in(&it.clusters).into_iter().next().or(anywhere.clone()))
            };
            let (variants, chart) =
                (variants.iter().map(with_incumbent).collect(), set.first().and_then(|it| it.chart.clone()));
            (preparation.request, preparation.outcome) =
                (Some(Arc::new(Request { placement, variants, chart })), None);
            self.ask(key, release, &set.name);
        }
        let rendered = preparation.rendered.iter().map(|(values, (it, _))| (values.clone(), it.clone()));
        match preparation.outcome.clone() {
            Some(outcome) => Ok(Prepared { rendered: rendered.collect(), snapshots: outcome? }),
            None if has_chart => Err(BundleError::Waiting(RENDERING.into())),
            None => Err(BundleError::Waiting("Looking for what to adopt.".into())),
        }
    }

    pub fn ask(&self, key: &AppKey, release: &ReleaseItem, set: &str) {
        self.queue.add(&Task { application: key.clone(), release: release.name.clone(), set: set.into() });
    }

    async fn prepare(self: Arc<Self>, task: Task) -> anyhow::Result<Option<Duration>> {
        let (key, release) = (&task.application, self.releases.get(&task.application, &task.release));
        let Some(release) = release.filter(|it| matches!(it.value.info.record, Ok(None))) else {
            return Ok(None);
        };
        let preparation = (self.work.lock().get(key))
            .and_then(|it| it.get(&release.uid)?.preparations.get(&task.set).cloned());
        let Some(preparation) = preparation else { return Ok(None) };
        let Some(request) = preparation.lock().request.clone() else { return Ok(None) };
        // A member that has yet to be tried, as after a restart, is not one that does not answer.
        let is_untried = |name: &String| match self.fleet.connection_state(name) {
            Some(ConnectionState::Connecting) => true,
            // A survey reads its caches, and a chart asks only for its kinds.
            Some(ConnectionState::Listing(_)) => release.value.adopts,
            _ => false,
        };
        if request.placement.clusters.iter().any(is_untried) {
            return Ok(Some(AFTER_A_STALE_VIEW));
        }
        let outcome = self.try_to_prepare(key, &release, &preparation, &request).await;
        let mut preparation = preparation.lock();
        let lacks_render = |(variant, _): &(Variant, _)| {
            variant.spec.chart.is_some() && !preparation.rendered.contains_key(&ValuesDigest::of(variant))
        };
        let again = match &outcome {
            Err(BundleError::Invalid(_) | BundleError::InvalidConfig(_)) => None,
            Err(_) if request.variants.iter().any(lacks_render) => {
                preparation.failures += 1;
                Some(Duration::from_secs(1 << preparation.failures.min(8)).min(LONGEST_RETRY))
            }
            Err(_) => Some(SURVEY_EVERY),
            Ok(_) => (release.value.adopts && !request.placement.vacant.is_empty()).then_some(SURVEY_EVERY),
        };
        if preparation.request.as_ref().is_some_and(|it| Arc::ptr_eq(it, &request)) {
            preparation.outcome = Some(outcome);
        }
        self.app_queue.add(key);
        Ok(again)
    }

    async fn try_to_prepare(
        &self,
        key: &AppKey,
        release: &ReleaseItem,
        preparation: &Mutex<Preparation>,
        request: &Request,
    ) -> Result<Snapshots, BundleError> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        request.variants.iter().for_each(|it| groups.entry(ValuesDigest::of(&it.0)).or_default().push(it));
        let mut snapshots = Snapshots::new();
        for (values, group) in groups {
            let (first, incumbent) = group[0];
            let survey = async |rendered: Option<&Rendered>| {
                let variants = group.iter().map(|(variant, _)| variant).collect();
                self.surveyor.survey(key, release, &request.placement, variants, rendered).await
            };
            let Some(chart) = &first.spec.chart else {
                snapshots.extend(survey(None).await?);
                continue;
            };
            let render = async |installed: Installed| {
                let resolved = preparation.lock().rendered.values().next().map(|(it, _)| it.chart.clone());
                let rendered = self
                    .renderer
                    .render(Render {
                        key,
                        chart,
                        resolved: resolved.or(request.chart.clone()),
                        values: first.values(),
                        clusters: &request.placement.clusters,
                        is_upgrade: request.placement.upgrades || release.value.adopts,
                        installed: &installed,
                    })
                    .await;
                let rendered = Arc::new(rendered.map_err(|why| first.blame(why))?);
                preparation.lock().rendered.insert(values.clone(), (rendered.clone(), installed.clone()));
                Ok::<_, BundleError>((rendered, installed))
            };
            let known = preparation.lock().rendered.get(&values).cloned();
            let (rendered, rendered_on) = match known {
                Some(known) => known,
                None => render(Installed::of(incumbent.as_deref())).await?,
            };
            let mut found = survey(Some(&rendered)).await?;
            // Only a render tells which Secrets there are to adopt.
            let installed = Installed::of(found.values().map(|it| &*it.bundle).chain(incumbent.as_deref()));
            if installed != rendered_on {
                found = survey(Some(&render(installed).await?.0)).await?;
            }
            snapshots.extend(found);
        }
        Ok(snapshots)
    }
}
