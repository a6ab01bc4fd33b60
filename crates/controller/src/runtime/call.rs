//! One call to an API server: its deadline, its parameters, and its error in words.

use std::error::Error;
use std::fmt::Debug;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use baton_api::keys;
use futures::{Stream, stream};
use jiff::Timestamp;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectList, PatchParams, Preconditions};
use serde::de::DeserializeOwned;

/// Longer than the ten seconds that an admission webhook gets by default, so that its error is
/// the one reported.
pub const DEADLINE: Duration = Duration::from_secs(12);

/// The watch normally ends this wait sooner.
pub const AFTER_A_STALE_VIEW: Duration = Duration::from_millis(250);

/// For a failure that is reported in a status, and stops nothing else.
pub const AFTER_A_FAILURE: Duration = Duration::from_secs(3);

/// An apply ignores a version when it creates, and no object that exists has this one. A plain create
/// would give the fields another owner, and a later apply could not remove them.
pub const ONLY_IF_ABSENT: &str = "1";

#[derive(Debug, thiserror::Error)]
#[error("no answer in {} s", .0.as_secs())]
struct Unanswered(Duration);

/// Gives up on a call that hangs.
pub async fn deadline<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(DEADLINE, call).await
}

/// For a call that needs another deadline than the usual one.
pub async fn within<T>(limit: Duration, call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let late = |_| kube::Error::Service(Box::new(Unanswered(limit)));
    tokio::time::timeout(limit, call).await.map_err(late)?
}

/// A list, one page at a time. `limit` is the deadline of each.
pub fn pages<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
    limit: Duration,
) -> impl Stream<Item = kube::Result<ObjectList<K>>> + Unpin {
    Box::pin(stream::try_unfold(Some(params), move |params| async move {
        let Some(params) = params else { return Ok(None) };
        let page = within(limit, api.list(&params)).await?;
        let token = page.metadata.continue_.as_deref().filter(|token| !token.is_empty());
        let next = token.map(|token| params.continue_token(token));
        Ok(Some((page, next)))
    }))
}

/// The pauses between attempts, without end. Jitter can double one, so the longest is 15 s.
pub fn retries() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_millis(7500))
        .with_jitter()
        .without_max_times()
        .build()
}

/// At most an hour, since the wall clock can be set.
pub fn until(time: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_until(time)).unwrap_or_default().min(Duration::from_hours(1))
}

/// What the server said, or else the root cause.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => root_cause(other),
    }
}

/// The innermost error. The layers around it only name libraries.
pub fn root_cause(error: &dyn Error) -> String {
    let innermost = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

/// Whether a write lost a race with another.
pub fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 409)
}

pub fn is_missing(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(keys::FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

pub fn apply_params() -> PatchParams {
    PatchParams::apply(keys::FIELD_MANAGER).force()
}

/// Deletes only the object that was seen, never a later one of the same name.
pub fn if_same(uid: &str) -> DeleteParams {
    DeleteParams::background()
        .preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_grow_to_a_ceiling_and_differ_between_callers() {
        let pauses = || retries().take(100).collect::<Vec<_>>();
        let (one, other) = (pauses(), pauses());
        assert_eq!(one.len(), 100);
        assert!(one[0] <= Duration::from_millis(200));
        assert!(one[99] >= Duration::from_secs(7));
        assert!(one.iter().all(|pause| *pause <= Duration::from_secs(15)));
        assert_ne!(one, other);
    }
}
