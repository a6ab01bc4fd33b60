//! Live config with `restart: true`. No pod template shows its content, so a revision has to count it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Bundle;
use super::references::references;
use crate::model::ObjectId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub id: ObjectId,
    /// The keyed digest of its content when the Release was bundled.
    pub digest: String,
}

impl Bundle {
    /// What a workload refers to, and what none does, since any program may read that by its name.
    pub(super) fn restarts_of(&self, manifest: &Value) -> impl Iterator<Item = &Restart> {
        self.restarts.iter().filter(|Restart { id, .. }| {
            let is_user = |manifest: &Value| references(manifest.clone()).iter().any(|it| it.id == *id);
            is_user(manifest) || !self.workload_manifests().any(|(_, other)| is_user(other))
        })
    }

    /// For a bundle that is shipped again. A rollback leaves live config as it is, so it restarts nothing for that.
    pub fn keep_restarts_of(&mut self, incumbent: &Self) {
        let is_own = |restart: &&Restart| self.live.iter().any(|it| it.id == restart.id);
        self.restarts = incumbent.restarts.iter().filter(is_own).cloned().collect();
        self.specs = Default::default();
    }

    /// An earlier Baton stored no digests, and then only the fingerprint tells that nothing has changed.
    pub fn drop_restarts_unless_changed(&mut self, incumbent: &Self) {
        if incumbent.restarts.is_empty() && incumbent.fingerprint == self.fingerprint {
            self.keep_restarts_of(incumbent);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use baton_api::WorkloadKind::StatefulSet;
    use serde_json::{from_value, json};

    use super::super::tests::{deployment, with, workload};
    use super::super::{Key, ParsedRelease, Source};
    use super::*;

    /// The StatefulSet `db` reads `login`, and no pod refers to `flags`.
    fn shipped(texts: [&str; 2]) -> Bundle {
        let from = json!([{"secretRef": {"name": "login"}}]);
        let manifests = [
            deployment("web"),
            with(workload(StatefulSet, "db"), "/spec/template/spec/containers/0/envFrom", from),
        ];
        let config = ["login", "flags"]
            .map(|name| from_value(json!({"kind": "Secret", "name": name, "restart": true})).unwrap());
        let parsed = ParsedRelease::read("shop", "shop", &manifests, &config).unwrap();
        let sources = parsed.sources().zip(texts).map(|(id, text)| {
            (id.clone(), Arc::new(Source::read(&id.id, &json!({"stringData": {"k": text}})).unwrap()))
        });
        parsed.bundle(&sources.collect(), &Key(Vec::new())).unwrap()
    }

    fn changed<'a>(old: &Bundle, new: &'a Bundle) -> Vec<&'a str> {
        let pairs = new.specs().iter().zip(old.specs());
        pairs.filter(|(new, old)| new.revision != old.revision).map(|(it, _)| &*it.name).collect()
    }

    #[test]
    fn a_change_gives_a_new_revision_to_the_workloads_that_may_read_it() {
        for (texts, expected) in [(["a", "a"], &[][..]), (["b", "a"], &["db"]), (["a", "b"], &["web", "db"])]
        {
            let (old, mut new) = (shipped(["a", "a"]), shipped(texts));
            new.drop_restarts_unless_changed(&old);
            assert_eq!(changed(&old, &new), expected, "{texts:?}");
        }
    }

    #[test]
    fn a_rollback_restarts_nothing_and_a_return_of_the_old_value_then_does() {
        let (mut back, second, mut third) = (shipped(["a", "a"]), shipped(["b", "a"]), shipped(["a", "a"]));
        assert_eq!(changed(&second, &back), ["db"]);
        back.keep_restarts_of(&second);
        third.drop_restarts_unless_changed(&back);
        assert_eq!((changed(&second, &back), changed(&back, &third)), (vec![], vec!["db"]));
    }

    #[test]
    fn the_pods_of_an_earlier_batons_bundle_stay_until_the_config_changes() {
        let old = Bundle { restarts: Vec::new(), ..shipped(["a", "a"]) };
        for (text, restarts) in [("a", false), ("b", true)] {
            let mut new = shipped([text, "a"]);
            new.drop_restarts_unless_changed(&old);
            assert_eq!(changed(&old, &new).contains(&"db"), restarts);
        }
    }
}
