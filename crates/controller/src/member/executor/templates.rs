//! Baton's own keys in a Deployment's pod template, which change with no restart.

use std::collections::BTreeSet;

use baton_api::keys;
use baton_core::model::WorkloadRef;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use super::relabel::Relabelling;
use super::{Executor, MoveError};
use crate::member::cached::is_membership;
use crate::runtime::deadline;

impl Executor<'_> {
    pub(super) async fn update_template(
        &self,
        version: &WorkloadRef,
        memberships: &BTreeSet<String>,
    ) -> Result<(), MoveError> {
        let observed = self.own_deployment(version).ok_or(MoveError::Stale)?;
        let found = deadline(self.api::<Deployment>().get_opt(&observed.name)).await?;
        let found =
            found.filter(|it| it.metadata.uid.as_ref() == Some(&observed.uid)).ok_or(MoveError::Stale)?;
        let labels = |present: &Value| {
            let others = present.as_object().into_iter().flatten().filter(|(key, _)| is_membership(key));
            let removed = others.map(|(key, _)| (key.clone(), Value::Null));
            removed.chain(memberships.iter().map(|key| (key.clone(), "true".into()))).collect()
        };
        let change = Relabelling {
            mark: json!({keys::UPDATING: "true"}),
            labels: &labels,
            // A Deployment is not to stay paused for want of a bundle.
            template: self.reload_config(version).unwrap_or_else(|| json!({})),
            resumed: json!({"annotations": {keys::UPDATING: null}}),
        };
        self.relabel(&found, change).await
    }

    pub(super) fn reload_config(&self, version: &WorkloadRef) -> Option<Value> {
        self.artifacts.bundles.get(&version.release)?.reload_config(version)
    }
}

/// Gives a template's metadata the keys that only [`Executor::update_template`] may change, as `found` has them.
/// The labels of Services and budgets are among those if several releases share the Deployment.
pub fn keep_own_keys(metadata: &mut Value, found: &Value, is_kept: bool) {
    // One release's config has one text, so a difference there is an edit, and is undone.
    let has_other_config = metadata["labels"][keys::CONFIG_RELEASE] != found["labels"][keys::CONFIG_RELEASE];
    let stays = |key: &str| {
        key.starts_with(keys::RELEASE_PREFIX)
            || (is_kept && is_membership(key))
            || (has_other_config && (key == keys::CONFIG_RELEASE || key.starts_with(keys::CONFIG_PREFIX)))
    };
    for map in ["labels", "annotations"] {
        if let Some(entries) = metadata.get_mut(map).and_then(Value::as_object_mut) {
            entries.retain(|key, _| !stays(key));
        }
        for (key, value) in found[map].as_object().into_iter().flatten().filter(|(key, _)| stays(key)) {
            metadata[map][key] = value.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_changes_no_key_that_would_restart_pods_for_batons_own_sake() {
        let template = |labels: &[&str], config: &str, text: &str| {
            let mut labels = Value::from_iter(labels.iter().map(|key| (*key, "true")));
            labels[keys::CONFIG_RELEASE] = config.into();
            json!({"labels": labels, "annotations": {"config.baton.dev/a": text}})
        };
        let (old, new, selected) = ("service.baton.dev/old", "budget.baton.dev/new", "release.baton.dev/v2");
        let written = template(&["app", new], "v2", "two");
        for (found, is_kept, expected) in [
            (
                template(&[old, selected, "edit"], "v1", "one"),
                true,
                template(&["app", old, selected], "v1", "one"),
            ),
            (template(&[old, selected], "v1", "one"), false, template(&["app", new, selected], "v1", "one")),
            (template(&["app"], "v2", "edited"), false, written.clone()),
        ] {
            let mut metadata = written.clone();
            keep_own_keys(&mut metadata, &found, is_kept);
            assert_eq!(metadata, expected, "{found}");
        }
    }
}
