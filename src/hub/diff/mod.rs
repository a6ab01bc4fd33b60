//! What a Release changes, from the outlines that a viewer may read.

mod contents;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use baton_api::{Release, ReleaseContent, StrategyMode};
use baton_controller::runtime::deadline;
use baton_core::bundle::Outline;
use baton_core::model::ADOPTED;
use baton_core::plan::rollout::list;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use self::contents::{Content, Contents};
use super::{HubClient, check_name};
use crate::text::plain;
use crate::view::changes::{Comparison, changes};
use crate::view::ways::WayGroup;
use crate::view::{read, ways};

const READS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Scope {
    /// The Release to compare with, in place of the incumbent.
    pub against: Option<String>,
    pub cluster: Option<String>,
}

pub struct Diff {
    pub release: String,
    pub comparisons: Vec<Comparison>,
    /// The clusters that the Release takes the application out of.
    pub leaves: Vec<String>,
}

/// The changed lines of one object.
#[derive(Serialize)]
pub struct Part<'a> {
    pub object: &'a str,
    pub against: &'a str,
    /// Empty if it is for all.
    pub clusters: Vec<&'a str>,
    pub hunks: String,
}

/// By what they have before and after: some clusters.
type Pairs = BTreeMap<(Option<Content>, Content), Vec<String>>;

impl Diff {
    pub async fn read(hub: &HubClient, release: &Release, args: &Scope) -> Result<Self> {
        let mut leaves = Contents::new(release, Default::default()).leaves();
        leaves.retain(|it| args.cluster.as_ref().is_none_or(|cluster| cluster == it));
        let pairs = match args.cluster.is_some() && !leaves.is_empty() {
            true => Pairs::new(),
            false => pairs(hub, release, args).await?,
        };
        let contents =
            BTreeSet::from_iter(pairs.keys().flat_map(|(before, after)| before.iter().chain([after])));
        let reads = Vec::from_iter(
            contents.into_iter().map(|it| async move { anyhow::Ok((it, outline(hub, it).await?)) }),
        );
        let outlines: BTreeMap<_, _> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
        let is_incremental = release.strategy().mode == Some(StrategyMode::Incremental);
        let mut comparisons = Vec::from_iter(pairs.iter().map(|((before, after), clusters)| {
            let both = [before.as_ref(), Some(after)]
                .map(|it| it.map(|it| outlines[it].clone()).unwrap_or_default());
            Comparison::new(
                clusters.clone(),
                before.as_ref().map(|it| it.owner.clone()),
                both,
                is_incremental,
            )
        }));
        comparisons.sort_by_key(|it| (it.against.is_none(), it.clusters.clone()));
        Ok(Self { release: release.name_any(), comparisons, leaves })
    }

    pub fn against(&self) -> Option<&str> {
        self.comparisons.first()?.against.as_deref()
    }

    pub fn ways(&self) -> Vec<WayGroup> {
        ways::group(self.comparisons.iter().flat_map(|it| {
            let clusters = it.clusters.iter().map(String::as_str).chain(it.clusters.is_empty().then_some(""));
            clusters.flat_map(|cluster| it.workloads.iter().map(move |way| (cluster, way)))
        }))
    }

    pub fn json(&self) -> Value {
        let mut workloads = Vec::new();
        for way in self.comparisons.iter().flat_map(|it| &it.workloads) {
            if !workloads.contains(&way) {
                workloads.push(way);
            }
        }
        json!({
            "release": self.release,
            "against": self.against(),
            "workloads": workloads,
            "ways": self.ways(),
            "items": changes(&self.comparisons),
            "leaves": self.leaves,
        })
    }

    /// Clusters that get the same changed lines of an object are one part, with the first one's context.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let mut parts = Vec::<Part>::new();
        for change in changes(&self.comparisons) {
            let (object, against) = (change.object, change.against.unwrap_or("nothing"));
            let part = Part {
                object,
                against,
                hunks: hunks(change.before, change.after),
                clusters: change.clusters,
            };
            let is_same = |it: &&mut Part| {
                (it.object, it.against) == (object, against)
                    && changed_lines(&it.hunks).eq(changed_lines(&part.hunks))
            };
            match parts.iter_mut().find(is_same) {
                Some(same) => same.clusters.extend(part.clusters),
                None => parts.push(part),
            }
        }
        let all: usize = self.comparisons.iter().map(|it| it.clusters.len()).sum();
        for part in &mut parts {
            part.clusters.sort_unstable();
            if part.clusters.len() == all {
                part.clusters.clear();
            }
        }
        parts
    }
}

async fn pairs(hub: &HubClient, release: &Release, args: &Scope) -> Result<Pairs> {
    let all = read::of_application(&hub.client, &hub.namespace, &release.spec.application).await?;
    let own = contents(hub, release).await?;
    let against = match args.against.as_deref().filter(|it| *it != ADOPTED) {
        None => None,
        Some(name) => {
            check_name(name).ok().with_context(|| lacking(name))?;
            let found =
                read::release(&hub.client, &hub.namespace, name).await.map(Some).or_else(read::if_missing)?;
            Some(found.with_context(|| lacking(name))?)
        }
    };
    let against = match &against {
        Some(release) => Some(contents(hub, release).await?),
        None => None,
    };
    let mut clusters = own.clusters();
    if let Some(cluster) = &args.cluster {
        ensure!(
            clusters.contains(cluster) || (clusters.is_empty() && hub.may_be_cluster(cluster).await),
            "{} is not placed in a cluster {cluster:?}{}",
            release.name_any(),
            if clusters.is_empty() { String::new() } else { format!(": it has {}", list(&clusters, ", ")) }
        );
        clusters = vec![cluster.clone()];
    } else if clusters.is_empty() {
        // It is the same everywhere, but what it replaces may not be.
        let serving =
            own.incumbent(None, &all).and_then(|it| all.iter().find(|own| own.name_any() == it.owner));
        let serving = serving.map(|it| Contents::new(it, Default::default()));
        clusters.extend(against.as_ref().or(serving.as_ref()).into_iter().flat_map(Contents::clusters));
    }
    let mut pairs = Pairs::new();
    for cluster in clusters.iter().map(|it| Some(it.as_str())).chain(clusters.is_empty().then_some(None)) {
        let before = against.as_ref().map_or_else(|| own.incumbent(cluster, &all), |it| it.own(cluster));
        if let Some(after) = own.own(cluster) {
            pairs.entry((before, after)).or_default().extend(cluster.map(String::from));
        }
    }
    if args.against.as_deref() == Some(ADOPTED) {
        pairs.retain(|(before, _), _| before.as_ref().is_some_and(|it| it.owner == ADOPTED));
        ensure!(!pairs.is_empty(), "{} adopts nothing there", release.name_any());
    }
    Ok(pairs)
}

/// What a Release installs in one of its clusters, with no Secret's value.
pub async fn objects(hub: &HubClient, release: &Release) -> Result<Vec<Value>> {
    Ok(first_outline(hub, release).await?.objects.into_values().collect())
}

async fn first_outline(hub: &HubClient, release: &Release) -> Result<Outline> {
    let first =
        Contents::new(release, Default::default()).own(None).with_context(|| lacking(&release.name_any()))?;
    outline(hub, &first).await
}

async fn contents<'a>(hub: &HubClient, release: &'a Release) -> Result<Contents<'a>> {
    Ok(Contents::new(release, first_outline(hub, release).await?.clusters))
}

fn lacking(release: &str) -> String {
    plain(&format!(
        "there is nothing to read of {release}: it has no bundle yet, is deleted, or is not one Release; compare with another Release (--against)"
    ))
}

async fn outline(hub: &HubClient, Content { owner, name }: &Content) -> Result<Outline> {
    check_name(name).ok().with_context(|| lacking(owner))?;
    let api = Api::<ReleaseContent>::namespaced(hub.client.clone(), &hub.namespace);
    let content = deadline(api.get_opt(name)).await?.with_context(|| match owner == ADOPTED {
        true => {
            "there is nothing to read of what was adopted, as an earlier version of Baton adopted it".into()
        }
        false => lacking(owner),
    })?;
    Outline::expand(&content.spec.outline.0)
        .with_context(|| format!("the ReleaseContent of {owner} cannot be read"))
}

/// A unified diff of two objects as YAML, without its header.
pub fn hunks(before: Option<&Value>, after: Option<&Value>) -> String {
    let [old, new] = [before, after].map(|it| it.map(as_yaml).unwrap_or_default());
    TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new).unified_diff().to_string()
}

fn changed_lines(hunks: &str) -> impl Iterator<Item = &str> {
    hunks.lines().filter(|line| line.starts_with(['+', '-']))
}

fn as_yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}\n"))
}
