//! Keeps other sites out. One can make the browser call this port, frame the page, or point its own name
//! at this machine. It may only link here.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri};

use super::Dashboard;
use crate::http_api::ApiError;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    // A site that links here keeps no handle on the tab.
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The scheme and the host of a shared dashboard, as a browser writes them.
#[derive(Clone, Debug, PartialEq)]
pub struct PublicUrl {
    pub origin: String,
    host: String,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "give a URL such as https://baton.example.com";
        let url: Uri = text.to_lowercase().parse().map_err(|_| EXPECTED)?;
        let (scheme, default_port) = match url.scheme_str() {
            Some("https") => ("https", 443),
            Some("http") => ("http", 80),
            _ => return Err(EXPECTED),
        };
        let port = url.port_u16().filter(|it| *it != default_port).map(|it| format!(":{it}"));
        let host = format!("{}{}", url.host().ok_or(EXPECTED)?, port.unwrap_or_default());
        Ok(Self { origin: format!("{scheme}://{host}"), host })
    }
}

pub async fn guard(State(dashboard): State<Arc<Dashboard>>, request: Request, next: Next) -> Response {
    let settings = &dashboard.settings;
    let admitted = admit(&request, settings.public_url.as_ref())
        .map_err(|why| ApiError(StatusCode::FORBIDDEN, why.into()))
        .and_then(|()| settings.credentials.token(request.headers()).map(drop));
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers =
        HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _)| name);
    name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

fn admit<B>(request: &http::Request<B>, public: Option<&PublicUrl>) -> Result<(), &'static str> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    if !is_loopback(host) && public.is_none_or(|it| !it.host.eq_ignore_ascii_case(host)) {
        return Err(match public {
            Some(_) => "the Host header is not that of --public-url: have the proxy pass it on",
            None => "the dashboard answers only at 127.0.0.1 or localhost",
        });
    }
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    // The page itself holds no data, and nothing in an address makes it act.
    let is_link = is_read
        && request.uri().path() == "/"
        && (header("sec-fetch-mode"), header("sec-fetch-dest")) == (Some("navigate"), Some("document"));
    let own_origin = public.map_or_else(|| format!("http://{host}"), |it| it.origin.clone());
    // A browser names the origin of every write, so one that names none is not from the page.
    let is_own = header("origin").map_or(is_read, |origin| origin == own_origin)
        && header("sec-fetch-site").is_none_or(|site| site == "same-origin" || (is_read && site == "none"));
    if is_link || is_own { Ok(()) } else { Err("the dashboard answers only its own page") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_site_may_link_to_the_page_and_do_nothing_else() {
        let link = "sec-fetch-site=cross-site sec-fetch-mode=navigate sec-fetch-dest=document";
        let frame = "sec-fetch-site=cross-site sec-fetch-mode=navigate sec-fetch-dest=iframe";
        let (local, shared) = (None, Some("https://Baton.example:443/".parse().unwrap()));
        for (public, line, headers, expected) in [
            (&local, "GET localhost:1 /api", "", true),
            (&local, "GET [::1]:1 /api", "sec-fetch-site=none", true),
            (&local, "GET localhost:1 /", link, true),
            (&local, "GET localhost:1 /api", link, false),
            (&local, "POST localhost:1 /", link, false),
            (&local, "GET localhost:1 /", frame, false),
            (&local, "GET localhost.example:1 /", link, false),
            (&local, "GET 127.0.0.1.example /", "", false),
            (&local, "GET localhost:1 /api", "sec-fetch-site=same-site", false),
            (&local, "POST localhost:1 /api", "origin=http://localhost:1 sec-fetch-site=same-origin", true),
            (&local, "POST localhost:1 /api", "origin=http://localhost:2", false),
            (&local, "POST localhost:1 /api", "origin=http://localhost:1 sec-fetch-site=none", false),
            (&local, "POST localhost:1 /api", "origin=null", false),
            (&local, "POST localhost:1 /api", "", false),
            (&shared, "POST baton.example /api", "origin=https://baton.example", true),
            (&shared, "POST localhost:1 /api", "origin=https://baton.example", true),
            (&shared, "POST baton.example /api", "origin=http://baton.example", false),
            (&shared, "GET other.example /", "", false),
        ] {
            let [method, host, path] = Vec::from_iter(line.split(' '))[..] else { unreachable!() };
            let request = http::Request::builder().method(method).uri(path).header("host", host);
            let pairs = headers.split(' ').filter_map(|it| it.split_once('='));
            let request = pairs.fold(request, |request, (name, value)| request.header(name, value));
            let found = admit(&request.body(()).unwrap(), public.as_ref());
            assert_eq!(found.is_ok(), expected, "{line} with {headers}");
        }
    }
}
