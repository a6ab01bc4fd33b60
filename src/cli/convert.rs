//! `baton convert`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::files;
use crate::shipper;

#[derive(clap::Args)]
pub struct Args {
    /// Shipper's Applications, Releases, Clusters and RolloutBlocks as YAML or JSON, or - for standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

/// Prints nothing to apply unless all of it could be converted.
pub fn run(args: &Args) -> Result<()> {
    let mut objects = Vec::new();
    for file in &args.files {
        objects.extend(files::read(file)?.into_iter().map(|object| (file, object)));
    }
    let (mut documents, mut failed) = (Vec::new(), 0);
    for (file, object) in &objects {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let subject = format!(
            "{}: {:.63} {:.253}",
            file.display(),
            text(&object["kind"]),
            text(&object["metadata"]["name"])
        );
        let shipper::Conversion { object, notes, faults } =
            shipper::convert(object, objects.iter().map(|(_, other)| other));
        failed += usize::from(!faults.is_empty());
        for line in if faults.is_empty() { notes } else { faults } {
            super::print_error(format!("{subject}: {line}"));
        }
        documents.extend(object.map(|object| serde_saphyr::to_string(&object)).transpose()?);
    }
    ensure!(failed == 0, "{failed} of the objects cannot be converted");
    let files = Vec::from_iter(args.files.iter().map(|file| file.display().to_string())).join(", ");
    ensure!(!documents.is_empty(), "{files}: there is nothing of {} to convert", shipper::API_VERSION);
    Ok(write!(std::io::stdout(), "{}", documents.join("---\n"))?)
}
