//! Checksums, in pod templates, of config that holds a made-up value.
//!
//! A chart sums what it has just made up, so the checksum differs on each render, even though
//! Baton then puts the installed value back. In Incremental mode that alone would replace the pods.

use serde_json::Value;

use super::references::references;
use super::{Bundle, Content};
use crate::model::ObjectId;

impl Bundle {
    /// Takes such checksums from `installed`. `again` is a second render of the same chart.
    pub fn keep_checksums(&mut self, again: &[Value], installed: &Self) {
        let changed = self.changed_in_place(installed);
        let used = Vec::from_iter(
            self.workload_manifests().flat_map(|(_, it)| references(it.clone())).map(|it| it.id),
        );
        self.specs = Default::default();
        let sets =
            self.shared.iter_mut().filter(|it| it.workload_kind().is_some()).map(|it| &mut it.manifest);
        for manifest in self.workloads.iter_mut().map(|it| &mut it.manifest).chain(sets) {
            let Some(id) = ObjectId::of(manifest) else { continue };
            let own = references(manifest.clone());
            // Any program may read what no pod refers to.
            if changed.iter().any(|config| own.iter().any(|it| it.id == *config) || !used.contains(config)) {
                continue;
            }
            let other = again.iter().find(|it| ObjectId::of(it).as_ref() == Some(&id));
            let Some((other, old)) = other.zip(installed.original(&id)) else { continue };
            for place in ["/spec/template/metadata/annotations", "/spec/template/metadata/labels"] {
                for (key, sum) in
                    manifest.pointer_mut(place).and_then(Value::as_object_mut).into_iter().flatten()
                {
                    let [other, old] = [other, &old].map(|it| it.pointer(place).and_then(|it| it.get(key)));
                    if let Some(old) = old.filter(|_| is_checksum(key, sum) && other != Some(sum)) {
                        *sum = old.clone();
                    }
                }
            }
        }
    }

    /// The changed config that keeps its name, so that only a checksum brings new pods for it.
    fn changed_in_place(&self, installed: &Self) -> Vec<ObjectId> {
        let own = self.live.iter().filter(|it| it.source().is_none()).map(|it| &it.id);
        let content = |bundle: &Self, id| Content::read(id, &bundle.original(id)?);
        let all = own.chain(self.shared.iter().map(|it| &it.id));
        all.filter(|id| content(self, id) != content(installed, id)).cloned().collect()
    }
}

fn is_checksum(key: &str, value: &Value) -> bool {
    let digits = value.as_str().filter(|text| text.chars().all(|it| it.is_ascii_hexdigit()));
    digits.is_some_and(|digits| digits.len() >= 32 || key.contains("checksum"))
}

#[cfg(test)]
mod tests {
    use baton_api::WorkloadKind;
    use serde_json::json;

    use super::super::reuse_generated;
    use super::super::tests::{bundle, with, workload};
    use super::*;
    use crate::model::digest;

    /// A chart that makes up `password`. Only `db` reads the Secret `login`, and nothing refers to `notes`.
    fn render(password: &str, values: &Value) -> Vec<Value> {
        let secret = |name: &str, mode: &Value| {
            json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": password, "user": values[name]},
                   "metadata": {"name": name, "annotations": {"baton.dev/config-mode": mode.as_str().unwrap_or("Live")}}})
        };
        let login = secret("login", &values["mode"]);
        let pods = |kind, name, variable: Value| {
            let mut annotations =
                json!({"checksum/login": digest(login.to_string()), "checksum/given": values["sum"]});
            annotations["rollme"] = if values["rolls"] == name { password.into() } else { "no".into() };
            let workload = with(workload(kind, name), "/spec/template/metadata/annotations", annotations);
            with(
                workload,
                "/spec/template/spec/containers/0/env",
                json!([with(variable, "/name", "A".into())]),
            )
        };
        vec![
            pods(WorkloadKind::Deployment, "web", json!({"value": password})),
            pods(
                WorkloadKind::StatefulSet,
                "db",
                json!({"valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}),
            ),
            secret("notes", &Value::Null),
            login,
        ]
    }

    #[test]
    fn what_a_chart_makes_up_changes_a_workload_only_if_it_is_meant_to() {
        for (both, new, expected) in [
            (json!({"mode": "Pinned"}), ("other", ""), ""),
            (json!({"mode": "Live"}), ("other", ""), ""),
            (json!({"mode": "Pinned"}), ("login", "admin"), "db"),
            (json!({"mode": "Live"}), ("login", "admin"), "db"),
            (json!({"mode": "Pinned"}), ("notes", "admin"), "web db"),
            (json!({"sum": "0a"}), ("sum", "0b"), "web db"),
            (json!({"rolls": "web"}), ("other", ""), "web"),
        ] {
            let installed = bundle(&render("first", &both)).unwrap();
            let values = with(both, &format!("/{}", new.0), new.1.into());
            let (first, again) = (render("second", &values), render("third", &values));
            let reused =
                reuse_generated(&first, &again, |id, _| Vec::from_iter(installed.original(id)), &[]).unwrap();
            let mut next = bundle(&reused.manifests).unwrap();
            next.keep_checksums(&again, &installed);
            let changed =
                next.specs().iter().zip(installed.specs()).filter(|(new, old)| new.revision != old.revision);
            assert_eq!(Vec::from_iter(changed.map(|(it, _)| &*it.name)).join(" "), expected, "{values}");
        }
    }
}
