//! Users' text.

/// With nothing in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    baton_core::model::one_line(text)
}

/// ` Did you mean shop?`, or nothing if no name is near. It follows a sentence.
pub fn did_you_mean(typed: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    // One slip in a short name, and one more for each four letters.
    let most_edits = 1 + typed.len() / 4;
    let near = names.into_iter().filter_map(|name| {
        let (name, typed) = (name.as_ref(), typed.to_lowercase());
        let edits = strsim::osa_distance(&typed, name);
        let is_part = typed.len() >= 3 && name.contains(&typed);
        (edits <= most_edits || is_part).then(|| (edits, plain(name)))
    });
    near.min()
        .filter(|(_, name)| name != typed)
        .map(|(_, name)| format!(" Did you mean {name}?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_is_near_is_suggested() {
        for (typed, expected) in [
            ("shpo", Some("shop")),
            ("Shop", Some("shop")),
            ("shop-v3", Some("shop-v2")),
            ("checkout", Some("checkoutservice")),
            ("bank", None),
            ("x", None),
            ("shop", None),
        ] {
            let expected = expected.map(|it| format!(" Did you mean {it}?")).unwrap_or_default();
            assert_eq!(did_you_mean(typed, ["shop-v2", "shop", "checkoutservice"]), expected, "{typed}");
        }
    }
}
