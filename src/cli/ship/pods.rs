//! `baton set image` and `baton restart`

use std::process::ExitCode;

use anyhow::Result;
use baton_api::{Application, Phase, Template};
use jiff::Timestamp;
use serde_json::Value;

use super::application_name;
use super::change::{Change, read_application};
use super::rollout::{Options, Rollout};
use super::warnings::Extent;
use crate::cli::connection::Connection;
use crate::forecast::Announcement;
use crate::hub::{HubClient, diff};
use crate::ship::pods::{self, Edit, Image};
use crate::view::read;

#[derive(clap::Subcommand)]
pub enum Set {
    /// Give containers another image, through the application's steps.
    Image(SetImage),
}

#[derive(clap::Args)]
pub struct SetImage {
    /// The application.
    #[arg(value_name = "APP")]
    name: String,
    /// A container's name and its image. Write WORKLOAD/CONTAINER=IMAGE where several programs have that name.
    #[arg(value_name = "CONTAINER=IMAGE", required = true)]
    images: Vec<Image>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Restart {
    /// The application.
    #[arg(value_name = "APP")]
    name: String,
    /// The Deployments, StatefulSets and DaemonSets to restart [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    #[command(flatten)]
    options: Options,
}

/// An Application, and the objects that its template installs.
struct Present {
    name: String,
    application: Application,
    /// With its chart held to the version that it has, or a restart could bring a later one.
    template: Template,
    objects: Vec<Value>,
}

impl Present {
    async fn read(hub: &HubClient, given: &str) -> Result<Self> {
        let name = application_name(given)?;
        let Some(application) = read_application(hub, name).await? else {
            let newest = hub.shipped_release(given).await?.spec.application;
            let (why, purpose, command) = match newest == name {
                true => (
                    format!("{name} has Releases, and no Application."),
                    "To make one of what serves",
                    "ship",
                ),
                false => (
                    format!("{name} is a Release, and cannot be changed."),
                    "To see its application",
                    "status",
                ),
            };
            let command = format!("baton -n {} {command} {newest}", hub.namespace);
            return Err(hub.refusal(Announcement::new(why).offer(purpose, command)));
        };
        let mut template = application.spec.template.clone();
        let mut objects = template.manifests.clone();
        if let Some(chart) = &mut template.chart {
            let unrendered = || {
                let why = Announcement::new(format!(
                    "The chart of {name} has not been rendered as its template has it, so its containers are not known."
                ));
                let line = |verb, rest| format!("baton -n {} {verb} {name}{rest}", hub.namespace);
                hub.refusal(
                    why.offer("To see why", line("status", ""))
                        .offer("To name another version", line("ship", " --version VERSION")),
                )
            };
            let status = application
                .status
                .as_ref()
                .filter(|it| it.observed_generation == application.metadata.generation);
            let newest =
                status.filter(|it| it.phase != Some(Phase::Pending)).and_then(|it| it.release.as_ref());
            let release = read::release(&hub.client, &hub.namespace, newest.ok_or_else(unrendered)?).await?;
            let resolved = release.status.as_ref().and_then(|it| it.chart.as_ref()).ok_or_else(unrendered)?;
            chart.version = Some(resolved.version.clone());
            objects = diff::objects(hub, &release).await?;
        }
        Ok(Self { name: name.into(), application, template, objects })
    }

    async fn change(
        self,
        hub: &HubClient,
        edits: Vec<Edit>,
        mut notes: Vec<String>,
        command: String,
        extent: Extent,
        options: &Options,
    ) -> Result<ExitCode> {
        let Self { name, application, mut template, .. } = self;
        let summary = Vec::from_iter(edits.iter().map(|it| it.description.clone()));
        if edits.is_empty() {
            template.clone_from(&application.spec.template);
        } else if let Some(chart) =
            template.chart.as_ref().filter(|_| template.chart != application.spec.template.chart)
        {
            notes.push(format!(
                "The chart is held to version {}, which it has now.",
                chart.version.as_deref().unwrap_or_default()
            ));
        }
        pods::apply(&mut template, edits);
        let (namespace, before) = (hub.namespace.clone(), Some(application));
        let change = Change {
            namespace,
            name,
            before,
            template,
            secrets: Vec::new(),
            notes,
            creates_namespace: false,
        };
        Rollout { hub, options, command, summary, extent }.run(&change).await
    }
}

pub async fn set(Set::Image(args): Set, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let present = Present::read(&hub, &args.name).await?;
    let edits = pods::set_images(&present.objects, &args.images)?;
    let extent = Extent::Images(edits.iter().filter_map(|it| it.replaces.clone()).collect());
    let masked = pods::has_image_override(&present.template).then(|| {
        "Warning: an entry of overrides sets an image, and wins in the clusters that it selects.".to_owned()
    });
    let command = format!("set image {}", Vec::from_iter(args.images.iter().map(Image::to_string)).join(" "));
    present.change(&hub, edits, masked.into_iter().collect(), command, extent, &args.options).await
}

pub async fn restart(args: Restart, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let present = Present::read(&hub, &args.name).await?;
    let edits = pods::restart(&present.objects, &args.workloads, Timestamp::now())?;
    let command = format!("restart {}", args.workloads.join(" ")).trim_end().to_owned();
    present.change(&hub, edits, Vec::new(), command, Extent::Restart, &args.options).await
}
