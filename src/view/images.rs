//! The images of a Release beside those of its incumbent.

use baton_core::plan::rollout::list_up_to;

use super::Overview;

const MOST_IN_A_CELL: usize = 2;

impl Overview {
    /// The images that only the incumbent has, those that only the Release has, and those of both.
    /// With no incumbent, all are the Release's.
    pub fn images_by_side(&self) -> [Vec<&str>; 3] {
        let (both, own) =
            self.images.iter().map(String::as_str).partition(|it| has(&self.incumbent_images, it));
        let old = self.incumbent_images.iter().map(String::as_str).filter(|it| !has(&self.images, it));
        [old.collect(), own, both]
    }

    /// Short enough for a table, as in `web:v1 → web:v2`.
    pub fn images_in_short(&self) -> String {
        let cell = |images: &[&str]| list_up_to(MOST_IN_A_CELL, images.iter().map(|it| short(it)), ", ");
        match self.images_by_side() {
            [old, own, _] if !old.is_empty() && !own.is_empty() => format!("{} → {}", cell(&old), cell(&own)),
            [_, own, both] => cell(&[own, both].concat()),
        }
    }
}

fn has(images: &[String], image: &str) -> bool {
    images.iter().any(|it| it == image)
}

/// Without its registry and folders, and with a digest cut as `docker images` cuts it.
fn short(image: &str) -> String {
    let name = image.rsplit('/').next().unwrap_or(image);
    name.split_once("@sha256:").map_or(name.into(), |(name, digest)| format!("{name}@{digest:.12}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forecast::tests::releases;

    #[test]
    fn a_table_shows_what_changes_or_else_what_runs() {
        for (old, own, expected) in [
            ("", "example.com/team/web:v1", "web:v1"),
            ("db:1 web:v1", "db:1 web:v2", "web:v1 → web:v2"),
            ("db:1 web:v1", "db:1 web:v1", "db:1, web:v1"),
            ("web:v1", "cache:1 web:v1", "cache:1, web:v1"),
            ("web:v1", "web@sha256:0123456789abcdef", "web:v1 → web@0123456789ab"),
            ("", "", ""),
        ] {
            let [incumbent_images, images] =
                [old, own].map(|it| it.split_whitespace().map(Into::into).collect());
            let overview = Overview { images, incumbent_images, ..Overview::of(&releases("v1 Complete")[0]) };
            assert_eq!(overview.images_in_short(), expected);
        }
    }
}
