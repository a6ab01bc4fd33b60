//! A stand-in for the scheduler and the kubelet. It runs no containers: it binds each pod to a
//! node, reports a status for it, and finishes its deletion.

mod container;
mod faults;
mod nodes;
mod pods;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
pub use faults::Fault;
use faults::Faults;
use futures::StreamExt;
use futures::channel::mpsc;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::controller::{Action, Config};
use kube::runtime::utils::Backoff;
use kube::runtime::{Controller, WatchStreamExt, reflector, watcher};
use kube::{Api, Client};
use pods::Pods;
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinSet;

const RETRY: Duration = Duration::from_millis(500);

pub struct Kubelet {
    client: Client,
    faults: watch::Receiver<Faults>,
    /// Aborted when dropped.
    _tasks: JoinSet<()>,
}

impl Kubelet {
    pub async fn start(client: Client) -> Result<Self> {
        // The EndpointSlice controller leaves out a pod whose node does not exist.
        nodes::create(client.clone()).await?;
        let namespace = from_value(json!({"metadata": {"name": faults::NAMESPACE}}))?;
        Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &namespace).await?;

        let (publish, faults) = watch::channel(Faults::default());
        let (changed, changes) = mpsc::unbounded();
        let pods = Controller::new(Api::<Pod>::all(client.clone()), watcher::Config::default())
            .with_config(Config::default().concurrency(16))
            .trigger_backoff(Steady)
            .reconcile_all_on(changes)
            .run(
                |pod, pods: Arc<Pods>| async move { pods.sync(&pod).await },
                |_, _, _| Action::requeue(RETRY),
                Arc::new(Pods::new(client.clone(), faults.clone())),
            );

        let mut tasks = JoinSet::new();
        tasks.spawn(pods.for_each(|_| async {}));
        tasks.spawn(follow_faults(client.clone(), publish, changed));
        Ok(Self { client, faults, _tasks: tasks })
    }

    /// Returns once the kubelet knows, so that a pod made afterwards never looks healthy first.
    pub async fn set_fault(&self, subject: &str, fault: Option<Fault>) -> Result<()> {
        let digest = Sha256::digest(subject);
        let name: String = digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let data: HashMap<_, _> = fault.map(|f| (f, subject)).into_iter().collect();
        let config_map =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        Api::<ConfigMap>::namespaced(self.client.clone(), faults::NAMESPACE)
            .patch(&name, &PatchParams::apply("baton-sandbox"), &Patch::Apply(config_map))
            .await?;

        let mut faults = self.faults.clone();
        let seen = faults.wait_for(|faults| faults.get(subject) == fault);
        let seen = tokio::time::timeout(Duration::from_secs(60), seen).await;
        seen.with_context(|| format!("another ConfigMap may name {subject} too"))??;
        Ok(())
    }
}

async fn follow_faults(client: Client, publish: watch::Sender<Faults>, changed: mpsc::UnboundedSender<()>) {
    let (store, writer) = reflector::store();
    let config_maps = Api::<ConfigMap>::namespaced(client, faults::NAMESPACE);
    let events = watcher(config_maps, watcher::Config::default()).backoff(Steady).reflect(writer);
    let mut events = events.boxed();
    while let Some(event) = events.next().await {
        if event.is_ok() {
            publish.send_replace(Faults::read(store.state().iter().map(AsRef::as_ref)));
            let _ = changed.unbounded_send(());
        }
    }
}

/// Retries at a fixed pace, so that the kubelet is back as soon as its API server is.
struct Steady;

impl Iterator for Steady {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(RETRY)
    }
}

impl Backoff for Steady {
    fn reset(&mut self) {}
}
