//! The command line: one file per verb, or per family of verbs.

mod cluster;
mod cluster_table;
mod connection;
mod controller;
mod convert;
mod dashboard;
#[cfg(feature = "sandbox")]
mod demo;
mod diff;
mod examples;
mod files;
mod history;
mod install;
mod list;
mod output;
mod plan;
mod preview;
#[cfg(test)]
mod reference;
mod rollback;
#[cfg(feature = "sandbox")]
mod sandbox;
mod ship;
mod status;
mod steer;
mod uninstall;
mod wait;
mod workloads;

use std::io;
use std::io::{IsTerminal, Write, stderr};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use tracing_subscriber::EnvFilter;

use self::connection::Connection;
use crate::hub::{self, emergency};

/// A release orchestrator for Kubernetes.
///
/// NAME is a Release, or an application for its newest Release.
#[derive(Parser)]
#[command(name = "baton", version)]
struct Program {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    hub: Connection,
}

#[derive(Subcommand)]
enum Verb {
    /// Create or update an Application from manifests, a kustomization or a chart, and so start a rollout.
    Ship(ship::Args),
    /// Change one thing in an Application, and so start a rollout.
    #[command(subcommand)]
    Set(ship::pods::Set),
    /// Replace an application's pods, through its steps.
    Restart(ship::pods::Restart),
    /// Show a Release's steps, pods, traffic and trouble, and what to type next.
    Status(status::Args),
    /// List Releases, trouble first.
    List(list::Args),
    /// Show what a Release changes from its incumbent, or what ship would change.
    ///
    /// With -f, or any other flag of ship, it exits as kubectl diff does: with 0 if nothing would change, with 1 if
    /// something would, and with 2 on an error.
    Diff(diff::Args),
    /// Show what has happened to an application, and who asked for it.
    History(history::Args),
    /// Let a rollout take its next step.
    Advance(steer::ToStep),
    /// Approve the step that a rollout waits at. It needs the verb approve.
    Approve(steer::Approve),
    /// Return a rollout to an earlier step.
    Back(steer::ToStep),
    /// Return everything to the incumbent.
    Abort(steer::Abort),
    /// Start an aborted Release again.
    Retry(steer::Named),
    /// Ship an earlier Release's objects and pinned config again, as a new Release.
    Rollback(rollback::Args),
    /// Go on without an unhealthy incumbent.
    Force(hub::Force),
    /// Go on without a cluster, or without the gates. It needs the verb force.
    Skip(emergency::Skip),
    /// Let a Release pass RolloutBlocks. It needs the verb force.
    Override(emergency::Override),
    /// Give an application more or fewer pods than its manifests have.
    Scale(emergency::Resize),
    /// Stop Baton from writing to an application's clusters, so that you can edit them by hand.
    Suspend(emergency::Suspend),
    /// End a suspension.
    Resume(emergency::Resume),
    /// Wait for a Release. Exits with 0 if complete, 3 if it waits for a command, 4 if it failed or was overtaken, 5 on timeout.
    Wait(wait::Args),
    /// Serve a dashboard in the browser. It is read-only by default.
    Dashboard(dashboard::Args),
    /// Check Releases and Applications with no cluster, and show what each step would do.
    Plan(plan::Args),
    /// Turn Shipper's objects into Baton's, and say what could not be carried over.
    Convert(convert::Args),
    /// Manage members.
    #[command(subcommand)]
    Cluster(cluster::Verb),
    /// Put Baton on the hub, or upgrade it, and wait until it is ready.
    Install(install::Args),
    /// Remove Baton from the hub, and leave every workload serving.
    Uninstall(uninstall::Args),
    /// Carry out Releases. The hub is the cluster of KUBECONFIG, or the one that this pod runs in.
    Controller(controller::Args),
    /// Run a local hub and members: real control planes, whose pods run no containers.
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    /// Roll out four releases on a sandbox, with a broken incumbent, a force and a config canary.
    #[cfg(feature = "sandbox")]
    Demo(demo::Args),
    /// Print a completion script for a shell.
    Completion { shell: clap_complete::Shell },
}

fn command() -> clap::Command {
    examples::added_to(Program::command())
}

/// Runs the `baton` program with the process's arguments.
pub fn run() -> ExitCode {
    let program = Program::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("baton=info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(output::is_coloured(stderr().is_terminal()))
        .init();
    let flags = program.hub.flags();
    let failure = if let Verb::Diff(args) = &program.verb { args.failure_code() } else { 1 };
    match execute(program) {
        Ok(code) => code,
        // As when a watch goes to `head`. Nothing that changes or checks anything ends in this way.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let words = match error.downcast_ref() {
                Some(error) => hub::explain_and_advise(error, &flags),
                None => format!("{error:#}"),
            };
            _ = writeln!(stderr(), "error: {words}");
            failure.into()
        }
    }
}

/// One line on standard error, whatever a file has put in it, and whether or not anyone reads.
fn print_error(line: String) {
    _ = writeln!(stderr(), "{}", output::plain(&line));
}

fn duration(text: &str) -> Result<SignedDuration> {
    let duration =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration
        .ok()
        .filter(SignedDuration::is_positive)
        .ok_or_else(|| anyhow::anyhow!("give a time above zero, such as 90s, 10m or 30d"))
}

#[tokio::main]
async fn execute(Program { verb, hub }: Program) -> Result<ExitCode> {
    match verb {
        Verb::Wait(args) => return wait::run(args, &hub).await,
        Verb::Ship(args) => return ship::run(args, &hub).await,
        Verb::Set(verb) => return ship::pods::set(verb, &hub).await,
        Verb::Restart(args) => return ship::pods::restart(args, &hub).await,
        Verb::Status(args) => status::run(args, &hub).await,
        Verb::List(args) => list::run(args, &hub).await,
        Verb::Diff(args) => return diff::run(args, &hub).await,
        Verb::History(args) => history::run(args, &hub).await,
        Verb::Advance(args) => hub::steer::advance(&hub.open().await?, &args.name, args.to.as_deref()).await,
        Verb::Approve(args) => {
            hub::steer::approve(&hub.open().await?, &args.name, args.step.as_deref()).await
        }
        Verb::Back(args) => hub::steer::back(&hub.open().await?, &args.name, args.to.as_deref()).await,
        Verb::Abort(args) => hub::steer::abort(&hub.open().await?, &args.name, args.yes).await,
        Verb::Retry(args) => hub::steer::retry(&hub.open().await?, &args.name).await,
        Verb::Rollback(args) => rollback::run(args, &hub).await,
        Verb::Force(args) => hub::force(&hub.open().await?, args).await,
        Verb::Skip(args) => emergency::skip(&hub.open().await?, args).await,
        Verb::Override(args) => emergency::override_blocks(&hub.open().await?, args).await,
        Verb::Scale(args) => emergency::scale(&hub.open().await?, args).await,
        Verb::Suspend(args) => emergency::suspend(&hub.open().await?, args).await,
        Verb::Resume(args) => emergency::resume(&hub.open().await?, args).await,
        Verb::Install(args) => install::run(args, &hub).await,
        Verb::Dashboard(args) => dashboard::run(args, &hub).await,
        Verb::Plan(args) => plan::run(args, hub.namespace.as_deref().unwrap_or("default")).await,
        Verb::Convert(args) => convert::run(&args),
        Verb::Cluster(verb) => cluster::run(verb, &hub).await,
        Verb::Uninstall(args) => uninstall::run(args, &hub).await,
        Verb::Controller(args) => controller::run(args, &hub).await,
        #[cfg(feature = "sandbox")]
        Verb::Sandbox(args) => sandbox::run(args).await,
        #[cfg(feature = "sandbox")]
        Verb::Demo(args) => demo::run(args).await,
        Verb::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Program::command(), "baton", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
