//! Runs `helm template`. An upgrade is rendered on top of an install of the same chart and values.
//!
//! So a chart that keeps a password by `lookup` finds the one that it has just made up, and never an
//! installed one. That is put back afterwards, as for any chart: see [`baton_core::bundle::reuse_generated`].

use std::collections::BTreeSet;
use std::sync::LazyLock;

use baton_core::bundle::nesting;
use baton_core::model::ObjectId;
use regex::Regex;
use serde_json::Value;

use super::helm::{Error, KUBECONFIG, Workspace};
use super::stand_in::StandIn;
use super::{Capabilities, Request};

const MOST_OBJECTS: usize = 500;
const AS_AN_INSTALL: &str =
    "The chart asks for a password on an upgrade, so it was rendered as for an install.";

static UNSERVED_KIND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"no matches for kind "([^"]+)" in version "([^"]+)""#).expect("a valid pattern")
});

pub struct Template<'a> {
    workspace: &'a Workspace<'a>,
    request: &'a Request<'a>,
    /// The clusters', and the kinds that the chart has been seen to render all the same.
    capabilities: Capabilities,
    /// For the Release's status.
    pub note: Option<&'static str>,
}

impl<'a> Template<'a> {
    pub async fn new(
        workspace: &'a Workspace<'a>,
        request: &'a Request<'a>,
        archive: &[u8],
    ) -> Result<Self, Error> {
        workspace.write("chart.tgz", archive).await?;
        // Helm reads its values as YAML.
        let values = request.values.map_or("{}".into(), Value::to_string);
        workspace
            .write("values.json", baton_core::model::yaml::escape(values.as_bytes()).into_owned())
            .await?;
        Ok(Self { workspace, request, capabilities: request.capabilities.clone(), note: None })
    }

    pub async fn render(&mut self) -> Result<Vec<Value>, Error> {
        let install = match self.run(None).await {
            outcome if !self.request.upgrade => return outcome,
            // A chart may ask for a value on an install alone.
            Err(Error::Failed(_)) => return self.run(Some(&[])).await,
            outcome => outcome?,
        };
        match self.run(Some(&install)).await {
            Ok(upgrade) => Ok(with_config_of(install, upgrade)),
            // Bitnami's charts do if they have no `lookup`, or look up an `existingSecret`. Baton keeps
            // passwords itself. Any other refusal to upgrade stands.
            Err(Error::Failed(why)) if why.to_lowercase().contains("password") => {
                self.note = Some(AS_AN_INSTALL);
                Ok(install)
            }
            Err(error) => Err(error),
        }
    }

    /// An upgrade of `installed`, or else an install.
    async fn run(&mut self, installed: Option<&[Value]>) -> Result<Vec<Value>, Error> {
        let mut output = self.run_once(installed).await;
        // Helm refuses a kind that the server lacks. The chart may define it, and if not, a member says so.
        if let Err(Error::Failed(why)) = &output
            && UNSERVED_KIND.is_match(why)
        {
            let kinds = UNSERVED_KIND.captures_iter(why).map(|it| format!("{}/{}", &it[2], &it[1]));
            self.capabilities.apis.extend(kinds);
            output = self.run_once(installed).await;
        }
        let objects = nesting::yaml_objects(&output?)
            .map_err(|error| Error::Failed(format!("its output cannot be read: {error}")))?;
        match objects.len() {
            ..=MOST_OBJECTS => Ok(objects),
            count => Err(Error::Failed(format!("it has {count} objects, and the limit is {MOST_OBJECTS}"))),
        }
    }

    async fn run_once(&self, installed: Option<&[Value]>) -> Result<Vec<u8>, Error> {
        let Request { chart, namespace, application, .. } = self.request;
        let mut flags = vec![format!("--namespace={namespace}")];
        flags.extend(
            ["--values=values.json", "--dry-run=server", "--disable-openapi-validation"].map(Into::into),
        );
        // Helm 3 takes capabilities from the server only with this flag, and Helm 4 refuses it.
        flags.extend(self.workspace.is_helm_3().await?.then(|| "--validate".into()));
        flags.extend(installed.map(|_| "--is-upgrade".into()));
        flags.extend((!chart.skip_crds).then(|| "--include-crds".into()));

        let stand_in = StandIn::new(&self.capabilities, namespace, installed.unwrap_or_default());
        let (kubeconfig, server) = stand_in.listen().await?;
        self.workspace.write(KUBECONFIG, kubeconfig.to_string()).await?;
        let operands = [*application, "./chart.tgz"];
        tokio::select! {
            output = self.workspace.run("template", &flags, &operands) => output,
            Err(error) = server => Err(error.into()),
        }
    }
}

/// A chart may render a Secret only once, and count on it staying. Baton installs only what a bundle has.
fn with_config_of(install: Vec<Value>, mut upgrade: Vec<Value>) -> Vec<Value> {
    let rendered = BTreeSet::from_iter(upgrade.iter().filter_map(ObjectId::of));
    let is_left_out = |id: ObjectId| (id.is_secret() || id.is("", "ConfigMap")) && !rendered.contains(&id);
    upgrade.extend(install.into_iter().filter(|it| ObjectId::of(it).is_some_and(is_left_out)));
    upgrade
}
