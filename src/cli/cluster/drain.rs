//! `baton cluster drain`

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use baton_api::Cluster;
use baton_core::plan::rollout::{list, reason};
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::json;

use super::installed::installed;
use super::selection::Selection;
use crate::cli::output::{confirm, plain, print, table};
use crate::cli::wait::POLL;
use crate::cli::{duration, print_error};
use crate::forecast::drain::Outlook;
use crate::hub::{HubClient, explain};

/// Each look lists every Release, so it waits this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 10;
/// An API server that is starting refuses everyone for a moment.
const MOST_FAILURES: u32 = 120;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    clusters: Selection,
    /// Why. The teams see it in their Releases' status.
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
    /// Only show what would move, and what cannot.
    #[arg(long)]
    dry_run: bool,
    /// How long to wait. The drain goes on afterwards [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<SignedDuration>,
}

/// By cluster and application.
type Outlooks = BTreeMap<(String, String), Outlook>;

pub async fn run(args: Args, hub: &HubClient) -> Result<()> {
    let why = reason(&args.reason).context("--reason needs your own words")?;
    let mut all = hub.all_clusters().await?;
    let selected = args.clusters.among(&all, &hub.flags)?;
    let names = Vec::from_iter(selected.iter().map(ResourceExt::name_any));
    all.iter_mut()
        .filter(|it| names.contains(&it.name_any()))
        .for_each(|it| it.spec.draining = Some(why.clone()));
    let mut outlooks = look(hub, &all, &names).await?;
    print(&describe(&outlooks, &names))?;
    if args.dry_run {
        return Ok(());
    }
    if !args.yes && !outlooks.is_empty() && selected.iter().any(|it| it.spec.draining().is_none()) {
        confirm(&format!("Drain {}?", list(&names, ", ")))?;
    }
    for cluster in &selected {
        hub.patch_cluster(cluster, json!({"draining": why})).await?;
        print(&format!("cluster/{} draining\n", cluster.name_any()))?;
    }

    let limit = args.timeout.map_or(Duration::MAX, SignedDuration::unsigned_abs);
    let undo = format!("To end the drain: baton cluster uncordon {}{}", names.join(" "), hub.flags);
    let Ok(watched) = tokio::time::timeout(limit, watch(hub, &names, &mut outlooks)).await else {
        print(&describe(&outlooks, &names))?;
        bail!("timed out. That ends only the wait, and the drain goes on.\n{undo}");
    };
    let left = watched.map(|()| outlooks)?;
    for name in names.iter().filter(|name| left.keys().all(|(cluster, _)| cluster != *name)) {
        print(&format!("cluster/{name} drained\n"))?;
    }
    let staying = list(left.keys().map(|(cluster, application)| format!("{application} in {cluster}")), ", ");
    ensure!(left.is_empty(), "these cannot move, and still run: {staying}.\n{undo}");
    print(&format!("To remove: baton cluster remove {}{}\n", names.join(" "), hub.flags))
}

async fn look(hub: &HubClient, all: &[Cluster], names: &[String]) -> kube::Result<Outlooks> {
    let (fleet, mut outlooks) = (hub.fleet(all).await?, Outlooks::new());
    for cluster in all.iter().filter(|it| names.contains(&it.name_any())) {
        let is_reachable = cluster.status.as_ref().is_some_and(|it| it.reachable);
        outlooks.extend(installed(&fleet, cluster).into_iter().map(|(application, outlook)| {
            let outlook = match outlook {
                Outlook::Moves(way) if !is_reachable => {
                    Outlook::Moves(format!("{way}; {} is unreachable", cluster.name_any()))
                }
                other => other,
            };
            ((cluster.name_any(), application), outlook)
        }));
    }
    Ok(outlooks)
}

fn describe(outlooks: &Outlooks, names: &[String]) -> String {
    let part = |heading: &str, text_of: fn(&Outlook) -> Option<&String>| {
        let rows = outlooks.iter().filter_map(|((cluster, application), it)| {
            Some(vec![cluster.clone(), plain(application), plain(text_of(it)?)])
        });
        let rows = Vec::from_iter(rows);
        if rows.is_empty() { String::new() } else { format!("{heading}\n{}", table("  ", &rows)) }
    };
    let moves = part("Will move", |it| if let Outlook::Moves(way) = it { Some(way) } else { None });
    let stays = part("Cannot move", |it| if let Outlook::Stays(why) = it { Some(why) } else { None });
    if outlooks.is_empty() {
        format!("Baton runs nothing in {}.\n", list(names, ", "))
    } else {
        moves + &stays
    }
}

/// Tells of each change until nothing more can move. `last` is then what stays.
async fn watch(hub: &HubClient, names: &[String], last: &mut Outlooks) -> Result<()> {
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let looked = async {
            let all = hub.all_clusters().await?;
            let is_draining =
                |name: &&String| all.iter().any(|it| it.name_any() == **name && it.spec.draining().is_some());
            Ok((names.iter().find(|name| !is_draining(name)), look(hub, &all, names).await?))
        };
        match looked.await {
            Ok((Some(name), _)) => bail!("someone has ended the drain of {name}, or removed that Cluster"),
            Ok((None, now)) => {
                print(&progress(last, &now))?;
                (*last, failures) = (now, 0);
                if last.values().all(|it| matches!(it, Outlook::Stays(_))) {
                    return Ok(());
                }
            }
            Err(error) if failures == MOST_FAILURES => return Err(anyhow::Error::from(error)),
            Err(error) => {
                (failures == 0).then(|| print_error(explain(&error)));
                failures += 1;
            }
        }
        tokio::time::sleep((began.elapsed() * PAUSE_FACTOR).clamp(POLL, Duration::from_secs(30))).await;
    }
}

fn progress(before: &Outlooks, now: &Outlooks) -> String {
    let gone = before.keys().filter(|key| !now.contains_key(key));
    let gone =
        gone.map(|(cluster, application)| format!("{application} has left {cluster}; {} to go.", now.len()));
    let changed = now.iter().filter(|(key, it)| before.get(key) != Some(it)).map(
        |((cluster, application), it)| match it {
            Outlook::Moves(way) => format!("{application} is leaving {cluster}: {way}."),
            Outlook::Stays(why) => format!("{application} stays in {cluster}: {why}."),
        },
    );
    changed.chain(gone).map(|line| plain(&line) + "\n").collect()
}
