//! The dashboard: embedded files for the browser, and the JSON that they draw.

mod actions;
mod files;
mod fleet;
mod guard;
mod index;
mod pages;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::routing::{get, post};
use axum::{Router, middleware};
use baton_controller::history::Database;
use http::request::Parts;
use kube::Client;

pub use self::guard::PublicUrl;
use self::index::Indexes;
use crate::http_api::{self, ApiError, Credentials, Reader};

/// Each open page has one or two.
const REQUESTS_AT_ONCE: usize = 256;
const LARGEST_BODY: usize = 64 * 1024;

pub struct Settings {
    pub credentials: Credentials,
    /// The hub's address, for the page's header.
    pub hub: String,
    /// `None` shows every namespace, to those who may list them all.
    pub namespace: Option<String>,
    /// For those who may not, until they name another.
    pub default_namespace: String,
    /// What a suggested command needs, to reach the same hub.
    pub flags: String,
    pub actions: AllowedActions,
    /// Where visitors reach a shared dashboard.
    pub public_url: Option<PublicUrl>,
    pub database: Option<Database>,
}

pub enum AllowedActions {
    Nowhere,
    In(String),
    Anywhere,
}

struct Dashboard {
    settings: Settings,
    indexes: Indexes,
}

/// Who a request is from.
struct Visitor {
    dashboard: Arc<Dashboard>,
    client: Client,
    /// `None` unless the dashboard is shared.
    token: Option<String>,
}

impl FromRequestParts<Arc<Dashboard>> for Visitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, dashboard: &Arc<Dashboard>) -> Result<Self, ApiError> {
        let credentials = &dashboard.settings.credentials;
        Ok(Self {
            dashboard: dashboard.clone(),
            client: credentials.client_for(&parts.headers)?,
            token: credentials.token(&parts.headers)?.map(Into::into),
        })
    }
}

impl Visitor {
    fn settings(&self) -> &Settings {
        &self.dashboard.settings
    }
}

pub fn routes(settings: Settings) -> Router {
    let reader = Reader::Dashboard {
        credentials: settings.credentials.clone(),
        namespace: settings.namespace.clone(),
        flags: settings.flags.clone(),
    };
    let hub = settings.hub.clone();
    let dashboard = Arc::new(Dashboard { settings, indexes: Indexes::default() });
    let own = Router::new()
        .route("/api/v1/fleet", get(fleet::page))
        .route("/api/v1/clusters", get(pages::clusters))
        .route("/api/v1/namespaces/{namespace}/applications/{name}", get(pages::application))
        .route(http_api::HISTORY, get(pages::history))
        .route("/api/v1/namespaces/{namespace}/releases/{name}/page", get(pages::release))
        .route("/api/v1/namespaces/{namespace}/releases/{name}/diff", get(pages::diff))
        .route("/api/v1/namespaces/{namespace}/releases/{name}/actions", post(actions::act))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(dashboard.clone());
    http_api::limited(own, REQUESTS_AT_ONCE)
        .merge(http_api::routes(reader))
        .merge(files::routes())
        .route("/hub", get(async move || hub))
        .layer(middleware::from_fn_with_state(dashboard, guard::guard))
}
