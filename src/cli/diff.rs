//! `baton diff`

use std::process::ExitCode;

use anyhow::{Result, ensure};
use baton_core::plan::rollout::list;

use super::connection::Connection;
use super::output::{Output, paint_diff, plain};
use super::ship::{self, Input};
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
    #[command(flatten, next_help_heading = "What to ship")]
    input: Input,
}

impl Args {
    /// As `kubectl diff` has it, since 1 stands for a difference.
    pub fn failure_code(&self) -> u8 {
        if self.input.is_empty() { 1 } else { 2 }
    }
}

pub async fn run(args: Args, hub: &Connection) -> Result<ExitCode> {
    if args.input.is_empty() {
        return of_release(args, hub).await.map(|()| ExitCode::SUCCESS);
    }
    ensure!(
        args.against.is_none() && args.cluster.is_none(),
        "--against and --cluster are for a Release that exists"
    );
    Ok(u8::from(ship::diff(&args.name, &args.input, args.output, hub).await?).into())
}

async fn of_release(args: Args, hub: &Connection) -> Result<()> {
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
                paint_diff(&format!(
                    "--- {}: {1}\n+++ {name}: {1}{place}\n{2}",
                    it.against, it.object, it.hunks
                ))
            }))
        };
        let leaving = (!diff.leaves.is_empty())
            .then(|| format!("{name} takes the application out of {}.\n", list(&diff.leaves, ", ")));
        format!("{}\n{changes}{}", ways_table("", &diff.ways()), leaving.unwrap_or_default())
    })
}
