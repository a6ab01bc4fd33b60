//! What the moves on workloads and on their pods do to a member.

use std::collections::BTreeSet;
use std::sync::Arc;

use baton_api::WorkloadKind;
use baton_core::bundle::{Bundle, covers};
use baton_core::model::{ObjectId, Pod, PodConfig, Workload, WorkloadRef};
use baton_core::plan::moves::Failure;
use jiff::Timestamp;

use super::{Alteration, Cluster, Request, Set, SetSpec, Template, is_in_set, put, spec_of};

impl Cluster {
    fn bundle(&mut self, release: &str, request: &Request) -> Arc<Bundle> {
        let of_request = || request.artifacts.bundles[release].clone();
        self.bundles.entry(release.into()).or_insert_with(of_request).clone()
    }

    /// Without `replicas` it keeps those that it has.
    pub(super) fn apply_workload(&mut self, version: &WorkloadRef, replicas: Option<u32>, request: &Request) {
        let (id, found) = (version.object(), self.live.workload(version).cloned());
        let replicas =
            if let Some(Alteration::Replicas(to)) = request.alteration { Some(to) } else { replicas };
        let has_set = self.sets.get(&id).map(|set| set.spec.replicas);
        let replicas = match replicas.or(has_set).or(found.as_ref().map(|it| it.replicas)) {
            _ if version.kind == WorkloadKind::DaemonSet => 0,
            None if version.kind.is_deployment() => return,
            replicas => replicas.unwrap_or(1),
        };
        let bundle = self.bundle(&version.release, request);
        let template = if version.kind.is_deployment() {
            // Any other change of its template would restart its pods.
            self.templates.entry(id).or_insert_with(|| Arc::new(Template::new(version, &bundle))).clone()
        } else {
            let template = Arc::new(Template::new(version, &bundle));
            self.write_set(&id, SetSpec { template: template.clone(), replicas });
            template
        };
        let spec = spec_of(version, &bundle);
        let is_unscaled = |it: &&Workload| it.replicas == replicas || it.kind == WorkloadKind::DaemonSet;
        let mut workload = Workload {
            kind: version.kind,
            release: version.owner.clone(),
            name: version.name.clone(),
            full_size: spec.replicas.unwrap_or_default(),
            bounds: bundle.workload(&version.name).and_then(|it| it.bounds),
            replicas,
            scaled_at: found.as_ref().filter(is_unscaled).map_or(request.now, |it| it.scaled_at),
            digest: request.is_incremental.then(|| spec.digest.clone()),
            is_updating: found.as_ref().is_some_and(|it| it.is_updating),
            creation_failure: found.filter(|_| request.is_repair()).and_then(|it| it.creation_failure),
            ..Workload::default()
        };
        show_template(&mut workload, &template);
        put(&mut self.live.workloads, workload, |it| it.is_object_of(version));
        self.show_sets();
    }

    fn write_set(&mut self, id: &ObjectId, spec: SetSpec) {
        self.sets
            .entry(id.clone())
            .and_modify(|set| set.write(spec.clone()))
            .or_insert_with(|| Set::new(spec));
    }

    /// Labels the pods of a set that was a shared object. One at another revision is of the release that wrote that.
    /// It is watched only once its controller has seen the new template, as the old one may make more pods until then.
    pub(super) fn take_over(&mut self, version: &WorkloadRef, request: &Request) -> Result<(), Failure> {
        let id = &version.object();
        let Some(set) = self.sets.get(id).filter(|_| self.live.workload(version).is_none()).cloned() else {
            return Ok(());
        };
        let template = Arc::new(Template::new(version, &self.bundle(&version.release, request)));
        self.change_pods(
            |pod| is_in_set(pod, id) && !super::is_watched(pod),
            |origin| {
                if origin.spec().revision == template.spec().revision {
                    origin.version.clone_from(&template.version);
                    origin.bundle = template.bundle.clone();
                }
                origin.is_shared = false;
            },
        );
        if set.spec.template.is_shared || set.is_unobserved {
            self.write_set(id, SetSpec { template, ..set.spec });
            return Err(Failure::Unfinished(format!(
                "the controller of {id} has yet to see its new template"
            )));
        }
        self.objects.remove(id);
        Ok(())
    }

    /// Writes a StatefulSet or DaemonSet as a shared object.
    pub(super) fn share_set(&mut self, version: &WorkloadRef, request: &Request) {
        let bundle = request
            .artifacts
            .bundles
            .get(&version.release)
            .unwrap_or_else(|| &self.bundles[&version.release]);
        let template = Template { is_shared: true, began_shared: true, ..Template::new(version, bundle) };
        let replicas = template.spec().replicas.unwrap_or_default();
        self.write_set(&version.object(), SetSpec { template: Arc::new(template), replicas });
        self.live.workloads.retain(|it| !it.is_object_of(version));
        self.change_pods(|pod| is_in_set(pod, &version.object()), |origin| origin.is_shared = true);
    }

    /// Its pods go later, as the garbage collector finds them.
    pub(super) fn delete_workloads(&mut self, is_it: impl Fn(&ObjectId) -> bool) {
        self.live.workloads.retain(|it| !is_it(&super::object_of(it)));
        self.templates.retain(|id, _| !is_it(id));
        self.sets.retain(|id, _| !is_it(id));
    }

    /// Like the real move, it first pauses the Deployment, and has to wait until that is observed.
    pub(super) fn update_template(
        &mut self,
        version: &WorkloadRef,
        memberships: &BTreeSet<String>,
        request: &Request,
    ) -> Result<(), Failure> {
        let id = version.object();
        let found = self.live.workloads.iter_mut().find(|it| it.is_object_of(version)).map(Arc::make_mut);
        let Some((workload, template)) = found.zip(self.templates.get_mut(&id).map(Arc::make_mut)) else {
            return Ok(());
        };
        workload.is_updating = !workload.is_updating;
        if workload.is_updating {
            return Err(Failure::Unfinished(format!("{id} is not yet paused")));
        }
        template.set_config(version, &request.artifacts.bundles[&version.release]);
        template.memberships.clone_from(memberships);
        show_template(workload, template);
        self.change_pods(
            |pod| pod.release == version.owner && pod.workload == version.name,
            |origin| origin.memberships.clone_from(memberships),
        );
        Ok(())
    }

    /// Changes what running pods have of their template, and so their labels.
    fn change_pods(&mut self, is_it: impl Fn(&Pod) -> bool, change: impl Fn(&mut Template)) {
        for pod in self.live.pods.iter_mut().filter(|pod| is_it(pod)).map(Arc::make_mut) {
            let origin = Arc::make_mut(self.origins.get_mut(&pod.uid).expect("each pod has an origin"));
            change(origin);
            super::label(pod, origin);
        }
    }

    pub(super) fn set_pod_config(
        &mut self,
        name: &str,
        version: &WorkloadRef,
        was_unhealthy: bool,
        request: &Request,
    ) {
        let Some(pod) = self.pod(name).cloned() else { return };
        let (old_fault, bundle) = (self.fault_of(&pod), &request.artifacts.bundles[&version.release]);
        self.change_pods(|pod| pod.name == name, |origin| origin.set_config(version, bundle));
        let files =
            bundle.spec(version.kind, &version.name).and_then(|it| it.config.clone()).unwrap_or_default();
        let config = PodConfig {
            release: version.config_owner.clone(),
            files,
            changed_at: Some(request.now),
            was_unhealthy,
        };
        self.label(name, |pod| pod.config = Some(config.clone()));
        if self.pod(name).is_some_and(|pod| self.fault_of(pod) != old_fault) {
            self.reloads.push_back((request.now + self.start, pod.uid.clone()));
        }
    }

    /// A program has read its new config, and fails or recovers.
    pub fn reload(&mut self, now: Timestamp) {
        let Some((_, uid)) = self.reloads.pop_front() else { return };
        self.restart_pods(|_, pod| pod.uid == uid && !super::is_pending(pod), usize::MAX, None, now);
    }

    /// Why a disruption budget would not let the pod go.
    pub(super) fn eviction_failure(&self, name: &str) -> Option<Failure> {
        let origin = self.origin(self.pod(name)?);
        let (_, budget) = self.objects.values().find(|(_, it)| covers(&it.manifest, origin.manifest()))?;
        let count = |field: &str| budget.manifest["spec"][field].as_u64().map(|it| it as u32);
        let own = self.live.workloads.iter().filter(|it| it.name == origin.version.name);
        let expected: u32 = own.map(|it| it.replicas).sum();
        let desired =
            count("minAvailable").or(count("maxUnavailable").map(|it| expected.saturating_sub(it)))?;
        let healthy = self.pods_named(&origin.version.name).filter(|pod| pod.is_ready()).count() as u32;
        if desired >= expected {
            return Some(Failure::Refused(format!("{} can never allow the eviction of {name}", budget.id)));
        }
        (healthy <= desired).then(|| Failure::Unfinished(format!("{} allows no eviction now", budget.id)))
    }
}

fn show_template(workload: &mut Workload, template: &Template) {
    workload.services = template.services().map(Into::into).collect();
    workload.memberships.clone_from(&template.memberships);
    workload.config_release = template.labels().1.cloned();
}
