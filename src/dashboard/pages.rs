//! What the pages of an application, a Release and the clusters draw.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query};
use baton_api::{Cluster, Release};
use baton_controller::runtime::{Guarded, within};
use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use kube::Api;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Visitor;
use super::actions::{offered, seen_of};
use super::index::{Entry, HUB_PATIENCE};
use crate::http_api::{ApiError, Page, check_names};
use crate::hub::diff::{Diff, Scope};
use crate::view::members::Member;
use crate::view::{read, with_flags};

const READS_AT_ONCE: usize = 8;

/// A namespace and a name.
type Named = Path<(String, String)>;
type Reply = Result<Json<Value>, ApiError>;

fn releases_of(entry: &Entry) -> Value {
    entry.overviews().map(|it| json!(entry.shown(it))).collect()
}

/// What the Application says, with commands that reach the same hub.
fn application_of(entry: &Entry, flags: &str) -> Value {
    let mut application = entry.application.as_deref().cloned();
    application.iter_mut().flat_map(|it| &mut it.remedies).for_each(|line| *line = with_flags(line, flags));
    json!(application)
}

pub async fn application(visitor: Visitor, Path((namespace, name)): Named) -> Reply {
    check_names([&*namespace, &*name])?;
    let (entry, settings) = (visitor.entry(&namespace, &name).await?, visitor.settings());
    // The database may remember one that is gone.
    if entry.releases.is_empty() && entry.application.is_none() && settings.database.is_none() {
        let why = format!("there is no application {name} in the namespace {namespace}");
        return Err(ApiError(StatusCode::NOT_FOUND, why));
    }
    let mut version = DefaultHasher::new();
    entry.releases.iter().for_each(|it| it.version.hash(&mut version));
    Ok(Json(json!({
        "namespace": namespace,
        "name": name,
        "application": application_of(&entry, &settings.flags),
        "releases": releases_of(&entry),
        "version": version.finish().to_string(),
        "hasDatabase": settings.database.is_some(),
    })))
}

/// What the Releases hold, and what the database has besides. The database trails them by a moment.
pub async fn history(visitor: Visitor, Path((namespace, name)): Named, Query(page): Query<Page>) -> Reply {
    check_names([&*namespace, &*name])?;
    let (limit, entry) = (page.limit()?, visitor.entry(&namespace, &name).await?);
    let reads = Vec::from_iter(entry.overviews().map(|it| async {
        read::release(&visitor.client, &namespace, &it.name).await.map(Some).or_else(read::if_missing)
    }));
    let releases: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).try_collect().await?;
    let mut rows = read::history_of(releases.into_iter().flatten().collect());
    let mut warning = None;
    if let Some(database) = &visitor.settings().database {
        match page.read(database, &namespace, &name).await {
            Ok(stored) => rows.extend(stored),
            Err(ApiError(_, why)) => warning = Some(why),
        }
    }
    let mut known = HashSet::new();
    rows.retain(|it| {
        page.before.is_none_or(|before| it.entry.time.0 < before)
            && known.insert((it.release_uid.clone(), it.entry.number))
    });
    rows.sort_by_key(|it| (it.entry.time.0, it.entry.number));
    Ok(Json(json!({"items": rows[rows.len().saturating_sub(limit as usize)..], "warning": warning})))
}

async fn read_release(visitor: &Visitor, namespace: &str, name: &str) -> Result<Release, ApiError> {
    check_names([namespace, name])?;
    let found = within(HUB_PATIENCE, read::release(&visitor.client, namespace, name)).await;
    found.map(Some).or_else(read::if_missing)?.ok_or_else(|| {
        ApiError(StatusCode::NOT_FOUND, format!("there is no Release {name} in the namespace {namespace}"))
    })
}

pub async fn release(visitor: Visitor, Path((namespace, name)): Named) -> Reply {
    let (release, settings) = (read_release(&visitor, &namespace, &name).await?, visitor.settings());
    // The Release is worth showing without its neighbours.
    let neighbours = timeout(HUB_PATIENCE / 2, visitor.entry(&namespace, &release.spec.application));
    let may_act = visitor.may_act(&namespace, &name);
    let (detail, entry, may_act) = tokio::join!(read::detail(&visitor.client, &release), neighbours, may_act);
    let (mut detail, entry) = (detail?, entry.ok().and_then(Result::ok));
    detail.add_flags(&settings.flags);
    if entry.as_ref().is_some_and(|it| it.is_past(&detail.overview)) {
        detail.overview.take_as_past();
    }
    Ok(Json(json!({
        "release": detail,
        "application": entry.as_ref().map(|it| application_of(it, &settings.flags)),
        "releases": entry.as_ref().map_or(json!([]), releases_of),
        "actions": if may_act { offered(&release) } else { Vec::new() },
        "seen": seen_of(&release),
    })))
}

#[derive(Deserialize)]
pub struct Comparing {
    against: Option<String>,
    cluster: Option<String>,
}

pub async fn diff(visitor: Visitor, Path((namespace, name)): Named, Query(with): Query<Comparing>) -> Reply {
    let release = read_release(&visitor, &namespace, &name).await?;
    let hub = visitor.hub(&namespace, Arc::default());
    let scope = Scope { against: with.against, cluster: with.cluster };
    let diff =
        Diff::read(&hub, &release, &scope).await.map_err(|error| match error.downcast::<kube::Error>() {
            Ok(error) => error.into(),
            Err(other) => ApiError(StatusCode::UNPROCESSABLE_ENTITY, other.to_string()),
        })?;
    Ok(Json(
        json!({"against": diff.against(), "ways": diff.ways(), "parts": diff.parts(), "leaves": diff.leaves}),
    ))
}

pub async fn clusters(visitor: Visitor) -> Reply {
    let api = Api::<Guarded<Cluster>>::all(visitor.client.clone());
    let members = within(HUB_PATIENCE, read::pages(&api, |it| Some(Member::of(&it.0.ok()?)))).await?;
    Ok(Json(json!({"items": members})))
}
