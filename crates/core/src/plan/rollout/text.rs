//! Lists and quotes in a message, which stay short, and stay text, whatever people write.

pub const MOST_LISTED: usize = 3;
/// The most characters of a person's text that are repeated in a status.
const LONGEST_QUOTE: usize = 200;
/// Each starts the command of a remedy, as in `To go on: kubectl ...`.
const COMMANDS: [&str; 2] = [": kubectl ", ": baton "];

pub fn list(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    list_up_to(MOST_LISTED, items, separator)
}

pub fn list_up_to(most: usize, items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut listed: Vec<_> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    let rest = items.count();
    listed.extend((rest > 0).then(|| format!("and {rest} more")));
    listed.join(separator)
}

/// A person's text, on one line and of bounded length.
pub fn quote(text: &str) -> String {
    crate::model::short_line(text, LONGEST_QUOTE)
}

/// A finding repeats what people, pods and servers wrote, and none of that is to be offered as a command.
/// A second space after the colon tells it from a remedy.
pub fn as_finding(text: &str) -> String {
    COMMANDS.iter().fold(text.into(), |text: String, it| text.replace(it, &it.replacen(' ', "  ", 1)))
}

/// A message without the remedies at its end.
pub fn findings_of(message: &str) -> &str {
    let command = COMMANDS.into_iter().filter_map(|it| message.find(it)).min().unwrap_or(0);
    let end = [". To ", ".\nTo "].into_iter().filter_map(|it| message[..command].rfind(it)).max();
    end.map_or(message, |end| &message[..=end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_finding_passes_for_a_remedy() {
        let parts = [". To ", ".\nTo ", "go on", ":", ": ", " ", "kubectl ", "baton ", "delete"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let written = String::from_iter((0..12).flat_map(|_| random.choice(parts)));
            let finding = as_finding(&format!("Held ({written})."));
            assert_eq!(as_finding(&finding), finding);
            for remedy in ["", " To go on: kubectl get pods"] {
                assert_eq!(findings_of(&format!("{finding}{remedy}")), finding, "seed {seed}");
            }
        }
    }
}
