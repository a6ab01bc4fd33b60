//! From `spec.chart` and `spec.values` to manifests, by the real `helm`.

mod archives;
mod helm;
mod redaction;
mod repository;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use baton_api::{Chart, ResolvedChart};
use baton_core::bundle::nesting;
use serde_json::Value;

use self::archives::{Archive, Archives};
use self::helm::{Helm, Workspace};
pub use self::redaction::Redactor;
pub use self::repository::Credentials;

const MOST_OBJECTS: usize = 500;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The Helm program, version 3 or 4.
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
    pub capabilities: Capabilities,
}

/// What a chart can ask about the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Capabilities {
    pub version: String,
    /// As in `apps/v1` and `apps/v1/Deployment`.
    pub apis: BTreeSet<String>,
}

pub struct Rendered {
    pub manifests: Vec<Value>,
    /// A second render, which differs where the chart makes a value up.
    pub again: Vec<Value>,
    pub chart: ResolvedChart,
    pub redactor: Redactor,
}

pub struct Charts {
    helm: Helm,
    allowed: Option<Vec<String>>,
    archives: Archives,
}

impl Capabilities {
    /// Those of the oldest Kubernetes that Baton supports, as far as charts ask, and `more`.
    pub fn assumed(more: &[String]) -> Self {
        let kinds = [
            "apps/v1/DaemonSet",
            "apps/v1/Deployment",
            "apps/v1/StatefulSet",
            "autoscaling/v2/HorizontalPodAutoscaler",
            "batch/v1/CronJob",
            "batch/v1/Job",
            "discovery.k8s.io/v1/EndpointSlice",
            "networking.k8s.io/v1/Ingress",
            "networking.k8s.io/v1/IngressClass",
            "networking.k8s.io/v1/NetworkPolicy",
            "policy/v1/PodDisruptionBudget",
            "rbac.authorization.k8s.io/v1/Role",
        ];
        Self {
            version: "v1.33.0".into(),
            apis: kinds.map(String::from).into_iter().chain(more.iter().cloned()).collect(),
        }
    }

    /// One render serves every cluster, so it may count only on what they all have.
    pub fn shared_with(self, other: Self) -> Self {
        let number =
            |it: &String| Vec::from_iter(it.split(['v', '.', '-', '+']).map(|part| part.parse::<u32>().ok()));
        Self {
            apis: &self.apis & &other.apis,
            version: std::cmp::min_by_key(self.version, other.version, number),
        }
    }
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

        let redactor = Redactor::about(*values).except(&[&chart.name, request.application]);
        let failed = |error: helm::Error| {
            let why = format!(
                "chart {} {} cannot be rendered: {}",
                chart.name,
                archive.resolved.version,
                redactor.scrub(&error.to_string())
            );
            if error.may_pass() { Error::Unavailable(why) } else { Error::Unusable(why) }
        };
        let manifests = template(&workspace, request, &archive).await.map_err(failed)?;
        let again = template(&workspace, request, &archive).await.map_err(failed)?;
        Ok(Rendered { manifests, again, chart: archive.resolved.clone(), redactor })
    }
}

async fn template(
    workspace: &Workspace<'_>,
    request: &Request<'_>,
    archive: &Arc<Archive>,
) -> Result<Vec<Value>, helm::Error> {
    workspace.write("chart.tgz", &archive.bytes).await?;
    workspace.write("values.json", request.values.map_or("{}".into(), Value::to_string)).await?;
    let mut flags = vec![format!("--namespace={}", request.namespace), "--values=values.json".into()];
    flags.extend(request.upgrade.then(|| "--is-upgrade".into()));
    flags.extend((!request.chart.skip_crds).then(|| "--include-crds".into()));
    flags.push(format!("--kube-version={}", request.capabilities.version));
    flags.extend(request.capabilities.apis.iter().map(|api| format!("--api-versions={api}")));
    let output = workspace.run("template", &flags, &[request.application, "./chart.tgz"]).await?;
    let objects = nesting::yaml_objects(&output)
        .map_err(|error| helm::Error::Failed(format!("its output cannot be read: {error}")))?;
    match objects.len() {
        ..=MOST_OBJECTS => Ok(objects),
        count => Err(helm::Error::Failed(format!("it has {count} objects, and the limit is {MOST_OBJECTS}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_has_its_oldest_version_and_the_apis_that_all_serve() {
        let of = |version: &str, apis: &[&str]| Capabilities {
            version: version.into(),
            apis: apis.iter().map(|it| it.to_string()).collect(),
        };
        let (old, new) = (of("v1.33.9-eks-1", &["v1", "a/v1"]), of("v1.33.10", &["v1", "b/v1"]));
        assert_eq!(new.shared_with(old), of("v1.33.9-eks-1", &["v1"]));
    }
}
