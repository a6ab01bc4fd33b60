//! The fleet page: a row for each application, searched, filtered and paged here so that a reply stays small.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use baton_api::Phase;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Visitor;
use super::index::Entry;
use crate::http_api::{ApiError, check_names};
use crate::view::Overview;

const ROWS: usize = 100;
const MOST_OTHERS: usize = 3;
const MOST_NAMESPACES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Group {
    Trouble,
    Waiting,
    Moving,
    Rest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Words that must all be found.
    q: String,
    namespace: String,
    state: Option<Group>,
    /// From 1.
    page: usize,
}

/// The Releases that still matter, the most urgent first. Of equals the newest comes first, so a sick
/// incumbent is told on the rollout that it holds.
fn live(entry: &Entry) -> Vec<&Overview> {
    let mut live = Vec::from_iter(entry.overviews().filter(|it| !entry.is_past(it)));
    live.sort_by_key(|it| it.urgency());
    live
}

fn group_of(entry: &Entry) -> Group {
    let of_releases = match live(entry).first().map(|it| it.urgency()) {
        Some(0) => Group::Trouble,
        Some(1) => Group::Waiting,
        Some(2) => Group::Moving,
        _ => Group::Rest,
    };
    // A template that makes no Release shows only on the Application.
    match entry.application.as_ref().map(|it| it.phase) {
        Some(Phase::Invalid | Phase::Blocked) => Group::Trouble,
        Some(Phase::Pending) => of_releases.min(Group::Moving),
        _ => of_releases,
    }
}

/// The names of past Releases count, so that one from an old alert can be found.
fn matches(entry: &Entry, words: &[String]) -> bool {
    if words.is_empty() {
        return true;
    }
    let names = entry.overviews().map(|it| it.name.clone());
    let states =
        live(entry).into_iter().map(|it| format!("{} {} {}", it.phase, it.images.join(" "), it.findings));
    let own = format!("{}/{}", entry.key.namespace, entry.key.name);
    let text = Vec::from_iter(names.chain(states).chain([own])).join(" ").to_lowercase();
    words.iter().all(|word| text.contains(word))
}

fn row(group: Group, entry: &Entry) -> Value {
    let mut live = live(entry);
    // A rollout leads its row even where only its incumbent is in trouble, as in a cluster of a later step.
    let is_rollout_of_first =
        |it: &&Overview| it.urgency() < 3 && it.incumbent.as_ref() == Some(&live[0].name);
    if let Some(at) = live.iter().position(is_rollout_of_first).filter(|_| live[0].blame.is_some()) {
        live[..=at].rotate_right(1);
    }
    let release = live.first().copied().or_else(|| entry.overviews().next());
    let others = live.iter().skip(1).take(MOST_OTHERS).map(|it| {
        let is_untold = it.blame.is_some() && live[0].blame.is_none();
        json!({"name": it.name, "phase": it.phase, "findings": is_untold.then_some(&it.findings)})
    });
    json!({
        "namespace": entry.key.namespace,
        "name": entry.key.name,
        "state": group,
        "application": entry.application.as_deref(),
        "release": release.map(|it| entry.shown(it)),
        "others": Value::from_iter(others),
    })
}

fn select(entries: &[Entry], filter: &Filter) -> Value {
    let words = Vec::from_iter(filter.q.split_whitespace().map(str::to_lowercase));
    let found =
        entries.iter().filter(|it| filter.namespace.is_empty() || it.key.namespace == filter.namespace);
    let mut found = Vec::from_iter(found.filter(|it| matches(it, &words)).map(|it| (group_of(it), it)));
    let mut counts = BTreeMap::<_, usize>::new();
    found.iter().for_each(|(group, _)| *counts.entry(*group).or_default() += 1);
    found.retain(|(group, _)| filter.state.is_none_or(|it| it == *group));
    found.sort_by_key(|(group, _)| *group);
    let pages = found.len().div_ceil(ROWS).max(1);
    let page = filter.page.clamp(1, pages);
    let items = found.iter().skip((page - 1) * ROWS).take(ROWS).map(|(group, it)| row(*group, it));
    let namespaces = BTreeSet::from_iter(entries.iter().map(|it| &it.key.namespace));
    json!({
        "total": entries.len(),
        "counts": counts,
        "page": page,
        "pages": pages,
        "namespaces": Vec::from_iter(namespaces.into_iter().take(MOST_NAMESPACES)),
        "items": Value::from_iter(items),
    })
}

pub async fn page(
    visitor: Visitor,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let why = "state is trouble, waiting, moving or rest, and page is a number";
    let Query(filter) = filter.map_err(|_| ApiError(StatusCode::BAD_REQUEST, why.into()))?;
    let wanted = Some(filter.namespace.as_str()).filter(|it| !it.is_empty());
    check_names(wanted)?;
    let index = visitor.index(wanted).await?;
    let mut page = select(&index.entries(), &filter);
    page["namespace"] = json!(index.namespace.as_deref().or(wanted));
    page["flags"] = json!(visitor.settings().flags);
    Ok(Json(page))
}

#[cfg(test)]
mod tests {
    use baton_api::Phase::*;
    use baton_controller::runtime::Item;
    use baton_core::model::AppKey;

    use super::*;
    use crate::view::application::ApplicationView;
    use crate::view::tests::overview;

    /// The phases are those of its Releases, the oldest first.
    fn entry(name: &str, own: Option<Phase>, phases: &[Phase]) -> Entry {
        let releases = phases.iter().enumerate().rev().map(|(order, phase)| {
            let mut own = overview(name, order as u32, *phase);
            own.incumbent = order.checked_sub(1).map(|it| format!("{name}-{it}"));
            let value = own.into();
            Item { name: String::new(), uid: String::new(), version: 0, generation: None, value }.into()
        });
        let application = own.map(|phase| {
            ApplicationView {
                phase,
                release: None,
                findings: String::new(),
                remedies: Vec::new(),
                follows: false,
            }
            .into()
        });
        Entry {
            key: AppKey { namespace: "n".into(), name: name.into() },
            application,
            releases: releases.collect(),
        }
    }

    #[test]
    fn an_application_is_shown_by_the_release_that_needs_a_person_most() {
        for (own, phases, state, shown) in [
            (None, &[Invalid, Complete][..], "rest", Some("a-1")),
            (None, &[Complete, Invalid], "trouble", Some("a-1")),
            (None, &[Degraded, IncumbentUnhealthy], "trouble", Some("a-1")),
            (None, &[Complete, WaitingForCommand, Queued], "waiting", Some("a-1")),
            (None, &[Superseded, Complete, Soaking], "moving", Some("a-2")),
            (None, &[ClusterUnreachable, WaitingForCommand], "trouble", Some("a-1")),
            (None, &[Degraded, Aborted], "trouble", Some("a-0")),
            (None, &[Superseded], "rest", Some("a-0")),
            (Some(Invalid), &[Complete], "trouble", Some("a-0")),
            (Some(Pending), &[], "moving", None),
        ] {
            let row = &select(&[entry("a", own, phases)], &Filter::default())["items"][0];
            assert_eq!(
                (&row["state"], &row["release"]["name"]),
                (&json!(state), &json!(shown)),
                "{phases:?}"
            );
        }
    }

    #[test]
    fn four_thousand_applications_make_a_small_page_that_starts_with_the_trouble() {
        let phase = |index| if index == 3999 { Degraded } else { Complete };
        let all =
            Vec::from_iter((0..4000).map(|it| entry(&format!("app{it:04}"), None, &[Superseded, phase(it)])));
        let page = select(&all, &Filter::default());
        assert_eq!((&page["counts"], &page["pages"]), (&json!({"trouble": 1, "rest": 3999}), &json!(40)));
        assert!(page["items"][0]["name"] == "app3999" && page.to_string().len() < 64 * 1024);
        for (filter, first, rows) in [
            (json!({"q": "APP0123-0"}), Some("app0123"), 1),
            (json!({"q": "app3 degraded"}), Some("app3999"), 1),
            (json!({"state": "rest", "page": 99}), Some("app3900"), 99),
            (json!({"namespace": "other"}), None, 0),
        ] {
            let items = select(&all, &serde_json::from_value(filter.clone()).unwrap())["items"].take();
            assert_eq!(
                (items[0]["name"].as_str(), items.as_array().unwrap().len()),
                (first, rows),
                "{filter}"
            );
        }
    }
}
