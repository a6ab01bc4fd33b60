//! Puts names into PromQL, so that each is a string and nothing more.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub release: String,
    /// Empty where there is none.
    pub incumbent: String,
    pub application: String,
    pub namespace: String,
    pub cluster: String,
}

impl Names {
    pub fn all(&self) -> [(&'static str, &str); 5] {
        let Self { release, incumbent, application, namespace, cluster } = self;
        [
            ("release", release),
            ("incumbent", incumbent),
            ("application", application),
            ("namespace", namespace),
            ("cluster", cluster),
        ]
    }
}

/// Outside quotes a name gets its own. After `=~` or `!~` it matches only itself.
pub fn fill(query: &str, names: &Names) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), query);
    // The open quote, and whether its string is a pattern.
    let mut string: Option<(char, bool)> = None;
    while let Some(letter) = rest.chars().next() {
        let starts_a_pattern = filled.trim_end().ends_with('~');
        let mut taken = letter.len_utf8();
        if let Some((name, after)) = rest.strip_prefix("{{").and_then(|it| it.split_once("}}")) {
            let known = names.all().into_iter().find(|(known, _)| *known == name.trim());
            let unknown =
                || format!("{{{{{name:.40}}}}} is not one of {}", names.all().map(|it| it.0).join(", "));
            let value = known.ok_or_else(unknown)?.1;
            filled += &match string {
                Some((quote, is_pattern)) => escape(value, quote, is_pattern),
                None => format!("\"{}\"", escape(value, '"', starts_a_pattern)),
            };
            rest = after;
            continue;
        }
        match (string, letter) {
            (None, '"' | '\'' | '`') => string = Some((letter, starts_a_pattern)),
            (None, '#') => taken = rest.find('\n').unwrap_or(rest.len()),
            (Some((quote, _)), _) if letter == quote => string = None,
            (Some(('"' | '\'', _)), '\\') => taken += rest[1..].chars().next().map_or(0, char::len_utf8),
            _ => {}
        }
        filled += &rest[..taken];
        rest = &rest[taken..];
    }
    Ok(filled)
}

/// Kubernetes' names have nothing else, and a label in a record is not sure to be one.
fn escape(value: &str, quote: char, is_pattern: bool) -> String {
    let plain = value.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter), "_");
    match (is_pattern, quote) {
        (false, _) => plain,
        (true, '`') => plain.replace('.', r"\."),
        (true, _) => plain.replace('.', r"\\."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_a_string_wherever_it_stands() {
        let names = Names { release: "v1.2".into(), cluster: "\"} or up{a=\"`\\".into(), ..Names::default() };
        for (query, expected) in [
            ("up{r={{release}}}", r#"up{r="v1.2"}"#),
            (r#"up{r="{{ release }}",a='x-{{release}}'}"#, r#"up{r="v1.2",a='x-v1.2'}"#),
            (
                r#"up{r=~"{{release}}-.*",s!~ {{release}},t=~`{{release}}`}"#,
                r#"up{r=~"v1\\.2-.*",s!~ "v1\\.2",t=~`v1\.2`}"#,
            ),
            (r#"up{a="\"",r={{release}}}"#, r#"up{a="\"",r="v1.2"}"#),
            ("# it's {{odd}}\nup{r={{release}}}", "# it's {{odd}}\nup{r=\"v1.2\"}"),
            ("up{c={{cluster}}}", r#"up{c="___or_up_a____"}"#),
        ] {
            assert_eq!(fill(query, &names).as_deref(), Ok(expected));
        }
        assert!(fill("{{relase}}", &names).unwrap_err().contains("{{relase}} is not one of release"));
    }
}
