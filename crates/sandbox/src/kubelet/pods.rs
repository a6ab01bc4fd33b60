//! Takes each pod through its life: binding, status, deletion.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::container::Breakage;
use super::faults::{Fault, Faults};
use super::{nodes, status};

/// How often a broken pod is looked at, since its status changes with time.
const TICK: Duration = Duration::from_millis(500);
const BUDGET_POLL: Duration = Duration::from_millis(100);

pub struct Pods {
    client: Client,
    faults: watch::Receiver<Faults>,
    /// The broken pods, by UID.
    broken: Mutex<HashMap<String, Breakage>>,
    next_address: AtomicU32,
}

impl Pods {
    pub fn new(client: Client, faults: watch::Receiver<Faults>) -> Self {
        let next_address = AtomicU32::new(Ipv4Addr::new(10, 244, 0, 2).to_bits());
        Self { client, faults, broken: Mutex::default(), next_address }
    }

    pub async fn sync(&self, pod: &Pod) -> kube::Result<Action> {
        let namespace = pod.namespace().unwrap_or_default();
        let (api, name) = (Api::<Pod>::namespaced(self.client.clone(), &namespace), pod.name_any());
        let uid = pod.uid().unwrap_or_default();
        let fault = self.faults.borrow().of(pod);
        let bound = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
        let unschedulable = matches!(fault, Some((Fault::Unschedulable, _)));

        if let Some(left) = left_of_pre_stop(pod).filter(|_| bound) {
            return Ok(Action::requeue(left));
        }
        // A bound pod cannot become unschedulable, so it is evicted and its replacement is.
        if pod.metadata.deletion_timestamp.is_some() || (bound && unschedulable) {
            if self.is_awaited_by_a_budget(pod).await? {
                return Ok(Action::requeue(BUDGET_POLL));
            }
            self.broken.lock().remove(&uid);
            // A StatefulSet may already have given the name to another pod.
            let this_pod = Preconditions { uid: Some(uid), resource_version: None };
            api.delete(&name, &DeleteParams::default().grace_period(0).preconditions(this_pod)).await?;
            return Ok(Action::await_change());
        }
        if !bound && !unschedulable {
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": name, "uid": uid},
                "target": {"kind": "Node", "name": nodes::choose(pod)},
            });
            let _: Value = api.create_subresource("binding", &name, &PostParams::default(), &binding).await?;
            return Ok(Action::await_change());
        }

        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        let breakage = self.breakage(pod, fault, now).await?;
        let status = if unschedulable {
            status::unschedulable(pod, now)
        } else if pod.owner_references().iter().any(|owner| owner.kind == "Job") {
            status::of_job(pod, breakage, now, || self.allocate_address())
        } else {
            status::on_node(pod, breakage, now, || self.allocate_address())
        };
        if pod.status.as_ref() != Some(&status) {
            let updated = Pod { status: Some(status), ..pod.clone() };
            api.replace_status(&name, &PostParams::default(), &updated).await?;
        }
        Ok(if breakage.is_some() { Action::requeue(TICK) } else { Action::await_change() })
    }

    /// A budget lists an evicted pod by name, until its controller sees that pod stopping. Real pods stop slowly
    /// enough for that. If a StatefulSet's next pod came first, the budget would count it as down for two minutes.
    async fn is_awaited_by_a_budget(&self, pod: &Pod) -> kube::Result<bool> {
        let conditions = pod.status.as_ref().and_then(|it| it.conditions.as_deref()).unwrap_or_default();
        if !conditions.iter().any(|it| it.type_ == "DisruptionTarget") {
            return Ok(false);
        }
        let namespace = pod.namespace().unwrap_or_default();
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), &namespace);
        let budgets = budgets.list(&ListParams::default()).await?;
        let mut evicted = budgets.into_iter().filter_map(|it| it.status?.disrupted_pods);
        Ok(evicted.any(|pods| pods.contains_key(&pod.name_any())))
    }

    /// Remembers since when the pod has had its fault, and emits the fault's Event when it is new.
    async fn breakage(
        &self,
        pod: &Pod,
        fault: Option<(Fault, usize)>,
        now: Timestamp,
    ) -> kube::Result<Option<Breakage>> {
        let uid = pod.uid().unwrap_or_default();
        let Some((fault, container)) = fault else {
            self.broken.lock().remove(&uid);
            return Ok(None);
        };
        let known = self.broken.lock().get(&uid).copied().filter(|known| known.fault == fault);
        if known.is_some() {
            return Ok(known);
        }
        if let Some((reason, message)) = fault.event() {
            self.warn(pod, reason, message, now).await?;
        }
        let breakage = Breakage { fault, container, since: now };
        self.broken.lock().insert(uid, breakage);
        Ok(Some(breakage))
    }

    async fn warn(&self, pod: &Pod, reason: &str, message: &str, now: Timestamp) -> kube::Result<()> {
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(pod.name_any()), ..Default::default() },
            involved_object: pod.object_ref(&()),
            type_: Some("Warning".into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            reporting_component: Some("kubelet".into()),
            ..Default::default()
        };
        let events = Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        events.create(&PostParams::default(), &event).await.map(drop)
    }

    fn allocate_address(&self) -> String {
        Ipv4Addr::from_bits(self.next_address.fetch_add(1, Ordering::Relaxed)).to_string()
    }
}

/// How much longer a deleted pod sleeps in its `preStop`. Without one, its program is taken to stop at once.
fn left_of_pre_stop(pod: &Pod) -> Option<Duration> {
    let containers = pod.spec.as_ref()?.containers.iter();
    let sleep =
        containers.filter_map(|it| Some(it.lifecycle.as_ref()?.pre_stop.as_ref()?.sleep.as_ref()?.seconds));
    // The timestamp is the end of the grace period, not its start.
    let spare = (pod.metadata.deletion_grace_period_seconds? - sleep.max()?).max(0);
    let end = pod.metadata.deletion_timestamp.as_ref()?.0 - SignedDuration::from_secs(spare);
    end.duration_since(Timestamp::now()).try_into().ok()
}
