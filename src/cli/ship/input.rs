//! The flags that say what to ship, which `baton diff` has too, and the files that they name.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use baton_core::bundle::nesting::yaml_objects;
use serde_json::{Value, json};

use crate::cli::files::{self, Found};
use crate::hub::check_name;
use crate::ship::values::Typing;
use crate::ship::{ChartChange, Manifests, Request, Source, namespace_of};

const FOR_CHARTS: [&str; 8] =
    ["chart", "repo", "version", "values", "set", "set_string", "credentials_secret", "plain_http"];

#[derive(Default, PartialEq, clap::Args)]
pub struct Input {
    /// A file or a folder of manifests, or - for standard input. Together they are the whole application.
    #[arg(long, short, value_name = "PATH", num_args = 1.., conflicts_with_all = FOR_CHARTS)]
    filename: Vec<PathBuf>,
    /// Read the subfolders of each folder too.
    #[arg(long, short = 'R', requires = "filename")]
    recursive: bool,
    /// A folder with a kustomization, which kubectl kustomize renders.
    #[arg(long, short, value_name = "DIR", conflicts_with = "filename", conflicts_with_all = FOR_CHARTS)]
    kustomize: Option<PathBuf>,
    /// A Helm chart: its repository's URL and then its name, as in oci://example.com/charts/shop.
    #[arg(long, value_name = "URL/NAME")]
    chart: Option<String>,
    /// The repository's URL, where --chart is only a name.
    #[arg(long, value_name = "URL", requires = "chart")]
    repo: Option<String>,
    /// The chart's version, or a range [default: the Application's, or else the latest]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// A file of the chart's values. Together, the files replace the Application's values.
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Values as Helm's --set takes them, on top of the files, or else of the Application's values.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Like --set, and each value stays a string.
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// A Secret on the hub with the repository's username and password.
    #[arg(long, value_name = "NAME")]
    credentials_secret: Option<String>,
    /// Reach an oci:// repository without TLS.
    #[arg(long)]
    plain_http: bool,
    /// A Strategy of the hub [default: the Application's, or else a canary]
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// How far this Release and each later one goes by itself [default: the Application's, or else the first step]
    #[arg(long, value_name = "STEP", allow_negative_numbers = true)]
    to: Option<String>,
    /// Take over what already runs under the same names, with no restart.
    #[arg(long)]
    adopt: bool,
}

impl Input {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The request, and the namespace that it is for. `flag` is `-n`, and `default` the context's.
    pub fn read(&self, application: &str, flag: Option<&str>, default: &str) -> Result<(Request, String)> {
        self.strategy.as_deref().map(check_name).transpose()?;
        let found = match &self.kustomize {
            Some(folder) => kustomize(folder)?,
            None => Found::read(&self.filename, self.recursive)?,
        };
        let namespace = namespace_of(&found.documents, flag, default)?;
        check_name(&namespace)?;
        let source = if found.documents.is_empty() {
            self.chart_change()?.map_or(Source::Unchanged, Source::Chart)
        } else {
            let mut manifests = Manifests::sort(found.documents, &namespace, application)?;
            manifests.notes.splice(..0, found.notes);
            Source::Manifests(manifests)
        };
        Ok((
            Request { source, strategy: self.strategy.clone(), to: self.to.clone(), adopt: self.adopt },
            namespace,
        ))
    }

    fn chart_change(&self) -> Result<Option<ChartChange>> {
        let typed = |texts: &[String], typing| Vec::from_iter(texts.iter().map(|it| (it.clone(), typing)));
        let change = ChartChange {
            chart: self.chart.as_deref().map(|it| locate(it, self.repo.as_deref())).transpose()?,
            version: self.version.clone(),
            credentials_secret: self.credentials_secret.clone(),
            plain_http: self.plain_http,
            files: self.values.iter().map(|it| values_in(it)).collect::<Result<_>>()?,
            assignments: [typed(&self.set, Typing::Guessed), typed(&self.set_string, Typing::Strings)]
                .concat(),
        };
        Ok(Some(change).filter(|it| *it != ChartChange::default()))
    }
}

/// The repository and the name.
fn locate(chart: &str, repository: Option<&str>) -> Result<(String, String)> {
    let split = chart.trim_end_matches('/').rsplit_once('/').filter(|(url, _)| url.contains("://"));
    match repository.map(|url| (url, chart)).or(split) {
        Some((_, name)) if name.ends_with(".tgz") => {
            bail!("--chart takes a chart's name, and not its archive")
        }
        Some((url, name)) => Ok((url.trim_end_matches('/').into(), name.into())),
        None => bail!(
            "the controller fetches the chart, so --chart needs its repository's URL and its name, as in \
             https://charts.example.com/shop. For a chart on this machine: helm template APP DIR | baton ship APP -f -"
        ),
    }
}

fn values_in(path: &Path) -> Result<Value> {
    let mut documents = files::documents(path)?;
    ensure!(
        documents.len() <= 1 && documents.iter().all(Value::is_object),
        "{}: values are one map",
        path.display()
    );
    Ok(documents.pop().unwrap_or(json!({})))
}

fn kustomize(folder: &Path) -> Result<Found> {
    let run = Command::new("kubectl").args(["kustomize", "--"]).arg(folder).output();
    let output = run.context("-k needs kubectl on PATH")?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "kubectl kustomize {}: {}",
        folder.display(),
        said.trim().trim_start_matches("error: ")
    );
    let objects = yaml_objects(&output.stdout).map_err(|why| anyhow!("{}: {why}", folder.display()))?;
    ensure!(!objects.is_empty(), "{} has no Kubernetes object", folder.display());
    let mut found = Found::default();
    found.add(folder, objects)?;
    Ok(found)
}
