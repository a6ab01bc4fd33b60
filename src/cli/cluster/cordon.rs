//! `baton cluster cordon` and `uncordon`

use anyhow::Result;
use baton_api::ClusterSpec;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::selection::Selection;
use crate::cli::output::print;
use crate::hub::HubClient;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    clusters: Selection,
    /// Only say what would be done.
    #[arg(long)]
    dry_run: bool,
}

pub async fn cordon(args: Args, hub: &HubClient) -> Result<()> {
    set(args, hub, "cordoned", |it| it.unschedulable, json!({"unschedulable": true})).await
}

pub async fn uncordon(args: Args, hub: &HubClient) -> Result<()> {
    let is_open = |it: &ClusterSpec| !it.unschedulable && it.draining.is_none();
    set(args, hub, "uncordoned", is_open, json!({"unschedulable": false, "draining": null})).await
}

async fn set(
    args: Args,
    hub: &HubClient,
    done: &str,
    is_so: fn(&ClusterSpec) -> bool,
    spec: Value,
) -> Result<()> {
    for cluster in args.clusters.among(&hub.all_clusters().await?, &hub.flags)? {
        let already = if is_so(&cluster.spec) { "already " } else { "" };
        if already.is_empty() && !args.dry_run {
            hub.patch_cluster(&cluster, spec.clone()).await?;
        }
        let dry = if args.dry_run { " (dry run)" } else { "" };
        print(&format!("cluster/{} {already}{done}{dry}\n", cluster.name_any()))?;
    }
    Ok(())
}
