//! `baton install`

use anyhow::{Context, Result, bail, ensure};
use baton_api::SYSTEM_NAMESPACE;
use baton_controller::install::{self, Installation};
use baton_controller::runtime::deadline;
use baton_core::model::ObjectId;
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use serde_json::{Value, json};

use super::connection::Connection;
use super::output::{Output, print};
use super::wait::POLL;
use crate::forecast::Announcement;
use crate::hub::HubClient;

const OLDEST_MINOR: u32 = 33;
const CONTROLLER: &str = "baton";

#[derive(clap::Args)]
pub struct Args {
    /// The controller's image, built from the Dockerfile [default: the one that it runs now, or else baton:VERSION]
    #[arg(long)]
    image: Option<String>,
    /// Make the hub its own member, as the Cluster local.
    #[arg(long)]
    single_cluster: bool,
    /// Overwrite what someone else has set on the controller's Deployment, Service or claim.
    #[arg(long)]
    force_conflicts: bool,
    /// Print the objects as YAML, and contact no cluster.
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the controller to be ready.
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = super::duration)]
    timeout: SignedDuration,
}

fn local_cluster() -> Value {
    json!({"apiVersion": "baton.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": "local"}, "spec": {}})
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    let mut installation = Installation::new(args.single_cluster);
    let image = args.image.as_deref();
    ensure!(
        image.is_none_or(|it| !it.is_empty() && !it.contains(char::is_whitespace)),
        "--image is not the name of an image"
    );
    if args.dry_run {
        image.into_iter().for_each(|image| *installation.image() = image.into());
        let Installation { kinds, access, strategies, controller } = installation;
        let all = [kinds, access, controller, strategies]
            .concat()
            .into_iter()
            .chain(args.single_cluster.then(local_cluster));
        return print(&all.map(|it| Output::YAML.render(&it, String::new)).collect::<Result<String>>()?);
    }

    let (server, hub) = (connection.config().await?.cluster_url, connection.open().await?);
    let version = deadline(hub.client.apiserver_version()).await?;
    let is_too_old = version.minor.trim_end_matches('+').parse().is_ok_and(|minor: u32| minor < OLDEST_MINOR);
    ensure!(
        !is_too_old,
        "Baton needs Kubernetes 1.{OLDEST_MINOR} or later, and {server} has {}",
        version.git_version
    );
    let running = deadline(deployments(&hub).get_opt(CONTROLLER)).await?.map(|it| json!(it));
    // The image is asked for by name, so it is no conflict.
    if let Some(running) = &running {
        *installation.image() = running["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    }
    for object in installation.controller.iter().filter(|_| !args.force_conflicts) {
        if let Some(conflict) = install::conflict(&hub.client, object).await? {
            bail!(
                "someone has changed {}, so nothing was changed. {conflict}\n\
                 Upgrade with the kustomization that installed it, or give --force-conflicts to undo those changes.",
                name_of(object)
            );
        }
    }
    image.into_iter().for_each(|image| *installation.image() = image.into());
    let image = installation.image().as_str().unwrap_or_default().to_owned();
    let verb = if running.is_some() { "Upgrading" } else { "Installing" };
    let kept = if running.is_some() && args.image.is_none() {
        ", which it runs now. --image gives it another"
    } else {
        ""
    };
    hub.tell(&Announcement::new(format!("{verb} Baton on {server}, with the image {image}{kept}.")))?;

    installation.apply_kinds(&hub.client).await?;
    install::apply_all(&hub.client, &installation.access).await?;
    for strategy in &installation.strategies {
        match install::conflict(&hub.client, strategy).await? {
            Some(_) => hub.tell(&Announcement::new(format!(
                "{} has been edited, and stays as it is.",
                name_of(strategy)
            )))?,
            None => install::apply_all(&hub.client, std::slice::from_ref(strategy)).await?,
        }
    }
    install::apply_all(&hub.client, &installation.controller).await?;
    let clusters = deadline(hub.clusters().list(&ListParams::default())).await?;
    if args.single_cluster && clusters.iter().all(|it| it.spec.kubeconfig_secret.is_some()) {
        ensure!(
            clusters.iter().all(|it| it.metadata.name.as_deref() != Some("local")),
            "the Cluster local is another cluster"
        );
        install::apply_all(&hub.client, &[local_cluster()]).await?;
    }

    wait_until_ready(&hub, args.timeout).await?;
    let done = Announcement::new("Baton is ready.");
    hub.tell(&match clusters.items.is_empty() && !args.single_cluster {
        // Its --context names the member.
        true => done.say(
            "To add a cluster, make the hub your current context and run baton cluster join --context NAME",
        ),
        false => done.offer("To ship an application", "baton ship APP -f PATH".into()),
    })
}

fn name_of(object: &Value) -> String {
    ObjectId::of(object).map(|id| id.to_string()).unwrap_or_default()
}

fn deployments(hub: &HubClient) -> Api<Deployment> {
    Api::namespaced(hub.client.clone(), SYSTEM_NAMESPACE)
}

async fn wait_until_ready(hub: &HubClient, timeout: SignedDuration) -> Result<()> {
    let mut last = None;
    let ready = async {
        loop {
            let deployment = deadline(deployments(hub).get(CONTROLLER)).await?;
            let pods = Api::<Pod>::namespaced(hub.client.clone(), SYSTEM_NAMESPACE);
            let pods =
                deadline(pods.list(&ListParams::default().labels("app.kubernetes.io/name=baton"))).await?;
            let Some(cause) = why_not_ready(&json!(deployment), &json!(pods.items)) else {
                return anyhow::Ok(());
            };
            if last.as_ref() != Some(&cause) {
                hub.tell(&Announcement::new(format!("Waiting for the controller: {cause}")))?;
                last = Some(cause);
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(timeout.unsigned_abs(), ready).await.ok().with_context(|| {
        format!(
            "everything is applied, and the controller is not ready after {timeout:#}: {}\n\
             To see more: kubectl -n {SYSTEM_NAMESPACE} describe pods{}",
            last.unwrap_or_default(),
            hub.flags
        )
    })?
}

/// `None` once every pod is of the latest template, and ready.
fn why_not_ready(deployment: &Value, pods: &Value) -> Option<String> {
    let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
    if status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted)
    {
        return None;
    }
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let statuses = Vec::from_iter(items(pods).into_iter().map(|mut pod| pod["status"].take()));
    let waiting = statuses
        .iter()
        .flat_map(|it| items(&it["containerStatuses"]))
        .map(|it| it["state"]["waiting"].clone());
    let unscheduled =
        statuses.iter().flat_map(|it| items(&it["conditions"])).filter(|it| it["reason"] == "Unschedulable");
    let refused = items(&status["conditions"]).into_iter().filter(|it| it["type"] == "ReplicaFailure");
    let cause = waiting.chain(unscheduled).chain(refused).find_map(|it| {
        let reason = it["reason"].as_str()?;
        let advice = if reason.contains("Image") {
            " (--image must name an image that the cluster can pull)"
        } else {
            ""
        };
        Some(
            format!("{reason}. {}", it["message"].as_str().unwrap_or_default()).trim_end().to_owned()
                + advice,
        )
    });
    Some(cause.unwrap_or("its pod is starting.".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ready_pod_of_the_latest_template_counts() {
        let pulling =
            json!([{"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}}]);
        let no_volume =
            json!([{"status": {"conditions": [{"reason": "Unschedulable", "message": "unbound claim"}]}}]);
        for (observed, updated, available, pods, expected) in [
            (2, 1, 1, json!([]), None),
            (1, 1, 1, json!([]), Some("starting")),
            (2, 0, 1, json!([]), Some("starting")),
            (2, 1, 0, pulling, Some("--image must name")),
            (2, 1, 0, no_volume, Some("unbound claim")),
        ] {
            let status = json!({"observedGeneration": observed, "replicas": 1, "updatedReplicas": updated, "availableReplicas": available});
            let cause = why_not_ready(
                &json!({"metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status}),
                &pods,
            );
            assert_eq!(cause.is_some(), expected.is_some());
            assert!(cause.unwrap_or_default().contains(expected.unwrap_or_default()));
        }
    }
}
