//! Renders a Release's chart, for the clusters that it is to run in.

use std::collections::BTreeSet;
use std::sync::Arc;

use baton_api::{Chart, ResolvedChart};
use baton_core::bundle::{BundleError, Invalid, SourceId};
use baton_core::model::{AppKey, ObjectId};
use serde_json::Value;

use crate::chart::{self, Capabilities, Charts, Credentials, Installed, Rendered, Request};
use crate::hub::store::{ConfigSources, Fleet, Freshness, Stores};
use crate::runtime::explain;

/// A chart's faults leave a Release waiting, so that a later one supersedes it. A range could
/// otherwise resolve to a corrected chart after a restart, and start it out of turn.
pub fn unusable(why: String) -> BundleError {
    BundleError::InvalidConfig(Invalid::Chart(why))
}

pub struct Renderer {
    sources: Arc<ConfigSources>,
    fleet: Arc<Fleet>,
    charts: Arc<Charts>,
}

pub struct Render<'a> {
    pub key: &'a AppKey,
    pub chart: &'a Chart,
    /// The archive of the Release's other renders. A range must not resolve to another.
    pub resolved: Option<ResolvedChart>,
    pub values: Option<Value>,
    pub clusters: &'a BTreeSet<String>,
    pub is_upgrade: bool,
    pub installed: &'a Installed,
}

impl Renderer {
    pub fn new(stores: &Stores, charts: Arc<Charts>) -> Self {
        Self { sources: stores.sources.clone(), fleet: stores.fleet.clone(), charts }
    }

    pub async fn render(&self, render: Render<'_>) -> Result<Rendered, BundleError> {
        let Render { key, chart, resolved, values, clusters, is_upgrade, installed } = render;
        let capabilities = self.capabilities(clusters).await?;
        let version = resolved.as_ref().map(|it| it.version.clone()).or(chart.version.clone());
        let request = Request {
            chart: &Chart { version, ..chart.clone() },
            values: values.as_ref(),
            credentials: self.credentials(key, chart).await?,
            namespace: &key.namespace,
            application: &key.name,
            upgrade: is_upgrade,
            installed,
            capabilities,
        };
        let rendered = self.charts.render(&request).await.map_err(|error| match error {
            chart::Error::Unavailable(why) => {
                BundleError::Waiting(format!("Nothing was changed, and Baton keeps trying: {why}."))
            }
            chart::Error::Unusable(why) => unusable(why),
        })?;
        match resolved.filter(|it| *it != rendered.chart) {
            Some(it) => {
                Err(unusable(format!("chart {} {} is not the archive that it was", chart.name, it.version)))
            }
            None => Ok(rendered),
        }
    }

    /// What all of those clusters that answer serve.
    async fn capabilities(&self, clusters: &BTreeSet<String>) -> Result<Capabilities, BundleError> {
        let waiting =
            |why: String| BundleError::Waiting(format!("The chart is rendered for its clusters, and {why}."));
        let asked = clusters.iter().map(|name| async move {
            let session = self.fleet.connection_state(name)?.session()?;
            // Without it, a busy member could be sent a kind that it does not serve.
            let failed = |error| waiting(format!("{name} has not said what it serves: {}", explain(&error)));
            Some(session.capabilities().await.map_err(failed))
        });
        let answers: Result<Vec<_>, _> =
            futures::future::join_all(asked).await.into_iter().flatten().collect();
        answers?
            .into_iter()
            .reduce(Capabilities::shared_with)
            .ok_or_else(|| waiting("none of them answers".into()))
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
}
