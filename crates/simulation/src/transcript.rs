//! What happened in a run, for people to read.

use std::fmt::Write;

use jiff::Timestamp;

#[derive(Default)]
pub struct Transcript {
    pub text: String,
    /// What has happened since the last command.
    entries: Vec<Entry>,
    began: Timestamp,
    /// False before the first command, and after one that only sets the scene.
    is_shown: bool,
    /// The state as it was last shown.
    shown: Vec<String>,
}

struct Entry {
    time: Timestamp,
    subjects: Vec<String>,
    text: String,
}

impl Transcript {
    pub fn command(&mut self, text: &str, is_given: bool, now: Timestamp) {
        self.write_entries();
        (self.began, self.is_shown) = (now, !is_given);
        _ = writeln!(self.text, "> {text}");
    }

    /// Clusters that do the same at the same time share a line, as long as each keeps its own order.
    pub fn log(&mut self, now: Timestamp, subject: &str, text: String) {
        let is_open = |entry: &Entry| entry.time == now && !entry.subjects.iter().any(|it| it == subject);
        let open = self.entries.iter_mut().rev().take_while(|entry| is_open(entry));
        match open.filter(|entry| entry.text == text).last() {
            Some(entry) => entry.subjects.push(subject.into()),
            None => self.entries.push(Entry { time: now, subjects: vec![subject.into()], text }),
        }
    }

    /// For what is tried again and again.
    pub fn log_once(&mut self, now: Timestamp, subject: &str, text: String) {
        if !self
            .entries
            .iter()
            .any(|entry| entry.text == text && entry.subjects.iter().any(|it| it == subject))
        {
            self.log(now, subject, text);
        }
    }

    pub fn write_entries(&mut self) {
        for Entry { time, subjects, text } in self.entries.drain(..).filter(|_| self.is_shown) {
            let seconds = time.duration_since(self.began).as_secs_f64();
            _ = writeln!(self.text, "{seconds:7.1}s  {}: {text}", subjects.join(", "));
        }
    }

    /// Shows the lines that have changed.
    pub fn state(&mut self, lines: Vec<String>) {
        self.write_entries();
        for line in lines.iter().filter(|line| self.is_shown && !self.shown.contains(line)) {
            _ = writeln!(self.text, "  = {line}");
        }
        self.shown = lines;
    }
}
