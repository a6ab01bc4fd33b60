//! The read-only JSON API, which the controller and the dashboard both serve.

mod review;

use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use baton_controller::history::Database;
use baton_controller::runtime::explain;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::review::may_read;
use crate::view::{Detail, read};

const AT_ONCE: usize = 16;
const MOST_ROWS: u32 = 1000;

#[derive(Clone)]
pub enum Reader {
    /// With the controller's rights, so each caller is checked.
    Controller(Client, Arc<Database>),
    /// With the user's own, in one namespace or in all. `flags` make a suggested command reach the same hub.
    Dashboard { client: Client, namespace: Option<String>, flags: String },
}

pub struct ApiError(pub StatusCode, pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let is_passed_on = |code: &StatusCode| [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(code);
        let code =
            if let kube::Error::Api(status) = &error { StatusCode::from_u16(status.code).ok() } else { None };
        Self(code.filter(is_passed_on).unwrap_or(StatusCode::BAD_GATEWAY), explain(&error))
    }
}

impl Reader {
    async fn client_for(
        &self,
        headers: &HeaderMap,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<&Client, ApiError> {
        // Each goes into a path on the hub.
        let is_name = |it: &str| {
            !it.starts_with('.')
                && it.len() <= 253
                && it.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        if !namespace.into_iter().chain(name).all(is_name) {
            return Err(ApiError(
                StatusCode::BAD_REQUEST,
                "that is not a name that Kubernetes allows".into(),
            ));
        }
        match self {
            Self::Controller(client, _) => may_read(client, headers, namespace, name).await.map(|()| client),
            Self::Dashboard { client, .. } => Ok(client),
        }
    }
}

pub fn routes(reader: Reader) -> Router {
    Router::new()
        .route("/api/v1/releases", get(list))
        .route("/api/v1/namespaces/{namespace}/releases", get(list))
        .route("/api/v1/namespaces/{namespace}/releases/{name}", get(one))
        .route("/api/v1/namespaces/{namespace}/applications/{name}/history", get(history))
        .layer(middleware::from_fn_with_state(Arc::new(Semaphore::new(AT_ONCE)), limit_concurrency))
        .with_state(reader)
}

async fn limit_concurrency(
    State(slots): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let _slot = slots.try_acquire().map_err(|_| {
        ApiError(StatusCode::TOO_MANY_REQUESTS, format!("at most {AT_ONCE} requests at once"))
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
    Ok(Json(json!({"items": read::overviews(client, namespace.as_deref()).await?})))
}

async fn one(
    State(reader): State<Reader>,
    Path((namespace, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Json<Detail>, ApiError> {
    let client = reader.client_for(&headers, Some(&namespace), Some(&name)).await?;
    let release = read::release(client, &namespace, &name).await?;
    let mut detail = read::detail(client, &release).await?;
    if let Reader::Dashboard { flags, .. } = &reader {
        detail.next.iter_mut().for_each(|next| next.command += flags);
    }
    Ok(Json(detail))
}

#[derive(Deserialize)]
struct Page {
    limit: Option<u32>,
    before: Option<Timestamp>,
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
    let limit = page.limit.unwrap_or(MOST_ROWS);
    if limit > MOST_ROWS {
        return Err(ApiError(StatusCode::BAD_REQUEST, format!("limit is at most {MOST_ROWS}")));
    }
    let rows = database.of_application(&namespace, &application, page.before, limit);
    let rows = rows.await.map_err(|_| {
        ApiError(StatusCode::SERVICE_UNAVAILABLE, "the history database cannot be read".into())
    })?;
    Ok(Json(json!({"items": rows})))
}
