//! Prepares an apply over an object that exists, so that what was taken out of its source goes.

use baton_api::{WorkloadKind, keys};
use baton_core::bundle::Origin;
use baton_core::bundle::ownership::{Replaces, filled_in, reclaimed};
use baton_core::model::{ADOPTED, ObjectId, annotation, fit_label};
use kube::Api;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::member::copies::users;
use crate::runtime::{deadline, patch_params};

impl Executor<'_> {
    /// The manifest that `found` was last written from, or null if the hub no longer has it.
    /// A snapshot is not one, as it also holds what others have added.
    pub(super) fn last_manifest(&self, id: &ObjectId, found: &ObjectMeta) -> Value {
        let bundles = &self.artifacts.bundles;
        let shared = || {
            let mut versions =
                bundles.iter().filter(|(it, _)| *it != ADOPTED).filter_map(|(_, it)| it.object(id));
            let base = self.observed.ledger.as_ref().and_then(|ledger| ledger.entry(id)?.base.as_deref());
            Some(
                versions
                    .find(|it| [annotation(found, keys::DIGEST), base].contains(&Some(&it.digest)))?
                    .manifest
                    .clone(),
            )
        };
        let live = || {
            let sequence = *users(found).get(&self.application.name)?;
            let release =
                self.observed.ledger.as_ref()?.releases.iter().find(|it| it.sequence == sequence)?;
            match &bundles.get(&release.label)?.live.iter().find(|it| it.id == *id)?.origin {
                Origin::Manifests { content, metadata } => Some(content.manifest(metadata.clone())),
                Origin::Hub(_) => None,
            }
        };
        let set = || {
            let (kind, name) = (WorkloadKind::parse(&id.kind)?, fit_label(&id.name));
            let digest = annotation(found, keys::DIGEST)?;
            let (_, bundle) = bundles.iter().find(|(release, bundle)| {
                *release != ADOPTED && bundle.spec(kind, &name).is_some_and(|it| it.digest == digest)
            })?;
            bundle.manifest(kind, &name).cloned()
        };
        shared().or_else(set).or_else(live).unwrap_or_default()
    }
}

/// Changes no value, so it does no harm if the apply of `object` never follows.
pub async fn prepare_removal(
    api: &Api<DynamicObject>,
    id: &ObjectId,
    found: &DynamicObject,
    object: &mut Value,
    replaces: Replaces<'_>,
) -> Result<(), MoveError> {
    let (live, mut version) = (json!(found), found.metadata.resource_version.clone());
    let filled = filled_in(&live, object, replaces);
    if let Some(owners) = reclaimed(&live, object, replaces) {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version, "managedFields": owners}}));
        let patched = deadline(api.patch(&id.name, &patch_params(), &patch)).await;
        version = patched.map_err(|error| MoveError::of_manifest(id, error))?.metadata.resource_version;
    }
    // A program may change its value at any moment.
    if !filled.is_empty() || object["metadata"]["resourceVersion"].is_string() {
        object["metadata"]["resourceVersion"] = version.into();
    }
    filled.into_iter().for_each(|(key, value)| object["data"][key] = value);
    Ok(())
}
