//! The files of `web/`, which are part of the program.

use axum::Router;
use axum::routing::get;

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("web", $path)))),*] };
}

pub fn routes() -> Router {
    let files = embedded![
        "/app.css",
        "/app.js",
        "/actions.js",
        "/address.js",
        "/api.js",
        "/commands.js",
        "/dom.js",
        "/parts.js",
        "/pages/application.js",
        "/pages/clusters.js",
        "/pages/diff.js",
        "/pages/fleet.js",
        "/pages/release.js",
        "/pages/rollout.js",
    ];
    let all = files.into_iter().chain([("/", include_str!("web/index.html"))]);
    all.fold(Router::new(), |router, (path, text)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            _ => "text/html; charset=utf-8",
        };
        router.route(path, get(async move || ([("content-type", kind)], text)))
    })
}
