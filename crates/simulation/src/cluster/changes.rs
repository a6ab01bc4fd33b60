//! What people, faults and autoscalers do in a member.

use baton_core::model::ObjectId;
use std::sync::Arc;

use baton_api::WorkloadKind;
use baton_core::bundle::{Form, job_name};
use baton_core::model::{ADOPTED, WorkloadRef};
use jiff::Timestamp;

use super::{Cluster, Template, WEB, is_called, is_pending, state_after_start};
use crate::script::{Change, PodFault};

impl Cluster {
    pub fn apply_change(&mut self, change: &Change, now: Timestamp) {
        match change {
            Change::Break { name, fault, running } => {
                self.broken.insert(name.clone(), *fault);
                self.break_pods(name, *fault, *running, now);
            }
            Change::BreakPods(release, count) => self.break_pods(release, PodFault::Crash, *count, now),
            Change::Fix(name) => {
                self.broken.retain(|broken, _| name.as_ref().is_some_and(|name| name != broken));
                self.restart_pods(
                    |cluster, pod| !pod.is_ready() && !is_pending(pod) && cluster.fault_of(pod).is_none(),
                    usize::MAX,
                    None,
                    now,
                );
            }
            Change::Refuse(name) => _ = self.refused.insert(name.clone()),
            Change::RaiseReplicas(replicas) => self.raised_replicas = Some(*replicas),
            Change::AlterSelectors => self.alters_selectors = true,
            Change::TakeTurns(release, count) => {
                let mut turns = 0..*count;
                for pod in self.live.pods.iter_mut().filter(|pod| pod.release == *release) {
                    let fault = (pod.is_ready() || turns.next().is_none()).then_some(PodFault::NeverReady);
                    Arc::make_mut(pod).state = state_after_start(pod, fault, &self.origins[&pod.uid], now);
                }
            }
            Change::Allow => {
                self.refused.clear();
                (self.raised_replicas, self.alters_selectors) = (None, false);
                for workload in self.live.workloads.iter_mut().filter(|it| it.creation_failure.is_some()) {
                    Arc::make_mut(workload).creation_failure = None;
                }
            }
            Change::Run(bundle) => {
                let template = Arc::new(Template::new(
                    &WorkloadRef::own(WorkloadKind::Deployment, WEB, ADOPTED),
                    bundle,
                ));
                let mut start = |_| {
                    let mut pod = self.new_pod(&template, now);
                    pod.state = state_after_start(&pod, None, &template, now);
                    Arc::new(pod)
                };
                let pods = (0..bundle.workloads[0].full_size).map(&mut start).collect();
                self.unmanaged = Some((bundle.clone(), pods));
            }
            Change::Autoscale(replicas) => {
                for (release, autoscaler) in Vec::from_iter(self.autoscalers().cloned()) {
                    let bound = |field: &str| {
                        autoscaler.manifest["spec"][field]
                            .as_u64()
                            .filter(|_| autoscaler.form == Form::Copy)
                            .map(|it| it as u32)
                    };
                    self.scale(
                        &release,
                        bound("minReplicas")
                            .unwrap_or(0)
                            .max(*replicas)
                            .min(bound("maxReplicas").unwrap_or(u32::MAX)),
                    );
                }
            }
            Change::Pause(name, replicas) => {
                if let Some((release, object)) =
                    self.objects.values_mut().find(|(_, it)| it.id.is_scaled_object() && it.id.name == *name)
                {
                    let pause = [("autoscaling.keda.sh/paused-replicas".into(), replicas.to_string())].into();
                    *object = Arc::new(object.with_pause(&pause));
                    let release = release.clone();
                    self.scale(&release, *replicas);
                }
            }
            Change::OtherService(name) => {
                Arc::make_mut(&mut self.live.other_services)
                    .insert(name.clone(), [("app".into(), WEB.into())].into());
            }
            Change::PodsStopIn(time) => self.stop = *time,
            Change::Scale(release, replicas) => self.scale(release, *replicas),
            Change::Remove(name) => {
                self.delete_workloads(|id| id.name == *name);
                self.live.services.retain(|it| it.name != *name);
                self.live.release_services.retain(|it| it.name != *name);
                self.jobs.retain(|(release, hook), _| job_name(release, hook) != *name);
            }
            Change::Drain(name) => {
                let pod = self.pod(name).or(self.pods_named(name).next()).cloned();
                if let Some(pod) = pod {
                    self.delete_pod(&pod, now);
                }
            }
            Change::AddNode => {
                self.nodes += 1;
                self.show_sets();
            }
            Change::Offer(name) => self
                .foreign
                .extend(["Service", "ServiceAccount"].map(|kind| (ObjectId::core(kind, name), true))),
            Change::Take(name) => {
                let offered =
                    self.objects.values().find(|(_, it)| it.id.name == *name && it.handed_to().is_some());
                offered.map(|(_, it)| it.id.clone()).inspect(|id| self.give_away(id, false));
            }
            Change::CreateSecret => self.has_secret = true,
            Change::Gateway(answer) => self.route.answer = *answer,
            Change::PodsStartIn(time) => self.start = *time,
        }
        self.reselect();
    }

    fn break_pods(&mut self, name: &str, fault: PodFault, count: usize, now: Timestamp) {
        self.restart_pods(|_, pod| is_called(pod, name), count, Some(fault), now);
    }

    fn scale(&mut self, release: &str, replicas: u32) {
        for workload in self.live.workloads.iter_mut().filter(|it| it.release == release && it.name == WEB) {
            let workload = Arc::make_mut(workload);
            (workload.replicas, workload.edited) = (replicas, true);
        }
    }
}
