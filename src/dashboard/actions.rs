//! Steering from the page, by the code of the commands.
//!
//! A command that has a question stops there, and the reply carries what it has said. The page sends that
//! back as the answer. The command then runs anew, and goes on only if it says the very same again.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;
use baton_api::{Phase, Release};
use baton_controller::runtime::within;
use baton_core::plan::conditions::{HEALTHY, INCUMBENT_HEALTHY};
use baton_core::plan::history::Commands;
use baton_core::plan::rollout::State;
use http::StatusCode;
use k8s_openapi::api::authorization::v1::{SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::index::HUB_PATIENCE;
use super::{AllowedActions, Visitor};
use crate::forecast::is_aborted;
use crate::http_api::{ApiError, access_to_releases, check_names};
use crate::hub::{self, Dialog, Force, HubClient, steer};
use crate::view::{Overview, is_follow, is_unreadable, record_of, trouble};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "camelCase")]
pub enum Action {
    Advance {
        to: String,
    },
    Approve {
        step: String,
    },
    Back {
        to: String,
    },
    Abort,
    Force {
        reason: String,
        #[serde(default)]
        finish: bool,
    },
}

#[derive(Deserialize)]
pub struct Request {
    #[serde(flatten)]
    action: Action,
    /// From the page's data, when the person chose the action.
    seen: String,
    confirmed: Option<Question>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Question {
    lines: Vec<String>,
    question: String,
}

#[derive(Default)]
pub struct Conversation {
    seen: String,
    confirmed: Option<Question>,
    told: Mutex<Vec<String>>,
    asked: Mutex<Option<Question>>,
}

impl Dialog for Conversation {
    fn tell(&self, lines: Vec<String>) -> Result<()> {
        self.told.lock().extend(lines);
        Ok(())
    }

    fn confirm(&self, question: &str) -> Result<()> {
        let now = Question { lines: std::mem::take(&mut self.told.lock()), question: question.into() };
        if self.confirmed.as_ref() != Some(&now) {
            *self.asked.lock() = Some(now);
            bail!("it is not confirmed");
        }
        Ok(())
    }

    fn is_as_seen(&self, release: &Release) -> bool {
        seen_of(release) == self.seen
    }
}

/// What a person's choice may rest on. Counts of pods change all the time, and are not a part.
pub fn seen_of(release: &Release) -> String {
    let status = release.status.as_ref();
    let faults =
        [HEALTHY, INCUMBENT_HEALTHY].map(|it| status.and_then(|status| trouble(status, it)).is_some());
    let outcome = record_of(release).map_or((State::Rolling, false), |it| (it.state, it.retired));
    let awaited = status.and_then(|it| it.awaiting_approval.as_ref());
    json!([release.uid(), release.metadata.generation, Commands::of(release), outcome, awaited, faults])
        .to_string()
}

/// The actions that get a button, each with its default. The command still has the last word.
pub fn offered(release: &Release) -> Vec<Action> {
    let (overview, record) = (Overview::of(release), record_of(release));
    if overview.past || overview.phase == Phase::Invalid || is_unreadable(release) {
        return Vec::new();
    }
    let state = record.as_ref().map_or(State::Rolling, |it| it.state);
    let is_rolling =
        state == State::Rolling && !is_aborted(release) && release.metadata.deletion_timestamp.is_none();
    let step = |index: usize| Some(release.strategy().steps.get(index).filter(|_| is_rolling)?.name.clone());
    let (target, at) = (release.target_index(), record.as_ref().map_or(0, |it| it.step));
    let status = release.status.as_ref();
    let awaited = status.and_then(|it| it.awaiting_approval.clone()).filter(|_| is_rolling);
    // Only the current Release lists clusters.
    let can_go_back = overview.incumbent.is_some() && status.is_some_and(|it| !it.clusters.is_empty());
    let can_abort = !is_follow(release) && !is_aborted(release) && (is_rolling || can_go_back);
    let all = [
        awaited.map(|step| Action::Approve { step }),
        step(target + 1).map(|to| Action::Advance { to }),
        at.min(target).checked_sub(1).and_then(step).map(|to| Action::Back { to }),
        can_abort.then_some(Action::Abort),
        (is_rolling || state == State::Aborting)
            .then(|| Action::Force { reason: String::new(), finish: false }),
    ];
    all.into_iter().flatten().collect()
}

impl AllowedActions {
    fn check(&self, namespace: &str) -> Result<(), String> {
        match self {
            Self::Nowhere => Err("this dashboard is read-only: start it with --allow-actions".into()),
            Self::In(own) if own != namespace => {
                Err(format!("this dashboard acts only in the namespace {own}"))
            }
            Self::In(_) | Self::Anywhere => Ok(()),
        }
    }
}

impl Visitor {
    /// Whether buttons are of any use to them. If the hub does not say, the command will.
    pub async fn may_act(&self, namespace: &str, name: &str) -> bool {
        if self.settings().actions.check(namespace).is_err() {
            return false;
        }
        let resource_attributes = Some(access_to_releases("patch", Some(namespace), Some(name)));
        let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let api = Api::all(self.client.clone());
        let answer = within(HUB_PATIENCE / 2, api.create(&PostParams::default(), &review)).await;
        answer.ok().and_then(|it| it.status).is_none_or(|it| it.allowed)
    }

    pub fn hub(&self, namespace: &str, dialog: Arc<Conversation>) -> HubClient {
        let flags = self.settings().flags.clone();
        HubClient { client: self.client.clone(), namespace: namespace.into(), flags, dialog }
    }
}

async fn run(hub: HubClient, name: String, action: Action) -> Result<()> {
    let given = format!("release/{name}");
    if !hub.dialog.is_as_seen(&hub.release(&given).await?) {
        bail!("{name} has changed since the page showed it, so nothing was done. Look at it again.");
    }
    match action {
        Action::Advance { to } => steer::advance(&hub, &given, Some(&to)).await,
        Action::Approve { step } => steer::approve(&hub, &given, Some(&step)).await,
        Action::Back { to } => steer::back(&hub, &given, Some(&to)).await,
        Action::Abort => steer::abort(&hub, &given, false).await,
        Action::Force { reason, finish } => {
            hub::force(&hub, Force { name: given, reason, finish, yes: false }).await
        }
    }
}

pub async fn act(
    visitor: Visitor,
    Path((namespace, name)): Path<(String, String)>,
    request: Result<Json<Request>, JsonRejection>,
) -> Result<Json<Value>, ApiError> {
    visitor.settings().actions.check(&namespace).map_err(|why| ApiError(StatusCode::FORBIDDEN, why))?;
    check_names([&*namespace, &*name])?;
    let Json(Request { action, seen, confirmed }) =
        request.map_err(|it| ApiError(it.status(), it.body_text()))?;
    let conversation = Arc::new(Conversation { seen, confirmed, ..Conversation::default() });
    let outcome = run(visitor.hub(&namespace, conversation.clone()), name, action).await;
    if let Some(question) = conversation.asked.lock().take() {
        return Ok(Json(json!({"asks": question})));
    }
    match outcome.map_err(anyhow::Error::downcast::<kube::Error>) {
        Ok(()) => Ok(Json(json!({"done": *conversation.told.lock()}))),
        Err(Ok(error)) => Err(error.into()),
        Err(Err(refusal)) => Err(ApiError(StatusCode::CONFLICT, refusal.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_counts_only_for_the_words_that_it_was_given_to() {
        let shown = Question { lines: vec!["v1 is healthy.".into()], question: "Force v2?".into() };
        for (confirmed, line, question, expected) in [
            (Some(&shown), "v1 is healthy.", "Force v2?", true),
            (Some(&shown), "v1 is unhealthy.", "Force v2?", false),
            (Some(&shown), "v1 is healthy.", "Abort v2?", false),
            (None, "v1 is healthy.", "Force v2?", false),
        ] {
            let conversation = Conversation { confirmed: confirmed.cloned(), ..Conversation::default() };
            conversation.tell(vec![line.into()]).unwrap();
            assert_eq!(conversation.confirm(question).is_ok(), expected, "{line} {question}");
            assert_eq!(conversation.asked.lock().is_none(), expected);
        }
    }
}
