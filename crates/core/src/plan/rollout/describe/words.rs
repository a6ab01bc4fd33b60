//! The phrases that messages are made of. Each stays short, however large the fleet.

use std::collections::BTreeSet;

use crate::model::{ReleaseRef, Trouble};
use crate::plan::rollout::record::Record;
use crate::plan::rollout::roles::Roles;
use crate::plan::rollout::text::list;

/// A sentence about `items`, unless there are none.
pub fn about(
    items: impl IntoIterator<Item = impl ToString>,
    separator: &str,
    sentence: impl FnOnce(String) -> String,
) -> Option<String> {
    Some(list(items, separator)).filter(|list| !list.is_empty()).map(sentence)
}

/// Such as `in eu-1, us-1: 0 of 4 pods of web ready, CrashLoopBackOff (exit code 1)`.
pub fn troubles<'a>(found: impl Iterator<Item = (&'a str, &'a Trouble)>) -> Option<String> {
    let mut groups: Vec<(&Trouble, Vec<&str>)> = Vec::new();
    for (cluster, trouble) in found {
        match groups.iter_mut().find(|(other, _)| *other == trouble) {
            Some((_, clusters)) => clusters.push(cluster),
            None => groups.push((trouble, vec![cluster])),
        }
    }
    let phrases = groups.into_iter().map(|(Trouble { workload, healthy, replicas, cause }, clusters)| {
        let pods = workload.as_ref().map(|name| format!("{healthy} of {replicas} pods ready for {name}, "));
        format!("in {}: {}{cause}", list(clusters, ", "), pods.unwrap_or_default())
    });
    about(phrases, "; ", |list| list)
}

/// The Release's name where the hub has it, or else the label that the members know.
pub fn name_of<'a>(roles: &Roles<'a>, release: &'a ReleaseRef) -> &'a str {
    roles.find(release).map_or(&release.label, |it| &it.release.name)
}

pub fn incumbents<'a>(roles: &Roles<'a>, record: &'a Record) -> Option<String> {
    let names: BTreeSet<_> = record.incumbents().map(|release| name_of(roles, release)).collect();
    about(names, ", ", |list| list)
}
