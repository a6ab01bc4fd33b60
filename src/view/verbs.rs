//! A status message offers `kubectl annotate`, which needs no other program. Whoever has `baton` is offered the
//! verb that does the same, since the history can then name them.

use baton_api::keys;

/// The same line, if it is no such command.
pub fn with_verb(line: &str) -> String {
    translate(line).unwrap_or_else(|| line.into())
}

fn translate(line: &str) -> Option<String> {
    let (purpose, command) = line.split_once(": kubectl -n ")?;
    let words = command.split(' ').filter(|it| *it != "--overwrite" && !it.starts_with("--field-manager="));
    let [namespace, "annotate", "release", name, change] = *Vec::from_iter(words) else { return None };
    let (verb, rest) = match change.split_once('=') {
        Some((keys::SKIP_CLUSTERS, clusters)) => ("skip", format!(" {}", clusters.replace(',', " "))),
        Some((keys::SKIP_GATES, why)) => ("skip", format!(" --gates --reason {why}")),
        Some((keys::OVERRIDE_BLOCK, blocks)) => ("override", format!(" {}", blocks.replace(',', " "))),
        Some((keys::SCALE, sizes)) => ("scale", format!(" {sizes}")),
        None if change.strip_suffix('-') == Some(keys::SUSPEND) => ("resume", String::new()),
        _ => return None,
    };
    Some(format!("{purpose}: baton -n {namespace} {verb} release/{name}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_annotation_that_has_a_verb_is_offered_as_that() {
        for (change, expected) in [
            ("baton.dev/skip-clusters=eu,us --overwrite", Some("skip release/v2 eu us")),
            (
                "baton.dev/skip-gates=\"<why>\" --overwrite",
                Some("skip release/v2 --gates --reason \"<why>\""),
            ),
            (
                "baton.dev/override-block=a/b --overwrite --field-manager=flux",
                Some("override release/v2 a/b"),
            ),
            ("baton.dev/scale=200%,eu=50% --overwrite", Some("scale release/v2 200%,eu=50%")),
            ("baton.dev/suspend-", Some("resume release/v2")),
            ("baton.dev/uninstall=true", None),
            ("baton.dev/suspend- && true", None),
        ] {
            let line = format!("To go on: kubectl -n a annotate release v2 {change}");
            assert_eq!(with_verb(&line), expected.map_or(line, |it| format!("To go on: baton -n a {it}")));
        }
    }
}
