//! `baton set image` and `baton restart`

use std::process::ExitCode;

use anyhow::{Context, Result};
use baton_api::{Application, Phase, Template};
use baton_core::plan::history::findings_of;
use jiff::Timestamp;
use serde_json::Value;

use super::application_name;
use super::change::{Change, read_application};
use super::rollout::{Rollout, Wait};
use crate::cli::connection::Connection;
use crate::forecast::{Announcement, Warning};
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
    wait: Wait,
}

#[derive(clap::Args)]
pub struct Restart {
    /// The application.
    #[arg(value_name = "APP")]
    name: String,
    /// The Deployments, StatefulSets and DaemonSets to restart [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    /// Do not ask, even if the Application's template is not what serves.
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    wait: Wait,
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
            let unrendered =
                || format!("the chart of {name} has yet to be rendered, so its containers are not known");
            let status = application
                .status
                .as_ref()
                .filter(|it| it.observed_generation == application.metadata.generation);
            let newest =
                status.filter(|it| it.phase != Some(Phase::Pending)).and_then(|it| it.release.as_ref());
            let release =
                read::release(&hub.client, &hub.namespace, newest.with_context(unrendered)?).await?;
            let resolved =
                release.status.as_ref().and_then(|it| it.chart.as_ref()).with_context(unrendered)?;
            chart.version = Some(resolved.version.clone());
            objects = diff::objects(hub, &release).await?;
        }
        Ok(Self { name: name.into(), application, template, objects })
    }

    /// Says so if a new Release would ship more than what serves.
    fn surprise(&self) -> Option<Announcement> {
        let status = self.application.status.as_ref()?;
        let phase = status.phase.filter(|it| !matches!(it, Phase::Complete | Phase::Degraded))?;
        let findings = findings_of(status.message.as_deref().unwrap_or_default());
        let text = Announcement::new(format!("Application {} is {phase}: {findings}", self.name));
        Some(text.say("The new Release ships the whole template, and not what serves."))
    }

    async fn change(
        self,
        hub: &HubClient,
        edits: Vec<Edit>,
        mut notes: Vec<String>,
        command: String,
        wait: &Wait,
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
        let change = Change { namespace, name, before, template, secrets: Vec::new(), notes };
        Rollout { hub, wait, command, summary, creates_namespace: false }.run(&change).await
    }
}

pub async fn set(Set::Image(args): Set, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let present = Present::read(&hub, &args.name).await?;
    let edits = pods::set_images(&present.objects, &args.images)?;
    let was_undone = present
        .application
        .status
        .as_ref()
        .is_some_and(|it| matches!(it.phase, Some(Phase::Aborted | Phase::Superseded)));
    hub.tell(&present.surprise().filter(|_| was_undone && !edits.is_empty()).unwrap_or_default())?;
    let masked = pods::has_image_override(&present.template).then(|| {
        "Warning: an entry of overrides sets an image, and wins in the clusters that it selects.".to_owned()
    });
    let command = format!("set image {}", Vec::from_iter(args.images.iter().map(Image::to_string)).join(" "));
    present.change(&hub, edits, masked.into_iter().collect(), command, &args.wait).await
}

pub async fn restart(args: Restart, hub: &Connection) -> Result<ExitCode> {
    let hub = hub.open().await?;
    let present = Present::read(&hub, &args.name).await?;
    let edits = pods::restart(&present.objects, &args.workloads, Timestamp::now())?;
    if let Some(text) = present.surprise() {
        hub.warn(
            &Warning { text, asks: true },
            args.yes,
            &format!("Restart {} all the same?", present.name),
        )?;
    }
    let command = format!("restart {}", args.workloads.join(" ")).trim_end().to_owned();
    present.change(&hub, edits, Vec::new(), command, &args.wait).await
}
