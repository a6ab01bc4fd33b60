//! Changes a Release as a command asks: signed, and only if it is still what the command saw.

use std::time::Duration;

use anyhow::Result;
use baton_api::{Phase, Release, keys};
use baton_controller::runtime::{deadline, is_outdated, patch_params};
use baton_core::plan::history::{Commands, Signature};
use baton_core::plan::rollout::State;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Patch, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{HubClient, explain};
use crate::forecast::Announcement;
use crate::view::record_of;

const TRIES: usize = 10;
/// How long a command waits for Baton to take note of the one before, which it would hide.
const WAIT_FOR_OBSERVED: Duration = Duration::from_secs(2);

/// What a command may rest on. Counts of pods and the like change all the time, and are not a part.
fn preconditions(release: &Release) -> impl PartialEq {
    let status = release.status.clone().unwrap_or_default();
    let outcome =
        record_of(release).map(|it| (it.retired, it.state)).filter(|it| *it != (false, State::Rolling));
    (
        release.uid(),
        release.metadata.generation,
        Commands::of(release),
        outcome,
        status.phase == Some(Phase::Superseded),
    )
}

impl HubClient {
    /// `also_holds` is anything more that must still be true of it.
    pub async fn edit(
        &self,
        shown: &Release,
        also_holds: impl Fn(&Release) -> bool,
        change: impl Fn(&mut Release),
    ) -> Result<Release> {
        self.write_signed(shown, |now| preconditions(now) == preconditions(shown) && also_holds(now), change)
            .await
    }

    /// For a change that only tells the history who made the Release, and so rests on nothing.
    pub async fn sign(&self, release: &Release, change: impl Fn(&mut Release)) -> Result<Release> {
        self.write_signed(release, |now| now.uid() == release.uid(), change).await
    }

    async fn write_signed(
        &self,
        shown: &Release,
        holds: impl Fn(&Release) -> bool,
        change: impl Fn(&mut Release),
    ) -> Result<Release> {
        let (name, (api, review)) =
            (shown.name_any(), (Api::all(self.client.clone()), SelfSubjectReview::default()));
        // Not knowing who we are costs only the name in the history.
        let user = deadline(api.create(&PostParams::default(), &review))
            .await
            .ok()
            .and_then(|it| it.status?.user_info?.username);
        self.answered(shown, WAIT_FOR_OBSERVED).await;
        let refusal = |why: &str| {
            self.refusal(Announcement::new(format!("{name} {why}, so nothing was done.")).offer_status(shown))
        };
        for _ in 0..TRIES {
            let before = deadline(self.releases().get(&name)).await?;
            if !holds(&before) || !self.dialog.is_as_seen(&before) {
                return Err(refusal("has changed since it was read"));
            }
            let mut after = before.clone();
            change(&mut after);
            let changed = after
                .annotations()
                .iter()
                .filter(|(key, value)| before.annotations().get(*key) != Some(value));
            let mut annotations =
                serde_json::Value::from_iter(changed.map(|(key, value)| (key.clone(), value.clone())));
            for removed in before.annotations().keys().filter(|key| !after.annotations().contains_key(*key)) {
                annotations[removed] = serde_json::Value::Null;
            }
            annotations[keys::SIGNED] =
                json!(user.as_ref().map(|_| json!(Signature::of_edit(&before, &after)).to_string()));
            annotations[keys::SIGNED_BY] = json!(user);
            let mut patch = json!({"metadata": {"resourceVersion": before.resource_version(), "annotations": annotations}, "spec": {}});
            for field in ["targetStep", "aborted"]
                .into_iter()
                .filter(|field| json!(after.spec)[field] != json!(before.spec)[field])
            {
                patch["spec"][field] = json!(after.spec)[field].take();
            }
            match deadline(self.releases().patch(&name, &patch_params(), &Patch::Merge(patch))).await {
                Err(error) if is_outdated(&error) => {}
                written => return written.map_err(|error| self.failed_write(error, shown)),
            }
        }
        Err(refusal("keeps changing"))
    }

    /// A write that got no answer, or only a server's error, may still have been made.
    pub fn failed_write(&self, error: kube::Error, release: &Release) -> anyhow::Error {
        if matches!(&error, kube::Error::Api(status) if status.code < 500) {
            return error.into();
        }
        let why = format!("{}. The hub may have taken the command all the same.", explain(&error));
        self.refusal(Announcement::new(why).offer_status(release))
    }
}
