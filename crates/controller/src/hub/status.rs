//! The one way in which a status of any kind is written.

use std::time::Duration;

use kube::Api;
use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use crate::runtime::{Cache, Cacheable, Item, deadline, is_missing, patch_params};

/// The least time between two writes that change only counts.
pub const COUNTS_EVERY: Duration = Duration::from_secs(2);
/// What each application adds to that, while many are moving. So the hub gets the counts of five a second.
const PER_APPLICATION: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// For each reconciler that only writes statuses.
pub const WORKERS: usize = 4;

/// The time between two writes of one application's counts, while so many applications have some to write.
pub fn counts_every(applications: usize) -> Duration {
    PER_APPLICATION
        .saturating_mul(applications.try_into().unwrap_or(u32::MAX))
        .clamp(COUNTS_EVERY, LONGEST_PAUSE)
}

/// Replaces a status, unless the object has changed since it was judged.
pub async fn write<T: Cacheable, U, S: Serialize>(
    api: &Api<T::Object>,
    cache: &Cache<T>,
    item: &Item<U>,
    before: Option<&S>,
    after: &S,
) -> kube::Result<()> {
    let mut status = json!(after);
    null_removed_fields(&json!(before), &mut status);
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": item.version.to_string()}, "status": status}));
    match deadline(api.patch_status(&item.name, &patch_params(), &patch)).await {
        Err(error) if is_missing(&error) => {}
        written => cache.update(&written?),
    }
    Ok(())
}

/// A merge patch keeps what it does not name, at every depth.
fn null_removed_fields(before: &Value, after: &mut Value) {
    let Some((before, after)) = before.as_object().zip(after.as_object_mut()) else { return };
    for (name, old) in before {
        null_removed_fields(old, after.entry(name).or_insert(Value::Null));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_written_less_often_only_while_many_applications_move() {
        let seconds = [0, 1, 10, 50, 100, usize::MAX].map(|it| counts_every(it).as_secs());
        assert_eq!(seconds, [2, 2, 2, 10, 20, 20]);
    }

    #[test]
    fn a_field_that_is_gone_is_removed_at_any_depth() {
        let mut after = json!({"strategy": {"steps": [{}]}});
        null_removed_fields(
            &json!({"batch": {"number": 1}, "strategy": {"preview": true, "steps": [{"a": 1}]}}),
            &mut after,
        );
        assert_eq!(after, json!({"batch": null, "strategy": {"preview": null, "steps": [{}]}}));
    }
}
