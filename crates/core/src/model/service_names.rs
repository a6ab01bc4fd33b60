//! The names of the Services that Baton adds.

use super::digest;

const PREVIEW: &str = "preview";

pub fn release_service_name(service: &str, release: &str) -> String {
    service_name(service, release, release != PREVIEW)
}

pub fn preview_name(service: &str) -> String {
    service_name(service, PREVIEW, true)
}

/// A Service's name is stricter than a Release's, and a changed one ends in a digest to stay unique.
fn service_name(service: &str, suffix: &str, is_free: bool) -> String {
    let name = format!("{service}-{suffix}");
    let plain = name.to_lowercase().replace('.', "-");
    match is_free && plain == name && name.len() <= 63 {
        true => name,
        false => format!("{plain:.54}-{}", &digest(format!("{name}/{is_free}"))[..8]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_release_gives_a_valid_name_of_its_own() {
        let releases =
            ["v1", "v1.2", "v1-2", "Adopted", "adopted", "preview", &"a".repeat(63), &"a".repeat(62)];
        let names: std::collections::BTreeSet<_> = releases
            .iter()
            .map(|it| release_service_name("shop", it))
            .chain([preview_name("shop")])
            .collect();
        assert_eq!(names.len(), releases.len() + 1);
        assert!(names.contains("shop-v1") && names.contains("shop-preview"));
        assert!(
            names
                .iter()
                .all(|it| it.len() <= 63 && it.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))),
            "{names:?}"
        );
    }
}
