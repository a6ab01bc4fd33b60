//! A client whose text arrives as it was sent, and whose replies can always be decoded, however deeply
//! someone has nested an object in them.

use axum::body::Bytes;
use baton_core::bundle::nesting::Truncator;
use baton_core::model::yaml;
use futures::FutureExt;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::{Body, ClientBuilder, DynBody};
use kube::{Client, Config};
use tower::util::{MapRequestLayer, MapResponseLayer};

pub fn client(config: Config) -> kube::Result<Client> {
    let layers = (MapRequestLayer::new(escape), MapResponseLayer::new(truncate));
    Ok(ClientBuilder::try_from(config)?.with_layer(&layers).build())
}

/// kube sends an apply as JSON, and the API server reads it as YAML.
pub(super) fn escape(request: Request<Body>) -> Request<Body> {
    if request.headers().get(CONTENT_TYPE).is_none_or(|it| it != "application/apply-patch+yaml") {
        return request;
    }
    // The body of a patch is in memory.
    request.map(|body| match body.try_clone().and_then(|body| body.collect_bytes().now_or_never()) {
        Some(Ok(json)) => yaml::escape(&json).into_owned().into(),
        _ => body,
    })
}

pub(super) fn truncate(reply: Response<Box<DynBody>>) -> Response<Box<DynBody>> {
    let mut truncator = Truncator::for_decoding();
    let mut truncate = move |chunk: Bytes| truncator.truncate(&chunk).map_or(chunk, Bytes::from);
    reply.map(|body| Box::new(body.map_frame(move |frame| frame.map_data(&mut truncate))) as Box<DynBody>)
}
