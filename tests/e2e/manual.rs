//! The manual: its tutorial runs as it is written, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;

use crate::harness::*;
use crate::sandbox::{Running, path_of_tools};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The README, and every page of `docs/`.
pub fn pages() -> Vec<PathBuf> {
    let folders = ["docs", "docs/guides", "docs/reference"].map(|it| Path::new(ROOT).join(it));
    let files = folders.iter().flat_map(|it| fs::read_dir(it).unwrap()).map(|it| it.unwrap().path());
    let pages = files.filter(|it| it.extension().is_some_and(|it| it == "md"));
    pages.chain([Path::new(ROOT).join("README.md")]).collect()
}

/// A block of `text` has what the block of `sh` before it prints: a part of a line on each line, and `...` for a gap.
#[test]
fn the_tutorial_runs_as_it_is_written() {
    let page = include_str!("../../docs/tutorial.md");
    let mut blocks = page.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap()).peekable();
    let (checkout, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir_all(checkout.path().join("target/debug")).unwrap();
    symlink(baton(), checkout.path().join("target/debug/baton")).unwrap();
    let shell = |folder: &Path, script: String| {
        let mut shell = Command::new("/bin/bash");
        shell.args(["-c", &script]).current_dir(folder).env_clear().env("HOME", checkout.path());
        shell.env("TMPDIR", checkout.path()).env("PATH", path_of_tools()).stdin(Stdio::null());
        shell
    };

    // The suite has built the program. The sandbox takes the shell's place, so that it ends with this test.
    let (build, start) = blocks.next().unwrap().1.split_once('\n').unwrap();
    assert_eq!(build, "cargo build --locked");
    let mut sandbox =
        Running(shell(checkout.path(), format!("exec {start}")).stdout(Stdio::piped()).spawn().unwrap());
    let printed = BufReader::new(sandbox.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let exports = Vec::from_iter(printed.filter(|line| line.contains("export ")).take(2)).join("\n");

    let mut compared = 0;
    while let Some((language, commands)) = blocks.next() {
        assert_eq!(language, "sh");
        // With `--wait`, 3 is a rollout that waits for a command, and 4 one that is held.
        let trap = "trap 'code=$?; [[ $BASH_COMMAND == *--wait && $code == [34] ]] || exit $code' ERR";
        let output =
            shell(folder.path(), format!("{exports}\nexec 2>&1\n{trap}\n{commands}true")).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{commands}\n{printed}");
        let shown = blocks.next_if(|(language, _)| *language == "text").map_or("", |(_, text)| text);
        for line in shown.lines().flat_map(|line| line.split("...")).filter(|it| !it.trim().is_empty()) {
            assert!(
                squeezed(&printed).contains(&squeezed(line)),
                "{line:?} is missing after {commands}\n{printed}"
            );
            compared += 1;
        }
    }
    assert!(compared >= 10, "the outputs were not read");
}

/// As GitHub makes them.
fn anchors_of(page: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(page).unwrap();
    let headings = text.split("```").step_by(2).flat_map(str::lines).filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (link, readme) =
        (Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap(), include_str!("../../README.md"));
    let mut faults = Vec::new();
    for page in pages() {
        let name = page.strip_prefix(ROOT).unwrap().display().to_string();
        if name != "README.md" && !readme.contains(&format!("]({name})")) {
            faults.push(format!("the README does not list {name}"));
        }
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            if !target.exists() || found.get(2).is_some_and(|it| !anchors_of(&target).contains(it.as_str())) {
                faults.push(format!("{name}: {}", &found[0]));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
