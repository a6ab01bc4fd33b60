//! Causes that only Events give: why a pod waits for a volume or fails its probe, and why a set cannot create one.

use std::sync::Arc;

use baton_core::model::{AppKey, Cause, NOT_READY, Observed, Pod, Report, STARTING};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;

use super::session::Session;
use crate::runtime::deadline;

/// A pod is missing for a moment in every replacement, which is not worth a request.
const TIME_TO_CREATE: SignedDuration = SignedDuration::from_secs(2);

impl Session {
    /// A StatefulSet or DaemonSet has no condition for this, as a Deployment does. Returns whether any lacks pods.
    pub(super) async fn explain_missing_pods(&self, application: &AppKey, observed: &mut Observed) -> bool {
        let mut any = false;
        for set in observed.workloads.iter_mut().filter(|it| !it.kind.is_deployment()) {
            let is_own = |pod: &&Arc<Pod>| pod.kind == set.kind && pod.workload == set.name;
            let pods = observed.pods.iter().chain(&observed.stopping_pods).filter(is_own);
            if pods.clone().count() >= set.replicas as usize {
                continue;
            }
            any = true;
            // An earlier failure was of another template, or is over.
            let since = pods.map(|pod| pod.state.created).fold(set.scaled_at, Ord::max);
            let found = self.sets.find(application, set.kind, &set.name);
            let Some((_, uid)) = found.filter(|_| Timestamp::now().duration_since(since) >= TIME_TO_CREATE)
            else {
                continue;
            };
            let latest = self.latest_warning(application, &format!("involvedObject.uid={uid}"), of_set).await;
            Arc::make_mut(set).creation_failure =
                latest.filter(|(at, _)| at.as_second() >= since.as_second()).map(|(_, cause)| cause);
        }
        any
    }

    /// Puts what Events say in place of the vaguest causes. Returns whether there were any such.
    pub(super) async fn explain_waiting_pods(&self, application: &AppKey, report: &mut Report) -> bool {
        let is_vague = |cause: &Cause| cause.reason == STARTING || cause.reason == NOT_READY;
        let mut any = false;
        // A pod that is only slow is no trouble, and is not worth a request.
        for release in &mut report.releases {
            let Some(trouble) = release.trouble.as_mut().filter(|trouble| is_vague(&trouble.cause)) else {
                continue;
            };
            let Some((pod, cause)) = release.sad_pods.iter_mut().find(|(_, cause)| is_vague(cause)) else {
                continue;
            };
            any = true;
            let subject = format!("involvedObject.name={pod}");
            if let Some((_, found)) = self.latest_warning(application, &subject, of_pod).await {
                (*cause, trouble.cause) = (found.clone(), found);
            }
        }
        any
    }

    /// None too if the member does not answer: the vague cause is still true, and the rollout must go on.
    async fn latest_warning(
        &self,
        application: &AppKey,
        subject: &str,
        read: fn(&str, &str) -> Option<Cause>,
    ) -> Option<(Timestamp, Cause)> {
        let api = Api::<Event>::namespaced(self.client.clone(), &application.namespace);
        let events = deadline(api.list(&ListParams::default().fields(&format!("{subject},type=Warning"))))
            .await
            .ok()?;
        let causes = events.items.iter().filter_map(|it| {
            let at = it.last_timestamp.as_ref().map(|at| at.0).unwrap_or_default();
            Some((at, read(it.reason.as_deref()?, it.message.as_deref()?)?))
        });
        causes.max_by_key(|(at, _)| *at)
    }
}

fn of_set(reason: &str, message: &str) -> Option<Cause> {
    (reason == "FailedCreate").then(|| Cause::new(reason, message))
}

fn of_pod(reason: &str, message: &str) -> Option<Cause> {
    match reason {
        "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox" => Some(Cause::new(reason, message)),
        // What follows the colon can be a command's output or a response's body.
        "Unhealthy" => Some(Cause::new(NOT_READY, message.split(':').next()?)),
        _ => None,
    }
}
