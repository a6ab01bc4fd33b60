//! `baton cluster list`

use anyhow::Result;
use baton_api::{Cluster, ClusterStatus, Labels, Selector};
use baton_core::model::ClusterInfo;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::selection::selector;
use crate::cli::output::{Output, age, plain, table};
use crate::hub::HubClient;

#[derive(clap::Args)]
pub struct Args {
    /// Select by label, as in env=prod,baton.dev/region=eu.
    #[arg(long, short = 'l', value_name = "SELECTOR", value_parser = selector)]
    selector: Option<Selector>,
    /// Add a column with each Cluster's labels.
    #[arg(long)]
    show_labels: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Overview {
    name: String,
    region: Option<String>,
    labels: Labels,
    reachable: bool,
    /// None until the controller has tried to reach it.
    reason: Option<String>,
    message: Option<String>,
    unschedulable: bool,
    draining: Option<String>,
    skipped: Option<String>,
    /// When it was last reached.
    applications: u32,
    version: Option<String>,
    created: Option<Timestamp>,
}

impl Overview {
    fn of(cluster: &Cluster) -> Self {
        let (info, status) = (ClusterInfo::of(cluster), cluster.status.as_ref());
        Self {
            reachable: status.is_some_and(|it| it.reachable),
            reason: status.map(|it| it.reason.clone()),
            message: status.and_then(|it| it.message.clone()),
            unschedulable: info.spec.unschedulable,
            draining: info.spec.draining().map(Into::into),
            skipped: info.skipped().map(Into::into),
            applications: status.and_then(|it| it.applications.as_ref()).map_or(0, |it| it.count),
            version: status.and_then(|it| it.version.clone()),
            created: cluster.creation_timestamp().map(|it| it.0),
            name: info.name,
            region: info.spec.region,
            labels: cluster.labels().clone(),
        }
    }

    fn status(&self) -> String {
        let first = match self.reason.as_deref() {
            _ if self.reachable => "Reachable",
            None => "Unknown",
            Some(ClusterStatus::DUPLICATE) => "Duplicate",
            Some(_) => "Unreachable",
        };
        let more = [
            (self.unschedulable, ",Cordoned"),
            (self.draining.is_some(), ",Draining"),
            (self.skipped.is_some(), ",Skipped"),
        ];
        String::from_iter([first].into_iter().chain(more.into_iter().filter(|it| it.0).map(|it| it.1)))
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let fault = self.message.as_ref().filter(|_| !self.reachable);
        let notes =
            [("", fault), (" is draining", self.draining.as_ref()), (" is skipped", self.skipped.as_ref())];
        notes
            .into_iter()
            .filter_map(|(what, why)| Some(plain(&format!("{}{what}: {}", self.name, why?)) + "\n"))
    }
}

pub async fn run(args: Args, hub: &HubClient) -> Result<()> {
    let mut clusters = hub.all_clusters().await?;
    let has_any = !clusters.is_empty();
    clusters.retain(|it| args.selector.iter().all(|selector| selector.matches(&ClusterInfo::of(it).labels)));
    let all = Vec::from_iter(clusters.iter().map(Overview::of));
    args.output.print(&json!({"items": all}), || {
        let heads =
            ["NAME", "STATUS", "REGION", "APPLICATIONS", "VERSION", "AGE", "LABELS"].map(String::from);
        let optional = |text: &Option<String>| plain(text.as_deref().unwrap_or("-"));
        let rows = all.iter().map(|it| {
            let labels =
                Vec::from_iter(it.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
            let count = it.applications.to_string();
            [
                it.name.clone(),
                it.status(),
                optional(&it.region),
                count,
                optional(&it.version),
                age(it.created),
                labels,
            ]
        });
        let rows = Vec::from_iter(
            [heads].into_iter().chain(rows).map(|row| row[..6 + usize::from(args.show_labels)].to_vec()),
        );
        let notes = String::from_iter(all.iter().flat_map(Overview::notes));
        match all.is_empty() {
            true if has_any => "No Cluster matches the selector.\n".into(),
            true => "No Clusters. To add one: baton cluster join --context MEMBER\n".into(),
            false if notes.is_empty() => table("", &rows),
            false => format!("{}\n{notes}", table("", &rows)),
        }
    })
}
