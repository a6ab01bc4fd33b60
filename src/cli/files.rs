//! Reading the objects in a file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use baton_core::bundle::nesting::yaml_objects;
use baton_core::model::yaml::MOST_BYTES;
use serde_json::Value;

/// `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<Value>> {
    let read = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut text = Vec::new();
        input.take(MOST_BYTES as u64 + 1).read_to_end(&mut text)?;
        ensure!(text.len() <= MOST_BYTES, "it is larger than {} MiB", MOST_BYTES >> 20);
        let objects = yaml_objects(&text).map_err(anyhow::Error::msg)?;
        if let Some(index) = objects.iter().position(|object| !object["kind"].is_string()) {
            anyhow::bail!("document {} is not a Kubernetes object, as it has no kind", index + 1);
        }
        anyhow::Ok(objects)
    };
    read().with_context(|| path.display().to_string())
}
