//! A patch whose reply is read, since admission may have changed what was sent.

use std::fmt::Debug;

use baton_core::model::{ObjectId, alteration};
use baton_core::plan::moves::Failure;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::deadline;

pub struct Patched<K> {
    /// None if only the dry run was made.
    stored: Option<K>,
    alteration: Option<String>,
}

impl<K> Patched<K> {
    /// An altered object is stored all the same, so it is cached all the same.
    pub fn cache(self, update: impl FnOnce(K)) -> Result<(), MoveError> {
        self.stored.map(update);
        self.alteration.map_or(Ok(()), |what| Err(Failure::Altered(what).into()))
    }
}

impl Executor<'_> {
    /// `expected` has the fields that the patch is meant to set.
    pub(super) async fn patch<K: Clone + Debug + DeserializeOwned + Serialize>(
        &self,
        api: &Api<K>,
        id: &ObjectId,
        params: PatchParams,
        patch: &Patch<&Value>,
        expected: &Value,
    ) -> kube::Result<Patched<K>> {
        if self.dry_run_first {
            let reply = deadline(api.patch(&id.name, &params.clone().dry_run(), patch)).await?;
            if let alteration @ Some(_) = alteration(id, expected, &json!(reply)) {
                return Ok(Patched { stored: None, alteration });
            }
        }
        let reply = deadline(api.patch(&id.name, &params, patch)).await?;
        Ok(Patched { alteration: alteration(id, expected, &json!(reply)), stored: Some(reply) })
    }
}
