//! Writes that move a shared object from one application to another.

use baton_api::keys;
use baton_core::bundle::Shared;
use baton_core::model::{AppKey, HandoverState, ObjectId, Selects, annotation, label};
use baton_core::plan::moves::{Artifacts, Failure};
use kube::api::ObjectMeta;

use super::{Executor, MoveError};
use crate::runtime::deadline;

impl Executor<'_> {
    /// Whether an object that is not this application's may be written now. An error says whose it is.
    pub(super) fn may_take(&self, shared: &Shared, found: &ObjectMeta) -> Result<(), MoveError> {
        let id = &shared.id;
        let namespace = found.namespace.as_deref().or(label(found, keys::NAMESPACE));
        let Some(owner) = label(found, keys::APPLICATION).filter(|_| namespace == self.namespace()) else {
            return Err(MoveError::not_ours(id, found));
        };
        let foreign = |is_offered| Err(Failure::Foreign { application: owner.into(), is_offered }.into());
        let known =
            self.observed.ledger.as_ref().and_then(|it| it.handover(id)).filter(|it| it.application == owner);
        // Two applications that name each other must not take turns.
        if annotation(found, keys::HAND_TO) == Some(&self.application.name)
            && shared.handed_to() != Some(owner)
        {
            return if known.is_some_and(|it| it.state == HandoverState::Taken) {
                Ok(())
            } else {
                foreign(true)
            };
        }
        let mut versions = self.artifacts.bundles.values().filter_map(|bundle| bundle.object(id));
        let was_given = versions.any(|it| it.handed_to() == Some(owner))
            || known.is_some_and(|it| matches!(it.state, HandoverState::Given { .. }));
        if was_given { foreign(false) } else { Err(MoveError::not_ours(id, found)) }
    }

    /// An object is not deleted while the application that it is offered to is on its way to take it.
    pub(super) fn ensure_nobody_waits_for(&self, id: &ObjectId, found: &ObjectMeta) -> Result<(), MoveError> {
        let Some(name) = annotation(found, keys::HAND_TO) else { return Ok(()) };
        let taker = self.session.observed(&AppKey { name: name.into(), ..self.application.clone() });
        if taker.pods.is_empty() || taker.ledger.as_ref().is_none_or(|it| it.handover(id).is_none()) {
            return Ok(());
        }
        let why = format!(
            "{id} is not deleted, as the application {name} is to take it: finish that rollout, or abort it"
        );
        Err(Failure::Unfinished(why).into())
    }

    /// Writes the object as the application that it came from has it. Succeeds only if that has it no longer.
    pub(super) async fn give_back(&self, id: &ObjectId, forced: bool) -> Result<(), MoveError> {
        let handover =
            self.observed.ledger.as_ref().and_then(|it| it.handover(id)).ok_or(MoveError::Stale)?;
        let giver = &AppKey { name: handover.application.clone(), ..self.application.clone() };
        let observed = &self.session.observed(giver);
        let serving = observed.ledger.as_ref().and_then(|it| it.settled_release());
        let Some((release, bundle)) =
            serving.and_then(|it| Some((&it.label, self.hub.bundle(giver, &it.bundle)?)))
        else {
            return Ok(());
        };
        let Some(shared) = bundle.object(id) else { return Ok(()) };
        let api = self.api_for_shared(shared).await?.api;
        let found =
            deadline(api.get_metadata_opt(&id.name)).await.map_err(|error| MoveError::about(id, error))?;
        if found.is_some_and(|it| self.owns(&it.metadata)) {
            let is_behind =
                |workload: &str| bundle.workload(workload).is_some_and(|it| it.services.contains(&id.name));
            let has_pod = observed.pods.iter().any(|pod| pod.is_ready() && is_behind(&pod.workload));
            if shared.provides.is_routed() && !has_pod && !forced {
                let why = format!(
                    "{id} is to go back to {}, which has no ready pod: fix that, or force",
                    giver.name
                );
                return Err(Failure::Other(why).into());
            }
            let artifacts =
                &Artifacts { bundles: [(release.clone(), bundle.clone())].into(), ..Artifacts::default() };
            let as_giver =
                Executor { application: giver, artifacts, observed, dry_run_first: false, ..*self };
            let selects = shared.provides.is_routed().then_some(&Selects::All);
            as_giver
                .apply_over(release, shared, selects, |found| {
                    self.owns(found).then_some(()).ok_or(MoveError::Stale)
                })
                .await?;
        }
        Err(Failure::Foreign { application: giver.name.clone(), is_offered: true }.into())
    }
}
