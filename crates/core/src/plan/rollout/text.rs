//! Lists and quotes in a message, which stay short whatever people write.

pub const MOST_LISTED: usize = 3;
/// The most characters of a person's text that are repeated in a status.
const LONGEST_QUOTE: usize = 200;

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
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(LONGEST_QUOTE).collect()
}
