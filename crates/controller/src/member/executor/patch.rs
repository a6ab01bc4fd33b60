//! A patch whose reply is read, since admission may have changed what was sent.

use std::fmt::Debug;

use baton_core::model::{ObjectId, alteration};
use baton_core::plan::moves::Failure;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Executor, MoveError};
use crate::runtime::{apply, deadline};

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
    pub(super) async fn patch<K: Resource + Clone + Debug + DeserializeOwned + Serialize>(
        &self,
        api: &Api<K>,
        id: &ObjectId,
        params: PatchParams,
        patch: &Patch<&Value>,
        expected: &Value,
    ) -> kube::Result<Patched<K>> {
        if self.dry_run_first {
            let reply = send(api, id, &params.clone().dry_run(), patch).await?;
            if let alteration @ Some(_) = alteration(id, expected, &json!(reply)) {
                return Ok(Patched { stored: None, alteration });
            }
        }
        let reply = send(api, id, &params, patch).await?;
        Ok(Patched { alteration: alteration(id, expected, &json!(reply)), stored: Some(reply) })
    }
}

async fn send<K: Resource + Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    id: &ObjectId,
    params: &PatchParams,
    patch: &Patch<&Value>,
) -> kube::Result<K> {
    match patch {
        Patch::Apply(object) => apply(api, &id.name, params, object).await,
        _ => deadline(api.patch(&id.name, params, patch)).await,
    }
}
