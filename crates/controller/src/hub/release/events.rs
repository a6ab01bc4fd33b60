//! The Events on a Release: for a new phase, for a force, and for a skipped gate.

use baton_api::{Phase, Release, ReleaseStatus, keys};
use baton_core::model::{AppKey, digest, fit_label};
use baton_core::plan::conditions::{FORCED, GATES_SKIPPED, is_stalled};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};

use crate::hub::store::ReleaseItem;
use crate::runtime::{deadline, explain, is_outdated};

/// That a Release moves when it has just been told to is no news.
fn is_worth_an_event(before: Option<Phase>, after: Phase) -> bool {
    let obeys = after == Phase::Progressing && before.is_none_or(|it| it == Phase::WaitingForCommand);
    before != Some(after) && !obeys
}

pub async fn emit(
    client: &Client,
    application: &AppKey,
    release: &ReleaseItem,
    before: &ReleaseStatus,
    after: &ReleaseStatus,
) {
    let mut news = Vec::new();
    for kind in [FORCED, GATES_SKIPPED] {
        let why = after.message_of(kind).filter(|why| Some(*why) != before.message_of(kind));
        news.extend(why.map(|why| (kind.to_owned(), true, why)));
    }
    if let Some(phase) = after.phase.filter(|phase| is_worth_an_event(before.phase, *phase)) {
        news.push((phase.to_string(), is_stalled(phase), after.message.as_deref().unwrap_or_default()));
    }
    for (reason, warning, message) in news {
        tracing::info!("{application}: {} is {reason}: {message}", release.name);
        // A quota on Events must not hide the status.
        if let Err(error) = create(client, application, release, &reason, warning, message).await {
            tracing::warn!("{application}: cannot write an Event: {}", explain(&error));
        }
    }
}

async fn create(
    client: &Client,
    application: &AppKey,
    release: &ReleaseItem,
    reason: &str,
    warning: bool,
    message: &str,
) -> kube::Result<()> {
    // Named after the status that it follows, so that a second attempt finds the first.
    let occasion = digest(serde_json::json!([release.uid, release.value.status, reason]).to_string());
    let name = format!("{}.{occasion}", fit_label(&release.name));
    let api = Api::<Event>::namespaced(client.clone(), &application.namespace);
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(Release::api_version(&()).into()),
            kind: Some(Release::kind(&()).into()),
            namespace: Some(application.namespace.clone()),
            name: Some(release.name.clone()),
            uid: Some(release.uid.clone()),
            ..ObjectReference::default()
        },
        type_: Some(if warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message.to_owned()),
        source: Some(EventSource { component: Some(keys::FIELD_MANAGER.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    match deadline(api.create(&PostParams::default(), &event)).await {
        Err(error) if is_outdated(&error) => Ok(()),
        created => created.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recovery_has_an_event_and_obeying_a_command_has_none() {
        use Phase::{Complete, IncumbentUnhealthy, Progressing, WaitingForCommand};
        for (before, after, expected) in [
            (None, Progressing, false),
            (Some(WaitingForCommand), Progressing, false),
            (Some(Complete), Complete, false),
            (Some(IncumbentUnhealthy), Progressing, true),
            (Some(WaitingForCommand), IncumbentUnhealthy, true),
            (None, Complete, true),
        ] {
            assert_eq!(is_worth_an_event(before, after), expected, "{before:?} to {after}");
        }
    }
}
