//! What users can depend on, against the snapshots in `tests/fixtures/ff787c6/surface/`.
//!
//! A snapshot has one fact a line. A test fails if a fact is no longer true, and new facts are allowed.

mod crds;
mod dist;
mod help;
mod library;
mod outputs;

use std::collections::BTreeSet;
use std::{env, fs};

use crate::harness::released::path_of;

type Facts = BTreeSet<String>;

/// Fails with each fact of these snapshots that is gone. `BATON_WRITE_SURFACE=1` adds the new ones.
#[track_caller]
fn assert_nothing_is_gone(snapshots: &[(&str, Facts)]) {
    let mut gone = String::new();
    for (name, found) in snapshots {
        let path = path_of(&format!("surface/{name}.txt"));
        if env::var_os("BATON_WRITE_SURFACE").is_some() {
            let mut all = found.clone();
            all.extend(fs::read_to_string(&path).unwrap_or_default().lines().map(String::from));
            fs::write(&path, all.into_iter().map(|fact| fact + "\n").collect::<String>()).unwrap();
        }
        let released = fs::read_to_string(&path).unwrap();
        assert!(!released.trim().is_empty(), "the snapshot {name}.txt is empty");
        gone.extend(
            released.lines().filter(|it| !found.contains(*it)).map(|it| format!("  {name}.txt: {it}\n")),
        );
    }
    assert!(gone.is_empty(), "these were released, and are gone or changed:\n{gone}");
}
