//! Text for people, JSON and YAML for programs, and questions.

use std::fmt::Display;
use std::io::{ErrorKind, Write, stderr, stdin, stdout};

use anyhow::{Result, ensure};
use baton_api::Phase;
use jiff::Timestamp;
use serde::Serialize;

use crate::hub::Dialog;
pub use crate::text::plain;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print data in place of text.
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Output {
    pub const YAML: Self = Self { output: Some(Format::Yaml) };

    pub fn is_text(self) -> bool {
        self.output.is_none()
    }

    pub fn render(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<String> {
        Ok(match self.output {
            None => text(),
            Some(Format::Json) => serde_json::to_string_pretty(data)? + "\n",
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(&serde_json::to_value(data)?)?),
        })
    }

    pub fn print(self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print(&self.render(data, text)?)
    }
}

/// A reader that has gone, as `head` does, stops no command halfway and changes no exit code.
pub fn print(text: &str) -> Result<()> {
    match print_while_read(text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed?),
    }
}

pub fn print_while_read(text: &str) -> std::io::Result<()> {
    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush())
}

pub fn is_coloured(is_terminal: bool) -> bool {
    is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
}

#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
}

impl Style {
    pub fn paint(self, text: impl Display) -> String {
        use std::io::IsTerminal;
        let text = plain(&text.to_string());
        if is_coloured(stdout().is_terminal()) { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text }
    }

    pub fn of_role(role: &str) -> Self {
        if matches!(role, "contender" | "serving") { Self::Blue } else { Self::Magenta }
    }

    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Complete => Self::Green,
            Phase::ContenderUnhealthy | Phase::Degraded | Phase::Invalid => Self::Red,
            Phase::IncumbentUnhealthy | Phase::ClusterUnreachable | Phase::Blocked => Self::Yellow,
            Phase::Superseded | Phase::Aborted => Self::Dim,
            _ => Self::Blue,
        }
    }
}

pub fn paint_diff(unified_diff: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => Style::Green.paint(line) + "\n",
        Some('-') => Style::Red.paint(line) + "\n",
        _ => plain(line) + "\n",
    };
    unified_diff.lines().map(line).collect()
}

/// Without the codes that paint it.
pub fn width(text: &str) -> usize {
    let mut parts = text.split('\x1b');
    let first = parts.next().unwrap_or_default();
    parts
        .filter_map(|part| Some(part.split_once('m')?.1))
        .chain([first])
        .map(|part| part.chars().count())
        .sum()
}

pub fn table(indent: &str, rows: &[Vec<String>]) -> String {
    let widths: Vec<_> = (0..)
        .map_while(|at| rows.iter().filter_map(|row| row.get(at)).map(|cell| width(cell)).max())
        .collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, room)| format!("{cell}{}  ", " ".repeat(room - width(cell))));
        format!("{indent}{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn age(time: Option<Timestamp>) -> String {
    match time.map_or(0, |time| Timestamp::now().duration_since(time).as_secs().max(0)) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub struct Terminal;

impl Dialog for Terminal {
    fn tell(&self, lines: Vec<String>) -> Result<()> {
        print(&String::from_iter(lines.into_iter().map(|line| line + "\n")))
    }

    fn confirm(&self, question: &str) -> Result<()> {
        confirm(question)
    }
}

/// No answer is a no.
pub fn confirm(question: &str) -> Result<()> {
    _ = write!(stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        _ = writeln!(stderr());
    }
    ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was changed; --yes skips the question"
    );
    Ok(())
}
