//! What live config keeps from one release to the next.

use baton_api::keys;
use serde_json::Value;

use super::{Bundle, Content, Invalid, Origin, Source, references};
use crate::model::ObjectId;

/// On a Secret that has values, and is live because an earlier release shipped it empty.
const SHIPPED_EMPTY: &str = "baton.dev/shipped-empty";

impl Bundle {
    /// The content and the metadata of live config from its manifests.
    fn own_live(&self, id: &ObjectId) -> Option<(&Content, &Value)> {
        match &self.live.iter().find(|it| it.id == *id)?.origin {
            Origin::Manifests { content, metadata } => Some((content, metadata)),
            Origin::Hub(_) => None,
        }
    }

    /// The Secret that `manifest` is, if this release leaves it to a program, and `manifest` has
    /// values and still leaves room for the program's.
    fn left_to_a_program(&self, manifest: &Value) -> Option<ObjectId> {
        let id = ObjectId::of(manifest).filter(ObjectId::is_secret)?;
        let ((own, metadata), next) = (self.own_live(&id)?, Source::read(&id, manifest)?);
        let annotations = &metadata["annotations"];
        let is_left = (own.is_empty_secret() && annotations[keys::CONFIG_MODE].is_null())
            || annotations[SHIPPED_EMPTY] == "true";
        let has_room = own.empty_keys().next().is_none()
            || own.empty_keys().any(|key| next.content.empty_keys().any(|it| it == key));
        (is_left && has_room && next.mode.is_none() && !next.content.is_empty_secret()).then_some(id)
    }

    /// Marks such Secrets in the next release's chart as live, since a chart may have no way to annotate them.
    pub fn keep_filled_secrets_live(&self, manifests: &mut [Value]) {
        for manifest in manifests.iter_mut().filter(|it| self.left_to_a_program(it).is_some()) {
            let annotations = &mut manifest["metadata"]["annotations"];
            (annotations[keys::CONFIG_MODE], annotations[SHIPPED_EMPTY]) = ("Live".into(), "true".into());
        }
    }

    /// Refuses a `next` release, from these manifests, whose pods would not get what the program has written.
    pub fn check_filled_secrets(&self, manifests: &[Value], next: &Self) -> Result<(), Invalid> {
        let is_pinned = |id: &ObjectId| next.pinned.iter().any(|it| it.id.is_secret() && it.name == id.name);
        let lost = manifests.iter().filter_map(|it| self.left_to_a_program(it)).find(is_pinned);
        lost.map_or(Ok(()), |id| Err(Invalid::FilledSecret(id)))
    }

    /// Adds the keys of a live object that this release has and its pods need, where `content` lacks them.
    /// A pod that takes the whole of an empty Secret needs them all.
    pub fn keep_needed_keys(&self, id: &ObjectId, content: &mut Content) {
        let Some((own, _)) = self.own_live(id) else { return };
        let manifests =
            self.workloads.iter().map(|it| &it.manifest).chain(self.shared.iter().map(|it| &it.manifest));
        let uses: Vec<_> =
            manifests.flat_map(|it| references(it.clone())).filter(|it| it.id == *id).collect();
        content.add_from(own, |key| {
            uses.iter()
                .any(|it| it.keys.iter().any(|it| it == key) || (it.keys.is_empty() && own.is_empty_secret()))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::tests::{deployment, with};
    use super::*;

    /// A pod that mounts these keys of a Secret, or all of it.
    fn manifests(keys: &[&str], data: Value) -> [Value; 2] {
        let items = Value::from_iter(keys.iter().map(|key| json!({"key": key, "path": key})));
        let volumes = json!([{"name": "v", "secret": {"secretName": "it", "items": items}}]);
        [
            with(deployment("web"), "/spec/template/spec/volumes", volumes),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "it"}, "stringData": data}),
        ]
    }

    fn bundle(manifests: &[Value]) -> Bundle {
        Bundle::from_manifests("shop", "shop", manifests).unwrap()
    }

    #[test]
    fn a_secret_that_a_program_may_have_filled_is_pinned_only_when_that_is_asked_for() {
        for (first, next, is_left) in [
            (json!({"key": ""}), json!({"key": "", "user": "a"}), true),
            (json!({}), json!({"user": "a"}), true),
            (json!({"key": ""}), json!({"key": "given", "other": ""}), false),
            (json!({"key": "", "user": "a"}), json!({"key": "", "user": "b"}), false),
        ] {
            let (mut incumbent, next) = (bundle(&manifests(&[], first)), manifests(&[], next));
            assert_eq!(
                incumbent.check_filled_secrets(&next, &bundle(&next)).is_err(),
                is_left,
                "{}",
                next[1]
            );
            for mode in ["Live", "Pinned"] {
                let mut asked = next.clone();
                asked[1]["metadata"]["annotations"][keys::CONFIG_MODE] = mode.into();
                incumbent.keep_filled_secrets_live(&mut asked);
                assert_eq!(incumbent.check_filled_secrets(&asked, &bundle(&asked)), Ok(()));
                assert_eq!(bundle(&asked).live.is_empty(), mode == "Pinned");
            }
            for _release in 0..2 {
                let mut rendered = next.clone();
                incumbent.keep_filled_secrets_live(&mut rendered);
                incumbent = bundle(&rendered);
                assert_eq!(incumbent.pinned.is_empty(), is_left, "{}", next[1]);
            }
        }
    }

    #[test]
    fn a_key_stays_for_the_pods_that_need_it_and_no_newer_value_is_lost() {
        let id = ObjectId::core("Secret", "it");
        let content = |data| Content::read(&id, &manifests(&[], data)[1]).unwrap();
        for (needed, expected) in [
            (&["old", "both"][..], json!({"both": "new", "old": ""})),
            (&["both"], json!({"both": "new"})),
            (&[], json!({"both": "new", "old": "", "other": ""})),
        ] {
            let mut next = content(json!({"both": "new"}));
            bundle(&manifests(needed, json!({"old": "", "other": "", "both": ""})))
                .keep_needed_keys(&id, &mut next);
            assert_eq!(next, content(expected), "{needed:?}");
        }
    }
}
