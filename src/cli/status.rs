//! `baton status`

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use baton_api::{Application, CheckResult, Phase, Release};
use baton_controller::runtime::deadline;
use baton_core::plan::rollout::{findings_of, list};
use kube::{Api, ResourceExt};

use super::cluster_table::cluster_table;
use super::connection::Connection;
use super::output::{Output, Style, plain, print_while_read, table};
use super::wait::{POLL, outcome_of};
use super::workloads::{pods_table, ways_table};
use crate::forecast::Announcement;
use crate::hub::{HubClient, explain};
use crate::view::{Detail, Overview, StepState, StepView, read, remedies, with_flags};

/// For each side. `-o json` has all.
const MOST_IMAGES: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// A Release, or an application for its newest.
    name: String,
    /// Keep showing it as it changes.
    #[arg(long, short)]
    watch: bool,
    /// With --watch, end once it is complete, has failed, or waits for a command.
    #[arg(long, requires = "watch")]
    until_rest: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, hub: &Connection) -> Result<()> {
    let hub = hub.open().await?;
    let redraws = args.watch && args.output.is_text() && stdout().is_terminal();
    let mut last: Option<String> = None;
    loop {
        let looked = async {
            let release = hub.release(&args.name).await?;
            let mut detail = read::detail(&hub.client, &release).await?;
            let others = hub.started_instead(&release).await?.unwrap_or_default();
            detail.notes.extend(others.and(application_note(&hub, &release).await).lines(&hub.flags));
            anyhow::Ok(detail)
        };
        let looked = looked.await;
        let (text, is_at_rest) = match looked {
            Ok(detail) => (
                args.output.render(&detail, || render(&detail, &hub.flags))?,
                outcome_of(&detail.overview).is_some(),
            ),
            Err(error) => match error.downcast_ref().filter(|_| last.is_some() && args.output.is_text()) {
                Some(error) => (plain(&explain(error)) + "\n", false),
                None => return Err(error),
            },
        };
        let text = if redraws && !(args.until_rest && is_at_rest) { fit_to_screen(text) } else { text };
        // In a log, only the end of such a watch is worth the space.
        if last.as_ref() != Some(&text) && (redraws || is_at_rest || !args.until_rest) {
            let before = match &last {
                Some(last) if redraws => format!("\x1b[{}F\x1b[J", rows_of(last)),
                Some(_) if args.output.is_text() => "\n".into(),
                _ => String::new(),
            };
            print_while_read(&(before + &text))?;
            last = Some(text);
        }
        if !args.watch || (args.until_rest && is_at_rest) {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
    }
}

/// What its Application says, if a Release that looks well does not have the template.
async fn application_note(hub: &HubClient, release: &Release) -> Option<Announcement> {
    release.status.as_ref().filter(|it| it.phase == Some(Phase::Complete))?;
    let api = Api::<Application>::namespaced(hub.client.clone(), &hub.namespace);
    let application = deadline(api.get_opt(&release.spec.application)).await.ok()??;
    let status = application.status.as_ref()?;
    let (phase, message) = (status.phase?, status.message.as_deref()?);
    let findings = format!("Application {} is {phase}: {}", application.name_any(), findings_of(message));
    // For a moment it still shows how this very Release was.
    let is_about_another =
        status.release != release.metadata.name || matches!(phase, Phase::Pending | Phase::Invalid);
    (phase != Phase::Complete && is_about_another)
        .then(|| Announcement::of_message(findings, remedies(message, &[])))
}

/// How many rows of the terminal a text has taken.
fn rows_of(text: &str) -> usize {
    let columns = rustix::termios::tcgetwinsize(stdout()).map_or(80, |size| usize::from(size.ws_col)).max(20);
    text.lines().map(|line| super::output::width(line).max(1).div_ceil(columns)).sum()
}

/// What scrolls off the top cannot be drawn again, and the top says the most.
fn fit_to_screen(mut text: String) -> String {
    let rows = rustix::termios::tcgetwinsize(stdout()).map_or(0, |size| usize::from(size.ws_row));
    if rows < 4 || rows_of(&text) < rows {
        return text;
    }
    while rows_of(&text) > rows - 2 {
        text.truncate(text.trim_end().rfind('\n').map_or(0, |end| end + 1));
    }
    text + "... the rest does not fit\n"
}

fn render(detail: &Detail, flags: &str) -> String {
    let it = &detail.overview;
    let replaces = it.incumbent.as_ref().map(|name| format!(", incumbent {name}")).unwrap_or_default();
    let strategy = detail.strategy.as_ref().map(|name| format!(", Strategy {name}")).unwrap_or_default();
    let mut text = format!(
        "{}  {}  {}\n",
        Style::Bold.paint(format!("{}/{}", it.namespace, it.name)),
        Style::of(it.phase).paint(it.phase),
        Style::Dim.paint(format!("application {}{replaces}{strategy}", it.application))
    );
    text.extend(it.findings.lines().map(|line| plain(line) + "\n"));
    text.extend(it.behind.then(|| Style::Dim.paint("Baton has yet to answer the latest change.") + "\n"));
    text.extend(detail.forced.iter().map(|why| Style::Yellow.paint(format!("Forced: {why}")) + "\n"));
    text.extend(
        detail.skipped_gates.iter().map(|why| Style::Yellow.paint(format!("Gates skipped: {why}")) + "\n"),
    );

    let pods = detail.sad_pods.iter().map(|it| {
        vec![plain(&it.cluster), plain(&it.name), Style::Red.paint(&it.reason), plain(&it.message)]
    });
    let checks = detail.checks.iter().map(|it| {
        let style = match it.result {
            CheckResult::Passed => Style::Green,
            CheckResult::Pending => Style::Yellow,
            _ => Style::Red,
        };
        vec![
            plain(if it.cluster.is_empty() { "(all)" } else { &it.cluster }),
            plain(&format!("{}/{}", it.step, it.name)),
            style.paint(format!("{:?}", it.result)),
            plain(&it.message),
        ]
    });
    let unlisted = detail.clusters.iter().map(|it| it.more_workloads).max().filter(|most| *most > 0);
    let unlisted =
        unlisted.map(|most| format!("And up to {most} more in a cluster: baton diff lists them all.\n"));
    let sections = [
        section(["STEP", "PODS", "TRAFFIC", "GATE"], detail.steps.iter().map(step_row)),
        images_table(it),
        ways_table("", &detail.ways) + &unlisted.unwrap_or_default(),
        cluster_table(&detail.clusters, detail.batch),
        pods_table(&detail.clusters),
        section(["CLUSTER", "SAD POD", "CAUSE", ""], pods),
        section(["CLUSTER", "CHECK", "RESULT", ""], checks),
    ];
    text.extend(sections.iter().filter(|it| !it.is_empty()).map(|it| format!("\n{it}")));
    let notes = detail.notes.iter().map(|note| plain(note));
    let remedies = detail.remedies.iter().map(|line| plain(&with_flags(line, flags)));
    let next = detail
        .next
        .iter()
        .map(|it| format!("{}: {}", it.purpose, Style::Bold.paint(format!("{}{flags}", it.command))));
    let tail = Vec::from_iter(notes.chain(remedies).chain(next));
    if tail.is_empty() { text } else { format!("{text}\n{}\n", tail.join("\n")) }
}

fn images_table(it: &Overview) -> String {
    let sides = [it.incumbent.as_deref().unwrap_or_default(), &it.name, "both"];
    let rows = sides.into_iter().zip(it.images_by_side()).flat_map(|(side, mut images)| {
        let more = images.split_off(images.len().min(MOST_IMAGES)).len();
        let more = (more > 0).then(|| format!("and {more} more"));
        images.into_iter().map(plain).chain(more).map(move |image| vec![plain(side), image])
    });
    section(["RELEASE", "IMAGE", "", ""], rows)
}

fn section(heads: [&str; 4], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = Vec::from_iter([heads.map(|it| Style::Dim.paint(it)).into()].into_iter().chain(rows));
    if rows.len() > 1 { table("", &rows) } else { String::new() }
}

fn step_row(step: &StepView) -> Vec<String> {
    let mark = match step.state {
        StepState::Achieved => Style::Green.paint("✓"),
        StepState::Moving => Style::Blue.paint("▶"),
        StepState::Ahead => Style::Dim.paint("·"),
        StepState::PassedOver => Style::Dim.paint("-"),
    };
    let batch = step.batch.as_ref().map(|size| format!("in batches of {}", plain(size)));
    let left_out = Some(&step.not_selected).filter(|it| !it.is_empty());
    let left_out = left_out.map(|names| plain(&format!("does not select {}", list(names, ", "))));
    let gate = match step.state {
        StepState::PassedOver => "passed over: it selects no cluster".into(),
        _ => Vec::from_iter(step.gate.clone().into_iter().chain(batch).chain(left_out)).join(", "),
    };
    vec![
        format!("{mark} {}{}", plain(&step.name), if step.is_target { " (target)" } else { "" }),
        format!("{}% + {}%", step.capacity.incumbent, step.capacity.contender),
        format!("{} : {}", step.traffic.incumbent, step.traffic.contender),
        gate,
    ]
}
