//! `baton cluster list`

use anyhow::Result;
use baton_api::Selector;
use baton_core::model::ClusterInfo;
use serde_json::json;

use super::selection::selector;
use crate::cli::output::{Output, age, plain, table};
use crate::hub::HubClient;
use crate::view::members::Member;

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

fn notes(cluster: &Member) -> impl Iterator<Item = String> {
    let fault = cluster.message.as_ref().filter(|_| !cluster.reachable);
    let notes = [
        ("", fault),
        (" is draining", cluster.draining.as_ref()),
        (" is skipped", cluster.skipped.as_ref()),
        (" is suspended", cluster.suspended.as_ref()),
    ];
    notes
        .into_iter()
        .filter_map(|(what, why)| Some(plain(&format!("{}{what}: {}", cluster.name, why?)) + "\n"))
}

pub async fn run(args: Args, hub: &HubClient) -> Result<()> {
    let mut clusters = hub.all_clusters().await?;
    let has_any = !clusters.is_empty();
    clusters.retain(|it| args.selector.iter().all(|selector| selector.matches(&ClusterInfo::of(it).labels)));
    let all = Vec::from_iter(clusters.iter().map(Member::of));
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
                it.status.join(","),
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
        let notes = String::from_iter(all.iter().flat_map(notes));
        match all.is_empty() {
            true if has_any => "No Cluster matches the selector.\n".into(),
            true => "No Clusters. To add one: baton cluster join --context MEMBER\n".into(),
            false if notes.is_empty() => table("", &rows),
            false => format!("{}\n{notes}", table("", &rows)),
        }
    })
}
