//! `baton diff`

use anyhow::Result;
use baton_core::plan::rollout::list;

use super::connection::Connection;
use super::output::{Output, Style, plain};
use super::workloads::ways_table;
use crate::hub::diff::{Diff, Scope};

#[derive(clap::Args)]
pub struct Args {
    /// A Release, or an application for its newest.
    name: String,
    /// The Release to compare it with [default: its incumbent]
    #[arg(long, value_name = "RELEASE")]
    against: Option<String>,
    /// Show only this cluster's changes [default: those of all its clusters]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let release = hub.shipped_release(&args.name).await?;
    let scope = Scope { against: args.against, cluster: args.cluster };
    let diff = Diff::read(&hub, &release, &scope).await?;
    args.output.print(&diff.json(), || {
        let (name, parts) = (&diff.release, diff.parts());
        let place = scope.cluster.as_ref().map(|it| format!(" in {}", plain(it))).unwrap_or_default();
        let changes = if parts.is_empty() && !diff.comparisons.is_empty() {
            format!("{name} installs the same as {}{place}.\n", diff.against().unwrap_or("nothing"))
        } else {
            String::from_iter(parts.iter().map(|it| {
                let place = if it.clusters.is_empty() {
                    String::new()
                } else {
                    format!(", in {}", list(&it.clusters, ", "))
                };
                paint(&format!("--- {}: {1}\n+++ {name}: {1}{place}\n{2}", it.against, it.object, it.hunks))
            }))
        };
        let leaving = (!diff.leaves.is_empty())
            .then(|| format!("{name} takes the application out of {}.\n", list(&diff.leaves, ", ")));
        format!("{}\n{changes}{}", ways_table("", &diff.ways()), leaving.unwrap_or_default())
    })
}

fn paint(unified_diff: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => Style::Green.paint(line) + "\n",
        Some('-') => Style::Red.paint(line) + "\n",
        _ => plain(line) + "\n",
    };
    unified_diff.lines().map(line).collect()
}
