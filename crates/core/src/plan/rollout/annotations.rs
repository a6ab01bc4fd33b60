//! The annotations that people set on a Release.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use baton_api::{Labels, keys};
use serde::{Deserialize, Serialize};

use super::text::quote;

const LARGEST_SCALE: u32 = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct UserAnnotations {
    /// The reason for forcing.
    pub force: Option<String>,
    /// The reason for suspending.
    pub suspend: Option<String>,
    /// The reason for passing soaks and checks.
    pub skip_gates: Option<String>,
    pub skip: BTreeSet<String>,
    pub canary_pods: BTreeSet<String>,
    /// The RolloutBlocks to pass, each as `<namespace>/<name>`.
    pub overrides: BTreeSet<String>,
    /// None if the annotation cannot be read.
    pub scale: Option<Scale>,
    pub uninstall: bool,
    /// A sentence for each annotation that has no effect as it is written.
    pub mistakes: Vec<String>,
}

/// A release's full size, in percent of the replicas in its manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    everywhere: Option<u32>,
    clusters: BTreeMap<String, u32>,
}

impl Default for UserAnnotations {
    fn default() -> Self {
        Self::read(&Labels::new())
    }
}

impl UserAnnotations {
    pub fn read(annotations: &Labels) -> Self {
        let text = |key: &str| annotations.get(key).map(|value| value.trim());
        let mut mistakes = Vec::new();
        let mut reason_to = |verb: &str, key: &str, read: fn(&str) -> Option<String>| {
            let given = read(text(key)?);
            if given.is_none() {
                mistakes
                    .push(format!("{key} is {:?}, which does not {verb}: give a reason.", quote(text(key)?)));
            }
            given
        };
        let force = reason_to("force", keys::FORCE, reason);
        let suspend = reason_to("suspend", keys::SUSPEND, reason_to_suspend);
        let skip_gates = reason_to("skip", keys::SKIP_GATES, reason);
        let overrides: BTreeSet<String> =
            items(text(keys::OVERRIDE_BLOCK).unwrap_or_default()).map(Into::into).collect();
        if overrides.iter().any(|block| !block.contains('/')) {
            mistakes.push(format!("{} must name each block as <namespace>/<name>.", keys::OVERRIDE_BLOCK));
        }

        let scale = Scale::parse(text(keys::SCALE).unwrap_or_default());
        if scale.is_none() {
            mistakes.push(format!(
                "{} cannot be read, so sizes stay as they were: write 200% or eu-1=200%,us-1=50%, \
                 from 1% to {LARGEST_SCALE}%.",
                keys::SCALE
            ));
        }
        if text(keys::UNINSTALL).is_some_and(|value| value != "true" && value != "false") {
            mistakes.push(format!("{} has no effect unless it is \"true\".", keys::UNINSTALL));
        }
        let skip = items(text(keys::SKIP_CLUSTERS).unwrap_or_default()).map(Into::into).collect();
        Self {
            force,
            suspend,
            skip_gates,
            overrides,
            skip,
            scale,
            canary_pods: items(text(keys::CANARY_PODS).unwrap_or_default()).map(Into::into).collect(),
            uninstall: text(keys::UNINSTALL) == Some("true"),
            mistakes,
        }
    }
}

/// The reason that a person gave for waiving a safeguard, if they gave one.
pub fn reason(value: &str) -> Option<String> {
    reason_to_suspend(value).filter(|why| !is_placeholder(why))
}

/// Such as `<why>`, pasted from a message or the manual as it stood.
pub fn is_placeholder(text: &str) -> bool {
    let inside =
        text.trim().trim_matches(['"', '\'', '\\']).strip_prefix('<').and_then(|it| it.strip_suffix('>'));
    inside.is_some_and(|it| it.chars().all(|letter| letter.is_ascii_alphabetic() || " -_.".contains(letter)))
}

/// Even a placeholder counts here, since stopping is safe.
pub fn reason_to_suspend(value: &str) -> Option<String> {
    let value = value.trim();
    (!value.is_empty() && !value.eq_ignore_ascii_case("false")).then(|| quote(value))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Scale {
    pub fn parse(text: &str) -> Option<Self> {
        let percent = |text: &str| {
            let number = text.trim().strip_suffix('%')?.parse().ok()?;
            (1..=LARGEST_SCALE).contains(&number).then_some(number)
        };
        let mut scale = Self::default();
        for item in items(text) {
            let earlier = match item.split_once('=') {
                Some((cluster, size)) => scale.clusters.insert(cluster.trim().into(), percent(size)?),
                None => scale.everywhere.replace(percent(item)?),
            };
            if earlier.is_some() {
                return None;
            }
        }
        Some(scale)
    }

    /// A size for every cluster takes the place of all that went before.
    pub fn then(mut self, later: Self) -> Self {
        if later.everywhere.is_some() {
            return later;
        }
        self.clusters.extend(later.clusters);
        self
    }

    pub fn percent_in(&self, cluster: &str) -> u32 {
        self.clusters.get(cluster).copied().or(self.everywhere).unwrap_or(100)
    }

    pub fn clusters(&self) -> impl Iterator<Item = &String> {
        self.clusters.keys()
    }
}

impl fmt::Display for Scale {
    /// It goes into a command, so a name that no Cluster could have is left out.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plain = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
        let named =
            self.clusters.iter().filter(|(name, _)| plain(name)).map(|(name, it)| format!("{name}={it}%"));
        f.write_str(
            &self.everywhere.iter().map(|it| format!("{it}%")).chain(named).collect::<Vec<_>>().join(","),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, value: &str) -> UserAnnotations {
        UserAnnotations::read(&[(key.into(), value.into())].into())
    }

    #[test]
    fn a_scale_is_for_every_cluster_or_for_those_it_names() {
        for (text, sizes) in
            [("", [100, 100]), ("200%", [200, 200]), ("a=50%", [50, 100]), (" 300% , b = 1%, ", [300, 1])]
        {
            let scale = read(keys::SCALE, text).scale.unwrap();
            assert_eq!(["a", "b"].map(|cluster| scale.percent_in(cluster)), sizes, "{text}");
        }
    }

    #[test]
    fn a_later_scale_keeps_what_it_does_not_speak_of() {
        for (earlier, later, expected) in [
            ("200%,a=50%", "b=10%", "200%,a=50%,b=10%"),
            ("a=50%", "a=70%", "a=70%"),
            ("a=50%", "300%", "300%"),
        ] {
            assert_eq!(
                Scale::parse(earlier).unwrap().then(Scale::parse(later).unwrap()).to_string(),
                expected
            );
        }
    }

    #[test]
    fn a_scale_that_is_unclear_or_out_of_range_is_a_mistake() {
        for text in ["2", "double", "0%", "10001%", "-5%", "1.5%", "a=", "a=1%,a=2%", "1%,2%", "99999999999%"]
        {
            let annotations = read(keys::SCALE, text);
            assert_eq!((annotations.scale, annotations.mistakes.len()), (None, 1), "{text}");
        }
    }

    #[test]
    fn only_a_reason_forces() {
        for text in ["", "  ", "false", "False ", "<why>", " \"<why>\"", "'<Your reason>'", "<>"] {
            let annotations = read(keys::FORCE, text);
            assert_eq!((annotations.force, annotations.mistakes.len()), (None, 1), "{text}");
        }
        for text in ["<https://status.example/1>", "latency < 1s, errors > 5%", "<why> is unknown"] {
            assert_eq!(read(keys::FORCE, text).force.unwrap(), text);
        }
        assert_eq!(read(keys::SKIP_GATES, "<why>").skip_gates, None);
        assert_eq!(read(keys::SUSPEND, "<why>").suspend.unwrap(), "<why>");
        assert_eq!(read(keys::FORCE, "one\nline").force.unwrap(), "one line");
        assert_eq!(read(keys::FORCE, &"é".repeat(999)).force.unwrap().chars().count(), 200);
    }
}
