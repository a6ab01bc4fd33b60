//! The one way in which a status of any kind is written.

use std::time::Duration;

use kube::Api;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use crate::runtime::{Cache, Cacheable, Item, deadline, is_missing, patch_params};

/// The least time between two writes that change only counts.
pub const COUNTS_EVERY: Duration = Duration::from_secs(2);
/// For each reconciler that only writes statuses.
pub const WORKERS: usize = 4;

/// Replaces a status, unless the object has changed since it was judged.
pub async fn write<T: Cacheable, S: Serialize>(
    api: &Api<T::Object>,
    cache: &Cache<T>,
    item: &Item<T>,
    before: Option<&S>,
    after: &S,
) -> kube::Result<()> {
    let mut status = json!(after);
    for field in json!(before).as_object().into_iter().flat_map(|fields| fields.keys()) {
        if status.get(field).is_none() {
            status[field] = Value::Null;
        }
    }
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": item.version.to_string()}, "status": status}));
    match deadline(api.patch_status(&item.name, &patch_params(), &patch)).await {
        Err(error) if is_missing(&error) => {}
        written => cache.update(&written?),
    }
    Ok(())
}
