//! A client whose replies can always be decoded, however deeply someone has nested an object in them.

use axum::body::Bytes;
use baton_core::bundle::nesting::Truncator;
use http::Response;
use http_body_util::BodyExt;
use kube::client::{ClientBuilder, DynBody};
use kube::{Client, Config};
use tower::util::MapResponseLayer;

pub fn client(config: Config) -> kube::Result<Client> {
    Ok(ClientBuilder::try_from(config)?.with_layer(&MapResponseLayer::new(truncate)).build())
}

pub(super) fn truncate(reply: Response<Box<DynBody>>) -> Response<Box<DynBody>> {
    let mut truncator = Truncator::for_decoding();
    let mut truncate = move |chunk: Bytes| truncator.truncate(&chunk).map_or(chunk, Bytes::from);
    reply.map(|body| Box::new(body.map_frame(move |frame| frame.map_data(&mut truncate))) as Box<DynBody>)
}
