//! Skipping, scaling, suspending and overriding. Each writes one annotation, and keeps what that already says.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use baton_api::{Release, RolloutBlock, SYSTEM_NAMESPACE, keys};
use baton_controller::runtime::deadline;
use baton_core::plan::rollout::{Scale, UserAnnotations, list, reason, reason_to_suspend};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::{HubClient, Kind, check_name, split_kind};
use crate::forecast::Announcement;
use crate::text::did_you_mean;
use crate::view::{command, is_under_way, record_of};

const RELEASE_OR_APPLICATION: &str = "A Release, or an application for its newest";

#[derive(clap::Args)]
pub struct Skip {
    #[arg(help = RELEASE_OR_APPLICATION)]
    name: String,
    /// The clusters to go on without. Each catches up when it can.
    #[arg(value_name = "CLUSTER", value_delimiter = ',', required_unless_present_any = ["gates", "undo"])]
    clusters: Vec<String>,
    /// Skip every soak, check and approval of this Release.
    #[arg(long, conflicts_with = "clusters")]
    gates: bool,
    /// Why the gates are skipped. It goes into the history.
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["clusters", "undo"])]
    reason: Option<String>,
    /// Stop skipping the gates, these clusters, or all clusters if none is named.
    #[arg(long)]
    undo: bool,
}

#[derive(clap::Args)]
pub struct Resize {
    /// A Release, or an application for both sides of its rollout.
    name: String,
    /// A percent of the manifests' replicas: 200% for every cluster, or eu-1=200% for one.
    #[arg(value_name = "SIZE", required_unless_present = "undo")]
    sizes: Vec<String>,
    /// Return to the manifests' replicas.
    #[arg(long, conflicts_with = "sizes")]
    undo: bool,
}

#[derive(clap::Args)]
pub struct Suspend {
    /// A Release, or an application for the one that rolls out or serves.
    name: String,
    /// Why. It goes into the status and the history.
    #[arg(long, value_name = "TEXT")]
    reason: String,
}

#[derive(clap::Args)]
pub struct Resume {
    /// A Release, or an application for all its Releases.
    name: String,
}

#[derive(clap::Args)]
pub struct Override {
    #[arg(help = RELEASE_OR_APPLICATION)]
    name: String,
    /// The RolloutBlocks to pass, each as NAMESPACE/NAME, or as NAME if only one has that.
    #[arg(value_name = "BLOCK", value_delimiter = ',', required_unless_present = "undo")]
    blocks: Vec<String>,
    /// Be held by these blocks again, or by all if none is named.
    #[arg(long)]
    undo: bool,
}

/// Sets an annotation, or removes it. It writes nothing if that is how it is.
async fn annotate(hub: &HubClient, release: &Release, key: &str, value: Option<String>) -> Result<Release> {
    if release.annotations().get(key) == value.as_ref() {
        return Ok(release.clone());
    }
    let change = |it: &mut Release| match &value {
        Some(value) => _ = it.annotations_mut().insert(key.into(), value.clone()),
        None => _ = it.annotations_mut().remove(key),
    };
    // The usual preconditions see only the start of a long annotation.
    hub.edit(release, |now| now.annotations().get(key) == release.annotations().get(key), change).await
}

/// The names in a list after some are added or, with `undo`, taken out. To undo with no name empties it.
fn amended(mut present: BTreeSet<String>, named: &[String], undo: bool) -> Result<Vec<String>> {
    for name in named.iter().filter(|_| undo) {
        ensure!(present.contains(name), "{name} is not among those to undo.{}", did_you_mean(name, &present));
    }
    match undo {
        true => present.retain(|it| !named.is_empty() && !named.contains(it)),
        false => present.extend(named.iter().cloned()),
    }
    Ok(present.into_iter().collect())
}

fn joined(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| names.join(","))
}

/// A name that fits no cluster would be accepted, and do nothing.
async fn ensure_cluster(hub: &HubClient, releases: &[Release], cluster: &str) -> Result<()> {
    let started = Vec::from_iter(releases.iter().filter_map(record_of));
    let placed = BTreeSet::from_iter(started.iter().flat_map(|it| it.clusters.keys()));
    if placed.iter().any(|it| *it == cluster) || (placed.is_empty() && hub.may_be_cluster(cluster).await) {
        return Ok(());
    }
    let known = if placed.is_empty() { String::new() } else { format!(": it has {}", list(&placed, ", ")) };
    let why = format!("{} is in no cluster {cluster}{known}.", releases[0].name_any());
    Err(hub.refusal(Announcement::new(why + &did_you_mean(cluster, placed)).offer_status(&releases[0])))
}

/// The Release of that name, or else the sides of the application, the current one first. Never empty.
async fn sides(hub: &HubClient, name: &str) -> Result<Vec<Release>> {
    let named = hub.shipped_release(name).await?;
    let situation = hub.situation(&named).await?;
    let (kind, name) = split_kind(name);
    match situation.sides() {
        sides if kind != Some(Kind::Release) && named.spec.application == name && !sides.is_empty() => {
            Ok(sides.into_iter().cloned().collect())
        }
        _ => Ok(vec![hub.ensure_live(named).await?]),
    }
}

pub async fn skip(hub: &HubClient, args: Skip) -> Result<()> {
    let release = hub.live_release(&args.name).await?;
    let name = release.name_any();
    let (key, value, done) = if args.gates && args.undo {
        (keys::SKIP_GATES, None, format!("The gates of {name} hold again."))
    } else if args.gates {
        let why = args.reason.filter(|it| reason(it).is_some());
        let why = why.context("no reason, no skip: say why in --reason, in your own words")?;
        ensure!(is_under_way(&release), "{name} is not rolling out, so it has no gate to skip");
        (keys::SKIP_GATES, Some(why), format!("{name} skips every soak, check and approval."))
    } else {
        for cluster in args.clusters.iter().filter(|_| !args.undo) {
            ensure_cluster(hub, std::slice::from_ref(&release), cluster).await?;
        }
        let skipped = amended(UserAnnotations::read(release.annotations()).skip, &args.clusters, args.undo)?;
        let is_everywhere =
            record_of(&release).is_some_and(|it| it.clusters.keys().all(|it| skipped.contains(it)));
        let done = match skipped.is_empty() {
            true => format!("{name} skips no cluster."),
            false if is_everywhere => format!(
                "{name} does not wait for {}. That is every cluster that it has.",
                list(&skipped, ", ")
            ),
            false => format!("{name} does not wait for {}.", list(&skipped, ", ")),
        };
        (keys::SKIP_CLUSTERS, joined(&skipped), done)
    };
    hub.announce(Announcement::new(done), &annotate(hub, &release, key, value).await?).await
}

pub async fn scale(hub: &HubClient, args: Resize) -> Result<()> {
    let asked = Scale::parse(&args.sizes.join(",")).filter(|it| args.undo || *it != Scale::default()).context(
        "give a percent of the manifests' replicas from 1% to 10000%: 200% for every cluster, or eu-1=200% for one",
    )?;
    let releases = sides(hub, &args.name).await?;
    for cluster in asked.clusters() {
        ensure_cluster(hub, &releases, cluster).await?;
    }
    let (mut done, mut written) = (Announcement::default(), Vec::new());
    for release in &releases {
        let present = UserAnnotations::read(release.annotations()).scale.unwrap_or_default();
        let size = (!args.undo).then(|| present.then(asked.clone()).to_string());
        written.push(annotate(hub, release, keys::SCALE, size.clone()).await?);
        let size =
            size.map_or("its manifests' replicas".into(), |it| format!("{it} of its manifests' replicas"));
        done = done.say(format!("{} is to have {size}.", release.name_any()));
    }
    let undo = format!("baton -n {} scale {} --undo", hub.namespace, args.name);
    hub.announce(if args.undo { done } else { done.offer("To undo it", undo) }, &written[0]).await
}

pub async fn suspend(hub: &HubClient, args: Suspend) -> Result<()> {
    reason_to_suspend(&args.reason).context("say why in --reason")?;
    let release = sides(hub, &args.name).await?.swap_remove(0);
    let written = annotate(hub, &release, keys::SUSPEND, Some(args.reason)).await?;
    let done = format!(
        "{} is suspended. Edits by hand in its clusters last until it is resumed.",
        release.name_any()
    );
    hub.announce(Announcement::new(done).offer("To resume", command("resume", &release, "")), &written).await
}

pub async fn resume(hub: &HubClient, args: Resume) -> Result<()> {
    let (newest, all) = (hub.release(&args.name).await?, hub.matches(&args.name).await?);
    let mut resumed = Vec::new();
    for release in all.iter().filter(|it| it.annotations().contains_key(keys::SUSPEND)) {
        resumed.push(annotate(hub, release, keys::SUSPEND, None).await?);
    }
    // The status of a Release that waited for this may still say that it does.
    let Some(last) = resumed.last() else {
        return hub
            .announce(Announcement::new(format!("{} is not suspended.", newest.name_any())), &newest)
            .await;
    };
    let names = list(resumed.iter().map(Release::name_any), ", ");
    let done =
        Announcement::new(format!("The suspension of {names} is lifted. Baton undoes edits by hand again."));
    hub.announce(done.offer("To watch it", command("status", &newest, " --watch")), last).await
}

pub async fn override_blocks(hub: &HubClient, args: Override) -> Result<()> {
    let release = hub.live_release(&args.name).await?;
    let present = UserAnnotations::read(release.annotations()).overrides;
    let mut known = if args.undo { present.clone() } else { BTreeSet::new() };
    let mut unlisted = Vec::new();
    for namespace in [&hub.namespace, SYSTEM_NAMESPACE] {
        let api = Api::<RolloutBlock>::namespaced(hub.client.clone(), namespace);
        match deadline(api.list_metadata(&ListParams::default())).await {
            Ok(blocks) => known.extend(blocks.iter().map(|it| format!("{namespace}/{}", it.name_any()))),
            Err(_) => unlisted.push(namespace),
        }
    }
    let named: Result<Vec<_>> = args.blocks.iter().map(|it| block_id(it, &known, &unlisted)).collect();
    let named = named?;
    let held_by = release.status.as_ref().and_then(|it| it.message.as_deref()).unwrap_or_default();
    for id in named.iter().filter(|id| !known.contains(*id) && !held_by.contains(*id)) {
        hub.tell(&Announcement::new(format!(
            "Warning: {id} may not exist. You may not list it, and the Release's status does not name it."
        )))?;
    }
    let passed = amended(present, &named, args.undo)?;
    let done = match passed.is_empty() {
        true => format!("{} passes no RolloutBlock.", release.name_any()),
        false => format!("{} passes RolloutBlock {}.", release.name_any(), list(&passed, ", ")),
    };
    let written = annotate(hub, &release, keys::OVERRIDE_BLOCK, joined(&passed)).await?;
    hub.announce(Announcement::new(done), &written).await
}

/// `unlisted` are the namespaces whose blocks the person may not list. There, any name may be right.
fn block_id(typed: &str, known: &BTreeSet<String>, unlisted: &[&str]) -> Result<String> {
    if let Some((_, name)) = typed.split_once('/').filter(|(namespace, _)| unlisted.contains(namespace)) {
        return check_name(name).map(|()| typed.into());
    }
    let fits = |id: &&String| *id == typed || id.split_once('/').is_some_and(|(_, name)| name == typed);
    match *Vec::from_iter(known.iter().filter(fits)) {
        [id] => Ok(id.clone()),
        [] => anyhow::bail!(
            "there is no RolloutBlock {typed} for this Release: write it as baton status does.{}",
            did_you_mean(typed, known)
        ),
        ref several => anyhow::bail!("{typed} may be {}: write one of those", list(several, " or ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names<T: FromIterator<String>>(text: &str) -> T {
        text.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_list_keeps_the_names_that_a_command_does_not_speak_of() {
        for (named, undo, expected) in [
            ("c", false, Some("a b c")),
            ("a", false, Some("a b")),
            ("a", true, Some("b")),
            ("", true, Some("")),
            ("c", true, None),
        ] {
            assert_eq!(amended(names("a b"), &names::<Vec<_>>(named), undo).ok(), expected.map(names));
        }
    }

    #[test]
    fn a_block_is_named_only_where_there_is_no_doubt() {
        let known = names("shop/freeze shop/holiday baton-system/holiday");
        for (typed, unlisted, expected) in [
            ("freeze", "", Ok("shop/freeze")),
            ("shop/holiday", "", Ok("shop/holiday")),
            ("holiday", "", Err("baton-system/holiday or shop/holiday")),
            ("shop/freze", "", Err("Did you mean shop/freeze?")),
            ("baton-system/other", "", Err("there is no RolloutBlock")),
            ("baton-system/other", "baton-system", Ok("baton-system/other")),
            ("baton-system/a b", "baton-system", Err("not a name")),
        ] {
            match (block_id(typed, &known, &[unlisted]), expected) {
                (Err(error), Err(why)) => assert!(error.to_string().contains(why), "{error}"),
                (found, expected) => assert_eq!(found.ok().as_deref(), expected.ok()),
            }
        }
    }
}
