//! A message gives every finding, then what to type.

use std::collections::BTreeSet;

use baton_api::Phase;

use super::Summary;

/// The first phase that is given is the one that is shown.
#[derive(Default)]
pub struct Message {
    pub phase: Option<Phase>,
    pub findings: Vec<String>,
    pub remedies: Vec<String>,
}

impl Message {
    pub fn hold(&mut self, phase: Phase, finding: String, remedy: Option<String>) {
        self.phase.get_or_insert(phase);
        self.findings.push(finding);
        self.remedies.extend(remedy);
    }

    /// Each command ends a line, so that it can be copied.
    pub fn finish(mut self, otherwise: Phase) -> Summary {
        // Two holds may have the same way out.
        let mut seen = BTreeSet::new();
        let lines = self.remedies.iter().flat_map(|remedy| remedy.lines()).filter(|line| seen.insert(*line));
        self.remedies = lines.map(Into::into).collect();
        let mut summary = Summary::new(self.phase.unwrap_or(otherwise), self.findings.join(" "));
        summary.message = format!("{} {}", summary.message, self.remedies.join("\n")).trim_end().into();
        summary
    }
}
