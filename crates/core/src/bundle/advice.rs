//! The notes that depend on a Release's mode and on its incumbent, and so not on its bundle alone.

use std::collections::BTreeSet;

use baton_api::Strategy;
use serde_json::Value;

use super::{Bundle, Exclusive, reload};
use crate::model::ObjectId;

const OVERLAP: &str = "and in a rollout the pods of two releases run at once.";
const OVERRIDDEN: &str = "which Incremental mode overrides:";
const REPLACED: &str = "That changes its pod template, so its pods are replaced.";
const MOST_FILES: usize = 5;

impl Bundle {
    /// Adds those notes, in place of any that an earlier Release of this bundle had.
    pub fn advise(&mut self, strategy: &Strategy, incumbent: Option<&Self>) {
        let advice = match self.is_incremental(strategy) {
            true => {
                let replacements = incumbent.into_iter().flat_map(|old| self.replacements(old));
                Vec::from_iter(self.overrides().chain(replacements))
            }
            false => self.overlaps().collect(),
        };
        self.notes.retain(|note| ![OVERLAP, OVERRIDDEN, REPLACED].iter().any(|words| note.contains(words)));
        self.notes.extend(advice);
    }

    /// Each Deployment that is not made to run beside another copy of itself.
    fn overlaps(&self) -> impl Iterator<Item = String> {
        self.workloads.iter().filter_map(|it| {
            let why = self
                .exclusions(&it.manifest["spec"])
                .filter(|why| matches!(why, Exclusive::Claim(_) | Exclusive::Recreate))
                .min_by_key(|why| *why == Exclusive::Recreate)?;
            let name = it.manifest["metadata"]["name"].as_str()?;
            Some(format!(
                "Warning: Deployment {name} {why}, {OVERLAP} With strategy.mode: Incremental, old pods stop first."
            ))
        })
    }

    fn overrides(&self) -> impl Iterator<Item = String> {
        self.sets().flat_map(|set| {
            let (id, spec) = (&set.id, &set.manifest["spec"]);
            let policy = &spec["persistentVolumeClaimRetentionPolicy"];
            let deletes = policy["whenDeleted"] == "Delete" || policy["whenScaled"] == "Delete";
            let partition =
                spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().filter(|it| *it > 0);
            let claims = deletes.then(|| {
                format!("{id} has the claim retention policy Delete, {OVERRIDDEN} its claims are kept.")
            });
            let partition = partition.map(|it| {
                format!("{id} has the partition {it}, {OVERRIDDEN} the steps decide which pods change.")
            });
            claims.into_iter().chain(partition)
        })
    }

    /// Each workload that gains or loses a file of Reload config, which a running pod cannot.
    fn replacements(&self, old: &Self) -> impl Iterator<Item = String> {
        self.workload_manifests().filter_map(|(id, manifest)| {
            let (_, before) = old.workload_manifests().find(|(other, _)| *other == id)?;
            let (now, before) = (self.reloaded_keys(manifest), old.reloaded_keys(before));
            let changes = [("gains", &now - &before), ("loses", &before - &now)].map(|(verb, keys)| {
                let more = if keys.len() > MOST_FILES { " and more" } else { "" };
                let keys =
                    Vec::from_iter(keys.iter().take(MOST_FILES).map(|(id, key)| format!("{key} of {id}")));
                (!keys.is_empty()).then(|| format!("{verb} {}{more}", keys.join(", ")))
            });
            let changes = Vec::from_iter(changes.into_iter().flatten()).join(", and ");
            (!changes.is_empty()).then(|| format!("The Reload config of {id} {changes}. {REPLACED}"))
        })
    }

    fn reloaded_keys(&self, manifest: &Value) -> BTreeSet<(&ObjectId, &String)> {
        let files = BTreeSet::from_iter(reload::files(manifest).map(|(annotation, _)| annotation));
        let all = self.reloaded.iter().flat_map(|config| config.data.keys().map(move |key| (config, key)));
        all.filter(|(config, key)| files.contains(&config.annotation(key)))
            .map(|(it, key)| (&it.id, key))
            .collect()
    }
}
