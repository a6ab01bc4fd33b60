//! The read-only JSON API, which the controller and the dashboard both serve.

mod credentials;
mod review;

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use baton_controller::history::{Database, Row};
use baton_controller::runtime::explain;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub use self::credentials::Credentials;
pub use self::review::access_to_releases;
use self::review::may_read;
use crate::view::{Detail, read};

const AT_ONCE: usize = 16;
const MOST_ROWS: u32 = 1000;
pub const HISTORY: &str = "/api/v1/namespaces/{namespace}/applications/{name}/history";

#[derive(Clone)]
pub enum Reader {
    /// With the controller's rights, so each caller is checked.
    Controller(Client, Arc<Database>),
    /// With a person's own, in one namespace or in all. `flags` make a suggested command reach the same hub.
    Dashboard { credentials: Credentials, namespace: Option<String>, flags: String },
}

pub struct ApiError(pub StatusCode, pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let is_passed_on = |code: &StatusCode| {
            [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND].contains(code)
        };
        let code =
            if let kube::Error::Api(status) = &error { StatusCode::from_u16(status.code).ok() } else { None };
        Self(code.filter(is_passed_on).unwrap_or(StatusCode::BAD_GATEWAY), explain(&error))
    }
}

/// Each goes into a path on the hub.
pub fn check_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), ApiError> {
    let is_name = |it: &str| {
        !it.starts_with('.')
            && it.len() <= 253
            && it.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    match names.into_iter().all(is_name) {
        true => Ok(()),
        false => Err(ApiError(StatusCode::BAD_REQUEST, "that is not a name that Kubernetes allows".into())),
    }
}

impl Reader {
    async fn client_for(
        &self,
        headers: &HeaderMap,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Client, ApiError> {
        check_names(namespace.into_iter().chain(name))?;
        match self {
            Self::Controller(client, _) => {
                may_read(client, headers, namespace, name).await.map(|()| client.clone())
            }
            Self::Dashboard { credentials, .. } => credentials.client_for(headers),
        }
    }
}

pub fn routes(reader: Reader) -> Router {
    let mut router = Router::new()
        .route("/api/v1/releases", get(list))
        .route("/api/v1/namespaces/{namespace}/releases", get(list))
        .route("/api/v1/namespaces/{namespace}/releases/{name}", get(one));
    // The dashboard has its own, which needs no database.
    if matches!(reader, Reader::Controller(..)) {
        router = router.route(HISTORY, get(history));
    }
    limited(router.with_state(reader), AT_ONCE)
}

/// Refuses the requests beyond `at_once`.
pub fn limited(router: Router, at_once: usize) -> Router {
    router.layer(middleware::from_fn_with_state(
        (Arc::new(Semaphore::new(at_once)), at_once),
        limit_concurrency,
    ))
}

async fn limit_concurrency(
    State((slots, at_once)): State<(Arc<Semaphore>, usize)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let _slot = slots.try_acquire().map_err(|_| {
        ApiError(StatusCode::TOO_MANY_REQUESTS, format!("at most {at_once} requests at once"))
    })?;
    Ok(next.run(request).await)
}

async fn list(
    State(reader): State<Reader>,
    namespace: Option<Path<String>>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    let own = if let Reader::Dashboard { namespace: own, .. } = &reader { own.clone() } else { None };
    let namespace = namespace.map(|it| it.0).or(own);
    let client = reader.client_for(&headers, namespace.as_deref(), None).await?;
    Ok(Json(json!({"items": read::overviews(&client, namespace.as_deref()).await?})))
}

async fn one(
    State(reader): State<Reader>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Json<Detail>, ApiError> {
    let client = reader.client_for(&headers, Some(&namespace), Some(&name)).await?;
    let release = read::release(&client, &namespace, &name).await?;
    let mut detail = read::detail(&client, &release).await?;
    if let Reader::Dashboard { flags, .. } = &reader {
        detail.add_flags(flags);
    }
    Ok(Json(detail))
}

#[derive(Deserialize)]
pub struct Page {
    limit: Option<u32>,
    pub before: Option<Timestamp>,
}

impl Page {
    pub fn limit(&self) -> Result<u32, ApiError> {
        Some(self.limit.unwrap_or(MOST_ROWS))
            .filter(|limit| *limit <= MOST_ROWS)
            .ok_or_else(|| ApiError(StatusCode::BAD_REQUEST, format!("limit is at most {MOST_ROWS}")))
    }

    /// The cause of a failure goes only to the log, since it may name the database.
    pub async fn read(
        &self,
        database: &Database,
        namespace: &str,
        application: &str,
    ) -> Result<Vec<Row>, ApiError> {
        database.of_application(namespace, application, self.before, self.limit()?).await.map_err(|error| {
            tracing::warn!("the history database cannot be read: {error:#}");
            let why = "the history database cannot be read: the server's log has the cause";
            ApiError(StatusCode::SERVICE_UNAVAILABLE, why.into())
        })
    }
}

async fn history(
    State(reader): State<Reader>,
    Path((namespace, application)): Path<(String, String)>,
    Query(page): Query<Page>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    reader.client_for(&headers, Some(&namespace), None).await?;
    let Reader::Controller(_, database) = &reader else {
        return Err(ApiError(StatusCode::NOT_FOUND, "only the controller has the database".into()));
    };
    Ok(Json(json!({"items": page.read(database, &namespace, &application).await?})))
}
