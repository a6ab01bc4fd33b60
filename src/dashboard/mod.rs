//! The dashboard: three embedded files over the JSON API, for the user's own browser alone.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use http::{HeaderValue, StatusCode};

use crate::http_api;
use crate::http_api::{ApiError, Reader};

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/app.js", "text/javascript; charset=utf-8", include_str!("app.js")),
    ("/app.css", "text/css; charset=utf-8", include_str!("app.css")),
];
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// `hub` is its address, for the page's header.
pub fn routes(reader: Reader, hub: String) -> Router {
    let with_file = |router: Router, (path, kind, text)| {
        router.route(path, get(async move || ([("content-type", kind)], text)))
    };
    FILES
        .into_iter()
        .fold(http_api::routes(reader).route("/hub", get(async move || hub)), with_file)
        .layer(middleware::from_fn(guard))
}

/// Another site can make the browser call this port, or point its own name at this machine.
async fn guard(request: Request, next: Next) -> Result<Response, ApiError> {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    let is_own = matches!(host.rsplit_once(':').map_or(host, |(name, _)| name), "127.0.0.1" | "localhost")
        && header("origin").is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
        && header("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"));
    if !is_own {
        return Err(ApiError(
            StatusCode::FORBIDDEN,
            "the dashboard answers only its own page, at 127.0.0.1 or localhost".into(),
        ));
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend(
        HEADERS.map(|(name, value)| (http::HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    Ok(response)
}
