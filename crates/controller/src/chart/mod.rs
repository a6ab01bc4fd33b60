//! From `spec.chart` and `spec.values` to manifests, by the real `helm`.

mod archives;
mod capabilities;
mod helm;
mod installed;
mod placeholders;
mod redaction;
mod repository;
mod stand_in;
mod template;

use std::path::PathBuf;

use baton_api::{Chart, ResolvedChart};
use baton_core::bundle::{BundleError, Invalid, nesting};
use serde_json::{Value, json};

use self::archives::Archives;
pub use self::capabilities::Capabilities;
use self::helm::Helm;
pub use self::installed::Installed;
pub use self::redaction::Redactor;
pub use self::repository::Credentials;
use self::template::Template;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The Helm program, version 3 or later.
    #[arg(long, value_name = "PATH", default_value = "helm")]
    helm: PathBuf,
    /// The repositories that charts may come from, with those below them. Default: any.
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    chart_repositories: Option<Vec<String>>,
}

/// Neither holds a value or a credential.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another try may work.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unusable(String),
}

pub struct Request<'a> {
    pub chart: &'a Chart,
    pub values: Option<&'a Value>,
    pub credentials: Option<Credentials>,
    pub namespace: &'a str,
    pub application: &'a str,
    pub upgrade: bool,
    pub installed: &'a Installed,
    pub capabilities: Capabilities,
}

pub struct Rendered {
    pub manifests: Vec<Value>,
    /// A second render, which differs where the chart makes a value up.
    pub again: Vec<Value>,
    pub chart: ResolvedChart,
    pub redactor: Redactor,
    /// For the Release's status.
    pub note: Option<&'static str>,
}

impl Rendered {
    /// An error about its objects can quote a value.
    pub fn scrub(&self, error: BundleError) -> BundleError {
        let scrubbed = |why: String| self.redactor.scrub(&why);
        // The cluster and the entry come first, and a value may well be the cluster's name.
        let after_entry = |text: String| {
            let (entry, why) = text.split_once(": ").unwrap_or((&text, ""));
            format!("{entry}: {}", scrubbed(why.into()))
        };
        match error {
            BundleError::Invalid(why) => {
                BundleError::InvalidConfig(Invalid::Chart(scrubbed(format!("in the chart's output, {why}"))))
            }
            BundleError::InvalidConfig(Invalid::Override(why)) => {
                BundleError::InvalidConfig(Invalid::Override(after_entry(why)))
            }
            BundleError::InvalidConfig(Invalid::Variable(why)) => {
                BundleError::InvalidConfig(Invalid::Variable(after_entry(why)))
            }
            other => other,
        }
    }
}

pub struct Charts {
    helm: Helm,
    allowed: Option<Vec<String>>,
    archives: Archives,
}

impl Charts {
    pub fn new(options: Options) -> Self {
        Self {
            helm: Helm::new(options.helm),
            allowed: options.chart_repositories,
            archives: Archives::default(),
        }
    }

    pub async fn render(&self, request: &Request<'_>) -> Result<Rendered, Error> {
        let Request { chart, values, credentials, .. } = request;
        repository::check(&chart.repository, self.allowed.as_deref()).map_err(Error::Unusable)?;
        let depth = values.map_or(Ok(()), |values| nesting::check(values, "spec.values"));
        depth.map_err(|why| Error::Unusable(why.to_string()))?;
        let workspace = self.helm.workspace().map_err(|error| Error::Unavailable(error.to_string()))?;
        let archive =
            self.archives.fetch(&workspace, chart, credentials.as_ref()).await.map_err(|error| {
                let why = Redactor::about_credentials(credentials.as_ref()).scrub(&error.to_string());
                Error::Unavailable(format!(
                    "chart {} cannot be fetched from {}: {why}",
                    chart.name, chart.repository
                ))
            })?;

        let hidden = json!([values, request.installed.texts()]);
        let redactor = Redactor::about(Some(&hidden)).except(&[&chart.name, request.application]);
        let failed = |error: helm::Error| {
            let why = format!(
                "chart {} {} cannot be rendered: {}",
                chart.name,
                archive.resolved.version,
                redactor.scrub(&error.to_string())
            );
            if error.may_pass() { Error::Unavailable(why) } else { Error::Unusable(why) }
        };
        let mut template = Template::new(&workspace, request, &archive.bytes).await.map_err(failed)?;
        let [manifests, again] = template.render().await.map_err(failed)?;
        Ok(Rendered { manifests, again, chart: archive.resolved.clone(), redactor, note: template.note() })
    }
}
