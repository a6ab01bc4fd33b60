//! The examples at the end of each command's help.

use clap::Command;

/// A paragraph for each command, whose first line is the command's name.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn added_to(command: Command) -> Command {
    add("baton", command)
}

fn add(path: &str, command: Command) -> Command {
    let own = EXAMPLES.split("\n\n").find_map(|it| it.strip_prefix(path)?.strip_prefix('\n'));
    let command = match own {
        Some(lines) => command.after_help(format!("Examples:\n{}", lines.trim_end())),
        None => command,
    };
    command.mut_subcommands(|it| add(&format!("{path} {}", it.get_name()), it))
}

#[cfg(all(test, feature = "sandbox"))]
mod tests {
    use super::super::command;
    use super::*;

    #[test]
    fn every_command_has_examples_that_the_program_accepts() {
        fn check(own: &Command) {
            own.get_subcommands().for_each(check);
            let help = own.get_after_help().map(ToString::to_string).unwrap_or_default();
            let lines = help.lines().filter(|it| !it.trim().starts_with('#'));
            let lines = Vec::from_iter(lines.filter_map(|line| Some(&line[line.find("baton ")?..])));
            assert!(own.has_subcommands() || !lines.is_empty(), "{} has no example", own.get_name());
            for line in lines {
                // Text in quotes is one word.
                let unquoted = Vec::from_iter(line.split('"').step_by(2)).join("text");
                let words = unquoted.split(' ').take_while(|it| !["|", ">"].contains(it));
                command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
            }
        }
        check(&command());
    }
}
