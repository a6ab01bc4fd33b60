//! What each move does to a member, and how the member answers. It follows the controller's `member` module.

use std::sync::Arc;

use baton_api::WorkloadKind;
use baton_core::bundle::{Origin, Shared, is_route, job_name, pause_of};
use baton_core::model::{
    ADOPTED, HandoverState, LiveCopy, ObjectId, Observed, ReleaseService, Routing, Selects, Service,
    WorkloadRef,
};
use baton_core::plan::moves::{Artifacts, ConfigMove, Failure, Move};
use jiff::Timestamp;

use super::{Alteration, Cluster, Job, Request, put};
use crate::script::GatewayAnswer;

/// The release that an object is for. An autoscaler is for the one that created its Deployment.
fn owner(release: &str, object: &Shared, view: &Observed) -> String {
    let target = object.scales.as_ref().zip(view.ledger.as_ref());
    target.map_or(release.into(), |(name, ledger)| {
        ledger.workload(WorkloadKind::Deployment, name, release).owner
    })
}

fn foreign(is_offered: bool) -> Failure {
    Failure::Foreign { application: "other".into(), is_offered }
}

impl Cluster {
    /// Why the member would not take the move at all.
    pub fn rejection(&self, write: &Move, view: &Observed) -> Option<Failure> {
        let id = match write {
            Move::Apply { id, .. } | Move::DryRun { id, .. }
                if let Some(is_offered) = self.foreign.get(id) =>
            {
                let handover = view.ledger.as_ref().and_then(|it| it.handover(id));
                let is_taken = *is_offered && handover.is_some_and(|it| it.state == HandoverState::Taken);
                return (!is_taken).then(|| foreign(*is_offered));
            }
            Move::Apply { release, id, object, .. }
                if id.is_scaled_object()
                    && !self.live.workloads.iter().any(|it| it.release == owner(release, object, view)) =>
            {
                return Some(Failure::Refused(format!("{id} has no Deployment")));
            }
            Move::EvictPod { pod, .. } => return self.eviction_failure(pod),
            Move::Remove(id) if id.is_scaled_object() && self.refused.contains(&id.name) => {
                return Some(Failure::Unfinished(format!("{id} is refused its deletion")));
            }
            Move::Remove(id) => {
                let pause = pause_of(&self.objects.get(id)?.1.manifest);
                let is_known =
                    pause.is_empty() || self.live.ledger.as_ref()?.pauses.get(&id.name) == Some(&pause);
                return (!is_known).then_some(Failure::Paused(pause));
            }
            Move::Apply { id, .. }
            | Move::DryRun { id, .. }
            | Move::Config(ConfigMove::Pin { id, .. } | ConfigMove::Follow { id, .. }) => id.clone(),
            Move::ApplyWorkload { workload, .. } => workload.object(),
            Move::RepairWorkload(workload) if !workload.kind.is_deployment() => workload.object(),
            Move::ApplyReleaseService { name, .. } => ObjectId::service(name),
            Move::Config(ConfigMove::Unpin(id) | ConfigMove::Unfollow(id)) => {
                let user = self.live.pods.iter().find(|pod| self.origin(pod).reads.contains(id))?;
                return Some(Failure::InUse(format!("pod {} still uses {id}", user.name)));
            }
            _ => return None,
        };
        let is_taken = self.unmanaged.as_ref().is_some_and(|(bundle, _)| bundle.object(&id).is_some());
        let why = if is_taken { "already exists" } else { "is refused by a policy" };
        (is_taken || self.refused.contains(&id.name)).then(|| Failure::Refused(format!("{id} {why}")))
    }

    /// What the member's policies would change. With `fault`, a webhook adds a replica to a Deployment that
    /// grows or takes one away, or adds a label to a selector.
    pub fn alteration(&self, write: &Move, artifacts: &Artifacts, fault: Option<i32>) -> Option<Alteration> {
        match write {
            Move::ApplyWorkload { workload, .. } if !workload.kind.is_deployment() => None,
            Move::ApplyWorkload { replicas, .. } if self.raised_replicas == Some(*replicas) => {
                Some(Alteration::Replicas(replicas + 1))
            }
            Move::ApplyWorkload { workload, replicas } => {
                let found = self.live.workload(workload);
                let grows = found.is_some_and(|it| it.bounds.is_none() && *replicas > it.replicas);
                let is_new = found.is_none()
                    && *replicas > 0
                    && artifacts.bundles.values().all(|it| it.autoscaler_of(&workload.name).is_none());
                Some(Alteration::Replicas(replicas.saturating_add_signed(fault.filter(|_| grows || is_new)?)))
            }
            Move::Select { .. } | Move::ApplyReleaseService { .. } => {
                (self.alters_selectors || fault.is_some()).then_some(Alteration::Selector)
            }
            _ => None,
        }
    }

    /// Whether the move would only look at something.
    pub fn is_read(&self, write: &Move) -> bool {
        match write {
            Move::Config(ConfigMove::Check(_))
            | Move::DryRun { .. }
            | Move::EvictPod { dry_run: true, .. } => true,
            Move::Apply { id, object, .. } => {
                id.is_definition() && self.objects.get(id).is_some_and(|(_, it)| it.digest == object.digest)
            }
            Move::Hook { release, hook } => self.jobs.contains_key(&(release.clone(), hook.clone())),
            Move::Route(_, routing) => {
                self.route.written.as_ref().map_or(routing.shares.is_empty(), |written| written == routing)
            }
            _ => false,
        }
    }

    pub fn make(&mut self, request: &Request) -> Result<(), Failure> {
        let (bundles, live) = (&request.artifacts.bundles, &mut self.live);
        match request.write {
            Move::Config(write) => return self.configure(write, request.artifacts),
            Move::Hook { release, hook } => return self.run_hook(release, hook, request.now),
            Move::Route(id, routing) => return self.weigh_route(id, routing),
            Move::WriteLedger(ledger) => live.ledger = Some(ledger.clone()),
            Move::DeleteLedger => live.ledger = None,
            Move::DryRun { .. } | Move::EvictPod { dry_run: true, .. } => {}
            Move::Apply { release, id, object, selects } => {
                let is_new = !self.objects.contains_key(id);
                self.apply(release, object, selects.clone(), request);
                if id.is_definition() && is_new {
                    return Err(Failure::Unfinished(format!("{id} is not Established")));
                }
                self.established.extend(id.is_definition().then(|| id.clone()));
            }
            Move::Remove(id) => self.remove(id),
            Move::ApplyWorkload { workload, replicas } => {
                self.take_over(workload, request)?;
                self.apply_workload(workload, Some(*replicas), request);
            }
            Move::RepairWorkload(workload) => {
                self.take_over(workload, request)?;
                self.apply_workload(workload, None, request);
            }
            Move::DeleteWorkload(workload) => self.delete_workloads(|id| *id == workload.object()),
            Move::UpdateTemplate { workload, memberships } => {
                self.update_template(workload, memberships, request)?
            }
            Move::SetPodConfig { pod, workload, was_unhealthy } => {
                self.set_pod_config(pod, workload, *was_unhealthy, request)
            }
            Move::EvictPod { pod, .. } | Move::DeletePod(pod) => {
                if let Some(pod) = self.pod(pod).cloned() {
                    self.delete_pod(&pod, request.now);
                }
            }
            Move::DeleteHooks { release, .. } => self.jobs.retain(|(owner, _), _| owner != release),
            Move::GiveBack { id, .. } => {
                self.give_away(id, true);
                return Err(foreign(true));
            }
            Move::Adopt => self.adopt(request),
            Move::HandBack => self.hand_back(),
            Move::Select { service, selects } => {
                for found in live.services.iter_mut().filter(|it| it.name == *service).map(Arc::make_mut) {
                    (found.selects, found.intact) = (Some(selects.clone()), request.alteration.is_none());
                    found.is_overlapping = false;
                }
            }
            Move::SetTrafficLabel { pod, on } => {
                self.label(pod, |pod| (pod.on, pod.has_low_deletion_cost) = (*on, false))
            }
            Move::LowerDeletionCost(pod) => self.label(pod, |pod| pod.has_low_deletion_cost = true),
            Move::SetReleaseServiceLabel { pod, included } => self
                .label(pod, |pod| (pod.in_release_service, pod.has_low_deletion_cost) = (*included, false)),
            Move::ApplyReleaseService { name, service, release, selects } => {
                let original =
                    bundles[release].service(service).expect("a release has the Service that it copies");
                let copy = ReleaseService {
                    name: name.clone(),
                    service: service.clone(),
                    release: release.clone(),
                    selects: selects.clone(),
                    intact: request.alteration.is_none(),
                    provides: original.provides.clone(),
                };
                put(&mut live.release_services, copy, |it| it.name == *name);
            }
        }
        self.reselect();
        request.alteration.map_or(Ok(()), |alteration| Err(alteration.failure()))
    }

    fn apply(&mut self, release: &str, object: &Shared, selects: Option<Selects>, request: &Request) {
        let Shared { id, provides, .. } = object;
        let is_overlapping = self.foreign.remove(id).is_some() && provides.is_routed();
        if id.is_service() {
            let (selects, provides) =
                (if is_overlapping { Some(Selects::Split) } else { selects }, provides.clone());
            let service =
                Service { name: id.name.clone(), selects, intact: !is_overlapping, is_overlapping, provides };
            put(&mut self.live.services, service, |it| it.name == id.name);
        } else if is_route(id) {
            self.route.written = request.view.ledger.as_ref().map(|ledger| ledger.routes.routing.clone());
        } else if let Some(kind) = object.workload_kind() {
            self.share_set(&WorkloadRef::own(kind, &id.name, release), request);
        }
        self.objects.insert(id.clone(), (owner(release, object, request.view), Arc::new(object.clone())));
    }

    /// The application `other` has the object from now on.
    pub(super) fn give_away(&mut self, id: &ObjectId, is_offered: bool) {
        self.remove(id);
        self.foreign.insert(id.clone(), is_offered);
        self.reselect();
    }

    fn remove(&mut self, id: &ObjectId) {
        if id.is_service() {
            self.live.services.retain(|it| it.name != id.name);
            self.live.release_services.retain(|it| it.name != id.name);
        }
        self.route.written.take_if(|_| is_route(id));
        self.delete_workloads(|it| it == id);
        self.objects.remove(id);
    }

    fn configure(&mut self, write: &ConfigMove, artifacts: &Artifacts) -> Result<(), Failure> {
        match write {
            ConfigMove::Pin { id, .. } => _ = self.live.pinned.insert(id.clone()),
            ConfigMove::Unpin(id) => _ = self.live.pinned.remove(id),
            ConfigMove::Follow { release, id, sequence } => {
                let live = artifacts.bundles[release].live.iter().find(|it| it.id == *id);
                let (source, digest) = match &live.expect("a release has the config that it follows").origin {
                    Origin::Hub(source) => (source.path(), artifacts.live_sources[source].digest.clone()),
                    Origin::Manifests { .. } => ("manifests".into(), String::new()),
                };
                let copy = LiveCopy { sequence: *sequence, digest, followed: source.clone(), source };
                self.live.live.insert(id.clone(), copy);
            }
            ConfigMove::Unfollow(id) => _ = self.live.live.remove(id),
            ConfigMove::Check(need) if self.has_config(&need.id) => {}
            ConfigMove::Check(need) => return Err(Failure::Missing(format!("{} is missing", need.id))),
        }
        Ok(())
    }

    pub fn has_config(&self, id: &ObjectId) -> bool {
        self.objects.contains_key(id)
            || self.live.pinned.contains(id)
            || self.live.live.contains_key(id)
            || (id.is_secret() && self.has_secret)
    }

    fn run_hook(&mut self, release: &str, hook: &str, now: Timestamp) -> Result<(), Failure> {
        let name = job_name(release, hook);
        match self.jobs.entry((release.into(), hook.into())).or_insert(Job::Running(now)) {
            Job::Running(_) => Err(Failure::Unfinished(format!("Job {name} has not ended"))),
            Job::Failed => Err(Failure::HookFailed(format!("Job {name} has failed"))),
            Job::Succeeded => Ok(()),
        }
    }

    fn weigh_route(&mut self, id: &ObjectId, routing: &Routing) -> Result<(), Failure> {
        if self.route.written.is_none() && routing.shares.is_empty() {
            return Ok(());
        }
        self.route.written = Some(routing.clone());
        match self.route.answer {
            GatewayAnswer::Reject => Err(Failure::Refused(format!("{id} is rejected by Gateway edge"))),
            _ if self.route.accepted == self.route.written => Ok(()),
            _ => Err(Failure::Unfinished(format!("Gateway edge has not accepted {id}"))),
        }
    }

    fn adopt(&mut self, request: &Request) {
        let Some((bundle, pods)) = self.unmanaged.take() else { return };
        self.bundles.insert(ADOPTED.into(), bundle.clone());
        self.apply_workload(
            &WorkloadRef::own(WorkloadKind::Deployment, &bundle.workloads[0].name, ADOPTED),
            Some(pods.len() as u32),
            &Request { alteration: None, is_incremental: false, ..*request },
        );
        self.live.pods.extend(pods);
        for object in &bundle.shared {
            self.apply(ADOPTED, object, Some(Selects::Release(ADOPTED.into())), request);
        }
    }

    fn hand_back(&mut self) {
        let Some(bundle) = self.bundles.remove(ADOPTED) else { return };
        bundle.shared.iter().for_each(|object| self.remove(&object.id));
        self.delete_workloads(|id| *id == ObjectId::deployment(&bundle.workloads[0].name));
        let pods = self.live.pods.extract_if(.., |pod| pod.release == ADOPTED).collect();
        self.unmanaged = Some((bundle, pods));
        // The real move waits for the EndpointSlices.
        self.reselect();
        self.live.endpoints.clone_from(&self.selected);
    }
}
