//! Commands, arguments and flags, as each `--help` lists them. Their descriptions are free to change.

use std::process::Command;

use regex::Regex;

use super::{Facts, assert_nothing_is_gone};

#[test]
fn no_command_flag_variable_or_default_is_gone() {
    let mut facts = Facts::new();
    describe_command("baton", &mut facts);
    assert_nothing_is_gone(&[("help", facts)]);
}

fn describe_command(command: &str, facts: &mut Facts) {
    let mut program = Command::new(env!("CARGO_BIN_EXE_baton"));
    let output = program.args(command.split(' ').skip(1)).arg("--help").env_clear().output().unwrap();
    assert!(output.status.success(), "{command} --help failed");
    let help = String::from_utf8(output.stdout).unwrap();
    facts.insert(command.into());

    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    for (name, _) in entries(&help, "Commands:").iter().filter(|(name, _)| name != "help") {
        describe_command(&format!("{command} {name}"), facts);
    }
    for (index, (name, description)) in entries(&help, "Arguments:").iter().enumerate() {
        let at = format!("{command}: argument {}", index + 1);
        facts.extend(name.starts_with('[').then(|| format!("{at} is optional")));
        facts.extend(name.ends_with("...").then(|| format!("{at} repeats")));
        describe_value(&at, description, facts);
        facts.insert(at);
    }
    let is_of_flags = |it: &&str| {
        it.ends_with(':') && !it.starts_with(' ') && !["Commands:", "Arguments:", "Examples:"].contains(it)
    };
    for (name, description) in help.lines().filter(is_of_flags).flat_map(|heading| entries(&help, heading)) {
        let words = Vec::from_iter(name.split([' ', ',']).filter(|it| !it.is_empty()));
        let flag = words.iter().rfind(|it| it.starts_with('-')).unwrap();
        let at = format!("{command}: {flag}");
        facts.insert(format!("{at} takes {} value", if name.contains('<') { "a" } else { "no" }));
        facts.extend((words[0] != *flag).then(|| format!("{at} is also {}", words[0])));
        facts.extend((!usage.split(' ').any(|it| it == *flag)).then(|| format!("{at} is optional")));
        describe_value(&at, &description, facts);
    }
}

fn describe_value(at: &str, description: &str, facts: &mut Facts) {
    let note = Regex::new(r"\[(env|default|possible values): ([^\]]*?)=?\]").unwrap();
    for (_, [key, value]) in note.captures_iter(description).map(|it| it.extract()) {
        match key {
            "possible values" => facts.extend(value.split(", ").map(|it| format!("{at} accepts {it}"))),
            _ => _ = facts.insert(format!("{at} {key} {value}")),
        }
    }
    // Values that have descriptions are listed one to a line.
    let listed = description.split_once("Possible values:").map_or("", |(_, rest)| rest).lines();
    let values = listed.filter_map(|line| line.strip_prefix("- ")?.split(':').next());
    facts.extend(values.map(|it| format!("{at} accepts {it}")));
}

/// The name and the description of each entry under a heading, in either of clap's layouts.
fn entries(help: &str, heading: &str) -> Vec<(String, String)> {
    const DESCRIPTION_INDENT: &str = "        ";
    let section = help.lines().skip_while(|line| *line != heading).skip(1);
    let mut entries = Vec::<(String, String)>::new();
    for line in section.take_while(|line| line.is_empty() || line.starts_with(' ')) {
        let text = line.trim();
        if text.is_empty() || line.starts_with(DESCRIPTION_INDENT) {
            entries.last_mut().unwrap().1 += &format!("\n{text}");
        } else {
            let (name, description) = text.split_once("  ").unwrap_or((text, ""));
            entries.push((name.into(), description.into()));
        }
    }
    entries
}
