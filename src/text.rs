//! Users' text.

/// With nothing in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
