//! Users' text, made fit for a message.

/// Without line breaks or other control characters.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// On one line, and of `most` characters at most.
pub fn short_line(text: &str, most: usize) -> String {
    one_line(text).chars().take(most).collect()
}
