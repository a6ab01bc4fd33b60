//! `baton diff`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use baton_api::{ReleaseContent, StrategyMode};
use baton_controller::runtime::deadline;
use baton_core::bundle::Outline;
use baton_core::model::ADOPTED;
use baton_core::plan::rollout::State;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use similar::TextDiff;

use super::connection::{Connection, HubClient, check_name};
use super::output::{Output, Style, plain};
use super::workloads::ways_table;
use crate::view::ways::{self, WorkloadWay};
use crate::view::{read, record_of};

#[derive(clap::Args)]
pub struct Args {
    /// A Release, or an application for its newest.
    name: String,
    /// The Release to compare it with [default: its incumbent]
    #[arg(long, value_name = "RELEASE")]
    against: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let release = hub.release(&args.name).await?;
    let (name, mut against) =
        (release.name_any(), args.against.or(release.status.as_ref().and_then(|it| it.incumbent.clone())));
    // One that has not started has no incumbent yet, and is just when a diff is wanted.
    if against.is_none() && record_of(&release).is_none() {
        let all = read::of_application(&hub.client, &hub.namespace, &release.spec.application).await?;
        against = all
            .iter()
            .rfind(|it| record_of(it).is_some_and(|it| it.state == State::Completed))
            .map(ResourceExt::name_any);
    }
    ensure!(
        against.as_deref() != Some(ADOPTED),
        "{name} takes over what ran before Baton, which is no Release to compare it with: baton status shows each workload's way"
    );
    let after = outline(&hub, &name).await?;
    let before = match &against {
        Some(against) => outline(&hub, against).await?,
        None => Outline::default(),
    };
    let specs = after.specs();
    let is_incremental = release.spec.strategy.mode == Some(StrategyMode::Incremental)
        || !specs.iter().any(|it| it.kind.is_deployment());
    let workloads = WorkloadWay::foresee(&specs, &before.specs(), is_incremental);
    let (before, after) = (before.objects, after.objects);
    let changed: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|id| before.get(*id) != after.get(*id)).collect();
    let items = Vec::from_iter(
        changed.iter().map(|id| json!({"object": id, "before": before.get(*id), "after": after.get(*id)})),
    );
    args.output.print(
        &json!({"release": name, "against": against, "workloads": workloads, "items": items}),
        || {
            let against = against.as_deref().unwrap_or("nothing");
            let parts = changed.iter().map(|id| {
                let [old, new] =
                    [&before, &after].map(|objects| objects.get(*id).map(as_yaml).unwrap_or_default());
                let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
                diff.unified_diff().header(&format!("{against}: {id}"), &format!("{name}: {id}")).to_string()
            });
            let text: String = parts.collect();
            let line = |line: &str| match line.chars().next() {
                Some('+') => Style::Green.paint(line) + "\n",
                Some('-') => Style::Red.paint(line) + "\n",
                _ => plain(line) + "\n",
            };
            let ways = ways_table("", &ways::group(workloads.iter().map(|it| ("", it))));
            let changes = if text.is_empty() {
                format!("{name} installs the same as {against}.\n")
            } else {
                text.lines().map(line).collect()
            };
            format!("{ways}\n{changes}")
        },
    )
}

fn as_yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}\n"))
}

async fn outline(hub: &HubClient, release: &str) -> Result<Outline> {
    let lacking = || {
        plain(&format!(
            "there is nothing to read of {release}: it has no bundle yet, is deleted, or is not one Release; name another with --against"
        ))
    };
    check_name(release).ok().with_context(lacking)?;
    let content =
        deadline(Api::<ReleaseContent>::namespaced(hub.client.clone(), &hub.namespace).get_opt(release))
            .await?;
    Outline::expand(&content.with_context(lacking)?.spec.outline.0)
        .with_context(|| format!("the ReleaseContent of {release} cannot be read"))
}
