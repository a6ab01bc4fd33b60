//! A pod that waits for a volume, or fails its probe, says why only in its Events.

use baton_core::model::{Cause, NOT_READY, Report, STARTING};
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};

use crate::runtime::deadline;

/// Puts what Events say in place of the vaguest causes. Returns whether there were any such.
pub async fn explain_waiting_pods(client: &Client, namespace: &str, report: &mut Report) -> bool {
    let is_vague = |cause: &Cause| cause.reason == STARTING || cause.reason == NOT_READY;
    let mut any = false;
    // A pod that is only slow is no trouble, and is not worth a request.
    for release in &mut report.releases {
        let Some(trouble) = release.trouble.as_mut().filter(|trouble| is_vague(&trouble.cause)) else {
            continue;
        };
        let Some((pod, _)) = release.sad_pods.iter().find(|(_, cause)| is_vague(cause)) else { continue };
        any = true;
        let params = ListParams::default().fields(&format!("involvedObject.name={pod},type=Warning"));
        // The vague cause is still true, so a failure here must not hold up the rollout.
        let Ok(events) = deadline(Api::<Event>::namespaced(client.clone(), namespace).list(&params)).await
        else {
            continue;
        };
        let latest =
            events.items.iter().filter_map(|event| Some((event.last_timestamp.as_ref(), cause(event)?)));
        if let Some((_, found)) = latest.max_by_key(|(when, _)| *when) {
            let pod = pod.clone();
            release
                .sad_pods
                .iter_mut()
                .filter(|(name, _)| *name == pod)
                .for_each(|(_, cause)| *cause = found.clone());
            trouble.cause = found;
        }
    }
    any
}

fn cause(event: &Event) -> Option<Cause> {
    let (reason, message) = (event.reason.as_deref()?, event.message.as_deref()?);
    match reason {
        "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox" => Some(Cause::new(reason, message)),
        // What follows the colon can be a command's output or a response's body.
        "Unhealthy" => Some(Cause::new(NOT_READY, message.split(':').next()?)),
        _ => None,
    }
}
