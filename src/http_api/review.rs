//! Asks the hub who a caller is, and whether they may read Releases.

use baton_controller::runtime::deadline;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

use super::ApiError;
use super::credentials::{bearer_token, unknown_caller};

/// A 401 is about the controller's credentials here, and the caller must not take it for theirs.
fn own_failure(error: kube::Error) -> ApiError {
    match ApiError::from(error) {
        ApiError(StatusCode::UNAUTHORIZED, why) => ApiError(StatusCode::BAD_GATEWAY, why),
        other => other,
    }
}

pub fn access_to_releases(verb: &str, namespace: Option<&str>, name: Option<&str>) -> ResourceAttributes {
    ResourceAttributes {
        group: Some("baton.dev".into()),
        resource: Some("releases".into()),
        verb: Some(verb.into()),
        namespace: namespace.map(Into::into),
        name: name.map(Into::into),
        ..ResourceAttributes::default()
    }
}

/// Without a name, the caller must be able to list them.
pub async fn may_read(
    client: &Client,
    headers: &HeaderMap,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<(), ApiError> {
    let spec = TokenReviewSpec { token: Some(bearer_token(headers)?.into()), audiences: None };
    let review = deadline(
        Api::all(client.clone())
            .create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }),
    )
    .await
    .map_err(own_failure)?;
    let user = review
        .status
        .filter(|status| status.authenticated == Some(true))
        .and_then(|status| status.user)
        .ok_or_else(unknown_caller)?;

    let verb = if name.is_some() { "get" } else { "list" };
    let denied = format!(
        "{} may not {verb} releases in {}",
        user.username.as_deref().unwrap_or_default(),
        namespace.unwrap_or("every namespace")
    );
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        resource_attributes: Some(access_to_releases(verb, namespace, name)),
        non_resource_attributes: None,
    };
    let review = deadline(
        Api::all(client.clone())
            .create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }),
    )
    .await
    .map_err(own_failure)?;
    if review.status.is_some_and(|status| status.allowed) {
        Ok(())
    } else {
        Err(ApiError(StatusCode::FORBIDDEN, denied))
    }
}
