//! `baton ship`, `baton diff -f`, `baton set image` and `baton restart`, which all change an Application.

mod change;
mod diff;
mod input;
pub mod pods;
mod rollout;
mod warnings;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use baton_api::{Release, Template};
use kube::ResourceExt;
use serde_json::json;

use self::change::{Change, read_application};
pub use self::input::Input;
use self::rollout::{Options, Rollout, situation};
use self::warnings::{Extent, warning};
use super::connection::Connection;
use super::output::{Output, paint_diff};
use super::print_error;
use crate::forecast::Situation;
use crate::hub::{HubClient, Kind, check_name, split_kind};
use crate::ship::{HubSecret, Request, Source, template_of};
use crate::view::{is_follow, read};

#[derive(clap::Args)]
pub struct Args {
    /// The application. It is created if it does not exist.
    #[arg(value_name = "APP")]
    name: String,
    #[command(flatten)]
    input: Input,
    /// Create the namespace on the hub, if it is not there.
    #[arg(long)]
    create_namespace: bool,
    #[command(flatten)]
    options: Options,
    /// Change nothing, and say what would change. With -o, print the Application. --dry-run=client does not read the hub.
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "server", conflicts_with = "wait")]
    dry_run: Option<DryRun>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    Server,
    Client,
}

fn application_name(given: &str) -> Result<&str> {
    let (kind, name) = split_kind(given);
    ensure!(kind != Some(Kind::Release), "a Release cannot be changed: name its application");
    check_name(name).map(|()| name)
}

fn secrets_of(request: &Request) -> &[HubSecret] {
    if let Source::Manifests(manifests) = &request.source { &manifests.secrets } else { &[] }
}

fn extent_of(request: &Request) -> Extent {
    match &request.source {
        Source::Manifests(_) => Extent::Whole,
        Source::Chart(change) if change.chart.is_some() || !change.files.is_empty() => Extent::Whole,
        Source::Chart(_) | Source::Unchanged => Extent::Settings,
    }
}

async fn print_warnings(hub: &HubClient, change: &Change<'_>, request: &Request) -> Result<()> {
    let warning = warning(hub, change, &situation(hub, change).await?, &extent_of(request)).await;
    warning.text.lines(&hub.flags).into_iter().for_each(print_error);
    Ok(())
}

/// Reads the files, and opens the hub in the namespace that they are for.
async fn open(name: &str, input: &Input, connection: &Connection) -> Result<(Request, HubClient)> {
    let hub = connection.open().await?;
    let (request, namespace) = input.read(name, connection.namespace.as_deref(), &hub.namespace)?;
    Ok((request, HubClient { namespace, ..hub }))
}

async fn plan<'a>(
    hub: Option<&HubClient>,
    namespace: &str,
    name: &str,
    request: &Request,
) -> Result<Change<'a>> {
    let (mut before, mut start, mut origin) = (None, Template::default(), None);
    if let Some(hub) = hub {
        before = read_application(hub, name).await?;
        match &before {
            Some(application) => start.clone_from(&application.spec.template),
            None => {
                let releases = read::of_application(&hub.client, namespace, name).await?;
                if let Some((release, template)) = inherited(releases) {
                    origin = Some(format!(
                        "{name} has no Application yet. That takes what you did not give from {release}."
                    ));
                    start = template;
                }
            }
        }
    }
    let (template, mut notes) = request.apply(&start)?;
    notes.extend(origin);
    let change = Change {
        namespace: namespace.into(),
        name: name.into(),
        before,
        template,
        secrets: Vec::new(),
        notes,
        creates_namespace: matches!(&request.source, Source::Manifests(it) if it.has_namespace),
    };
    change.check(hub).await?;
    Ok(change)
}

/// The template of the Release that serves, or else of the newest, so that its placement and strategy stay.
fn inherited(releases: Vec<Release>) -> Option<(String, Template)> {
    let situation = Situation { releases, ..Situation::default() };
    let all = &situation.releases;
    let release = situation.sides().last().copied().or(all.iter().rfind(|it| !is_follow(it)))?;
    // A rollback has the content of the Release that it names.
    let source_of = |it: &&Release| all.iter().find(|other| other.metadata.name == it.spec.bundle_of);
    let source = std::iter::successors(Some(release), source_of).take(all.len()).last()?;
    let Template { placement, strategy, strategy_ref, .. } = template_of(release.spec.clone());
    Some((
        release.name_any(),
        Template { placement, strategy, strategy_ref, ..template_of(source.spec.clone()) },
    ))
}

pub async fn run(args: Args, connection: &Connection) -> Result<ExitCode> {
    let name = application_name(&args.name)?;
    ensure!(args.output.is_text() || args.dry_run.is_some(), "-o goes with --dry-run");
    if args.dry_run == Some(DryRun::Client) {
        let default = connection.config().await.map_or("default".into(), |it| it.default_namespace);
        let (request, namespace) = args.input.read(name, connection.namespace.as_deref(), &default)?;
        return show(&plan(None, &namespace, name, &request).await?, &request, args.output);
    }
    let (request, hub) = open(name, &args.input, connection).await?;
    let mut change = plan(Some(&hub), &hub.namespace, name, &request).await?;
    change.creates_namespace |= args.create_namespace;
    // Whoever only prints the Application needs no right to Secrets.
    if args.output.is_text() {
        let compared = change.compare(&hub, secrets_of(&request)).await;
        compared.map_err(|error| anyhow::anyhow!("{error:#}\nNothing was changed."))?;
    }
    if args.dry_run.is_some() {
        if args.output.is_text() {
            change.try_writes(&hub).await?;
            print_warnings(&hub, &change, &request).await?;
        }
        return show(&change, &request, args.output);
    }
    let rollout = Rollout {
        hub: &hub,
        options: &args.options,
        command: "ship".into(),
        summary: [diff::summary(&change), reach(&change)].concat(),
        extent: extent_of(&request),
    };
    rollout.run(&change).await
}

/// A target step lasts, which a person who gave `--to` once may not expect.
fn reach(change: &Change) -> Vec<String> {
    let step = &change.template.target_step;
    let is_new = step.is_some() && change.template_before().is_none_or(|it| it.target_step != *step);
    let step = json!(step).to_string().replace('"', "");
    Vec::from_iter(is_new.then(|| format!("From now on, each Release goes by itself as far as step {step}.")))
}

fn show(change: &Change, request: &Request, output: Output) -> Result<ExitCode> {
    change.notes.iter().cloned().for_each(print_error);
    for secret in secrets_of(request).iter().filter(|_| !output.is_text()) {
        print_error(format!(
            "{} is named in config, and is not printed. Put it on the hub in a way of your own.",
            secret.id
        ));
    }
    output.print(&change.manifest(), || {
        let outcome = match &change.before {
            _ if change.is_empty() => "already has this content",
            Some(_) => "would be updated",
            None => "would be created",
        };
        let lines =
            [format!("Application {} {outcome}.", change.name)].into_iter().chain(diff::summary(change));
        lines.map(|line| line + "\n").collect()
    })?;
    Ok(ExitCode::SUCCESS)
}

/// `baton diff` with something to ship. True if anything would change.
pub async fn diff(name: &str, input: &Input, output: Output, connection: &Connection) -> Result<bool> {
    let name = application_name(name)?;
    let (request, hub) = open(name, input, connection).await?;
    let mut change = plan(Some(&hub), &hub.namespace, name, &request).await?;
    change.notes.iter().cloned().for_each(print_error);
    // Someone who may not read Secrets still sees the rest.
    let compared = change.compare(&hub, secrets_of(&request)).await;
    print_warnings(&hub, &change, &request).await?;
    let items = diff::differences(&change);
    output.print(&json!({"application": name, "items": items}), || {
        let part = |it: &diff::Difference| {
            paint_diff(&format!("--- {name}: {0}\n+++ shipped: {0}\n{1}", it.object, it.diff))
        };
        items.iter().map(part).collect()
    })?;
    compared.map(|()| !change.is_empty())
}
